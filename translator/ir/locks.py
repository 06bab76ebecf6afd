"""Decides which globals need locks, and how late each handler can take them."""

from __future__ import annotations

from collections.abc import Collection

from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.ops import Op, walk
from stapy.ir.program import Access, Global, Handler, Probe, Program
from stapy.ir.types import Type


def place_locks(program: Program) -> None:
    """Fills in each handler's `claims`, and inserts the `Lock` operations that take them."""
    graph = CallGraph(program)
    users: dict[Global, list[tuple[Probe, Handler, Access]]] = {g: [] for g in program.globals}
    for probe in filter(_runs_beside_others, program.probes):
        for handler in filter(None, (probe.entry_handler, probe.handler)):
            for variable, access in _needs(graph, handler).items():
                users[variable].append((probe, handler, access))

    for variable, uses in users.items():
        if _is_contended(uses):
            for _, handler, access in uses:
                handler.claims[variable] = access

    for probe in program.probes:
        for handler in filter(None, (probe.entry_handler, probe.handler)):
            if handler.claims and _is_retried(probe):
                # If it cannot lock it is tried again, so it must not have done anything yet.
                handler.body.insert(0, ops.Lock(handler.span, None, []))
            elif handler.claims:
                lock_late(handler.body, steps_under_lock(handler.body, handler.claims, graph))


def _runs_beside_others(probe: Probe) -> bool:
    return any(not each.site.traits.runs_alone for each in probe.placements)


def _has_timer(probe: Probe) -> bool:
    return any(each.site.traits.is_timer for each in probe.placements)


def _is_retried(probe: Probe) -> bool:
    return any(each.site.traits.is_retried for each in probe.placements)


def _needs(graph: CallGraph, handler: Handler) -> dict[Global, Access]:
    """The handler's accesses, with those that only look harmless made exclusive."""
    needs = graph.accesses(walk(handler.body))
    for variable, access in needs.items():
        reads_every_share = variable.type is Type.AGGREGATE and access is Access.READ
        may_evict = variable.wraps and access is Access.ACCUMULATE
        if reads_every_share or may_evict:
            needs[variable] = Access.WRITE
    for op in graph.walk_through(handler.body):
        if isinstance(op, ops.Foreach) and op.order:
            needs[op.variable] = Access.WRITE
    return needs


def _is_contended(uses: list[tuple[Probe, Handler, Access]]) -> bool:
    if not any(access is Access.WRITE for _, _, access in uses):
        return False
    probe = uses[0][0]
    is_one_timer = len(uses) == 1 and len(probe.placements) == 1 and _has_timer(probe)
    return not is_one_timer


def steps_under_lock(body: list[Op], locked: Collection[Global], graph: CallGraph) -> set[Op]:
    """The operations of `body` that use a locked global, or contain one that does."""
    found: set[Op] = set()
    for op in reversed(list(walk(body))):
        contains_one = any(not found.isdisjoint(nested) for nested in op.bodies())
        if contains_one or not graph.accesses([op]).keys().isdisjoint(locked):
            found.add(op)
    return found


def lock_late(body: list[Op], under_lock: set[Op]) -> bool:
    """Locks just before the first use on each path. Tells whether every path then has the locks."""
    for position, op in enumerate(body):
        if op not in under_lock:
            continue
        if isinstance(op, ops.If):
            locked = [lock_late(branch, under_lock) for branch in op.bodies()]
            if all(locked):
                return True
        elif isinstance(op, ops.Block):
            lock_late(op.body, under_lock)
        else:
            body.insert(position, ops.Lock(op.span, None, []))
            return True
    return False
