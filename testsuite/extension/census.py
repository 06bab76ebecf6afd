"""A second engine for sites in programs. It takes the entries, and runs each handler once."""

from pathlib import Path

from stapy.diagnostics import Diagnostic
from stapy.emit.engine import Engine, Plan, Subsystem
from stapy.engines.tables import SiteTable
from stapy.probes.traits import Table


class Census(Engine):
    def obstacle(self, site, target):
        if site.on_return:
            return Diagnostic("no-census", "a census has no returns", hint="probe the entry")
        return None

    def plan(self, placements):
        here = Path(__file__).parent
        return Plan(
            Subsystem.USER_CODE,
            SiteTable(Table("census", "census.h"), {each.number: () for each in placements}),
            families=["census"],
            files={name: (here / name).read_text() for name in ("census.h", "census.c")},
        )
