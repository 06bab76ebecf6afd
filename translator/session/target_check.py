"""What `stapy target check` finds: whether a script, or each kind of probe, would run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from stapy.backends import needs
from stapy.backends.registry import candidates
from stapy.diagnostics import Diagnostic, Reporter, WarningLog
from stapy.options.records import CompileOptions, RunOptions
from stapy.probes.kinds import COMMON_KINDS, KINDS, Kind
from stapy.session.translation import Board, Script
from stapy.session.verdicts import Trial, Verdict, runtime_verdict


class ScriptFindings(NamedTuple):
    """Whether a script would run: yes, no or unknown, with the verdict of each runtime."""

    answer: str
    verdicts: list[Verdict]
    default_runtime: str
    """The one that a run would take."""


class Support(NamedTuple):
    """Whether one kind of probe works in one runtime, with what it needs and lacks."""

    answer: str
    needs: list[str]
    lacks: list[str]


class KindFindings(NamedTuple):
    """Which kinds of probe would work. `answer` is yes if some runtime has each common kind."""

    answer: str
    verdicts: list[Verdict]
    table: dict[str, dict[str, Support]]
    """By the kind's name, and then by runtime."""
    remarks: list[str]


def check_script(
    board: Board, script: Script, options: CompileOptions, run: RunOptions, reporter: Reporter
) -> ScriptFindings:
    """Tries to build a script with each runtime that the options allow."""
    verdicts = _verdicts(board, options, run)
    for verdict in verdicts:
        trial = Trial(board, script, options, run, verdict, reporter)
        trial.run()
        # A run knows what a script needs only after elaborating it for a kernel.
        verdict.is_passed_over |= not (verdict.backend.uses_kernel or trial.translation)
        if options.warnings_as_errors and verdict.warnings:
            verdict.problems.append(Diagnostic("warnings", "-W makes the warnings errors"))
    chosen = next((each for each in verdicts if not each.is_passed_over), verdicts[-1])
    return ScriptFindings(_best(each.answer for each in verdicts), verdicts, chosen.runtime)


def check_kinds(board: Board, options: CompileOptions, run: RunOptions) -> KindFindings:
    """Holds the needs of each kind of probe, in each runtime, against the target."""
    verdicts = _verdicts(board, options, run)
    table = {
        kind.name: {each.runtime: _support(board, each, kind) for each in verdicts}
        for kind in KINDS
    }
    common = (table[kind.name].values() for kind in COMMON_KINDS)
    answers = {_best(cell.answer for cell in row) for row in common}
    answer = next(each for each in ("no", "unknown", "yes") if each in answers)
    remarks = []
    if board.target.user_architecture.has_thumb:
        from stapy.backends.needs import why_no_traps

        subject = "Thumb code" if board.target.architecture.has_thumb else "32-bit programs"
        way = why_no_traps(board.target)
        remarks.append(
            f"To probe {subject}, {way}." if way else f"Only a module can probe {subject}."
        )
    return KindFindings(answer, verdicts, table, remarks)


def _verdicts(board: Board, options: CompileOptions, run: RunOptions) -> list[Verdict]:
    backends = (
        each(options, run, board.switches, WarningLog(None)) for each in candidates(options)
    )
    return [runtime_verdict(each, board.target) for each in backends]


def _support(board: Board, verdict: Verdict, kind: Kind) -> Support:
    backend, config = verdict.backend, needs.config_of(board.target)
    wanted = needs.options_for(backend, kind)
    lacks = [each for each in wanted if config is not None and each not in config]
    lacks += backend.lacks(board.target, kind)
    return Support("no" if lacks else verdict.answer, wanted, lacks)


def _best(answers: Iterable[str]) -> str:
    return min(answers, key=("yes", "unknown", "no").index)
