"""Inlines every call of a handler, and folds what is then constant.

BPF allows 8 frames and no recursion. A recursion that constants bound simply folds away, and so
does such a loop where the kernel has no others.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import NoReturn, Protocol

from stapy.diagnostics import Span
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.fold import fold, fold_primitive
from stapy.ir.limits import Limits
from stapy.ir.ops import Constant, Label, Op, Operand, Variable, walk, written_by
from stapy.ir.program import Handler

_MOST_STEPS = 12_000
_MOST_UNROLLED_ITERATIONS = 128
_MOST_NESTING = 32
_RECURSION_ALLOWANCE = 10

_Facts = dict[Variable, Constant] | None
"""The variables whose values are known at a place, or None if nothing reaches it."""


@dataclass
class _Scope:
    """One call of a function, or the handler."""

    names: dict[Variable, Operand] = field(default_factory=dict)
    labels: dict[Label, Label] = field(default_factory=dict)
    blame: Span | None = None
    """The script's own call, in a tapset's function."""
    nesting: int = 0


class Restrictions(Protocol):
    """What the code's destination allows. Each method raises the error for what it does not."""

    @property
    def has_loops(self) -> bool:
        """Whether the destination can run loops. If not, every loop is unrolled."""

    def refuse_size(self, most_steps: int, span: Span) -> NoReturn: ...

    def refuse_recursion(self, function: str, most_levels: int, span: Span) -> NoReturn: ...

    def refuse_loop(self, most_iterations: int, span: Span) -> None: ...


