"""Decides every fact that the templates lay out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from stapy.elf.loading import loaded_contents
from stapy.emit.c_text import c_name
from stapy.emit.engine import (
    EngineTables,
    Plan,
    Planner,
    Subsystem,
    placed_sites,
    plans_for,
    plans_in,
)
from stapy.emit.frames import Depth, Frame
from stapy.emit.globals import is_map
from stapy.emit.images import images_source, kernel_lines_source, needs_images, walks_kernel_stack
from stapy.emit.mappings import segments_of
from stapy.emit.no_hit_hints import causes_of_silence
from stapy.emit.probe_names import prints
from stapy.emit.render import render
from stapy.emit.routines import Body, saved_offsets, write_function, write_handler
from stapy.emit.tables import Numbering, Tables, type_letters
from stapy.ir.limits import Limits
from stapy.ir.ops import Foreach
from stapy.ir.primitives import PRIMITIVES, Topic, topics_of
from stapy.ir.program import Function, Handler, Probe, Program
from stapy.ir.regex import MINIMUM_SPACE
from stapy.probes.sites import (
    UserObject,
)

if TYPE_CHECKING:
    from stapy.emit.events import Events
    from stapy.probes.unwind_objects import Images

_MANIFEST_VERSION = "1"
_RECURSION_ALLOWANCE = 10
_NAME_READERS = {"point": "probe_point", "name": "probe_name", "function": "probe_function"}


class KernelIdentity(NamedTuple):
    """The kernel that a script was built for, which the runner checks before it loads it."""

    release: str
    build_id: bytes | None


class EmitOptions(NamedTuple):
    """What pass 3 needs besides the program."""

    limits: Limits
    kernel: KernelIdentity | None
    """None for the user runtime."""
    engines: Mapping[str, Planner]
    """By the names that the program's placements have."""
    is_timed: bool = False
    suppresses_errors: bool = False
    images: Images | None = None


class _HandlerText(NamedTuple):
    name: str
    body: Body
    claims: list[tuple[str, str]]
    is_entry: bool


def emit(program: Program, options: EmitOptions) -> dict[str, str]:
    """The C of a script, by file name."""
    tables = Tables(program, options.limits["MAXSTRINGLEN"])
    plans = plans_for(placed_sites(program), options.engines)
    return Script(program, options, tables, plans).files()


