"""The engines of each backend. Of those for one class of site, the cheapest comes first.

An engine's module is imported only if a script has such a site.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.probes.facility_sites import CounterSite, FileSite, PacketSite, SampleSite, WatchSite
from stapy.probes.sites import (
    AbsoluteSite,
    KernelSite,
    ModuleSite,
    PhaseSite,
    SymbolSite,
    SyscallSite,
    TaskSite,
    TracepointSite,
    UserSite,
)
from stapy.probes.traits import Site


class EngineRow(NamedTuple):
    """An engine, and the classes of the sites that it is asked to serve."""

    name: str
    """As -p2 shows it."""
    path: str
    """Its module and its class, as MODULE:CLASS."""
    sites: tuple[type, ...] = ()


_IN_KERNEL_CODE = (KernelSite, AbsoluteSite, SymbolSite, ModuleSite)
_PHASES = EngineRow("phase", "stapy.engines.phases:Phases", (PhaseSite,))
_COUNTERS = EngineRow("counter", "stapy.engines.counters:Counters", (CounterSite,))
_NATIVE_TABLE = "stapy.engines.tables:TableEngine"

USER = [_PHASES]
MODULE = [
    _PHASES,
    EngineRow("kprobe", "stapy.engines.module.kprobe:Kprobes", _IN_KERNEL_CODE),
    EngineRow("trap", "stapy.engines.module.uprobe:Traps", (UserSite,)),
    EngineRow("uprobe", "stapy.engines.module.uprobe:Uprobes", (UserSite,)),
    EngineRow("task_finder", "stapy.engines.module.task_finder:TaskFinder", (TaskSite,)),
    EngineRow("syscall", "stapy.engines.module.syscall:SystemCalls", (SyscallSite,)),
    EngineRow("tracepoint", "stapy.engines.module.tracepoint:Tracepoints", (TracepointSite,)),
    EngineRow("procfs", "stapy.engines.procfs:ProcfsFiles", (FileSite,)),
    _COUNTERS,
]
BPF = [
    _PHASES,
    EngineRow("kprobe", "stapy.engines.bpf.kprobe:Kprobes", _IN_KERNEL_CODE),
    EngineRow("uprobe", "stapy.engines.bpf.uprobe:Uprobes", (UserSite,)),
    EngineRow("task_finder", "stapy.engines.bpf.task_finder:TaskFinder", (TaskSite,)),
    EngineRow(
        "raw_tracepoint",
        "stapy.engines.bpf.raw_tracepoint:RawTracepoints",
        (SyscallSite, TracepointSite),
    ),
    EngineRow("netfilter", "stapy.engines.bpf.netfilter:NetfilterHooks", (PacketSite,)),
    EngineRow("sample", "stapy.engines.bpf.tables:Samples", (SampleSite,)),
    EngineRow("watch", "stapy.engines.bpf.tables:Watchpoints", (WatchSite,)),
    EngineRow("fifo", "stapy.engines.bpf.fifo:Fifos", (FileSite,)),
    _COUNTERS,
]


def user_engines(site: Site) -> list[EngineRow]:
    """The engines that the user runtime tries for a site, in order."""
    return _listed(USER, site) or ([] if site.traits.needs_kernel else _table(site, _NATIVE_TABLE))


def module_engines(site: Site) -> list[EngineRow]:
    """The engines that a module tries for a site, in order."""
    return _listed(MODULE, site) or _table(site, _NATIVE_TABLE)


def bpf_engines(site: Site) -> list[EngineRow]:
    """The engines that the BPF runtime tries for a site, in order."""
    if listed := _listed(BPF, site):
        return listed
    if (table := site.traits.table) and table.bpf_program:
        return _table(site, "stapy.engines.bpf.tables:BpfTableEngine")
    return [] if site.traits.is_event else _table(site, _NATIVE_TABLE)


def _listed(listings: Sequence[EngineRow], site: Site) -> list[EngineRow]:
    return [each for each in listings if isinstance(site, each.sites)]


def _table(site: Site, path: str) -> list[EngineRow]:
    """A site that fills its own table needs no listing. Its engine has the name of its family."""
    return [EngineRow(table.family, path)] if (table := site.traits.table) else []
