"""The interpreter and the shared libraries that a program needs, found as its loader would."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.arch.architectures import ARCHITECTURES
from stapy.diagnostics import StapyError
from stapy.elf.dynamic import Dependencies, dependencies
from stapy.elf.file import ElfFile
from stapy.elf.header import HEADER_SIZE, Header, read_header
from stapy.support.damage import DamageError
from stapy.targets.board.lazy_sysroot import mirror_at
from stapy.targets.target import Target

_MAX_LINKS = 40
_EM_386 = 3
# Its loader answers for all of these itself.
_PART_OF_MUSL = re.compile(r"lib(?:c|pthread|rt|m|dl|util|xnet)\.")


class Placement(NamedTuple):
    """A file to copy into a guest, and the paths that it must have there."""

    source: Path
    """A file on the host."""
    names: tuple[Path, ...]
    """Where the guest will look for it."""


class _Binary(NamedTuple):
    architecture: Architecture | None
    header: Header
    needs: Dependencies

    @property
    def is_static_i386(self) -> bool:
        return self.header.machine == _EM_386 and not self.needs.interpreter


class LibraryFinder:
    """Finds what a target's programs load, in the sysroot, the toolchain and the host."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._system_directories: dict[str, list[Path]] = {}

    def needs(self, file: Path, companions: Iterable[Path]) -> Iterator[Placement]:
        """Yields the interpreter and each library that `file` needs, directly or not.

        A library may also be among `companions`, the other files for the guest.
        """
        source = self.real_path(file)
        if not (binary := _read_binary(source)):
            return
        if binary.is_static_i386 and "CONFIG_IA32_EMULATION" in self._target.kernel.config:
            return
        architecture = self._runnable_architecture(file, binary)
        if binary.needs.interpreter:
            yield self._interpreter(Path(binary.needs.interpreter), architecture, file)
        loaded = {os.path.basename(binary.needs.interpreter)}
        is_musl = "/ld-musl-" in binary.needs.interpreter
        queue: list[tuple[Path, _Binary, list[Path]]] = [(source, binary, [])]
        for path, binary, inherited in queue:
            rpath = _expand(binary.needs.rpath, path) + inherited
            directories = _expand(binary.needs.runpath, path) or rpath
            for name in binary.needs.needed:
                if name not in loaded and not (is_musl and _PART_OF_MUSL.match(name)):
                    loaded.add(name)
                    places = self._library_places(name, directories, architecture, companions)
                    found, library = self._first(places, architecture, name, path)
                    yield found
                    queue.append((found.names[0], library, rpath))

    def real_path(self, path: Path) -> Path:
        """`path` without links. In the sysroot, an absolute link leads into the sysroot."""
        root = self._target.sysroot
        if not root or not path.is_relative_to(root):
            return Path(os.path.realpath(path))
        resolved, pending, links = root, list(path.relative_to(root).parts), 0
        while pending and links < _MAX_LINKS:
            part = pending.pop(0)
            if part == "/":
                resolved = root
            elif part == "..":
                resolved = root if resolved == root else resolved.parent
            elif os.path.islink(resolved / part):
                pending[:0] = (resolved / part).readlink().parts
                links += 1
            else:
                resolved /= part
        return resolved

    def _runnable_architecture(self, file: Path, binary: _Binary) -> Architecture:
        target, architecture = self._target, binary.architecture
        is_compatible = architecture is target.architecture.compat
        if architecture and (
            architecture is target.architecture
            or (is_compatible and "CONFIG_COMPAT" in target.kernel.config)
        ):
            return architecture
        other = "a big-endian processor" if binary.header.is_big_endian else "another processor"
        raise StapyError(
            "wrong-architecture",
            f"{file} is built for {architecture.name if architecture else other}, "
            f"but {target.name} runs {target.user_architecture.name} programs",
            hint=f"build it with {target.user_cross_compile}gcc, or choose another --target",
        )

    def _interpreter(self, path: Path, architecture: Architecture, user: Path) -> Placement:
        def places() -> Iterator[Placement]:
            yield from self._in_sysroot([path])
            for directory in (*self._system(architecture), path.parent):
                yield Placement(directory / path.name, (path,))

        return self._first(places(), architecture, str(path), user)[0]

    def _library_places(
        self,
        name: str,
        directories: list[Path],
        architecture: Architecture,
        companions: Iterable[Path],
    ) -> Iterator[Placement]:
        named = [Path(name).absolute()] if "/" in name else [place / name for place in directories]
        for path in named:
            yield from self._in_sysroot([path])
            yield Placement(path, (path,))
        if "/" in name:
            return
        # Debian's loaders search the first of these, and other loaders the second.
        standard = (Path("/lib", architecture.triplet, name), Path("/lib", name))
        for library in ("lib", "usr/lib", "lib64", "usr/lib64", "usr/local/lib"):
            paths = [Path("/", library, architecture.triplet, name), Path("/", library, name)]
            for source, names in self._in_sysroot(paths):
                yield Placement(source, names + standard)
        for path in companions:
            if path.name == name:
                yield Placement(path, (path, *standard))
        for directory in self._system(architecture):
            yield Placement(directory / name, (directory / name, *standard))

    def _in_sysroot(self, paths: list[Path]) -> Iterator[Placement]:
        if sysroot := self._target.sysroot:
            for path in paths:
                if mirror := mirror_at(sysroot):
                    mirror.fetch(str(path))
                yield Placement(sysroot / path.relative_to(path.anchor), (path,))

    def _first(
        self, places: Iterable[Placement], architecture: Architecture, name: str, user: Path
    ) -> tuple[Placement, _Binary]:
        for place in places:
            source = self.real_path(place.source)
            binary = _read_binary(source)
            if binary and binary.architecture is architecture:
                return place._replace(source=source), binary
        raise StapyError(
            "missing-library",
            f"{user} needs {name}, and no copy of that for {architecture.name} was found",
            hint="give the target's files with --sysroot or the library with --vm-file, "
            "or link the program statically",
        )

    def _system(self, architecture: Architecture) -> list[Path]:
        """Where the toolchain keeps libraries, and then where the host does."""
        if architecture.name not in self._system_directories:
            prefix = {
                self._target.architecture.name: self._target.cross_compile,
                self._target.user_architecture.name: self._target.user_cross_compile,
            }.get(architecture.name, f"{architecture.triplet}-")
            searched = _output_of(f"{prefix}gcc", "-print-search-dirs").partition("libraries: =")[2]
            cached = re.findall(r"=> (/.*)/", _output_of("/sbin/ldconfig", "-p"))
            found = dict.fromkeys([*filter(None, searched.strip().split(":")), *cached])
            self._system_directories[architecture.name] = [Path(each).resolve() for each in found]
        return self._system_directories[architecture.name]


def _output_of(*command: str) -> str:
    try:
        environment = {**os.environ, "LC_ALL": "C"}
        return os.fsdecode(subprocess.run(command, capture_output=True, env=environment).stdout)
    except OSError:
        return ""


def _expand(search_path: Iterable[str], owner: Path) -> list[Path]:
    return [
        Path(re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: str(owner.parent), entry)).absolute()
        for entry in search_path
    ]


def _read_binary(path: Path) -> _Binary | None:
    """None for anything but a sound program or shared library."""
    if not os.path.isfile(path):
        return None
    try:
        with path.open("rb") as file:
            header = read_header(file.read(HEADER_SIZE))
        if not header.is_program:
            return None
        if header.is_big_endian:
            return _Binary(None, header, Dependencies())
        known = {(each.elf_machine, each.word_size): each for each in ARCHITECTURES}
        architecture = known.get((header.machine, header.word_size))
        return _Binary(architecture, header, dependencies(ElfFile(path)))
    except (OSError, DamageError, StapyError):
        return None
