"""Temporary directories. Making one removes those that a killed stapy has left beside it."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from stapy.support.input_recorder import unrecorded

# The cache prunes what has this suffix.
_PREFIX, _SUFFIX = "stapy-scratch-", ".partial"
_OPENING = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Scratch:
    """A temporary directory, locked for as long as this process or one forked from it lives."""

    def __init__(self, parent: str | None = None) -> None:
        with unrecorded():
            place = Path(parent or tempfile.gettempdir()).resolve()
            _remove_abandoned(place)
            while True:
                self.path = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, place))
                # Until it is locked, another stapy may take it for abandoned.
                if (lock := _lock(self.path)) is not None:
                    self._lock = lock
                    return

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        with unrecorded():
            shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def _lock(path: Path) -> int | None:
    """None if the directory has gone."""
    try:
        descriptor = os.open(path, _OPENING)
    except FileNotFoundError:
        return None
    with suppress(OSError):  # Where there are no locks, nothing counts as abandoned either.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    if path.exists():
        return descriptor
    os.close(descriptor)
    return None


def _remove_abandoned(place: Path) -> None:
    for path in place.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):
            descriptor = os.open(path, _OPENING)
            try:
                if os.fstat(descriptor).st_uid == os.geteuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path)
            finally:
                os.close(descriptor)
