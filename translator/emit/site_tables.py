"""The tables that sites fill for themselves: see `Table` in probes/traits.py."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from stapy.emit.tables import Numbering
from stapy.emit.text import c_string
from stapy.ir.program import Placement
from stapy.probes.sites import UserObject
from stapy.probes.traits import Table, TabledSite

if TYPE_CHECKING:
    from stapy.probes.traits import Cell


def site_tables(
    placements: Iterable[tuple[int, Placement]], objects: Numbering[UserObject]
) -> dict[Table, list[str]]:
    """Their initialisers, in the order of arming. Each placement comes with its site's number."""
    tables: dict[Table, list[str]] = {}
    for number, placement in placements:
        if table := placement.site.traits.table:
            row = cast(TabledSite, placement.site).row(placement.point, placement.name)
            cells = [f"&sites[{number}]", *(_spelled(cell, objects) for cell in row)]
            tables.setdefault(table, []).append(_braced(cells))
    return dict(sorted(tables.items(), key=lambda item: item[0].rank))


def _spelled(cell: Cell, objects: Numbering[UserObject]) -> str:
    match cell:
        case None:
            return "0"
        case bool():
            return str(cell).lower()
        case int():
            return f"{cell:#x}ULL" if cell >= 1 << 63 else str(cell)
        case str():
            return c_string(cell)
        case UserObject():
            return str(objects(cell) + 1)
    return _braced(_spelled(each, objects) for each in cell)


def _braced(cells: Iterable[str]) -> str:
    return "{ " + ", ".join(cells) + " }"
