"""What the operators and the string primitives mean, for operands that are already known."""

import operator
from collections.abc import Callable

from stapy.ir.ops import Constant, Operand
from stapy.ir.types import wrap
from stapy.syntax.comparisons import COMPARISONS


def _quotient(dividend: int, divisor: int) -> int:
    magnitude = abs(dividend) // abs(divisor)
    return -magnitude if (dividend < 0) != (divisor < 0) else magnitude


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - _quotient(left, right) * right,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda left, right: left << (right & 63),
    ">>": lambda left, right: left >> (right & 63),
    ">>>": lambda left, right: left % (1 << 64) >> (right & 63),
}


def fold(operation: str, left: int | bytes, right: int | bytes) -> int | None:
    """Applies an operator to constants. None means an error, which must wait for the run."""
    if operation in COMPARISONS:
        return int(COMPARISONS[operation](left, right))
    assert isinstance(left, int) and isinstance(right, int)
    if operation in ("/", "%") and right == 0:
        return None
    return wrap(ARITHMETIC[operation](left, right))


def fold_primitive(name: str, operands: list[Operand]) -> Constant | None:
    """Evaluates a string primitive on constants, or returns None if it must wait for the run."""
    match name, operands:
        case "string_length", [Constant(bytes(text))]:
            return Constant(len(text))
        case "find", [Constant(bytes(text)), Constant(bytes(part))]:
            return Constant(text.find(part))
        case "character_at", [Constant(bytes(text)), Constant(int(at))] if 0 <= at < len(text):
            return Constant(int.from_bytes(text[at : at + 1], "little", signed=True))
        case "substring", [Constant(bytes(text)), Constant(int(start)), Constant(int(length))]:
            return Constant(text[start : start + length] if start >= 0 and length > 0 else b"")
    return None
