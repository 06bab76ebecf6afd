"""`kernel.function` and `kernel.statement`, through kprobes and kretprobes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.kprobe_blacklist import NEEDED_BY_PROBES, UnsafeCode
from stapy.debuginfo.model.functions import is_glob
from stapy.diagnostics import StapyError
from stapy.probes.binaries import has_kernel_dwarf, open_kernel
from stapy.probes.code.points import resolve_code
from stapy.probes.code.prober import Obstacle, Prober
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.sites import AbsoluteSite, KernelSite

# The kernel's own limit for a kretprobe that is made through tracefs.
_MAX_ACTIVE = 4096


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The sites in the kernel's image: from its DWARF, or by symbol if it has none."""
    if "absolute" in parameters:
        return [_absolute(parameters, context)]
    if not has_kernel_dwarf(context):
        from stapy.probes.kernel import by_symbol

        return by_symbol.resolve(parameters, max_active(parameters), context)
    prober = kernel_prober(open_kernel(context), "kernel", parameters, context)
    return resolve_code(parameters, prober, context)


def kernel_prober(
    kernel: Binary, prefix: str, parameters: Parameters, context: ResolveContext
) -> Prober:
    """The prober for the kernel's image, which keeps probes out of its unsafe code."""
    on_return, limit = "return" in parameters, max_active(parameters)
    unsafe = UnsafeCode(kernel)
    if unsafe.anchor is None:
        raise StapyError(
            "bad-debuginfo",
            f"{kernel.file.path} has no symbol init_task, so it is not a whole kernel",
            hint="use the vmlinux that the kernel's build made, unstripped",
        )
    anchor = unsafe.anchor
    allowed = NEEDED_BY_PROBES if context.guru_mode and is_named(parameters) else None
    return Prober(
        kernel,
        prefix,
        obstacles(unsafe, allowed),
        lambda address: KernelSite(address, anchor, on_return, limit),
    )


def obstacles(unsafe: UnsafeCode, allowed: str | None) -> Callable[[int], Obstacle | None]:
    """A prober's `obstacle_at` for unsafe code. Code with the `allowed` reason may be probed."""

    def obstacle_at(address: int) -> Obstacle | None:
        reason = unsafe.reason(address)
        return _obstacle(reason) if reason and reason != allowed else None

    return obstacle_at


def is_named(parameters: Parameters) -> bool:
    """Whether the point picks its function without a wildcard."""
    text = str(parameters.get("function", parameters.get("statement")))
    return not is_glob(text.partition("@")[0]) and "callees" not in parameters


def max_active(parameters: Parameters) -> int:
    """The number in `.maxactive(N)`, or 0 without one. Raises `bad-maxactive`."""
    count = parameters.get("maxactive")
    if count is None:
        return 0
    if not isinstance(count, int) or not 1 <= count <= _MAX_ACTIVE:
        raise StapyError(
            "bad-maxactive",
            f"maxactive({count}) is out of range",
            hint=f"give a number from 1 to {_MAX_ACTIVE}",
        )
    return count


@cache
def _obstacle(reason: str) -> Obstacle:
    hint = "probe a function that calls it, or one that it calls"
    if reason == NEEDED_BY_PROBES:
        hint += "; with -g it can be probed by name, at the risk of a hang"
    return Obstacle("unsafe-function", reason, hint)


def _absolute(parameters: Parameters, context: ResolveContext) -> Match:
    number = parameters["statement"]
    assert isinstance(number, int)
    address = number % (1 << 64)
    point = f"{next(iter(parameters))}.statement({address:#x}).absolute"
    if not context.guru_mode:
        message = f"{point} needs guru mode, as nothing can check that address"
        raise StapyError("needs-guru-mode", message, hint="add -g, or leave out .absolute")
    if not address or address >> 8 * context.target.architecture.word_size:
        hint = "give an address as /proc/kallsyms shows it on the running target"
        raise StapyError("bad-address", f"the target has no address {address:#x}", hint=hint)
    return Match(AbsoluteSite(address), point)
