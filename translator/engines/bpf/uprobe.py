"""BPF programs on the kernel's uprobes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.diagnostics import Diagnostic
from stapy.emit.bpf.engine import BpfEngine
from stapy.emit.bpf.interface import Attachment
from stapy.emit.bpf.kernel.preemption import can_preempt_uprobes
from stapy.emit.bpf.plan.tasks import TaskFilter
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.bpf.refusals import too_old, unsupported
from stapy.emit.engine import Plan, Subsystem
from stapy.engines.bpf.user_programs import UprobeProgram, UserGroup
from stapy.engines.semaphores import Semaphores
from stapy.engines.uprobes import objects_of, uprobe_obstacle
from stapy.probes.sites import UserSite
from stapy.targets.target import Target


class UprobeTables(NamedTuple):
    """`sp_uprobe_sites` and `sp_return_sites`."""

    uprobes: list[UprobeProgram]
    """In the order in which those on one instruction must run."""
    later_uprobes: list[UprobeProgram]
    """For the return addresses that are found during the run."""
    semaphores: Semaphores
    template: str = "engines/bpf/uprobe.c.j2"


class Uprobes(BpfEngine[UserSite]):
    """Attaches a program at each site, and at each of its companions."""

    group = UserGroup

    def obstacle(self, site: UserSite, target: Target) -> Diagnostic | None:
        if site.why_no_uprobe or not site.semaphore:
            return uprobe_obstacle(site)
        if why_not := site.semaphore.why_not_by_kernel:
            return unsupported(f"raise this mark's semaphore soundly: {why_not}", None).diagnostic
        if not self.options.features.semaphores:
            return too_old("raise a mark's semaphore", "Linux 4.20", None).diagnostic
        return None

    def trigger(self, site: UserSite) -> Trigger:
        return Trigger(
            "kprobe",
            in_user_space=True,
            is_return=site.on_return,
            is_preemptible=can_preempt_uprobes(self.options),
            may_sleep=self.options.features.sleepable_uprobes,
            bias="dynamic" if site.object.kind == "dynamic" else "none",
            task_filter=TaskFilter(site.pid, site.executable.path if site.executable else ""),
        )

    def plan(self, placements: Sequence[Attachment[UserSite]]) -> Plan:
        sites = [each.site for each in placements]
        groups = dict.fromkeys(x.group for x in placements if isinstance(x.group, UserGroup))
        uprobes = [each for group in groups for each in group.uprobe_programs()]
        uprobes.sort(key=lambda each: each.uprobe.rank)
        later = [each for group in groups for each in group.uprobe_programs(later=True)]
        return Plan(
            Subsystem.USER_CODE,
            UprobeTables(uprobes, later, Semaphores(sites)),
            families=["bpf_uprobe"],
            services=["bpf_return_address"] * bool(later),
            objects=objects_of([*sites, *(each.uprobe.site for each in uprobes)]),
            site_names=["function"] * bool(later),
        )
