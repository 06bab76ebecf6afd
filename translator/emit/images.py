"""images.c: the tables behind user backtraces and the names of user addresses."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from stapy.emit.render import render
from stapy.probes.sites import UserObject

if TYPE_CHECKING:
    from stapy.debuginfo.unwind.runtime_tables import Part
    from stapy.probes.unwind_objects import Images

_PARTS: dict[str, tuple[Part, ...]] = {
    "user_address": (),
    "user_frame": ("frames",),
    "user_addresses": ("frames",),
    "user_trace": ("frames", "symbols"),
    "print_user_trace": ("frames", "symbols"),
    "print_user_trace_from": ("frames", "symbols"),
    "print_user_lines": ("frames", "symbols", "lines"),
    "print_user_lines_from": ("frames", "symbols", "lines"),
    "print_user_sample": ("frames", "functions"),
    "user_register": (),
    "user_name": ("symbols",),
    "user_names": ("symbols",),
    "print_user_names": ("symbols",),
    "user_line": ("symbols", "lines"),
    "user_function_here": ("symbols",),
    "function_here": ("symbols",),
}
_KERNEL_WALKS = frozenset(
    (
        *("kernel_address", "kernel_frame", "kernel_addresses", "kernel_trace"),
        *(
            "print_kernel_trace",
            "print_kernel_lines",
            "task_addresses",
            "real_return",
            "kernel_function_here",
            "function_here",
        ),
    )
)


def walks_kernel_stack(primitives: Collection[str]) -> bool:
    """Whether any of these primitives needs the kernel's unwinder."""
    return not _KERNEL_WALKS.isdisjoint(primitives)


def needs_images(primitives: Collection[str]) -> bool:
    """Whether any of these primitives needs images.c."""
    return not _PARTS.keys().isdisjoint(primitives)


def images_source(
    images: Images, objects: Iterable[UserObject], primitives: Collection[str]
) -> str:
    """The text of images.c, with only the tables that `primitives` read."""
    parts = {part for name in primitives for part in _PARTS.get(name, ())}
    listed = [(each.path, images.image(each, parts)) for each in objects]
    vdso = ("[vdso]", images.vdso_image(parts))
    return render("images.c.j2", images=[*listed, vdso], machine=images.machine)


def kernel_lines_source(images: Images) -> str:
    """The text of kernel_lines.c, which has the kernel's line table."""
    lines, anchor = images.kernel_lines()
    return render("kernel_lines.c.j2", lines=lines, anchor=anchor)
