"""The sites that engines know by their class. `traits.py` says what any site offers."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from stapy.debuginfo.module_layout import ModuleSection
from stapy.probes import kinds
from stapy.probes.traits import Site, Table, Traits

if TYPE_CHECKING:
    from stapy.debuginfo.processors.relocation import Relocated
    from stapy.probes.code.prober import Obstacle
    from stapy.probes.trace.syscall_table import Argument
    from stapy.probes.traits import Cell

_PHASE = Traits(kinds.TIMER, is_event=False, needs_kernel=False, runs_alone=True)
_TIMER = Traits(
    kinds.TIMER,
    Table("timer", "core/handler.h", rank=1),
    is_event=False,
    needs_kernel=False,
    is_retried=True,
    is_timer=True,
)
_IN_KERNEL = Traits(
    kinds.KPROBE,
    space="kernel",
    silence="the kernel may do the work in another function, "
    "or in an inlined copy that was left out",
)
_AT_SYMBOL = _IN_KERNEL._replace(is_by_name=True)
_IN_PROGRAM = Traits(
    kinds.UPROBE,
    may_sleep=True,
    space="user",
    silence="the process may use another copy of the file, or not be that of -c or -x",
)
_TASK = Traits(kinds.TASK, space="any", silence="no process may have matched the path, -c or -x")
_SYSCALL = Traits(
    kinds.SYSCALL,
    may_sleep=True,
    silence="the C library may make another call, such as openat for open, or none, "
    "as for clock_gettime",
)
_TRACEPOINT = Traits(kinds.TRACEPOINT)
_RETURN_FROM_SYMBOL = _AT_SYMBOL._replace(kind=kinds.KRETPROBE)


@cache
def _at_address(base: Literal["", "kernel", "module"], on_return: bool, is_piece: bool) -> Traits:
    kind = kinds.KRETPROBE if on_return else kinds.KPROBE
    return _IN_KERNEL._replace(kind=kind, is_address=True, base=base, is_piece=is_piece)


class PhaseSite(NamedTuple):
    """The start or the end of the run. Lower sequence numbers run first."""

    phase: str
    """begin, end, error, or never: that one is translated but does not run."""
    sequence: int

    @property
    def traits(self) -> Traits:
        return _PHASE

    def describe(self) -> str:
        return f"sequence {self.sequence}"


class TimerSite(NamedTuple):
    """The ticks of an interval timer. `jitter_ns` is that of `.randomize`."""

    interval_ns: int
    jitter_ns: int = 0

    @property
    def traits(self) -> Traits:
        return _TIMER

    def describe(self) -> str:
        return f"every {self.interval_ns} ns"

    def row(self, point: str, name: str) -> tuple[Cell, ...]:
        return self.interval_ns, self.jitter_ns


class KernelSite(NamedTuple):
    """An instruction of the kernel image. The runtime adds the offset that KASLR chose."""

    address: int
    anchor: int
    """The address of `init_task`, from which the runtime works out that offset."""
    on_return: bool
    max_active: int = 0
    """How many calls a return probe follows at once; 0 leaves it to the runtime."""
    is_piece: bool = False

    @property
    def traits(self) -> Traits:
        return _at_address("kernel", self.on_return, self.is_piece)

    def describe(self) -> str:
        return f"pc=.kernel+{self.address:#x}"


class AbsoluteSite(NamedTuple):
    """An address in the running kernel, as the script gives it."""

    address: int

    @property
    def traits(self) -> Traits:
        return _at_address("", on_return=False, is_piece=False)

    def describe(self) -> str:
        return f"pc={self.address:#x}"


class Reach(IntEnum):
    """Which copies of a function are probed. These are the numbers of core/sites/copies.h."""

    WHOLE_ONLY = 0
    CLONES_TOO = 1
    PIECES_TOO = 2


class SymbolSite(NamedTuple):
    """A function that the running kernel looks up by name. It serves where there is no vmlinux."""

    symbol: str
    on_return: bool
    max_active: int = 0
    reach_with_registers: Reach = Reach.WHOLE_ONLY
    """What `reach` becomes if a handler reads any."""
    reach: Reach = Reach.PIECES_TOO

    @property
    def traits(self) -> Traits:
        return _RETURN_FROM_SYMBOL if self.on_return else _AT_SYMBOL

    def describe(self) -> str:
        return f"pc={self.symbol}"


def for_register_readers(site: Site) -> Site:
    """A site, without those copies of its function whose arguments only DWARF could place."""
    return site._replace(reach=site.reach_with_registers) if isinstance(site, SymbolSite) else site


class KernelModule(NamedTuple):
    """A probed kernel module. It has no `host_path` if only the running kernel knows it."""

    name: str
    host_path: Path | None
    build_id: bytes | None
    sections: tuple[ModuleSection, ...]


class ModuleSite(NamedTuple):
    """An instruction of a kernel module, which is probed whenever the module is loaded."""

    module: KernelModule
    section: int
    """Its place among `module.sections`."""
    offset: int
    on_return: bool
    max_active: int = 0
    is_piece: bool = False

    @property
    def traits(self) -> Traits:
        return _at_address("module", self.on_return, self.is_piece)

    def describe(self) -> str:
        section = self.module.sections[self.section]
        return f"pc={section.name or section.landmark}+{self.offset:#x}"


class UserObject(NamedTuple):
    """An executable or a shared library."""

    path: str
    """On the target."""
    host_path: Path
    build_id: bytes | None
    kind: Literal["absolute", "dynamic"]
    """ET_EXEC is used at its link-time addresses; ET_DYN is relative to where it was loaded."""


class Semaphore(NamedTuple):
    """A 16-bit counter in the probed object. The object skips a mark while it is zero."""

    address: int
    """As linked."""
    file_offset: int
    why_not_by_kernel: str
    """Empty if a uprobe's reference counter is sound for it. If not, only a module raises it."""
    starters: tuple[tuple[int, int], ...]
    """The addresses and file offsets of code that runs first whenever the object is loaded."""


