"""Reads DWARF's range lists and location lists, in their forms before and since version 5."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from stapy.debuginfo.dwarf.raw_units import Unit, uleb128
from stapy.support.damage import DamageError, reading

# By DW_RLE_* and DW_LLE_*: what an entry gives, and how each of its operands is written.
_SHARED_KINDS = {
    1: ("base", "index"),
    2: ("bounds", "index", "index"),
    3: ("length", "index", "number"),
    4: ("offsets", "number", "number"),
}
_RANGE_KINDS = _SHARED_KINDS | {
    5: ("base", "address"),
    6: ("bounds", "address", "address"),
    7: ("length", "address", "number"),
}
_LOCATION_KINDS = _SHARED_KINDS | {
    5: ("default",),
    6: ("base", "address"),
    7: ("bounds", "address", "address"),
    8: ("length", "address", "number"),
    9: ("views", "number", "number"),  # DW_LLE_GNU_view_pair, for the entry that follows.
}


class Moment(NamedTuple):
    """A point in the program. Views order the source-level steps that share an address."""

    address: int
    view: int = 0


class Location(NamedTuple):
    """An entry of a location list: a DWARF expression that holds from `start` until `end`."""

    start: Moment
    end: Moment
    expression: bytes


@reading("a list of its address ranges")
def range_list(unit: Unit, offset: int, base: int) -> list[range]:
    """Decodes the range list at `offset` into addresses. `base` is the unit's base address."""
    if unit.version == 5:
        items = _tagged(unit, unit.section(".debug_rnglists"), offset, base, is_location=False)
    else:
        items = _paired(unit, unit.section(".debug_ranges"), offset, base, is_location=False)
    return [range(start.address, end.address) for start, end, _ in items]


@reading("a list of its variables' locations")
def location_list(unit: Unit, offset: int, base: int, views_at: int | None) -> list[Location]:
    """Decodes the location list at `offset`, where `base` is the unit's base address. gcc keeps the
    views of the entries apart from the list, at `views_at`.
    """
    data = unit.section(".debug_loclists" if unit.version == 5 else ".debug_loc")
    read = _tagged if unit.version == 5 else _paired
    locations = list(read(unit, data, offset, base, is_location=True))
    if views_at is not None:
        for index, (start, end, expression) in enumerate(locations):
            first, views_at = uleb128(data, views_at)
            last, views_at = uleb128(data, views_at)
            bounds = Moment(start.address, first), Moment(end.address, last)
            locations[index] = Location(*bounds, expression)
    return locations


def _paired(
    unit: Unit, data: memoryview, at: int, base: int, *, is_location: bool
) -> Iterator[Location]:
    pair = struct.Struct("<II" if unit.address_size == 4 else "<QQ")
    while any(bounds := pair.unpack_from(data, at)):
        (start, end), at, size = bounds, at + pair.size, 0
        if start + 1 == 1 << 8 * unit.address_size:
            base = end
            continue
        if is_location:
            size, at = struct.unpack_from("<H", data, at)[0], at + 2
        yield Location(Moment(base + start), Moment(base + end), bytes(data[at : at + size]))
        at += size


def _tagged(
    unit: Unit, data: memoryview, at: int, base: int, *, is_location: bool
) -> Iterator[Location]:
    kinds, views = _LOCATION_KINDS if is_location else _RANGE_KINDS, [0, 0]
    while kind := data[at]:
        if kind not in kinds:
            raise DamageError(f"a list in its debug information has the unknown kind {kind}")
        (meaning, *forms), numbers, at = kinds[kind], [], at + 1
        for form in forms:
            number, at = _operand(unit, form, data, at)
            numbers.append(number)
        if meaning == "base":
            (base,) = numbers
        elif meaning == "views":
            views = numbers
        else:
            size, at = uleb128(data, at) if is_location else (0, at)
            if meaning != "default":
                start, end = numbers
                start += base * (meaning == "offsets")
                end += {"offsets": base, "length": start, "bounds": 0}[meaning]
                expression = bytes(data[at : at + size])
                yield Location(Moment(start, views[0]), Moment(end, views[1]), expression)
            at, views = at + size, [0, 0]


def _operand(unit: Unit, form: str, data: memoryview, at: int) -> tuple[int, int]:
    if form == "address":
        end = at + unit.address_size
        return int.from_bytes(data[at:end], "little"), end
    number, end = uleb128(data, at)
    return unit.address(number) if form == "index" else number, end
