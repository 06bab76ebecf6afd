"""The mangled names of C++ and Rust."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Iterable

from stapy.support.input_recorder import accounted_for

_START = re.compile(r"_Z(?:(N)[rVKRO]*)?(?:St)?")
_PART = re.compile(r"L?([1-9]\d{0,3})")
_RUST_HASH = re.compile(r"h[0-9a-f]{16}")
_VARIANT = re.compile(r"(?<=[CD])[0-5](?=[EIB])")
_DEMANGLERS = ("c++filt", "llvm-cxxfilt")
_MANGLED = re.compile(r"(_[ZR][\w$]+?(?:\.\.[\w$]+?)*)((?:\.\w+)*)", re.ASCII)
_RUST_NOISE = re.compile(r"::h[0-9a-f]{16}$|\[[0-9a-f]{12,16}\]")


def demangled(symbols: Iterable[str], *, with_parameters: bool = False) -> dict[str, str]:
    """Maps each C++ or Rust symbol to its name. A suffix such as `.isra.0` stays.

    c++filt comes with the linker. Without it, the result is empty.
    """
    mangled = list(filter(None, map(_MANGLED.fullmatch, set(symbols))))
    if not mangled or not (program := next(filter(None, map(shutil.which, _DEMANGLERS)), None)):
        return {}
    question = "".join(f"{each[1]}\n" for each in mangled).encode()
    with accounted_for():
        command = [program] if with_parameters else [program, "-p"]
        answer = subprocess.run(command, input=question, capture_output=True).stdout
    if len(names := answer.decode(errors="surrogateescape").splitlines()) != len(mangled):
        return {}
    return {
        each[0]: _RUST_NOISE.sub("", name) + each[2] * (not with_parameters)
        for each, name in zip(mangled, names, strict=True)
    }


def split_name(name: str) -> tuple[str, ...]:
    """Splits a qualified name at each `::` that is not among a template's arguments."""
    parts, depth = [""], 0
    for piece in re.split(r"(::|->|[<>])", name):
        depth += (piece == "<") - (piece == ">")
        if piece == "::" and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return tuple(part.strip() for part in parts if part) or ("",)


def without_arguments(part: str) -> str:
    """`vector` for `vector<int>`, and `name` for `name[abi:cxx11]` or `name.isra.0`."""
    return part if part.startswith(("operator", "<")) else re.split(r"[<\[.]", part)[0]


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
