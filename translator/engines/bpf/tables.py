"""The families whose tables the loader shares with a module, such as those of perf events."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from stapy.diagnostics import Diagnostic
from stapy.emit.bpf.engine import BpfEngine
from stapy.emit.bpf.interface import Attachment
from stapy.emit.bpf.plan.tasks import TaskFilter
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.bpf.refusals import refusal
from stapy.emit.engine import Plan
from stapy.engines.tables import table_plan
from stapy.probes.facility_sites import SampleSite, WatchSite
from stapy.probes.traits import TabledSite
from stapy.targets.target import Target

Tabled = TypeVar("Tabled", bound=TabledSite)


class BpfTableEngine(BpfEngine[Tabled]):
    """Serves the sites of any one family whose `Table` names a type of program."""

    def trigger(self, site: Tabled) -> Trigger:
        assert site.traits.table
        return Trigger(site.traits.table.bpf_program)

    def plan(self, placements: Sequence[Attachment[Tabled]]) -> Plan:
        return table_plan(placements)


class Samples(BpfTableEngine[SampleSite]):
    """Runs a program at each overflow of a perf event."""

    def trigger(self, site: SampleSite) -> Trigger:
        task_filter = TaskFilter(executable=site.executable.path) if site.executable else None
        trigger = super().trigger(site)._replace(task_filter=task_filter)
        if site.is_clock:
            return trigger._replace(kind="CLOCK")
        # The kernel changes the period of an event with a frequency, so its count tells nothing.
        return trigger if site.is_frequency else trigger._replace(kind="OVERFLOW")


class Watchpoints(BpfTableEngine[WatchSite]):
    """Runs a program at each hit of a hardware watchpoint."""

    def obstacle(self, site: WatchSite, target: Target) -> Diagnostic | None:
        architecture = target.architecture
        if self.options.guru_mode or not architecture.bpf.watchpoints_hang_atomics:
            return None
        message = (
            f"on {architecture.name}, "
            "BPF would hang a CPU if this were a lock or an atomic variable"
        )
        return refusal("bpf-unsupported", message, None, "add -g if it is neither").diagnostic

    def trigger(self, site: WatchSite) -> Trigger:
        return super().trigger(site)._replace(kind="OVERFLOW")
