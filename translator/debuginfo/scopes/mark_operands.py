"""Where a mark's argument is, from the operand that the compiler wrote for the assembler."""

from __future__ import annotations

import re
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.debuginfo.model.locations import Missing, Place, UnavailableError
from stapy.debuginfo.processors import instructions_of
from stapy.debuginfo.processors.operand_syntax import Locator, unknown_form

_MAX_LENGTH = 1024


class Argument(NamedTuple):
    """A mark's argument: its place, its size in bytes, and whether it is signed."""

    place: Place
    size: int
    signed: bool


def parse_argument(text: str, machine: Architecture, locate: Locator) -> Argument:
    """Parses one `[-]SIZE[f]@OPERAND` of a USDT note.

    One that cannot be read has a `Missing` place. A floating-point one yields its bits.
    """
    sized = re.fullmatch(r"(?s)(-?)(\d{1,9})f?@(.*)", text)
    sign, digits, operand = sized.groups() if sized else ("-", str(machine.word_size), text)
    size = int(digits)
    try:
        if size not in (1, 2, 4, 8):
            raise UnavailableError(f"it has {size} bytes")
        if len(operand) > _MAX_LENGTH:
            raise unknown_form()
        place = instructions_of(machine).operand_syntax(locate).place(operand, size)
    except UnavailableError as error:
        return Argument(Missing(f"its operand is '{text[:100]}', and {error}"), 8, True)
    return Argument(place, size, bool(sign))
