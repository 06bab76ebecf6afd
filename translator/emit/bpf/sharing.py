"""How event handlers and the runner share each global: see runtime/bpf/protocol.h."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from stapy.emit.bpf.interface import Features
from stapy.emit.bpf.lengths import Lengths
from stapy.emit.bpf.space import padded, power_of_two
from stapy.emit.text import c_name
from stapy.ir import ops
from stapy.ir.ops import Op, walk
from stapy.ir.program import Global, Program
from stapy.ir.types import Type

_WIDEST_OLD_KEY = 512
_MOST_UNROLLED_BYTES = 64
_BORN_SIZE = 8
_STATISTICS = 4
_MOMENTS = 8


class Shared(NamedTuple):
    variable: Global
    number: int
    """Its place among the script's globals."""
    word: str
    sharing: str
    """WORD, HALVES or LIVE."""
    maps: tuple[str, ...]
    roster: str
    """The map that lists its keys, if it needs one."""
    key_widths: tuple[int, ...]
    text_width: int
    """The room for a value that is a string."""
    is_locked: bool
    is_only_read: bool
    is_only_added_to: bool
    first_use: ops.GlobalOp

    @property
    def key_offsets(self) -> list[int]:
        return list(accumulate(self.key_widths, initial=0))

    @property
    def key_size(self) -> int:
        return sum(self.key_widths)

    @property
    def buckets_at(self) -> int:
        """In words of the value."""
        return _STATISTICS + _MOMENTS * self.variable.keeps_squares

    @property
    def element_size(self) -> int:
        if self.variable.type is not Type.AGGREGATE:
            return _BORN_SIZE + 8 + self.text_width
        histogram = self.variable.histogram
        return _BORN_SIZE + 8 * (self.buckets_at + (histogram.buckets if histogram else 0))

    @property
    def map_type(self) -> str:
        kind = "HASH" if self.key_widths else "ARRAY"
        return "PERCPU_" + kind if self.sharing == "HALVES" else kind


def live_globals(bodies: list[list[Op]]) -> set[Global]:
    """Those that event handlers do more than add to."""
    return {
        op.variable
        for body in bodies
        for op in walk(body)
        if isinstance(op, ops.GlobalOp)
        and (op.result or op.variable.wraps or not isinstance(op, ops.Add | ops.Accumulate))
    }


def share_globals(
    program: Program, bodies: list[list[Op]], lengths: Lengths, features: Features
) -> dict[Global, Shared]:
    uses: dict[Global, list[ops.GlobalOp]] = {}
    updated: set[Global] = set()
    for body in bodies:
        steps = [op for op in walk(body) if isinstance(op, ops.GlobalOp)]
        for op in steps:
            uses.setdefault(op.variable, []).append(op)
        stored = {op.variable for op in steps if isinstance(op, ops.Store)}
        updated |= stored.intersection(op.variable for op in steps if op.result)

    live = live_globals(bodies)
    shared: dict[Global, Shared] = {}
    for number, variable in enumerate(program.globals):
        if not (steps := uses.get(variable, [])):
            continue
        writes = [op for op in steps if _writes(op)]
        sharing = _live_sharing(variable) if variable in live else "HALVES"
        name, is_string = c_name("g", number, variable.name), variable.type is Type.STRING
        maps = {"WORD": (), "LIVE": (name,), "HALVES": (name, "h" + name[1:])}[sharing]
        needs_lock = variable in updated or any(_needs_lock(op, features) for op in steps)
        shared[variable] = Shared(
            variable,
            number,
            f"SP_WORD_FIRST_FREE + {len(shared)}",
            sharing,
            maps if variable.key_types else maps[:1],
            "r" + name[1:] if any(map(_walks, steps)) and not features.map_walks else "",
            tuple(_key_widths(variable, lengths, features)),
            _text_width(lengths.of_column(variable, len(variable.key_types))) if is_string else 0,
            is_locked=sharing != "HALVES" and bool(writes) and needs_lock,
            is_only_read=not writes,
            is_only_added_to=all(isinstance(op, ops.Add) for op in writes),
            first_use=(writes or steps)[0],
        )
    for variable in _used_only_by_lockers(bodies, shared):
        shared[variable] = shared[variable]._replace(is_locked=True)
    return shared


def _used_only_by_lockers(bodies: list[list[Op]], shared: dict[Global, Shared]) -> set[Global]:
    """The lock can cover these too, and so keep their handlers atomic, with no other waiting."""
    uses = [{op.variable for op in walk(body) if isinstance(op, ops.GlobalOp)} for body in bodies]
    lock_free = [used for used in uses if not any(shared[each].is_locked for each in used)]
    changing = (each for each in shared.values() if not each.is_only_read)
    return {each.variable for each in changing if each.sharing != "HALVES"}.difference(*lock_free)


def _writes(op: ops.GlobalOp) -> bool:
    return isinstance(op, ops.Store | ops.Add | ops.Accumulate | ops.Delete)


def _live_sharing(variable: Global) -> str:
    return "WORD" if variable.type is Type.LONG and not variable.key_types else "LIVE"


def _needs_lock(op: ops.GlobalOp, features: Features) -> bool:
    if isinstance(op, ops.Add) and not (
        features.fetching_atomics if op.result else features.atomic_add
    ):
        return True
    return _walks(op) or op.variable.type is not Type.LONG


def _walks(op: ops.GlobalOp) -> bool:
    may_evict = op.variable.wraps and isinstance(op, ops.Store | ops.Add | ops.Accumulate)
    return may_evict or bool(op.wildcards) or isinstance(op, ops.Foreach)


def _text_width(length: int) -> int:
    width = padded(length)
    return width if width < _MOST_UNROLLED_BYTES else power_of_two(width)


def _key_widths(variable: Global, lengths: Lengths, features: Features) -> Iterator[int]:
    """An old kernel's limit is taken from the widest columns."""
    widths = [
        8 if of is Type.LONG else padded(lengths.of_column(variable, column))
        for column, of in enumerate(variable.key_types)
    ]
    while not features.wide_keys and sum(widths) > _WIDEST_OLD_KEY:
        widths[widths.index(max(widths))] -= 8
    return iter(widths)
