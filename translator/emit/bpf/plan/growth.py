"""Which arrays grow in the kernel, and why the others cannot: see bpf/maps/growth_protocol.h."""

from __future__ import annotations

from typing import NamedTuple

from stapy.emit.bpf.interface import BpfOptions
from stapy.emit.bpf.plan.sharing import Shared, half_of, map_of
from stapy.ir import ops
from stapy.ir.ops import Op, walk
from stapy.ir.program import Global

_INSERTIONS = ops.Store | ops.Add | ops.Accumulate
# SP_GROWTH_WORDS.
_WORDS_OF_HASH = 6


class Growth(NamedTuple):
    """The pieces of C by which one array grows into further hash maps."""

    name: str
    """The prefix of its functions."""
    extensions: str
    """Its map of maps."""
    words: str
    """The C of the first one's number."""
    members: str
    """The members of its struct sp_hash."""
    is_filled_in_loop: bool


class Growths(dict[Global, Growth]):
    """The arrays that may grow. The user can still state a size when the script is run."""

    def __init__(
        self, shared: dict[Global, Shared], bodies: list[list[Op]], options: BpfOptions
    ) -> None:
        self.word_count = 0
        self.obstacles: dict[Global, str] = {}
        """For the error when an array without a size is full."""
        in_loops = _filled_in_loops(bodies)
        for variable, each in shared.items():
            is_sized = variable.capacity or options.limits["MAXMAPENTRIES"]
            if not variable.key_types or variable.wraps or is_sized:
                continue
            if obstacle := _obstacle(each, options):
                self.obstacles[variable] = obstacle
                continue
            name, extensions = "a" + each.maps[0][1:], "x" + each.maps[0][1:]
            words = f"SP_WORD_FIRST_FREE + {len(shared) + self.word_count}"
            half = half_of(each)
            members = f"{map_of(each)}, &{extensions}, {half}, {words}, {int(each.is_locked)}"
            self[variable] = Growth(name, extensions, words, members, variable in in_loops)
            self.word_count += _WORDS_OF_HASH * len(each.maps)


def _obstacle(shared: Shared, options: BpfOptions) -> str:
    if not options.features.sized_inner_maps:
        return "before Linux 5.10, BPF cannot grow an array safely"
    if shared.key_index:
        return "this kernel's BPF cannot grow an array that an event handler visits as a whole"
    if options.is_near_limits:
        return "a handler is too large for BPF to add the code that grows arrays"
    return ""


def _filled_in_loops(bodies: list[list[Op]]) -> set[Global]:
    loops = (op for body in bodies for op in walk(body) if isinstance(op, ops.Loop | ops.Foreach))
    return {op.variable for loop in loops for op in walk(loop.body) if isinstance(op, _INSERTIONS)}
