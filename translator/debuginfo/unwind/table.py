"""All that a program says about its frames, as one sorted table."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.plt import stubs_in
from stapy.debuginfo.dwarf.call_frames import FunctionFrames, described_functions
from stapy.debuginfo.processors.unwind_rules import NO_RULE, OUTERMOST_RULE, Registers, Row, Rule
from stapy.debuginfo.unwind.derived import derive
from stapy.debuginfo.unwind.exidx import indexed_functions
from stapy.elf.file import ElfFile, Section, occurrences


class UnwindTable(NamedTuple):
    """A program's rules, and the functions that came to light with them."""

    rows: list[Row]
    """In order of address. Each rule holds up to the next."""
    functions: list[range]
    """In order, with or without symbols."""


def unwind_table(program: Binary) -> UnwindTable:
    """Gathers a program's rules from all its sources. Where they overlap, the more exact counts."""
    file, registers = program.file, program.instructions.unwinding
    first_code = min((each.address for each in _code_sections(file)), default=0)
    # What the linker has discarded is still described, near address 0.
    described = [
        [x for x in described_functions(holder, section, registers) if x.start >= first_code]
        for holder, section in ((file, ".eh_frame"), (program.debug_file, ".debug_frame"))
    ]
    extents = [range(start, start + size) for each in described for start, size, _ in each]
    derived, table = derive(program, extents), _Table()
    table.overlay(indexed_functions(file))
    table.overlay(_entries(program, registers))
    for functions in (derived.frames, *described):
        table.overlay(functions)
    outermost = (each for each in program.go.functions if each.is_outermost)
    table.overlay(FunctionFrames(x.address, x.size, [(0, OUTERMOST_RULE)]) for x in outermost)
    table.overlay(_signal_returns(file, registers))
    # A stub is entered as a function is, but has no symbol, and few linkers describe it.
    at_entry = [(0, registers.rule_at_entry)]
    table.overlay(
        FunctionFrames(stub, 1, at_entry) for stub in stubs_in(file, program.architecture)
    )
    ends = {each.address + each.size for each in _code_sections(file)}
    bounds = sorted({*derived.starts, *ends, *(each.start for each in extents)})
    extents += (range(start, end) for start, end in pairwise(bounds) if start in derived.starts)
    return UnwindTable(table.rows(), sorted(extents, key=lambda extent: extent.start))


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

    def rows(self) -> list[Row]:
        rows = zip(self._starts, self._rules, [NO_RULE, *self._rules], strict=False)
        return [(start, rule) for start, rule, before in rows if rule != before]
