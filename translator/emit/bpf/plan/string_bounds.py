"""How long each string can be. A short one is copied, compared and hashed in a few words."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable

from stapy.emit.bpf.primitives import BINDINGS
from stapy.ir import ops
from stapy.ir.formats import MAX_FIELD, MAX_MEMORY_DUMP, parse_format
from stapy.ir.ops import Constant, Op, Operand, walk
from stapy.ir.program import Global
from stapy.ir.types import Type

_LONGEST_INTEGER = 24
_HISTOGRAM_SHAPE = 32
# A length that still grows after this many rounds is taken to have no bound.
_PATIENCE = 4


class Lengths:
    """Upper bounds on the lengths of strings, in bytes without the NUL. `settle` finds them."""

    def __init__(self, max_string: int) -> None:
        self.limit = max_string - 1
        self._most: dict[Hashable, int] = {}
        self._so_far: dict[Operand, int] = {}
        self._rounds = 0

    def of(self, operand: Operand) -> int:
        if isinstance(operand, Constant):
            return len(operand.value) if isinstance(operand.value, bytes) else 0
        return self._most.get(operand, 0)

    def of_column(self, variable: Global, column: int) -> int:
        """The bound for one key of a global. The column after the keys is the value."""
        if not variable.key_types:
            return self.limit  # It can be set at load time.
        return self._most.get((variable, column), 0)

    def of_saved(self, owner: Hashable, slot: int) -> int:
        return self._most.get((owner, slot), 0)

    def note_native(self, steps: Iterable[Op], live: Container[Global]) -> None:
        """Makes room for what the runner's handlers store, in the globals where events see it."""
        for op in steps:
            if isinstance(op, ops.Store | ops.Add | ops.Accumulate) and op.variable in live:
                for column, each in enumerate(op.operands):
                    length = self.of(each) if isinstance(each, Constant) else self.limit
                    self._raise((op.variable, column), length)

    def settle(self, bodies: list[tuple[Hashable, list[Op]]]) -> None:
        """Raises the bounds to a fixed point. Each body comes with its @entry values' owner."""
        before = None
        while before != self._most:
            before, self._so_far = dict(self._most), {}
            self._rounds += 1
            for owner, body in bodies:
                for op in walk(body):
                    self._note(op, owner)

    def _raise(self, holder: Hashable, length: int) -> None:
        if length > self._most.get(holder, 0):
            self._most[holder] = self.limit if self._rounds > _PATIENCE else min(length, self.limit)

    def _note(self, op: Op, owner: Hashable) -> None:
        if isinstance(op, ops.GlobalOp):
            for column, each in enumerate(op.operands if isinstance(op, ops.Store) else op.keys):
                self._raise((op.variable, column), self.of(each))
        if isinstance(op, ops.Foreach):
            for column, variable in enumerate((*op.key_variables, op.value_variable)):
                self._raise(variable, self.of_column(op.variable, column))
        if isinstance(op, ops.Save):
            self._raise((owner, op.slot), self.of(op.operands[0]))
        if not op.result or op.result.type is Type.LONG:
            return
        if op.result.type is Type.BLOB:
            self._most[op.result] = _blob_length(op)
            return

        # Only temporaries are appended to, and never in a loop that they are not made in.
        length, known = self._result_length(op, owner), self._so_far.get(op.result, 0)
        is_append = isinstance(op, ops.Append | ops.Format)
        self._so_far[op.result] = known + length if is_append else max(known, length)
        self._raise(op.result, self._so_far[op.result])

    def _result_length(self, op: Op, owner: Hashable) -> int:
        match op:
            case ops.Copy() | ops.Append():
                return self.of(op.operands[0])
            case ops.Format():
                return self._format_length(op)
            case ops.Load():
                return self.of_column(op.variable, len(op.keys))
            case ops.Recall():
                return self.of_saved(owner, op.slot)
            case ops.Invoke() if op.primitive.name in BINDINGS:
                return BINDINGS[op.primitive.name].longest(
                    [self._argument_bound(each) for each in op.operands]
                )
        return self.limit

    def _argument_bound(self, operand: Operand) -> int:
        if operand.type is not Type.LONG:
            return self.of(operand)
        value = operand.value if isinstance(operand, Constant) else -1
        return value if isinstance(value, int) and value >= 0 else self.limit

    def _format_length(self, op: ops.Format) -> int:
        if any(each.type is Type.BLOB for each in op.operands):
            return self.limit
        total, operands = 0, iter(op.operands)
        for piece in parse_format(op.format):
            if isinstance(piece, bytes):
                total += len(piece)
                continue
            stars = [next(operands) for _ in range(piece.star_width + piece.star_precision)]
            value = next(operands)
            natural = self.of(value) if piece.letter == "s" else _LONGEST_INTEGER
            padded = max(natural, piece.width or 0, (piece.precision or 0) + len("0x"))
            total += MAX_FIELD if stars else padded
        return total


def _blob_length(op: Op) -> int:
    if isinstance(op, ops.ReadHistogram) and op.variable.histogram:
        return _HISTOGRAM_SHAPE + 8 * op.variable.histogram.buckets
    return MAX_MEMORY_DUMP
