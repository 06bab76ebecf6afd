"""The constants of the programs that take samples or read counters."""

from __future__ import annotations

from stapy.diagnostics import Span
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.ir.facility_checks import counter_count
from stapy.ir.program import Program


def facility_constants(program: Program, unit: BpfUnit, span: Span) -> dict[str, int | str]:
    """The constants that events/samples.h and events/counters.h need, if they are used."""
    constants: dict[str, int | str] = {}
    if "events/samples.h" in unit.headers:
        from stapy.emit.bpf.kernel.stack_facts import mode_facts

        constants |= mode_facts(unit)
    if "read_counter" in unit.primitives:
        from stapy.emit.bpf.kernel.members import member_offset

        count = counter_count(program)
        constants["COUNTER_COUNT"] = count
        constants["EACH_COUNTER(apply)"] = " ".join(f"apply({n})" for n in range(count))
        constants["EXIT_STATE_AT"] = member_offset("task_struct.exit_state", unit, span)
    return constants
