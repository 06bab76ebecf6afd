"""What the runtime is told about a program or a library, laid out as core/stacks/image.h says."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterable
from functools import cache
from itertools import chain
from typing import Literal, NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.cache import remembered
from stapy.debuginfo.mangling import demangled
from stapy.elf.file import encode, rows_of

Part = Literal["frames", "symbols", "functions", "lines"]
"""The "functions" are the "symbols", and also the stubs and the functions that have none."""

_REACH = 1 << 32
_MOST_RULES = 1 << 16
_MOST_LINES = 1 << 30
_ROWS_IN_BLOCK = 64
_STUB_SIZE = 16

_Symbol = tuple[str, int, int, bool]
"""A name, an address and a size, and whether it is local."""


class Image(NamedTuple):
    """A binary's extent in memory, and its packed tables for unwinding and naming addresses."""

    base: int
    """The lowest address, as linked. Those in the tables are 32-bit offsets from it."""
    size: int
    tables: dict[str, bytes]
    """By the names of their members in `struct sp_image`."""


def image_of(program: Binary, parts: Collection[Part]) -> Image:
    """Packs the tables of `parts` for a program or a library, from the cache if possible."""
    file = program.file
    base = min((segment.address for segment in file.segments), default=0)
    ends = (section.address + section.size for section in file.sections if section.is_loaded)
    makers = {
        "frames": _frame_tables,
        "symbols": _symbol_tables,
        "functions": _function_tables,
        "lines": _line_tables,
    }
    segments = sorted(
        (each.offset, each.address - base) for each in file.segments if each.file_size
    )
    tables = {"segments": _pack("I", (x % _REACH for x in chain.from_iterable(segments)))}
    with program.decoding():
        for part in sorted({*parts} - ({"symbols"} if "functions" in parts else set())):
            tables |= _cached(program, base, part, makers[part])
    tables.pop("functions", None)
    return Image(base, max(ends, default=base) - base, tables)


def kernel_lines_of(kernel: Binary) -> Image:
    """Packs a kernel's line table in the compact blocks of core/stacks/kernel_lines.h."""
    code = [each for each in kernel.file.sections if each.holds_code_at(each.address)]
    base = min((section.address for section in code), default=0)
    with kernel.decoding():
        return Image(base, 0, _cached(kernel, base, "lines", _line_blocks))


def _cached(
    program: Binary, base: int, part: Part, make: Callable[[Binary, int], dict[str, bytes]]
) -> dict[str, bytes]:
    files = sorted((program.file, program.debug_file), key=lambda file: file.size)
    question = f"{part}, with {files[0].size} more bytes"
    tables: dict[str, bytes] = remembered(
        files[1], question, lambda: make(program, base), is_slow=part in ("frames", "functions")
    )
    return tables


def _frame_tables(program: Binary, base: int) -> dict[str, bytes]:
    from stapy.debuginfo.processors.unwind_rules import NO_RULE
    from stapy.debuginfo.unwind.table import unwind_table

    table = unwind_table(program)
    rows = [row for row in table.rows if 0 <= row[0] - base < _REACH]
    rules = list(dict.fromkeys([NO_RULE, *(rule for _, rule in rows)]))[:_MOST_RULES]
    numbers = {rule: number for number, rule in enumerate(rules)}
    return {
        "row_starts": _pack("I", (start - base for start, _ in rows)),
        "row_rules": _pack("H", (numbers.get(rule, 0) for _, rule in rows)),
        "rules": _pack("i", chain.from_iterable(rules)),
        "functions": _pack(
            "Q", (x % (1 << 64) for each in table.functions for x in (each.start, each.stop))
        ),
    }


def _function_tables(program: Binary, base: int) -> dict[str, bytes]:
    from stapy.debuginfo.code.plt import stubs_in

    extents = dict(rows_of("<QQ", _cached(program, base, "frames", _frame_tables)["functions"]))
    stubs, mode_bit = (
        stubs_in(program.file, program.architecture),
        int(program.architecture.has_thumb),
    )
    others = [
        (f"+{start & ~mode_bit:#x}", start & ~mode_bit, end - start, True)
        for start, end in extents.items()
        if start not in stubs and not program.symbols.function_holding(start & ~mode_bit)
    ]
    others += [(f"{name}@plt", start, _STUB_SIZE, True) for start, name in stubs.items()]
    return _symbol_tables(program, base, others)


