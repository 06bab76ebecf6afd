"""Decides every fact that the BPF templates lay out."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from math import isqrt
from typing import NamedTuple

from stapy.emit.bpf.code.facilities import facility_constants
from stapy.emit.bpf.code.page_faults import finds_absent_pages
from stapy.emit.bpf.code.programs import NAME_READERS, Group, site_name
from stapy.emit.bpf.engine import BpfEngine
from stapy.emit.bpf.interface import BpfCode, BpfOptions
from stapy.emit.bpf.kernel.idle_pages import idle_page_constants
from stapy.emit.bpf.plan.error_messages import NAMED
from stapy.emit.bpf.plan.exchanges import Exchanges
from stapy.emit.bpf.plan.fast_paths import has_entry_slots, task_name_constants
from stapy.emit.bpf.plan.growth import Growths
from stapy.emit.bpf.plan.locking import EventHandler, Locking
from stapy.emit.bpf.plan.scratch_layout import padded, text_size
from stapy.emit.bpf.plan.sharing import half_of, live_globals, map_of, share_globals
from stapy.emit.bpf.plan.string_bounds import Lengths
from stapy.emit.bpf.plan.tasks import Follower, first_target_query
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.emit.bpf.refusals import refusal, too_large
from stapy.emit.engine import Planner, placed_sites
from stapy.emit.render import render
from stapy.emit.tables import Tables
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.limits import INITIAL_CAPACITY
from stapy.ir.ops import Variable, walk
from stapy.ir.program import Global, Probe, Program

_LONGEST_STRING = 1024
_LARGEST_SCRATCH = 1 << 21
_FAULT_HEADER = 48
_LEAST_CALLS_FOLLOWED = 8192
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 128, 2048
_REGEX_SLOTS = 66
_PAUSE_SIZE = 1 << 15
_TRACE_SIZE = 3136
_GROWTH_WAIT_SIZE = 16
_STEPS_PER_ELEMENT = 4
# The user may raise an array's size when the script is run.
_LEAST_LISTED = 1 << 16


class _Contents(NamedTuple):
    """A struct sp_bpf_contents."""

    map: str
    is_repeated: bool
    offset: int
    data: bytes


def emit_bpf(
    program: Program, options: BpfOptions, tables: Tables, engines: Mapping[str, Planner]
) -> BpfCode:
    """The C of a script's event handlers. Their formats and locations are added to `tables`."""
    _refuse_embedded_code(program)
    script = _Script(program, options, tables, _groups(program, options, engines))
    attachments = [each for group in script.groups for each in group.attachments()]
    attachments.sort(key=lambda each: each.number)
    for index, each in enumerate(attachments):
        each.index = index
    return BpfCode(
        render("bpf/object.c.j2", script=script, unit=script.unit),
        render("bpf/tables.c.j2", script=script, unit=script.unit),
        attachments,
        {
            name: group.probe.handler.span
            for group in sorted(script.groups, key=lambda x: -len(x.routines[-1].body.lines))
            for routine in group.routines
            for name in routine.programs
        },
        frozenset(script.unit.primitives),
        script.services,
        script.unit.names_kernel,
        finds_absent_pages(script.unit),
        script.follower.following,
        prints=script.unit.space.staging > 0,
        grows_arrays=bool(script.unit.growths),
    )


def format_inlined(program: Program, options: BpfOptions, engines: Mapping[str, Planner]) -> str:
    """The text of the event handlers as their programs will run them, for -p2."""
    from stapy.ir.printer import format_steps

    lines, graph = [], CallGraph(program)
    for group in _groups(program, options, engines):
        group.inline(graph)
        bodies = {"_prefetch": group.prefetch_steps, "_entry": group.entry_steps, "": group.steps}
        for suffix, steps in bodies.items():
            if steps is not None:
                title = f"{group.name}{suffix} /* {group.probe.handler.span} */"
                lines += [title, *format_steps(steps)]
    return "\n".join(["# inlined for BPF", *lines, ""]) if lines else ""


