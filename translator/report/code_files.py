"""Finds on this machine the files that the processes of a profile had mapped."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from stapy.arch.architectures import ARCHITECTURES
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.debuginfod import fetch_executable
from stapy.debuginfo.unwind.lookup import ImageLookup
from stapy.diagnostics import Reporter, StapyError
from stapy.elf.file import ElfFile
from stapy.probes.binaries import find_program
from stapy.report.address_spaces import MappedFile
from stapy.targets.board.lazy_sysroot import mirror_at
from stapy.targets.kernel.vdso import find_vdso
from stapy.targets.target import Target

_MOST_ROOTS_TRIED = 4


class CodeFiles:
    """A file counts only if it has the build-id that was recorded or, without one, the size."""

    def __init__(
        self, target: Callable[[], Target], named: Sequence[str | Path], reporter: Reporter
    ) -> None:
        """`named` are files and directories to search. `target` is called only if one is wanted."""
        self._open_target, self._named, self._reporter = target, named, reporter
        self._opened: dict[MappedFile, ImageLookup | None] = {}

    def open(self, wanted: MappedFile, users: Iterable[int]) -> ImageLookup | None:
        """`users` are the processes that have mapped it, whose roots may be a container's."""
        if wanted not in self._opened:
            found = (self._open(path, wanted) for path in self._candidates(wanted, users))
            self._opened[wanted] = next(filter(None, found), None)
        return self._opened[wanted]

    @cached_property
    def _target(self) -> Target:
        return self._open_target()

    def _candidates(self, wanted: MappedFile, users: Iterable[int]) -> Iterator[Path]:
        target, path = self._target, wanted.path
        if path == "[vdso]":
            yield from filter(None, [find_vdso(target)])
            return
        paths = [path]
        if target.is_this_machine or mirror_at(target.sysroot):
            paths += (f"/proc/{pid}/root{path}" for pid in islice(users, _MOST_ROOTS_TRIED))
        for name in paths if wanted.size else ():
            with suppress(StapyError):
                yield find_program(name, target.sysroot, follows_scripts=False)[1]
        yield Path(path)
        yield from self._by_name.get(os.path.basename(path), ())
        if target.machine and os.path.basename(path) == "busybox":
            yield target.machine.busybox
        if wanted.build_id:
            yield from filter(
                None, [fetch_executable(bytes.fromhex(wanted.build_id), self._reporter)]
            )

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """A container has its files at other paths than the host has."""
        sysroot = self._target.sysroot
        found = defaultdict(list)
        for place in map(Path, [*self._named, *([sysroot] if sysroot else [])]):
            for each in place, place.resolve():
                found[each.name].append(each)
            for directory, _, names in os.walk(place) if place != Path("/") else ():
                for name in names:
                    found[name].append(Path(directory, name))
        return found

    def _open(self, path: Path, wanted: MappedFile) -> ImageLookup | None:
        with suppress(StapyError):
            file = ElfFile(path)
            with file.decoding():
                build_id = (file.loaded_build_id or b"").hex()
            is_same = build_id == wanted.build_id and (build_id or file.size == wanted.size)
            for machine in ARCHITECTURES if is_same or wanted.path == "[vdso]" else ():
                if (machine.elf_machine, machine.word_size) == (file.machine, file.word_size):
                    sysroot = self._target.sysroot
                    return ImageLookup(Binary(file, machine, self._reporter, sysroot=sysroot))
        return None
