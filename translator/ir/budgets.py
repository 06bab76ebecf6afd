"""Makes counting statements against MAXACTION cheap, and free where it cannot matter.

A script that stays within the limit under stap must do so here. So a statement is paid for no
sooner than stap has it paid for, and one that was optimized away is free.
"""

from __future__ import annotations

from itertools import zip_longest
from math import inf

from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.ops import Op, walk
from stapy.ir.program import Function, Program

# A handler that cannot run more statements than this does not count them.
_ALWAYS_AFFORDABLE = 100


def settle_budgets(program: Program, maxaction: int) -> None:
    """Merges the charges of each routine, and drops them where the limit is out of reach."""
    graph = CallGraph(program)
    costs: dict[Function, float] = {}
    for function in (each for group in graph.groups for each in group):
        costs[function] = inf if graph.is_recursive(function) else _worst_case(function.body, costs)

    affordable = min(_ALWAYS_AFFORDABLE, maxaction)
    counting = [each for each in program.handlers() if _worst_case(each.body, costs) > affordable]
    counted = {*counting, *graph.functions_behind([op for each in counting for op in each.body])}
    for routine in program.routines():
        _regroup(routine.body, keep=routine in counted)


def _worst_case(body: list[Op], costs: dict[Function, float]) -> float:
    """The most statements that can run, were every branch taken."""
    total = 0.0
    for op in walk(body):
        match op:
            case ops.Charge():
                total += op.actions
            case ops.Loop() | ops.Foreach():
                return inf
            case ops.Call():
                total += costs[op.function]
    return total


def _regroup(body: list[Op], keep: bool) -> bool:
    """Leaves one charge at the end of each straight run of statements, or none at all.

    Tells whether `body` ends such a run around it. A call does, so that no error can escape
    paying for any amount of work.
    """
    kept: list[Op] = []
    owed: list[ops.Charge] = []
    ends_a_run = False

    def pay() -> None:
        if owed and keep:
            kept.append(ops.Charge(owed[-1].span, None, [], sum(each.actions for each in owed)))
        owed.clear()

    for op, following in zip_longest(body, body[1:]):
        if isinstance(op, ops.Charge):
            ends_a_run = True
            if op.is_for_an_iteration or not isinstance(following, ops.Charge | None):
                owed.append(op)
            continue
        inner = [_regroup(nested, keep) for nested in op.bodies()]
        is_own_call = isinstance(op, ops.Call) and not op.function.span.source.is_library
        if any(inner) or is_own_call or isinstance(op, ops.Leave):
            ends_a_run = True
            pay()
        kept.append(op)
    pay()
    body[:] = kept
    return ends_a_run
