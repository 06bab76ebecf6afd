"""Hands a point in code to the module that resolves its kind."""

from __future__ import annotations

from stapy.probes.code.functions import resolve_functions
from stapy.probes.code.prober import Prober
from stapy.probes.family import Match, Parameters, ResolveContext


def resolve_code(parameters: Parameters, prober: Prober, context: ResolveContext) -> list[Match]:
    """The sites of any point that goes on with `.function` or `.statement`."""
    with prober.program.decoding():
        if "statement" in parameters or "label" in parameters:
            from stapy.probes.code.statements import resolve_statements

            return resolve_statements(parameters, prober, context)
        if "callee" in parameters or "callees" in parameters:
            from stapy.probes.code.callees import resolve_callees

            return resolve_callees(parameters, prober, context)
        return resolve_functions(parameters, prober, context)
