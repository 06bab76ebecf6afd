"""Saved states of guests that have just booted. Resuming one is many times faster than booting."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import BinaryIO

from stapy.run.monitor import Monitor, MonitorError
from stapy.support import store


class Snapshot:
    """A guest's saved state in the cache. If it cannot be read or written, the guest just boots."""

    def __init__(self, name: str) -> None:
        self._name = name

    def open(self) -> BinaryIO | None:
        with suppress(OSError):
            return path.open("rb") if (path := store.GUESTS.find(self._name)) else None
        return None

    def save(self, monitor: Monitor) -> None:
        with (
            suppress(OSError, MonitorError),
            store.GUESTS.writing(self._name) as temporary,
            temporary.open("wb") as file,
        ):
            monitor.save(file.fileno())
            os.fdatasync(file.fileno())

    def discard(self) -> None:
        with suppress(OSError):
            store.GUESTS.path(self._name).unlink()
