"""The tables of the task finder and of the VMA tracker."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from stapy.elf.file import ElfFile, Segment
from stapy.emit.tables import Numbering
from stapy.probes.sites import Selector, TaskSite, UserObject


class TaskRow(NamedTuple):
    site: int
    selector: int


class Tasks:
    def __init__(self, sites: Iterable[tuple[int, TaskSite]]) -> None:
        self.selectors = Numbering[Selector]()
        self.events: dict[str, list[TaskRow]] = {}
        for number, site in sites:
            row = TaskRow(number, self.selectors(site.selector))
            self.events.setdefault(site.event.replace(".", "_"), []).append(row)
        self.programs = Numbering[str]()
        """The runner opens these after the probed objects, and takes any build of them."""
        for selector in self.selectors.items:
            if selector.path:
                self.programs(selector.path)

    def has(self, *events: str) -> bool:
        return not self.events.keys().isdisjoint(events)


def segments_of(user_object: UserObject) -> list[Segment]:
    return sorted(ElfFile(user_object.host_path).segments, key=lambda segment: segment.address)
