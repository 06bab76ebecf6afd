"""The stubs through which a file calls the functions of other files.

Linkers order and size them differently, so each is known by the slot that it jumps through.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import chain

from stapy.arch.architecture import Architecture
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.transfers import body_of, function_with_code_at
from stapy.debuginfo.processors import instructions_of
from stapy.debuginfo.processors.instructions import SlotTransfer, UndecodableError
from stapy.elf.file import ElfFile
from stapy.elf.symbols import SymbolTable
from stapy.support.damage import reading


def imports_in(file: ElfFile) -> dict[int, str]:
    """The symbol that the loader puts in each slot, by the slot's address."""
    symbols = SymbolTable(file, ".dynsym").names()
    relocations = chain(file.relocations(), file.relocations("plt"))
    with reading("one of its relocations"):
        return {slot: symbols[index] for slot, _, index, _ in relocations if index}


def slot_calls_in(program: Binary) -> dict[SlotTransfer, str]:
    """The calls and jumps that go through the GOT with no stub, and the name that each goes to."""
    table, found = program.file.section(".got"), {}
    names = imports_in(program.file) if table else {}
    starts = {each.address for each in (*program.symbols.functions(), *program.unnamed_functions)}
    for function in sorted(filter(None, {function_with_code_at(program, at) for at in starts})):
        with suppress(UndecodableError):
            instructions = program.instructions_at(function.address)
            for each in instructions.slot_transfers(body_of(program, function)):
                if table and each.slot in names and 0 <= each.slot - table.address < table.size:
                    found[each] = names[each.slot]
    return found


def stubs_in(file: ElfFile, machine: Architecture) -> dict[int, str]:
    """The name of each stub's function, by the stub's address."""
    names = imports_in(file)
    sections = filter(None, map(file.section, (".plt", ".plt.sec", ".plt.got")))
    decode = instructions_of(machine).stubs
    return {
        stub: names[slot]
        for section in sections
        for stub, slot in decode(bytes(file.contents(section.name)), section.address)
        if slot in names
    }
