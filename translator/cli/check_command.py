"""`stapy target check`: whether a script, or each kind of probe, would run on a target."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import NamedTuple

from stapy.build.signing import can_sign
from stapy.cli.chosen_target import chosen_target
from stapy.cli.commands import TARGET_CHECK
from stapy.cli.render import Console, render
from stapy.cli.runtimes import CHECKED_CALLBACKS, why_no_module
from stapy.cli.translation import Board
from stapy.cli.verdicts import Trial, Verdict, runtime_verdict
from stapy.diagnostics import Diagnostic
from stapy.ir.checks import has_embedded_code
from stapy.options.records import Invocation, usage_error
from stapy.options.table import invocation_of
from stapy.probes.kinds import COMMON_KINDS, KINDS, TIMER, Kind
from stapy.run import needs
from stapy.targets.mirrors import mirror_at

_STATUS = {"yes": 0, "no": 1, "unknown": 2}
_Json = dict[str, object]


class _Cell(NamedTuple):
    """One kind of probe in one runtime."""

    answer: str
    needs: list[str]
    lacks: list[str]


def run(words: list[str], console: Console) -> int:
    arguments = TARGET_CHECK.parse(words)
    options, as_json = invocation_of(arguments), arguments.has("--json")
    if options.listed is not None or options.dumped:
        raise usage_error("stapy target check lists nothing", "leave out `target check`")
    console.verbosity = options.output.verbosity
    if not options.remotes:
        target = chosen_target(options.target, console)
        return _check(options, Board(target, None), console, as_json)

    from stapy.cli.remote import only_board

    with only_board(options, console) as board:
        return _check(options, board, console, as_json)


def _check(options: Invocation, board: Board, console: Console, as_json: bool) -> int:
    target = board.target
    runtimes = needs.RUNTIMES if options.compile.runtime == "auto" else (options.compile.runtime,)
    verdicts = [runtime_verdict(each, target, options, board) for each in runtimes]
    has_script = options.text is not None or options.script_file is not None
    facts, text = (
        _about_script(options, board, verdicts, console)
        if has_script
        else _about_kinds(board, verdicts)
    )
    console.clear()
    release = target.kernel.release
    if as_json:
        text = json.dumps({"target": target.name, "release": release, **facts}, indent=2) + "\n"
    else:
        text = f"{target.name}: Linux {release} on {target.architecture.name}\n\n{text}"
    if mirror := mirror_at(target.sysroot):
        text = mirror.with_board_paths(text)
    sys.stdout.buffer.write(text.encode(errors="replace"))
    return _STATUS[str(facts["answer"])]


def _about_script(
    options: Invocation, board: Board, verdicts: list[Verdict], console: Console
) -> tuple[_Json, str]:
    is_auto, suits_user = options.compile.runtime == "auto", False
    for verdict in verdicts:
        trial = Trial(options, board, verdict, console)
        trial.run()
        if verdict.runtime == "user" and trial.translation:
            suits_user = not has_embedded_code(trial.translation.program)
        if options.compile.warnings_as_errors and verdict.warnings:
            verdict.problems.append(Diagnostic("warnings", "-W makes the warnings errors"))
    chosen = verdicts[0].runtime
    if is_auto and not suits_user:
        chosen = _module_or_bpf(options, board, verdicts)
    working = [each.runtime for each in verdicts if each.answer == "yes"]
    answer = _best(each.answer for each in verdicts)

    text = "".join(map(_paragraph, verdicts))
    if chosen in working:
        text += f"\nThe script will run, with the {chosen} runtime.\n"
    elif working:
        text += f"\nThe script will run if it is given --runtime={working[-1]}.\n"
    else:
        text += f"\nThe script {'will not' if answer == 'no' else 'may'} run.\n"
    runtimes = {each.runtime: _verdict_json(each) for each in verdicts}
    return {"answer": answer, "default_runtime": chosen, "runtimes": runtimes}, text


def _module_or_bpf(options: Invocation, board: Board, verdicts: list[Verdict]) -> str:
    if any(each.code == CHECKED_CALLBACKS for verdict in verdicts for each in verdict.problems):
        return "bpf"
    is_signed = can_sign(board.target, options.compile.signing_key)
    reason = why_no_module(
        board.target, options.run.vm_kernel_arguments, board.switches, is_signed=is_signed
    )
    return "bpf" if reason else "kernel"


def _about_kinds(board: Board, verdicts: list[Verdict]) -> tuple[_Json, str]:
    target = board.target
    table = {
        kind.name: {each.runtime: _cell(board, each, kind) for each in verdicts} for kind in KINDS
    }
    common = (table[kind.name].values() for kind in COMMON_KINDS)
    answers = {_best(cell.answer for cell in row) for row in common}
    answer = next(each for each in ("no", "unknown", "yes") if each in answers)
    remarks = []
    if target.architecture.has_thumb:
        remarks.append("Programs must be ARM code to be probed, not Thumb: build them with -marm.")

    rows = [("PROBE", "RUNTIME", "WORKS", "NEEDS")]
    for name, row in table.items():
        shown = [each for each in row.items() if each[0] != "user" or name == TIMER.name]
        for number, (runtime, cell) in enumerate(shown):
            had = [each for each in cell.needs if each not in cell.lacks]
            items = [*had, *(f"MISSING {each}" for each in cell.lacks)]
            rows.append(("" if number else name, runtime, cell.answer, ", ".join(items)))
    width = max(len(row[0]) for row in rows)
    lines = [
        f"{name:{width}}  {runtime:7}  {works:7}  {items}".rstrip()
        for name, runtime, works, items in rows
    ]
    text = "".join(map(_paragraph, verdicts)) + "\n" + "\n".join([*lines, *remarks]) + "\n"
    return {
        "answer": answer,
        "runtimes": {each.runtime: _verdict_json(each) for each in verdicts},
        "probes": {
            name: {runtime: cell._asdict() for runtime, cell in row.items()}
            for name, row in table.items()
        },
        "remarks": remarks,
    }, text


def _cell(board: Board, verdict: Verdict, kind: Kind) -> _Cell:
    runtime, config = verdict.runtime, needs.config_of(board.target)
    if runtime == "user" and kind is not TIMER:
        return _Cell("no", [], ["a kernel"])
    wanted = needs.options_for(runtime, kind)
    lacks = [each for each in wanted if config is not None and each not in config]
    lacks += needs.other_lacks(board.target, runtime, kind)
    return _Cell("no" if lacks else verdict.answer, wanted, lacks)


def _best(answers: Iterable[str]) -> str:
    return min(answers, key=("yes", "unknown", "no").index)


def _paragraph(verdict: Verdict) -> str:
    said = [render(each, "error") for each in verdict.problems]
    said += (render(each, "warning") for each in verdict.warnings)
    lines = (line for each in said for line in each.removeprefix("stapy: ").splitlines())
    return f"{verdict.runtime}: {verdict.answer}\n" + "".join(f"    {line}\n" for line in lines)


def _verdict_json(verdict: Verdict) -> _Json:
    return {
        "answer": verdict.answer,
        "problems": list(map(_diagnostic_json, verdict.problems)),
        "warnings": list(map(_diagnostic_json, verdict.warnings)),
    }


def _diagnostic_json(diagnostic: Diagnostic) -> _Json:
    spans = [diagnostic.span, *(note.span for note in diagnostic.notes)]
    own = next((span for span in spans if span and not span.source.is_library), diagnostic.span)
    return {
        "code": diagnostic.code,
        "message": diagnostic.message,
        "place": str(own) if own else None,
        "hint": diagnostic.hint,
    }
