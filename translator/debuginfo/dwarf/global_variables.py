"""Finds file-level variables by name."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from stapy.debuginfo.cache import remembered
from stapy.debuginfo.dwarf import cxx_names
from stapy.debuginfo.dwarf.entries import Entry
from stapy.debuginfo.dwarf.lines import LineTable
from stapy.debuginfo.dwarf.raw_units import Attribute, Tag, Unit
from stapy.debuginfo.dwarf.variables import static_place
from stapy.debuginfo.model.expressions import Address, Arithmetic, Constant, Cpu, Load
from stapy.debuginfo.model.functions import FunctionPattern
from stapy.debuginfo.model.locations import InMemory, Missing, Place, bits
from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile
from stapy.elf.header import ET_DYN
from stapy.elf.symbols import SymbolTable
from stapy.support.damage import reading

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

# R_X86_64_GLOB_DAT, R_AARCH64_GLOB_DAT and R_ARM_GLOB_DAT, by ELF machine.
_GOT_RELOCATIONS = {62: 6, 183: 1025, 40: 21}


class Global(NamedTuple):
    """A file-level variable: its DWARF entry, and where it is."""

    entry: Entry
    place: Place


def name_seen_from(program: Binary, function: Entry, name: str) -> str | None:
    """The global that a function's code would mean by `name`: never another unit's static."""
    *_, definition = function.origins()
    scopes = cxx_names.path_of(function)[:-1]
    for depth in range(len(scopes), -1, -1):
        path = (*scopes[:depth], name)
        if path in map(cxx_names.path_of, _entries_in(program, definition.unit, "::".join(path))):
            return "::".join(path)
    return name if _is_linked(program, name) else None


def find_global(program: Binary, name: str, file: str, near: Unit | None) -> Global | None:
    """Returns the global that C would see from the unit `near`, else the only one of that name.

    The result is None if there is none, and several raise `ambiguous-variable`.
    """
    name = cxx_names.demangle_variable(name)
    own = _defined(program, _entries_in(program, near, name)) if near and not file else []
    _refuse_several_scopes(name, own)
    is_static = own and not _is_external(own[0].entry)
    found = _as_linked(program, own[0]) if is_static else _anywhere(program, name, file, near)
    return found and found._replace(place=_live_copy(program, found.place))


@lru_cache(maxsize=256)
def _is_linked(program: Binary, name: str) -> bool:
    return any(not symbol.is_local for symbol in program.symbols.data_named(name))


def _refuse_several_scopes(name: str, found: list[Global]) -> None:
    names = sorted({"::".join(cxx_names.path_of(entry)) for entry, _ in found})
    if len(names) > 1:
        message = f"'{name}' may mean {' or '.join(names[:4])}"
        raise StapyError("ambiguous-variable", message, hint=f'write @var("{names[0]}")')


def _as_linked(program: Binary, static: Global) -> Global:
    """With link-time optimisation, one unit describes a variable and another places it."""
    if not isinstance(static.place, Missing):
        return static
    instances = (
        entry
        for unit in program.search.visit(program.search.units_with_foreign_origins)
        for entry in _entries_in(program, unit, "::".join(cxx_names.path_of(static.entry)))
        if any(origin.offset == static.entry.offset for origin in entry.origins())
    )
    return next(iter(_defined(program, instances)), static)


@lru_cache(maxsize=256)
def _anywhere(program: Binary, name: str, file: str, near: Unit | None) -> Global | None:
    """A name may be declared in thousands of units, so its addresses are tried first."""
    search, symbols = program.search, program.symbols.data_named(name)
    pattern = FunctionPattern(name, file)

    def by_address() -> Iterator[list[Entry]]:
        units = sorted(search.units_locating(symbol.address for symbol in symbols))
        yield from (_entries_in(program, unit, name) for unit in search.visit(units))

    def definitions(clue: str, units: Iterator[list[Entry]]) -> list[Global]:
        def find() -> list[int]:
            return sorted(e.offset for each in units for e in each if not e.get("declaration"))

        offsets = remembered(program.debug_file, f"variable {name} by {clue}", find)
        entries = map(program.dwarf.entry, offsets)
        wanted = (e for e in entries if any(map(pattern.matches_file, _source_files(e))))
        return _defined(program, wanted)

    found = definitions("address", by_address())
    linked = [InMemory(Address(symbol.address)) for symbol in symbols if not symbol.is_local]
    if linked and not file:
        # It is the linker that settles weak definitions, and that defines some names itself.
        entry = next((entry for entry, place in found if place == linked[0]), None)
        if entry := entry or _declaration(program, name, near):
            return Global(entry, linked[0])
    by_name = cxx_names.find_everywhere(program.dwarf, search, (Tag.VARIABLE,), name)
    found = found or definitions("name", by_name)
    _refuse_several_scopes(name, found)
    if len(found) > 1 and not isinstance(found[1].place, Missing):
        files = [_source_files(entry)[0] for entry, _ in found]
        raise StapyError(
            "ambiguous-variable",
            f"{program} has several variables named '{name}', in {', '.join(files[:8])}",
            hint=f'choose one, as in @var("{name}@{files[0]}")',
        )
    return next(iter(found), None)


def _declaration(program: Binary, name: str, near: Unit | None) -> Entry | None:
    others = map(program.dwarf.units.at, program.search.units_naming(name))
    units = chain([near] if near else [], others)
    entries = (entry for unit in units for entry in _entries_in(program, unit, name))
    return next(filter(_is_external, entries), None)


def _entries_in(program: Binary, unit: Unit, name: str) -> list[Entry]:
    return cxx_names.find(program.dwarf, unit, (Tag.VARIABLE,), name)


def _defined(program: Binary, entries: Iterable[Entry]) -> list[Global]:
    """One definition for each distinct place, and last those that have none."""
    definitions = (entry for entry in entries if not entry.get("declaration"))
    places = {static_place(entry, program.architecture): entry for entry in definitions}
    found = [Global(entry, place) for place, entry in places.items()]
    return sorted(found, key=lambda variable: isinstance(variable.place, Missing))


def _is_external(variable: Entry) -> bool:
    return bool(variable.holder_of("external").get("external"))


def _live_copy(program: Binary, place: Place) -> Place:
    """An executable that uses a library's variable has its own copy, which the GOT points to."""
    if program.is_kernel and (per_cpu := program.file.section(".data..percpu")):
        match place:
            case InMemory(Address(address)) if 0 <= address - per_cpu.address < per_cpu.size:
                return _on_this_cpu(program, address, is_offset=not per_cpu.address)
    if not program.is_kernel and program.file.type == ET_DYN:
        for address, slot in remembered(program.file, "GOT", partial(_got_slots, program.file)):
            if place == InMemory(Address(address)):
                return InMemory(Load(Address(slot), program.file.word_size))
    return place


