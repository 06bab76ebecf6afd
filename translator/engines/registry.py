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


class Listing(NamedTuple):
    """An engine, and the classes of the sites that it is asked to serve."""

    name: str
    """As -p2 shows it."""
    path: str
    """Its module and its class, as MODULE:CLASS."""
    sites: tuple[type, ...] = ()


_IN_KERNEL_CODE = (KernelSite, AbsoluteSite, SymbolSite, ModuleSite)
_PHASES = Listing("phase", "stapy.engines.phases:Phases", (PhaseSite,))
_COUNTERS = Listing("counter", "stapy.engines.counters:Counters", (CounterSite,))
_NATIVE_TABLE = "stapy.engines.tables:TableEngine"

USER = [_PHASES]
MODULE = [
    _PHASES,
    Listing("kprobe", "stapy.engines.module.kprobe:Kprobes", _IN_KERNEL_CODE),
    Listing("uprobe", "stapy.engines.module.uprobe:Uprobes", (UserSite,)),
    Listing("task_finder", "stapy.engines.module.task_finder:TaskFinder", (TaskSite,)),
    Listing("syscall", "stapy.engines.module.syscall:SystemCalls", (SyscallSite,)),
    Listing("tracepoint", "stapy.engines.module.tracepoint:Tracepoints", (TracepointSite,)),
    Listing("procfs", "stapy.engines.procfs:ProcfsFiles", (FileSite,)),
    _COUNTERS,
]
BPF = [
    _PHASES,
    Listing("kprobe", "stapy.engines.bpf.kprobe:Kprobes", _IN_KERNEL_CODE),
    Listing("uprobe", "stapy.engines.bpf.uprobe:Uprobes", (UserSite,)),
    Listing("task_finder", "stapy.engines.bpf.task_finder:TaskFinder", (TaskSite,)),
    Listing(
        "raw_tracepoint",
        "stapy.engines.bpf.raw_tracepoint:RawTracepoints",
        (SyscallSite, TracepointSite),
    ),
    Listing("netfilter", "stapy.engines.bpf.netfilter:NetfilterHooks", (PacketSite,)),
    Listing("sample", "stapy.engines.bpf.tables:Samples", (SampleSite,)),
    Listing("watch", "stapy.engines.bpf.tables:Watchpoints", (WatchSite,)),
    Listing("fifo", "stapy.engines.bpf.fifo:Fifos", (FileSite,)),
    _COUNTERS,
]


def user_engines(site: Site) -> list[Listing]:
    """The engines that the user runtime tries for a site, in order."""
    return _listed(USER, site) or ([] if site.traits.needs_kernel else _table(site, _NATIVE_TABLE))


def module_engines(site: Site) -> list[Listing]:
    """The engines that a module tries for a site, in order."""
    return _listed(MODULE, site) or _table(site, _NATIVE_TABLE)


def bpf_engines(site: Site) -> list[Listing]:
    """The engines that the BPF runtime tries for a site, in order."""
    if listed := _listed(BPF, site):
        return listed
    if (table := site.traits.table) and table.bpf_program:
        return _table(site, "stapy.engines.bpf.tables:BpfTableEngine")
    return [] if site.traits.is_event else _table(site, _NATIVE_TABLE)


def _listed(listings: Sequence[Listing], site: Site) -> list[Listing]:
    return [each for each in listings if isinstance(site, each.sites)]


def _table(site: Site, path: str) -> list[Listing]:
    """A site that fills its own table needs no listing. Its engine has the name of its family."""
    return [Listing(table.family, path)] if (table := site.traits.table) else []
