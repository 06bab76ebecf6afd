"""Runs runtime/scanner/, which reads a kernel's worth of DWARF a hundred times faster than Python.

It is compiled for this machine on first use. Without a compiler, lookups only take longer.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern, source_path
from stapy.diagnostics import Reporter, StapyError
from stapy.elf.file import ElfFile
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
_SIZE_WORTH_A_PROGRESS_BAR = 1 << 24
_DEFINITIONS_KEPT = 1 << 14


def scan(
    file: ElfFile,
    pattern: FunctionPattern,
    reporter: Reporter,
    read_unit: Callable[[int], Iterable[FunctionInstance]],
) -> list[FunctionInstance] | None:
    """Returns the instances that match by name and file, or None if the scanner cannot be used.

    `read_unit` is given the units that the scanner declines.
    """
    places = _places_of_sections(file)
    if places is None or (scanner := _built(reporter)) is None:
        return None
    # The scanner only narrows: its globs are not quite Python's, and it does not tidy paths.
    glob = re.sub(r"(?s)\[.*", "*", pattern.name)
    ending = re.split(r"[]*?/]", pattern.file)[-1]
    command = [scanner, file.path, glob, ending, *map(str, places)]
    try:
        with accounted_for():
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    except OSError:
        return None
    with process:
        assert process.stdout
        copies: list[FunctionInstance] = []
        size = places[1]
        for unit, found in _units(process.stdout, pattern):
            copies += read_unit(unit) if found is None else found
            if size >= _SIZE_WORTH_A_PROGRESS_BAR and len(copies) > _DEFINITIONS_KEPT:
                reporter.progress(f"reading the debug information of {file.path.name}", unit, size)
    return None if process.returncode else copies


def _places_of_sections(file: ElfFile) -> list[int] | None:
    """The offset and size of each. They must be usable as they are stored."""
    if len(file.contents(".debug_info")) < LARGE_DEBUG_INFO:
        return None
    places = []
    for name in _SECTIONS:
        section = file.section(f".debug_{name}")
        if section and file.contents(f".debug_{name}").obj is not file.stored_bytes(section).obj:
            return None
        places += [section.offset, section.size] if section else [0, 0]
    return places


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
