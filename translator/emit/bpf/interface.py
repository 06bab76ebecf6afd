"""What `emit_bpf` is told, and what it answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from stapy.diagnostics import Reporter, Span
from stapy.emit.engine import Placed, Served
from stapy.ir.limits import Limits
from stapy.ir.program import Placement
from stapy.probes.traits import Site
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.emit.bpf.code.programs import Group
    from stapy.emit.bpf.plan.tasks import Following

ProgramKind = Literal["OTHER", "KPROBE", "SAVER", "OVERFLOW", "CLOCK"]
"""An enum sp_program_kind of runtime/bpf/protocol.h."""


class Features(NamedTuple):
    """What the target's BPF has, with the release that brought it. The defaults are 4.19's."""

    semaphores: bool = False
    """4.20: a uprobe can raise a mark's semaphore."""
    global_data: bool = False
    """5.5, from which it can be mapped."""
    split_reads: bool = False
    """5.5: bpf_probe_read_kernel and _user."""
    subprograms: bool = False
    """5.6: global functions, bounded loops, a million instructions, bpf_jiffies64."""
    ring_buffer: bool = False
    """5.8"""
    sized_inner_maps: bool = False
    """5.10: the hashes in one map of maps may differ in size."""
    wide_keys: bool = False
    """5.11: keys of more than 512 bytes."""
    typed_task: bool = False
    """5.11: given BTF, the current task's members can be loaded. Never on ARMv7."""
    fetching_atomics: bool = False
    """5.12. Never on ARMv7."""
    map_walks: bool = False
    """5.13: bpf_for_each_map_elem. It needs a JIT that compiles calls, so never on ARMv7."""
    cookies: bool = False
    """5.15"""
    return_stacks: bool = False
    """5.16: the registers of a kernel return probe are those of the caller."""
    sleepable_uprobes: bool = False
    """6.0: a program of the section `uprobe.s` may fault."""
    packet_hooks: bool = False
    """6.4: netfilter runs programs. They call a kernel function, so never on ARMv7."""
    kprobe_misses: bool = False
    """6.7: the kernel tells of every hit of a kprobe that ran no program."""
    preempt_disable: bool = False
    """6.15: a program that turns preemption off may call global functions. Never on ARMv7."""
    sleepable_syscalls: bool = False
    """7.2: a program on the raw tracepoints of system calls may fault, and any may be preempted."""
    full_jit: bool = True
    """False on ARMv7, whose JIT compiles no atomics, no calls and no 64-bit division."""
    has_types: bool = False
    """The kernel has BTF, which some helpers need."""
    interpreter: bool = False
    """It takes what the JIT does not compile. CONFIG_BPF_JIT_ALWAYS_ON removes it."""

    @property
    def calls(self) -> bool:
        """Whether a handler may use subprograms, and so anything that loops."""
        return self.subprograms and (self.full_jit or self.interpreter)

    @property
    def waits_in_uprobes(self) -> bool:
        """Whether a thread can be held while the runner places a probe."""
        return self.sleepable_uprobes and self.map_walks and self.has_types

    @property
    def preempt_control(self) -> bool:
        """Whether a handler can keep its CPU. It calls a kernel function, which takes BTF."""
        return self.preempt_disable and self.has_types

    @property
    def syscalls_by_perf(self) -> bool:
        """Whether system calls are taken from perf: see runtime/loader/attach/tracepoints.c."""
        return self.sleepable_syscalls and self.typed_task and self.has_types

    @property
    def atomic_add(self) -> bool:
        return self.full_jit or self.interpreter

    @property
    def cpu(self) -> str:
        """The value for clang's -mcpu."""
        return "v3" if self.fetching_atomics else "v2"


class BpfOptions(NamedTuple):
    """The target, its BPF features and the settings for which event handlers are written."""

    target: Target
    features: Features
    limits: Limits
    reporter: Reporter
    is_timed: bool = False
    suppresses_errors: bool = False
    guru_mode: bool = False
    more_headers: tuple[str, ...] = ()
    """Headers of runtime/ to include at the end: programs that are not handlers."""
    is_near_limits: bool = False
    """If so, the handlers must do without the code that grows arrays."""


class Attachment(Placed[Served]):
    """A site, with the programs that serve it. Its number is the cookie too, if there are any."""

    def __init__(
        self,
        number: int,
        group: Group,
        placement: Placement,
        program: str,
        entry_program: str | None,
        prefetch_program: str | None = None,
    ) -> None:
        super().__init__(number, group.probe, placement)
        self.group, self.program = group, program
        self.entry_program = entry_program
        """For the start of the function, if the site is its return. It is attached first."""
        self.prefetch_program = prefetch_program
        """For the start of a system call, before any other."""
        self.index = 0
        """Its place in `sp_attachments`."""


class BpfCode(NamedTuple):
    """The C of a script's event handlers, and what the loader must know about them."""

    kernel_source: str
    """For clang --target=bpf -O2 -g -mcpu=..., with runtime/ on the include path."""
    runner_source: str
    """The loader's tables, which end its script.c."""
    attachments: list[Attachment[Site]]
    spans: dict[str, Span]
    """The handler of each program, the longest first."""
    primitives: frozenset[str]
    """The primitives that event handlers use."""
    services: list[str]
    """The families of the loader that they rely on."""
    names_kernel: bool
    """They name addresses of the kernel's."""
    finds_absent_pages: bool
    """They can tell a page that is not resident from a bad address."""
    following: Following | None
    prints: bool
    grows_arrays: bool
