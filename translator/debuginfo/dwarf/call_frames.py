"""Reads and runs .eh_frame and .debug_frame. pyelftools would take a hundred times as long."""

from __future__ import annotations

import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from stapy.debuginfo.dwarf.raw_units import sleb128, uleb128, unit_length
from stapy.debuginfo.processors.unwind_rules import (
    CFA,
    NO_RULE,
    NOWHERE,
    UNDEFINED,
    Registers,
    Row,
    stored_at,
    value_of,
)
from stapy.elf.file import ElfFile
from stapy.support.damage import DamageError, reading

_ADVANCE, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_NOP, _, _ADVANCE_1, _ADVANCE_2, _ADVANCE_4, _OFFSET_EXTENDED = range(6)
_RESTORE_EXTENDED, _UNDEFINED, _SAME_VALUE, _REGISTER, _REMEMBER, _RECALL = range(6, 12)
_DEFINE_CFA, _CFA_REGISTER, _CFA_OFFSET, _CFA_EXPRESSION, _EXPRESSION = range(12, 17)
_OFFSET_SIGNED, _DEFINE_CFA_SIGNED, _CFA_OFFSET_SIGNED, _VALUE, _VALUE_SIGNED = range(17, 22)
_VALUE_EXPRESSION, _TOGGLE_SIGNING, _ARGUMENTS_SIZE = 0x16, 0x2D, 0x2E
_OP_DEREF, _OP_BREG0, _OP_LIT0 = b"\x06", 0x70, 0x30

_POINTER_FORMATS = {0x02: "H", 0x03: "I", 0x04: "Q", 0x0A: "h", 0x0B: "i", 0x0C: "q"}
_PC_RELATIVE = 0x10

# The CFA in an x86 PLT: rsp + 8, and 8 more from some byte of each entry on.
_PLT_FORMULA = re.compile(rb"\x77\x08\x80\x00\x3f\x1a([\x30-\x3f])\x2a\x33\x24\x22")
_PLT_ENTRY_SIZE = 16


class FunctionFrames(NamedTuple):
    """The unwind rules for one range of code, which is usually a function."""

    start: int
    size: int
    rows: list[Row]
    """Their addresses are offsets from `start`."""


class _Common(NamedTuple):
    """What a CIE says."""

    code_unit: int
    data_unit: int
    return_column: int
    instructions: bytes
    extent: struct.Struct
    is_relative: bool
    has_extra_data: bool


class Fde(NamedTuple):
    """An FDE: the call frame information of one function."""

    start: int
    size: int
    common: _Common
    instructions: bytes


class _UnsupportedError(Exception):
    """Nothing is known of the rest of a function."""


def described_functions(file: ElfFile, name: str, registers: Registers) -> Iterator[FunctionFrames]:
    """Yields the unwind rules of each FDE in the section `name`, .eh_frame or .debug_frame."""
    # Many functions have the same instructions.
    known: dict[tuple[int, bytes], list[Row]] = {}
    for description in descriptions_in(file, name):
        start, size, common, instructions = description
        # A PLT has a rule worked out for each byte, so a damaged size could take hours.
        if size > file.size and _PLT_FORMULA.search(common.instructions + instructions):
            raise DamageError("its call frame information describes a PLT larger than the file")
        if (rows := known.get(key := (id(common), instructions))) is None:
            machine = _UnwindMachine(description, registers)
            machine.run()
            rows = machine.rows
            if not machine.depends_on_extent:
                known[key] = rows
        yield FunctionFrames(start, size, rows)


@reading("its call frame information")
def descriptions_in(file: ElfFile, name: str) -> list[Fde]:
    """The FDEs of a section, except those whose CIE has an unknown augmentation."""
    section = file.section(name)
    if section is None:
        return []
    data, is_eh_frame, at = bytes(file.contents(name)), name == ".eh_frame", 0
    commons: dict[int, _Common | None] = {}
    descriptions = []
    while at < len(data):
        start, at, offset_size = unit_length(data, at)
        fields = start + offset_size
        link = int.from_bytes(data[start:fields], "little", signed=True)
        if start == at or link == (0 if is_eh_frame else -1):
            continue
        place = start - link if is_eh_frame else link
        if place not in commons:
            commons[place] = _read_common(data, place, file.word_size)
        if (common := commons[place]) is None:
            continue
        low, size = common.extent.unpack_from(data, fields)
        low += (section.address + fields) * common.is_relative
        body = fields + common.extent.size
        if common.has_extra_data:
            body = sum(uleb128(data, body))
        descriptions.append(Fde(low, size, common, data[body:at]))
    return descriptions


