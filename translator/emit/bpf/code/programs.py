"""The programs that run one probe's handler at the sites that have one trigger."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, Self

from stapy.emit.bpf.code.body import BpfBody
from stapy.emit.bpf.code.formats import MOST_STAGED
from stapy.emit.bpf.code.page_faults import finds_absent_pages
from stapy.emit.bpf.interface import Attachment, BpfOptions, ProgramKind
from stapy.emit.bpf.kernel.features import setting_of
from stapy.emit.bpf.plan.scratch_layout import text_size
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.emit.bpf.refusals import VerifierRestrictions
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.dead_stores import remove_dead_stores
from stapy.ir.inlining import Inliner
from stapy.ir.ops import Constant, Op, walk
from stapy.ir.prefetch import Prefetcher, reads_user_memory
from stapy.ir.program import Handler, Placement, Probe
from stapy.ir.types import Type
from stapy.probes.traits import Site

if TYPE_CHECKING:
    from stapy.emit.bpf.code.events import Start

NAME_READERS = {"probe_point": "point", "probe_name": "name", "probe_function": "function"}
_SLEEPABLE = {"kprobe": "uprobe.s", "raw_tracepoint": "raw_tracepoint.s"}


class Routine(NamedTuple):
    """A handler, or what saves the @entry values for one."""

    name: str
    body: BpfBody
    is_entry: bool
    programs: dict[str, str]
    """The C of the site's number, for each program that runs it."""
    start: Start | None = None
    """For a tracepoint, a system call or a packet."""
    section: str = ""
    restarts: bool = False
    """It runs again after it has faulted a page in: see runtime/bpf/values/page_faults.h."""
    is_prefetch: bool = False


class Passage(NamedTuple):
    """The C that stands around a routine's body. Any of it may be empty."""

    skips: str = ""
    """A condition under which the hit does not count, whichever process it is in."""
    admits: str = ""
    """A condition that finds the @entry values of the call."""
    bias: str = ""
    before_restart: str = ""
    saves: str = ""


