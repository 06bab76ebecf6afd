"""The passes between elaboration and C, in their order."""

import os
from collections.abc import Iterator

from stapy.diagnostics import Diagnostic, ErrorList, Reporter, Span
from stapy.ir.budgets import settle_budgets
from stapy.ir.checks import check_availability, check_iteration
from stapy.ir.copies import limit_copies
from stapy.ir.dead_code import Effects, remove_dead_code, remove_unused_functions
from stapy.ir.facility_checks import check_files, number_counters
from stapy.ir.function_names import settle_function_names
from stapy.ir.limits import Limits
from stapy.ir.locks import place_locks
from stapy.ir.ops import walk
from stapy.ir.prefetch import add_prefetches
from stapy.ir.program import Program
from stapy.ir.return_addresses import settle_return_addresses


def run_passes(
    program: Program, limits: Limits, reporter: Reporter, errors: ErrorList, *, optimize: bool
) -> None:
    """Runs every pass over `program`, in place.

    Raises the `errors` of elaboration together with those that only live code can have.
    """
    is_checking = os.environ.get("STAPY_CHECK_IR") == "1"
    for stage in _stages(program, limits, reporter, errors, optimize):
        # A program with errors lacks parts, and is never emitted.
        if is_checking and not errors:
            from stapy.ir.checker import check_ir

            check_ir(program, stage, is_final=stage == "locks")


def _stages(
    program: Program, limits: Limits, reporter: Reporter, errors: ErrorList, optimize: bool
) -> Iterator[str]:
    """Runs the passes, and yields the name of each one that may have changed the program."""
    yield "lowering"
    if optimize:
        remove_dead_code(program)
        if not errors:
            _warn_of_idle_probes(program, reporter)
    else:
        remove_unused_functions(program)
    yield "dead_code"
    with errors.collecting():
        limit_copies(program, reporter)
    yield "copies"
    settle_function_names(program)
    yield "function_names"
    settle_return_addresses(program)
    yield "return_addresses"
    check_availability(program, errors)
    check_iteration(program, errors)
    errors.raise_all()
    number_counters(program)
    check_files(program)
    yield "counters"
    settle_budgets(program, limits["MAXACTION"])
    yield "budgets"
    add_prefetches(program)
    yield "prefetch"
    place_locks(program)
    yield "locks"


def _warn_of_idle_probes(program: Program, reporter: Reporter) -> None:
    effects = Effects(program)
    # One probe of the script may have become several handlers.
    acts: dict[Span, bool] = {}
    for probe in program.probes:
        span, body = probe.handler.span, probe.handler.body
        if not span.source.is_library and probe.placements[0].site.traits.has_hits:
            acts[span] = acts.get(span, False) or any(map(effects.acts, walk(body)))
    for span in (span for span in acts if not acts[span]):
        hint = "print something, or change a global"
        reporter.warn(Diagnostic("no-effect", "this probe has no effect", span, hint))
