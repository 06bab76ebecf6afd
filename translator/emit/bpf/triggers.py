"""What kind of program each kind of site runs. Sites of one probe that agree on it share code."""

from __future__ import annotations

from typing import Literal, NamedTuple

from stapy.diagnostics import Span
from stapy.emit.bpf.interface import BpfOptions, ProgramKind
from stapy.emit.bpf.preemption import can_preempt_tracepoints, can_preempt_uprobes
from stapy.emit.bpf.refusals import too_old, unsupported
from stapy.emit.bpf.tasks import Audience, audience_of
from stapy.ir.program import Placement
from stapy.probes.facility_sites import PacketSite, SampleSite, WatchSite
from stapy.probes.sites import (
    AbsoluteSite,
    KernelSite,
    ModuleSite,
    SymbolSite,
    SyscallSite,
    TaskSite,
    TracepointSite,
    UserSite,
)


class Trigger(NamedTuple):
    section: str
    """As libbpf names types of program."""
    has_registers: bool = True
    """Its context is a struct pt_regs."""
    in_user_space: bool = False
    is_return: bool = False
    is_preemptible: bool = False
    may_sleep: bool = False
    """Its programs can be of the section `uprobe.s`."""
    bias: Literal["none", "kernel", "module", "dynamic"] = "none"
    """Where the difference between run-time and link-time addresses comes from."""
    event: Literal["", "tracepoint", "syscall", "packet"] = ""
    """What gives it arguments: see events.py and packets.py."""
    audience: Audience | None = None
    """None if it fires in any task."""
    kind: ProgramKind = "OTHER"

    @property
    def is_user_return(self) -> bool:
        """Then it may be on the return instruction, whose work the handler must see as done."""
        return self.is_return and self.in_user_space and self.has_registers

    @property
    def is_sample(self) -> bool:
        """Then its context only leads to the registers, which may be a user's or not."""
        return self.section == "perf_event"


def trigger_of(placement: Placement, options: BpfOptions, span: Span) -> Trigger:
    match site := placement.site:
        case KernelSite():
            return Trigger("kprobe", is_return=site.on_return, bias="kernel", kind="KPROBE")
        case ModuleSite():
            return Trigger("kprobe", is_return=site.on_return, bias="module", kind="KPROBE")
        case SymbolSite():
            return Trigger("kprobe", is_return=site.on_return, kind="KPROBE")
        case AbsoluteSite():
            return Trigger("kprobe", kind="KPROBE")
        case SampleSite():
            audience = Audience(executable=site.executable.path) if site.executable else None
            return Trigger("perf_event", audience=audience, kind=_kind_of_sample(site))
        case WatchSite():
            return Trigger("perf_event", kind="OVERFLOW")
        case TracepointSite():
            return _on_tracepoint(options)._replace(event="tracepoint")
        case SyscallSite():
            return _on_tracepoint(options)._replace(
                in_user_space=True, is_return=site.on_return, event="syscall"
            )
        case PacketSite():
            return Trigger("netfilter", has_registers=False, is_preemptible=True, event="packet")
        case UserSite():
            _check_semaphore(site, options, span)
            return Trigger(
                "kprobe",
                in_user_space=True,
                is_return=site.on_return,
                is_preemptible=can_preempt_uprobes(options),
                may_sleep=options.features.sleepable_uprobes,
                bias="dynamic" if site.object.kind == "dynamic" else "none",
                audience=audience_of(site, span),
            )
        case TaskSite():
            return _on_tracepoint(options)._replace(audience=audience_of(site, span))
    if (table := site.traits.table) and table.bpf_program:
        return Trigger(table.bpf_program)
    raise unsupported(f"probe {placement.point}", span)


def _kind_of_sample(site: SampleSite) -> ProgramKind:
    """The kernel changes the period of an event with a frequency, so its count tells nothing."""
    if site.is_clock:
        return "CLOCK"
    return "OTHER" if site.is_frequency else "OVERFLOW"


def _on_tracepoint(options: BpfOptions) -> Trigger:
    is_preemptible = can_preempt_tracepoints(options)
    return Trigger("raw_tracepoint", has_registers=False, is_preemptible=is_preemptible)


def _check_semaphore(site: UserSite, options: BpfOptions, span: Span) -> None:
    if not site.semaphore:
        return
    if why_not := site.semaphore.why_not_by_kernel:
        raise unsupported(f"raise this mark's semaphore soundly: {why_not}", span)
    if not options.features.semaphores:
        raise too_old("raise a mark's semaphore", "Linux 4.20", span)
