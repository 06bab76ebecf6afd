"""Both halves of a script for BPF: its event handlers, and the executable that loads them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from stapy.emit.bpf.features import may_have_exception_index, setting_of
from stapy.emit.bpf.idle_pages import meets_idle_pages
from stapy.emit.bpf.interface import Attachment, BpfCode, BpfOptions
from stapy.emit.bpf.script import emit_bpf
from stapy.emit.images import needs_images
from stapy.emit.loader_checks import check_native_handlers, check_portability, native_steps
from stapy.emit.loader_parameters import parameters_read
from stapy.emit.render import render
from stapy.emit.script import EmitOptions, Row, Script
from stapy.emit.semaphores import Semaphores
from stapy.emit.tables import Numbering, Tables
from stapy.ir import ops
from stapy.ir.primitives import PRIMITIVES
from stapy.ir.program import Function, Probe, Program
from stapy.probes.facility_sites import PacketSite, WatchSite
from stapy.probes.sites import (
    AbsoluteSite,
    KernelModule,
    KernelSite,
    ModuleSite,
    SymbolSite,
    SyscallSite,
    TaskSite,
    TracepointSite,
    UserSite,
)
from stapy.probes.traits import Traits
from stapy.targets.target import Target

KERNEL_SOURCE = "script.bpf.c"

# Each has a family in runtime/loader/, and a table in loader.c.j2.
_FAMILIES: dict[type, str] = {
    **dict.fromkeys((KernelSite, AbsoluteSite, SymbolSite, ModuleSite), "bpf_kprobe"),
    UserSite: "bpf_uprobe",
    PacketSite: "bpf_packet",
    **dict.fromkeys((TracepointSite, SyscallSite), "bpf_tracepoint"),
    TaskSite: "bpf_task",
}
_INQUIRIES = {"task_current", "any_task", "jiffies", "read_kernel", "kernel_string", "kernel_bytes"}
_INQUIRIES |= {"quoted_bytes", "wide_string", "kernel_names", "print_kernel_names"}


class Landmarks(NamedTuple):
    """Where the kernel was linked."""

    text: int = 0
    anchor: int = 0


class Halves(NamedTuple):
    files: dict[str, str]
    code: BpfCode


def emit_halves(
    program: Program,
    options: EmitOptions,
    bpf_options: BpfOptions,
    find_landmarks: Callable[[], Landmarks],
) -> Halves:
    tables = Tables(program, options.limits["MAXSTRINGLEN"])
    if bpf_options.target.debug_sources.is_portable:
        check_portability(program, tables.graph)
    inquires = _inquires(program, tables, bpf_options.target)
    more_headers = (*bpf_options.more_headers, *["bpf/inquiry.h"] * inquires)
    code = emit_bpf(program, bpf_options._replace(more_headers=more_headers), tables)
    check_native_handlers(program, tables.graph, bpf_options)

    loader = _Loader(program, options, tables, bpf_options, code)
    loader.needs_object = inquires or bool(code.attachments or code.following)
    if loader.needs_kernel_bias or loader.sites_of(KernelSite):
        loader.landmarks = find_landmarks()
    files = {KERNEL_SOURCE: code.kernel_source, **loader.files()}
    return Halves(files, code)


def _inquires(program: Program, tables: Tables, target: Target) -> bool:
    """Whether the runner needs the program of bpf/inquiry.h."""
    steps = (step for _, step in native_steps(program, tables.graph))
    everywhere = (step for routine in program.routines() for step in ops.walk(routine.body))
    invoked = {*filter(None, map(_invoked, everywhere))}
    unwinds = any(PRIMITIVES[name].header == "core/backtrace.h" for name in invoked)
    return (
        any(_invoked(step) in _INQUIRIES for step in steps)
        or any(_relocates(probe, ModuleSite, tables) for probe in program.probes)
        or any(isinstance(each.site, SymbolSite) for p in program.probes for each in p.placements)
        or needs_images(invoked)
        or (unwinds and may_have_exception_index(target))
    )


def _invoked(step: ops.Op) -> str | None:
    return step.primitive.name if isinstance(step, ops.Invoke) else None


def _relocates(probe: Probe, kind: type, tables: Tables) -> bool:
    """Whether it reads a variable of the object that such a site of it is in."""
    return any(isinstance(each.site, kind) for each in probe.placements) and any(
        _invoked(step) == "relocate"
        for handler in filter(None, (probe.entry_handler, probe.handler))
        for step in tables.graph.walk_through(handler.body)
    )


class _Loader(Script):
    """The native half. Every site has its row, but only the native ones have a handler here."""

    is_loader = True

    def __init__(
        self,
        program: Program,
        options: EmitOptions,
        tables: Tables,
        bpf_options: BpfOptions,
        code: BpfCode,
    ) -> None:
        self.target, self.features, self.code = bpf_options.target, bpf_options.features, code
        self.parameters = list(parameters_read(code.attachments, tables.graph, bpf_options))
        probed = [site for _, site in self.sites_of(UserSite)]
        for site in (*probed, *(each.uprobe.site for each in code.uprobes)):
            for each in filter(None, (site.object, site.executable)):
                tables.objects(each)
        super().__init__(program, options, tables)
        self.needs_object = False
        self.marks = Semaphores(probed)
        tables.headers.add("loader/sites.h")
        self.landmarks = Landmarks()
        self.probed_modules = Numbering[KernelModule]()
        for _, site in self.sites_of(ModuleSite):
            self.probed_modules(site.module)
        for _, site in self.sites_of(TaskSite):
            if site.selector.path:
                self.tasks.programs(site.selector.path)
        if code.following:
            tables.headers.add("loader/task_sites.h")
        self.handler_locations = {
            probe: tables.location(probe.handler.span)
            for probe in dict.fromkeys(each.probe for each in code.attachments)
        }

    def files(self) -> dict[str, str]:
        own = render("loader.c.j2", script=self)
        return {"script.c": "\n".join([*super().files().values(), own, self.code.runner_source])}

    def sites_of(self, *kinds: type) -> list[tuple[int, Any]]:
        """Each with its place among the attachments."""
        sites = (each.placement.site for each in self.code.attachments)
        return [(number, site) for number, site in enumerate(sites) if isinstance(site, kinds)]

    def family_sites(self, family: str) -> list[tuple[int, Any]]:
        return self.sites_of(*(kind for kind, name in _FAMILIES.items() if name == family))

    @property
    def jumps_out(self) -> bool:
        return bool(self.code.later_uprobes)

    @property
    def raw_tracepoints(self) -> list[tuple[str, str, bool, bool]]:
        """In the order of attachment: as in the module, @entry values are saved last."""
        prefetchers, rows, savers = {}, {}, {}
        for each in self.code.attachments:
            if isinstance(site := each.placement.site, TracepointSite):
                rows[site.name, each.program] = site.is_built_in, site.is_wanted_by_name
            elif isinstance(site, SyscallSite):
                rows["sys_exit" if site.on_return else "sys_enter", each.program] = True, True
                if each.prefetch_program:
                    prefetchers["sys_enter", each.prefetch_program] = True, True
                if each.entry_program:
                    savers["sys_enter", each.entry_program] = True, True
        return [(*names, *facts) for names, facts in (prefetchers | rows | savers).items()]

    def file_number(self, path: str) -> int:
        """Its place among the manifest's files."""
        return [*(each.path for each in self.objects.items), *self.tasks.programs.items].index(path)

    def location_of(self, attachment: Attachment) -> int:
        return self.handler_locations[attachment.probe]

    @property
    def families(self) -> list[str]:
        used = {type(each.placement.site) for each in self.code.attachments}
        attaching = dict.fromkeys(family for kind, family in _FAMILIES.items() if kind in used)
        following = self.code.following
        choosing = ["bpf_target_set"] if following else []
        choosing += ["bpf_executable"] if following and following.executables else []
        return [
            *["bpf_parameter"] * bool(self.parameters),
            "events",
            *["stack_tables"] * ("traces.h" in self.code.headers),
            *choosing,
            *["counter"] * ("counters.h" in self.code.headers),
            *["bpf_call"] * ("user_calls.h" in self.code.headers),
            *["bpf_stale_call"] * ("exits.h" in self.code.headers),
            *["bpf_return_address"] * self.jumps_out,
            *attaching,
            *["file"] * bool(self.facilities.file_sites),
            *(table.family for table in self.site_tables),
        ]

    @property
    def site_names(self) -> list[str]:
        """A kernel probe that is refused is reported by its point."""
        return sorted({*super().site_names, *["point"] * ("bpf_kprobe" in self.families)})

    @property
    def needs_kernel_bias(self) -> bool:
        if any(site.anchor for _, site in self.sites_of(WatchSite)):
            return True
        return "kernel_anchor" in {*self.code.primitives, *self.tables.primitives} or any(
            _relocates(probe, KernelSite, self.tables) for probe in self.program.probes
        )

    @property
    def finds_absent_pages(self) -> bool:
        return self.code.finds_absent_pages

    @property
    def meets_idle_pages(self) -> bool:
        return meets_idle_pages(self.target, self.code.primitives)

    @property
    def table_space(self) -> int:
        if not any(_relocates(probe, ModuleSite, self.tables) for probe in self.program.probes):
            return 0
        sections = sum(len(module.sections) for module in self.probed_modules.items)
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

    def _primitives(self) -> set[str]:
        return self.tables.primitives | self.code.primitives

    def _needs_images(self) -> bool:
        """runtime/loader/ refers to them wherever it names anything."""
        headers = {PRIMITIVES[name].header for name in self._primitives()}
        return not headers.isdisjoint(("core/backtrace.h", "core/kernel_lines.h"))

    def _functions_to_write(self) -> list[Function]:
        bodies = (each.handler.body for each in filter(_has_native_site, self.program.probes))
        called = {each for body in bodies for each in self.tables.graph.functions_behind(body)}
        return [function for function in self.program.functions if function in called]

    def _add_probe(self, probe: Probe) -> None:
        handler = self._add_handler(probe, probe.handler) if _has_native_site(probe) else "NULL"
        for each in probe.placements:
            self.rows.append(Row(len(self.rows), each.site, each, handler, None, 0))

    def _rows_of(self, kind: type) -> list[Row]:
        return [row for row in super()._rows_of(kind) if _has_a_modules_table(row.site.traits)]


def _has_a_modules_table(traits: Traits) -> bool:
    return not traits.is_event or bool(traits.table and traits.table.bpf_program)


def _has_native_site(probe: Probe) -> bool:
    return any(not each.site.traits.is_event for each in probe.placements)
