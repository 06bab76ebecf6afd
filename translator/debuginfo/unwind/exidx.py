"""ARM's own unwind tables. They describe a function only while it is calling another."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cache

from stapy.debuginfo.dwarf.call_frames import FunctionFrames
from stapy.debuginfo.dwarf.raw_units import uleb128
from stapy.debuginfo.processors.arm import INSTRUCTIONS
from stapy.debuginfo.processors.unwind_rules import (
    NO_RULE,
    Rule,
    only_at_calls,
    stored_at,
    value_of,
)
from stapy.elf.file import ElfFile, rows_of
from stapy.support.damage import reading

_CANNOT_UNWIND = 1
_IS_COMPACT = 1 << 31
_SP, _LR, _PC = 13, 14, 15
_FINISH = 0xB0


def indexed_functions(file: ElfFile) -> Iterator[FunctionFrames]:
    """Yields the unwind rule of each entry of .ARM.exidx that can be unwound.

    Each entry reaches to the next, so one may stand for several functions.
    """
    section = file.section(".ARM.exidx")
    if section is None or not file.contents(section.name):
        return
    entries = [
        (
            _relative(start, section.address + 8 * number) & ~1,
            word,
            section.address + 8 * number + 4,
        )
        for number, (start, word) in enumerate(rows_of("<II", file.contents(section.name)))
    ]
    ends = [start for start, _, _ in entries[1:]] + [1 << 32]
    for (start, word, place), end in zip(entries, ends, strict=True):
        if word != _CANNOT_UNWIND and (code := file.code_section_at(start)):
            size = min(end, code.address + code.size) - start
            yield FunctionFrames(start, size, [(0, _rule(_opcodes(file, word, place)))])


def _relative(word: int, place: int) -> int:
    return place + (word & 0x3FFF_FFFF) - (word & 0x4000_0000)


@reading("its unwind table")
def _opcodes(file: ElfFile, word: int, place: int) -> bytes:
    def words_at(address: int, count: int) -> bytes:
        """The opcodes in a word start at its top."""
        return struct.pack(
            f">{count}I", *struct.unpack(f"<{count}I", file.code(address, 4 * count))
        )

    if word & _IS_COMPACT:
        return word.to_bytes(4, "big")[1:]
    entry = _relative(word, place)
    first = words_at(entry, 1)
    if first[0] == 0x80:
        return first[1:]
    if first[0] > 0x80:
        return first[2:] + words_at(entry + 4, first[1])
    # The address of a language's personality routine comes first.
    first = words_at(entry + 4, 1)
    return first[1:] + words_at(entry + 8, first[0])


@cache
def _rule(opcodes: bytes) -> Rule:
    code = opcodes + bytes([_FINISH] * 2)
    base, offset, at = _SP, 0, 0
    saved: dict[int, int] = {}
    while at < len(opcodes) and code[at] != _FINISH:
        opcode, operand, popped = code[at], code[at + 1], 0
        at += 1
        if opcode < 0x80:
            offset += (4 * (opcode & 0x3F) + 4) * (-1 if opcode & 0x40 else 1)
        elif opcode < 0x90 and (popped := ((opcode & 0xF) << 8 | operand) << 4):
            at += 1
        elif opcode & 0xF0 == 0x90 and opcode & 0xF not in (_SP, _PC, *saved):
            base, offset = opcode & 0xF, 0
        elif opcode & 0xF0 == 0xA0:
            popped = (2 << (opcode & 7)) - 1 << 4 | bool(opcode & 8) << _LR
        elif opcode == 0xB1 and 0 < operand < 0x10:
            popped, at = operand, at + 1
        elif opcode == 0xB2:
            words, at = uleb128(code, at)
            offset += 0x204 + 4 * words
        elif opcode in (0xB3, 0xC8, 0xC9):
            offset, at = offset + 8 * (operand & 0xF) + (12 if opcode == 0xB3 else 8), at + 1
        elif opcode & 0xF8 in (0xB8, 0xD0):
            offset += 8 * (opcode & 7) + (12 if opcode < 0xD0 else 8)
        else:
            return NO_RULE
        for register in range(16):
            if popped >> register & 1:
                saved[register], offset = stored_at(base, offset), offset + 4
    # Code built with -mapcs-frame saves the caller's stack pointer.
    cfa = saved.get(_SP, value_of(base, offset))
    if _SP in saved and _PC in saved:
        return NO_RULE
    rule = INSTRUCTIONS.unwinding.rule(cfa, saved, _PC if _PC in saved else _LR)
    return rule if rule == NO_RULE else only_at_calls(rule)
