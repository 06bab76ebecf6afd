"""Names and numbers, as a report shows them."""

from __future__ import annotations

from collections.abc import Iterable

from stapy.debuginfo import mangling


def printable(name: str | bytes) -> str:
    """`name` with escapes for what could end a line, steer a terminal, or be illegal in XML."""
    if isinstance(name, str):
        name = name.encode(errors="surrogateescape")
    text = name.decode(errors="backslashreplace")
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def demangled(symbols: Iterable[str]) -> dict[str, str]:
    """Maps each C++ or Rust symbol to its printable name, without parameters."""
    return {symbol: printable(name) for symbol, name in mangling.demangled(symbols).items()}


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as "1 sample" or "1,024 samples"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(ns: int) -> str:
    """A time in us, ms or s, with three decimals."""
    unit, size = ("us", 1e3) if ns < 10**6 else ("ms", 1e6) if ns < 10**9 else ("s", 1e9)
    return f"{ns / size:.3f} {unit}"
