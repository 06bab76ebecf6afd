"""Decides every fact that the templates lay out."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from stapy.debuginfo.loading import loaded_contents
from stapy.emit.facilities import Facilities
from stapy.emit.frames import Depth, Frame
from stapy.emit.globals import is_map
from stapy.emit.images import images_source, kernel_lines_source, needs_images, walks_kernel_stack
from stapy.emit.key_sizes import short_columns
from stapy.emit.probe_names import prints
from stapy.emit.render import render
from stapy.emit.routines import Body, saved_offsets, write_function, write_handler
from stapy.emit.semaphores import Semaphores
from stapy.emit.silence import causes_of_silence
from stapy.emit.site_tables import site_tables
from stapy.emit.tables import Tables, type_letters
from stapy.emit.tasks import Tasks, segments_of
from stapy.emit.text import c_name
from stapy.emit.user_sites import uprobes_of, with_jumps_at_entries_merged
from stapy.ir.limits import Limits
from stapy.ir.ops import Foreach
from stapy.ir.primitives import PRIMITIVES
from stapy.ir.program import Function, Handler, Placement, Probe, Program
from stapy.ir.regex import MINIMUM_SPACE
from stapy.probes.facility_sites import WatchSite
from stapy.probes.sites import (
    AbsoluteSite,
    KernelModule,
    KernelSite,
    ModuleSite,
    PhaseSite,
    Role,
    SymbolSite,
    SyscallSite,
    TaskSite,
    TracepointSite,
    UserObject,
    UserSite,
)

if TYPE_CHECKING:
    from stapy.emit.events import Events
    from stapy.probes.images import Images

_MANIFEST_VERSION = "1"
_RECURSION_ALLOWANCE = 10
_ENTRIES_WORTH_A_BATCH = 64
_NAME_READERS = {"point": "probe_point", "name": "probe_name", "function": "probe_function"}


class KernelIdentity(NamedTuple):
    release: str
    build_id: bytes | None


class EmitOptions(NamedTuple):
    limits: Limits
    kernel: KernelIdentity | None
    """None for the user runtime."""
    is_timed: bool = False
    suppresses_errors: bool = False
    images: Images | None = None


class _HandlerText(NamedTuple):
    name: str
    body: Body
    claims: list[tuple[str, str]]
    is_entry: bool


class Row(NamedTuple):
    """A site, with its place in the table of all sites."""

    number: int
    site: Any
    placement: Placement
    handler: str
    entry_handler: str | None
    saved_size: int


def emit(program: Program, options: EmitOptions) -> dict[str, str]:
    """The C of a script, by file name."""
    return Script(program, options, Tables(program, options.limits["MAXSTRINGLEN"])).files()


class Script:
    is_loader = False

    def __init__(self, program: Program, options: EmitOptions, tables: Tables) -> None:
        self.program = program
        self.options = options
        self.max_string = options.limits["MAXSTRINGLEN"]
        self.tables = tables
        self._frames = {each: Frame(each, self.max_string) for each in program.routines()}
        self.depth = Depth(self._frames, tables.graph)
        # Only a module's names of tasks are known to be short, and only there is memory scarce.
        is_module = options.kernel is not None and not self.is_loader
        self.short_columns = short_columns(program) if is_module else {}

        self.functions = [
            write_function(each, self._frames[each], tables) for each in self._functions_to_write()
        ]
        self.handlers: list[_HandlerText] = []
        self.rows: list[Row] = []
        for probe in program.probes:
            self._add_probe(probe)
        self.reports = self._reports()

        self.phases = sorted(self._rows_of(PhaseSite), key=lambda row: row.site.sequence)
        self.phases = [row for row in self.phases if row.site.phase != "never"]
        self.tracepoints = self._rows_of(TracepointSite)
        self.syscall_sites = self._rows_of(SyscallSite)
        self.kernel_sites = self._rows_of(KernelSite)
        self.absolute_sites = self._rows_of(AbsoluteSite)
        self.symbol_sites = self._rows_of(SymbolSite)
        self.modules: dict[KernelModule, list[Row]] = {}
        for row in self._rows_of(ModuleSite):
            self.modules.setdefault(row.site.module, []).append(row)
        self.user_sites = self._rows_of(UserSite)
        self.objects = tables.objects
        for row in self.user_sites:
            for each in filter(None, (row.site.object, row.site.executable)):
                self.objects(each)
        self.uprobes = with_jumps_at_entries_merged(
            uprobes_of((row.number, row.site, bool(row.entry_handler)) for row in self.user_sites)
        )
        self.semaphores = Semaphores(row.site for row in self.user_sites)
        self.tasks = Tasks((row.number, row.site) for row in self._rows_of(TaskSite))
        self.facilities = Facilities(self._rows_of, self.objects)
        self.site_tables = site_tables(
            ((row.number, row.placement) for row in self._rows_of(object)), self.objects
        )
        self.images = options.images if self._needs_images() else None
        self.optional_objects = self._add_images(self.images) if self.images else []
        tracked = self.objects.items if self.tracks_mappings else {}
        self.layouts = {each: segments_of(each) for each in tracked}
        self.locked = {each for handler in program.handlers() for each in handler.claims}

    def files(self) -> dict[str, str]:
        helpers = {"script": self, "c_name": c_name, "is_map": is_map, "type_letters": type_letters}
        files = {"script.c": render("script.c.j2", **helpers)}
        if self.tables.embedded.items or self.program.embedded_declarations:
            files["embedded.c"] = render("embedded.c.j2", **helpers)
        if self.images:
            files["images.c"] = images_source(self.images, self.objects.items, self._primitives())
        if self.options.images and "core/kernel_lines.h" in self.tables.headers:
            files["kernel_lines.c"] = kernel_lines_source(self.options.images)
        return files

    def _primitives(self) -> set[str]:
        return self.tables.primitives

    def _needs_images(self) -> bool:
        return needs_images(self.tables.primitives)

    def _add_images(self, images: Images) -> list[UserObject]:
        added = images.add_to(self.objects.items, self.tasks.programs.items)
        for each in added:
            self.objects(each)
        return added

    def _functions_to_write(self) -> list[Function]:
        return self.program.functions

    def _add_probe(self, probe: Probe) -> None:
        entry = self._add_handler(probe, probe.entry_handler) if probe.entry_handler else None
        handler = self._add_handler(probe, probe.handler)
        saved_size = saved_offsets(probe.saved_types, self.max_string)[-1]
        for each in probe.placements:
            self.rows.append(Row(len(self.rows), each.site, each, handler, entry, saved_size))

    def _add_handler(self, probe: Probe, handler: Handler) -> str:
        name = c_name("handler", len(self.handlers))
        body = write_handler(handler, self._frames[handler], self.tables, probe.saved_types)
        claims = [(self.tables.lock(each), access.name) for each, access in handler.claims.items()]
        self.handlers.append(_HandlerText(name, body, claims, handler is probe.entry_handler))
        return name

    def _reports(self) -> set[int]:
        """The sites that are no events, and whose handlers visit arrays."""
        numbers, found = count(), set()
        for probe in self.program.probes:
            own = {next(numbers): each.site.traits.is_event for each in probe.placements}
            steps = self.tables.graph.walk_through(probe.handler.body)
            if not all(own.values()) and any(isinstance(op, Foreach) for op in steps):
                found |= {number for number, is_event in own.items() if not is_event}
        return found

    def _rows_of(self, kind: type) -> list[Row]:
        return [row for row in self.rows if isinstance(row.site, kind)]

    @property
    def jumps_out(self) -> bool:
        """Whether return addresses are probed during the run."""
        return any(each.role is Role.JUMP_OUT or each.leaves_at_once for each in self.uprobes)

    @property
    def tracks_mappings(self) -> bool:
        """With the VMA tracker, which only a module has."""
        families = (PRIMITIVES[name].family for name in self.tables.primitives)
        return not self.is_loader and "mapping" in families

    @property
    def families(self) -> list[str]:
        """In the order in which they are armed."""
        asked = {PRIMITIVES[name].family for name in self.tables.primitives}
        rows = {
            "target_set": "target_set" in asked
            or self.user_sites
            or self.tasks.events
            or self.facilities.has_executables,
            "signal": "signal" in asked,
            "kernel_stack": walks_kernel_stack(self.tables.primitives),
            "task": self.tasks.events,
            "task_syscall": self.tasks.has("syscall", "syscall_return"),
            "task_mapping": self.tasks.has("mmap", "munmap"),
            "entry_batch": self._has_many_entry_probes(),
            "kprobe": self.kernel_sites or self.absolute_sites or self.symbol_sites,
            "module": self.modules,
            "call": any(each.is_recorded or each.has_reentries for each in self.uprobes),
            "return_address": self.jumps_out,
            "uprobe": self.user_sites,
            "semaphore": self.semaphores.sets,
            "syscall": self.syscall_sites,
            "tracepoint": any(row.site.is_built_in for row in self.tracepoints),
            "module_tracepoint": any(not row.site.is_built_in for row in self.tracepoints),
            "counter": self.facilities.counters,
            "file": self.facilities.file_sites,
            **{table.family: True for table in self.site_tables},
        }
        return [family for family, sites in rows.items() if sites]

    def _has_many_entry_probes(self) -> bool:
        """One that shares its place with a return probe costs nothing more to arm."""
        rows = (*self.kernel_sites, *self.symbol_sites)
        returns = sum(row.site.on_return for row in rows)
        entries = len(rows) - returns
        return entries - returns >= _ENTRIES_WORTH_A_BATCH

    @cached_property
    def events(self) -> Events | None:
        """The tables of tracepoints and system calls, if it needs any."""
        has_sites = bool(self.tracepoints or self.syscall_sites)
        if not has_sites and "core/events.h" not in self.tables.headers:
            return None
        from stapy.emit.events import Events

        return Events(self.program, self.tables.graph, has_sites=has_sites)

    @property
    def site_names(self) -> list[str]:
        """The names of sites that anything can ask for."""
        wanted = {
            name for name, reader in _NAME_READERS.items() if reader in self.tables.primitives
        }
        if self.options.is_timed or self.tables.embedded.items:
            wanted.add("point")
        if self.jumps_out:
            wanted.add("function")
        return sorted(wanted)

    @property
    def limits(self) -> Limits:
        limits = dict(self.options.limits)
        del limits["MAXSTRINGLEN"]
        limits["MAXNESTING"] = limits["MAXNESTING"] or self.depth.calls + _RECURSION_ALLOWANCE
        return limits

    @property
    def regex_space(self) -> int:
        needs = [regex.space(self.max_string) for regex in self.tables.regexes.items]
        return max([MINIMUM_SPACE, *needs])

    @property
    def prints_on_events(self) -> bool:
        return any(
            prints(probe, self.tables.graph)
            for probe in self.program.probes
            if not all(each.site.traits.runs_alone for each in probe.placements)
        )

    @property
    def manifest(self) -> Iterator[tuple[str, str | bytes]]:
        """See runtime/runner/manifest.h."""
        yield "version", _MANIFEST_VERSION
        if kernel := self.options.kernel:
            yield "kernel-release", kernel.release
            if kernel.build_id:
                yield "kernel-build-id", kernel.build_id.hex()
        if self.kernel_sites or any(row.site.anchor for row in self._rows_of(WatchSite)):
            yield "kernel-sites", ""
        if any(row.site.traits.reads_keys for row in self.rows):
            yield "input", ""
        if causes := causes_of_silence(self.program):
            yield "silence", causes
        for probed in self.objects.items:
            yield "file", probed.path
            if probed.build_id:
                yield "file-build-id", probed.build_id.hex()
            else:
                yield "file-contents", loaded_contents(probed.host_path)
            if probed in self.optional_objects:
                yield "file-optional", ""
        for path in self.tasks.programs.items:
            yield from (("file", path), ("file-build-id", "any"))
        for record in self.tables.formats.items:
            yield "format", record.format
            yield "types", record.types
        for name in self.tables.probe_names.names:
            yield "probe", name
        for location in self.tables.locations.items:
            yield "location", location
