"""Which file on the host a guest needs in order to run the program of -c."""

from __future__ import annotations

import os
from pathlib import Path

from stapy.targets.target import Target

# What lies in these on the host is built for the host. A guest has BusyBox there instead.
_SYSTEM_DIRECTORIES = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_FIRST_APPLETS = b"[\0[[\0"


def command_file(program: str, target: Target, probed: list[Path]) -> Path | None:
    """The host's file to copy into a guest for `program`, or None to leave it to BusyBox.

    BusyBox keeps any name that it has, unless the system's file of that name is probed.
    """
    if "/" in program:
        return _usable(os.path.abspath(program), target)
    paths = (os.path.abspath(os.path.join(each, program)) for each in os.get_exec_path())
    files = filter(None, (_usable(path, target) for path in paths))
    found = next((file for file in files if file.is_symlink() or file.is_file()), None)
    if found and _is_system_file(found) and program in _applets(target):
        return found if found in probed else None
    return found


def on_host(path: str, sysroot: Path | None) -> Path | None:
    """Finds a path of the target here: under the sysroot, or else as it is. None if neither."""
    places = [sysroot / path.lstrip("/")] if sysroot else []
    return next((each for each in (*places, Path(path)) if os.path.lexists(each)), None)


def _usable(path: str, target: Target) -> Path | None:
    found = on_host(path, target.sysroot)
    return None if found and target.user_cross_compile and _is_system_file(found) else found


def _is_system_file(file: Path) -> bool:
    return str(file.parent) in _SYSTEM_DIRECTORIES


def _applets(target: Target) -> list[str]:
    """BusyBox keeps their names in one sorted run of strings."""
    image = target.machine.busybox.read_bytes() if target.machine else b""
    return os.fsdecode(image.partition(_FIRST_APPLETS)[2].partition(b"\0\0")[0]).split("\0")
