"""What linking a module needs to know of an object file."""

from __future__ import annotations

from typing import NamedTuple

from stapy.elf.file import ElfFile
from stapy.elf.symbols import STB_LOCAL, STB_WEAK, stored_symbols


class Symbols(NamedTuple):
    """The names that an object shares with others."""

    defined: frozenset[str]
    needed: frozenset[str]
    optional: frozenset[str]
    """Undefined, but weak."""


def shared_symbols(file: ElfFile) -> Symbols:
    """Sorts the global and weak symbols of an object by what the linker must do about them."""
    defined, needed, optional = set(), set(), set()
    for symbol in stored_symbols(file, skipping=STB_LOCAL):
        if symbol.section:
            defined.add(symbol.name)
        elif symbol.binding == STB_WEAK:
            optional.add(symbol.name)
        else:
            needed.add(symbol.name)
    return Symbols(frozenset(defined), frozenset(needed), frozenset(optional))
