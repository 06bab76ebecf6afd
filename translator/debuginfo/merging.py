"""Finds the functions that a compiler or a linker has merged for being identical.

A merged function, called a duplicate here, ends up in one of three ways:

- Its symbol has the address of the original, as an alias does. Only a definition of its own tells
  the two apart.
- gcc leaves it some code for the sake of its address, a jump to the original or a copy of it, and
  makes the calls in the same unit go straight to the original.
- Nothing is left of it: see `dwarf/merged_statics.py`.
"""

from __future__ import annotations

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from difflib import SequenceMatcher
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from stapy.debuginfo.cache import remembered
from stapy.debuginfo.dwarf import functions as dwarf_functions
from stapy.debuginfo.dwarf.merged_statics import lost_duplicates
from stapy.debuginfo.dwarf.raw_units import Attribute, unit_length
from stapy.debuginfo.mangling import is_mangled, plain_name, without_variant
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern, is_glob
from stapy.elf.symbols import FunctionSymbol

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary
    from stapy.debuginfo.dwarf.entries import Entry
    from stapy.debuginfo.dwarf.unit_code import UnitCode

_LONGEST_THUNK = 32
# gcc inlines a function this small before it merges any, so each inlined copy has its true name.
_INLINED_EARLY = 32
_LONGEST_COPY = 1024
_LEAST_LIKENESS = 0.6
_FEW_UNITS = 8
_MOST_DWARF_READ = 16 << 20
_DECLARED_INLINE = (2, 3)


class Duplicate(NamedTuple):
    """A function that was merged into the identical function `original`."""

    name: str
    symbol: FunctionSymbol | None
    original: FunctionInstance
    is_confused: bool = True
    """Whether some of its calls enter the original with nothing to show whose they are."""
    file: str = ""
    line: int = 0


