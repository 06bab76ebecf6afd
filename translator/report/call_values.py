"""How the script of `stapy calls` reads the arguments and the result of a function."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.debuginfo.model.types import (
    Enumeration,
    FloatingPoint,
    Integer,
    Pointer,
    Record,
    concrete,
)
from stapy.debuginfo.scopes.data import Data
from stapy.debuginfo.scopes.scope import FunctionScope, ProgramOpener, ReturnScope
from stapy.diagnostics import StapyError
from stapy.errors import UnreadableValueError
from stapy.probes.code.functions import function_holding
from stapy.probes.code.patterns import quoted
from stapy.probes.user.uprobe_limits import obstacle_at, probed_instead

_MOST_ARGUMENTS = 16


class Arguments(NamedTuple):
    """Where a function's arguments are read, and the printf format and values that show them."""

    address: int
    """Of the instruction at which they are in place."""
    point: str
    """The end of a probe point for that."""
    format: str
    values: list[str]


class Signature(NamedTuple):
    """How to show a function's arguments and its result."""

    arguments: Arguments | None
    result: str
    """As in `TracedFunction`."""


def signature_of(
    program: Binary, opener: ProgramOpener, address: int, stub: str | None
) -> Signature | None:
    """The signature of the function at `address`, or None if no DWARF or prototype has it."""
    try:
        copy = (
            FunctionInstance(stub, address, address)
            if stub
            else function_holding(program, address, "")
        )
        scope = FunctionScope(program, opener, copy, copy.body_address)
        names = scope.names("parms")
    except StapyError:
        return None
    if copy.address != address:
        return None
    result = "-"
    with suppress(StapyError):
        result = _format_of(ReturnScope(program, opener, copy, address).variable("return"))
    place = address if stub else probed_instead(program, copy.body_address)
    if not names or (not stub and obstacle_at(program, place)):
        return Signature(None, result)

    shown = [_argument(scope, name) for name in names[:_MOST_ARGUMENTS]]
    text = ", ".join([each for each, _ in shown] + ["..."] * (len(names) > _MOST_ARGUMENTS))
    point = f"plt({quoted(stub)})" if stub else f"function({address:#x})"
    return Signature(Arguments(place, point, text, [value for _, value in shown if value]), result)


def _argument(scope: FunctionScope, name: str) -> tuple[str, str]:
    """Its part of a format, and the expression for that if there is one."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return "?", ""
    try:
        data = scope.variable(name)
        if isinstance(concrete(data.type), Record):
            return f"{name}={{...}}", ""
        letter = _format_of(data)[0]
    except StapyError:
        return f"{name}=?", ""
    return f"{name}=%{letter}", f"text(${name})" if letter == "s" else f"${name}"


def _format_of(data: Data) -> str:
    data.value()  # Raises if a script cannot read it.
    match concrete(data.type):
        case Integer(_, size, signed) | Enumeration(_, size, signed):
            return f"{'d' if signed else 'u'}{8 * size}"
        case Pointer(target, size) if concrete(target)[:2] == ("char", 1):
            return f"s{8 * size}"
        case FloatingPoint() | Record():
            raise UnreadableValueError("unreadable-type", "only integers and pointers are shown")
    return f"p{8 * data.memory.word_size}"
