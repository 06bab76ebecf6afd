"""Both parts of a script for BPF: its event handlers, and the executable that loads them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from stapy.emit.bpf.interface import Attachment, BpfCode, BpfOptions
from stapy.emit.bpf.kernel.features import may_have_exception_index, setting_of
from stapy.emit.bpf.kernel.idle_pages import meets_idle_pages
from stapy.emit.bpf.loader.checks import check_native_handlers, check_portability, native_steps
from stapy.emit.bpf.script import emit_bpf
from stapy.emit.engine import EngineTables, Plan, Subsystem, placed_sites, plans_for, plans_in
from stapy.emit.images import needs_images
from stapy.emit.render import render
from stapy.emit.script import EmitOptions, Script
from stapy.emit.tables import Tables
from stapy.ir import ops
from stapy.ir.primitives import Topic, topics_of
from stapy.ir.program import Function, Probe, Program
from stapy.probes.traits import Site
from stapy.targets.target import Target

KERNEL_SOURCE = "script.bpf.c"

# The tables of these are in loader.c.j2, and refer to `sp_attachments`. The rest are a module's.
_ATTACHED = frozenset(Subsystem) - {
    *(Subsystem.PHASES, Subsystem.TABLES, Subsystem.COUNTERS, Subsystem.FILES)
}
_KERNEL_READS = {
    "task_current",
    "any_task",
    "jiffies",
    "read_kernel",
    "kernel_string",
    "kernel_bytes",
}
_KERNEL_READS |= {"quoted_bytes", "wide_string", "kernel_names", "print_kernel_names"}


class Landmarks(NamedTuple):
    """The link-time addresses of `_stext` and `init_task`, by which the kernel is relocated."""

    text: int = 0
    anchor: int = 0


class BpfOutput(NamedTuple):
    """The C of the BPF object and of its loader, by file name, with the facts of the former."""

    files: dict[str, str]
    code: BpfCode


def emit_bpf_script(
    program: Program,
    options: EmitOptions,
    bpf_options: BpfOptions,
    find_landmarks: Callable[[], Landmarks],
) -> BpfOutput:
    """Writes the BPF object's C and the loader's. `find_landmarks` is called only if needed."""
    tables = Tables(program, options.limits["MAXSTRINGLEN"])
    if bpf_options.target.debug_sources.is_portable:
        check_portability(program, tables.graph)
    reads_kernel = _reads_kernel(program, tables, bpf_options.target)
    more_headers = (*bpf_options.more_headers, *["bpf/kernel_reader.h"] * reads_kernel)
    with_headers = bpf_options._replace(more_headers=more_headers)
    code = emit_bpf(program, with_headers, tables, options.engines)
    check_native_handlers(program, tables.graph, bpf_options)

    loader = _Loader(program, options, tables, bpf_options, code)
    loader.needs_object = reads_kernel or bool(code.attachments or code.following)
    if loader.needs_kernel_bias or any(x.site.traits.base == "kernel" for x in code.attachments):
        loader.landmarks = find_landmarks()
    files = {KERNEL_SOURCE: code.kernel_source, **loader.files()}
    return BpfOutput(files, code)


def _reads_kernel(program: Program, tables: Tables, target: Target) -> bool:
    """Whether the runner needs the program of bpf/kernel_reader.h."""
    steps = (step for _, step in native_steps(program, tables.graph))
    everywhere = (step for routine in program.routines() for step in ops.walk(routine.body))
    invoked = {*filter(None, map(_invoked, everywhere))}
    unwinds = Topic.BACKTRACES in topics_of(invoked)
    return (
        any(_invoked(step) in _KERNEL_READS for step in steps)
        or any(_relocates(probe, "module", tables) for probe in program.probes)
        or any(each.site.traits.is_by_name for p in program.probes for each in p.placements)
        or needs_images(invoked)
        or (unwinds and may_have_exception_index(target))
    )


def _invoked(step: ops.Op) -> str | None:
    return step.primitive.name if isinstance(step, ops.Invoke) else None


def _relocates(probe: Probe, base: str, tables: Tables) -> bool:
    """Whether it has a site in the kernel or in a module, and reads a variable of that."""
    return any(each.site.traits.base == base for each in probe.placements) and any(
        _invoked(step) == "relocate"
        for handler in filter(None, (probe.entry_handler, probe.handler))
        for step in tables.graph.walk_through(handler.body)
    )


class _Loader(Script):
    """The native part. Every site has its row, but only the native ones have a handler here."""

    is_loader = True
    service_order = (
        *("bpf_parameter", "events", "stack_tables", "bpf_target_set", "bpf_executable"),
        *("counter", "bpf_call", "bpf_stale_call", "bpf_return_address"),
    )
    # Counters are a service here, which is armed only if an event handler reads one.
    arming_order = (
        *(Subsystem.KERNEL_CODE, Subsystem.USER_CODE, Subsystem.PACKETS, Subsystem.SYSTEM_CALLS),
        *(Subsystem.TRACEPOINTS, Subsystem.TASKS, Subsystem.FILES, Subsystem.TABLES),
    )

    def __init__(
        self,
        program: Program,
        options: EmitOptions,
        tables: Tables,
        bpf_options: BpfOptions,
        code: BpfCode,
    ) -> None:
        self.target, self.features, self.code = bpf_options.target, bpf_options.features, code
        attached = {each.number: each for each in code.attachments}
        sites = (attached.get(each.number, each) for each in placed_sites(program))
        plans = plans_for(sites, options.engines)
        self._attaching = [plan for plan in plans if plan.subsystem in _ATTACHED]
        for probed in (each for plan in self._attaching for each in plan.objects):
            tables.objects(probed)
        super().__init__(program, options, tables, plans)
        for path in (each for plan in self._attaching for each in plan.programs):
            self.programs(path)
        self.needs_object = False
        tables.headers.add("loader/attach/sites.h")
        self.landmarks = Landmarks()
        if code.following:
            tables.headers.add("loader/tasks/task_sites.h")
        self.handler_locations = {
            probe: tables.location(probe.handler.span)
            for probe in dict.fromkeys(each.probe for each in code.attachments)
        }

    def files(self) -> dict[str, str]:
        own = render("loader.c.j2", script=self, Subsystem=Subsystem)
        return {"script.c": "\n".join([*super().files().values(), own, self.code.runner_source])}

    def attaching_tables(self, *subsystems: Subsystem) -> list[EngineTables]:
        """The tables that go into one part of loader.c.j2."""
        return [x.tables for x in plans_in(self._attaching, subsystems) if x.tables]

    def file_number(self, path: str) -> int:
        """Its place among the manifest's files."""
        return [*(each.path for each in self.objects.items), *self.programs.items].index(path)

    def location_of(self, attachment: Attachment[Site]) -> int:
        return self.handler_locations[attachment.probe]

    @property
    def needs_kernel_bias(self) -> bool:
        if any(plan.needs_kernel_bias for plan in self.plans):
            return True
        return "kernel_anchor" in {*self.code.primitives, *self.tables.primitives} or any(
            _relocates(probe, "kernel", self.tables) for probe in self.program.probes
        )

    @property
    def finds_absent_pages(self) -> bool:
        return self.code.finds_absent_pages

    @property
    def meets_idle_pages(self) -> bool:
        return meets_idle_pages(self.target, self.code.primitives)

    @property
    def table_space(self) -> int:
        if not any(_relocates(probe, "module", self.tables) for probe in self.program.probes):
            return 0
        sections = sum(plan.module_sections for plan in self.plans)
        return 2 * self.target.architecture.word_size * sections

    @property
    def hz(self) -> int:
        is_wanted = "hz" in self.tables.primitives
        return int(setting_of(self.target.kernel, "CONFIG_HZ") or 0) if is_wanted else 0

    @property
    def manifest(self) -> Iterator[tuple[str, str | bytes]]:
        yield from super().manifest
        if self.landmarks.text:
            yield "kernel-sites", ""

    def _laid_out(self) -> list[Plan]:
        return [plan for plan in self.plans if plan.subsystem not in _ATTACHED]

    def _services(self) -> list[str]:
        return ["events", *self.code.services]

    def _primitives(self) -> set[str]:
        return self.tables.primitives | self.code.primitives

    def _needs_images(self) -> bool:
        """runtime/loader/ refers to them wherever it names anything."""
        return not topics_of(self._primitives()).isdisjoint((Topic.BACKTRACES, Topic.KERNEL_LINES))

    def _functions_to_write(self) -> list[Function]:
        bodies = (each.handler.body for each in filter(_has_native_site, self.program.probes))
        called = {each for body in bodies for each in self.tables.graph.functions_behind(body)}
        return [function for function in self.program.functions if function in called]

    def _add_probe(self, probe: Probe) -> None:
        is_native = _has_native_site(probe)
        self.handler_names[probe] = self._add_handler(probe, probe.handler) if is_native else "NULL"


def _has_native_site(probe: Probe) -> bool:
    return any(not each.site.traits.is_event for each in probe.placements)
