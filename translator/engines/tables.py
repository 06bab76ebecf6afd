"""The tables that sites fill for themselves: see `Table` in probes/traits.py."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stapy.emit.c_text import c_string
from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.emit.tables import Numbering
from stapy.probes.sites import UserObject
from stapy.probes.traits import Table, TabledSite

if TYPE_CHECKING:
    from stapy.probes.traits import Cell


class SiteTable(NamedTuple):
    """`sp_FAMILY_sites`, as a row of cells for each site's number."""

    table: Table
    rows: dict[int, tuple[Cell, ...]]
    template: str = "engines/table.c.j2"

    def initialisers(self, objects: Numbering[UserObject]) -> Iterator[str]:
        """The C of each row."""
        for number, row in self.rows.items():
            yield _braced([f"&sites[{number}]", *(_spelled(cell, objects) for cell in row)])


class TableEngine(Engine[TabledSite]):
    """Serves the sites of any one family that has a `Table`."""

    def plan(self, placements: Sequence[Placed[TabledSite]]) -> Plan:
        return table_plan(placements)


def table_plan(placements: Sequence[Placed[TabledSite]]) -> Plan:
    """The plan for the sites of one family, from their traits and their rows."""
    table = placements[0].site.traits.table
    assert table
    rows = {x.number: x.site.row(x.placement.point, x.placement.name) for x in placements}
    executables = list(_objects_in(tuple(rows.values())))
    is_relocated = any(each.site.traits.base == "kernel" for each in placements)
    return Plan(
        Subsystem.TABLES,
        SiteTable(table, rows),
        families=[table.family],
        follows_target=bool(executables),
        rank=table.rank,
        manifest=[("kernel-sites", "")] * is_relocated,
        objects=executables,
        needs_kernel_bias=is_relocated,
    )


def _objects_in(cell: object) -> Iterator[UserObject]:
    if isinstance(cell, UserObject):
        yield cell
    elif isinstance(cell, tuple):
        for each in cell:
            yield from _objects_in(each)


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
