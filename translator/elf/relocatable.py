"""Makes a module or an object file read like a linked program.

Its sections all claim address 0, and its debug information is full of fields to relocate.
`ElfFile` gives each section an address of its own, and the relocations are applied to match.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stapy.support.damage import DamageError, UnsupportedError

if TYPE_CHECKING:
    from stapy.elf.file import ElfFile, Section
_SHT_RELA, _SHT_REL = 4, 9
_SHN_ABS = 0xFFF1
# By machine and kind: the size of the field, and whether it is relative to its own address.
_KINDS = {
    62: {1: (8, False), 2: (4, True), 4: (4, True), 10: (4, False), 11: (4, False), 24: (8, True)},
    183: {257: (8, False), 258: (4, False), 260: (8, True), 261: (4, True)},
    40: {2: (4, False), 3: (4, True), 38: (4, False)},
}
# Calls and jumps, with the bits of the instruction that hold the distance.
_BRANCHES = {(183, 282): 0x3FFFFFF, (183, 283): 0x3FFFFFF, (40, 28): 0xFFFFFF, (40, 29): 0xFFFFFF}
# R_*_NONE, and offsets into thread-local storage, which no script can follow.
_HARMLESS_KINDS = {62: (0, 17, 21), 183: (0, 256, 1029), 40: (0, 106)}


def rebased_symbols(file: ElfFile, table: bytes | memoryview) -> bytes:
    """A symbol table whose values are addresses, not offsets into sections."""
    bases = [section.address for section in file.sections]

    def base(index: int) -> int:
        return bases[index] if index < min(len(bases), _SHN_ABS) else 0

    if file.word_size == 8:
        row = struct.Struct("<IHHQQ")
        rows = ((n, i, s, v + base(s), size) for n, i, s, v, size in row.iter_unpack(table))
    else:
        row = struct.Struct("<IIIHH")
        rows = ((n, v + base(s), size, i, s) for n, v, size, i, s in row.iter_unpack(table))
    return b"".join(row.pack(*fields) for fields in rows)


def relocated(file: ElfFile, section: Section, contents: bytes | memoryview) -> bytes:
    """Returns a section's contents with its relocations applied, at the made-up addresses."""
    data = bytearray(contents)
    kinds, harmless = _KINDS.get(file.machine, {}), _HARMLESS_KINDS.get(file.machine, ())
    row = "<8xQ8x" if file.word_size == 8 else "<4xI8x"
    symbols = [value for (value,) in struct.iter_unpack(row, file.contents(".symtab"))]
    for at, kind, symbol, addend in relocations_of(file, section):
        # A call out of the file stays as the compiler left it, which is how `__fentry__` is known.
        if not symbols[symbol] and section.holds_code_at(section.address):
            continue
        if branch := _BRANCHES.get((file.machine, kind)):
            (word,) = struct.unpack_from("<I", data, at)
            # Without an addend of its own, the field holds one, in words.
            distance = symbols[symbol] + (word << 2 if addend is None else addend)
            distance -= section.address + at
            struct.pack_into("<I", data, at, word & ~branch | distance >> 2 & branch)
            continue
        if kind not in kinds:
            if kind in harmless or section.is_loaded:
                continue
            raise UnsupportedError(f"a relocation of kind {kind} in {section.name}")
        size, is_relative = kinds[kind]
        if at + size > len(data):
            raise DamageError(f"a relocation lies outside {section.name}")
        if addend is None:
            addend = int.from_bytes(data[at : at + size], "little")
        value = symbols[symbol] + addend - (section.address + at if is_relative else 0)
        data[at : at + size] = (value & (1 << 8 * size) - 1).to_bytes(size, "little")
    return bytes(data)


def relocations_of(file: ElfFile, section: Section) -> Iterator[tuple[int, int, int, int | None]]:
    """Each offset, kind, symbol and addend; None for an addend that is in the field itself."""
    words, kind_bits = ("IIi", 8) if file.word_size == 4 else ("QQq", 32)
    mask, index = (1 << kind_bits) - 1, file.sections.index(section)
    for table in file.sections:
        if table.info != index:
            continue
        if table.type == _SHT_RELA:
            for at, info, addend in struct.iter_unpack(f"<{words}", file.stored_bytes(table)):
                yield at, info & mask, info >> kind_bits, addend
        elif table.type == _SHT_REL:
            for at, info in struct.iter_unpack(f"<{words[:2]}", file.stored_bytes(table)):
                yield at, info & mask, info >> kind_bits, None
