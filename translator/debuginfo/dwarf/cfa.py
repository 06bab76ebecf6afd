"""The canonical frame address (CFA) at an instruction, from .debug_frame or .eh_frame."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple

from stapy.debuginfo.dwarf.call_frames import CfiMachine, Fde, descriptions_in
from stapy.elf.file import ElfFile

_FUNCTIONS_KEPT = 64
_start_of = itemgetter(0)


class FrameRule(NamedTuple):
    """The CFA is a register plus an offset or, if there is one, the result of `expression`."""

    register: int
    offset: int
    expression: bytes | None
    extents: Counter[tuple[int, int]]
    """For how many bytes of the same function each register and offset is the rule."""
    saved: dict[int, int]
    """Where the caller's registers are, as the places of `unwind_rules.py`."""


class FrameTable:
    """Looks up frame rules in one section, running only the FDE that is asked about."""

    def __init__(self, file: ElfFile, section_name: str, register_count: int) -> None:
        self._file = file
        self._section_name = section_name
        self._register_count = register_count
        self._rules_of = lru_cache(_FUNCTIONS_KEPT)(self._run)

    def rule_at(self, address: int) -> FrameRule | None:
        index = bisect_right(self._functions, address, key=_start_of) - 1
        if index < 0:
            return None
        start, size, _, _ = self._functions[index]
        if address >= start + size:
            return None
        rules = self._rules_of(index)
        return rules[bisect_right(rules, address - start, key=_start_of) - 1][1]

    def extents(self) -> list[range]:
        """The address ranges of the functions that it describes, in order."""
        return [range(start, start + size) for start, size, _, _ in self._functions]

    @cached_property
    def _functions(self) -> list[Fde]:
        described = descriptions_in(self._file, self._section_name)
        return sorted((each for each in described if each.start and each.size > 0), key=_start_of)

    def _run(self, index: int) -> list[tuple[int, FrameRule | None]]:
        machine = _FrameMachine(self._functions[index], self._register_count)
        machine.run()
        return machine.rules


class _FrameMachine(CfiMachine):
    def __init__(self, description: Fde, register_count: int) -> None:
        super().__init__(description, register_count)
        self.rules: list[tuple[int, FrameRule | None]] = []
        self._extents: Counter[tuple[int, int]] = Counter()

    def _add_row(self, end: int) -> None:
        rule = None
        if self._formula or self._base < self._register_count:
            saved = dict(self._saved)
            rule = FrameRule(self._base, self._offset, self._formula, self._extents, saved)
            if not self._formula:
                self._extents[self._base, self._offset] += end - self._location
        self.rules.append((self._location, rule))
