"""probefunc() looks an address up only where the probe point does not already name the function."""

from __future__ import annotations

from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.ops import Op, walk
from stapy.ir.primitives import PRIMITIVES
from stapy.ir.program import Placement, Program


def settle_function_names(program: Program) -> None:
    """Replaces `function_here` with the cheapest primitive that serves all its sites."""
    uses = [op for routine in program.routines() for op in walk(routine.body) if _is_use(op)]
    if not uses:
        return
    graph = CallGraph(program)
    looked_up = {
        placement.site.traits.space
        for probe in program.probes
        for handler in filter(None, (probe.entry_handler, probe.handler))
        if any(map(_is_use, graph.walk_through(handler.body)))
        for placement in probe.placements
        if _needs_lookup(placement)
    }
    for op in uses:
        assert isinstance(op, ops.Invoke)
        if not looked_up:
            op.primitive, op.operands = PRIMITIVES["probe_function"], []
        elif looked_up == {"kernel"}:
            op.primitive = PRIMITIVES["kernel_function_here"]
        elif looked_up == {"user"}:
            op.primitive = PRIMITIVES["user_function_here"]


def _is_use(op: Op) -> bool:
    return isinstance(op, ops.Invoke) and op.primitive.name == "function_here"


def _needs_lookup(placement: Placement) -> bool:
    if not placement.site.traits.space:
        return False
    return not placement.function or getattr(placement.site, "on_return", False)
