"""The tables of counters and of procfs files: see templates/facilities.c.j2."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from stapy.emit.tables import Numbering
from stapy.probes.facility_sites import CounterSite, FileSite, SampleSite
from stapy.probes.sites import UserObject


class File(NamedTuple):
    path: str
    mode: int
    size: int


class Facilities:
    def __init__(
        self, rows_of: Callable[[type], Sequence[Any]], objects: Numbering[UserObject]
    ) -> None:
        self.counters = rows_of(CounterSite)
        self.file_sites = rows_of(FileSite)
        self._objects = objects
        numbers = [self.executable(row.site) for row in (*rows_of(SampleSite), *self.counters)]
        self.has_executables = any(numbers)

    def executable(self, site: SampleSite | CounterSite) -> int:
        """Its number among the probed files, plus one; 0 for any."""
        return self._objects(site.executable) + 1 if site.executable else 0

    @property
    def files(self) -> dict[str, File]:
        sites: dict[str, list[FileSite]] = {}
        for row in self.file_sites:
            sites.setdefault(row.site.path, []).append(row.site)
        return {
            path: File(path, reduce(or_, (s.mode for s in all_)), max(s.size for s in all_))
            for path, all_ in sites.items()
        }

    @property
    def directories(self) -> list[str]:
        """Each comes before those inside it."""
        parents = {each for path in self.files for each in PurePosixPath(path).parents[:-1]}
        return [str(each) for each in sorted(parents)]
