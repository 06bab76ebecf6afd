"""`stapy target check`: whether a script, or each kind of probe, would run on a target."""

from __future__ import annotations

import json
import sys

from stapy.cli.commands import TARGET_CHECK
from stapy.cli.render import Console
from stapy.cli.script import only_session, read_script
from stapy.diagnostics import Diagnostic, render
from stapy.options.records import usage_error
from stapy.options.table import invocation_of
from stapy.probes.kinds import TIMER
from stapy.session.target_check import KindFindings, ScriptFindings, check_kinds, check_script
from stapy.session.verdicts import Verdict
from stapy.targets.board.lazy_sysroot import mirror_at
from stapy.targets.target import Target

_STATUS = {"yes": 0, "no": 1, "unknown": 2}
_Json = dict[str, object]


def run(words: list[str], console: Console) -> int:
    """Prints the findings. The exit status is 0 for yes, 1 for no, and 2 for unknown."""
    arguments = TARGET_CHECK.parse(words)
    options, as_json = invocation_of(arguments), arguments.has("--json")
    if options.listed is not None or options.dumped:
        raise usage_error("stapy target check lists nothing", "leave out `target check`")
    console.verbosity = options.output.verbosity
    script = None if options.script is None else read_script(options)
    with only_session(options, console, script) as session:
        board = session.board
        facts, text = (
            _about_script(check_script(board, script, options.compile, options.run, console))
            if script
            else _about_kinds(check_kinds(board, options.compile, options.run))
        )
        console.clear()
        return _show(board.target, facts, text, as_json)


def _show(target: Target, facts: _Json, text: str, as_json: bool) -> int:
    release = target.kernel.release
    if as_json:
        text = json.dumps({"target": target.name, "release": release, **facts}, indent=2) + "\n"
    else:
        text = f"{target.name}: Linux {release} on {target.architecture.name}\n\n{text}"
    if mirror := mirror_at(target.sysroot):
        text = mirror.with_board_paths(text)
    sys.stdout.buffer.write(text.encode(errors="replace"))
    return _STATUS[str(facts["answer"])]


def _about_script(findings: ScriptFindings) -> tuple[_Json, str]:
    answer, verdicts, chosen = findings
    working = [each.runtime for each in verdicts if each.answer == "yes"]
    text = "".join(map(_paragraph, verdicts))
    if chosen in working:
        text += f"\nThe script will run, with the {chosen} runtime.\n"
    elif working:
        text += f"\nThe script will run if it is given --runtime={working[-1]}.\n"
    else:
        text += f"\nThe script {'will not' if answer == 'no' else 'may'} run.\n"
    runtimes = {each.runtime: _verdict_json(each) for each in verdicts}
    return {"answer": answer, "default_runtime": chosen, "runtimes": runtimes}, text


def _about_kinds(findings: KindFindings) -> tuple[_Json, str]:
    answer, verdicts, table, remarks = findings
    rows = [("PROBE", "RUNTIME", "WORKS", "NEEDS")]
    in_kernel = {each.runtime for each in verdicts if each.backend.uses_kernel}
    for name, row in table.items():
        shown = [each for each in row.items() if each[0] in in_kernel or name == TIMER.name]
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
