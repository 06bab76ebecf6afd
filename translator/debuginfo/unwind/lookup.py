"""Reads on the host the same tables that the runtime would be given for a file."""

from __future__ import annotations

from bisect import bisect_right

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.processors.unwind_rules import NO_RULE, Rule
from stapy.debuginfo.unwind.runtime_tables import image_of
from stapy.elf.file import string_at


class ImageLookup:
    """The rule and the function at a place, which is an offset from the file's lowest address."""

    def __init__(self, program: Binary) -> None:
        self.architecture = program.architecture
        self._file = program.file
        self.base, _, tables = image_of(program, ("frames", "functions"))
        self._names = tables.pop("symbol_names")
        formats = {"row_rules": "H", "rules": "i"}
        self._tables = {
            name: memoryview(table).cast(formats.get(name, "I"))  # type: ignore[call-overload]
            for name, table in tables.items()
        }

    def place_of(self, file_offset: int) -> int:
        segments = self._tables["segments"]
        index = 2 * max(bisect_right(segments[::2], file_offset) - 1, 0)
        return int(file_offset - segments[index] + segments[index + 1]) if segments else 0

    def rule_at(self, place: int) -> Rule:
        if not (count := bisect_right(self._tables["row_starts"], place)):
            return NO_RULE
        first = 4 * self._tables["row_rules"][count - 1]
        return Rule(*self._tables["rules"][first : first + 4])

    def name_at(self, place: int) -> str | None:
        """A function that has no symbol is named `+0xSTART`."""
        starts = self._tables["symbol_starts"]
        if count := bisect_right(starts, place):
            size, name = self._tables["symbols"][2 * count - 2 : 2 * count]
            if place - starts[count - 1] < max(size, 1):
                return string_at(self._names, name)
        return None

    def code_before(self, place: int, size: int) -> bytes:
        address = self.base + place - size
        return self._file.code(address, size) if self._file.code_section_at(address) else b""
