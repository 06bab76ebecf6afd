"""Removes the stores and copies that inlining leaves.

The variables of a BPF handler are volatile, so clang cannot do this.
"""

from __future__ import annotations

from collections import Counter

from stapy.ir import ops
from stapy.ir.analysis import can_fail
from stapy.ir.ops import Label, Op, Variable, walk, written_by

_Live = frozenset[Variable]


def remove_dead_stores(body: list[Op]) -> None:
    """Removes the unread results and needless copies of an inlined body, in place."""
    _Sweeper().live_before(body, frozenset(), frozenset(), removes=True)
    mentions = Counter(each for op in walk(body) for each in (*written_by(op), *op.operands))
    _write_in_place(body, mentions, is_tried=False)


def appends(op: Op) -> bool:
    """Whether `op` adds to the end of its result, and so reads it too."""
    return isinstance(op, ops.Append | ops.Format) and op.result is not None


def _is_pure(op: Op) -> bool:
    if isinstance(op, ops.Invoke):
        return not op.primitive.has_effect and not op.primitive.can_fail
    return appends(op) or (isinstance(op, ops.Copy | ops.Arithmetic) and not can_fail(op))


class _Sweeper:
    def __init__(self) -> None:
        self._at_ends: dict[Label, _Live] = {}

    def live_before(self, body: list[Op], live: _Live, caught: _Live, *, removes: bool) -> _Live:
        """`caught` is what is live if something fails."""

        def through(nested: list[Op], after: _Live, on_failure: _Live = caught) -> _Live:
            return self.live_before(nested, after, on_failure, removes=removes)

        kept = []
        for op in reversed(body):
            if removes and op.result not in live:
                if _is_pure(op):
                    continue
                if isinstance(op, ops.Add):
                    op.result = None
            kept.append(op)
            match op:
                case ops.Leave():
                    live = self._at_ends[op.label]
                case ops.Block():
                    self._at_ends[op.label] = live
                    live = through(op.body, live)
                case ops.If():
                    live = through(op.then, live) | through(op.otherwise, live)
                case ops.Loop() | ops.Foreach():
                    live |= self.live_before(op.body, live, caught, removes=False)
                    if removes:
                        through(op.body, live)
                case ops.Try():
                    live = through(op.body, live, through(op.handler, live) | caught)
            if op.result and not appends(op) and not op.bodies():
                live -= {op.result}
            live = live.union(caught, (each for each in op.operands if isinstance(each, Variable)))
        body[:] = kept[::-1]
        return live


def _write_in_place(body: list[Op], mentions: Counter[ops.Operand], *, is_tried: bool) -> None:
    """Has a step write to where its result is only copied."""
    kept: list[Op] = []
    for op in body:
        for nested in op.bodies():
            _write_in_place(nested, mentions, is_tried=is_tried or isinstance(op, ops.Try))
        last = kept[-1] if kept else None
        if (
            last
            and isinstance(op, ops.Copy)
            and op.operands[0] is last.result
            and mentions[op.operands[0]] == 2
            and op.result not in last.operands
            and not (last.bodies() or appends(last) or (is_tried and can_fail(last)))
        ):
            last.result = op.result
        else:
            kept.append(op)
    body[:] = kept
