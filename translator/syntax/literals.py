"""The values of number and string literals, and the literal for a value."""

import re

from stapy.diagnostics import StapyError
from stapy.syntax.source import to_bytes, to_text
from stapy.syntax.tokens import Token, describe

_INTEGER = re.compile(r"0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*)")
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]*)|(.))", re.DOTALL)
_CONTROLS = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_WRITTEN = {chr(code): f"\\{letter:c}" for letter, code in _CONTROLS.items()}
_WRITTEN |= {'"': '\\"', "\\": "\\\\"}


def wrap(value: int) -> int:
    """`value` in the signed 64-bit range."""
    return (value + 2**63) % 2**64 - 2**63


def integer(text: str) -> int | None:
    """The value of `text` in C's notation. Any that needs over 64 bits may be cut short."""
    match = _INTEGER.fullmatch(text)
    if not match or not match.lastindex:
        return None
    digits = match[match.lastindex].lstrip("0")[:30]
    return int(digits or "0", (16, 8, 10)[match.lastindex - 1])


def number_value(token: Token) -> int:
    """Returns a NUMBER token's signed 64-bit value. Raises if it is malformed or too large."""
    value = integer(token.text)
    if value is None:
        raise StapyError(
            "syntax",
            f"{describe(token)} is not a valid integer",
            token.span,
            "write decimal (10), hexadecimal (0xa) or octal (012), with no suffix",
        )
    if value >= 2**64:
        raise StapyError(
            "syntax",
            f"{describe(token)} does not fit in 64 bits",
            token.span,
            f"the largest is {2**64 - 1}, which wraps to -1",
        )
    return wrap(value)


def string_value(token: Token) -> bytes:
    """Returns a QUOTED token's bytes, with escapes decoded. Raises if an escape is not a byte."""

    def decode(escape: re.Match[bytes]) -> bytes:
        octal, hexadecimal, other = escape.groups()
        if other:
            return bytes([_CONTROLS.get(other[0], other[0])])
        if octal or hexadecimal:
            code = int(octal, 8) if octal else int(hexadecimal, 16)
            if code <= 0xFF:
                return bytes([code])
        raise StapyError(
            "syntax",
            f"the escape {to_text(escape[0][:20])} does not stand for a byte",
            token.span,
            r'a byte is \x00 to \xff, or \0 to \377; split the string to end one: "\x41" "b"',
        )

    return _ESCAPE.sub(decode, to_bytes(token.text[1:-1]))


def quote(value: bytes) -> str:
    """Returns the string literal that stands for `value`, with its quotes and escapes."""
    return '"' + "".join(map(_escape, to_text(value))) + '"'


def _escape(character: str) -> str:
    if character in _WRITTEN:
        return _WRITTEN[character]
    if character.isprintable():
        return character
    return "".join(f"\\{byte:03o}" for byte in to_bytes(character))
