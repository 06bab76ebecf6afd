"""MiniDebugInfo: the symbols that stripping took, kept compressed inside the program."""

from __future__ import annotations

import struct

from stapy.elf.file import ElfFile, rows_of
from stapy.support.compression import decompress
from stapy.support.damage import reading

_LARGEST_UNPACKED = 256 << 20


def embedded_symbols(program: ElfFile) -> ElfFile:
    """A file with one .symtab for both: the embedded table leaves out what .dynsym has."""
    with program.decoding(), reading("its MiniDebugInfo"):
        packed = program.contents(".gnu_debugdata")
        inner = ElfFile(program.path, decompress("xz", packed, _LARGEST_UNPACKED))
        table = inner.section(".symtab")
        if table is None:
            return program
        names = bytes(inner.linked_contents(".symtab"))
        row = struct.Struct("<I12s" if program.word_size == 4 else "<I20s")
        exported = rows_of(row.format, program.contents(".dynsym"))
        rows = b"".join(row.pack(name + len(names), rest) for name, rest in exported)
        inner.replace_contents(".symtab", bytes(inner.contents(".symtab")) + rows)
        inner.replace_contents(
            inner.sections[table.link].name, names + program.linked_contents(".dynsym")
        )
        return inner