class Merging:
    """Finds a binary's merged functions, and names each instance after all that share it."""

    def __init__(self, program: Binary) -> None:
        self._program = program
        self._duplicates_by_unit: dict[int, list[Duplicate]] = {}
        self._thunks_by_unit: dict[int, list[tuple[int, int]]] = {}

    def completed(
        self, pattern: FunctionPattern, copies: list[FunctionInstance], unwanted: Container[int]
    ) -> list[FunctionInstance]:
        """Adds the instances that calls of matching duplicates enter, and sets the merged names.

        The functions at the `unwanted` addresses match the pattern, but are in other scopes.
        """
        symbols = [
            each
            for each in self._symbols_for(pattern)
            if each.address not in unwanted or len(self._names_at(each.address)) > 1
        ]
        described = {copy.address for copy in copies if copy.entry and not copy.is_inlined}
        undescribed = {each.address for each in symbols} - described
        units = self._units_for(pattern, copies)
        duplicates = self._duplicates_of(copies, undescribed, units, pattern.matches_name)
        found = {_identity(copy): copy for copy in copies}
        for duplicate in duplicates:
            if _is_wanted(duplicate, pattern):
                for copy in self._entered_by(duplicate):
                    if _identity(copy) not in found or not found[_identity(copy)].file:
                        found[_identity(copy)] = copy
        return _named(sorted(found.values(), key=lambda copy: copy.address), duplicates)

    def named(self, copies: list[FunctionInstance]) -> list[FunctionInstance]:
        """The same instances, each with all the names under which it is entered."""
        return _named(
            copies, self._duplicates_of(copies, (), [], {x.name for x in copies}.__contains__)
        )

    def duplicates_among(self, addresses: Iterable[int]) -> list[Duplicate]:
        """The duplicates of the functions that start at some addresses."""
        return self._duplicates_of([], addresses, [], bool)

    def thunks_to(self, address: int) -> list[int]:
        """The jumps of the duplicates that do nothing but go on to the function at `address`."""
        program = self._program
        unit = program.search.unit_with_code_at(address) if program.has_dwarf else None
        if unit is None:
            return []
        if unit not in self._thunks_by_unit:
            # To decode every small function takes as long as to read a unit or two.
            if len(self._thunks_by_unit) >= 2 and address not in self._jump_targets:
                return []
            find = partial(self._thunks_in, unit)
            self._thunks_by_unit[unit] = remembered(program.debug_file, f"thunks in {unit}", find)
        return [jump for original, jump in self._thunks_by_unit[unit] if original == address]

    def _thunks_in(self, unit: int) -> list[tuple[int, int]]:
        return [
            (each.original.address, jump[0])
            for each in self._duplicates_in(unit)
            if each.symbol and (jump := self._jump_of(each.symbol))
        ]

    def _units_for(self, pattern: FunctionPattern, copies: list[FunctionInstance]) -> list[int]:
        """Those that may have a matching duplicate to which neither a copy nor a symbol leads."""
        program = self._program
        if not program.has_dwarf or program.is_kernel:
            return []
        if is_glob(pattern.name):
            return program.dwarf.units.offsets if program.search.is_small else []
        return [] if copies else list(islice(program.search.units_naming(pattern.name), _FEW_UNITS))

    def _symbols_for(self, pattern: FunctionPattern) -> list[FunctionSymbol]:
        """A duplicate has no code in DWARF, so only its symbol can lead to it."""
        if pattern.file and is_glob(pattern.name):
            return []
        return [
            symbol
            for symbol in self._program.symbols.functions(containing=pattern.literal)
            if not symbol.is_fragment and pattern.matches_name(plain_name(symbol.source_name))
            if self._program.file.code_section_at(symbol.address)
        ]

    def _duplicates_of(
        self,
        copies: list[FunctionInstance],
        undescribed: Iterable[int],
        more_units: list[int],
        is_wanted: Callable[[str], bool],
    ) -> list[Duplicate]:
        program, others = self._program, set(undescribed)
        called = {copy.address: copy for copy in copies if not copy.is_inlined}
        shared = {at for at in called.keys() | others if len(self._names_at(at)) > 1}
        if program.has_dwarf:
            called |= dwarf_functions.starting_at(program, shared - called.keys())
        originals = (called.get(at) or self._undescribed(at) for at in sorted(shared))
        duplicates = [
            duplicate for original in originals for duplicate in self._duplicates_sharing(original)
        ]
        # A kernel probe cannot tell a hit that came through a thunk, and would count it twice.
        if not program.has_dwarf or program.is_kernel:
            return duplicates
        symbols = (symbol for address in others for symbol in program.symbols.functions_at(address))
        targets = [jump[1] for jump in map(self._jump_of, symbols) if jump]
        described = [copy for copy in copies if copy.entry]
        clones = [copy for copy in described if copy.is_clone and not copy.is_inlined]
        units = {
            *more_units,
            *self._affordable(map(program.search.unit_with_code_at, targets)),
            *self._affordable(map(program.search.unit_with_code_at, others)),
            *self._affordable(program.unit_offset(copy.entry or 0) for copy in described),
            *self._affordable(program.unit_offset(copy.entry or 0) for copy in clones),
        }
        for unit in sorted(units):
            duplicates += [*self._duplicates_in(unit), *self._lost_in(unit, is_wanted)]
        return duplicates

    def _affordable(self, offsets: Iterable[int | None]) -> set[int]:
        """Those units, or none if reading them would hold up a wide wildcard for too long."""
        units, info = {at for at in offsets if at is not None}, self._program.dwarf.units.info
        size = sum(unit_length(info, at)[1] - at for at in units)
        return units if len(units) <= _FEW_UNITS or size <= _MOST_DWARF_READ else set()

    def _undescribed(self, address: int) -> FunctionInstance:
        symbol = self._program.symbols.functions_at(address)[0]
        return FunctionInstance(
            symbol.source_name, address, address, symbol=symbol.name, size=symbol.size
        )

    def _names_at(self, address: int) -> dict[str, FunctionSymbol]:
        symbols = self._program.symbols.functions_at(address)
        return {without_variant(each.source_name): each for each in symbols if not each.is_fragment}

    def _duplicates_sharing(self, original: FunctionInstance) -> list[Duplicate]:
        """Those whose symbols have the original's address. The original is among them."""
        duplicates = []
        for symbol in self._names_at(original.address).values():
            if is_mangled(symbol.name):
                # Nobody gives a function an alias by its mangled name.
                duplicates.append(
                    Duplicate(_name_beside(original, symbol.source_name), symbol, original)
                )
            elif place := self._definition_of(symbol, original):
                duplicates.append(Duplicate(symbol.source_name, symbol, original, True, *place))
        return duplicates if len(duplicates) > 1 else []

    def _definition_of(
        self, symbol: FunctionSymbol, original: FunctionInstance
    ) -> tuple[str, int] | None:
        """The file and line of a function of that name which has no code but the original's."""
        if original.entry is None:
            return None
        program, name = self._program, symbol.source_name
        code = program.unit_code(original.entry)
        # The assembler describes each label of a function as a function.
        if code.is_assembly:
            return None
        units = [code.unit.offset]
        if self._linker_can_fold or "GIMPLE" in code.producer:
            units += program.search.function_index.get(name, ())
        for each in map(program.unit_code, units):
            for entry in each.definitions.get(name, ()):
                start = dwarf_functions.entry_address(entry)
                if start and program.file.code_section_at(start):
                    if program.function_start(start) == original.address:
                        return each.declaration(entry)
                # A header's inline function may have the name of an alias, as in the C library.
                elif (
                    symbol.is_local
                    or entry.get("inline") not in _DECLARED_INLINE
                    or name == code.entry(original.entry).name
                ):
                    return each.declaration(entry)
        return None

    @cached_property
    def _linker_can_fold(self) -> bool:
        files = (self._program.file, self._program.debug_file)
        return not self._program.is_kernel and any(
            file.section(".note.gnu.gold-version")
            or re.search(rb"\b(LLD|mold) ", file.contents(".comment"))
            for file in files
        )

    def _duplicates_in(self, unit: int) -> list[Duplicate]:
        if unit not in self._duplicates_by_unit:
            code = self._program.unit_code(unit)
            self._duplicates_by_unit[unit] = list(self._find_duplicates(code))
        return self._duplicates_by_unit[unit]

    def _find_duplicates(self, code: UnitCode) -> Iterator[Duplicate]:
        """Those to which gcc has left some code of their own."""
        if not _may_have_merged(code):
            return
        starts = set(map(self._program.function_start, code.starts))
        undescribed = self._symbols_at({*self._addresses_by_unit[code.unit.offset]} - starts)
        suspects = []
        for found in (
            code.definitions_without_code if undescribed or self._symbols_in_no_unit else ()
        ):
            name = code.linkage_name(found.offset)
            symbols = (*undescribed.get(name, ()), *self._symbols_in_no_unit.get(name, ()))
            suspects += [(code.entry(found.offset), each) for each in symbols]
        yield from self._duplicates_with_code(code, suspects, starts)

    def _lost_in(self, unit: int, is_wanted: Callable[[str], bool]) -> Iterator[Duplicate]:
        """Those of which nothing is left."""
        code = self._program.unit_code(unit)
        definitions = code.definitions_without_code if _may_have_merged(code) else []
        entries = (
            code.entry(x.offset) for x in definitions if Attribute.INLINE not in x.shape.forms
        )
        lost = [
            entry
            for entry in entries
            if entry.name and not entry.holder_of("external").get("external")
        ]
        for entry, kept in lost_duplicates(code, lost, is_wanted):
            if code.linkage_name(entry.offset) in self._symbols:
                continue
            for original in self._copies_in(code, kept):
                yield Duplicate(entry.name or "", None, original, True, *code.declaration(entry))

    def _duplicates_with_code(
        self, code: UnitCode, suspects: list[tuple[Entry, FunctionSymbol]], starts: set[int]
    ) -> Iterator[Duplicate]:
        """Such a duplicate has a symbol and a definition, but DWARF does not describe its code."""
        program = self._program
        for entry, symbol in suspects:
            if symbol.address in starts:
                continue
            address = self._original_of(symbol, starts)
            for original in dwarf_functions.starting_at(program, {address} - {0}).values():
                is_confused = code.calls(original) or bool(self._inlined_copies(original))
                yield Duplicate(
                    entry.name or "", symbol, original, is_confused, *code.declaration(entry)
                )

    def _original_of(self, duplicate: FunctionSymbol, starts: set[int]) -> int:
        """The function, of those that start at `starts`, that it jumps to or resembles; or 0."""
        program = self._program
        others = [each for at in starts for each in program.symbols.functions_at(at)[:1]]
        if jump := self._jump_of(duplicate):
            # The duplicate of a wrapper is a copy of that, and its jump is a real call.
            wrappers = (each for each in others if (self._jump_of(each) or (0, 0))[1] == jump[1])
            return next((each.address for each in wrappers), jump[1] * (jump[1] in starts))
        if not 0 < duplicate.size <= _LONGEST_COPY:
            return 0
        # The copy is compiled again, so its registers and distances may differ.
        own = program.file.code(duplicate.address, duplicate.size)
        likeness = {
            each.address: SequenceMatcher(
                None, program.file.code(each.address, each.size), own, autojunk=False
            ).ratio()
            for each in others
            if abs(each.size - duplicate.size) <= duplicate.size // 8
        }
        best = max(sorted(likeness), key=likeness.__getitem__, default=0)
        return best if likeness.get(best, 0) >= _LEAST_LIKENESS else 0

    def _entered_by(self, duplicate: Duplicate) -> list[FunctionInstance]:
        symbol, original = duplicate.symbol, duplicate.original
        if symbol is None:
            return [original]
        copies = [original, *self._inlined_copies(original)] if duplicate.is_confused else []
        if symbol.address != original.address:
            own = self._undescribed(symbol.address)
            is_external = not symbol.is_local
            copies.append(
                own._replace(
                    name=duplicate.name,
                    file=duplicate.file,
                    line=duplicate.line,
                    is_external=is_external,
                )
            )
        return copies

    def _inlined_copies(self, original: FunctionInstance) -> list[FunctionInstance]:
        """Those that may have been calls of a duplicate."""
        if original.entry is None or original.size <= _INLINED_EARLY:
            return []
        code = self._program.unit_code(original.entry)
        return [
            each for each in self._copies_in(code, code.entry(original.entry)) if each.is_inlined
        ]

    def _copies_in(self, code: UnitCode, function: Entry) -> list[FunctionInstance]:
        copies = code.matching(FunctionPattern(glob.escape(function.name or "")))
        own = (each for each in copies if _head(each) == code.declaration(function))
        whole = (each for each in own if not code.is_rejoined_fragment(each))
        return list(filter(None, (dwarf_functions.placed(self._program, each) for each in whole)))

    def _jump_of(self, function: FunctionSymbol) -> tuple[int, int] | None:
        """The address and the target of a jump that is the whole of a function."""
        program, (_, start, size, *_) = self._program, function
        if not 0 < size <= _LONGEST_THUNK or not program.file.code_section_at(start):
            return None
        at, end = start + program.entry_padding(start), start + size
        code = program.file.code(at, end - at)
        branches = program.instructions_at(start).direct_branches(code, at)
        jump = next(branches, None)
        is_whole = jump and (jump.start, jump.end, jump.is_call) == (at, end, False)
        return (at, jump.target) if jump and is_whole else None

    @cached_property
    def _jump_targets(self) -> set[int]:
        def find() -> set[int]:
            small = self._program.symbols.functions_no_larger_than(_LONGEST_THUNK)
            return {jump[1] for jump in map(self._jump_of, small) if jump}

        targets: set[int] = remembered(self._program.debug_file, "jump targets", find)
        return targets

    @cached_property
    def _addresses_by_unit(self) -> defaultdict[int | None, list[int]]:
        addresses = defaultdict(list)
        for address in self._program.symbols.function_addresses():
            addresses[self._program.search.unit_with_code_at(address)].append(address)
        return addresses

    @cached_property
    def _symbols_in_no_unit(self) -> dict[str, list[FunctionSymbol]]:
        return self._symbols_at(self._addresses_by_unit[None])

    def _symbols_at(self, addresses: Iterable[int]) -> dict[str, list[FunctionSymbol]]:
        functions_at = self._program.symbols.functions_at
        return _by_linkage_name(each for at in sorted(set(addresses)) for each in functions_at(at))

    @cached_property
    def _symbols(self) -> dict[str, list[FunctionSymbol]]:
        return _by_linkage_name(self._program.symbols.functions())


