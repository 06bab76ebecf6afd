"""The semaphores of a script's marks, by file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from stapy.probes.sites import Semaphore, UserObject, UserSite


class SemaphoreSet(NamedTuple):
    """The semaphores of one file."""

    site: UserSite
    """Any of its marks."""
    by_address: dict[int, Semaphore]


class Semaphores:
    """Gathers the semaphores of some sites, and tells which of them the kernel counts."""

    def __init__(self, sites: Iterable[UserSite]) -> None:
        self.sets: dict[UserObject, SemaphoreSet] = {}
        self.probed_by_pid: set[UserObject] = set()
        self._counters: dict[tuple[Path, int], int] = {}
        for site in sites:
            if not (semaphore := site.semaphore):
                continue
            if site.pid:
                self.probed_by_pid.add(site.object)
            known = self.sets.setdefault(site.object, SemaphoreSet(site, {})).by_address
            if semaphore.why_not_by_kernel:
                known[semaphore.address] = semaphore
            else:
                known.setdefault(semaphore.address, semaphore)
                self._counters[site.object.host_path, site.file_offset] = semaphore.file_offset

    def counter_offset(self, site: UserSite) -> int:
        """The file offset of the reference counter for a site's uprobe, or 0 if it has none.

        The kernel wants the same from every probe on one instruction.
        """
        return self._counters.get((site.object.host_path, site.file_offset), 0)
