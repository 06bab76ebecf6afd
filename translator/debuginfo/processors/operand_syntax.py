"""What the assemblers' syntaxes for an operand share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from stapy.debuginfo.model.expressions import Address, Arithmetic, Constant, ValueExpr
from stapy.debuginfo.model.locations import Place, UnavailableError, constant, plus

Locator = Callable[[str], set[int]]
"""The link-time addresses of the symbols that have a name."""

NUMBER = r"0x[0-9a-fA-F]+|0[0-7]*|[1-9][0-9]*"
_TERM = rf"([-+]?)(?:({NUMBER})|([A-Za-z_.][\w.$]*))"


def unknown_form() -> UnavailableError:
    """Returns the error for an operand whose syntax is not recognised."""
    return UnavailableError("stapy cannot read that form")


def in_floating_point_register() -> UnavailableError:
    """Returns the error for an operand that names a floating-point or vector register."""
    return UnavailableError("a probe cannot see the floating-point registers")


def sum_of(left: ValueExpr, right: ValueExpr) -> ValueExpr:
    """Returns `left + right`, folded if either is a constant."""
    if isinstance(right, Constant):
        return plus(left, right.value)
    return plus(right, left.value) if isinstance(left, Constant) else Arithmetic("+", left, right)


class OperandSyntax(ABC):
    """Parses an assembler's operand, as a USDT note has it, into a place."""

    def __init__(self, locate: Locator) -> None:
        self._locate = locate

    @abstractmethod
    def place(self, operand: str, size: int) -> Place: ...

    def expression(self, text: str) -> Constant | Address:
        """Parses a sum of numbers and at most one symbol, or raises `UnavailableError`."""
        number, addresses, at = 0, [], 0
        for term in re.finditer(_TERM, text):
            sign, digits, symbol = term.groups()
            if term.start() != at or (at and not sign) or (symbol and sign == "-"):
                raise unknown_form()
            at = term.end()
            if symbol:
                addresses.append(symbol)
            else:
                base = 16 if digits.startswith("0x") else 8 if digits.startswith("0") else 10
                number += int(sign + digits, base)
        if not text or at != len(text) or len(addresses) > 1:
            raise unknown_form()
        if addresses:
            return Address((self._address_of(addresses[0]) + number) % 2**64)
        return constant(number)

    def _address_of(self, symbol: str) -> int:
        addresses = self._locate(symbol)
        if len(addresses) > 1:
            raise UnavailableError(f"several symbols are named {symbol}")
        if not addresses:
            raise UnavailableError(f"the file has not kept the symbol {symbol}")
        return min(addresses)
