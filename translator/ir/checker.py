"""Checks that the IR keeps the rules on which the passes and the emitters rely.

A violation is a bug in stapy, and never in the script. The tests set STAPY_CHECK_IR, so that each
script which they translate is checked after lowering and after every pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.checker_flow import flow_violations
from stapy.ir.checker_types import type_violations
from stapy.ir.ops import Constant, Op, Variable, walk, written_by
from stapy.ir.printer import format_op
from stapy.ir.program import Access, Function, Global, Handler, Probe, Program
from stapy.ir.types import Type


class InvalidIRError(AssertionError):
    """Lowering or a pass has left IR that breaks a rule."""


def check_ir(program: Program, stage: str, *, is_final: bool) -> None:
    """Raises `InvalidIRError` with every violation. `stage` names what has just run."""
    if found := list(violations(program, is_final=is_final)):
        raise InvalidIRError("\n".join([f"the IR is invalid after {stage}:", *found]))


def violations(program: Program, *, is_final: bool) -> Iterator[str]:
    """Describes each broken rule. Final IR has its locks, and no deferred error."""
    for variable in program.globals:
        yield from (f"global {variable.name}: {each}" for each in _global_violations(variable))
    # The other checks follow these references.
    if dangling := list(_dangling_references(program)):
        yield from (_located(*each) for each in dangling)
        return
    graph = CallGraph(program)
    found = [*_shared_parts(program), *_entry_value_violations(program)]
    for routine in program.routines():
        found += flow_violations(routine, graph)
        for op in walk(routine.body):
            found += ((op, each) for each in type_violations(op))
            if is_final and isinstance(op, ops.Unavailable):
                found.append((op, "its deferred error was never reported"))
    yield from (_located(*each) for each in found)
    if is_final:
        yield from _claim_violations(program, graph)


def _located(op: Op, problem: str) -> str:
    return f"{op.span}: `{format_op(op)}`: {problem}"


def _global_violations(variable: Global) -> Iterator[str]:
    if variable.type not in (Type.LONG, Type.STRING, Type.AGGREGATE):
        yield f"it cannot hold a {variable.type}"
    if not {Type.LONG, Type.STRING}.issuperset(variable.key_types):
        yield "a key must be a long or a string"
    if variable.initial is not None and Constant(variable.initial).type is not variable.type:
        yield f"its initial value is not a {variable.type}"
    if (variable.histogram or variable.keeps_squares) and variable.type is not Type.AGGREGATE:
        yield "only an aggregate has a histogram or a variance"


def _dangling_references(program: Program) -> Iterator[tuple[Op, str]]:
    known = {*program.globals, *program.functions}
    for op in (op for routine in program.routines() for op in walk(routine.body)):
        used: list[Function | Global] = []
        match op:
            case ops.Call():
                used = [op.function]
            case ops.GlobalOp():
                used = [op.variable]
            case ops.Embedded():
                used = [*op.code.reads, *op.code.writes]
        yield from (
            (op, f"{each.name} is not in the program") for each in used if each not in known
        )


def _shared_parts(program: Program) -> Iterator[tuple[Op, str]]:
    """Passes change operations in place, and each routine lays out its own variables."""
    seen: set[Op] = set()
    owners: dict[Variable, Function | Handler] = {
        variable: function
        for function in program.functions
        for variable in filter(None, (*function.parameters, function.result))
    }
    for routine in program.routines():
        for op in walk(routine.body):
            if op in seen:
                yield op, "the same operation stands in two places"
            seen.add(op)
            for each in (*op.operands, *written_by(op)):
                if isinstance(each, Variable) and owners.setdefault(each, routine) is not routine:
                    yield op, f"{each.name} belongs to another routine"


def _entry_value_violations(program: Program) -> Iterator[tuple[Op, str]]:
    """An entry handler saves each `@entry` value on every path, and its probe recalls them."""
    placed: set[Op] = set()
    for probe in program.probes:
        entry = probe.entry_handler.body if probe.entry_handler else []
        saves: dict[Op, int] = {op: op.slot for op in entry if isinstance(op, ops.Save)}
        recalls = {op: op.slot for op in walk(probe.handler.body) if isinstance(op, ops.Recall)}
        placed.update(saves, recalls)
        types, saved = dict(enumerate(probe.saved_types)), set(saves.values())
        for op, slot in (saves | recalls).items():
            held = types.get(slot, Type.VOID)
            if slot not in saved:
                yield op, "nothing saves this value"
            elif any(each.type is not held for each in (*op.operands, *written_by(op))):
                yield op, f"the slot holds a {held}"
    for op in (op for routine in program.routines() for op in walk(routine.body)):
        if isinstance(op, ops.Save) and op not in placed:
            yield op, "this belongs at the top level of an entry handler"
        elif isinstance(op, ops.Recall) and op not in placed:
            yield op, "this belongs in a probe's handler"


def _claim_violations(program: Program, graph: CallGraph) -> Iterator[str]:
    """Handlers that can conflict over a global all claim it, and claim globals in one order."""
    rank = {variable: position for position, variable in enumerate(program.globals)}
    for handler in program.handlers():
        if list(handler.claims) != sorted(handler.claims, key=rank.__getitem__):
            yield f"{handler.span}: the handler claims its locks out of order"

    uses = [
        (handler, variable, access, _may_overlap_itself(probe))
        for probe in program.probes
        if not all(each.site.traits.runs_alone for each in probe.placements)
        for handler in filter(None, (probe.entry_handler, probe.handler))
        for variable, access in graph.accesses(walk(handler.body)).items()
    ]
    counts = Counter((variable, access) for _, variable, access, _ in uses)
    for handler, variable, access, overlaps_itself in uses:
        others = Counter({kind: counts[variable, kind] for kind in Access})
        others[access] -= not overlaps_itself
        conflicts = any(kind is Access.WRITE or kind is not access for kind in +others)
        if conflicts and handler.claims.get(variable) not in (access, Access.WRITE):
            need = f"{variable.name} to {access.name.lower()}"
            yield f"{handler.span}: the handler does not claim {need}, though another may conflict"


def _may_overlap_itself(probe: Probe) -> bool:
    return len(probe.placements) > 1 or probe.placements[0].site.traits.is_event