def _read_common(data: bytes, at: int, word_size: int) -> _Common | None:
    def format_of(encoding: int) -> str:
        return _POINTER_FORMATS.get(encoding & 0xF, "" if encoding & 0xF else word)

    word = "I" if word_size == 4 else "Q"
    start, end, offset_size = unit_length(data, at)
    version, text = data[start + offset_size], start + offset_size + 1
    augmentation = data[text : data.index(0, text)]
    if not re.fullmatch(rb"(z[LPRSBG]*)?", augmentation):
        return None
    code_unit, at = uleb128(data, text + len(augmentation) + (3 if version >= 4 else 1))
    data_unit, at = sleb128(data, at)
    return_column, at = (data[at], at + 1) if version == 1 else uleb128(data, at)
    encoding = 0
    if augmentation:
        size, extra = uleb128(data, at)
        at = extra + size
        for letter in augmentation[1:].decode():
            if letter == "R":
                encoding = data[extra]
            elif letter == "P":
                if not format_of(data[extra]):
                    return None
                extra += struct.calcsize(f"<{format_of(data[extra])}")
            extra += letter in "LPR"
    if not format_of(encoding) or encoding & 0xF0 not in (0, _PC_RELATIVE):
        return None
    extent, is_relative = struct.Struct(f"<2{format_of(encoding)}"), bool(encoding & _PC_RELATIVE)
    units = (code_unit, data_unit, return_column)
    return _Common(*units, data[at:end], extent, is_relative, bool(augmentation))


