"""The symbol table, unpacked in bulk."""

from __future__ import annotations

import re
import struct
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from stapy.elf.file import ElfFile, encode, occurrences, rows_of, string_at
from stapy.elf.go import GoTable

_STT_NOTYPE, _STT_OBJECT, _STT_FUNC, _STT_TLS, _STT_GNU_IFUNC = 0, 1, 2, 6, 10
STB_LOCAL, STB_WEAK = 0, 2
_SHN_LORESERVE = 0xFF00
_EM_ARM = 40
# The padding that x86 kernels put before each function has a function symbol of its own.
_PADDING_PREFIXES = ("__pfx_", "__cfi_")

_Row = tuple[int, int, int, int, int]
"""A symbol's name, info, section, value and size."""


class FunctionSymbol(NamedTuple):
    """A function in a symbol table. Its address is without the Thumb bit."""

    name: str
    address: int
    size: int
    is_thumb: bool
    is_indirect: bool
    """An IFUNC: its code only chooses, at load time, the function that calls will reach."""
    is_local: bool = False
    is_go: bool = False
    """If so, the dots in its name are its own."""

    @property
    def source_name(self) -> str:
        """The name without a symbol version or a suffix such as `.isra.0`."""
        return self.name if self.is_go else self.name.partition("@")[0].partition(".")[0]

    @property
    def is_fragment(self) -> bool:
        """Whether this is a piece that the compiler split off a function, and so no entry."""
        return not self.is_go and not {"part", "cold"}.isdisjoint(self.name.split(".")[1:])

    @property
    def is_cold(self) -> bool:
        """Whether this is a piece that runs in the frame of the function that it came from."""
        return not self.is_go and "cold" in self.name.split(".")[1:]


class DataSymbol(NamedTuple):
    """The address, binding and size in bytes of a variable in a symbol table."""

    address: int
    is_local: bool
    size: int = 0


class StoredSymbol(NamedTuple):
    """A row of .symtab. In an object file, `value` is an offset into the section."""

    name: str
    binding: int
    is_function: bool
    section: int
    """Its index, or 0 if the symbol is undefined."""
    value: int
    size: int


def stored_symbols(file: ElfFile, skipping: int | None = None) -> list[StoredSymbol]:
    """The symbols as a linker sees them, in their order, but for those with one binding."""
    if not (table := file.section(".symtab")):
        return []
    names = bytes(file.stored_bytes(file.sections[table.link]))
    return [
        StoredSymbol(string_at(names, name), info >> 4, info & 0xF == _STT_FUNC, *place)
        for name, info, *place in _rows_of(file.stored_bytes(table), file.word_size)
        if info >> 4 != skipping
    ]


def _rows_of(table: memoryview, word_size: int) -> Iterator[_Row]:
    if word_size == 8:
        return rows_of("<IBxHQQ", table)
    rows = rows_of("<IIIBxH", table)
    return ((name, info, section, value, size) for name, value, size, info, section in rows)