class Script:
    """What the templates see as `script`: the handlers, and the plans of the engines."""

    is_loader = False
    service_order: tuple[str, ...] = ("target_set", "signal", "kernel_stack")
    arming_order: tuple[Subsystem, ...] = (
        *(Subsystem.TASKS, Subsystem.KERNEL_CODE, Subsystem.USER_CODE, Subsystem.SYSTEM_CALLS),
        *(Subsystem.TRACEPOINTS, Subsystem.PACKETS, Subsystem.COUNTERS, Subsystem.FILES),
        Subsystem.TABLES,
    )

    def __init__(
        self, program: Program, options: EmitOptions, tables: Tables, plans: list[Plan]
    ) -> None:
        self.program = program
        self.plans = plans
        self.options = options
        self.max_string = options.limits["MAXSTRINGLEN"]
        self.tables = tables
        self._frames = {each: Frame(each, self.max_string) for each in program.routines()}
        self.depth = Depth(self._frames, tables.graph)

        self.functions = [
            write_function(each, self._frames[each], tables) for each in self._functions_to_write()
        ]
        self.handlers: list[_HandlerText] = []
        self.rows = placed_sites(program)
        self.handler_names: dict[Probe, str] = {}
        self._entries: dict[Probe, str] = {}
        for probe in program.probes:
            self._add_probe(probe)
        self.reports = self._reports()

        self.phases = [each for plan in plans for each in plan.phases]
        self.objects = tables.objects
        self.programs = Numbering[str]()
        """The runner opens these after the probed objects, and takes any build of them."""
        for plan in self._laid_out():
            for probed in plan.objects:
                self.objects(probed)
            for path in plan.programs:
                self.programs(path)
        self.images = options.images if self._needs_images() else None
        self.optional_objects = self._add_images(self.images) if self.images else []
        tracked = self.objects.items if self.tracks_mappings else {}
        self.layouts = {each: segments_of(each) for each in tracked}
        self.locked = {each for handler in program.handlers() for each in handler.claims}

    def files(self) -> dict[str, str]:
        helpers = {"script": self, "c_name": c_name, "is_map": is_map, "type_letters": type_letters}
        files = {"script.c": render("script.c.j2", Subsystem=Subsystem, **helpers)}
        if self.tables.embedded.items or self.program.embedded_declarations:
            files["embedded.c"] = render("embedded.c.j2", **helpers)
        if self.images:
            files["images.c"] = images_source(self.images, self.objects.items, self._primitives())
        if self.options.images and Topic.KERNEL_LINES in topics_of(self.tables.primitives):
            files["kernel_lines.c"] = kernel_lines_source(self.options.images)
        return files | {name: text for plan in self.plans for name, text in plan.files.items()}

    def tables_for(self, *subsystems: Subsystem) -> list[EngineTables]:
        """The tables that go into one part of sites.c.j2."""
        return [x.tables for x in plans_in(self._laid_out(), subsystems) if x.tables]

    def entry_of(self, number: int) -> str:
        """The C of what saves a site's @entry values: the handler, and the size of its record."""
        return self._entries.get(self.rows[number].probe, "{ NULL, 0 }")

    def _laid_out(self) -> list[Plan]:
        """The plans whose tables are in sites.c.j2."""
        return self.plans

    def _primitives(self) -> set[str]:
        return self.tables.primitives

    def _needs_images(self) -> bool:
        return needs_images(self.tables.primitives)

    def _add_images(self, images: Images) -> list[UserObject]:
        added = images.add_to(self.objects.items, self.programs.items)
        for each in added:
            self.objects(each)
        return added

    def _functions_to_write(self) -> list[Function]:
        return self.program.functions

    def _add_probe(self, probe: Probe) -> None:
        if probe.entry_handler:
            entry = self._add_handler(probe, probe.entry_handler)
            saved_size = saved_offsets(probe.saved_types, self.max_string)[-1]
            self._entries[probe] = f"{{ {entry}, {saved_size} }}"
        self.handler_names[probe] = self._add_handler(probe, probe.handler)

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

    @property
    def engine_headers(self) -> list[str]:
        return list(dict.fromkeys(each for plan in self.plans for each in plan.headers))

    @property
    def tracks_mappings(self) -> bool:
        """Whether the script needs the VMA tracker, which only a module has."""
        families = (PRIMITIVES[name].family for name in self.tables.primitives)
        return not self.is_loader and "mapping" in families

    @cached_property
    def families(self) -> list[str]:
        """The runtime's families that the script needs, in the order in which they are armed."""
        services = [*self._services(), *(each for plan in self.plans for each in plan.services)]
        plans = plans_in(self.plans, self.arming_order)
        first = (each for each in self.service_order if each in services)
        return list(dict.fromkeys([*first, *services, *(x for p in plans for x in p.families)]))

    def _services(self) -> list[str]:
        """The families that the handlers themselves rely on."""
        asked = {PRIMITIVES[name].family for name in self.tables.primitives}
        needs = {
            "target_set": "target_set" in asked or any(x.follows_target for x in self.plans),
            "signal": "signal" in asked,
            "kernel_stack": walks_kernel_stack(self.tables.primitives),
        }
        return [family for family, is_needed in needs.items() if is_needed]

    @cached_property
    def events(self) -> Events | None:
        """The tables that show the arguments of events, if it needs any."""
        has_sites = self.tables_for(Subsystem.SYSTEM_CALLS, Subsystem.TRACEPOINTS)
        if not has_sites and Topic.EVENTS not in topics_of(self.tables.primitives):
            return None
        from stapy.emit.events import Events

        return Events(self.program, {each for plan in self.plans for each in plan.styles})

    @property
    def site_names(self) -> list[str]:
        """The names of sites that anything can ask for."""
        wanted = {
            name for name, reader in _NAME_READERS.items() if reader in self.tables.primitives
        }
        if self.options.is_timed or self.tables.embedded.items:
            wanted.add("point")
        return sorted(wanted.union(*(plan.site_names for plan in self.plans)))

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
        """The keys and values that the runner reads: see runtime/runner/manifest.h."""
        yield "version", _MANIFEST_VERSION
        if kernel := self.options.kernel:
            yield "kernel-release", kernel.release
            if kernel.build_id:
                yield "kernel-build-id", kernel.build_id.hex()
        yield from dict.fromkeys(row for plan in self.plans for row in plan.manifest)
        if any(row.site.traits.reads_keys for row in self.rows):
            yield "input", ""
        if "print_user_sample" in self._primitives():
            yield "code-mappings", ""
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
        for path in self.programs.items:
            yield from (("file", path), ("file-build-id", "any"))
        for record in self.tables.formats.items:
            yield "format", record.format
            yield "types", record.types
        for name in self.tables.probe_names.names:
            yield "probe", name
        for location in self.tables.locations.items:
            yield "location", location
