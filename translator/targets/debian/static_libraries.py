"""Debian's static libraries for an architecture, which runners and BPF executables link with."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.diagnostics import Reporter
from stapy.support.paths import targets_directory

# One suite serves every target: a later one's archives need a later C library to link with.
_SUITE = "bookworm"


class Libraries(NamedTuple):
    """A set of static libraries: their Debian packages, and the files to keep from those."""

    name: str
    packages: tuple[str, ...]
    archives: tuple[str, ...]
    headers: str
    """The directory under /usr that is kept."""

    def fetched(self, architecture: Architecture, reporter: Reporter) -> Path:
        """A directory with the archives and the headers, which is fetched on first use."""
        root = targets_directory() / f"{self.name}-{architecture.debian_name}"
        if not root.exists():
            self._fetch(architecture, root, reporter)
        return root

    def _fetch(self, architecture: Architecture, root: Path, reporter: Reporter) -> None:
        import shutil

        from stapy.targets.debian import apt
        from stapy.targets.debian.fetch import exclusively

        with exclusively(root, reporter) as scratch:
            if root.exists():
                return
            index = apt.Index(_SUITE, architecture.debian_name, scratch, reporter)
            unpacked, staged = scratch / "unpacked", scratch / "root"
            for name in self.packages:
                apt.unpack(apt.download(index[name], scratch, reporter), unpacked)
            headers = unpacked / "usr" / self.headers
            shutil.copytree(headers, staged / self.headers, dirs_exist_ok=True)
            for name in self.archives:
                shutil.copy(unpacked / "usr/lib" / architecture.triplet / name, staged)
            staged.rename(root)