class SymbolTable:
    """Finds functions and variables by name or address."""

    def __init__(self, file: ElfFile, section_name: str, go: GoTable | None = None) -> None:
        """In a stripped Go program, the functions of `go` join the symbols."""
        self._is_arm = file.machine == _EM_ARM
        self._names = bytes(file.linked_contents(section_name))
        self._table = file.contents(section_name)
        self._word_size = file.word_size
        self._go_code = go.code if go else range(0)
        if go and self._go_code and section_name != ".symtab":
            self._add_functions(go)

    def _add_functions(self, go: GoTable) -> None:
        names, table = bytearray(self._names or b"\0"), bytearray(self._table)
        for name, address, size, _ in go.functions:
            if self._word_size == 8:
                table += struct.pack("<IBxHQQ", len(names), _STT_FUNC, 1, address, size)
            else:
                table += struct.pack("<IIIBxH", len(names), address, size, _STT_FUNC, 1)
            names += encode(name) + b"\0"
        self._names, self._table = bytes(names), memoryview(table)

    def functions(self, containing: str = "") -> list[FunctionSymbol]:
        """The defined functions; `containing` narrows them to some that include that text."""
        rows = self._function_rows
        if containing:
            names = set(self._names_containing(encode(containing)))
            rows = [row for row in rows if row[0] in names]
        symbols = map(self._function, rows)
        return [symbol for symbol in symbols if not symbol.name.startswith(_PADDING_PREFIXES)]

    def function_addresses(self) -> list[int]:
        return [row[3] & ~self._is_arm for row in self._function_rows]

    def functions_no_larger_than(self, size: int) -> list[FunctionSymbol]:
        return [self._function(row) for row in self._function_rows if row[4] <= size]

    def functions_named(self, names: set[str]) -> list[FunctionSymbol]:
        """The functions with one of `names`, and their clones and fragments."""
        table, wanted = self._names.replace(b".", b"\0"), set(map(encode, names))
        rows = self._function_rows
        return [self._function(r) for r in rows if table[r[0] : table.find(0, r[0])] in wanted]

    def functions_at(self, address: int) -> list[FunctionSymbol]:
        """The functions that start at `address`: more than one if they are aliases."""
        rows, value = self._function_rows, itemgetter(3)
        first = bisect_left(rows, address, key=value)
        last = bisect_right(rows, address + self._is_arm, key=value)
        return [self._function(row) for row in rows[first:last]]

    def has_function(self, name: str) -> bool:
        names = set(occurrences(self._names, encode(name) + b"\0"))
        return not names.isdisjoint(map(itemgetter(0), self._function_rows))

    def functions_matching(self, expression: bytes) -> list[FunctionSymbol]:
        """The functions whose whole names, less a suffix such as `.isra.0`, match a regex."""
        match = re.compile(rb"(?:%b)[.\0]" % expression).match
        return [self._function(row) for row in self._function_rows if match(self._names, row[0])]

    def landmarks(self) -> dict[int, tuple[str, int]]:
        """For each section's number, a function or a variable in it whose name no other has."""
        rows = [(string_at(self._names, row[0]), row) for row in self._rows()]
        uses = Counter(name for name, _ in rows)
        return {
            section: (name, value)
            for name, (_, info, section, value, _) in rows
            if name and uses[name] == 1 and info & 0xF in (_STT_FUNC, _STT_OBJECT)
        }

    def function_before(self, address: int) -> FunctionSymbol | None:
        """The last function that starts below `address`, whether or not it reaches that far."""
        # A Thumb function's value is 1 more than its address.
        value = address + (self._is_arm and address % 2)
        index = bisect_left(self._function_rows, value, key=itemgetter(3))
        return self._function(self._function_rows[index - 1]) if index else None

    def function_holding(self, address: int) -> FunctionSymbol | None:
        symbol = self.function_before(address + 1)
        return symbol if symbol and address < symbol.address + max(symbol.size, 1) else None

    def addresses(self, *prefixes: str) -> dict[str, int]:
        """The value of each defined symbol whose name starts with one of `prefixes`."""
        names = {at for prefix in prefixes for at in occurrences(self._names, encode(prefix))}
        return {
            string_at(self._names, name): value
            for name, _, section, value, _ in self._rows()
            if name in names and section
        }

    def data_named(self, name: str) -> list[DataSymbol]:
        """The defined symbols of that name, of any version, that are no functions or TLS."""
        text = encode(name)
        names = {at for end in (b"\0", b"@") for at in occurrences(self._names, text + end)}
        return [
            DataSymbol(value, is_local=info >> 4 == STB_LOCAL, size=size)
            for at, info, section, value, size in self._rows()
            if at in names and section and info & 0xF in (_STT_NOTYPE, _STT_OBJECT)
        ]

    def thread_locals_named(self, name: str) -> set[int]:
        """Their offsets in the file's block. A function's static has a number after its name."""
        match = re.compile(re.escape(encode(name)) + rb"(?:\.\d+)?[\0@]").match
        rows = (row for row in self._rows() if row[1] & 0xF == _STT_TLS and row[2])
        return {row[3] for row in rows if match(self._names, row[0])}

    def extents(self) -> Iterator[tuple[str, int, int, bool]]:
        """The name, address and size of each function and variable, and whether it is local."""
        for at, info, section, value, size in self._rows():
            if 0 < section < _SHN_LORESERVE and info & 0xF in (
                _STT_OBJECT,
                _STT_FUNC,
                _STT_GNU_IFUNC,
            ):
                is_thumb = self._is_arm and info & 0xF != _STT_OBJECT and value & 1
                name = string_at(self._names, at).partition("@")[0]
                yield name, value - is_thumb, size, info >> 4 == STB_LOCAL

    def values(self) -> list[int | None]:
        """The value of every symbol, by its index; None for an undefined one."""
        return [value if section else None for _, _, section, value, _ in self._rows()]

    def names(self) -> list[str]:
        """The name of every symbol, by its index."""
        return [string_at(self._names, row[0]) for row in self._rows()]

    def is_thumb(self, address: int) -> bool:
        return self._is_arm and self._kind_at(address, self._instruction_sets) == b"t"

    def is_data(self, address: int) -> bool:
        """Whether mapping symbols say that there is a constant among the code."""
        return self._kind_at(address, self._mapping_symbols) == b"d"

    @property
    def has_mapping_symbols(self) -> bool:
        return bool(self._mapping_symbols)

    @staticmethod
    def _kind_at(address: int, starts: list[tuple[int, bytes]]) -> bytes:
        index = bisect_right(starts, address, key=itemgetter(0))
        return starts[index - 1][1] if index else b""

    @cached_property
    def _mapping_symbols(self) -> list[tuple[int, bytes]]:
        """Where code (ARM a, Thumb t, arm64 x) and data (d) start. Code wins a tie."""
        match = re.compile(rb"\$([atdx])[.\0]").match
        found = ((value, match(self._names, name)) for name, _, _, value, _ in self._rows())
        starts = ((value, mark[1]) for value, mark in found if mark)
        return sorted(starts, key=lambda start: (start[0], start[1] != b"d"))

    @cached_property
    def _instruction_sets(self) -> list[tuple[int, bytes]]:
        """By mapping symbols, else by bit 0 of functions."""
        kinds = {each.address: b"t" if each.is_thumb else b"a" for each in self.functions()}
        kinds.update(start for start in self._mapping_symbols if start[1] != b"d")
        return sorted(kinds.items())

    @cached_property
    def _function_rows(self) -> list[_Row]:
        """In order of address."""
        kinds = (_STT_FUNC, _STT_GNU_IFUNC)
        rows = [row for row in self._rows() if row[1] & 0xF in kinds and row[2]]
        return sorted(rows, key=itemgetter(3))

    def _rows(self) -> Iterator[_Row]:
        return _rows_of(self._table, self._word_size)

    def _function(self, row: _Row) -> FunctionSymbol:
        name, info, _, value, size = row
        is_thumb = self._is_arm and bool(value & 1)
        is_indirect = info & 0xF == _STT_GNU_IFUNC
        text, is_local = string_at(self._names, name), info >> 4 == STB_LOCAL
        is_go = value in self._go_code
        return FunctionSymbol(text, value - is_thumb, size, is_thumb, is_indirect, is_local, is_go)

    def _names_containing(self, text: bytes) -> Iterator[int]:
        # The linker lets one name be the tail of another, so a name may start anywhere.
        for at in occurrences(self._names, text):
            yield from range(self._names.rfind(0, 0, at) + 1, at + 1)
