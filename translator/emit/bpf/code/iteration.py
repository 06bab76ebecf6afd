"""C for what visits a whole array: foreach, slices, and eviction. See runtime/bpf/maps/walks.h."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from stapy.emit.bpf.code.elements import load, lookup, statistic, write_key
from stapy.emit.bpf.code.preserving import preservation
from stapy.emit.bpf.code.writer import BpfWriter
from stapy.emit.bpf.plan.sharing import Shared, half_of, map_of
from stapy.emit.bpf.refusals import require_calls
from stapy.emit.c_text import c_name
from stapy.ir import ops
from stapy.ir.types import Type

_RANK_SIZE = 16


def write_slice(out: BpfWriter, op: ops.Contains | ops.Delete) -> None:
    """Writes the walk that tests for a slice of an array, or deletes it."""
    shared = out.unit.shared[op.variable]
    write_key(out, op)
    if op.result:
        found = out.frame.reserve(8)
        out.line(f"SP_LONG({found}) = false;")
        action = [f"SP_LONG({found}) = true;", "return SP_STOP;"]
    else:
        action = [*_deletion(out, shared), "return SP_GO_ON;"]
    _walk(out, shared, [*_filter(shared, op, "SP_KEY_AT"), *action])
    if op.result:
        out.assign(op.result, f"SP_LONG({found})")


@contextmanager
def inserting(out: BpfWriter, shared: Shared) -> Iterator[None]:
    """Brackets an insertion of the key at SP_KEY_AT with what its array needs besides."""
    if shared.key_index:
        out.line("c->has_added = false;")
    if shared.variable.wraps:
        with out.braces(f"if (sp_needs_room(c, {map_of(shared)}))"):
            _walk_index(out, shared, [*_deletion(out, shared), "return SP_STOP;"])
    yield
    if shared.key_index:
        with out.braces("if (c->has_added)"):
            with out.braces(f"if (sp_is_crowded(c, {shared.key_index}_array))"):
                _walk_index(out, shared, ["return SP_GO_ON;"])
            out.line(f"sp_enrol(c, {shared.key_index}_array);")


@contextmanager
def foreach(out: BpfWriter, loop: ops.Foreach, iteration: str) -> Iterator[None]:
    """Writes the loop around the body of the `with`. An iteration starts at the label."""
    shared = out.unit.shared[loop.variable]
    search = _Search(out, shared, loop.order)
    left, slice_at = out.frame.reserve(8), out.frame.reserve(shared.key_size)

    write_key(out, loop, slice_at)
    out.line(f"SP_LONG({left}) = {out.read(loop.operands[-1])};")
    out.line(f"SP_LONG({search.last_at}) = 0;")
    out.label(iteration)
    out.line("element = NULL;")
    with out.braces(f"if (SP_LONG({left})-- > 0)"):
        search.find_next(_filter(shared, loop, slice_at))
    with out.braces("if (element)"):
        if loop.value_variable:
            load(out, loop.value_variable, shared)
        for column, key in enumerate(loop.key_variables):
            at = search.key_at + shared.key_offsets[column]
            if key.type is Type.LONG:
                out.assign(key, f"SP_LONG({at})")
            else:
                width = shared.key_widths[column]
                out.line(f"sp_assign_c_string(c, {out.at(key)}, sp_at(c, {at}), {width});")
        yield


def _deletion(out: BpfWriter, shared: Shared) -> list[str]:
    return [*preservation(out, shared, "key"), "bpf_map_delete_elem(map, key);"]


def _visitor(out: BpfWriter, shared: Shared, visit: list[str], *, by_index: bool) -> str:
    what = "visit a whole array in an event handler, as foreach, slices and wrapping do"
    require_calls(out.features, what, out.span)
    out.include("maps/key_index.h" if by_index else "maps/walks.h")
    out.is_long = True
    return c_name("visit", out.unit.visitors((shared.variable, tuple(visit), by_index)))


def _walk_index(out: BpfWriter, shared: Shared, visit: list[str]) -> None:
    """For an insertion. Each listing that it passes was paid for once, so it is charged nothing."""
    out.line(f"SP_CALL({_visitor(out, shared, visit, by_index=True)}_walk);")
    out.check()


def _walk(out: BpfWriter, shared: Shared, visit: list[str]) -> None:
    visitor = _visitor(out, shared, visit, by_index=not out.features.map_walks)
    if not out.features.map_walks:
        out.line(f"sp_walk(c, SP_CALL({visitor}_walk));")
        out.check()
        return
    visits = [f"sp_visit_all(c, {map_of(shared)}, {visitor})"]
    if shared.view_bit:
        halves = ", ".join("&" + name for name in shared.maps)
        visits = [f"sp_visit_half(c, {half_of(shared)}, {halves}, {visitor})"]
    if growth := out.unit.growths.get(shared.variable):
        visits.append(f"sp_visit_further({growth.name}_hash, {visitor})")
    out.line(f"sp_walk(c, {', '.join(visits)});")


def _filter(shared: Shared, op: ops.GlobalOp, at: object) -> list[str]:
    lines = []
    for column, width in enumerate(shared.key_widths):
        if column not in op.wildcards:
            offset = shared.key_offsets[column]
            differs = f"sp_order_of((void *)(key + {offset}), sp_at(c, {at} + {offset}), {width})"
            lines += [f"if ({differs})", "\treturn SP_GO_ON;"]
    return lines


class _Search:
    """A struct sp_search."""

    def __init__(self, out: BpfWriter, shared: Shared, order: ops.Order | None) -> None:
        self._out = out
        self._shared = shared
        self._number, self._text, width = self._sort_key(shared, order)
        self.last_at, self._best_at = (out.frame.reserve(_RANK_SIZE + width) for _ in range(2))
        self.key_at = out.frame.reserve(shared.key_size)
        direction = order.direction if order else 1
        self._members = (
            self.last_at,
            self._best_at,
            self.key_at,
            shared.key_size,
            width,
            direction,
        )

    def __str__(self) -> str:
        return f"(struct sp_search){{ {', '.join(map(str, self._members))} }}"

    def find_next(self, filter: list[str]) -> None:
        """Sets `element` to the first one after the last that it found."""
        out, shared = self._out, self._shared
        considering = f"sp_consider(c, {self}, key, element, {self._number}, {self._text});"
        out.line(f"SP_LONG({self._best_at}) = 0;")
        _walk(out, shared, [*filter, considering, "return SP_GO_ON;"])
        out.line(f"element = sp_take_best(c, {self}) ? {lookup(out, shared, self.key_at)} : NULL;")

    def _sort_key(self, shared: Shared, order: ops.Order | None) -> tuple[str, str, int]:
        """A number, or a text and its width."""
        if not order:
            return "0", "NULL", 0
        if order.column is not None:
            place = f"key + {shared.key_offsets[order.column]}"
            if shared.variable.key_types[order.column] is Type.LONG:
                return f"*(const s64 *)({place})", "NULL", 0
            return "0", place, shared.key_widths[order.column]
        if shared.variable.type is Type.STRING:
            return "0", "element->value + 1", shared.text_width
        if shared.variable.type is Type.LONG:
            return "element->value[0]", "NULL", 0
        self._out.include("maps/aggregates.h")
        return statistic(self._out, order.extractor), "NULL", 0
