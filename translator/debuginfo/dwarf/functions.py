"""Finds every instance of a function in DWARF: its own code, its clones and its inlined copies."""

from __future__ import annotations

import posixpath
from itertools import islice
from typing import TYPE_CHECKING

from stapy.debuginfo.dwarf.inline_entries import repeated_entries
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern, is_glob

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary
    from stapy.debuginfo.dwarf.entries import Entry

_FEW_UNITS, _FEW_WORDS = 4, 2
# Units of C++ are larger than this on average, and even one takes Python long.
_LARGE_UNIT = 1 << 18


def matching(program: Binary, pattern: FunctionPattern) -> list[FunctionInstance]:
    """Returns the function instances in DWARF that match a pattern's name, file and lines."""
    copies = list(filter(None, (placed(program, copy) for copy in _described(program, pattern))))
    if not pattern.lines:
        return copies
    spanning = set()
    # One unit may have code for a line that another has optimised away.
    for copy in copies:
        if (copy.file, copy.line) not in spanning and _spans(program, copy, pattern):
            spanning.add((copy.file, copy.line))
    return [copy for copy in copies if (copy.file, copy.line) in spanning]


def starting_at(program: Binary, addresses: set[int]) -> dict[int, FunctionInstance]:
    """The functions that start at some addresses, whatever DWARF calls them."""

    def is_wanted(described_start: int) -> bool:
        return program.function_start(described_start) in addresses

    described = (address + program.entry_padding(address) for address in addresses)
    units = set(map(program.search.unit_with_code_at, described))
    copies = {}
    for unit in program.search.visit(sorted(unit for unit in units if unit is not None)):
        code = program.unit_code(unit.root)
        for frame in code.frames(is_wanted):
            if is_wanted(frame.address) and (copy := placed(program, code.after_prologue(frame))):
                copies[copy.address] = copy
    return copies


def entry_address(function: Entry) -> int | None:
    """Where a function, or an inlined copy of one, is entered."""
    start: int | None = function.get("low_pc")
    entry_pc: int | None = function.get("entry_pc")
    if entry_pc is not None and function.is_address("entry_pc"):
        return entry_pc
    if start is None:
        # Compilers list the part with the entry first, even if a cold part has lower addresses.
        start = next((part.start for part in function.ranges()), None)
    return None if start is None else start + (entry_pc or 0)


def _described(program: Binary, pattern: FunctionPattern) -> list[FunctionInstance]:
    from stapy.debuginfo.dwarf.scanner import scan

    def read_unit(offset: int) -> list[FunctionInstance]:
        code = program.unit_code(offset)
        copies = [
            code.after_prologue(copy)
            for copy in code.matching(pattern)
            if program.file.code_section_at(copy.address) and not code.is_rejoined_fragment(copy)
        ]
        return [*copies, *repeated_entries(code, copies)] if pattern.wants_all_inlined else copies

    units = _few_units_for(program, pattern)
    if units is None:
        words = set() if is_glob(pattern.name) else program.search.words_naming(pattern.name)
        scanned = scan(program.debug_file, pattern, words, program.reporter, read_unit)
        if scanned is not None:
            return scanned
        units = _units_for(program, pattern)
    return [copy for unit in program.search.visit(units) for copy in read_unit(unit.offset)]


def _few_units_for(program: Binary, pattern: FunctionPattern) -> list[int] | None:
    """For a name that is seldom used, a search of the raw bytes spares compiling the scanner."""
    search, info = program.search, program.dwarf.units.info
    if is_glob(pattern.name) or len(search.words_naming(pattern.name)) > _FEW_WORDS:
        return None
    if not info or len(info) > _LARGE_UNIT * len(program.dwarf.units.offsets):
        return None
    units = list(islice(search.units_naming(pattern.name), _FEW_UNITS + 1))
    return sorted(units) if len(units) <= _FEW_UNITS else None


def _units_for(program: Binary, pattern: FunctionPattern) -> list[int]:
    search, base_name = program.search, posixpath.basename(pattern.file)
    if not is_glob(pattern.name):
        return sorted(search.units_naming(pattern.name))
    if base_name and not is_glob(base_name):
        return search.units_using_source(base_name)
    if pattern.name == "*":
        return program.dwarf.units.offsets
    index = search.function_index
    units = {unit for name in filter(pattern.matches_name, index) for unit in index[name]}
    return sorted(units.union(search.units_with_foreign_origins))


def _spans(program: Binary, copy: FunctionInstance, pattern: FunctionPattern) -> bool:
    assert copy.frame_entry is not None
    return any(
        copy.line in lines
        or (copy.line < lines.start and program.unit_code(copy.frame_entry).spans(copy, lines))
        for lines in pattern.lines_of(copy)
    )


def placed(program: Binary, copy: FunctionInstance) -> FunctionInstance | None:
    """Adds its symbol's address, name and size to an instance; None if no call enters it."""
    # What the linker has discarded keeps its entries, at or near address 0.
    if not program.file.code_section_at(copy.address):
        return None
    if copy.is_inlined:
        return copy
    start = program.function_start(copy.address)
    symbols = program.symbols.functions_at(start)
    symbol = next((s for s in symbols if s.source_name == copy.name), next(iter(symbols), None))
    if symbol.is_fragment if symbol else _is_overridden(program, copy):
        return None
    return copy._replace(
        address=start,
        body_address=start if copy.body_address == copy.address else copy.body_address,
        symbol=symbol.name if symbol else "",
        size=symbol.size if symbol else 0,
    )


def _is_overridden(program: Binary, nameless: FunctionInstance) -> bool:
    """A weak function that lost to another keeps its code and its DWARF, but not its symbol."""
    return nameless.is_external and program.symbols.has_function(nameless.name)
