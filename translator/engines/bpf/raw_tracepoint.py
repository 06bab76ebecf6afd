"""BPF programs on raw tracepoints, which serve system calls too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.emit.bpf.code.events import Start, tracepoint_start
from stapy.emit.bpf.code.programs import Group
from stapy.emit.bpf.engine import BpfEngine
from stapy.emit.bpf.interface import Attachment
from stapy.emit.bpf.plan.triggers import Trigger, on_tracepoint
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.emit.engine import Plan, Subsystem
from stapy.engines.bpf.dispatch import Dispatch
from stapy.probes.sites import SyscallSite, TracepointSite

Event = SyscallSite | TracepointSite


class RawTracepoint(NamedTuple):
    """A struct sp_raw_tracepoint."""

    name: str
    program: str
    is_built_in: bool = True
    is_wanted_by_name: bool = True
    prefers_perf: bool = False


class TracepointTables(NamedTuple):
    """`sp_raw_tracepoints`, in the order of attachment."""

    rows: list[RawTracepoint]
    template: str = "engines/bpf/raw_tracepoint.c.j2"


class EventGroup(Group):
    """Programs that start by fetching their event's arguments."""

    def starts(self, unit: BpfUnit) -> list[Start | None]:
        if self.trigger.event == "tracepoint":
            return [tracepoint_start(self.steps)]
        unit.headers.add("events/syscalls.h")
        wants_argstr = self.invokes("syscall_arguments")
        dispatch = Dispatch(self.placements, wants_argstr, unit, self.probe.handler.span)
        return [dispatch.start(each, is_entry=each is not self.steps) for each in self.bodies()]


class RawTracepoints(BpfEngine[Event]):
    """Attaches each program once to each tracepoint that it serves."""

    group = EventGroup

    def trigger(self, site: Event) -> Trigger:
        trigger = on_tracepoint(self.options)
        if isinstance(site, TracepointSite):
            return trigger._replace(event="tracepoint")
        return trigger._replace(in_user_space=True, is_return=site.on_return, event="syscall")

    def plan(self, placements: Sequence[Attachment[Event]]) -> Plan:
        prefetchers, handlers, savers = [], [], []
        by_perf = self.options.features.syscalls_by_perf
        for each in placements:
            if isinstance(site := each.site, TracepointSite):
                facts = site.is_built_in, site.is_wanted_by_name
                handlers.append(RawTracepoint(site.name, each.program, *facts))
                continue
            name = "sys_exit" if site.on_return else "sys_enter"
            handlers.append(RawTracepoint(name, each.program, prefers_perf=by_perf))
            if each.prefetch_program:
                prefetchers.append(RawTracepoint("sys_enter", each.prefetch_program))
            if each.entry_program:
                savers.append(RawTracepoint("sys_enter", each.entry_program, prefers_perf=by_perf))
        # As in a module, @entry values are saved last.
        rows = {(row.name, row.program): row for row in (*prefetchers, *handlers, *savers)}
        tables = TracepointTables(list(rows.values()))
        return Plan(Subsystem.TRACEPOINTS, tables, families=["bpf_tracepoint"])