def _symbol_tables(program: Binary, base: int, others: Iterable[_Symbol] = ()) -> dict[str, bytes]:
    def plainness(symbol: _Symbol) -> tuple[object, ...]:
        name, address, size, is_local = symbol
        return address, not size, len(name) - len(name.lstrip("_")), is_local, len(name), name

    # Of the names that share an address, the plainest comes last: malloc, not __libc_malloc.
    symbols = sorted(chain(program.symbols.extents(), others), key=plainness, reverse=True)
    readable = demangled(name for name, *_ in symbols)
    chosen = {address: (readable.get(name, name), size) for name, address, size, _ in symbols}
    starts = sorted(address for address in chosen if 0 <= address - base < _REACH)
    names = _Names()
    details = ((chosen[start][1] % _REACH, names.place_of(chosen[start][0])) for start in starts)
    return {
        "symbol_starts": _pack("I", (start - base for start in starts)),
        "symbols": _pack("I", chain.from_iterable(details)),
        "symbol_names": names.text(),
    }


def _line_tables(program: Binary, base: int) -> dict[str, bytes]:
    names, rows = _Names(), _line_rows(program, base)
    details = ((line, names.place_of(file)) for _, line, file in rows)
    return {
        "line_starts": _pack("I", (start for start, _, _ in rows)),
        "lines": _pack("I", chain.from_iterable(details)),
        "file_names": names.text(),
    }


def _line_blocks(program: Binary, base: int) -> dict[str, bytes]:
    """As runtime/core/stacks/kernel_lines.h has them."""
    names, rows = _Names(), _line_rows(program, base)
    packed, places = bytearray(), [0]
    for first in range(0, len(rows), _ROWS_IN_BLOCK):
        last_start, last_line, last_file = rows[first][0], 0, None
        for start, line, file in rows[first : first + _ROWS_IN_BLOCK]:
            step = abs(line - last_line) << 2 | (line < last_line) << 1 | (file != last_file)
            packed += _leb128(start - last_start) + _leb128(step)
            if file != last_file:
                packed += _leb128(names.place_of(file))
            last_start, last_line, last_file = start, line, file
        places.append(len(packed))
    return {
        "starts": _pack("I", (start for start, _, _ in rows[::_ROWS_IN_BLOCK])),
        "places": _pack("I", places),
        "rows": bytes(packed),
        "file_names": names.text(),
    }


def _line_rows(program: Binary, base: int) -> list[tuple[int, int, str]]:
    """Where each function starts and where the line changes, from `base` on, in order."""
    if not program.has_dwarf:
        return []
    from stapy.debuginfo.dwarf.lines import LineTable

    functions = {symbol.address for symbol in program.symbols.functions()}
    units, found = program.dwarf.units, []
    for offset in units.offsets:
        if program.is_kernel:
            program.reporter.progress("reading the kernel's source lines", offset, len(units.info))
        for rows in LineTable(program.dwarf, units.at(offset)).sequences():
            # What the linker has discarded is still described, at address 0.
            if not (rows and rows[0].address and program.file.code_section_at(rows[0].address)):
                continue
            last = None
            for address, place in {row.address: (row.line, row.file) for row in rows}.items():
                if (place != last or address in functions) and 0 <= address - base < _REACH:
                    found.append((address - base, place[0] % _MOST_LINES, place[1]))
                last = place
    return sorted(found)


@cache
def _leb128(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _leb128(number >> 7)
    )


class _Names:
    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._text = bytearray()

    def place_of(self, name: str) -> int:
        if name not in self._places:
            self._places[name] = len(self._text)
            self._text += encode(name) + b"\0"
        return self._places[name]

    def text(self) -> bytes:
        return bytes(self._text)


def _pack(kind: str, numbers: Iterable[int]) -> bytes:
    listed = list(numbers)
    return struct.pack(f"<{len(listed)}{kind}", *listed)
