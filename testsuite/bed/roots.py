"""Debian 12's packages, unpacked into the cache. Nothing is installed."""

import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from harness.running import Recorder
from stapy.diagnostics import StapyError
from stapy.support.paths import cache_directory
from stapy.targets.debian import apt
from stapy.targets.debian.fetch import exclusively

DEBUG_FILES = Path("usr/lib/debug")
_UNWANTED = ("usr/share/doc", "usr/share/locale", "usr/share/man")


def debian_root(architecture, packages, debug_packages=()):
    """A directory with these packages, the libraries that they need, and their debug files."""
    directory = cache_directory() / "test-programs"
    checksum = zlib.crc32(repr((*packages, "", *debug_packages)).encode())
    root = directory / f"{packages[0]}-{architecture}-{checksum:08x}"
    with exclusively(root, Recorder()) as scratch:
        if root.exists():
            return root
        index = apt.Index("bookworm", architecture, scratch, Recorder())

        def unpack(wanted, destination):
            shutil.rmtree(destination, ignore_errors=True)
            for package in wanted:
                apt.unpack(apt.download(package, scratch, Recorder()), destination)

        unpack(_with_libraries(index, packages), scratch / "root")
        if debug_packages:
            # Some of these also hold a second build of the program.
            unpack([index[name] for name in debug_packages], scratch / "debug")
            source, destination = (scratch / name / DEBUG_FILES for name in ("debug", "root"))
            shutil.copytree(
                source, destination, symlinks=True, copy_function=os.rename, dirs_exist_ok=True
            )
        for unwanted in _UNWANTED:
            shutil.rmtree(scratch / "root" / unwanted, ignore_errors=True)
        (scratch / "root").rename(root)
    return root


def _with_libraries(index, names):
    found = {name: index[name] for name in names}
    pending = list(found.values())
    while pending:
        for name in pending.pop().depends:
            if name.startswith(("lib", "zlib")) and not name.endswith("-dev") and name not in found:
                with suppress(StapyError):  # A virtual package is not in the index.
                    found[name] = index[name]
                    pending.append(found[name])
    return found.values()
