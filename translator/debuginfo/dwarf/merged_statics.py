"""Finds the static functions that gcc has merged into others without leaving a symbol.

That happens when it goes on to clone or to inline the function that it kept. DWARF then has a
definition with no code, just as it has for a function that was dropped as unused. A merge is
assumed only if exactly one function that is used at least twice declares the very same things.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING

from stapy.debuginfo.dwarf.raw_units import Tag

if TYPE_CHECKING:
    from stapy.debuginfo.dwarf.entries import Entry
    from stapy.debuginfo.dwarf.unit_code import UnitCode

_DECLARATIONS = frozenset(map(int, (Tag.FORMAL_PARAMETER, Tag.VARIABLE, Tag.LABEL)))


def lost_duplicates(
    code: UnitCode, lost: list[Entry], is_wanted: Callable[[str], bool]
) -> Iterator[tuple[Entry, Entry]]:
    """Each of the definitions in `lost` that was merged, with the definition that was kept.

    Pairs in which neither has a wanted name may be left out.
    """
    if not lost:
        return
    headings = {_heading(each) for each in lost}
    named = (e for name, each in code.definitions.items() if is_wanted(name or "") for e in each)
    wanted = {(_heading(e), _declarations(code, e)) for e in named if _heading(e) in headings}
    lost = [each for each in lost if (_heading(each), _declarations(code, each)) in wanted]
    headings, kept = {heading for heading, _ in wanted}, defaultdict(list)
    for definition in code.definitions_in({file for file, _ in headings}) if lost else ():
        if _heading(definition) in headings:
            kept[_heading(definition), _declarations(code, definition)].append(definition)
    for duplicate in lost:
        alike = kept[_heading(duplicate), _declarations(code, duplicate)]
        # To count the uses takes longest by far.
        if any(each.name != duplicate.name for each in alike):
            used = [each for each in alike if code.uses[each.offset] > 1]
            if len(used) == 1 and used[0].name != duplicate.name:
                yield duplicate, used[0]


def _heading(definition: Entry) -> tuple[int | None, ...]:
    """Its source file and the type of its result."""
    return tuple(definition.holder_of(each).get(each) for each in ("decl_file", "type"))


def _declarations(code: UnitCode, definition: Entry) -> Hashable:
    found = code.unit.find(_DECLARATIONS, {int(Tag.LEXICAL_BLOCK)}, under=definition.offset)
    entries = (code.entry(each.offset) for each in found)
    return tuple((each.tag, each.name, each.get("type")) for each in entries)
