"""Debian's kbuild programs, made to run on a host whose C library is older than their suite's."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from stapy.targets.debian import apt
from stapy.targets.debian.kernels import unexpected

_OLDEST_HOST_LIBRARY = 36
"""Debian 12 has glibc 2.36."""
_LAUNCHER = """#!/bin/sh
libc=${{0%/*}}/{libc}
exec "$libc/{loader}" --library-path "$libc" --argv0 "$0" "$0.elf" "$@"
"""


def bundle_c_library(kbuild: Path, libc_package: Path) -> None:
    """Puts a launcher in the place of each program under `kbuild` that needs the newer library."""
    programs = [path for path in kbuild.rglob("*") if _needs_newer_library(path)]
    libc = kbuild / "libc"
    libc.mkdir()
    with apt.open_contents(libc_package) as contents:
        for member in contents:
            name = os.path.basename(member.name)
            is_wanted = member.isfile() and re.fullmatch(
                r"ld-linux.*\.so\.\d+|lib[cm]\.so\.6", name
            )
            if is_wanted and (content := contents.extractfile(member)):
                (libc / name).write_bytes(content.read())
                (libc / name).chmod(0o755)
    loader = next(libc.glob("ld-linux*"), None)
    if not loader:
        raise unexpected("libc6 has no dynamic loader")
    for program in programs:
        shutil.copy(program, f"{program}.elf")
        place = os.path.relpath(libc, program.parent)
        program.write_text(_LAUNCHER.format(libc=place, loader=loader.name))


def _needs_newer_library(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_bytes()
    versions = re.findall(rb"\0GLIBC_2\.(\d+)(?=\0)", content) if content[:4] == b"\x7fELF" else []
    return any(int(version) > _OLDEST_HOST_LIBRARY for version in versions)
