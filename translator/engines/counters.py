"""The perf events that `@perf` reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.probes.facility_sites import CounterSite


class CounterTables(NamedTuple):
    """`sp_counters`, in the order in which ir/facility_checks.py has numbered them."""

    counters: Sequence[Placed[CounterSite]]
    template: str = "engines/counters.c.j2"


class Counters(Engine[CounterSite]):
    """Opens each event on every CPU."""

    def plan(self, placements: Sequence[Placed[CounterSite]]) -> Plan:
        executables = [each.site.executable for each in placements if each.site.executable]
        return Plan(
            Subsystem.COUNTERS,
            CounterTables(placements),
            families=["counter"],
            follows_target=bool(executables),
            objects=executables,
        )
