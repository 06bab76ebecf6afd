"""Finds the static functions that gcc has merged into others without leaving a symbol.

That happens when it goes on to clone or to inline the function that it kept. DWARF then has a
definition with no code, just as it has for a function that was dropped as unused. A merge is
assumed only if exactly one function that is used at least twice declares the very same things.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

from stapy.debuginfo.dwarf.raw_units import Tag

if TYPE_CHECKING:
    from stapy.debuginfo.dwarf.entries import Entry
    from stapy.debuginfo.dwarf.unit_code import UnitCode

_DECLARATIONS = frozenset(map(int, (Tag.FORMAL_PARAMETER, Tag.VARIABLE, Tag.LABEL)))


def lost_duplicates(code: UnitCode, lost: list[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Each of the definitions in `lost` that was merged, with the definition that was kept."""
    if not lost:
        return
    kept = defaultdict(list)
    used = [code.entry(offset) for offset, count in code.uses.items() if count > 1]
    headings = {_heading(each) for each in lost}
    for definition in used:
        if _heading(definition) in headings:
            kept[_heading(definition), _declarations(code, definition)].append(definition)
    for duplicate in lost:
        alike = kept.get((_heading(duplicate), _declarations(code, duplicate)), [])
        if len(alike) == 1 and alike[0].name != duplicate.name:
            yield duplicate, alike[0]


def _heading(definition: Entry) -> Hashable:
    """Its source file and the type of its result."""
    return tuple(definition.holder_of(each).get(each) for each in ("decl_file", "type"))


def _declarations(code: UnitCode, definition: Entry) -> Hashable:
    found = code.unit.find(_DECLARATIONS, {int(Tag.LEXICAL_BLOCK)}, under=definition.offset)
    entries = (code.entry(each.offset) for each in found)
    return tuple((each.tag, each.name, each.get("type")) for each in entries)
