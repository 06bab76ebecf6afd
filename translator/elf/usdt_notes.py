"""The static probe points (USDT) that <sys/sdt.h> records in a program's notes."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from stapy.elf.file import ElfFile
from stapy.support.damage import DamageError

_NT_STAPSDT = 3
_SIZE = r"-?\d+f?@"


class Mark(NamedTuple):
    """A USDT probe point, as its stapsdt note describes it."""

    provider: str
    name: str
    address: int
    semaphore: int
    """Its address, or 0 if there is none."""
    arguments: tuple[str, ...]
    """Each as `[-]SIZE[f]@OPERAND`, with the operand in the assembler's own syntax."""


def marks_in(file: ElfFile) -> list[Mark]:
    """Returns a file's marks, each once, without those whose code the linker has dropped."""
    addresses = struct.Struct("<3I" if file.word_size == 4 else "<3Q")
    base = file.section(".stapsdt.base")
    marks: dict[Mark, None] = {}
    for note in file.notes(b"stapsdt", _NT_STAPSDT):
        texts = note[addresses.size :].decode(errors="surrogateescape").split("\0")
        if len(texts) < 3:
            raise DamageError("the note of a mark is cut short")
        address, noted_base, semaphore = addresses.unpack_from(note)
        # A tool such as prelink moves the sections, and leaves the notes as they were.
        shift = base.address - noted_base if base and noted_base else 0
        provider, name, arguments = texts[:3]
        mark = Mark(
            provider, name, address + shift, semaphore and semaphore + shift, _split(arguments)
        )
        # The linker keeps the notes of code that it has dropped, or folded into other code.
        if address and file.code_section_at(mark.address):
            marks[mark] = None
    return list(marks)


def _split(arguments: str) -> tuple[str, ...]:
    """Operands have spaces in them. The first notes gave no sizes."""
    separator = rf"\s+(?={_SIZE})" if re.match(_SIZE, arguments) else r"(?<!,)\s+"
    return tuple(filter(None, re.split(separator, arguments.strip())))