def _on_this_cpu(kernel: Binary, address: int, *, is_offset: bool) -> Place:
    """x86 links its per-CPU variables at 0 before Linux 6.15, and KASLR does not move those."""
    tables, word = kernel.symbols.data_named("__per_cpu_offset"), kernel.file.word_size
    if not tables:
        return Missing("each processor has its own copy, in memory that the kernel gave the module")
    entry = Arithmetic("+", Address(tables[0].address), Arithmetic("*", Cpu(), Constant(word)))
    start = Constant(address) if is_offset else Address(address)
    return InMemory(bits(Arithmetic("+", Load(entry, word), start), 0, 8 * word, False))


def _source_files(variable: Entry) -> list[str]:
    """The file that was compiled, and the one that declares the variable."""
    holder = variable.holder_of("decl_file")
    unit = holder.unit
    directory, name = (unit.text(unit.root, a) or "" for a in (Attribute.COMP_DIR, Attribute.NAME))
    declared_in = LineTable(variable.dwarf, unit).path(holder.get("decl_file"))
    return [posixpath.normpath(posixpath.join(directory, name)), declared_in]


@reading("one of its relocations")
def _got_slots(file: ElfFile) -> list[tuple[int, int]]:
    """The variables that a library defines but reaches through a pointer, each with its pointer."""
    values = SymbolTable(file, ".dynsym").values()
    return [
        (address, slot)
        for slot, kind, symbol, _ in file.relocations()
        if kind == _GOT_RELOCATIONS[file.machine] and (address := values[symbol])
    ]
