"""Where a handler does in line what would take a helper far longer.

Key caches and entry slots add instructions and a map, so they are not used near the kernel's
limits. Nor on ARMv7, where those instructions may be interpreted.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from stapy.diagnostics import Span, StapyError
from stapy.emit.bpf.kernel.features import setting_of
from stapy.emit.bpf.plan.scratch_layout import power_of_two
from stapy.emit.bpf.plan.sharing import Shared
from stapy.ir.ops import Op, walk

if TYPE_CHECKING:
    from stapy.emit.bpf.plan.unit import BpfUnit

_MOST_GLOBALS = 16
_MOST_STEPS = 250
_WIDEST_CACHED_KEY = 64
# A quarter of SP_KEY_CACHE_SIZE.
_LARGEST_PLACE = 2048


class KeyCache(NamedTuple):
    """A struct sp_key_cache of runtime/bpf/maps/hot_keys.h."""

    number: int
    place_size: int
    element_size: int
    key_size: int


def takes_shortcuts(unit: BpfUnit, steps: list[Op]) -> bool:
    """Whether a handler may use the fast paths: it is short, with few maps and a full JIT."""
    features = unit.options.features
    has_few_maps = sum(bool(each.maps) for each in unit.shared.values()) <= _MOST_GLOBALS
    is_short = sum(1 for _ in walk(steps)) <= _MOST_STEPS
    return features.full_jit and features.subprograms and has_few_maps and is_short


def key_cache_for(unit: BpfUnit, shared: Shared) -> KeyCache | None:
    """The key cache of an array, or None unless it is buffered and its elements are small."""
    size = power_of_two(shared.element_size + shared.key_size)
    if (
        shared.sharing != "BUFFERED"
        or shared.key_size > _WIDEST_CACHED_KEY
        or size > _LARGEST_PLACE
    ):
        return None
    unit.headers.add("maps/hot_keys.h")
    cache = KeyCache(len(unit.key_caches), size, shared.element_size, shared.key_size)
    return unit.key_caches.setdefault(shared.variable, cache)


def has_entry_slots(unit: BpfUnit) -> bool:
    """Whether to use runtime/bpf/calls/entry_slots.h, which needs an atomic that is a barrier."""
    options = unit.options
    has_barrier = (
        options.features.fetching_atomics or options.target.architecture.bpf.atomics_are_barriers
    )
    return has_barrier and takes_shortcuts(unit, [])


def task_name_constants(unit: BpfUnit, span: Span) -> dict[str, str]:
    """Where a task has its name, if BTF tells. The kernel's helper copies it byte by byte."""
    target, features = unit.options.target, unit.options.features
    if "execname" not in unit.primitives or target.debug_sources.is_portable:
        return {}
    if not (features.full_jit and setting_of(target.kernel, "CONFIG_DEBUG_INFO_BTF")):
        return {}
    from stapy.emit.bpf.kernel.members import has_btf, member_offset

    try:
        # The offset holds only for this very kernel, and the runner tells that by the build-id.
        if not target.kernel.build_id or not has_btf(unit):
            return {}
        return {"TASK_NAME_AT": member_offset("task_struct.comm", unit, span)}
    except StapyError:
        return {}
