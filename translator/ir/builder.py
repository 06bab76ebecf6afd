"""Appends operations to a routine, and folds those whose operands are constants."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from stapy.diagnostics import Span
from stapy.ir import ops
from stapy.ir.fold import fold
from stapy.ir.ops import Constant, Label, Op, Operand, Variable
from stapy.ir.primitives import PRIMITIVES
from stapy.ir.types import Type
from stapy.probes.sites import UserObject


class Builder:
    """Builds the body of one routine. `body` is the list that now takes new operations."""

    def __init__(self) -> None:
        self.body: list[Op] = []
        self._temporaries = 0
        self._next_slot = 0

    def add(self, op: Op) -> None:
        self.body.append(op)

    def temporary(self, of: Type) -> Variable:
        self._temporaries += 1
        if of is not Type.LONG:
            self._next_slot += 1
        return Variable(f"%{self._temporaries}", of, self._next_slot)

    @contextmanager
    def statement(self) -> Iterator[None]:
        """Scopes temporaries: those made within it are dead after it, and their slots reused."""
        first_slot = self._next_slot
        yield
        self._next_slot = first_slot

    @contextmanager
    def into(self, body: list[Op]) -> Iterator[None]:
        """Sends new operations to `body` for the length of the `with`."""
        outer, self.body = self.body, body
        yield
        self.body = outer

    @contextmanager
    def block(self, span: Span) -> Iterator[Label]:
        """Opens a `Block`, and yields the label by which it is left."""
        block = ops.Block(span, None, [], Label(), [])
        self.add(block)
        with self.into(block.body):
            yield block.label

    def branch(self, span: Span, condition: Operand) -> tuple[list[Op], list[Op]]:
        """Adds an `If`, and returns its two bodies to fill.

        If the condition is constant, one is the current body and the other is thrown away.
        """
        if isinstance(condition, Constant):
            return (self.body, []) if condition.value else ([], self.body)
        branch = ops.If(span, None, [condition], [], [])
        self.add(branch)
        return branch.then, branch.otherwise

    def leave(self, span: Span, label: Label) -> None:
        self.add(ops.Leave(span, None, [], label))

    def leave_unless(self, span: Span, condition: Operand, label: Label) -> None:
        with self.into(self.branch(span, condition)[1]):
            self.leave(span, label)

    def copy(self, span: Span, destination: Variable, source: Operand) -> None:
        self.add(ops.Copy(span, destination, [source]))

    def snapshot(self, span: Span, operand: Operand) -> Operand:
        """`operand` as it is now, whatever is assigned later."""
        if isinstance(operand, Constant) or operand.slot is not None:
            return operand
        self.copy(span, kept := self.temporary(operand.type), operand)
        return kept

    def arithmetic(self, span: Span, operator: str, left: Operand, right: Operand) -> Operand:
        if isinstance(left, Constant) and isinstance(right, Constant):
            folded = fold(operator, left.value, right.value)
            if folded is not None:
                return Constant(folded)
        result = self.temporary(Type.LONG)
        self.add(ops.Arithmetic(span, result, [left, right], operator))
        return result

    def concatenate(self, span: Span, left: Operand, right: Operand) -> Operand:
        """Joins two strings. If `left` is a temporary, it is extended in place."""
        if isinstance(left, Constant) or left.slot is None:
            self.copy(span, joined := self.temporary(Type.STRING), left)
        else:
            joined = left
        self.add(ops.Append(span, joined, [right]))
        return joined

    def locate(self, span: Span, user_object: UserObject) -> Operand:
        """Returns the load bias of `user_object` in the current process."""
        bias = self.temporary(Type.LONG)
        self.add(ops.Locate(span, bias, [], PRIMITIVES["object_bias"], user_object))
        return bias

    def invoke(self, span: Span, name: str, *arguments: Operand) -> Operand:
        """Calls the primitive `name`, and returns its result, or 0 if it has none."""
        primitive = PRIMITIVES[name]
        result = None if primitive.result is Type.VOID else self.temporary(primitive.result)
        self.add(ops.Invoke(span, result, list(arguments), primitive))
        return result or Constant(0)
