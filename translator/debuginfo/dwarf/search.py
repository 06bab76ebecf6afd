"""Narrows a name, a source file or an address to the few units that can hold it.

Each search may return units that turn out not to, but never leaves out one that does.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import pairwise

from stapy.debuginfo.cache import remembered
from stapy.debuginfo.dwarf.raw_units import Attribute, Tag, Unit, Units, unit_length
from stapy.diagnostics import Reporter
from stapy.elf.file import align, encode, occurrences
from stapy.support.damage import reading

# With less DWARF than this, scanning every unit is as quick as narrowing them.
SMALL_DEBUG_INFO = 1 << 18
# gcc writes names that are no longer than an offset into the entry, not into .debug_str.
_LONGEST_NAME_IN_PLACE = 3
# DW_AT_abstract_origin and _specification with DW_FORM_ref_addr, as LTO and dwz write them.
_ORIGIN_IN_ANOTHER_UNIT = [b"\x31\x10", b"\x47\x10"]
# The linker may have put a name at the end of any longer one, such as a mangled name.
_MOST_NEEDLES = 16
_DW_OP_ADDR = b"\x03"
_UNITS_WORTH_A_PROGRESS_BAR = 100


class Search:
    """Finds the offsets of candidate units, mostly by searching the sections' raw bytes."""

    def __init__(self, units: Units, reporter: Reporter) -> None:
        self._units = units
        self._file = units.file
        self._reporter = reporter
        self._spellings = lru_cache(4)(self._find_spellings)

    @property
    def is_small(self) -> bool:
        return len(self._units.info) < SMALL_DEBUG_INFO

    def units_naming(self, name: str) -> Iterator[int]:
        """The units with an entry of that name. They are found as they are asked for."""
        needles, offsets = self._spellings(name)
        if len(offsets) > _MOST_NEEDLES:
            return self._units_containing(needles, ".debug_str_offsets", offsets)
        needles = [*needles, *(struct.pack("<I", at) for at in offsets)]
        return self._units_containing(needles, unless=".debug_str_offsets")

    def units_defining(self, name: str, is_nested: bool) -> Iterator[tuple[Unit, list[int] | None]]:
        """The units that may define a type or a variable, with its entries if those are known."""
        from stapy.debuginfo.dwarf.scanner import defining_units

        words = self.words_naming(name)
        scanned = defining_units(self._file, name, is_nested, words, self._reporter)
        for unit, entries in scanned or ((each, None) for each in self.units_naming(name)):
            yield self._units.at(unit), entries

    def words_naming(self, name: str) -> set[int]:
        """A unit that has the name has one of these in its bytes. Empty if there are none such."""
        needles, offsets = self._spellings(name)
        if self._file.section(".debug_str_offsets") or any(len(each) < 4 for each in needles):
            return set()
        return offsets | {int.from_bytes(each[:4], "little") for each in needles}

    def _find_spellings(self, name: str) -> tuple[list[bytes], set[int]]:
        """Its text, if an entry may have that in place, and its offsets in .debug_str."""
        text = encode(name) + b"\0"
        offsets = set(occurrences(self._units.strings, text))
        is_short = len(text) - 1 <= _LONGEST_NAME_IN_PLACE
        return [text] * (is_short or not offsets or self._has_names_in_place), offsets

    def has_text(self, text: str) -> bool:
        """Whether any name may have this in it."""
        needle = encode(text)
        return self._units.strings.find(needle) >= 0 or (
            self.is_small and needle in bytes(self._units.info)
        )

    def units_locating(self, addresses: Iterable[int]) -> Iterator[int]:
        """The units that place a variable at one of some addresses."""
        size = self._file.word_size
        needles = [_DW_OP_ADDR + address.to_bytes(size, "little") for address in addresses]
        return self._units_containing(needles, unless=".debug_addr")

    def units_using_source(self, base_name: str) -> list[int]:
        """The units whose line tables name a file that ends in `base_name`."""
        if self.is_small:
            return self._units.offsets
        text, strings = encode(base_name) + b"\0", self._units.line_strings
        needles = [text]
        for at in occurrences(strings, text):
            # The name may be stored alone, or as the tail of a path from any of its slashes on.
            start = strings.rfind(0, 0, at) + 1
            starts = {start, at, *(start + i + 1 for i in occurrences(strings[start:at], b"/"))}
            needles += [struct.pack("<I", offset) for offset in starts]
        hits = self._file.search(".debug_line", needles)
        tables = {unit.offset: unit.number(unit.root, Attribute.STMT_LIST) for unit in self._all()}
        return sorted({*_owners(tables, hits), *self.units_with_foreign_origins})

    def unit_with_code_at(self, address: int) -> int | None:
        unit = _unit_at(self._address_ranges, address)
        return _unit_at(self._unlisted_ranges, address) if unit is None else unit

    @cached_property
    def function_index(self) -> dict[str, list[int]]:
        """The units that define each function. This scans them all, once for each build."""
        index: dict[str, list[int]] = remembered(self._file, "functions", self._index_functions)
        return index

    @cached_property
    def units_with_foreign_origins(self) -> list[int]:
        """The units that may hold code for a name that only another unit spells out."""
        hits = [
            at
            for at in self._file.search(".debug_abbrev", _ORIGIN_IN_ANOTHER_UNIT)
            if self._units.abbreviations[at - 1]  # After a zero, the two are a code and a tag.
        ]
        if not hits:
            return []
        return _owners({unit.offset: unit.abbreviations_at for unit in self._all()}, hits)

    def visit(self, offsets: list[int]) -> Iterator[Unit]:
        """The units at `offsets`, with a progress bar if they are many."""
        activity = f"reading the debug information of {self._file.path.name}"
        for done, offset in enumerate(offsets, 1):
            yield self._units.at(offset)
            self._file.release_pages()
            if len(offsets) >= _UNITS_WORTH_A_PROGRESS_BAR:
                self._reporter.progress(activity, done, len(offsets))

    def _units_containing(
        self, needles: list[bytes], unless: str, words: set[int] | None = None
    ) -> Iterator[int]:
        """With the section `unless`, entries hold indexes into it instead of the needles.

        `words` are more needles of four bytes than could be sought one by one.
        """
        if self.is_small or self._file.section(unless):
            yield from self._units.offsets
            return
        seen = set()
        hits = (
            self._units_with(words, needles) if words else self._file.search(".debug_info", needles)
        )
        for hit in hits:
            if (unit := self._units.offset_of_unit_with(hit)) not in seen:
                seen.add(unit)
                yield unit
        yield from (unit for unit in self.units_with_foreign_origins if unit not in seen)

    def _units_with(self, words: set[int], needles: list[bytes]) -> Iterator[int]:
        info = self._units.info
        for start, end in pairwise([*self._units.offsets, len(info)]):
            unit = info[start:end]
            views = (unit[at : at + (len(unit) - at) // 4 * 4].cast("I") for at in range(4))
            if not all(map(words.isdisjoint, views)) or any(x in bytes(unit) for x in needles):
                yield start

    def _all(self) -> Iterator[Unit]:
        for offset in self._units.offsets:
            yield Unit(self._units, offset)
            self._file.release_pages()

    @cached_property
    def _has_names_in_place(self) -> bool:
        """Whether a name may be in .debug_str for one unit and in place in another.

        That is so when the linker was not asked to merge strings.
        """
        section = self._file.section(".debug_str")
        return section is None or not section.has_merged_strings

    def _index_functions(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        functions, enter = {Tag.SUBPROGRAM.value}, {Tag.NAMESPACE.value}
        for unit in self.visit(self._units.offsets):
            definitions = (f for f in unit.find(functions, enter) if not f.shape.is_declaration)
            for name in {self._units.name(unit, found.offset) for found in definitions}:
                if name:
                    index.setdefault(name, []).append(unit.offset)
        return index

    @cached_property
    @reading("its table of address ranges")
    def _address_ranges(self) -> list[tuple[int, int, int]]:
        """(start, end, unit) from .debug_aranges, in order."""
        data, at = self._file.contents(".debug_aranges"), 0
        ranges = []
        while at < len(data):
            start, end, offset_size = unit_length(data, at)
            header = struct.Struct("<2xIBx" if offset_size == 4 else "<2xQBx")
            unit, address_size = header.unpack_from(data, start)
            pair = struct.Struct("<II" if address_size == 4 else "<QQ")
            pairs = data[at + align(start + header.size - at, pair.size) : end]
            ranges += [(low, low + size, unit) for low, size in pair.iter_unpack(pairs) if low]
            at = end
        return sorted(entry for entry in ranges if entry[0] < entry[1])

    @cached_property
    def _unlisted_ranges(self) -> list[tuple[int, int, int]]:
        """The same for the units that .debug_aranges leaves out, as it does all of clang's."""

        def read() -> list[tuple[int, int, int]]:
            from stapy.debuginfo.dwarf.entries import Dwarf

            listed = {unit for _, _, unit in self._address_ranges}
            dwarf, others = Dwarf(self._units), sorted(set(self._units.offsets) - listed)
            return sorted(
                (part.start, part.stop, unit.offset)
                for unit in self.visit(others)
                for part in dwarf.entry(unit.root, unit).ranges()
                if part.start and part
            )

        return list(remembered(self._file, "unlisted units", read))


def _unit_at(ranges: list[tuple[int, int, int]], address: int) -> int | None:
    index = bisect_right(ranges, (address + 1,)) - 1
    return ranges[index][2] if index >= 0 and address < ranges[index][1] else None


def _owners(tables: dict[int, int | None], hits: Iterable[int]) -> list[int]:
    """Given where each unit's table starts in some section, the units whose tables are hit."""
    starts = sorted({start for start in tables.values() if start is not None})
    touched = {starts[bisect_right(starts, hit) - 1] for hit in hits if starts}
    return [unit for unit, start in tables.items() if start in touched]
