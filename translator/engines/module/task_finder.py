"""The task finder: the events in the lives of processes and threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.emit.tables import Numbering
from stapy.probes.sites import Selector, TaskSite


class TaskRow(NamedTuple):
    """A struct sp_task_site."""

    site: int
    selector: int


class TaskTables(NamedTuple):
    """`sp_selectors`, and `sp_task_sites` by event."""

    selectors: list[Selector]
    events: dict[str, list[TaskRow]]
    template: str = "engines/module/task_finder.c.j2"


class TaskFinder(Engine[TaskSite]):
    """Watches forks, execs and exits, and system calls if a site needs them."""

    def plan(self, placements: Sequence[Placed[TaskSite]]) -> Plan:
        selectors = Numbering[Selector]()
        events: dict[str, list[TaskRow]] = {}
        for each in placements:
            row = TaskRow(each.number, selectors(each.site.selector))
            events.setdefault(each.site.event.replace(".", "_"), []).append(row)
        return Plan(
            Subsystem.TASKS,
            TaskTables(list(selectors.items), events),
            families=[
                "task",
                *["task_syscall"] * ("syscall" in events or "syscall_return" in events),
                *["task_mapping"] * ("mmap" in events or "munmap" in events),
            ],
            follows_target=True,
            headers=["module/sites.h"],
            programs=[each.path for each in selectors.items if each.path],
        )
