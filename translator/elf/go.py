"""The table of functions that Go's runtime reads, and that no stripping removes."""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from stapy.elf.file import ElfFile, rows_of, string_at
from stapy.support.damage import reading

# By the table's first word, for Go 1.18 and for Go 1.20: where a function's record has its flags.
_FLAGS_AT = {0xFFFFFFF0: 37, 0xFFFFFFF1: 41}
_IS_OUTERMOST, _IS_ASSEMBLY = 1, 4


class GoFunction(NamedTuple):
    """A function of Go code. Its size includes the padding after it."""

    name: str
    address: int
    size: int
    flags: int

    @property
    def is_outermost(self) -> bool:
        return bool(self.flags & _IS_OUTERMOST)

    @property
    def is_assembly(self) -> bool:
        return bool(self.flags & _IS_ASSEMBLY)


def is_go(file: ElfFile) -> bool:
    """Whether the Go toolchain built a file, by its sections."""
    return bool(file.section(".go.buildinfo") or file.section(".gopclntab"))


class GoTable:
    """It is empty for any other file, and for one from before Go 1.18."""

    def __init__(self, file: ElfFile) -> None:
        self._file = file

    @cached_property
    @reading("its table of Go functions")
    def functions(self) -> list[GoFunction]:
        """In order of address."""
        file = self._file
        table = bytes(file.contents(".gopclntab") or file.contents(".data.rel.ro.gopclntab"))
        flags_at, text = _FLAGS_AT.get(int.from_bytes(table[:4], "little")), file.section(".text")
        if not flags_at or not text:
            return []
        words = struct.unpack_from(f"<8{'I' if file.word_size == 4 else 'Q'}", table, 8)
        count, _, base, names, *_, index = words
        rows = list(rows_of("<II", table[index : index + 8 * (count + 1)]))
        return [
            GoFunction(
                string_at(table, names + struct.unpack_from("<i", table, index + record + 4)[0]),
                (base or text.address) + start,
                end - start,
                table[index + record + flags_at],
            )
            for (start, record), (end, _) in pairwise(rows)
        ]

    @cached_property
    def code(self) -> range:
        """Any C code of the program lies outside this."""
        functions = self.functions
        return range(functions[0].address, sum(functions[-1][1:3])) if functions else range(0)

    @cached_property
    def version(self) -> int:
        """The N of go1.N, or 0."""
        found = re.search(rb"go1\.(\d+)", self._file.contents(".go.buildinfo"))
        return int(found[1]) if found else 0

    def is_compiled(self, address: int) -> bool:
        """Whether the code there is Go, and so neither assembly nor C."""
        if address not in self.code:
            return False
        count = bisect_right(self.functions, address, key=lambda function: function.address)
        return not self.functions[count - 1].is_assembly
