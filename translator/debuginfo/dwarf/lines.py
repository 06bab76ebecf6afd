"""A unit's line table: its source files, and which line each address belongs to."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from operator import itemgetter

from stapy.debuginfo.dwarf.entries import Dwarf
from stapy.debuginfo.dwarf.line_program import Row, run_line_program
from stapy.debuginfo.dwarf.raw_units import Attribute, Unit, encoding_for, uleb128, unit_length
from stapy.debuginfo.model.functions import source_path
from stapy.elf.file import string_at
from stapy.support.damage import DamageError, reading

_LNCT_PATH, _LNCT_DIRECTORY_INDEX = 1, 2


class LineTable:
    """One unit's part of .debug_line, whose files and rows are each decoded on first use."""

    def __init__(self, dwarf: Dwarf, unit: Unit) -> None:
        self._dwarf = dwarf
        self._unit = unit
        self._paths: dict[int, str] = {}

    def path(self, index: int | None) -> str:
        """The source file that DW_AT_decl_file and its like mean by `index`, or ""."""
        if index is None or index not in self._files:
            return ""
        if index not in self._paths:
            self._paths[index] = source_path(*self._files[index])
        return self._paths[index]

    @cached_property
    def rows(self) -> list[Row]:
        """All the rows, in order of address and view."""
        return sorted(chain.from_iterable(self.sequences()), key=itemgetter(0))

    def sequences(self) -> Iterator[list[Row]]:
        offset = self._unit.number(self._unit.root, Attribute.STMT_LIST)
        if offset is not None and self._files:
            paths = {index: self.path(index) for index in self._files}
            yield from run_line_program(self._dwarf.file.contents(".debug_line"), offset, paths)

    def rows_in(self, addresses: range) -> list[Row]:
        first = bisect_left(self.rows, addresses.start, key=itemgetter(0))
        return self.rows[first : bisect_left(self.rows, addresses.stop, key=itemgetter(0))]

    @cached_property
    @reading("the header of a line table")
    def _files(self) -> dict[int, tuple[str, str, str]]:
        """The parts of each file's path.

        Every unit with a site is asked for these, and pyelftools needs 10 ms to read them.
        """
        unit, section = self._unit, self._dwarf.file.contents(".debug_line")
        offset = unit.number(unit.root, Attribute.STMT_LIST)
        if offset is None:
            return {}
        start, end, offset_size = unit_length(section, offset)
        (version,) = struct.unpack_from("<H", section, start)
        at = start + (4 if version >= 5 else 2)
        header_size = int.from_bytes(section[at : at + offset_size], "little")
        header = bytes(section[at + offset_size : end][:header_size])
        opcode_base_at = 5 if version >= 4 else 4
        at = opcode_base_at + header[opcode_base_at]
        if version >= 5:
            directory_rows, at = self._described_rows(header, at, offset_size)
            directories = [name for name, _ in directory_rows]
            files = dict(enumerate(self._described_rows(header, at, offset_size)[0]))
        else:
            directories, files = _plain_rows(header, at)
        root = unit.text(unit.root, Attribute.COMP_DIR) or ""
        # Directory 0 is the compiler's working directory itself.
        return {
            index: (root, directories[directory] if directory else "", name)
            for index, (name, directory) in files.items()
        }

    def _described_rows(
        self, header: bytes, at: int, offset_size: int
    ) -> tuple[list[tuple[str, int]], int]:
        """A DWARF 5 table of (name, directory), and the offset after it."""
        encoding = encoding_for(5, self._unit.address_size, offset_size)
        columns, column_count, at = [], header[at], at + 1
        for _ in range(column_count):
            content, at = uleb128(header, at)
            form, at = uleb128(header, at)
            columns.append((content, form))
        count, at = uleb128(header, at)
        if count > len(header):
            raise DamageError("a line table lists more files than it has room for")
        rows = []
        for _ in range(count):
            name, directory = "", 0
            for content, form in columns:
                if content == _LNCT_PATH:
                    name = self._unit.decode_text(form, header, at, encoding)
                elif content == _LNCT_DIRECTORY_INDEX:
                    directory = encoding.number(form, header, at)
                at = encoding.skip(form, header, at)
            rows.append((name, directory))
        return rows, at


def _plain_rows(header: bytes, at: int) -> tuple[list[str], dict[int, tuple[str, int]]]:
    """The directories, and each file's (name, directory), as they are before DWARF 5."""
    directories = [""]
    while header[at]:
        directories.append(string_at(header, at))
        at = header.index(0, at) + 1
    at += 1
    files: dict[int, tuple[str, int]] = {}
    while header[at]:
        name = string_at(header, at)
        directory, at = uleb128(header, header.index(0, at) + 1)
        _modified, at = uleb128(header, at)
        _size, at = uleb128(header, at)
        files[len(files) + 1] = (name, directory)
    return directories, files
