"""Where the statements and the labels of a function start.

Each is given as the function's `FunctionInstance`, with the `line`, `body_address` and `view` of
the place.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from stapy.debuginfo.dwarf.line_program import Row
from stapy.debuginfo.dwarf.raw_units import Tag
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary


class FrameStatements:
    """The statements of a function that is not inlined, and of all that is inlined into it."""

    def __init__(self, program: Binary, frame_entry: int) -> None:
        self._code = code = program.unit_code(frame_entry)
        frame, *inlined = code.within(frame_entry)
        start = program.function_start(frame.address)
        symbol = next(iter(program.symbols.functions_at(start)), None)
        self._is_fragment = bool(symbol and symbol.is_fragment)
        self._frame = code.after_prologue(frame)._replace(symbol=symbol.name if symbol else "")
        self._copies = [self._frame, *inlined]
        self._ranges = {copy: code.entry(copy.entry or 0).ranges() for copy in self._copies}
        self._rows = [row for part in self._ranges[self._frame] for row in code.lines.rows_in(part)]
        # Only gcc, and only when it optimises, marks where each statement starts. Elsewhere a row
        # says no more than that the code is back on a line.
        self._has_markers = "GNU" in code.producer and not code.is_unoptimised
        self._owned: dict[int | None, list[Row]] = defaultdict(list)
        self._by_file: dict[str, list[FunctionInstance]] = defaultdict(list)
        for copy in self._copies:
            self._by_file[copy.file].append(copy)
        for row in self._rows:
            if row.is_statement and (owner := self._owner(row)):
                self._owned[owner.entry].append(row)

    def of(self, entry: int | None) -> list[FunctionInstance]:
        """The statements of the instance with that DWARF entry, in order of line."""
        copy = next((copy for copy in self._copies if copy.entry == entry), None)
        if copy is None:
            return []
        runs = self._runs(entry)
        # The head of a piece that was split off is not that of a call.
        if self._code.is_rejoined_fragment(copy) or (self._is_fragment and not copy.is_inlined):
            runs.pop(copy.line, None)
        return [self._at(copy, row) for line in sorted(runs) for row in self._starts(runs[line])]

    def unmarked(self, entry: int | None) -> list[FunctionInstance]:
        """The first instruction of each line that has code, but no start of a statement."""
        copy = next((copy for copy in self._copies if copy.entry == entry), None)
        if copy is None:
            return []
        found: dict[int, FunctionInstance] = {}
        marked = self._runs(entry)
        for row in (row for part in self._ranges[copy] for row in self._code.lines.rows_in(part)):
            if row.line not in marked and row.line not in found and self._owner(row) is copy:
                found[row.line] = self._at(copy, row)
        return list(found.values())

    def is_inexact(self, statement: FunctionInstance) -> bool:
        """Whether the place may be reached more or less often than its line runs."""
        runs = self._runs(statement.entry).get(statement.line)
        if not runs or self._has_markers or self._code.is_unoptimised:
            return not runs
        first, *others = runs
        return any(run[0].column == first[0].column for run in others)

    def at_address(self, address: int) -> FunctionInstance | None:
        """The statement at an address, or None unless the line table has a row there."""
        rows = [row for row in self._rows if row.address == address]
        if not rows:
            return None
        row = next((row for row in rows if row.is_statement), rows[-1])
        owner = self._owner(row) or self._frame
        return owner._replace(body_address=address, line=row.line, view=row.view)

    def _owner(self, row: Row) -> FunctionInstance | None:
        """Scheduling puts a statement's start among another function's code, so lines decide."""
        of_file = self._by_file[row.file]
        head = max((copy.line for copy in of_file if copy.line <= row.line), default=None)
        candidates = [copy for copy in reversed(of_file) if copy.line == head]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        return min(candidates, key=lambda copy: self._distance(copy, row))

    def _distance(self, copy: FunctionInstance, row: Row) -> float:
        if copy.is_inlined and copy.address == row.address:
            # Two copies can start at one address, or one start where the last has just ended.
            view = self._code.entry(copy.entry or 0).get("GNU_entry_view", 0)
            return -1 / (1 + row.view - view) if view <= row.view else 2
        gaps = (max(p.start - row.address, row.address + 1 - p.stop, 0) for p in self._ranges[copy])
        return min(gaps, default=abs(copy.address - row.address))

    def _runs(self, entry: int | None) -> dict[int, list[list[Row]]]:
        """For each line, the stretches of code in which no other line starts a statement."""
        runs = defaultdict(list)
        for line, rows in groupby(self._owned[entry], attrgetter("line")):
            runs[line].append(list(rows))
        return runs

    def _starts(self, runs: list[list[Row]]) -> list[Row]:
        """The first statement of a line, and each copy that the optimiser has made of it."""
        if not self._has_markers:
            return [runs[0][0]]
        column = min(row.column for run in runs for row in run)
        runs = list(filter(None, ([row for row in run if row.column == column] for run in runs)))
        # All that a macro expands to has one column. Its start is told by its stack of markers.
        stacks = [sum(row.address == run[0].address for row in run) for run in runs]
        return [run[0] for run, stack in zip(runs, stacks, strict=True) if stack == stacks[0]]

    def _at(self, copy: FunctionInstance, row: Row) -> FunctionInstance:
        if self._frame.address <= row.address < self._frame.body_address:
            return copy._replace(body_address=self._frame.body_address, line=row.line, view=0)
        return copy._replace(body_address=row.address, line=row.line, view=row.view)


def with_fragments(program: Binary, copies: list[FunctionInstance]) -> Iterator[FunctionInstance]:
    """All the code of some functions: the pieces that were split off have statements too."""
    described = sorted((copy for copy in copies if copy.entry), key=attrgetter("entry"))
    for code, of_unit in groupby(described, lambda copy: program.unit_code(copy.entry or 0)):
        heads = {(code.entry(copy.entry or 0).name, copy.file, copy.line) for copy in of_unit}
        names = {name or "" for name, _, _ in heads}
        for copy in code.matching(FunctionPattern(names.pop() if len(names) == 1 else "*")):
            is_wanted = (copy.name, copy.file, copy.line) in heads
            if is_wanted and program.file.code_section_at(copy.address):
                yield copy


def labels(program: Binary, copy: FunctionInstance) -> Iterator[tuple[str, FunctionInstance]]:
    """Yields the name and the place of each label that the compiler has kept an address for."""
    assert copy.entry is not None
    code = program.unit_code(copy.entry)
    for found in code.unit.find({int(Tag.LABEL)}, {int(Tag.LEXICAL_BLOCK)}, under=copy.entry):
        label = code.entry(found.offset)
        address = label.get("low_pc")
        if label.name and address and program.file.code_section_at(address):
            line = code.declaration(label)[1]
            yield label.name, copy._replace(body_address=address, line=line, view=0)


def frame_holding(program: Binary, address: int) -> FunctionInstance | None:
    """The function, not inlined, whose code includes an address."""
    unit = program.search.unit_with_code_at(address)
    if unit is None:
        return None
    code = program.unit_code(unit)
    for frame in code.frames():
        if any(address in part for part in code.entry(frame.entry or 0).ranges()):
            return frame
    return None
