"""The text that names functions and lines: `NAME@FILE:LINES` and `NAME@FILE+LINES`."""

from __future__ import annotations

import re

from stapy.debuginfo.model.functions import FunctionPattern
from stapy.diagnostics import StapyError

EVERY_LINE = range(1 << 31)

_RANGE = r"\d{1,9}(?:-\d{1,9})?"
_LINES = rf"(?P<sign>[:+])(?P<lines>\*|{_RANGE}(?:,{_RANGE})*)"
_PATTERN = rf"(?P<name>[^@]+)(?:@(?P<file>[^:]+?)(?:{_LINES})?)?"
_MAX_PATTERN_LENGTH = 4096


def parse_pattern(text: str) -> FunctionPattern:
    """Parses the argument of `.function` or `.statement`. Raises `bad-function-pattern`."""
    parts = re.fullmatch(_PATTERN, text) if len(text) <= _MAX_PATTERN_LENGTH else None
    lines = tuple(map(_range, parts["lines"].split(","))) if parts and parts["lines"] else ()
    if parts is None or "\0" in text or not all(lines):
        raise StapyError(
            "bad-function-pattern",
            f"'{text[:100]}' does not name functions",
            hint="write NAME, NAME@FILE, NAME@FILE:LINES or NAME@FILE+LINES; NAME and FILE may "
            "have wildcards, and LINES is like 12, 12-20, 12,15-20 or *",
        )
    file = (parts["file"] or "").removeprefix("./")
    return FunctionPattern(parts["name"].strip(), file, lines, parts["sign"] == "+")


def quoted(text: str) -> str:
    """`text` in double quotes, with its backslashes and quotes escaped as in a script."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _range(text: str) -> range:
    first, _, last = text.partition("-")
    return EVERY_LINE if text == "*" else range(int(first), int(last or first) + 1)
