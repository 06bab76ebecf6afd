"""Callbacks on the kernel's tracepoints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.diagnostics import Diagnostic
from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.emit.tables import Numbering
from stapy.errors import MissingHeadersError
from stapy.ir import ops
from stapy.ir.program import Probe
from stapy.probes.sites import TracepointSite
from stapy.targets.target import Target


class TracepointRow(NamedTuple):
    """A struct sp_tracepoint_site."""

    number: int
    site: TracepointSite
    callback: int


class TracepointTables(NamedTuple):
    """The callbacks, and `sp_FAMILY_sites` for the kernel's tracepoints and for its modules'."""

    callbacks: list[tuple[int, ...]]
    """The sizes of the arguments that each takes."""
    families: dict[str, list[TracepointRow]]
    template: str = "engines/module/tracepoint.c.j2"


class Tracepoints(Engine[TracepointSite]):
    """Registers a callback that takes only as many arguments as the handler reads."""

    def obstacle(self, site: TracepointSite, target: Target) -> Diagnostic | None:
        if not checks_callbacks(target):
            return None
        message = "the kernel's CFI would trap on a module's callback for kernel.trace"
        return Diagnostic("checked-callbacks", message, hint="use --runtime=bpf")

    def plan(self, placements: Sequence[Placed[TracepointSite]]) -> Plan:
        counts = {probe: self._arguments_read(probe) for probe in {x.probe for x in placements}}
        callbacks = Numbering[tuple[int, ...]]()
        rows = [
            TracepointRow(x.number, x.site, callbacks(x.site.argument_sizes(counts[x.probe])))
            for x in placements
        ]
        families = {
            family: own
            for family, is_built_in in (("tracepoint", True), ("module_tracepoint", False))
            if (own := [row for row in rows if row.site.is_built_in == is_built_in])
        }
        tables = TracepointTables(list(callbacks.items), families)
        return Plan(Subsystem.TRACEPOINTS, tables, families=list(families))

    def _arguments_read(self, probe: Probe) -> int:
        slots = (op.operands[0] for op in self.invocations(probe, "event_argument"))
        return max((int(n.value) + 1 for n in slots if isinstance(n, ops.Constant)), default=0)


def checks_callbacks(target: Target) -> bool:
    """Whether the kernel has CFI. A module's callback does not have the tracepoint's own type."""
    try:
        return "CONFIG_CFI_CLANG" in target.kernel.config or "CONFIG_CFI" in target.kernel.config
    except MissingHeadersError:
        return False
