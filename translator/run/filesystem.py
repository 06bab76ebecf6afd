"""A guest's files, and the cpio archives that carry them there."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from stapy.diagnostics import StapyError
from stapy.targets.shared_libraries import LibraryFinder, Placement
from stapy.targets.target import Target

MAX_BYTES = 1 << 30

_ROOT = Path("/")
_DIRECTORY = stat.S_IFDIR | 0o755
_LINK = stat.S_IFLNK | 0o777
# One directory of programs and one of libraries serve the layout of any host or sysroot.
_MERGED = {
    "/bin": "/usr/bin",
    "/sbin": "/usr/sbin",
    "/lib": "/usr/lib",
    "/lib64": "/usr/lib",
    "/usr/lib64": "/usr/lib",
}


class Entry(NamedTuple):
    """A member of a cpio archive. The `content` of a link is its destination."""

    path: Path
    mode: int
    content: bytes = b""


class GuestFiles:
    """Knows what a guest has been given, so that only what is new or changed is sent."""

    def __init__(self, target: Target) -> None:
        self._sysroot = target.sysroot
        self._libraries = LibraryFinder(target)
        self._directories = {_ROOT}
        self._links: dict[Path, Path] = {}
        self._versions: dict[Path, tuple[int, ...]] = {}
        self._unsent: list[Entry] = []

        for name, destination in _MERGED.items():
            self._add_directory(Path(destination))
            self._add_link(Path(name), Path(destination))
        for name in ("/dev", "/proc", "/sys", "/root", "/run"):
            self._add_directory(Path(name))
        for name in ("/tmp", "/var/tmp"):
            self._add_directory(Path(name))
            self._unsent.append(Entry(Path(name), stat.S_IFDIR | 0o1777))
        self.add_content(
            "/etc/passwd", b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"
        )
        self.add_content("/etc/group", b"root:x:0:\nnogroup:x:65534:\n")

    def add_content(self, name: str, content: bytes, permissions: int = 0o644) -> None:
        self._unsent.append(Entry(self._place(Path(name)), stat.S_IFREG | permissions, content))

    def add_host_files(self, paths: Iterable[Path]) -> None:
        """Adds each file at its path on the host, with its libraries; a directory's files too."""
        files = [file for path in paths for file in self._files_in(Path(path).absolute())]
        placements = [Placement(self._libraries.real_path(file), (file,)) for file in files]
        for file in files:
            placements += self._libraries.needs(file, files)
        for placement in placements:
            self._add(placement)

    def take_unsent(self) -> list[Entry]:
        """Returns the entries that were added since the last call."""
        entries, self._unsent = self._unsent, []
        return entries

    def _files_in(self, path: Path) -> Iterator[Path]:
        source = self._libraries.real_path(path)
        if source.parts[1:2] in (("proc",), ("sys",)):
            raise _unusable(path, "the guest has its own /proc and /sys")
        try:
            mode = source.stat().st_mode
            names = sorted(os.listdir(source)) if stat.S_ISDIR(mode) else []
        except OSError as error:
            raise _unusable(path, error.strerror) from None
        if stat.S_ISREG(mode):
            yield path
        elif stat.S_ISDIR(mode):
            self._add_directory(path)
        else:
            raise _unusable(path, "it is neither a regular file nor a directory")
        for child in (path / name for name in names):
            # Links to directories may form a cycle.
            is_directory = os.path.isdir(child) and not os.path.islink(child)
            if is_directory or os.path.isfile(self._libraries.real_path(child)):
                yield from self._files_in(child)

    def _add(self, placement: Placement) -> None:
        source = placement.source
        place = self._place(source)
        try:
            status = source.stat()
            version = (status.st_ino, status.st_size, status.st_ctime_ns)
            if self._versions.get(place) != version:
                if status.st_size + sum(len(each.content) for each in self._unsent) > MAX_BYTES:
                    raise _unusable(source, "a guest takes at most 1 GB of files at a time")
                self._unsent.append(Entry(place, status.st_mode, source.read_bytes()))
                self._versions[place] = version
                self._links.pop(place, None)
        except OSError as error:
            raise _unusable(source, error.strerror) from None

        names = [*placement.names]
        if self._sysroot:
            inside = [name for name in (source, *names) if name.is_relative_to(self._sysroot)]
            names += [_ROOT / name.relative_to(self._sysroot) for name in inside]
        for link in map(self._place, names):
            if link not in self._versions and self._links.get(link) != place:
                self._add_link(link, place)

    def _place(self, path: Path) -> Path:
        """Where the guest's kernel will find `path`, once the directories on the way are made."""
        return self._add_directory(path.parent) / path.name

    def _add_directory(self, path: Path) -> Path:
        directory = _ROOT
        for part in path.parts[1:]:
            directory = directory.parent if part == ".." else directory / part
            directory = self._links.get(directory, directory)
            if directory not in self._directories:
                self._directories.add(directory)
                self._unsent.append(Entry(directory, _DIRECTORY))
        return directory

    def _add_link(self, path: Path, destination: Path) -> None:
        self._links[path] = destination
        self._unsent.append(Entry(path, _LINK, bytes(destination)))


def cpio_archive(entries: Iterable[Entry]) -> bytes:
    """Packs `entries` in the `newc` format, which the kernel unpacks as an initramfs."""
    archive = bytearray()
    for inode, (path, mode, content) in enumerate([*entries, Entry(Path("/TRAILER!!!"), 0)], 1):
        name = bytes(path)[1:] + b"\0"
        fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0)
        for part in (b"070701" + b"%08x" * 13 % fields + name, content):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)


def _unusable(path: Path, reason: str | None) -> StapyError:
    return StapyError(
        "unusable-guest-file",
        f"cannot copy {path} into the guest: {reason}",
        hint="name a readable file, by its path on this machine",
    )