def _refuse_embedded_code(program: Program) -> None:
    steps = (op for routine in program.routines() for op in walk(routine.body))
    used = [op.code.text for op in steps if isinstance(op, ops.Embedded)]
    for text in used + program.embedded_declarations:
        raise refusal("bpf-embedded-c", "BPF cannot run embedded C", text.span)


def _groups(program: Program, options: BpfOptions, engines: Mapping[str, Planner]) -> list[Group]:
    groups: dict[tuple[Probe, type[Group], Trigger], Group] = {}
    for each in placed_sites(program):
        if isinstance(engine := engines[each.placement.engine], BpfEngine):
            trigger = engine.trigger(each.site)
            if (key := (each.probe, engine.group, trigger)) not in groups:
                groups[key] = engine.group(f"probe{len(groups)}", each.probe, trigger, options)
            groups[key].placements[each.number] = each.placement
    return list(groups.values())


def _iterations_for(steps: int) -> int:
    """For SP_STEPS(), which takes the square of this many."""
    return min(max(isqrt(steps) + 2, _FEWEST_ITERATIONS), _MOST_ITERATIONS)


class _Script:
    half_of, map_of = staticmethod(half_of), staticmethod(map_of)

    def __init__(
        self, program: Program, options: BpfOptions, tables: Tables, groups: list[Group]
    ) -> None:
        self.options = options
        self.features = options.features
        self.max_string = options.limits["MAXSTRINGLEN"]
        self.site_count = sum(len(probe.placements) for probe in program.probes)
        self.groups = groups
        if self.groups and self.max_string > _LONGEST_STRING:
            raise refusal(
                "bpf-too-large",
                f"BPF cannot have strings of more than {_LONGEST_STRING} bytes",
                self.groups[0].probe.handler.span,
                "lower MAXSTRINGLEN",
            )
        for group in self.groups:
            group.inline(tables.graph)

        bodies = [(group, body) for group in self.groups for body in group.bodies()]
        lengths, live = Lengths(self.max_string), live_globals([body for _, body in bodies])
        for probe in program.probes:
            if any(not each.site.traits.is_event for each in probe.placements):
                lengths.note_native(tables.graph.walk_through(probe.handler.body), live)
        lengths.settle(list(bodies))
        handlers = [EventHandler(body, group.trigger) for group, body in bodies]
        steps = [body for _, body in bodies]
        self.exchanges = Exchanges(program, tables.graph, steps)
        locking = Locking(handlers, self.exchanges.kinds, self.features)
        for handler in handlers:
            locking.place_locks(handler)
        shared = share_globals(program, steps, lengths, self.features, locking, self.exchanges)

        growths = Growths(shared, [body for _, body in bodies], options)
        self.unit = unit = BpfUnit(options, tables, lengths, shared, growths)
        unit.keeps_groups = any(group.invokes("match_group") for group in self.groups)
        for group in self.groups:
            group.write(unit)
        values = (op.result for _, body in bodies for op in walk(body))
        longest = (lengths.of(each) for each in values if isinstance(each, Variable))
        unit.space.longest = max([unit.space.longest, lengths.limit, *longest])

        self.contents: list[_Contents] = []
        self.constants = self._settings() | self._lay_out_sites()
        if self.groups:
            unit.constants |= facility_constants(program, unit, self.groups[0].probe.handler.span)
            unit.constants |= idle_page_constants(unit, self.groups[0].probe.handler.span)
            unit.constants |= task_name_constants(unit, self.groups[0].probe.handler.span)
        self._lay_out_events()
        for kind in dict.fromkeys(type(each) for each in groups):
            kind.provide([each for each in groups if type(each) is kind], unit)
        self.follower = Follower(
            (group.trigger.task_filter, group.probe.handler.span)
            for group in self.groups
            if group.trigger.task_filter is not None
        )
        self.follower.provide(unit, first_target_query(program))
        self._reserve_regions()
        self.constants |= unit.space.constants()
        if self.constants["SCRATCH_SIZE"] > _LARGEST_SCRATCH:
            largest = max(self.groups, key=lambda group: group.routines[-1].body.frame.end)
            raise too_large("its variables take more than a megabyte", largest.probe.handler.span)
        if literals := bytes(unit.space.literals):
            self.contents.append(
                _Contents("sp_scratch_map", True, self.constants["LITERALS_AT"], literals)
            )

    @property
    def reason_names(self) -> list[str]:
        return list(NAMED)

    @property
    def iterations(self) -> int:
        """Every iteration costs an action."""
        return _iterations_for(self.options.limits["MAXACTION"])

    @property
    def services(self) -> list[str]:
        unit, following = self.unit, self.follower.following
        needs = {
            "stack_tables": unit.names_addresses,
            "bpf_target_set": following,
            "bpf_executable": following and following.executables,
            "counter": "read_counter" in unit.primitives,
            "bpf_call": unit.records_user_calls,
            "bpf_stale_call": self._leaves_stale_calls,
        }
        return [family for family, is_needed in needs.items() if is_needed]

    @property
    def _leaves_stale_calls(self) -> bool:
        """A system call always returns, and with walks a thread frees its user-space calls."""
        if self.unit.records_user_calls and not self.features.map_walks:
            return True
        return any(x.trigger.kind == "KPROBE" and x.entry_steps is not None for x in self.groups)

    def capacity(self, array: Global) -> int:
        return array.capacity or self.options.limits["MAXMAPENTRIES"] or INITIAL_CAPACITY

    def _settings(self) -> dict[str, int]:
        features, architecture = self.features, self.options.target.architecture
        has = (*features._fields, "calls", "preempt_control", "syscalls_by_perf")
        listed = (each.variable for each in self.unit.shared.values() if each.key_index)
        largest = max([_LEAST_LISTED, *map(self.capacity, listed)])
        has_kprobes = any(group.trigger.kind == "KPROBE" for group in self.groups)
        return {
            **{f"HAS_{name.upper()}": int(getattr(features, name)) for name in has},
            "WALK_ITERATIONS": _iterations_for(_STEPS_PER_ELEMENT * largest),
            "WORD_SIZE": architecture.word_size,
            "TAG_BITS": architecture.tag_bits,
            "COUNTS_FAILED_READS": int(has_kprobes and not features.cookies),
            "MAX_STRING": self.max_string,
            "SUPPRESSES_ERRORS": int(self.options.suppresses_errors),
            "SITE_COUNT": self.site_count,
            "SHARED_COUNT": len(self.unit.shared),
            "GROWTH_WORD_COUNT": self.unit.growths.word_count,
            "HAS_EXCHANGES": int(bool(self.exchanges.kinds)),
            "KEY_CACHE_COUNT": len(self.unit.key_caches),
            "HAS_ENTRY_SLOTS": int(has_entry_slots(self.unit)),
        }

    def _lay_out_sites(self) -> dict[str, int]:
        """The map sp_sites, of struct sp_bpf_site."""
        if any("sp_site_address" in group.bias for group in self.groups):
            self.unit.headers.add("sites.h")
        if any("sp_module_bias" in group.bias for group in self.groups):
            self.unit.headers.add("events/biases.h")
        if "sites.h" not in self.unit.headers:
            return {}
        columns = {
            field: {
                number: site_name(placement, field, self.max_string)
                for group in self.groups
                if group.invokes(reader)
                for number, placement in group.placements.items()
            }
            for reader, field in NAME_READERS.items()
        }
        widths = {
            x: padded(max(map(len, names.values()), default=0)) for x, names in columns.items()
        }
        addresses = {number: x for group in self.groups for number, x in group.addresses.items()}
        row = struct.Struct("<Q" + "".join(f"{width}s" for width in widths.values()))
        rows = (
            row.pack(addresses.get(number, 0), *(x.get(number, b"") for x in columns.values()))
            for number in range(self.site_count)
        )
        self.contents.append(_Contents("sp_sites", False, 0, b"".join(rows)))
        return {f"{field.upper()}_WIDTH": width for field, width in widths.items()}

    def _lay_out_events(self) -> None:
        unit = self.unit
        if unit.headers.isdisjoint(
            ("events/arguments.h", "events/decode.h", "events/syscalls.h", "events/syscall_names.h")
        ):
            return
        from stapy.emit.bpf.code.decoding import lay_out_decoding
        from stapy.emit.bpf.code.events import lay_out_events

        constants, maps = lay_out_events(unit)
        self.constants |= constants | (
            lay_out_decoding(unit) if "events/decode.h" in unit.headers else {}
        )
        self.contents += (_Contents(name, False, 0, data) for name, data in maps.items())

    def _reserve_regions(self) -> None:
        unit, space, headers = self.unit, self.unit.space, self.unit.headers
        string = text_size(unit.lengths.limit)
        space.reserve("KEY", max((each.key_size for each in unit.shared.values()), default=0))
        space.reserve("FRESH", 8)
        for each in unit.shared.values():
            space.reserve("FRESH", 8 + max(each.key_size, each.element_size))
        saved = [group.saved_size for group in self.groups if group.entry_steps is not None]
        saved += unit.saved_sizes
        if saved:
            headers.add("calls/saved.h")
            space.reserve("SAVED", max(8, *saved))
            self.constants["SAVED_SIZE"] = max(8, *saved)
            calls = max(self.options.limits["KRETACTIVE"], _LEAST_CALLS_FOLLOWED)
            self.constants["MOST_CALLS"] = calls
            if self._leaves_stale_calls:
                headers.add("calls/exits.h")
        if unit.growths:
            headers.add("maps/growth.h")
            space.reserve("GROWTH", _GROWTH_WAIT_SIZE)
        space.reserve("FAULT", _FAULT_HEADER + string)
        if clocks := sum(len(x.placements) for x in self.groups if x.trigger.kind == "CLOCK"):
            headers.add("events/clocks.h")
            space.reserve("CLOCKS", 8 + 8 * clocks)
            self.constants["CLOCK_COUNT"] = clocks
        if self.options.is_timed:
            headers.add("timing.h")
        if "lock.h" in headers and not (self.features.calls and self.features.full_jit):
            space.reserve("PAUSE", _PAUSE_SIZE)
            self.constants["PAUSE_SIZE"] = _PAUSE_SIZE
        if "values/tokens.h" in headers:
            space.reserve("TOKENS", 8 + string)
        if unit.names_addresses:
            space.reserve("TRACE", _TRACE_SIZE)
            space.reserve("LINE", string)
            self.constants["TRACE_SIZE"] = _TRACE_SIZE
        if "values/quote.h" in headers:
            space.reserve("QUOTED", string)
        if "values/regex.h" in headers:
            self._reserve_for_regexes(string)
        if not headers.isdisjoint(("values/format.h", "values/quote.h", "values/dumps.h")):
            space.name_data("SPACES", b" " * self.max_string)
            space.name_data("NOUGHTS", b"0" * self.max_string)
        if unit.explains_errors:
            space.name_data("EXPLANATIONS", unit.reasons.explanations(space, unit.lengths.limit))

    def _reserve_for_regexes(self, string: int) -> None:
        """As runtime/bpf/values/regex.h divides it up."""
        shapes = [regex.words[:3] for regex in self.unit.regexes] or [(0, 0, 0)]
        instructions = max(count for count, _, _ in shapes)
        threads = max(2 * count * (1 + slots) for _, slots, count in shapes)
        space = self.unit.space
        space.reserve("REGEX", 4 * (4 + 2 * _REGEX_SLOTS + 3 * instructions + threads))
        space.reserve("SUBJECT", string)
        space.reserve("FRESH", 8 + 4 * _REGEX_SLOTS)
        self.constants["MOST_INSTRUCTIONS"] = instructions
