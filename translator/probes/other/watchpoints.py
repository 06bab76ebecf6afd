"""`kernel.data`: hardware watchpoints on the kernel's variables."""

from __future__ import annotations

from stapy.diagnostics import StapyError
from stapy.probes.code.patterns import quoted
from stapy.probes.facility_sites import WatchSite
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.kernel_config import require_option

_LENGTHS = (1, 2, 4, 8)


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The site of a watchpoint on a variable of the kernel, or on an address."""
    if not context.target.architecture.kernel.has_watchpoints:
        raise StapyError(
            "unsupported",
            "a 32-bit ARM kernel cannot watch its own memory: it cannot step past the access",
            hint="probe the functions that use the variable, with kernel.function",
        )
    require_option(
        "CONFIG_HAVE_HW_BREAKPOINT",
        "kernel.data",
        context,
        via="CONFIG_PERF_EVENTS",
        exists=True,
    )
    access, what = "rw" if "rw" in parameters else "write", parameters["data"]
    if isinstance(what, str):
        site = WatchSite(*_variable(what, context), access == "rw")
        return [Match(site, f"kernel.data({quoted(what)}).{access}")]

    wanted = parameters.get("length", 1)
    assert isinstance(what, int) and isinstance(wanted, int)
    address = what % (1 << 64)
    point = f"kernel.data({address:#x})" + (f".length({wanted})" if "length" in parameters else "")
    site = WatchSite(address, 0, _length_at(address, wanted), access == "rw")
    return [Match(site, f"{point}.{access}")]


def _length_at(address: int, wanted: int) -> int:
    if not address >> 63:
        hint = "give an address as /proc/kallsyms shows it on the running target"
        raise StapyError("bad-address", f"{address:#x} is not in the kernel", hint=hint)
    if not 1 <= wanted <= max(_LENGTHS):
        message = f"a watchpoint cannot cover {wanted} bytes"
        raise StapyError("bad-watchpoint", message, hint="give a length from 1 to 8")
    length = next(each for each in _LENGTHS if each >= wanted)
    if address % length:
        message = f"a watchpoint of {length} bytes cannot start at {address:#x}"
        raise StapyError("bad-watchpoint", message, hint=f"give a multiple of {length}")
    return length


def _variable(name: str, context: ResolveContext) -> tuple[int, int, int]:
    """Its address, the kernel's anchor, and as much of it as one watchpoint can cover."""
    from stapy.probes.binaries import open_kernel

    symbols = open_kernel(context).symbols
    found, anchors = set(symbols.data_named(name)), symbols.data_named("init_task")
    if len(found) != 1 or not anchors:
        raise StapyError(
            "unknown-variable",
            f"the kernel has {len(found) or 'no'} variables named '{name}'",
            hint="check the spelling, or give the address that /proc/kallsyms shows",
        )
    address, _, size = found.pop()
    bounds = symbols.addresses("__per_cpu_start", "__per_cpu_end")
    if bounds.get("__per_cpu_start", 0) <= address < bounds.get("__per_cpu_end", 0):
        message = f"'{name}' has a copy for each CPU, so it has no one address"
        raise StapyError("bad-watchpoint", message, hint="give the address of one copy")
    length = max(each for each in _LENGTHS if each <= (size or 1) and not address % each)
    return address, anchors[0].address, length