def _may_have_merged(code: UnitCode) -> bool:
    return code.producer.startswith("GNU") and not code.is_assembly and not code.is_unoptimised


def _by_linkage_name(functions: Iterable[FunctionSymbol]) -> dict[str, list[FunctionSymbol]]:
    symbols = defaultdict(list)
    for symbol in functions:
        # No definition has the name of a clone, or of a thunk that adjusts `this`.
        if "." not in symbol.name and not symbol.name.startswith("_ZT"):
            # gcc records no linkage name for a static function.
            is_static = symbol.is_local and re.match(r"_ZL|_ZN12_GLOBAL__N", symbol.name)
            symbols[plain_name(symbol.name) if is_static else symbol.source_name].append(symbol)
    return symbols


def _named(copies: list[FunctionInstance], duplicates: list[Duplicate]) -> list[FunctionInstance]:
    names: dict[object, set[str]] = defaultdict(set)
    for name, symbol, original, is_confused, *_ in duplicates:
        if is_confused:
            # One that shares its address is among its own duplicates, under its defined name.
            is_among = symbol and symbol.address == original.address
            both = {name} if is_among else {name, original.name}
            if not original.is_inlined:
                names[original.address] |= both
            if original.is_inlined or original.size > _INLINED_EARLY:
                names[_head(original)] |= both

    def name_of(copy: FunctionInstance) -> FunctionInstance:
        all_names = names.get(_head(copy) if copy.is_inlined else copy.address, ())
        return copy._replace(merged_name="|".join(sorted(all_names))) if all_names else copy

    return [name_of(copy) for copy in copies] if names else copies


def _name_beside(original: FunctionInstance, symbol: str) -> str:
    """A duplicate's name in the style of the original's: plain if DWARF describes that."""
    if original.entry is None:
        return symbol
    name, word = plain_name(symbol), original.name.partition("<")[0].lstrip("~")
    is_namesake = f"{len(word)}{word}" in symbol or symbol == original.symbol
    return original.name if name == symbol and is_namesake else name


def _is_wanted(duplicate: Duplicate, pattern: FunctionPattern) -> bool:
    place = (
        duplicate.original._replace(file=duplicate.file, line=duplicate.line)
        if duplicate.file
        else duplicate.original
    )
    is_on_lines = not pattern.lines or any(place.line in part for part in pattern.lines_of(place))
    return pattern.matches_name(duplicate.name) and pattern.matches_file(place.file) and is_on_lines


def _head(copy: FunctionInstance) -> tuple[str, int]:
    return copy.file, copy.line


def _identity(copy: FunctionInstance) -> tuple[int, int | None, int | None]:
    return (copy.address, copy.entry, copy.view) if copy.is_inlined else (copy.address, -1, None)
