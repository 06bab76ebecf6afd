"""A kernel, an executable or a library, with whatever debug information it has.

Everything is read on first use, and pyelftools is imported only then: a question that the cache
can answer costs no more than the ELF header.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from stapy.arch.architecture import Architecture
from stapy.debuginfo.cache import remembered
from stapy.debuginfo.debug_files import find_debug_file, symbol_file
from stapy.debuginfo.dwarf import functions as dwarf_functions
from stapy.debuginfo.mangling import demangled, split_name, without_arguments
from stapy.debuginfo.model.expressions import Address, ValueExpr
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern
from stapy.debuginfo.processors import instructions_of, thumb_instructions
from stapy.debuginfo.processors.instructions import InstructionSet
from stapy.debuginfo.scoped_names import ScopedName, in_scope
from stapy.diagnostics import Reporter, StapyError
from stapy.elf.file import ElfFile
from stapy.elf.go import GoTable
from stapy.elf.symbols import FunctionSymbol, SymbolTable
from stapy.errors import NoDwarfError

if TYPE_CHECKING:
    from stapy.debuginfo.dwarf.cfa import FrameRule, FrameTable
    from stapy.debuginfo.dwarf.entries import Dwarf
    from stapy.debuginfo.dwarf.raw_units import Units
    from stapy.debuginfo.dwarf.search import Search
    from stapy.debuginfo.dwarf.stale_slots import FrameSlots
    from stapy.debuginfo.dwarf.statements import FrameStatements
    from stapy.debuginfo.dwarf.types import DwarfTypes
    from stapy.debuginfo.dwarf.unit_code import UnitCode
    from stapy.debuginfo.merging import Merging
    from stapy.debuginfo.module_layout import ModuleLayout

_LONGEST_PADDING = 64
_UNITS_KEPT, _FRAMES_KEPT = 4, 16


class Binary:
    """One ELF file to probe, with its debug file, symbols and frame tables, each read on demand."""

    def __init__(
        self,
        file: ElfFile,
        architecture: Architecture,
        reporter: Reporter,
        *,
        is_kernel: bool = False,
        sysroot: Path | None = None,
        debug_paths: Sequence[Path] = (),
    ) -> None:
        self.file = file
        self.architecture = architecture
        self.is_kernel = is_kernel
        self.reporter = reporter
        self.known_as: Hashable = None
        """What the VMA tracker finds a user-space object by."""
        self.why_no_traps: str | None = None
        """For a 32-bit ARM program: what it takes for the runtime to place traps of its own."""
        self.takes_uprobes = True
        """False for a 32-bit program under a 64-bit kernel."""
        with file.decoding():
            self.build_id = file.build_id
            debug_file, self._of_other_builds = find_debug_file(
                file, sysroot, debug_paths, reporter
            )
        self.debug_file = debug_file or file
        self.has_dwarf = debug_file is not None
        self._unit_code = lru_cache(_UNITS_KEPT)(self._read_unit_code)
        self.frame_statements = lru_cache(_FRAMES_KEPT)(self._read_frame_statements)
        self.frame_slots = lru_cache(_FRAMES_KEPT)(self._read_frame_slots)

    def __str__(self) -> str:
        if self.file.module_name:
            return f"the module {self.file.module_name}"
        return "the kernel" if self.is_kernel else str(self.file.path)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Reports damage as an error that names the debug file. Use the members below inside it."""
        with self.debug_file.decoding():
            yield

    def functions(self, pattern: FunctionPattern) -> list[FunctionInstance]:
        """Every instance of the functions that match, in order of address."""
        with self.decoding():
            rows = remembered(
                self.debug_file, repr(pattern), lambda: self._find_by_any_name(pattern)
            )
            return [
                row if isinstance(row, FunctionInstance) else FunctionInstance(*row) for row in rows
            ]

    def symbol_functions(self, pattern: FunctionPattern) -> list[FunctionInstance]:
        """As `functions`, but from the symbol table alone."""
        with self.decoding():
            copies = (_copy_of(symbol) for symbol in reversed(self._symbols_matching(pattern)))
            return list(reversed({copy.address: copy for copy in copies}.values()))

    def thunks_to(self, address: int) -> list[int]:
        """The jumps into the function at `address` that are calls of an identical function.

        gcc can make one of two identical functions a mere jump to the other. A wrapper that ends
        in a tail call is not among these, since it does call the function.
        """
        with self.decoding():
            return self.merging.thunks_to(address)

    def statements(self, copy: FunctionInstance) -> list[FunctionInstance]:
        """Where each line of one instance of a function can be probed, in order of line."""
        if copy.frame_entry is None:
            return []
        with self.decoding():
            return self.frame_statements(copy.frame_entry).of(copy.entry)

    def run_time_address(self, address: int) -> ValueExpr:
        """Where something that has a link-time address is when a probe fires."""
        if not self.file.is_relocatable:
            return Address(address)
        return self.module_layout.run_time_address(address)

    def function_names(self) -> set[str]:
        """The names that are quick to list: in a large program, not those that are only inlined."""
        with self.decoding():
            names = {symbol.source_name for symbol in self.symbols.functions()}
            if self.has_dwarf and self.search.is_small:
                names.update(self.search.function_index)
            return names

    def missing_dwarf(self, needed_for: str) -> StapyError:
        """Returns the error for `needed_for` in a file that has no DWARF, with how to get it."""
        cause = f"{self} has no debug information"
        if self._of_other_builds:
            cause += f" ({self._of_other_builds[0]} is for another build of it)"
        if self.is_kernel:
            hint = "build the kernel with CONFIG_DEBUG_INFO, or install its -dbg package"
        else:
            hint = "build it with -g and do not strip it, or install its -dbgsym package"
            if self.build_id:
                digits = self.build_id.hex()
                hint += f" (/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug)"
        return NoDwarfError("no-debuginfo", f"{needed_for} needs DWARF, and {cause}", hint=hint)

    @cached_property
    def symbols(self) -> SymbolTable:
        holder = symbol_file(self.file, self.debug_file)
        return SymbolTable(holder, ".symtab" if holder.section(".symtab") else ".dynsym", self.go)

    @cached_property
    def go(self) -> GoTable:
        return GoTable(self.file)

    @cached_property
    def instructions(self) -> InstructionSet:
        return instructions_of(self.architecture)

    @property
    def takes_traps(self) -> bool:
        """Whether it is probed by the module's own traps, wherever those can go."""
        return self.why_no_traps == ""

    def is_thumb(self, address: int) -> bool:
        """Whether there is Thumb code there. Outside any known function, that is a guess."""
        if not self.symbols.is_thumb(address):
            return False
        section = self.file.code_section_at(address)
        return not (section and "plt" in section.name)

    def instructions_at(self, address: int) -> InstructionSet:
        """The instruction set that the code at an address is in."""
        return thumb_instructions() if self.is_thumb(address) else self.instructions

    def entry_padding(self, start: int) -> int:
        """How many bytes at the start of a function change neither the stack nor an argument."""
        code = self.file.code(start, _LONGEST_PADDING)
        return self.instructions_at(start).entry_padding(code, start, self._is_fentry)

    def function_start(self, described_start: int) -> int:
        """Where calls arrive. gcc's DWARF has a function start after its patchable entry."""
        # The assembler's has the Thumb bit in the address.
        described_start &= ~int(self.architecture.has_thumb)
        if self.symbols.functions_at(described_start):
            return described_start
        before = self.symbols.function_before(described_start)
        gap = described_start - before.address if before else 0
        if 0 < gap <= _LONGEST_PADDING and gap <= self.entry_padding(described_start - gap):
            return described_start - gap
        return described_start

    def _is_fentry(self, address: int) -> bool:
        return any(symbol.name == "__fentry__" for symbol in self.symbols.functions_at(address))

    def unit_code(self, entry: int) -> UnitCode:
        """The functions of the unit that holds an entry."""
        return self._unit_code(self.unit_offset(entry))

    def unit_offset(self, entry: int) -> int:
        return self._units.offset_of_unit_with(entry)

    def _read_unit_code(self, offset: int) -> UnitCode:
        from stapy.debuginfo.dwarf.unit_code import UnitCode

        return UnitCode(self, self._units.at(offset))

    def _read_frame_statements(self, frame_entry: int) -> FrameStatements:
        from stapy.debuginfo.dwarf.statements import FrameStatements

        return FrameStatements(self, frame_entry)

    def _read_frame_slots(self, frame_entry: int) -> FrameSlots:
        from stapy.debuginfo.dwarf.stale_slots import FrameSlots

        return FrameSlots(self, frame_entry)

    @cached_property
    def merging(self) -> Merging:
        from stapy.debuginfo.merging import Merging

        return Merging(self)

    @cached_property
    def module_layout(self) -> ModuleLayout:
        from stapy.debuginfo.module_layout import ModuleLayout

        return ModuleLayout(self.file, self.symbols)

    @cached_property
    def search(self) -> Search:
        from stapy.debuginfo.dwarf.search import Search

        return Search(self._units, self.reporter)

    @cached_property
    def dwarf(self) -> Dwarf:
        from stapy.debuginfo.dwarf.entries import Dwarf

        return Dwarf(self._units)

    @cached_property
    def types(self) -> DwarfTypes:
        from stapy.debuginfo.dwarf.types import DwarfTypes

        return DwarfTypes(self.dwarf, self.search)

    def frame_rule_at(self, address: int) -> FrameRule | None:
        return next(filter(None, (table.rule_at(address) for table in self._frame_tables)), None)

    @cached_property
    def unnamed_functions(self) -> list[FunctionSymbol]:
        """The functions that only .eh_frame knows, in order of address.

        There are none on ARMv7, where it does not say which are Thumb.
        """
        extents = [] if self.architecture.has_thumb else self._frame_tables[-1].extents()
        return [
            FunctionSymbol("", each.start, len(each), is_thumb=False, is_indirect=False)
            for each in extents
            if not self.symbols.function_holding(each.start)
            if (section := self.file.code_section_at(each.start)) and "plt" not in section.name
        ]

    def function_around(self, address: int) -> FunctionSymbol | None:
        """The function that holds an address. If its symbol was stripped, its name is ""."""
        if named := self.symbols.function_holding(address):
            return named
        index = bisect_right(self.unnamed_functions, address, key=attrgetter("address"))
        before = self.unnamed_functions[index - 1] if index else None
        return before if before and address < before.address + before.size else None

    @cached_property
    def _frame_tables(self) -> list[FrameTable]:
        from stapy.debuginfo.dwarf.cfa import FrameTable

        holders = {".debug_frame": self.debug_file, ".eh_frame": self.file}
        count = len(self.architecture.dwarf_registers)
        return [FrameTable(file, section, count) for section, file in holders.items()]

    @cached_property
    def _units(self) -> Units:
        from stapy.debuginfo.dwarf.raw_units import Units

        return Units(self.debug_file)

    def _find_by_any_name(self, pattern: FunctionPattern) -> list[FunctionInstance]:
        """A name may have scopes and parameters, and stands for each instance of a template."""
        if self.is_kernel:
            return self._find(pattern)
        wanted = ScopedName((pattern.name,)) if self.go.code else ScopedName.parse(pattern.name)
        last = wanted.path[-1]
        copies = self._find(pattern._replace(name=last), wanted)
        if not last.endswith("*") and self._may_have_instances(last):
            arguments = "[[]*" if self.go.code else "<*"
            instances = self._find(pattern._replace(name=last + arguments), wanted)
            taken = {copy.address for copy in instances if not copy.is_inlined}
            copies = [*(x for x in copies if x.is_inlined or x.address not in taken), *instances]
        return copies if wanted.is_plain else in_scope(self, wanted, copies)

    def _may_have_instances(self, name: str) -> bool:
        if self.go.code:
            return bool(self.symbols.functions(containing=f"{name}["))
        ending = re.split(r"[]*?]", name)[-1]
        return self.has_dwarf and "<" not in name and self.search.has_text(f"{ending}<")

    def _find(
        self, pattern: FunctionPattern, wanted: ScopedName | None = None
    ) -> list[FunctionInstance]:
        """DWARF knows inlined copies; only symbols know aliases and code built without -g."""
        copies, described, known = [], {}, set()
        symbols = [] if pattern.file else self._symbols_matching(pattern)
        if self.has_dwarf:
            copies = dwarf_functions.matching(self, pattern)
            known = {copy.address for copy in copies if not copy.is_inlined}
            aliases = [_copy_of(symbol) for symbol in symbols if symbol.address not in known]
            if wanted and not wanted.is_plain:
                aliases = in_scope(self, wanted, aliases)
            if aliases:
                described = dwarf_functions.starting_at(self, {x.address for x in aliases})
        elif pattern.file:
            raise self.missing_dwarf("choosing functions by source file")
        for symbol in symbols:
            if symbol.address not in known:
                copies.append(_copy_of(symbol, described.get(symbol.address)))
        # Code that has several matching names is still entered once by each call.
        called = {copy.address: copy for copy in reversed(copies) if not copy.is_inlined}
        inlined = [copy for copy in copies if copy.is_inlined]
        copies = [*called.values(), *inlined]
        if wanted and not wanted.is_plain:
            copies = in_scope(self, wanted, copies)
        return self.merging.completed(pattern, copies, called.keys() - {x.address for x in copies})

    def _symbols_matching(self, pattern: FunctionPattern) -> list[FunctionSymbol]:
        """A mangled one also matches by the last part of its name, as DWARF would have that."""
        is_operator = pattern.name.startswith("operator")
        word = "" if is_operator else pattern.literal.partition("<")[0].lstrip("~")
        symbols = self.symbols.functions(containing=word)
        others = {
            each.source_name for each in symbols if not pattern.matches_name(each.source_name)
        }
        for mangled, name in demangled(others).items():
            last = split_name(name)[-1]
            if pattern.matches_name(last) or pattern.matches_name(without_arguments(last)):
                others.remove(mangled)
        return [
            symbol
            for symbol in symbols
            if symbol.source_name not in others
            and not symbol.is_fragment
            and self.file.code_section_at(symbol.address)
        ]


def _copy_of(symbol: FunctionSymbol, described: FunctionInstance | None = None) -> FunctionInstance:
    copy = described or FunctionInstance("", symbol.address, symbol.address)
    return copy._replace(
        name=symbol.source_name,
        symbol=symbol.name,
        size=symbol.size,
        is_indirect=symbol.is_indirect,
        is_external=copy.is_external or not symbol.is_local,
    )
