"""The store behind the cache directory. It names each entry, and writes it whole or not at all.

An entry is a value, which is plain data or code with a checksum, or a file that a reader maps or
another program opens. `build/cache.py` adds directories, which compilers fill under a lock.
"""

from __future__ import annotations

import marshal
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from stapy.support.atomic_write import replace_file
from stapy.support.paths import cache_directory

Value = TypeVar("Value")


class Folder:
    """The entries of one kind. With `most_files`, those that were used longest ago make room."""

    def __init__(self, name: str, most_files: int | None = None) -> None:
        self.name = name
        self._most_files = most_files

    def value(self, made_from: object, make: Callable[[], Value]) -> Value:
        """Returns the cached result of `make`, which must depend on nothing but `made_from`."""
        found: tuple[Value] | None = self.recall(made_from)
        if found:
            return found[0]
        self.keep(made_from, made := make())
        return made

    def recall(self, made_from: object) -> tuple[Any] | None:
        """The value that was kept for `made_from`, in a tuple, since it may itself be None."""
        key, path = self._place_of(made_from)
        match read_value(path):
            case (stored_key, value) if stored_key == key:
                return (value,)
        return None

    def keep(self, made_from: object, value: object) -> None:
        """Stores `value` under `made_from`, which must have the same `repr` in every process."""
        key, path = self._place_of(made_from)
        write_value(path, (key, value))

    def file(self, name: str, make: Callable[[], bytes]) -> Path:
        """The file `name`, whose contents come from `make` the first time. Raises OSError."""
        return self.find(name) or self.put(name, make())

    def find(self, name: str) -> Path | None:
        """The file `name`, if the folder has it."""
        if not os.path.exists(path := self.path(name)):
            return None
        if self._most_files:
            with suppress(OSError):
                os.utime(path)
        return path

    def put(self, name: str, content: bytes) -> Path:
        """Makes or replaces the file `name`. Raises OSError."""
        with self.writing(name) as temporary:
            temporary.write_bytes(content)
        return self.path(name)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Gives a path to write to, which becomes the file `name` unless the block raises."""
        path = self.path(name)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary = path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        if self._most_files:
            with suppress(OSError):  # Another process may be making room too.
                for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[: -self._most_files]:
                    old.unlink()

    def path(self, name: str) -> Path:
        """Where the file `name` is, or would be."""
        return cache_directory() / self.name / name

    def _place_of(self, made_from: object) -> tuple[str, Path]:
        key = ascii((sys.version, made_from))
        return key, self.path(f"{zlib.crc32(key.encode()):08x}")


PARSER = Folder("parser")
TEMPLATES = Folder("templates")
DEFINITIONS = Folder("definitions")
DEBUGINFO = Folder("debuginfo")
DWZ = Folder("dwz")
SECTIONS = Folder("sections", most_files=64)
BTF = Folder("btf")
BUILD_IDS = Folder("build-ids")
MODULES = Folder("modules")
VDSO = Folder("vdso")
DERIVED = (PARSER, TEMPLATES, DEFINITIONS, DEBUGINFO, DWZ, SECTIONS, BTF, BUILD_IDS, MODULES, VDSO)
"""Their entries are made from other files, so a translation depends on those and not on these."""

DEBUGINFOD = Folder("debuginfod")
BOARD_FILES = Folder("board-files", most_files=200)
GUESTS = Folder("guests", most_files=12)


def read_value(path: Path) -> Any:
    """What `write_value` wrote, or None if the file is missing or damaged."""
    with suppress(OSError, ValueError, EOFError, TypeError):
        data = memoryview(path.read_bytes())
        if data[:4] == _checksum(data[4:]):
            return marshal.loads(data[4:])
    return None


def write_value(path: Path, value: Any) -> None:
    """Writes built-in types or code in one step. A cache that cannot be written only costs time."""
    data = marshal.dumps(value)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        replace_file(path, _checksum(data) + data, 0o600)


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4)