class Inliner:
    """Makes a copy of one handler that calls no function."""

    def __init__(
        self,
        graph: CallGraph,
        limits: Limits,
        restrictions: Restrictions,
        known: Mapping[str, Constant],
    ) -> None:
        """`known` has the results of primitives that are constant for this handler."""
        self._graph = graph
        self._restrictions = restrictions
        self._longest = limits["MAXSTRINGLEN"] - 1
        self._known = known
        usual = 1 + max(graph.heights.values(), default=0) + _RECURSION_ALLOWANCE
        self._most_nesting = min(limits["MAXNESTING"] or usual, _MOST_NESTING)
        self._facts: _Facts = {}
        self._at_ends: dict[Label, list[_Facts]] = {}
        self._steps = 0

    def inline(self, handler: Handler) -> list[Op]:
        """Returns the handler's body with every call inlined. The handler is not changed."""
        self._span = handler.span
        return self._routine(handler.body, _Scope(), handler.span)

    def _routine(self, body: list[Op], scope: _Scope, span: Span) -> list[Op]:
        used = {each: None for op in walk(body) for each in (*written_by(op), *op.operands)}
        zeroing: list[Op] = [
            ops.Copy(span, each, [ops.zero(each.type)])
            for each in used
            if isinstance(each, Variable) and each.slot is None and each not in scope.names
        ]
        return self._body(zeroing + body, scope)

    def _body(self, body: list[Op], scope: _Scope) -> list[Op]:
        written: list[Op] = []
        for op in body:
            if self._facts is None:
                break
            self._steps += 1
            if self._steps > _MOST_STEPS:
                self._restrictions.refuse_size(_MOST_STEPS, self._span)
            written += self._op(op, scope)
        return written

    def _op(self, original: Op, scope: _Scope) -> list[Op]:
        op = copy(original)
        op.span = scope.blame or op.span
        op.operands = [self._value(each, scope) for each in op.operands]
        op.result = op.result and _variable(op.result, scope)
        match op:
            case ops.Lock():
                return []
            case ops.Call():
                return self._call(op, scope)
            case ops.If():
                return self._branch(op, scope)
            case ops.Loop() if not self._restrictions.has_loops:
                return self._unroll(op, scope)
            case ops.Loop() | ops.Foreach():
                self._loop(op, scope)
            case ops.Try():
                self._try(op, scope)
            case ops.Block():
                scope.labels[op.label] = Label()
                op.label = scope.labels[op.label]
                op.body = self._body(op.body, scope)
                self._facts = _common([self._facts, *self._at_ends.pop(op.label, [])])
            case ops.Leave():
                op.label = scope.labels[op.label]
                self._at_ends.setdefault(op.label, []).append(self._facts)
                self._facts = None
            case _:
                return [self._step(op)]
        return [op]

    def _value(self, operand: Operand, scope: _Scope) -> Operand:
        if isinstance(operand, Variable):
            operand = scope.names.get(operand) or _variable(operand, scope)
        if isinstance(operand, Variable) and self._facts:
            return self._facts.get(operand, operand)
        return operand

    def _step(self, op: Op) -> Op:
        assert self._facts is not None
        value: Constant | None = None
        match op:
            case ops.Copy(operands=[Constant() as value]):
                pass
            case ops.Arithmetic(operands=[Constant(left), Constant(right)]):
                folded = fold(op.operator, left, right)
                value = None if folded is None else Constant(folded)
            case ops.Invoke():
                name = op.primitive.name
                value = self._known.get(name) or fold_primitive(name, op.operands)
            case ops.Append(result=Variable() as result, operands=[Constant(bytes(more))]):
                if (start := self._facts.get(result)) and isinstance(start.value, bytes):
                    value = Constant((start.value + more)[: self._longest])
        if op.result and value:
            self._facts[op.result] = value
            return ops.Copy(op.span, op.result, [value])
        self._forget(written_by(op))
        return op

    def _forget(self, variables: Iterable[Variable]) -> _Facts:
        """Returns a copy of what is left."""
        assert self._facts is not None
        for variable in variables:
            self._facts.pop(variable, None)
        return dict(self._facts)

    def _forget_changes(self, op: Op, scope: _Scope) -> _Facts:
        inner = (each for nested in op.bodies() for each in walk(nested))
        changed = [_variable(variable, scope) for each in inner for variable in written_by(each)]
        return self._forget(changed + written_by(op))

    def _call(self, op: ops.Call, scope: _Scope) -> list[Op]:
        function = op.function
        inner = _Scope(
            dict(zip(function.parameters, op.operands, strict=True)),
            blame=op.span if function.span.source.is_library else None,
            nesting=scope.nesting + self._graph.is_recursive(function),
        )
        if inner.nesting > self._most_nesting:
            self._restrictions.refuse_recursion(function.name, self._most_nesting, op.span)
        zeroing = []
        if function.result:
            result = op.result or Variable("%unused", function.result.type, 0)
            inner.names[function.result] = result
            zeroing.append(self._step(ops.Copy(op.span, result, [ops.zero(result.type)])))
        return zeroing + self._routine(function.body, inner, op.span)

    def _branch(self, op: ops.If, scope: _Scope) -> list[Op]:
        if isinstance(condition := op.operands[0], Constant):
            return self._body(op.then if condition.value else op.otherwise, scope)
        before = self._forget([])
        op.then = self._body(op.then, scope)
        after_then, self._facts = self._facts, before
        op.otherwise = self._body(op.otherwise, scope)
        self._facts = _common([after_then, self._facts])
        return [op]

    def _loop(self, op: ops.Loop | ops.Foreach, scope: _Scope) -> None:
        if isinstance(op, ops.Foreach):
            op.key_variables = [_variable(each, scope) for each in op.key_variables]
            op.value_variable = op.value_variable and _variable(op.value_variable, scope)
        always = self._forget_changes(op, scope)
        op.body = self._body(op.body, scope)
        self._facts = always if isinstance(op, ops.Foreach) else None

    def _unroll(self, op: ops.Loop, scope: _Scope) -> list[Op]:
        iterations: list[Op] = []
        for _ in range(_MOST_UNROLLED_ITERATIONS + 1):
            iterations += self._body(op.body, scope)
        if self._facts is not None:
            self._restrictions.refuse_loop(_MOST_UNROLLED_ITERATIONS, op.span)
        return iterations

    def _try(self, op: ops.Try, scope: _Scope) -> None:
        before = self._forget([])
        at_failure = self._forget_changes(op, scope)
        self._facts = before
        op.body = self._body(op.body, scope)
        after_body, self._facts = self._facts, at_failure
        op.handler = self._body(op.handler, scope)
        self._facts = _common([after_body, self._facts])


def _variable(variable: Variable, scope: _Scope) -> Variable:
    if variable not in scope.names:
        scope.names[variable] = copy(variable)
    renamed = scope.names[variable]
    assert isinstance(renamed, Variable)
    return renamed


def _common(paths: list[_Facts]) -> _Facts:
    reached = [each for each in paths if each is not None]
    if not reached:
        return None
    first, *others = reached
    return {key: value for key, value in first.items() if all(o.get(key) == value for o in others)}
