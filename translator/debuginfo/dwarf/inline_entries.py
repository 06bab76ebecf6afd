"""The further entries of inlined functions.

When gcc unrolls a loop or threads a jump, it may repeat the start of an inlined copy. The copy's
entry in DWARF has room for one address, but the line table has a row at the function's head for
each. runtime/scanner/main.c applies the same rules.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stapy.debuginfo.model.functions import FunctionInstance

if TYPE_CHECKING:
    from stapy.debuginfo.dwarf.entries import Entry
    from stapy.debuginfo.dwarf.line_program import Row
    from stapy.debuginfo.dwarf.unit_code import UnitCode

_Head = tuple[str, int, int]
"""The file, line and column of a function's name."""


def repeated_entries(code: UnitCode, wanted: list[FunctionInstance]) -> Iterator[FunctionInstance]:
    """Yields an instance for each further entry that gcc has given the inlined ones in `wanted`."""
    inlined = {copy.entry: copy.frame_entry for copy in wanted if copy.is_inlined}
    if not inlined or "GNU" not in code.producer or code.is_unoptimised:
        return
    for frame in dict.fromkeys(filter(None, inlined.values())):
        copies: dict[_Head, list[FunctionInstance]] = defaultdict(list)
        for copy in code.within(frame):
            holder = code.entry(copy.entry or 0).holder_of("decl_line")
            copies[copy.file, copy.line, holder.get("decl_column", 0)].append(copy)
        rows: dict[_Head, list[Row]] = defaultdict(list)
        for part in code.entry(frame).ranges():
            for row in code.lines.rows_in(part):
                if row.is_statement:
                    rows[row.file, row.line, row.column].append(row)
        for head, alike in copies.items():
            if all(copy.entry in inlined for copy in alike) and _has_own_head(code, alike, head):
                yield from _entries(code, alike, rows[head])


def _has_own_head(code: UnitCode, copies: list[FunctionInstance], head: _Head) -> bool:
    """All that one macro defines has one position, so a row there may be any statement."""
    definitions = {each.offset: each for each in (_definition(code, copy) for copy in copies)}
    if len(definitions) > 1 or not head[2]:
        return False
    return not any(
        (first.tag, first.get("decl_line"), first.get("decl_column"))
        == ("formal_parameter", *head[1:])
        for first in definitions.popitem()[1].children()[:1]
    )


def _definition(code: UnitCode, copy: FunctionInstance) -> Entry:
    return list(code.entry(copy.entry or 0).origins())[-1]


def _entries(
    code: UnitCode, copies: list[FunctionInstance], rows: list[Row]
) -> Iterator[FunctionInstance]:
    known = Counter(copy.address for copy in copies)
    # More rows than entries at one address also give a macro away.
    if Counter(row.address for row in rows if row.address in known) - known:
        return
    for row in rows:
        if row.address not in known:
            holders = [c for c in copies if len(copies) == 1 or _holds(code, c, row.address)]
            # With the wrong copy's entry, a constant argument would have the wrong value.
            entry = holders[0].entry if len(holders) == 1 else None
            yield copies[0]._replace(
                address=row.address, body_address=row.address, entry=entry, view=row.view
            )


def _holds(code: UnitCode, copy: FunctionInstance, address: int) -> bool:
    parts = code.entry(copy.entry or 0).ranges()
    return any(address in part or address == part.start for part in parts)
