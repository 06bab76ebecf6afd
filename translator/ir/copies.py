"""Keeps a handler that reads registers away from code whose arguments only DWARF could place."""

from __future__ import annotations

from stapy.diagnostics import Diagnostic, Reporter, StapyError
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.program import Placement, Probe, Program
from stapy.probes.sites import for_register_readers

_READERS = ("register", "checked_register", "set_register")


def limit_copies(program: Program, reporter: Reporter) -> None:
    """Keeps probes that read registers off the compiler's altered copies of a function.

    Dropping a partly inlined piece is a warning, or an error if the probe has no other site.
    """
    concerned = [
        probe
        for probe in program.probes
        if any(each.site.traits.is_by_name or _is_piece(each) for each in probe.placements)
    ]
    graph = CallGraph(program) if concerned else None
    for probe in (each for each in concerned if graph and _reads_registers(each, graph)):
        pieces = list(filter(_is_piece, probe.placements))
        kept = [_limited(each) for each in probe.placements if not _is_piece(each)]
        if not pieces:
            probe.placements = kept
            continue
        problem = Diagnostic(
            "partly-inlined",
            f"this probe reads registers, so it misses the calls of {pieces[0].function} "
            "that are partly inlined",
            probe.handler.span,
            "use kernel.function or module(...).function, with DWARF",
        )
        if not kept:
            raise StapyError(*problem)
        reporter.warn(problem)
        probe.placements = kept


def _is_piece(placement: Placement) -> bool:
    return placement.site.traits.is_piece


def _limited(placement: Placement) -> Placement:
    return placement._replace(site=for_register_readers(placement.site))


def _reads_registers(probe: Probe, graph: CallGraph) -> bool:
    return any(
        isinstance(op, ops.Invoke) and op.primitive.name in _READERS
        for handler in filter(None, (probe.entry_handler, probe.handler))
        for op in graph.walk_through(handler.body)
    )
