"""What one operation does to a global."""

from __future__ import annotations

from collections.abc import Iterable

from stapy.ir import ops
from stapy.ir.ops import Op, walk
from stapy.ir.program import Global

Uses = dict[Global, list[ops.GlobalOp]]


def global_ops(body: list[Op]) -> list[ops.GlobalOp]:
    """The operations on globals in `body`, at any depth."""
    return [op for op in walk(body) if isinstance(op, ops.GlobalOp)]


def uses_in(steps: Iterable[Op]) -> Uses:
    """Groups the operations on globals by their global."""
    uses: Uses = {}
    for op in steps:
        if isinstance(op, ops.GlobalOp):
            uses.setdefault(op.variable, []).append(op)
    return uses


def writes(op: ops.GlobalOp) -> bool:
    """Whether `op` changes its global."""
    return isinstance(op, ops.Store | ops.Add | ops.Accumulate | ops.Delete)


def reads(op: ops.GlobalOp) -> bool:
    """Whether `op` looks at its global, as an addition does if its sum is used."""
    return bool(op.result) or not writes(op)


def only_adds(op: ops.GlobalOp) -> bool:
    """Whether `op` is an addition that gives the same result in any order with others."""
    return isinstance(op, ops.Add | ops.Accumulate) and not op.result and not op.variable.wraps


def only_stores(op: ops.GlobalOp) -> bool:
    """Whether `op` is an assignment that cannot evict another element."""
    return isinstance(op, ops.Store) and not op.variable.wraps


def may_evict(op: ops.GlobalOp) -> bool:
    """Whether `op` may insert into a wrapping array, and so remove its oldest element."""
    return op.variable.wraps and isinstance(op, ops.Store | ops.Add | ops.Accumulate)


def visits_all(op: ops.GlobalOp) -> bool:
    """Whether `op` may walk a whole array: a foreach, a slice or an eviction."""
    return may_evict(op) or bool(op.wildcards) or isinstance(op, ops.Foreach)
