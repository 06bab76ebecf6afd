"""The little of C++'s and Rust's mangled names that can be read without a demangler."""

from __future__ import annotations

import re

_START = re.compile(r"_Z(?:(N)[rVKRO]*)?(?:St)?")
_PART = re.compile(r"L?([1-9]\d{0,3})")
_RUST_HASH = re.compile(r"h[0-9a-f]{16}")
_VARIANT = re.compile(r"(?<=[CD])[0-5](?=[EIB])")


def is_mangled(symbol: str) -> bool:
    """Whether a symbol starts as a mangled name of C++ or Rust does."""
    return symbol.startswith(("_Z", "_RN"))


def plain_name(symbol: str) -> str:
    """`f` for `_ZN2ns1fEi`, as DWARF has it. Operators, templates and the like stay as they are."""
    start = _START.match(symbol)
    if not start:
        return symbol
    parts: list[str] = []
    at = start.end()
    while (length := _PART.match(symbol, at)) and (start[1] or not parts):
        at = length.end() + int(length[1])
        parts.append(symbol[length.end() : at])
    parts = [part for part in parts if not _RUST_HASH.fullmatch(part)]
    is_whole = symbol.startswith("E", at) if start[1] else not symbol.startswith("I", at)
    return parts[-1] if parts and is_whole else symbol


def without_variant(symbol: str) -> str:
    """Returns a symbol without the digit that tells variants such as C1 and C2 apart.

    The ABI gives one constructor or destructor several symbols, often with one address.
    """
    return _VARIANT.sub("", symbol) if symbol.startswith("_Z") else symbol
