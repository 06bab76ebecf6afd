"""Finds the debug information that was split off a program."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from stapy.diagnostics import Reporter, StapyError
from stapy.elf.file import ElfFile, align, encode, string_at

_DEBUG_DIRECTORY = "usr/lib/debug"


class DebugFileSearch(NamedTuple):
    """The debug file that was found or, if none was, the candidates from other builds."""

    found: ElfFile | None
    of_other_builds: list[Path]


def find_debug_file(
    program: ElfFile, sysroot: Path | None, debug_paths: Iterable[Path], reporter: Reporter
) -> DebugFileSearch:
    """The file with the DWARF of `program`, which may be `program` itself."""
    roots = [sysroot, Path("/")] if sysroot else [Path("/")]
    search = DebugFileSearch(program, [])
    if not program.section(".debug_info"):
        search = _search(program, chain(debug_paths, _candidates(program, roots, reporter)))
    if search.found:
        search.found.reporter = reporter
        with search.found.decoding():
            _add_shared_part(search.found, roots, reporter)
            _add_other_units(search.found, program.path, roots, reporter)
    return search


def symbol_file(program: ElfFile, debug_file: ElfFile) -> ElfFile:
    """The file with the fullest symbol table. If it has no .symtab, .dynsym is all there is."""
    for file in (debug_file, program):
        if file.section(".symtab"):
            return file
    if program.section(".gnu_debugdata"):
        from stapy.elf.minidebuginfo import embedded_symbols

        return embedded_symbols(program)
    return program


def _search(program: ElfFile, paths: Iterable[Path]) -> DebugFileSearch:
    of_other_builds = []
    for path in paths:
        if not os.path.isfile(path) or path.samefile(program.path):
            continue
        candidate = ElfFile(path)
        with candidate.decoding():
            if not _is_same_build(program, candidate):
                of_other_builds.append(path)
            elif candidate.section(".debug_info"):
                return DebugFileSearch(candidate, [])
    return DebugFileSearch(None, of_other_builds)


def _candidates(program: ElfFile, roots: list[Path], reporter: Reporter) -> Iterator[Path]:
    yield from _by_build_id(program.build_id, roots)
    if link := _debug_link(program):
        name = Path(link[0]).name
        for directory in dict.fromkeys((program.path.parent, program.path.resolve().parent)):
            yield directory / name
            yield directory / ".debug" / name
            for root in roots:
                if directory.is_relative_to(root):
                    yield root / _DEBUG_DIRECTORY / directory.relative_to(root) / name
    yield from _from_servers(program.build_id, reporter)


def _by_build_id(build_id: bytes | None, roots: list[Path]) -> Iterator[Path]:
    if digits := (build_id or b"").hex():
        for root in roots:
            yield root / _DEBUG_DIRECTORY / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


def _from_servers(build_id: bytes | None, reporter: Reporter) -> Iterator[Path]:
    if build_id and os.environ.get("DEBUGINFOD_URLS"):
        from stapy.debuginfo.debuginfod import fetch_debug_file

        yield from filter(None, [fetch_debug_file(build_id, reporter)])


def _add_other_units(file: ElfFile, program: Path, roots: list[Path], reporter: Reporter) -> None:
    """Those of -gsplit-dwarf and of -fdebug-types-section join the rest."""
    if file.section(".debug_addr") and any(True for _ in file.search(".debug_str", [b".dwo\0"])):
        from stapy.debuginfo.dwarf.split import join_split_units

        join_split_units(file, program, roots, reporter)
    if types := file.contents(".debug_types"):
        file.replace_contents(".debug_info", b"".join([file.contents(".debug_info"), types]))


def _add_shared_part(debug_file: ElfFile, roots: list[Path], reporter: Reporter) -> None:
    """dwz moves what several programs have in common into one more file."""
    if link := bytes(debug_file.contents(".gnu_debugaltlink")):
        name, build_id = Path(string_at(link, 0)), link.partition(b"\0")[2]
    elif link := bytes(debug_file.contents(".debug_sup")):
        name, build_id = Path(string_at(link, 3)), link[3:].partition(b"\0")[2][1:]
    else:
        return None
    if name.is_absolute():
        named = [root / name.relative_to("/") for root in roots]
    else:
        named = [debug_file.path.resolve().parent / name, debug_file.path.parent / name]
    fault = "is missing"
    for path in chain(named, _by_build_id(build_id, roots), _from_servers(build_id, reporter)):
        if not os.path.isfile(path):
            continue
        shared = ElfFile(path)
        with shared.decoding():
            identity = shared.build_id or bytes(shared.contents(".debug_sup"))[5:]
        if identity == build_id:
            from stapy.debuginfo.dwarf.dwz import merge

            return merge(debug_file, shared)
        fault = "is from another build"
    raise StapyError(
        "missing-dwz-file",
        f"part of the debug information of {debug_file.path} is in {name}, which {fault}",
        hint="install the whole -dbgsym package, or copy that file too",
    )


def _debug_link(program: ElfFile) -> tuple[str, int] | None:
    """The name and the checksum of the debug file."""
    link = bytes(program.contents(".gnu_debuglink"))
    if not link:
        return None
    name = string_at(link, 0)
    at = align(len(encode(name)) + 1, 4)
    return name, int.from_bytes(link[at : at + 4], "little")


def _is_same_build(program: ElfFile, candidate: ElfFile) -> bool:
    if program.build_id:
        return program.build_id == candidate.build_id
    link = _debug_link(program)
    return link is not None and link[1] == candidate.checksum()
