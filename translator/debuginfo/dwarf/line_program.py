"""Runs the byte code of a line table. pyelftools is ten times slower at it, and drops the views."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stapy.debuginfo.dwarf.raw_units import sleb128, uleb128, unit_length
from stapy.support.damage import DamageError, reading

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _SET_COLUMN, _NEGATE_STMT = range(7)
_CONST_ADD_PC, _FIXED_ADVANCE_PC, _SET_PROLOGUE_END = 8, 9, 10
_END_SEQUENCE, _SET_ADDRESS = 1, 2


class Row(NamedTuple):
    """A row of a line table: an address, and the place in the source that it belongs to."""

    address: int
    view: int
    """Orders the rows that share an address."""
    file: str
    line: int
    column: int
    is_statement: bool
    ends_prologue: bool


class _Program(NamedTuple):
    instruction_size: int
    starts_as_statement: int
    line_base: int
    line_range: int
    opcode_base: int
    operand_counts: bytes
    code: bytes


def run_line_program(
    section: memoryview, offset: int, paths: Mapping[int, str]
) -> Iterator[list[Row]]:
    """Runs the line program at `offset`, and yields the rows of each of its sequences."""
    program, at = _read_program(section, offset), 0
    while at < len(program.code):
        rows, at = _run_sequence(program, at, paths)
        yield rows


@reading("the header of a line table")
def _read_program(section: memoryview, offset: int) -> _Program:
    start, end, offset_size = unit_length(section, offset)
    (version,) = struct.unpack_from("<H", section, start)
    header_at = start + (4 if version >= 5 else 2) + offset_size
    code_at = header_at + int.from_bytes(section[header_at - offset_size : header_at], "little")
    layout = struct.Struct("<BxBbBB" if version >= 4 else "<BBbBB")
    size, is_statement, line_base, line_range, opcode_base = layout.unpack_from(section, header_at)
    if not line_range:
        raise DamageError("a line table has a range of no lines")
    counts = bytes(section[header_at + layout.size :][: opcode_base - 1])
    code = bytes(section[code_at:end])
    return _Program(size, is_statement, line_base, line_range, opcode_base, counts, code)


@reading("a line table")
def _run_sequence(program: _Program, at: int, paths: Mapping[int, str]) -> tuple[list[Row], int]:
    """The rows of one stretch of code, and where the next one's byte code starts."""
    step, is_statement, line_base, line_range, opcode_base, operand_counts, code = program
    address, view, file, line, column, ends_prologue = 0, 0, paths.get(1, ""), 1, 0, False
    rows: list[Row] = []
    while at < len(code):
        opcode, advance = code[at], 0
        at += 1
        if opcode >= opcode_base:
            advance, line_step = divmod(opcode - opcode_base, line_range)
            line += line_base + line_step
        elif opcode == _SET_COLUMN:
            column, at = uleb128(code, at)
        elif opcode == _NEGATE_STMT:
            is_statement = not is_statement
        elif opcode == _ADVANCE_LINE:
            number, at = sleb128(code, at)
            line += number
        elif opcode == _SET_FILE:
            number, at = uleb128(code, at)
            file = paths.get(number, "")
        elif opcode == _ADVANCE_PC:
            advance, at = uleb128(code, at)
        elif opcode == _CONST_ADD_PC:
            advance = (255 - opcode_base) // line_range
        elif opcode == _FIXED_ADVANCE_PC:
            address += int.from_bytes(code[at : at + 2], "little")
            at += 2
        elif opcode == _SET_PROLOGUE_END:
            ends_prologue = True
        elif opcode == _EXTENDED:
            size, start = uleb128(code, at)
            at = start + size
            if code[start] == _END_SEQUENCE:
                # A row at the very end has no instruction, and the next function may start there.
                return [row for row in rows if row[0] < address], at
            if code[start] == _SET_ADDRESS:
                address, view = int.from_bytes(code[start + 1 : at], "little"), 0
        elif opcode != _COPY:
            for _ in range(operand_counts[opcode - 1]):
                _, at = uleb128(code, at)
        if advance:
            address, view = address + advance * step, 0
        if opcode >= opcode_base or opcode == _COPY:
            rows.append(Row(address, view, file, line, column, bool(is_statement), ends_prologue))
            view, ends_prologue = view + 1, False
    return [], at
