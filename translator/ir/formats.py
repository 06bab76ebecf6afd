"""printf formats: checked and split here, applied by runtime/core/values/format.c."""

from __future__ import annotations

import re
from typing import NamedTuple

from stapy.diagnostics import StapyError

MAX_FIELD = 8192
"""The largest width or precision. SP_MAX_FIELD is the same."""
MAX_MEMORY_DUMP = 1024
"""The most bytes that one %m or %M reads. It reads as many as its precision, or else one."""

_LETTERS = "bcdimMopsuxX"
# As in SystemTap there is one flag at most, so the 0 of %#010x only begins the width.
_PIECE = (
    rb"(?s)(?P<literal>(?:[^%]|%%)+)"
    rb"|%(?P<flag>[-+ #0]?)(?P<width>\*|\d+)?(?:\.(?P<precision>\*|\d*))?l?(?P<letter>.?)"
)


class Conversion(NamedTuple):
    """One `%` conversion of a format, parsed."""

    text: bytes
    """As sp_format takes it, from the % on."""
    letter: str
    """One of bcdmMopsuxX: %i becomes %d."""
    flags: str
    width: int | None
    precision: int | None
    star_width: bool
    star_precision: bool


def parse_format(format: bytes) -> list[bytes | Conversion]:
    """The literal pieces, with each % doubled, and the conversions. A NUL ends the format."""
    return [
        match["literal"] or _conversion(match)
        for match in re.finditer(_PIECE, format.partition(b"\0")[0])
    ]


def _conversion(match: re.Match[bytes]) -> Conversion:
    written = repr(match[0])[1:]
    flag, width, precision, letter = (
        (match[part] or b"").decode("latin-1") for part in ("flag", "width", "precision", "letter")
    )
    if not letter or letter not in _LETTERS:
        raise StapyError(
            "bad-format",
            f"{written} in this format is not a conversion",
            hint="after the % come at most one flag of '-+ #0', a width, a .precision and one of "
            f"'{_LETTERS}'; write %% for a % sign",
        )
    letter = letter.replace("i", "d")
    fixed_width = _size(width, written, MAX_FIELD)
    fixed_precision = _size(precision, written, MAX_MEMORY_DUMP if letter in "mM" else MAX_FIELD)
    return Conversion(
        f"%{flag}{width.lstrip('0')}{'.' if precision else ''}{precision}{letter}".encode(),
        letter,
        flag,
        fixed_width,
        fixed_precision,
        star_width=width == "*",
        star_precision=precision == "*",
    )


def _size(text: str, written: str, limit: int) -> int | None:
    if not text.isdigit():
        return None
    digits = text.lstrip("0") or "0"
    if len(digits) > len(str(limit)) or int(digits) > limit:
        raise StapyError(
            "bad-format",
            f"the width or precision of {written} is above the limit of {limit}",
            hint="print it in several parts",
        )
    return int(digits)
