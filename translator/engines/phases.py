"""`begin`, `end` and `error`, which the runtime's core runs itself."""

from __future__ import annotations

from collections.abc import Sequence

from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.probes.sites import PhaseSite


class Phases(Engine[PhaseSite]):
    """Orders the sites by their sequence numbers."""

    def plan(self, placements: Sequence[Placed[PhaseSite]]) -> Plan:
        in_order = sorted(placements, key=lambda each: each.site.sequence)
        phases = [(each.number, each.site.phase) for each in in_order if each.site.phase != "never"]
        return Plan(Subsystem.PHASES, phases=phases)
