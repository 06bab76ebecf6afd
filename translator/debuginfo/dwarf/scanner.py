"""Runs runtime/scanner/, which reads a kernel's worth of DWARF a hundred times faster than Python.

It is compiled for this machine on first use. Without a compiler, lookups only take longer.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern, source_path
from stapy.diagnostics import Reporter, StapyError
from stapy.elf.file import ElfFile
from stapy.support.damage import DamageError
from stapy.support.input_recorder import accounted_for
from stapy.support.paths import RUNTIME

# With less DWARF than this, Python is done before the scanner could be compiled.
LARGE_DEBUG_INFO = 1 << 21
_SECTIONS = (
    "info",
    "abbrev",
    "str",
    "line",
    "line_str",
    "str_offsets",
    "addr",
    "ranges",
    "rnglists",
)
_SECONDS_WORTH_A_PROGRESS_BAR = 1
_DEFINITIONS_KEPT = 1 << 14


def can_scan(file: ElfFile) -> bool:
    """Whether its DWARF is large, and is whole in one file."""
    return len(file.contents(".debug_info")) >= LARGE_DEBUG_INFO and bool(
        file.place_of(".debug_info")
    )


def scan(
    file: ElfFile,
    pattern: FunctionPattern,
    words: Collection[int],
    reporter: Reporter,
    read_unit: Callable[[int], Iterable[FunctionInstance]],
) -> list[FunctionInstance] | None:
    """Returns the instances that match by name and file, or None if the scanner cannot be used.

    If there are `words`, only units with one of them in their bytes are read. `read_unit` is
    given the units that the scanner declines.
    """
    # The scanner only narrows: its globs are not quite Python's, and it does not tidy paths.
    glob = re.sub(r"(?s)\[.*", "*", pattern.name)
    ending = re.split(r"[]*?/]", pattern.file)[-1]
    if not (process := _start(file, words, reporter, "functions", glob, ending)):
        return None
    with process:
        assert process.stdout
        copies: list[FunctionInstance] = []
        size, started = len(file.contents(".debug_info")), time.monotonic()
        for unit, found in _units(process.stdout, pattern):
            copies += read_unit(unit) if found is None else found
            if time.monotonic() - started > _SECONDS_WORTH_A_PROGRESS_BAR:
                reporter.progress(f"reading the debug information of {file.path.name}", unit, size)
    return None if process.returncode else copies


def defining_units(
    file: ElfFile, name: str, is_nested: bool, words: Collection[int], reporter: Reporter
) -> Iterator[tuple[int, list[int] | None]] | None:
    """Each unit that defines something of that name, other than a function, with its entries.

    They are None for a unit that the scanner declines, and the result is if it cannot be used.
    """
    process = _start(file, words, reporter, "nested" if is_nested else "outer", name, "")

    def units(process: subprocess.Popen[bytes]) -> Iterator[tuple[int, list[int] | None]]:
        with process:
            assert process.stdout
            declared: dict[int, bytes] = {}
            for first, second in map(bytes.split, process.stdout):
                if first not in b"=?":
                    declared[int(first)] = second
                    continue
                if first == b"?" or b"0" in declared.values():
                    yield int(second), None if first == b"?" else list(declared)
                declared.clear()
        if process.returncode:
            raise DamageError("part of its debug information cannot be read")

    return units(process) if process else None


def _start(
    file: ElfFile, words: Collection[int], reporter: Reporter, *question: str
) -> subprocess.Popen[bytes] | None:
    if not can_scan(file) or (scanner := _built(reporter)) is None:
        return None
    with ExitStack() as opened, suppress(OSError), accounted_for():

        def holder_of(contents: bytes | memoryview) -> int:
            copy = opened.enter_context(open(os.memfd_create("stapy"), "wb"))
            copy.write(contents)
            copy.seek(0)
            return copy.fileno()

        places = []
        for name in (f".debug_{each}" for each in _SECTIONS):
            contents, place = file.contents(name), file.place_of(name)
            holder = opened.enter_context(place[0].open("rb")).fileno() if place else None
            places.append((holder or holder_of(contents), place[1] if place else 0, len(contents)))
        return subprocess.Popen(
            [scanner, *question, *(str(number) for place in places for number in place)],
            stdin=holder_of(array("I", sorted(words)).tobytes()),
            stdout=subprocess.PIPE,
            pass_fds=[place[0] for place in places],
        )
    return None


def _built(reporter: Reporter) -> Path | None:
    from stapy.build.programs import build_program
    from stapy.targets.select import select_target

    try:
        sources = sorted((RUNTIME / "scanner").glob("*.c"))
        return build_program(select_target(reporter), "scanner", sources, reporter, static=False)
    except StapyError as error:
        reporter.detail(f"reading debug information the slow way: {error.diagnostic.message}")
        return None


def _units(
    lines: Iterable[bytes], pattern: FunctionPattern
) -> Iterator[tuple[int, list[FunctionInstance] | None]]:
    @lru_cache(_DEFINITIONS_KEPT)
    def define(text: bytes) -> tuple[str, str, int, bool] | None:
        name, line, is_external, *parts = os.fsdecode(text).removesuffix("\n").split("\t")
        path = source_path(*parts) if parts[-1] else ""
        if pattern.matches_name(name) and pattern.matches_file(path):
            return sys.intern(name), sys.intern(path), int(line), is_external == "1"
        return None

    copies: list[FunctionInstance] = []
    frame = 0
    for line in lines:
        if line[0] in b"=?":
            yield int(line[2:]), copies if line.startswith(b"=") else None
            copies = []
            continue
        address_text, entry_text, frame_text, view, rest = line.split(b"\t", 4)
        if definition := define(rest):
            name, path, number, is_external = definition
            address, entry = int(address_text), int(entry_text) or None
            # The copies in one frame share this number, which spares megabytes.
            frame = frame if frame == int(frame_text) else int(frame_text)
            place = (name, address, address, entry != frame, "", False, 0, path, number)
            copies.append(
                FunctionInstance(
                    *place, entry, frame, is_external, None if view == b"-1" else int(view)
                )
            )
