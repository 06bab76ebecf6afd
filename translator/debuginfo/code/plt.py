"""The stubs through which a file calls the functions of other files.

Linkers order and size them differently, so each is known by the slot that it jumps through.
"""

from __future__ import annotations

from itertools import chain

from stapy.arch.architecture import Architecture
from stapy.debuginfo.processors import instructions_of
from stapy.elf.file import ElfFile
from stapy.elf.symbols import SymbolTable
from stapy.support.damage import reading


def stubs_in(file: ElfFile, machine: Architecture) -> dict[int, str]:
    """The name of each stub's function, by the stub's address."""
    symbols = SymbolTable(file, ".dynsym").names()
    relocations = chain(file.relocations(), file.relocations("plt"))
    with reading("one of its relocations"):
        names = {slot: symbols[index] for slot, _, index, _ in relocations if index}
    sections = filter(None, map(file.section, (".plt", ".plt.sec", ".plt.got")))
    decode = instructions_of(machine).stubs
    return {
        stub: names[slot]
        for section in sections
        for stub, slot in decode(bytes(file.contents(section.name)), section.address)
        if slot in names
    }
