"""`procfs`: files whose reads and writes run handlers."""

from __future__ import annotations

import os

from stapy.diagnostics import StapyError
from stapy.probes.code.patterns import quoted
from stapy.probes.facility_sites import FileSite
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.other.text_scope import TextScope

_DEFAULT_PATH = "command"
_DEFAULT_UMASK = 0o077
_LARGEST = 1 << 26
_LONGEST_PATH = 255


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The site of a file's reads or writes. Raises `bad-procfs-file` for a bad argument."""
    named, umask, size = parameters["procfs"], parameters.get("umask"), parameters.get("maxsize")
    assert not isinstance(umask, str) and not isinstance(size, str)
    path = _DEFAULT_PATH if named is None else _checked(str(named))
    point, on_write = (
        "procfs" if named is None else f"procfs({quoted(path)})",
        "write" in parameters,
    )

    if umask is None:
        umask = _DEFAULT_UMASK
    elif 0 <= umask <= 0o777:
        point += f".umask({umask:04o})"
    else:
        hint = "give permission bits in octal, from 0 to 0777"
        raise StapyError("bad-procfs-file", f"umask({umask}) is out of range", hint=hint)
    point += ".write" if on_write else ".read"
    if size is not None:
        if not 1 <= size <= _LARGEST:
            hint = f"give a number of bytes from 1 to {_LARGEST}"
            raise StapyError("bad-procfs-file", f"maxsize({size}) is out of range", hint=hint)
        point += f".maxsize({size})"

    site = FileSite(path, (0o222 if on_write else 0o444) & ~umask, on_write, size or 0)
    return [Match(site, point, scope=TextScope(point, context, is_writable=not on_write))]


def _checked(path: str) -> str:
    is_plain = {"", ".", ".."}.isdisjoint(path.split("/")) and "\0" not in path
    if not is_plain or len(os.fsencode(path)) > _LONGEST_PATH:
        raise StapyError(
            "bad-procfs-file",
            f"'{path[:_LONGEST_PATH]}' cannot be the path of a procfs file",
            hint=f"give a relative path of at most {_LONGEST_PATH} bytes, with no . or .. in it",
        )
    return path
