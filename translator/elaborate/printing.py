"""The print family, and how a format and its arguments pair up."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from stapy.diagnostics import StapyError
from stapy.elaborate.symbols import Print
from stapy.ir.formats import Conversion, parse_format
from stapy.syntax import ast

PRINT_FAMILY = frozenset(
    (*map("".join, product(("print", "sprint"), ("", "ln", "d", "dln", "f"))), "print_char")
)


class Field(NamedTuple):
    """A conversion, and its arguments: one for each `*`, and then the value."""

    conversion: Conversion
    arguments: list[ast.Expression]


def print_of(call: ast.Call, arguments: list[ast.Expression]) -> Print:
    """The `Print` that a call of the print family means, given its resolved arguments."""
    to_string = call.name.startswith("s")
    style = call.name.partition("print")[2]
    if style == "_char":
        return Print(call.span, ast.String(call.span, b"%c"), arguments, to_string)
    if style in ("", "ln"):
        return Print(call.span, None, arguments, to_string, newline=style == "ln")

    first = arguments[0] if arguments else None
    if not isinstance(first, ast.String):
        what = "format" if style == "f" else "delimiter"
        raise StapyError(
            "bad-format",
            f"the {what} of {call.name}() must be a string literal",
            first.span if first else call.span,
            'to print a computed string, write printf("%s", STRING)',
        )
    if style == "f":
        return Print(call.span, first, arguments[1:], to_string)
    return Print(call.span, None, arguments[1:], to_string, first.value, newline=style == "dln")


def fields_of(format: ast.String, arguments: list[ast.Expression]) -> Iterator[bytes | Field]:
    """Splits a format into literals and fields. Raises an error if the argument count is wrong."""
    try:
        pieces = parse_format(format.value)
    except StapyError as error:
        raise error.at(format.span) from None

    wanted = sum(_argument_count(piece) for piece in pieces if isinstance(piece, Conversion))
    if wanted != len(arguments):
        raise StapyError(
            "wrong-argument-count",
            f"this format takes {wanted} arguments, but is given {len(arguments)}",
            format.span,
            "give one argument for each conversion and each *, and write %% for a % sign",
        )
    remaining = iter(arguments)
    for piece in pieces:
        if isinstance(piece, Conversion):
            yield Field(piece, [next(remaining) for _ in range(_argument_count(piece))])
        else:
            yield piece


def _argument_count(conversion: Conversion) -> int:
    return 1 + conversion.star_width + conversion.star_precision
