"""The `Target` that a target file describes."""

from __future__ import annotations

import os
from pathlib import Path

from stapy.arch import byte_order
from stapy.arch.architectures import architecture_named, default_prefix
from stapy.diagnostics import Reporter, StapyError
from stapy.targets.added.machine import AddedMachine
from stapy.targets.added.target_file import TargetFile, bad_file, read_target_file
from stapy.targets.kernel.from_board import Observation, ObservedKernel
from stapy.targets.kernel.tree import Extras, TreeKernel
from stapy.targets.target import Target


def added_target(
    path: Path, reporter: Reporter, *, name: str | None = None, sysroot: Path | None = None
) -> Target:
    """Reads the target file at `path` and returns its target. `name` and `sysroot` override it."""
    described = read_target_file(path)
    return described_target(
        described._replace(name=name or described.name or path.stem), path, reporter, sysroot
    )


def described_target(
    described: TargetFile, path: Path, reporter: Reporter, sysroot: Path | None = None
) -> Target:
    """Returns the target for the parsed file at `path`. Raises if a part is missing or unfit."""
    for key in ("tree", "vmlinux", "config", "btf", "user_sysroot", *["sysroot"] * (not sysroot)):
        if (named := getattr(described, key)) and not os.path.exists(named):
            raise StapyError(
                "missing-target-part",
                f"the {key} of the target {described.name} is not there: {named}",
                hint=f"build or copy it there, or correct {path}",
            )
    for file in filter(None, (described.vmlinux, described.boot_image, described.btf)):
        byte_order.check_file(file)
    for toolchain in filter(None, (described.cross_compile, described.user_cross_compile)):
        byte_order.check_toolchain(toolchain)
    sysroot = sysroot or (Path(described.sysroot).resolve() if described.sysroot else None)
    kernel = _kernel(described, [sysroot] if sysroot else [], reporter)

    architecture = kernel.architecture
    if architecture_named(described.architecture or architecture.name) is not architecture:
        fault = f"the architecture is {described.architecture}, but the kernel is for "
        raise bad_file(path, fault + architecture.name)
    user = architecture_named(described.user_architecture or architecture.name)
    if not architecture.runs(user):
        raise bad_file(path, f"a kernel for {architecture.name} cannot run {user.name} programs")

    prefix, user_prefix = described.cross_compile, described.user_cross_compile
    prefix = default_prefix(architecture) if prefix is None else prefix
    if user_prefix is None:
        user_prefix = prefix if user is architecture else default_prefix(user)
    own_library = [f"--sysroot={described.user_sysroot}"] if described.user_sysroot else []
    image = Path(described.boot_image) if described.boot_image else None
    if described.packages and not image:
        image = kernel.boot_image
    return Target(
        str(described.name),
        architecture,
        user,
        kernel,
        prefix,
        user_prefix,
        sysroot,
        AddedMachine(described, kernel, image, user, reporter) if image else None,
        user_flags=(*described.user_flags, *own_library),
        signing_key=described.signing_key,
        signing_certificate=described.signing_certificate,
    )


def _kernel(described: TargetFile, roots: list[Path], reporter: Reporter) -> TreeKernel:
    tree = _path(described.tree)
    if described.packages:
        from stapy.targets.added.kernel_packages import unpacked_tree

        tree = unpacked_tree(described, reporter)
    extras = Extras(_path(described.vmlinux), _path(described.boot_image), described.make_arguments)
    if not described.release:
        assert tree
        return TreeKernel(tree, roots, extras=extras)
    config = _path(described.config)
    seen = Observation(
        str(described.name),
        architecture_named(str(described.architecture)),
        described.release,
        bytes.fromhex(described.build_id or "") or None,
        # A checkout may have given it other line ends.
        config.read_text("utf-8-sig", "surrogateescape") if config else None,
        _path(described.btf),
        described.page_size,
    )
    return ObservedKernel(seen, tree, roots, extras)


def _path(text: str | None) -> Path | None:
    return Path(text).resolve() if text else None
