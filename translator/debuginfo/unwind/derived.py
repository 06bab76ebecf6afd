"""Derives unwind rules from the machine code that has no call frame information.

Functions are found from symbols, and then from calls. What is left over is code that only pointers
lead to, or data. There each plausible frame is tried, and counts only if a walk confirms it.
"""

from __future__ import annotations

import re
from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.plt import stubs_in
from stapy.debuginfo.dwarf.call_frames import FunctionFrames
from stapy.debuginfo.processors import step_decoder
from stapy.debuginfo.processors.instructions import FunctionCode
from stapy.debuginfo.processors.steps import Control
from stapy.debuginfo.processors.unwind_rules import OUTERMOST_RULE, Row
from stapy.debuginfo.unwind.frames import Frame, Frames
from stapy.debuginfo.unwind.walk import Code, Walk
from stapy.elf.file import Section

_NEARBY = 3
"""How many of the frames before a gap are tried in it."""
_LONGEST_ALIGNMENT = 4
# What follows a call of one of these may be a thunk, which no walk could tell from a switch.
_NEVER_RETURNS = re.compile(
    r"abort|_?[eE]xit|__(stack_chk|assert|chk|fortify)_fail|_*(sig)?longjmp(_chk)?|pthread_exit"
    r"|__cxa_(re)?throw|_Unwind_Resume|__cxa_end_cleanup|_ZSt9terminatev|_ZSt\d+__throw_\w+"
)
_LONG_WORK = 1 << 19


class Derived(NamedTuple):
    """What the machine code has shown."""

    frames: list[FunctionFrames]
    """Each is a stretch of code, and no whole function."""
    starts: set[int]
    """The addresses of functions."""


def derive(program: Binary, described: Sequence[range]) -> Derived:
    """Finds the rules and the functions in the code that lies outside `described`."""
    found = Derived([], set())
    for section in program.file.sections:
        if section.is_code and section.is_stored and section.size:
            derivation = _Derivation(program, section, described)
            found.frames.extend(derivation.frames())
            found.starts.update(derivation.starts())
    return found