class Group:
    """The sites of one probe that share a trigger. An engine may bring its own subclass."""

    def __init__(self, name: str, probe: Probe, trigger: Trigger, options: BpfOptions) -> None:
        self.name = name
        self.probe = probe
        self.trigger = trigger
        self.placements: dict[int, Placement] = {}
        self.steps: list[Op] = []
        self.entry_steps: list[Op] | None = None
        self.prefetch_steps: list[Op] | None = None
        self.routines: list[Routine] = []
        self.saved_size = 0
        self._options = options
        self._architecture = options.target.architecture

    @classmethod
    def provide(cls, groups: Sequence[Self], unit: BpfUnit) -> None:
        """Adds what all the groups of one class need, once their routines have been written."""

    def inline(self, graph: CallGraph) -> None:
        """Inlines the probe's handlers into `steps`, `entry_steps` and `prefetch_steps`."""
        self.steps = self._inlined(self.probe.handler, graph, is_return=self.trigger.is_return)
        if self.probe.entry_handler:
            self.entry_steps = self._inlined(self.probe.entry_handler, graph, is_return=False)
        elif self.records_calls or self.awaits_system_call:
            self.entry_steps = []
        if self.trigger.event == "syscall" and self._options.features.sleepable_syscalls:
            self.prefetch_steps = self._prefetch_of_system_call(graph)

    def bodies(self) -> list[list[Op]]:
        """The inlined bodies that the group has, in the order in which they run."""
        every = (self.prefetch_steps, self.entry_steps, self.steps)
        return [each for each in every if each is not None]

    def _prefetch_of_system_call(self, graph: CallGraph) -> list[Op] | None:
        """While a tracepoint's program sleeps, the kernel passes over it on that CPU.

        So the handler never sleeps. A program before it does, whose misses lose no hit.
        """
        steps = (self.entry_steps or []) if self.trigger.is_return else self.steps
        reads = any(reads_user_memory(op, self._architecture) for op in walk(steps))
        if not reads or not self._options.features.full_jit:
            return None
        return Prefetcher(graph, self._architecture).prefetch(steps, self.probe.handler.span)

    def invokes(self, *names: str) -> bool:
        steps = (op for body in self.bodies() for op in walk(body))
        return any(isinstance(op, ops.Invoke) and op.primitive.name in names for op in steps)

    def kind(self, is_entry: bool) -> ProgramKind:
        """The kind of program, by which runs are counted where the kernel does not count misses."""
        if self.trigger.kind != "KPROBE":
            return self.trigger.kind
        if self._options.features.kprobe_misses:
            return "OTHER"
        return "SAVER" if is_entry else "KPROBE"

    @property
    def records_calls(self) -> bool:
        """Whether a return needs a record of its entry, even without @entry values."""
        return False

    @property
    def awaits_system_call(self) -> bool:
        return self.trigger.event == "syscall" and self.trigger.is_return

    @property
    def addresses(self) -> dict[int, int]:
        """The link-time address of each site, by its number, if the handler needs them."""
        return {}

    @property
    def bias(self) -> str:
        """The C of the load bias at an entry, if the handler needs it."""
        if not self.invokes("relocate"):
            return ""
        if addresses := set(self.addresses.values()):
            address = f"{min(addresses):#x}ULL" if len(addresses) == 1 else "sp_site_address(c)"
            counter = self._architecture.registers[self._architecture.dwarf_registers[-1]]
            return f"SP_CONTEXT_WORD({counter}) - {address}"
        sources = {"kernel": "*sp_word(c, SP_WORD_KERNEL_BIAS)", "module": "sp_module_bias(c)"}
        return sources.get(self.trigger.bias, "0")

    @property
    def saved_header_size(self) -> int:
        """The bytes that come before the @entry values: see sp_await_return()."""
        return 16 * self.awaits_system_call

    @property
    def side_programs(self) -> list[tuple[str, str, str]]:
        """The name, the section and the C of each program that runs no code of the script's."""
        return []

    def passage(self, is_entry: bool) -> Passage:
        """The C around the handler's body or, with `is_entry`, around that of its entry."""
        if self.entry_steps is None:
            return Passage(bias=self.bias)
        architecture = self._architecture
        stack = f"SP_CONTEXT_WORD({architecture.registers[architecture.stack_pointer]})"
        if is_entry:
            return Passage(bias=self.bias, saves=f"sp_save(c, {stack});")
        if self.trigger.event:
            return Passage()
        # See sp_recall_call().
        place = f"{stack} - {architecture.entry_frame_offset}, 1, 0"
        if pushes := architecture.bpf.trampoline_pushes:
            place = f"sp_context_address(c, context) + {pushes[0]}, {len(pushes)}, "
            place += str(pushes[-1] - pushes[0])
        return Passage(admits=f"sp_recall(c, {place})", bias=self.bias)

    @property
    def needs_site(self) -> bool:
        """Whether the handler must know which of its sites has fired."""
        return (
            self._options.is_timed
            or self.entry_steps is not None
            or self.invokes(*NAME_READERS)
            or "sp_site_address" in self.bias
            or "sp_module_bias" in self.bias
        )

    @property
    def has_stubs(self) -> bool:
        """Whether each site needs a program of its own, to tell the handler its number."""
        event = self.trigger.event
        is_told = event == "syscall" if event else self._options.features.cookies
        return self.needs_site and len(self.placements) > 1 and not is_told

    def probe_number(self, unit: BpfUnit) -> str:
        """The C of what an origin calls the site. It never costs a site a program of its own."""
        names = unit.tables.probe_names
        first, *others = self.placements
        if not others or not names.tells_apart(self.probe):
            return str(names.of_site(first))
        if self.needs_site or self.trigger.event == "syscall":
            site = "c->site"
        elif self._options.features.cookies and self.trigger.section in ("kprobe", "perf_event"):
            site = "(u32)bpf_get_attach_cookie(context)"
        else:
            return str(names.of_any(self.placements.values()))
        return f"{site} + {names.of_site(first) - first}"

    def write(self, unit: BpfUnit) -> None:
        """Writes the C of each body into `routines`, and adds what it needs to `unit`."""
        sizes = [
            8 if of is Type.LONG else text_size(unit.lengths.of_saved(self, slot))
            for slot, of in enumerate(self.probe.saved_types)
        ]
        saved = list(accumulate(sizes, initial=self.saved_header_size))
        self.saved_size = saved[-1]
        for steps, start in zip(self.bodies(), self.starts(unit), strict=True):
            is_entry = steps is self.entry_steps
            trigger = self.trigger._replace(is_return=False) if is_entry else self.trigger
            body = BpfBody(unit, steps, self.probe.handler.span, trigger, saved)
            unit.primitives |= body.primitives
            if body.is_long:
                unit.headers.add("overload.h")
            unit.space.frame_end = max(unit.space.frame_end, body.frame.end)
            staged = MOST_STAGED if body.staged and body.has_loops else body.staged
            unit.space.staging = max(unit.space.staging, min(staged, MOST_STAGED))
            is_prefetch = steps is self.prefetch_steps
            name = self.name + "_entry" * is_entry + "_prefetch" * is_prefetch
            programs = self.programs_of(name)
            restarts = (is_prefetch or self.trigger.may_sleep) and _can_restart(body)
            section = _SLEEPABLE[self.trigger.section] if restarts else self.trigger.section
            routine = Routine(name, body, is_entry, programs, start, section, restarts, is_prefetch)
            self.routines.append(routine)

    def starts(self, unit: BpfUnit) -> list[Start | None]:
        """For each of the `bodies`, how it learns about an event that has arguments."""
        return [None for _ in self.bodies()]

    def attachments(self) -> list[Attachment[Site]]:
        """Each site, with the names of the programs that serve it."""
        return [
            Attachment(
                number,
                self,
                placement,
                self._program(self.name, number),
                None if self.entry_steps is None else self._program(self.name + "_entry", number),
                self._program(self.name + "_prefetch", number) if self.prefetch_steps else None,
            )
            for number, placement in self.placements.items()
        ]

    def programs_of(self, routine: str) -> dict[str, str]:
        """The C of the site's number, for each program that runs it."""
        return {self._program(routine, number): self._site(number) for number in self.placements}

    def _program(self, routine: str, number: int) -> str:
        return f"sp_{routine}_{number}" if self.has_stubs else f"sp_{routine}"

    def _site(self, number: int) -> str:
        if not self.needs_site:
            return "0"
        is_shared = len(self.placements) > 1 and not self.has_stubs
        return "bpf_get_attach_cookie(context)" if is_shared else str(number)

    def _inlined(self, handler: Handler, graph: CallGraph, *, is_return: bool) -> list[Op]:
        limits = self._options.limits
        known = {
            "is_return": Constant(int(is_return)),
            "has_registers": Constant(int(self.trigger.has_registers)),
            "in_system_call": Constant(int(self.trigger.event == "syscall")),
        }
        if not self.trigger.may_sleep:
            known["may_restart"] = Constant(0)
        if not self.trigger.is_sample:
            known["in_user_space"] = Constant(int(self.trigger.in_user_space))
        for reader, field in NAME_READERS.items():
            names = {
                site_name(each, field, limits["MAXSTRINGLEN"]) for each in self.placements.values()
            }
            if len(names) == 1:
                known[reader] = Constant(names.pop())
        if rate := setting_of(self._options.target.kernel, "CONFIG_HZ"):
            known["hz"] = Constant(int(rate))

        restrictions = VerifierRestrictions(self._options.features)
        steps = Inliner(graph, limits, restrictions, known).inline(handler)
        remove_dead_stores(steps)
        return steps


def site_name(placement: Placement, field: str, max_string: int) -> bytes:
    """The point, the name or the function of a site, cut to fit a script's string."""
    name: str = getattr(placement, field)
    return name.encode(errors="surrogateescape")[: max_string - 1]


def _can_restart(body: BpfBody) -> bool:
    """A sleepable program may not use the maps that hold counters."""
    uses_counters = "read_counter" in body.primitives
    return body.reads_user_memory and finds_absent_pages(body.unit) and not uses_counters
