"""What a native handler leaves in a global, as far as that is known before it runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from stapy.emit.bpf.plan.accesses import writes
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.fold import fold
from stapy.ir.ops import Constant, Label, Op, Operand
from stapy.ir.program import Global


class Effect(NamedTuple):
    """The net change that a run of a handler makes to one global."""

    kind: Literal["adds", "sets", "replaces", "changes", "keeps empty"]
    """It adds `number`, sets that, stores what it works out, or does something else."""
    number: int = 0
    """To set 0 is also to empty a string, an aggregate or an array."""


_UNCHANGED, _EMPTIED = Effect("adds"), Effect("sets")
_KEPT_EMPTY = Effect("keeps empty")
"""A test has found it empty, so it is both of those. No whole handler has this effect."""
_REPLACED, _CHANGED = Effect("replaces"), Effect("changes")


def net_effect(body: list[Op], variable: Global, graph: CallGraph, guard: Global | None) -> Effect:
    """The effect of `body` on `variable`, assuming that the count `guard` is above 0.

    Only the paths that pass an `ops.Lock` and end without an error are considered.
    """
    tracer = _Tracer(graph, variable, writes, {guard: False} if guard else {})
    effect = tracer.after(body, None) or _CHANGED
    return _UNCHANGED if effect == _KEPT_EMPTY else effect


def is_guarded(body: list[Op], variable: Global, graph: CallGraph, guard: Global) -> bool:
    """Whether `body` does not use `variable` at all while the count `guard` is 0."""
    tracer = _Tracer(graph, variable, lambda _: True, {guard: True})
    tracer.after(body, None)
    return not tracer.has_met_one


def _join(*paths: Effect | None) -> Effect | None:
    """None stands for the paths that do not get here, or have not locked."""
    effects = set(filter(None, paths))
    if not effects.isdisjoint((_UNCHANGED, _EMPTIED)):
        effects.discard(_KEPT_EMPTY)
    if len(effects) <= 1:
        return next(iter(effects), None)
    return _REPLACED if all(each.kind in ("sets", "replaces") for each in effects) else _CHANGED


class _Test(NamedTuple):
    """A result that tells whether a scalar is empty, as in `if (n)` or `if (@count(s) > 0)`."""

    result: Operand
    variable: Global
    truth_if_empty: bool
    is_count: bool


class _Tracer:
    def __init__(
        self,
        graph: CallGraph,
        variable: Global,
        matters: Callable[[ops.GlobalOp], bool],
        is_empty: dict[Global, bool],
    ) -> None:
        """`is_empty` has what is assumed of some counts, until the handler writes to them."""
        self._graph = graph
        self._variable = variable
        self._matters = matters
        self._is_empty = is_empty
        followed = {variable, *is_empty}
        self._users = graph.leading_to(
            lambda op: isinstance(op, ops.GlobalOp) and op.variable in followed
        )
        self._at_ends: dict[Label, Effect | None] = {}
        self.has_met_one = False

    def after(self, body: list[Op], effect: Effect | None) -> Effect | None:
        test = None
        for op in body:
            effect = self._after_step(op, effect, test)
            test = self._test_in(op, test)
        return effect

    def _after_step(self, op: Op, effect: Effect | None, test: _Test | None) -> Effect | None:
        match op:
            case ops.Lock():
                return _join(effect, _UNCHANGED)
            case ops.Call(function=function) if effect and function in self._users:
                if self._graph.checks_depth(function):
                    return self._after_any_of(op, effect)
                return self.after(function.body, effect)
            case ops.If(operands=[condition]):
                return self._after_if(
                    op, effect, test if test and test.result is condition else None
                )
            case ops.Block():
                at_last = self.after(op.body, effect)
                return _join(at_last, self._at_ends.pop(op.label, None))
            case ops.Leave():
                self._at_ends[op.label] = _join(effect, self._at_ends.get(op.label))
                return None
            case ops.Loop() | ops.Foreach() | ops.Try() if effect:
                effect = self._after_any_of(op, effect)
                ends = [self.after(body, effect) for body in op.bodies()]
                return None if isinstance(op, ops.Loop) else _join(effect, *ends)
            case ops.GlobalOp() if effect and self._notice(op):
                return _after_write(op, effect)
        return effect

    def _notice(self, op: Op) -> bool:
        """Whether it is one of the operations that matter."""
        if not isinstance(op, ops.GlobalOp):
            return False
        if writes(op):
            self._is_empty.pop(op.variable, None)
        matters = op.variable is self._variable and self._matters(op)
        self.has_met_one |= matters
        return matters

    def _after_any_of(self, op: Op, effect: Effect) -> Effect | None:
        """What it contains or calls may run often, or only partly."""
        noticed = list(filter(self._notice, self._graph.walk_through([op])))
        return _join(effect, _REPLACED) if noticed else effect

    def _after_if(self, op: ops.If, effect: Effect | None, test: _Test | None) -> Effect | None:
        if not test:
            return _join(self.after(op.then, effect), self.after(op.otherwise, effect))
        if_empty, otherwise = op.bodies() if test.truth_if_empty else reversed(op.bodies())
        if test.variable in self._is_empty:
            return self.after(if_empty if self._is_empty[test.variable] else otherwise, effect)
        is_kept = test.variable is self._variable and effect == _UNCHANGED
        at_end = self.after(if_empty, _KEPT_EMPTY if is_kept else effect)
        return _join(at_end, self.after(otherwise, effect))

    def _test_in(self, op: Op, last: _Test | None) -> _Test | None:
        match op:
            case ops.Load(keys=[]) | ops.Extract(keys=[], extractor="count") if op.result:
                is_count = isinstance(op, ops.Extract) or op.variable in self._is_empty
                return _Test(op.result, op.variable, False, is_count)
            case ops.Arithmetic(operands=[value, Constant(0 | b"")]) if (
                op.result and last and value is last.result
            ):
                if op.operator == "!=" or (op.operator == ">" and last.is_count):
                    return last._replace(result=op.result)
                if op.operator == "==":
                    return last._replace(result=op.result, truth_if_empty=not last.truth_if_empty)
            case ops.Charge():
                return last
        return None


def _after_write(op: ops.GlobalOp, effect: Effect) -> Effect | None:
    is_whole = len(op.wildcards) == len(op.keys)
    match op:
        case ops.Delete() | ops.Store(operands=[Constant(b"")]) if is_whole:
            return _EMPTIED
        case ops.Store(operands=[Constant(int(number))]):
            return Effect("sets", number)
        case ops.Store(keys=[]):
            return _REPLACED
        case ops.Add(operands=[Constant(int(amount))]) if effect.kind in ("adds", "sets"):
            return effect._replace(number=fold("+", effect.number, amount) or 0)
    return _join(effect, _REPLACED)