class _Derivation:
    def __init__(self, program: Binary, section: Section, described: Sequence[range]) -> None:
        self._program, self._base = program, section.address
        self._is_done = bytearray(section.size)
        for each in described:
            self._mark(self._is_done, each)
        file = program.file
        body = FunctionCode(self._base, bytes(file.stored_bytes(section)), program.symbols, file)
        decoder = step_decoder(program.architecture, body)
        frames = Frames(program.instructions.unwinding, decoder.scratch)
        self._code = Code(decoder, frames, self._is_done.copy())
        self._dispatches: list[tuple[int, Frame]] = []
        self._starts: set[int] = set()
        self._to_do = self._is_done.count(0)

    def frames(self) -> Iterator[FunctionFrames]:
        code, file = self._code, self._program.file
        # Nothing has called the program's first function.
        if not code.is_elsewhere(file.entry):
            self._starts.add(file.entry)
            self._accept(
                Walk.settled(code, file.entry, code.frames.frame({}, {}, {}), is_sure=True)
            )
        symbols = (each for each in self._program.symbols.functions() if not each.is_fragment)
        names = [*stubs_in(file, self._program.architecture).items()]
        names += ((each.address | each.is_thumb, each.source_name) for each in symbols)
        code.never_return = {at for at, name in names if _NEVER_RETURNS.fullmatch(name)}
        self._walk_functions({at for at, _ in names})
        self._fill_gaps(is_last=False)
        self._fill_gaps(is_last=True)
        return self._tables()

    def starts(self) -> set[int]:
        """A function that is only jumped to shows by a jump that passes the start of another."""
        mask = self._code.mask
        starts = sorted(each & mask for each in self._starts)
        jumps = (
            (step.start, step.targets[0] & mask)
            for step, frame in self._code.known.values()
            if step.control is Control.JUMP and step.is_final and frame.is_bare
        )
        far = (to for at, to in jumps if bisect_right(starts, at) != bisect_right(starts, to))
        return {*starts, *(each for each in far if not self._code.is_elsewhere(each))}

    def _walk_functions(self, entries: set[int]) -> None:
        code = self._code
        while entries := {x for x in entries - self._starts if not code.is_elsewhere(x)}:
            self._starts |= entries
            for entry in entries:
                code.is_entry[(entry & code.mask) - self._base] = True
            callees: set[int] = set()
            for entry in sorted(entries):
                callees |= self._accept(Walk.settled(code, entry, code.frames.entry, is_sure=True))
            entries = callees

    def _fill_gaps(self, *, is_last: bool) -> None:
        code, offset = self._code, 0
        while (offset := self._is_done.find(0, offset)) >= 0:
            offset += -offset % code.decoder.alignment
            if offset >= code.size:
                return
            if self._is_done[offset]:
                continue
            if self._to_do > _LONG_WORK:
                activity = f"deriving how to unwind {self._program.file.path.name}"
                self._program.reporter.progress(
                    activity, offset + is_last * code.size, 2 * code.size
                )
            if walk := self._guess(self._base + offset, is_last=is_last):
                self._walk_functions(self._accept(walk))
                offset += 1
            else:
                offset = self._next_chance(offset)

    def _next_chance(self, offset: int) -> int:
        """Code that nothing is known to lead to starts after an instruction that does not go on."""
        code = self._code
        step = code.step_at(code.decoder.entries(self._base + offset)[0])
        constants = [*step.data]
        while not step.is_final and not self._is_done[(step.end & code.mask) - self._base - 1]:
            constants += (step := code.step_at(step.end)).data
        address = step.end & code.mask
        # To decode its constants could run into the next function, and past its start.
        for each in sorted(constants, key=attrgetter("start")):
            if address <= each.start < address + _LONGEST_ALIGNMENT:
                address = each.stop
        end = address - self._base
        done = self._is_done.find(1, offset, end)
        return end if done < 0 else done

    def _guess(self, address: int, *, is_last: bool) -> Walk | None:
        code = self._code
        entries, frames = code.decoder.entries(address), self._frames_before(address)
        for entry in entries:
            walk = Walk.settled(code, entry, code.frames.entry, is_sure=False)
            if walk and (walk.is_confirmed or walk.saves_and_calls):
                # The padding before a function only runs into it.
                if walk.visits.keys() - code.known.keys():
                    self._starts.add(entry)
                return walk
            for frame in frames:
                if (walk := Walk.settled(code, entry, frame, is_sure=False)) and (
                    walk.is_confirmed or (is_last and self._is_enclosed(walk, frame))
                ):
                    return walk
        return None

    def _frames_before(self, address: int) -> list[Frame]:
        """Those that code there would have as the case of a switch, or straight after a call."""
        count = bisect_right(self._dispatches, address + 1, key=itemgetter(0))
        nearest = self._dispatches[max(count - _NEARBY, 0) : count]
        before = (self._code.known.get(each) for each in self._code.decoder.entries(address))
        calls = [x[1].after_call for x in before if x and x[0].control is Control.CALL]
        return list(dict.fromkeys([*calls, *(frame for _, frame in reversed(nearest))]))

    def _is_enclosed(self, walk: Walk, frame: Frame) -> bool:
        """An interpreter's opcode only jumps to the next, but has its fellows on both sides."""
        code = self._code
        last = max(walk.visits)
        following = self._is_done.find(1, (last & code.mask) - self._base)
        if not walk.dispatches or following < 0:
            return False
        known = code.known.get(code.step_at(self._base + following | last & ~code.mask).end)
        return bool(known and known[1].rule == frame.rule)

    def _accept(self, walk: Walk | None) -> set[int]:
        """Keeps what a walk has found, and returns the functions that it calls."""
        if not walk:
            return set()
        code, mask = self._code, self._code.mask
        for end, (step, frame, _) in walk.visits.items():
            code.known[end] = step, frame
            self._mark(self._is_done, range(step.start & mask, end & mask))
        for address in walk.data:
            for flags in self._is_done, code.is_data:
                self._mark(flags, range(address, address + 2))
        for dispatch in walk.dispatches:
            insort(self._dispatches, dispatch, key=itemgetter(0))
        return walk.callees

    def _mark(self, flags: bytearray, extent: range) -> None:
        start, stop = max(extent.start - self._base, 0), min(extent.stop - self._base, len(flags))
        if start < stop:
            flags[start:stop] = b"\1" * (stop - start)

    def _tables(self) -> Iterator[FunctionFrames]:
        mask, covered = self._code.mask, 0
        rows: list[Row] = []
        start = 0
        for end in sorted(self._code.known):
            step, frame = self._code.known[end]
            first, rule = max(step.start & mask, covered), frame.rule
            if step.control is Control.CALL and not frame.has_saved_return_address:
                rule = OUTERMOST_RULE
            if first > covered or not rows:
                yield FunctionFrames(start, covered - start, rows)
                start, rows = first, []
            if not rows or rows[-1][1] != rule:
                rows.append((first - start, rule))
            covered = end & mask
        yield FunctionFrames(start, covered - start, rows)