class Role(IntEnum):
    """What a uprobe is for. These are the numbers of runtime/core/sites/user_roles.h."""

    HIT = 0
    CALL = 1
    """The entry of a function whose return is probed, where the call is recorded."""
    RETURN = 2
    SHARED_RETURN = 3
    """Calls of other functions end there too, so only a record shows that it is this one's."""
    RETURN_ADDRESS = 4
    JUMP_OUT = 5
    """The call may go on in unknown code, so its return address must be probed."""
    UNWIND = 6
    """An exception or a longjmp starts or ends."""
    REENTRY = 7
    """A jump that leads to the site within one call, so the next hit does not count."""
    NO_REENTRY = 8
    """Reached if that jump is not taken."""


class Companion(NamedTuple):
    """A further uprobe that a site needs."""

    role: Role
    address: int
    file_offset: int
    popped: int = 0
    """The registers that a return takes off the stack, as a mask."""
    tail_calls: int = 0
    """The most that lead to it."""
    object: UserObject | None = None
    """If it is in another file than its site."""
    displaced: Relocated | None = None


class UserSite(NamedTuple):
    """An instruction of a user-space object."""

    object: UserObject
    address: int
    """As linked."""
    file_offset: int
    on_return: bool
    semaphore: Semaphore | None = None
    """The semaphore of a mark that has one."""
    executable: UserObject | None = None
    """For `.library`: the site fires only in processes that run this."""
    companions: tuple[Companion, ...] = ()
    pid: int = 0
    """For `process(PID)`: the site fires only in that process."""
    why_no_uprobe: Obstacle | None = None
    """Set if the kernel's uprobes cannot take the instruction, so only another engine can."""
    displaced: Relocated | None = None
    """Set if the instruction can make way for a trap."""
    if_executed: bool = False
    """Whether a trap fires only if the instruction's condition holds, as ARM's uprobes do."""
    in_goroutine: bool = False
    """If so, its stack may move, so a call is known by its goroutine and its depth."""

    @property
    def traits(self) -> Traits:
        return _IN_PROGRAM

    @property
    def needs_record(self) -> bool:
        """Whether its returns can be told only from a record that was made at the entry."""
        plain = (Role.RETURN, Role.REENTRY, Role.NO_REENTRY)
        return any(each.role not in plain for each in self.companions)

    def describe(self) -> str:
        where = f"pc=.{self.object.kind}+{self.address:#x} offset={self.file_offset:#x}"
        if self.semaphore:
            raiser = "module" if self.semaphore.why_not_by_kernel or self.displaced else "kernel"
            where += f" semaphore={self.semaphore.address:#x} by {raiser}"
        return f"{where} pid={self.pid}" if self.pid else where


class Selector(NamedTuple):
    """A choice of processes: by one of these, or else all that are traced."""

    pid: int = 0
    path: str = ""
    """The path of their executable, on the target."""
    build_id: str = ""
    host_path: Path | None = None
    """A copy of `path` that a guest can run, if there is one here."""


class TaskSite(NamedTuple):
    """An event in the life of a process or of a thread."""

    event: str
    """As in the probe point: begin, thread.end, syscall.return, mmap and so on."""
    selector: Selector

    @property
    def traits(self) -> Traits:
        return _TASK

    def describe(self) -> str:
        return "task finder"


class SyscallSite(NamedTuple):
    """The start or the end of one system call, or of any."""

    on_return: bool
    abi: int | None = None
    """0 for the kernel's own, and 1 for that of 32-bit tasks on a 64-bit kernel."""
    number: int | None = None
    arguments: tuple[Argument, ...] = ()

    @property
    def traits(self) -> Traits:
        return _SYSCALL

    def describe(self) -> str:
        return "any call" if self.number is None else f"call {self.number} of ABI {self.abi}"


class TracepointSite(NamedTuple):
    """A tracepoint of the kernel or of one of its modules."""

    name: str
    is_built_in: bool
    """If not, it is probed whenever a module that has it is loaded."""
    is_wanted_by_name: bool
    """Whether the script names it without a wildcard, so that its absence deserves a warning."""
    argument_sizes: Callable[[int], tuple[int, ...]]
    """The bytes in which each of its first N arguments is passed. This may need its types."""

    @property
    def traits(self) -> Traits:
        return _TRACEPOINT

    def describe(self) -> str:
        return "tracepoint" if self.is_built_in else "tracepoint of a module"