class CfiMachine(ABC):
    """Runs the instructions of one FDE. A subclass keeps what it needs of each row."""

    def __init__(self, description: Fde, register_count: int) -> None:
        self._start, self._size, self._common, self._instructions = description
        self._register_count = register_count
        self._location = 0
        self._base, self._offset = NOWHERE, 0
        self._formula: bytes | None = None
        self._saved: dict[int, int] = {}
        self._initial: dict[int, int] = {}
        self._remembered: list[tuple[int, int, bytes | None, dict[int, int]]] = []

    def run(self) -> None:
        try:
            self._run(self._common.instructions)
            self._initial = dict(self._saved)
            self._run(self._instructions)
        except _UnsupportedError:
            self._base, self._formula = NOWHERE, None
        self._add_row(self._size)

    @abstractmethod
    def _add_row(self, end: int) -> None:
        """The present state holds from `_location` up to `end`."""

    def _run(self, code: bytes) -> None:
        at, end, data_unit = 0, len(code), self._common.data_unit
        while at < end:
            opcode = code[at]
            at += 1
            if opcode >= _RESTORE:
                self._restore(opcode - _RESTORE)
            elif opcode >= _OFFSET:
                number, at = uleb128(code, at)
                self._saved[opcode - _OFFSET] = stored_at(CFA, number * data_unit)
            elif opcode >= _ADVANCE:
                self._advance(opcode - _ADVANCE)
            elif opcode == _CFA_OFFSET:
                self._offset, at = uleb128(code, at)
            elif opcode not in (_NOP, _TOGGLE_SIGNING):
                at = self._run_rare(opcode, code, at)

    def _run_rare(self, opcode: int, code: bytes, at: int) -> int:
        if _ADVANCE_1 <= opcode <= _ADVANCE_4:
            end = at + (1 << opcode - _ADVANCE_1)
            self._advance(int.from_bytes(code[at:end], "little"))
            return end
        if opcode == _REMEMBER:
            self._remembered.append((self._base, self._offset, self._formula, dict(self._saved)))
        elif opcode == _RECALL and self._remembered:
            self._base, self._offset, self._formula, self._saved = self._remembered.pop()
        elif opcode == _CFA_OFFSET_SIGNED:
            number, at = sleb128(code, at)
            self._offset = number * self._common.data_unit
        elif opcode == _CFA_EXPRESSION:
            self._formula, at = _block(code, at)
        elif opcode == _ARGUMENTS_SIZE:
            at = uleb128(code, at)[1]
        elif _OFFSET_EXTENDED <= opcode <= _VALUE_EXPRESSION:
            register, at = uleb128(code, at)
            return self._run_on_register(opcode, register, code, at)
        else:
            raise _UnsupportedError
        return at

    def _run_on_register(self, opcode: int, register: int, code: bytes, at: int) -> int:
        if opcode in (_CFA_REGISTER, _DEFINE_CFA, _DEFINE_CFA_SIGNED):
            self._base, self._formula = register, None
            if opcode == _DEFINE_CFA:
                self._offset, at = uleb128(code, at)
            elif opcode == _DEFINE_CFA_SIGNED:
                return self._run_rare(_CFA_OFFSET_SIGNED, code, at)
        elif opcode == _RESTORE_EXTENDED:
            self._restore(register)
        elif opcode == _SAME_VALUE:
            self._saved.pop(register, None)
        elif opcode == _UNDEFINED:
            self._saved[register] = UNDEFINED
        elif opcode == _REGISTER:
            other, at = uleb128(code, at)
            self._saved[register] = self._relative_to(other, 0)
        elif opcode in (_EXPRESSION, _VALUE_EXPRESSION):
            formula, at = _block(code, at)
            self._saved[register] = self._place_by(formula + _OP_DEREF * (opcode == _EXPRESSION))
        else:
            is_signed = opcode in (_OFFSET_SIGNED, _VALUE_SIGNED)
            number, at = (sleb128 if is_signed else uleb128)(code, at)
            place = value_of if opcode in (_VALUE, _VALUE_SIGNED) else stored_at
            self._saved[register] = place(CFA, number * self._common.data_unit)
        return at

    def _restore(self, register: int) -> None:
        if register in self._initial:
            self._saved[register] = self._initial[register]
        else:
            self._saved.pop(register, None)

    def _advance(self, steps: int) -> None:
        end = self._location + steps * self._common.code_unit
        if steps:
            self._add_row(end)
        self._location = end

    def _relative_to(self, register: int, offset: int) -> int:
        return value_of(register, offset) if register < self._register_count else NOWHERE

    def _place_by(self, formula: bytes) -> int:
        """Compilers that realign the stack need a register plus an offset, and perhaps a load."""
        if not formula or not 0 <= (register := formula[0] - _OP_BREG0) < self._register_count:
            return NOWHERE
        offset, end = sleb128(formula, 1)
        places = {b"": value_of(register, offset), _OP_DEREF: stored_at(register, offset)}
        return places.get(formula[end:], NOWHERE)


class _UnwindMachine(CfiMachine):
    def __init__(self, description: Fde, registers: Registers) -> None:
        super().__init__(description, registers.total)
        self._registers = registers
        self.rows: list[Row] = []
        self.depends_on_extent = False

    def _add_row(self, end: int) -> None:
        if self._formula is None:
            self._add(self._location, self._relative_to(self._base, self._offset))
        elif plt := _PLT_FORMULA.fullmatch(self._formula):
            self.depends_on_extent = True
            for location in range(self._location, min(end, self._size)):
                has_pushed = (self._start + location) % _PLT_ENTRY_SIZE >= plt[1][0] - _OP_LIT0
                self._add(location, value_of(self._registers.stack_pointer, 8 << has_pushed))
        else:
            self._add(self._location, self._place_by(self._formula))

    def _add(self, location: int, cfa: int) -> None:
        rule = self._registers.rule(cfa, self._saved, self._common.return_column)
        # A caller's stack pointer that is not the CFA belongs to longjmp and its like.
        if self._registers.stack_pointer in self._saved:
            rule = NO_RULE
        if not self.rows or self.rows[-1][1] != rule:
            self.rows.append((location, rule))


def _block(data: bytes, at: int) -> tuple[bytes, int]:
    size, start = uleb128(data, at)
    return data[start : start + size], start + size
