"""Spells values in C. This is the only way in which a script's text reaches generated code."""

import os
import re

from stapy.diagnostics import Source

_PLAIN = frozenset(range(0x20, 0x7F)) - set(b'"\\?')
_ESCAPES = [chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in range(256)]
_ESCAPES[ord("\n")] = "\\n"
_ESCAPES[ord('"')] = '\\"'


def c_string(text: bytes | str) -> str:
    """A C string literal for any bytes. It escapes `?` too, so no trigraph can form."""
    return '"' + "".join(_ESCAPES[byte] for byte in os.fsencode(text)) + '"'


def file_name(source: Source) -> str:
    """The name of a file in messages. A tapset's has no directory, so stapy may be anywhere."""
    return os.path.basename(source.name) if source.is_library else source.name


def name_for_compiler(source: Source) -> str:
    """The name of a file for #line, where a tapset must be told from a script of that name."""
    return f"<tapsets>/{file_name(source)}" if source.is_library else file_name(source)


def c_number(value: int) -> str:
    """A `long long` constant, in parentheses if it is negative."""
    if value == -(1 << 63):
        return "(-0x7fffffffffffffffLL - 1)"
    return f"({value}LL)" if value < 0 else f"{value}LL"


def c_name(kind: str, number: int, name: str = "") -> str:
    """An identifier that `number` makes unique, and that `name` only makes readable."""
    readable = re.sub(r"[^A-Za-z0-9_]", "", name)[:40]
    return f"{kind}{number}_{readable}" if readable else f"{kind}{number}"
