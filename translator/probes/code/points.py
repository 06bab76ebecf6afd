"""Hands a point in code to the module that resolves its kind."""

from __future__ import annotations

from stapy.probes.code.functions import resolve_functions
from stapy.probes.code.prober import Prober
from stapy.probes.family import Match, Parameters, Surroundings


def resolve_code(parameters: Parameters, prober: Prober, surroundings: Surroundings) -> list[Match]:
    """Any point that goes on with `.function` or `.statement`."""
    with prober.program.decoding():
        if "statement" in parameters or "label" in parameters:
            from stapy.probes.code.statements import resolve_statements

            return resolve_statements(parameters, prober, surroundings)
        if "callee" in parameters or "callees" in parameters:
            from stapy.probes.code.callees import resolve_callees

            return resolve_callees(parameters, prober, surroundings)
        return resolve_functions(parameters, prober, surroundings)
