"""What `stapy target check` finds: whether a script, or each kind of probe, would run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from stapy.build.signing import can_sign
from stapy.diagnostics import Diagnostic, Reporter
from stapy.ir.checks import has_embedded_code
from stapy.options.records import CompileOptions, RunOptions
from stapy.probes.kinds import COMMON_KINDS, KINDS, TIMER, Kind
from stapy.run import needs
from stapy.session.runtimes import CHECKED_CALLBACKS, why_no_module
from stapy.session.translation import Board, Script
from stapy.session.verdicts import Trial, Verdict, runtime_verdict


class ScriptFindings(NamedTuple):
    answer: str
    verdicts: list[Verdict]
    default_runtime: str
    """The one that a run would take."""


class Support(NamedTuple):
    """One kind of probe in one runtime."""

    answer: str
    needs: list[str]
    lacks: list[str]


class KindFindings(NamedTuple):
    answer: str
    verdicts: list[Verdict]
    table: dict[str, dict[str, Support]]
    """By the kind's name, and then by runtime."""
    remarks: list[str]


def check_script(
    board: Board, script: Script, options: CompileOptions, run: RunOptions, reporter: Reporter
) -> ScriptFindings:
    verdicts, suits_user = _verdicts(board, options, run), False
    for verdict in verdicts:
        trial = Trial(board, script, options, run, verdict, reporter)
        trial.run()
        if verdict.runtime == "user" and trial.translation:
            suits_user = not has_embedded_code(trial.translation.program)
        if options.warnings_as_errors and verdict.warnings:
            verdict.problems.append(Diagnostic("warnings", "-W makes the warnings errors"))
    chosen = verdicts[0].runtime
    if options.runtime == "auto" and not suits_user:
        is_signed = can_sign(board.target, options.signing_key)
        problems = (problem for verdict in verdicts for problem in verdict.problems)
        needs_bpf = any(each.code == CHECKED_CALLBACKS for each in problems) or why_no_module(
            board.target, run.vm_kernel_arguments, board.switches, is_signed=is_signed
        )
        chosen = "bpf" if needs_bpf else "kernel"
    return ScriptFindings(_best(each.answer for each in verdicts), verdicts, chosen)


def check_kinds(board: Board, options: CompileOptions, run: RunOptions) -> KindFindings:
    verdicts = _verdicts(board, options, run)
    table = {
        kind.name: {each.runtime: _support(board, each, kind) for each in verdicts}
        for kind in KINDS
    }
    common = (table[kind.name].values() for kind in COMMON_KINDS)
    answers = {_best(cell.answer for cell in row) for row in common}
    answer = next(each for each in ("no", "unknown", "yes") if each in answers)
    remarks = []
    if board.target.architecture.has_thumb:
        remarks.append("Programs must be ARM code to be probed, not Thumb: build them with -marm.")
    return KindFindings(answer, verdicts, table, remarks)


def _verdicts(board: Board, options: CompileOptions, run: RunOptions) -> list[Verdict]:
    runtimes = needs.RUNTIMES if options.runtime == "auto" else (options.runtime,)
    return [runtime_verdict(each, board, options, run) for each in runtimes]


def _support(board: Board, verdict: Verdict, kind: Kind) -> Support:
    runtime, config = verdict.runtime, needs.config_of(board.target)
    if runtime == "user" and kind is not TIMER:
        return Support("no", [], ["a kernel"])
    wanted = needs.options_for(runtime, kind)
    lacks = [each for each in wanted if config is not None and each not in config]
    lacks += needs.other_lacks(board.target, runtime, kind)
    return Support("no" if lacks else verdict.answer, wanted, lacks)


def _best(answers: Iterable[str]) -> str:
    return min(answers, key=("yes", "unknown", "no").index)
