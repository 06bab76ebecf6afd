"""All that a program says about its frames, as one sorted table."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.plt import stubs_in
from stapy.debuginfo.dwarf.call_frames import FunctionFrames, described_functions
from stapy.debuginfo.processors.unwind_rules import NO_RULE, Registers, Row, Rule, everywhere
from stapy.debuginfo.unwind.exidx import indexed_functions
from stapy.elf.file import ElfFile, Section, occurrences
from stapy.elf.usdt_notes import marks_in

_ARM_SYSTEM_CALLS = (bytes.fromhex("000000ef"), bytes.fromhex("00df"))


def unwind_rows(program: Binary) -> list[Row]:
    """Returns a program's unwind rules from all its sources, in order of address.

    Each rule holds up to the next. Where sources overlap, the more exact one counts.
    """
    file, registers = program.file, program.instructions.unwinding
    table = _Table()
    if file.section(".ARM.exidx"):
        table.overlay(indexed_functions(file))
        table.overlay(_trusted(table, place) for place in _settled_places(program))
    table.overlay(_entries(program, registers))
    first_code = min((each.address for each in _code_sections(file)), default=0)
    for holder, section in ((file, ".eh_frame"), (program.debug_file, ".debug_frame")):
        functions = described_functions(holder, section, registers)
        # What the linker has discarded is still described, near address 0.
        table.overlay(each for each in functions if each.start >= first_code)
    table.overlay(_signal_returns(file, registers))
    # A stub is entered as a function is, but has no symbol, and few linkers describe it.
    at_entry = [(0, registers.rule_at_entry)]
    table.overlay(
        FunctionFrames(stub, 1, at_entry) for stub in stubs_in(file, program.architecture)
    )
    return table.rows()


def _settled_places(program: Binary) -> Iterator[range]:
    """Where ARM code is stopped most often, and is known to have its whole frame, as at a call."""
    # The number of a system call goes in r7, which the prologue must have saved.
    for system_call in _ARM_SYSTEM_CALLS:
        for address in _places_of(program.file, system_call):
            if address % len(system_call) == 0:
                yield range(address, address + len(system_call) + 1)
    for mark in marks_in(program.file):
        function = program.symbols.function_holding(mark.address)
        if function:
            code = program.file.code(function.address, mark.address - function.address)
            if program.instructions_at(function.address).always_pushes(code):
                yield range(mark.address, mark.address + 1)


def _trusted(table: _Table, place: range) -> FunctionFrames:
    return FunctionFrames(place.start, len(place), [(0, everywhere(table.rule_at(place.start)))])


def _entries(program: Binary, registers: Registers) -> Iterator[FunctionFrames]:
    """The calling convention describes the first instruction of any function that is called."""
    rows = [(0, registers.rule_at_entry)]
    for symbol in program.symbols.functions():
        if (
            symbol.size
            and not symbol.is_fragment
            and symbol.name not in ("_start", "_dl_start_user")
        ):
            yield FunctionFrames(symbol.address, 1, rows)


def _signal_returns(file: ElfFile, registers: Registers) -> Iterator[FunctionFrames]:
    """Few describe these, so they are known by their code."""
    for pattern, offset in registers.signal_returns.items():
        for address in _places_of(file, pattern):
            # A return address is looked up as the byte before it.
            yield FunctionFrames(
                address - 1, len(pattern) + 1, [(0, registers.signal_rule(offset))]
            )


def _code_sections(file: ElfFile) -> list[Section]:
    return [each for each in file.sections if each.holds_code_at(each.address)]


def _places_of(file: ElfFile, code: bytes) -> Iterator[int]:
    for section in _code_sections(file):
        found = occurrences(bytes(file.contents(section.name)), code)
        yield from (section.address + at for at in found)


class _Table:
    def __init__(self) -> None:
        self._starts: list[int] = [0]
        self._rules: list[Rule] = [NO_RULE]

    def overlay(self, functions: Iterable[FunctionFrames]) -> None:
        below, rules_below = self._starts, self._rules
        starts: list[int] = []
        rules: list[Rule] = []
        covered = 0

        def show_through(end: int) -> None:
            first, last = bisect_right(below, covered), bisect_left(below, end)
            starts.extend((covered, *below[first:last]))
            rules.extend(rules_below[first - 1 : max(first, last)])

        for start, size, rows in sorted(functions, key=lambda function: function.start):
            if start < covered or size <= 0:
                continue
            if start > covered:
                show_through(start)
            for offset, rule in rows:
                if offset < size:
                    starts.append(start + offset)
                    rules.append(rule)
            covered = start + size
        show_through(1 << 64)
        self._starts, self._rules = starts, rules

    def rule_at(self, address: int) -> Rule:
        return self._rules[bisect_right(self._starts, address) - 1]

    def rows(self) -> list[Row]:
        rows = zip(self._starts, self._rules, [NO_RULE, *self._rules], strict=False)
        return [(start, rule) for start, rule, before in rows if rule != before]
