"""What kind of program a site runs. Sites of one probe that agree on it share code."""

from __future__ import annotations

from typing import Literal, NamedTuple

from stapy.emit.bpf.interface import BpfOptions, ProgramKind
from stapy.emit.bpf.kernel.preemption import can_preempt_tracepoints
from stapy.emit.bpf.plan.tasks import TaskFilter


class Trigger(NamedTuple):
    """A type of BPF program, and what its handler may assume about where it runs."""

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
    """What gives it arguments: see code/events.py and code/packets.py."""
    task_filter: TaskFilter | None = None
    """None if it fires in any task."""
    kind: ProgramKind = "OTHER"

    @property
    def is_user_return(self) -> bool:
        """Whether it may be on a return instruction, whose work the handler must see as done."""
        return self.is_return and self.in_user_space and self.has_registers

    @property
    def is_sample(self) -> bool:
        """Whether it is a perf event, whose context only leads to the registers of either mode."""
        return self.section == "perf_event"


def on_tracepoint(options: BpfOptions) -> Trigger:
    """The trigger of a program on a raw tracepoint."""
    is_preemptible = can_preempt_tracepoints(options)
    return Trigger("raw_tracepoint", has_registers=False, is_preemptible=is_preemptible)
