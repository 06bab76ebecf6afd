"""Makes it safe to restart a handler that meets a page which is not resident.

Some probes may sleep, though not inside their handler. The runtime then abandons the handler,
discards what it printed, faults the page in and runs it again. That is sound only while the handler
has changed nothing. One that reads memory after a change therefore starts with a prefetch: a copy
of itself that only reads. Restarts are forbidden from the end of that copy on.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy

from stapy.arch.architecture import Architecture
from stapy.diagnostics import Span
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.ops import Constant, Label, Op, Variable, walk, written_by
from stapy.ir.primitives import PRIMITIVES
from stapy.ir.program import Function, Program
from stapy.ir.types import Type
from stapy.probes.trace.argument_formats import style_named

_READERS = ("read_user", "user_string", "user_bytes", "syscall_arguments")
# The first argument of these says whether the address is in user space.
_READERS_OF_EITHER_SPACE = ("quoted_bytes", "wide_string")
_STYLES_OF_NUMBERS = ("number", "option", "protocol", "new_mode")
# A restart undoes these effects, or may repeat them.
_REPEATABLE = ("error", "warn", "random", "retract_stand_in")


def reads_user_memory(op: Op, architecture: Architecture) -> bool:
    """Whether `op` itself may read user memory, and so meet a page that is not resident."""
    if not isinstance(op, ops.Invoke):
        return False
    name = op.primitive.name
    if name in _READERS_OF_EITHER_SPACE:
        return op.operands[0] != Constant(0)
    if name == "decode" and isinstance(style := op.operands[0], Constant):
        function = style_named(bytes(style.value).decode(), architecture).function
        return function not in _STYLES_OF_NUMBERS
    return name in (*_READERS, "decode")


def add_prefetches(program: Program) -> None:
    """Makes the handlers of every probe that may sleep safe to restart."""
    probes = [p for p in program.probes if any(x.site.traits.may_sleep for x in p.placements)]
    if not probes:
        return
    prefetcher = Prefetcher(CallGraph(program), program.architecture)
    for probe in probes:
        for handler in filter(None, (probe.entry_handler, probe.handler)):
            prefetcher.make_restartable(handler.body, handler.span)
    program.functions += prefetcher.functions.values()


def _changes_state(op: Op) -> bool:
    if isinstance(op, ops.Invoke):
        return op.primitive.has_effect and op.primitive.name not in _REPEATABLE
    return isinstance(op, ops.Store | ops.Add | ops.Accumulate | ops.Delete | ops.Embedded)


def _has_effect(op: Op) -> bool:
    if isinstance(op, ops.Invoke):
        return op.primitive.has_effect
    return _changes_state(op) or (isinstance(op, ops.Format) and not op.result)


class Prefetcher:
    """Writes prefetches: copies of a handler's reads of user memory, without its effects."""

    def __init__(self, graph: CallGraph, architecture: Architecture) -> None:
        self._graph = graph
        self._architecture = architecture
        self._reads = self._through_calls(lambda op: reads_user_memory(op, architecture))
        self._embeds = self._through_calls(lambda op: isinstance(op, ops.Embedded))
        self._changes_state = self._through_calls(_changes_state)
        self._has_effect = self._through_calls(_has_effect)
        self.functions: dict[Function, Function] = {}
        """The copies, without effects, of the functions that prefetches call."""

    def make_restartable(self, body: list[Op], span: Span) -> None:
        """Lets the reads of `body` fail, and puts a prefetch first if one may follow a change."""
        # Primitives that show an address in place of an error must still stop for a restart.
        for op in self._graph.walk_through(body):
            if isinstance(op, ops.Invoke) and self._reads(op):
                op.primitive = op.primitive._replace(can_fail=True)
        # Embedded C may read memory too, at any point of its work.
        if self._reads_after_a_change(body) or any(map(self._embeds, walk(body))):
            body[:0] = self.prefetch(body, span)

    def prefetch(self, body: list[Op], span: Span) -> list[Op]:
        """The operations that try the reads of `body`, and then forbid restarts."""
        may_restart = Variable("%may_restart", Type.LONG, 0)
        reads = self._slice(body, _Renaming(), result=None)
        end = ops.Invoke(span, None, [], PRIMITIVES["end_prefetch"])
        return [
            ops.Invoke(span, may_restart, [], PRIMITIVES["may_restart"]),
            ops.If(span, None, [may_restart], [ops.Try(span, None, [], reads, []), end], []),
        ]

    def _through_calls(self, test: Callable[[Op], bool]) -> Callable[[Op], bool]:
        functions = self._graph.leading_to(test)
        return lambda op: op.function in functions if isinstance(op, ops.Call) else test(op)

    def _reads_after_a_change(self, body: list[Op]) -> bool:
        has_changed = False
        for op in walk(body):
            is_loop = isinstance(op, ops.Loop | ops.Foreach)
            has_changed |= any(map(self._changes_state, walk([op]) if is_loop else [op]))
            if has_changed and self._reads(op):
                return True
        return False

    def _slice(self, body: list[Op], renamed: _Renaming, result: Variable | None) -> list[Op]:
        """A copy of the steps that the reads in `body`, and `result`, depend on."""
        steps = list(walk(body))
        kept: set[Op] = set()
        needed: set[ops.Operand | Label] = {result} if result else set()

        def is_needed(op: Op) -> bool:
            if isinstance(op, ops.Leave):
                return op.label in needed
            holds_one = any(not kept.isdisjoint(nested) for nested in op.bodies())
            return holds_one or self._reads(op) or not needed.isdisjoint(written_by(op))

        count = -1
        while count != len(kept):
            count = len(kept)
            for op in reversed(steps):
                if op not in kept and is_needed(op):
                    kept.add(op)
                    needed.update([op.label] if isinstance(op, ops.Block) else op.operands)
        kept.update(op for op in steps if isinstance(op, ops.Charge))
        return self._copy(body, kept, renamed)

    def _copy(self, body: list[Op], kept: set[Op], renamed: _Renaming) -> list[Op]:
        return [self._copy_step(op, kept, renamed) for op in body if op in kept]

    def _copy_step(self, original: Op, kept: set[Op], renamed: _Renaming) -> Op:
        op = copy(original)
        op.result = op.result and renamed.variable(op.result)
        op.operands = [renamed.variable(x) if isinstance(x, Variable) else x for x in op.operands]
        match op:
            case ops.Call() if self._has_effect(op):
                op.function = self._without_effects(op.function)
            case Op(result=Variable() as result) if _has_effect(op):
                return ops.Copy(op.span, result, [ops.zero(result.type)])
            case ops.If():
                op.then = self._copy(op.then, kept, renamed)
                op.otherwise = self._copy(op.otherwise, kept, renamed)
            case ops.Try():
                op.handler = self._copy(op.handler, kept, renamed)
            case ops.Block() | ops.Leave():
                op.label = renamed.labels.setdefault(op.label, Label())
            case ops.Foreach():
                op.key_variables = [renamed.variable(each) for each in op.key_variables]
                op.value_variable = op.value_variable and renamed.variable(op.value_variable)
        if isinstance(op, ops.Try | ops.Block | ops.Loop | ops.Foreach):
            op.body = self._copy(op.body, kept, renamed)
        return op

    def _without_effects(self, function: Function) -> Function:
        if function not in self.functions:
            renamed = _Renaming()
            parameters = [renamed.variable(each) for each in function.parameters]
            result = function.result and renamed.variable(function.result)
            made = Function(function.name + "_prefetch", function.span, parameters, result)
            self.functions[function] = made
            made.body = self._slice(function.body, renamed, function.result)
        return self.functions[function]


class _Renaming:
    """Gives a copy variables and labels of its own."""

    def __init__(self) -> None:
        self.labels: dict[Label, Label] = {}
        self._variables: dict[Variable, Variable] = {}

    def variable(self, original: Variable) -> Variable:
        return self._variables.setdefault(original, copy(original))
