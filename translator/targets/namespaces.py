"""The files of a process on this machine, which may be in a container or a chroot."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path


def root_of(process: int) -> Path | None:
    """Returns /proc/PID/root if a process has a root or a mount namespace other than ours.

    The result is None if it sees the files that we see, or if we may not look.
    """
    with suppress(OSError):
        pairs = ((f"/proc/{process}/{name}", f"/proc/self/{name}") for name in ("root", "ns/mnt"))
        if not all(os.path.samefile(*pair) for pair in pairs):
            return Path(f"/proc/{process}/root")
    return None


def executable_of(process: int) -> str | None:
    """Returns the path of a process's program under its own root, or None if it is unreadable.

    If that path now holds another file, the result is the process's link in /proc.
    """
    link, root = f"/proc/{process}/exe", f"/proc/{process}/root"
    try:
        path = "/" + os.path.relpath(os.readlink(link), os.readlink(root))
    except OSError:
        return None
    with suppress(OSError):
        if os.path.samefile(root + path, link):
            return path
    return link
