"""How event handlers and the runner share each global: see runtime/bpf/protocol.h."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from stapy.emit.bpf.interface import Features
from stapy.emit.bpf.plan.accesses import (
    global_ops,
    may_evict,
    only_adds,
    uses_in,
    visits_all,
    writes,
)
from stapy.emit.bpf.plan.exchanges import Exchanges
from stapy.emit.bpf.plan.locking import Locking
from stapy.emit.bpf.plan.scratch_layout import padded, power_of_two
from stapy.emit.bpf.plan.string_bounds import Lengths
from stapy.emit.c_text import c_name
from stapy.ir import ops
from stapy.ir.ops import Op, walk
from stapy.ir.program import Global, Program
from stapy.ir.types import Type

_WIDEST_OLD_KEY = 512
_MOST_UNROLLED_BYTES = 64
_BORN_SIZE = 8
_STATISTICS = 4
_MOMENTS = 8
_VIEW_HALF = 1


class Shared(NamedTuple):
    """How one global that event handlers use is stored and synchronised."""

    variable: Global
    number: int
    """Its place among the script's globals."""
    word: str
    sharing: str
    """WORD, BUFFERED or LIVE."""
    maps: tuple[str, ...]
    key_index: str
    """The map that lists its keys, if it needs one."""
    key_widths: tuple[int, ...]
    text_width: int
    """The room for a value that is a string."""
    is_locked: bool
    is_private: bool
    """No two handlers use one element at once."""
    is_only_read: bool
    is_only_stored: bool
    """By event handlers, while a native one collects it."""
    is_copied: bool
    """By a native handler, while event handlers change it."""
    view_bit: int
    """Chooses its half, if it has two."""
    first_use: ops.GlobalOp

    @property
    def key_offsets(self) -> list[int]:
        return list(accumulate(self.key_widths, initial=0))

    @property
    def key_size(self) -> int:
        return sum(self.key_widths)

    @property
    def buckets_at(self) -> int:
        """Where a histogram's buckets start, in words of the value."""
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
        return "PERCPU_" + kind if self.sharing == "BUFFERED" else kind


def live_globals(bodies: list[list[Op]]) -> set[Global]:
    """The globals that event handlers do more than add to."""
    return {op.variable for body in bodies for op in global_ops(body) if not only_adds(op)}


def share_globals(
    program: Program,
    bodies: list[list[Op]],
    lengths: Lengths,
    features: Features,
    locking: Locking,
    exchanges: Exchanges,
) -> dict[Global, Shared]:
    """Chooses the storage of each global that the event handlers in `bodies` use."""
    uses = uses_in(op for body in bodies for op in walk(body))
    live = live_globals(bodies)
    shared: dict[Global, Shared] = {}
    for number, variable in enumerate(program.globals):
        if not (steps := uses.get(variable, [])):
            continue
        changes = list(filter(writes, steps))
        kinds = exchanges.kinds.get(variable, {}).values()
        is_word = variable.type is Type.LONG and not variable.key_types and not kinds
        sharing = "BUFFERED" if variable not in live else "WORD" if is_word else "LIVE"
        view_bit = _VIEW_HALF if sharing == "BUFFERED" else exchanges.view_bits.get(variable, 0)
        name, is_string = c_name("g", number, variable.name), variable.type is Type.STRING
        maps = (name, "h" + name[1:]) if view_bit and variable.key_types else (name,)
        shared[variable] = Shared(
            variable,
            number,
            f"SP_WORD_FIRST_FREE + {len(shared)}",
            sharing,
            () if sharing == "WORD" else maps,
            "r" + name[1:]
            if any(map(may_evict if features.map_walks else visits_all, steps))
            else "",
            tuple(_key_widths(variable, lengths, features)),
            _text_width(lengths.of_column(variable, len(variable.key_types))) if is_string else 0,
            is_locked=variable in locking.locked,
            is_private=variable in locking.private,
            is_only_read=not changes,
            is_only_stored=sharing == "LIVE" and "COLLECT" in kinds,
            is_copied="COPY" in kinds,
            view_bit=view_bit,
            first_use=(changes or steps)[0],
        )
    return shared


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


def half_of(shared: Shared) -> str:
    """The C that says which half of a double-buffered global is in use, or 0 if it has one."""
    if shared.sharing == "BUFFERED":
        return "c->half"
    return f"sp_half(c, {shared.view_bit})" if shared.view_bit else "0"


def map_of(shared: Shared, *, is_idle: bool = False) -> str:
    """The C of the address of a global's map: the half in use or, with `is_idle`, the other."""
    if len(shared.maps) == 2:
        first, second = reversed(shared.maps) if is_idle else shared.maps
        return f"{half_of(shared)} ? (void *)&{second} : &{first}"
    return "&" + shared.maps[0]
