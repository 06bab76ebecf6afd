"""Whether a directory can hold code that is to run as this user, or in the kernel."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

_ACCESS_LIST = "system.posix_acl_access"


def claim(directory: str) -> str:
    """Makes `directory` if need be. Says why it is not this user's alone, or "" if it is.

    The path must have no links in it. Nothing is repaired, since others may have written already.
    """
    try:
        return _fault_in_path(directory) or _fault_in_contents(directory)
    except OSError as error:
        return error.strerror or str(error)


def _fault_in_path(directory: str) -> str:
    """Whoever can write to a directory above it can put another in its place."""
    # In a user namespace, root's files seem to be nobody's.
    trusted = (os.geteuid(), 0, os.lstat("/").st_uid)
    path = "/"
    for name in filter(None, directory.split("/")):
        path = os.path.join(path, name)
        if not os.path.lexists(path):
            with suppress(FileExistsError):
                os.mkdir(path, 0o700)
        status, is_last = os.lstat(path), path == directory
        if not stat.S_ISDIR(status.st_mode):
            return f"{path} is not a directory"
        if status.st_uid not in trusted[: 1 if is_last else None]:
            return f"{path} belongs to another user"
        keeps_others_off = status.st_mode & stat.S_ISVTX and not is_last
        if not keeps_others_off and _others_can_write(path, status):
            return f"others can write to {path}"
    return "" if os.access(directory, os.W_OK | os.X_OK) else "it is read-only"


def _fault_in_contents(directory: str) -> str:
    for name in os.listdir(directory):
        path = os.path.join(directory, name)
        with suppress(FileNotFoundError):
            if not stat.S_ISDIR((status := os.stat(path)).st_mode):
                continue
            if status.st_uid != os.geteuid():
                return f"{path} belongs to another user"
            # A careless umask does no harm where others cannot get in.
            if _others_can_write(path, status) and os.stat(directory).st_mode & 0o011:
                return f"others can write to {path}"
    return ""


def _others_can_write(path: str, status: os.stat_result) -> bool:
    if status.st_mode & stat.S_IWOTH:
        return True
    if not status.st_mode & stat.S_IWGRP:
        return False
    with suppress(OSError):
        # The group's bits are then the most that the list grants to anyone.
        if _ACCESS_LIST in os.listxattr(path):
            return True
    return not _is_own_group(status.st_gid)


def _is_own_group(number: int) -> bool:
    """Many systems give each user a group of the same name, and a umask that lets it write."""
    import grp
    import pwd

    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(number)
    except KeyError:
        return False
    return user.pw_gid == number and {group.gr_name, *group.gr_mem} == {user.pw_name}
