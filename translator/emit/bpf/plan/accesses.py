"""What one operation does to a global."""

from __future__ import annotations

from collections.abc import Iterable

from stapy.ir import ops
from stapy.ir.ops import Op, walk
from stapy.ir.program import Global

Uses = dict[Global, list[ops.GlobalOp]]


def global_ops(body: list[Op]) -> list[ops.GlobalOp]:
    return [op for op in walk(body) if isinstance(op, ops.GlobalOp)]


def uses_in(steps: Iterable[Op]) -> Uses:
    uses: Uses = {}
    for op in steps:
        if isinstance(op, ops.GlobalOp):
            uses.setdefault(op.variable, []).append(op)
    return uses


def writes(op: ops.GlobalOp) -> bool:
    return isinstance(op, ops.Store | ops.Add | ops.Accumulate | ops.Delete)


def reads(op: ops.GlobalOp) -> bool:
    return bool(op.result) or not writes(op)


def only_adds(op: ops.GlobalOp) -> bool:
    """Such operations give the same result in any order."""
    return isinstance(op, ops.Add | ops.Accumulate) and not op.result and not op.variable.wraps


def only_stores(op: ops.GlobalOp) -> bool:
    return isinstance(op, ops.Store) and not op.variable.wraps


def may_evict(op: ops.GlobalOp) -> bool:
    return op.variable.wraps and isinstance(op, ops.Store | ops.Add | ops.Accumulate)


def visits_all(op: ops.GlobalOp) -> bool:
    return may_evict(op) or bool(op.wildcards) or isinstance(op, ops.Foreach)
