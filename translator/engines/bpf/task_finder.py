"""BPF's task finder: the starts and ends of processes and threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.diagnostics import Diagnostic
from stapy.emit.bpf.engine import BpfEngine
from stapy.emit.bpf.interface import Attachment
from stapy.emit.bpf.plan.tasks import TaskFilter
from stapy.emit.bpf.plan.triggers import Trigger, on_tracepoint
from stapy.emit.bpf.refusals import unsupported
from stapy.emit.engine import Plan, Subsystem
from stapy.probes.sites import TaskSite
from stapy.targets.target import Target


class TaskTables(NamedTuple):
    """`sp_task_programs`."""

    steps: dict[int, str]
    """The event of each attachment."""
    template: str = "engines/bpf/task_finder.c.j2"


class TaskFinder(BpfEngine[TaskSite]):
    """Runs each site's program after that of bpf/tasks/task_finder.h has found the event."""

    def obstacle(self, site: TaskSite, target: Target) -> Diagnostic | None:
        if site.selector.build_id:
            what, other_way = "choose processes by their build-id", "give the program's path"
            return unsupported(what, None, other_way).diagnostic
        if not site.event.endswith(("begin", "end")):
            other_way = "probe syscall.*" if site.event.startswith("syscall") else ""
            return unsupported(f"probe process.{site.event}", None, other_way).diagnostic
        return None

    def trigger(self, site: TaskSite) -> Trigger:
        task_filter = TaskFilter(site.selector.pid, site.selector.path, _event_of(site), id(site))
        return on_tracepoint(self.options)._replace(task_filter=task_filter)

    def plan(self, placements: Sequence[Attachment[TaskSite]]) -> Plan:
        return Plan(
            Subsystem.TASKS,
            TaskTables({each.index: _event_of(each.site) for each in placements}),
            families=["bpf_task"],
            programs=[each.site.selector.path for each in placements if each.site.selector.path],
        )


def _event_of(site: TaskSite) -> str:
    return site.event.upper().replace(".", "_")
