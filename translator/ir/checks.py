"""What can be refused only once it is known which code is live."""

from __future__ import annotations

from collections.abc import Callable

from stapy.diagnostics import Diagnostic, ErrorList, Note, StapyError
from stapy.ir import ops
from stapy.ir.analysis import CallGraph, accesses_of
from stapy.ir.ops import Op, walk
from stapy.ir.program import Access, Global, Program
from stapy.probes.traits import Site

# In the kernel a timer sees the task that it interrupted. A process can see only itself.
ABOUT_THE_CURRENT_TASK = frozenset(
    ("execname", "pexecname", "pid", "tid", "ppid", "uid", "euid", "gid", "egid", "cpu")
)


def check_availability(program: Program, errors: ErrorList) -> None:
    """Adds to `errors` the deferred error of each `Unavailable` that is still in the program."""
    for routine in program.routines():
        reasons: dict[str, Diagnostic] = {}
        for op in walk(routine.body):
            if isinstance(op, ops.Unavailable):
                reasons.setdefault(op.reason.message, op.reason)
        for reason in reasons.values():
            errors.add(StapyError(*reason))


def check_iteration(program: Program, errors: ErrorList) -> None:
    """Adds an error for each routine that changes an array inside a `foreach` over it."""
    graph = CallGraph(program)
    for routine in program.routines():
        with errors.collecting():
            _check_inside(routine.body, {}, graph)


def _check_inside(body: list[Op], loops: dict[Global, ops.Foreach], graph: CallGraph) -> None:
    for op in body:
        for variable, access in graph.accesses([op]).items() if loops else ():
            if access is not Access.READ and variable in loops:
                raise _modified(loops[variable], graph)
        inner = {op.variable: op} | loops if isinstance(op, ops.Foreach) else loops
        for nested in op.bodies():
            _check_inside(nested, inner, graph)


def _modified(loop: ops.Foreach, graph: CallGraph) -> StapyError:
    change = next(
        op
        for op in graph.walk_through(loop.body)
        for variable, access in accesses_of(op)
        if variable is loop.variable and access is not Access.READ
    )
    return StapyError(
        "modified-in-foreach",
        f"'{loop.variable.name}' is modified while foreach iterates over it",
        change.span,
        "collect the keys in another array, and make the changes after the loop",
        (Note("the loop is here", loop.span),),
    )


def why_kernel_is_needed(program: Program, is_served: Callable[[Site], bool]) -> Note | None:
    """The first thing that a plain process, with the sites that it serves, could not do."""
    graph = CallGraph(program)
    using_kernel, asking = graph.leading_to(_uses_kernel), graph.leading_to(_asks_about_task)
    for probe in program.probes:
        for placement in probe.placements:
            if not is_served(placement.site):
                return Note(f"this probes {placement.point}", probe.handler.span)
        has_timer = any(each.site.traits.is_timer for each in probe.placements)
        for op in walk(probe.handler.body):
            callee = op.function if isinstance(op, ops.Call) else None
            if _uses_kernel(op) or callee in using_kernel:
                return Note("this reads or changes the state of the kernel", op.span)
            if has_timer and (_asks_about_task(op) or callee in asking):
                return Note("this asks about the task that a timer interrupted", op.span)
    return None


def _uses_kernel(op: Op) -> bool:
    return isinstance(op, ops.Invoke) and op.primitive.needs_kernel


def _asks_about_task(op: Op) -> bool:
    return isinstance(op, ops.Invoke) and op.primitive.name in ABOUT_THE_CURRENT_TASK


def has_embedded_code(program: Program) -> bool:
    """Whether the program has embedded C, at the top level or in a routine."""
    return bool(program.embedded_declarations) or any(
        isinstance(op, ops.Embedded) for routine in program.routines() for op in walk(routine.body)
    )
