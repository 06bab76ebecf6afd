"""The headers that a user's C included. Only the compiler knows them, so they are in no key.

A cache entry keeps their list, and is stale once one of them has changed.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from stapy.support.input_recorder import LONGEST_TICK_NS, depend_on_the_unseen
from stapy.support.inputs import note_inputs
from stapy.support.paths import RUNTIME
from stapy.support.store import read_value, write_value

INCLUDES = ".includes"

_RULE = "includes.d"
_WORD = re.compile(r"(?:\\[ \t]|\S)+")


def listing_flags(entry: Path) -> list[str]:
    """Returns the flags that make the compiler list the files it reads, for `keep_includes`."""
    return ["-MD", "-MT", "object", "-MF", str(entry / _RULE)]


def keep_includes(source: Path, compiled_in: Path) -> None:
    """Records in a cache entry the headers that the compiler read for `source`.

    `source` is in an entry that is being filled, and has just been written and compiled.
    """
    entry = source.parent
    rule = os.fsdecode((entry / _RULE).read_bytes()).replace("\\\n", " ")
    (entry / _RULE).unlink()
    names = (re.sub(r"\\([ \t#])|\$(\$)", r"\1\2", word) for word in _WORD.findall(rule)[1:])
    paths = (os.path.join(compiled_in, name) for name in names)
    in_keys = (f"{entry.parent}/", f"{RUNTIME}/")
    settled_before = source.stat().st_mtime_ns - LONGEST_TICK_NS
    stamps = {}
    for path in (path for path in paths if not path.startswith(in_keys)):
        # One that is this recent may have changed since the compiler read it.
        is_settled = (stamp := _stamp(path)) and stamp[-1] <= settled_before
        stamps[path] = stamp if is_settled else None
    if None in stamps.values():
        depend_on_the_unseen()
    note_inputs(*stamps)
    write_value(entry / INCLUDES, stamps)
    (entry / INCLUDES).stat()  # Without its list, the entry would be taken as current for ever.


def includes_are_unchanged(entry: Path) -> bool:
    """Whether every header that a cache entry recorded is as it was when it was compiled."""
    stamps = read_value(entry / INCLUDES) or {}
    note_inputs(*stamps)
    return all(_stamp(path) == stamp for path, stamp in stamps.items())


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
