"""The translator's unwind tables, against what binutils reads from the same files."""

import re
import subprocess
from bisect import bisect_right
from pathlib import Path

import pytest

from harness.running import AMD64, ARM64, ARMV7, Recorder
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.processors.unwind_rules import (
    CFA,
    SIGNAL_FRAME,
    only_at_calls,
    stored_at,
    value_of,
)
from stapy.debuginfo.unwind.exidx import indexed_functions
from stapy.debuginfo.unwind.table import unwind_table
from stapy.elf.file import ElfFile
from stapy.targets.kernel.vdso import find_vdso
from stapy.targets.select import select_target


class Library:
    def __init__(self, target_name, path=None):
        target = select_target(Recorder(), name=target_name)
        self.architecture = target.user_architecture
        self.prefix = target.user_cross_compile
        self.path = path or Path(self.tool("gcc", "-print-file-name=libc.so.6").strip())
        self.rows = unwind_table(Binary(ElfFile(self.path), self.architecture, Recorder())).rows
        self._starts = [start for start, _ in self.rows]

    def tool(self, name, *arguments):
        return subprocess.check_output([self.prefix + name, *arguments], text=True)

    def rule_at(self, address):
        return self.rows[bisect_right(self._starts, address) - 1][1]


@pytest.mark.parametrize("target", [AMD64, ARM64])
def test_every_row_of_the_c_library(target):
    library = Library(target)
    numbers = {name: number for number, name in enumerate(library.architecture.dwarf_registers)}
    frame_pointer = "rbp" if target == AMD64 else "x29"
    compared = 0
    for description in library.tool("readelf", "-wNF", library.path).split("\n\n"):
        heading, *lines = description.strip().splitlines() or [""]
        if " FDE " not in heading or not lines:
            continue
        end = int(heading.rpartition("..")[2], 16)
        for line in lines[1:]:
            row = dict(zip(lines[0].split(), re.sub(r" \(\w+\)", "", line).split(), strict=True))
            address, cfa = int(row["LOC"], 16), re.fullmatch(r"(\w+)\+(\d+)", row["CFA"])
            if not cfa or address >= end or row.get("ra", "u")[0] != "c" or {"sp", "rsp"} & {*row}:
                continue
            rule = library.rule_at(address)
            assert rule.cfa == value_of(numbers[cfa[1]], int(cfa[2])), line
            assert rule.return_address == stored_at(CFA, int(row["ra"][1:])), line
            if (saved := row.get(frame_pointer, "u"))[0] == "c":
                assert rule.first_kept == stored_at(CFA, int(saved[1:])), line
            elif saved == "u":
                assert rule.first_kept == value_of(numbers[frame_pointer]), line
            compared += 1
    assert compared > 5000


def test_every_entry_of_the_exception_index():
    library = Library(ARMV7)
    rules = {start: rows[0][1] for start, _, rows in indexed_functions(ElfFile(library.path))}
    compared = 0
    for entry in library.tool("readelf", "-u", library.path).split("\n\n"):
        start = re.search(r"(?m)^0x(\w+)", entry)
        if not start or re.search(r"cantunwind|vsp = r|Personality|r13|r15|Refuse", entry):
            continue
        size, return_address = 0, value_of(14)
        for step, popped in re.findall(r"vsp = vsp ([+-] \d+)|pop \{(.*)\}", entry):
            size += int(step.replace(" ", "") or 0)
            if doubles := re.fullmatch(r"D(\d+)(?:-D(\d+))?", popped):
                size += 8 * (int(doubles[2] or doubles[1]) - int(doubles[1]) + 1)
                continue
            for register in filter(None, popped.split(", ")):
                return_address = stored_at(13, size) if register == "r14" else return_address
                size += 4
        rule = rules[int(start[1], 16) & ~1]
        expected = only_at_calls(rule._replace(cfa=value_of(13, size)))
        assert rule == expected._replace(return_address=return_address), entry
        compared += 1
    assert compared > 300


def test_the_vdso_of_arm64_is_where_signal_handlers_return():
    library = Library(ARM64, find_vdso(select_target(Recorder(), name=ARM64)))
    symbols = library.tool("nm", "-D", library.path)
    address = int(re.search(r"(\w+) . __kernel_rt_sigreturn", symbols)[1], 16)
    assert library.rule_at(address - 1).return_address == SIGNAL_FRAME
