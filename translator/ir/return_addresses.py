"""`.callee` reads return addresses from the kernel's stack, and a return probe replaces them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from stapy.ir import ops
from stapy.ir.ops import Op, walk
from stapy.ir.program import Placement, Program


def settle_return_addresses(program: Program) -> None:
    """Leaves `real_return` only where one of the script's own probes may have replaced one."""
    wrapped = _wrapped_by(each for probe in program.probes for each in probe.placements)
    for probe in program.probes:
        for handler in filter(None, (probe.entry_handler, probe.handler)):
            for body in (handler.body, *(b for op in walk(handler.body) for b in op.bodies())):
                for position, op in enumerate(body):
                    if isinstance(op, ops.Invoke) and op.primitive.name == "real_return":
                        body[position] = _settled(op, wrapped, _wrapped_by(probe.placements))


def _wrapped_by(placements: Iterable[Placement]) -> Counter[str]:
    return Counter(
        each.function
        for each in placements
        if each.site.traits.space == "kernel" and getattr(each.site, "on_return", False)
    )


def _settled(op: ops.Invoke, wrapped: Counter[str], own: Counter[str]) -> Op:
    found, *_, route = op.operands
    assert isinstance(route, ops.Constant) and isinstance(route.value, bytes)
    *callers, callee = route.value.decode().split()
    # A probe's own entry handler runs before the address is replaced.
    if any(wrapped[name] for name in callers) or wrapped[callee] > own[callee]:
        return op
    return ops.Copy(op.span, op.result, [found])
