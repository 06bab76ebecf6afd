"""Names and numbers, as a report shows them."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Iterable

_DEMANGLERS = ("c++filt", "llvm-cxxfilt")
_MANGLED = re.compile(r"(_[ZR][\w$]+?(?:\.\.[\w$]+?)*)((?:\.\w+)*)", re.ASCII)


def printable(name: str | bytes) -> str:
    """`name` with escapes for what could end a line, steer a terminal, or be illegal in XML."""
    if isinstance(name, str):
        name = name.encode(errors="surrogateescape")
    text = name.decode(errors="backslashreplace")
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def demangled(symbols: Iterable[str]) -> dict[str, str]:
    """Maps each C++ or Rust symbol to its name, without parameters. A suffix such as `.isra.0`
    stays.

    c++filt comes with the linker. Without it, the result is empty.
    """
    mangled = list(filter(None, map(_MANGLED.fullmatch, set(symbols))))
    if not mangled or not (program := next(filter(None, map(shutil.which, _DEMANGLERS)), None)):
        return {}
    question = "".join(f"{each[1]}\n" for each in mangled).encode()
    answer = subprocess.run([program, "-p"], input=question, capture_output=True).stdout
    if len(names := answer.splitlines()) != len(mangled):
        return {}
    return {each[0]: printable(name) + each[2] for each, name in zip(mangled, names, strict=True)}


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as "1 sample" or "1,024 samples"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(ns: int) -> str:
    """A time in us, ms or s, with three decimals."""
    unit, size = ("us", 1e3) if ns < 10**6 else ("ms", 1e6) if ns < 10**9 else ("s", 1e9)
    return f"{ns / size:.3f} {unit}"
