"""Decodes single DWARF entries, with the lists and the expressions that they point to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_TAG
from elftools.dwarf.structs import DWARFStructs

from stapy.debuginfo.dwarf import address_lists
from stapy.debuginfo.dwarf.address_lists import Location, Moment
from stapy.debuginfo.dwarf.raw_units import ADDRESS_FORMS, Unit, Units
from stapy.support.damage import DamageError, UnsupportedError

_TAGS = {code: name.removeprefix("DW_TAG_") for name, code in ENUM_DW_TAG.items()}
_ATTRIBUTES: dict[str, Any] = {name.removeprefix("DW_AT_"): n for name, n in ENUM_DW_AT.items()}
# Other attributes may be either a number or bytes, and those who ask for them must check.
_NUMBERS = {
    *("low_pc", "high_pc", "entry_pc", "ranges", "call_pc", "call_return_pc"),
    *("decl_file", "decl_line", "decl_column", "call_line", "call_column"),
    *("GNU_entry_view", "GNU_locviews"),
}
_UNIT_REFERENCES, _REF_ADDR, _REF_SIG8 = range(0x11, 0x16), 0x10, 0x20
_JUMPS = {"DW_OP_skip": "jump", "DW_OP_bra": "jump_if"}


class Operation(NamedTuple):
    """One step of a DWARF expression, named without its `DW_OP_`."""

    name: str
    arguments: list[Any]


class Dwarf:
    """A file's DWARF, which gives the `Entry` at any offset in .debug_info."""

    def __init__(self, units: Units) -> None:
        self.units = units
        self.file = units.file

    def entry(self, offset: int, likely_unit: Unit | None = None) -> Entry:
        return Entry(self, self.units.holding(offset, likely_unit), offset)


class Entry:
    """A debugging information entry. Tags and attributes are named without their prefixes."""

    def __init__(self, dwarf: Dwarf, unit: Unit, offset: int) -> None:
        self.dwarf = dwarf
        self.unit = unit
        self.offset = offset
        self._shape = unit.shape_at(offset)[0]

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        return self.unit.attributes(self.offset)[1]

    @property
    def tag(self) -> str:
        return _TAGS.get(self._shape.tag, "")

    @cached_property
    def name(self) -> str | None:
        return self.dwarf.units.name(self.unit, self.offset)

    def get(self, attribute: str, default: Any = None) -> Any:
        """An attribute's value: a number, or the bytes of a block, an expression or a string."""
        shape, code = self._shape, _ATTRIBUTES[attribute]
        if code not in shape.forms:
            return default
        if code in shape.constants:
            return shape.constants[code]
        value = self.unit.value(*self._places[code])
        if isinstance(value, bytes) and attribute in _NUMBERS:
            raise UnsupportedError(f"a DW_AT_{attribute} that is not a plain number")
        return value

    def is_address(self, attribute: str) -> bool:
        return self._form(attribute) in ADDRESS_FORMS

    def is_reference(self, attribute: str) -> bool:
        return self._form(attribute) in (*_UNIT_REFERENCES, _REF_ADDR, _REF_SIG8)

    def origins(self) -> Iterator[Entry]:
        """This entry, the one that it is an instance or the definition of, and so on."""
        for unit, offset in self.dwarf.units.origins(self.unit, self.offset):
            yield self if offset == self.offset else Entry(self.dwarf, unit, offset)

    def holder_of(self, attribute: str) -> Entry:
        """The first of the origins that has an attribute; this entry if none has."""
        return next((entry for entry in self.origins() if entry.get(attribute) is not None), self)

    def reference(self, attribute: str) -> Entry | None:
        """The entry that an attribute refers to, or None if this entry lacks the attribute."""
        offset = self.get(attribute)
        if offset is None:
            return None
        form = self._form(attribute)
        if form in _UNIT_REFERENCES:
            return self.dwarf.entry(self.unit.offset + offset, self.unit)
        if form == _REF_ADDR:
            return self.dwarf.entry(offset, self.unit)
        if form == _REF_SIG8 and offset in self.dwarf.units.types_by_signature:
            return self.dwarf.entry(self.dwarf.units.types_by_signature[offset])
        raise DamageError("a reference in its debug information is not one")

    def children(self) -> list[Entry]:
        found = self.unit.find(None, under=self.offset)
        return [Entry(self.dwarf, self.unit, child.offset) for child in found]

    def ranges(self) -> list[range]:
        """The addresses of its code, in the compiler's order."""
        if (offset := self.get("ranges")) is not None:
            return address_lists.range_list(self.unit, offset, self._base_address)
        low, high = self.get("low_pc"), self.get("high_pc")
        if low is None or high is None:
            return []
        return [range(low, high if self.is_address("high_pc") else low + high)]

    def has_location_list(self, attribute: str) -> bool:
        return isinstance(self.get(attribute), int)

    def expression(self, attribute: str, moment: Moment) -> list[Operation]:
        """The location that holds at `moment`; empty if there is none."""
        if not self.has_location_list(attribute):
            return self.operations(self.get(attribute, b""))
        # An entry that starts in a later view still describes this instruction.
        candidates = [
            (start, code)
            for start, end, code in self.location_list(attribute)
            if start.address <= moment.address and moment < end and start < end
        ]
        if not candidates:
            return []
        return self.operations(min(candidates, key=lambda c: max(c[0], moment))[1])

    def location_list(self, attribute: str) -> list[Location]:
        views_at = self.get("GNU_locviews") if attribute == "location" else None
        offset = self.get(attribute)
        return address_lists.location_list(self.unit, offset, self._base_address, views_at)

    def operations(self, code: bytes) -> list[Operation]:
        unit = self.unit
        return parse_expression(code, unit.address_size, unit.offset_size, unit.address)

    def _form(self, attribute: str) -> int:
        return self._places[_ATTRIBUTES[attribute]][0]

    @property
    def _base_address(self) -> int:
        return _base_address_of(self.dwarf, self.unit)


@lru_cache(maxsize=4)
def _base_address_of(dwarf: Dwarf, unit: Unit) -> int:
    return int(Entry(dwarf, unit, unit.root).get("low_pc", 0))


def parse_expression(
    code: bytes, address_size: int, offset_size: int, address_at: Callable[[int], int]
) -> list[Operation]:
    """Decodes a DWARF expression, with each jump's target as the index of an operation.

    `address_at` looks up an index in .debug_addr.
    """

    def operation(step: Any) -> Operation:
        name = step.op_name.removeprefix("DW_OP_").removeprefix("GNU_")
        if name == "entry_value":
            return Operation(name, [operation(inner) for inner in step.args[0]])
        if name == "addrx":
            return Operation("addr", [address_at(step.args[0])])
        if name == "constx":
            return Operation("constu", [address_at(step.args[0])])
        return Operation(name, step.args)

    parser = _expression_parser(address_size, offset_size)
    try:
        steps = parser.parse_expr(list(code))
    except KeyError:
        return [Operation("unknown", [])]
    except (ELFError, DWARFError, OverflowError, RecursionError) as error:
        raise DamageError("an expression in its debug information cannot be decoded") from error
    numbers = {step.offset: number for number, step in enumerate(steps)}
    numbers[len(code)] = len(steps)
    return [
        Operation(_JUMPS[step.op_name], [numbers.get(step.offset + 3 + step.args[0], -1)])
        if step.op_name in _JUMPS
        else operation(step)
        for step in steps
    ]


@lru_cache
def _expression_parser(address_size: int, offset_size: int) -> DWARFExprParser:
    """To make one takes far longer than to use it."""
    return DWARFExprParser(DWARFStructs(True, 8 * offset_size, address_size, 5))
