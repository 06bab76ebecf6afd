"""Tells whether a variable's stack slot holds its value at an instruction of optimised code.

Compilers describe a variable whose address is taken by its slot alone. But they keep the slot up to
date only where the program can tell: in between, they delay a store until after a loop, move it
across statements, or drop it. So the machine code has to vouch for the slot.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING

from stapy.debuginfo.dwarf.address_lists import Moment
from stapy.debuginfo.dwarf.frame_accesses import Slot, Step, steps_of
from stapy.debuginfo.dwarf.line_program import Row

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

_Line = tuple[str, int]


class FrameSlots:
    """How the machine code of one function that is not inlined uses its stack slots."""

    def __init__(self, program: Binary, frame_entry: int) -> None:
        self._program = program
        self._code = program.unit_code(frame_entry)
        self._function = self._code.entry(frame_entry)
        parts = self._function.ranges()
        self._steps = steps_of(program, parts)
        rows = (row for part in parts for row in self._code.lines.rows_in(part))
        self._rows = sorted(rows, key=itemgetter(0))
        self._statements: dict[int, list[Row]] = defaultdict(list)
        for row in self._rows:
            if row.is_statement:
                self._statements[row.address].append(row)

    def is_addressed(self, variable: Slot) -> bool:
        """Whether the code takes a slot's address.

        If not, the compiler has followed its value, and DWARF can be believed.
        """
        steps = self._steps.values()
        return any(variable.overlaps(each) for step in steps for each in step.addresses)

    def is_reused(self, argument: Slot, moment: Moment) -> bool:
        """Whether a store to an argument's slot can have run before `moment`.

        Once an argument is dead, gcc may spill something else to its slot and not say so.
        """
        stores = [each.address for each in self._steps.values() if _touches(each.stores, argument)]
        later = {each for store in stores for each in self._successors(store)}
        reached = self._reached(later, self._successors, lambda _: False)
        return any(step.address == moment.address for step in reached)

    def is_current(self, part: Slot, variable: Slot, moment: Moment) -> bool:
        """Whether some bytes of a variable are as the source has them at a moment."""
        if moment.address not in self._steps:
            return True
        stores = [step for step in self._steps.values() if _touches(step.stores, part)]
        calls = [step for step in self._steps.values() if _is_given(step, variable)]
        if any(self._is_early(change, part, moment) for change in stores + calls):
            return False
        if any(self._is_late(store, part, variable, moment) for store in stores):
            return False
        return self._is_read_later(part, variable, moment) or self._is_unchanged(
            part, variable, moment
        )

    def _is_early(self, store: Step, part: Slot, moment: Moment) -> bool:
        """Whether a store or a call has run although its statement is yet to start."""
        block = self._block_of(moment.address)
        if not block <= store.address < moment.address:
            return False
        starts: dict[_Line, Moment] = {}
        for row in self._rows[bisect_left(self._rows, block, key=itemgetter(0)) :]:
            if self._block_of(row.address) != block:
                break
            if row.is_statement:
                starts.setdefault((row.file, row.line), Moment(row.address, row.view))
        lines = [self._line_of(store)]
        if store.stores and store.stores.size > part.size:
            # Stores that were combined have the line of just one, so any code before may be theirs.
            rows = self._code.lines.rows_in(range(block, store.address))
            lines += [(row.file, row.line) for row in rows]
        return any(starts[line] >= moment for line in lines if line and line in starts)

    def _is_late(self, store: Step, part: Slot, variable: Slot, moment: Moment) -> bool:
        """Whether a store is yet to come for a statement that has already run."""
        line = self._line_of(store)

        def starts_line(step: Step) -> bool:
            return any(
                (row.file, row.line) == line
                for row in self._statements.get(step.address, ())
                if step.address != moment.address or row.view >= moment.view
            )

        def ends_search(step: Step) -> bool:
            # A load shows that the slot is current, unless it is for this very store.
            is_used = _touches(step.loads, part) or _touches(step.stores, part)
            return is_used or starts_line(step) or _is_given(step, variable)

        reached = self._reached([moment.address], self._successors, ends_search)
        return store in reached and not starts_line(store)

    def _is_read_later(self, part: Slot, variable: Slot, moment: Moment) -> bool:
        """If the program may go on to read the slot as it is, it must be right."""

        def reads(step: Step) -> bool:
            return _touches(step.loads, part) or _is_given(step, variable) or self._is_opaque(step)

        steps = self._reached(
            [moment.address], self._successors, lambda s: reads(s) or _touches(s.stores, part)
        )
        return any(map(reads, steps))

    def _is_unchanged(self, part: Slot, variable: Slot, moment: Moment) -> bool:
        """Whether no statement can have assigned to it since the slot was last right."""

        def is_settled(step: Step) -> bool:
            return _touches(step.stores, part) or _is_given(step, variable)

        earlier = self._predecessors(moment.address)
        steps = list(self._reached(earlier, self._predecessors, is_settled))
        if not steps or any(not (is_settled(s) or self._predecessors(s.address)) for s in steps):
            return False  # On some path from the entry, it has never been stored.
        rows = [row for row in self._statements.get(moment.address, ()) if row.view < moment.view]
        rows += [
            row
            for step in steps
            if not is_settled(step)
            for row in self._statements.get(step.address, ())
        ]
        # The call that was given the address may have had its result assigned to the variable.
        calls = (self._row_at(step.address) for step in steps if _is_given(step, variable))
        lines = {(row.file, row.line) for row in (*rows, *calls) if row}
        return lines <= self._explained_lines

    @cached_property
    def _explained_lines(self) -> set[_Line]:
        """Those whose work shows: they branch, store, only call, or declare a variable.

        Any other line may have an assignment whose store was dropped.
        """
        columns = {(r.file, r.line, r.column) for rows in self._statements.values() for r in rows}
        lines = set()
        for step in self._steps.values():
            if row := self._row_at(step.address):
                is_plain_call = step.callee is not None and row[2:5] in columns
                if is_plain_call or step.writes_memory or len(step.successors or ()) > 1:
                    lines.add((row.file, row.line))
        return lines | set(map(self._code.declaration, self._code.locals_of(self._function)))

    def _is_opaque(self, step: Step) -> bool:
        """A call whose callee the compiler has not seen may read whatever has had its address."""
        if step.callee is None:
            return False
        is_elsewhere = self._program.search.unit_with_code_at(step.callee) != self._code.unit.offset
        return is_elsewhere or not self._program.symbols.functions_at(step.callee)

    def _line_of(self, store: Step) -> _Line | None:
        """None for a store that the optimiser has made, which has no row in its own block."""
        row = self._row_at(store.address)
        if row is None or row.address < self._block_of(store.address):
            return None
        return row.file, row.line

    def _row_at(self, address: int) -> Row | None:
        index = bisect_right(self._rows, address, key=itemgetter(0))
        return self._rows[index - 1] if index else None

    def _block_of(self, address: int) -> int:
        return self._block_starts[bisect_right(self._block_starts, address) - 1]

    @cached_property
    def _block_starts(self) -> list[int]:
        def goes_straight_to(address: int) -> bool:
            before = self._predecessors(address)
            return len(before) == 1 and before[0] < address and self._is_plain(before[0], address)

        return sorted(at for at in self._steps if not goes_straight_to(at))

    def _is_plain(self, address: int, following: int) -> bool:
        return self._steps[address].successors == (following,)

    def _reached(
        self,
        starts: Iterable[int],
        neighbours: Callable[[int], Iterable[int]],
        is_last: Callable[[Step], bool],
    ) -> Iterator[Step]:
        pending = list(starts)
        seen = set(pending)
        for address in pending:
            yield (step := self._steps[address])
            if not is_last(step):
                pending += (more := [each for each in neighbours(address) if each not in seen])
                seen.update(more)

    def _successors(self, address: int) -> list[int]:
        successors = self._steps[address].successors
        if successors is None:
            return self._switch_cases
        return [each for each in successors if each in self._steps]

    def _predecessors(self, address: int) -> list[int]:
        return self._predecessors_by_address.get(address, [])

    @cached_property
    def _predecessors_by_address(self) -> dict[int, list[int]]:
        predecessors = defaultdict(list)
        for address in self._steps:
            for successor in self._successors(address):
                predecessors[successor].append(address)
        return predecessors

    @cached_property
    def _switch_cases(self) -> list[int]:
        """The code that no direct jump leads to, which is where a jump table can go."""
        targets = {each for step in self._steps.values() for each in step.successors or ()}
        return [address for address in self._steps if address not in targets][1:]


def _touches(access: Slot | None, part: Slot) -> bool:
    return access is not None and access.overlaps(part)


def _is_given(step: Step, variable: Slot) -> bool:
    """Whether it is a call that has the variable's address as an argument."""
    return step.callee is not None and any(map(variable.overlaps, step.addresses))
