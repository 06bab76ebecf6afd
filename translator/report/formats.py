"""Turns the lines that `stapy calls` and `stapy profile` record into each of their formats.

Memory grows with the threads, their depth and the distinct stacks, and not with the records.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

from stapy.diagnostics import Diagnostic, StapyError
from stapy.report import call_table, call_views, profile
from stapy.report.call_stack import View
from stapy.report.call_views import Write
from stapy.report.names import duration
from stapy.report.nesting import Nesting
from stapy.report.stacks import StackFrame, folded_lines

if TYPE_CHECKING:
    from stapy.report.code_files import CodeFiles

FORMATS = CALL_FORMATS = ("tree", "summary", "folded", "svg", "chrome")
PROFILE_FORMATS = ("summary", "folded", "svg")

_ANY_VERSION = rb"stapy-(calls|profile) [0-9]+\n"


def formats_for(first_line: bytes) -> tuple[str, ...]:
    """The formats of the trace that starts so, the default first. Other output has none."""
    if not (found := re.fullmatch(_ANY_VERSION, first_line)):
        return ()
    return CALL_FORMATS if found[1] == b"calls" else PROFILE_FORMATS


def write_report(
    lines: Iterable[bytes], format: str | None, output: BinaryIO, files: CodeFiles | None = None
) -> list[Diagnostic]:
    """Writes a trace to `output` in `format`, or in its default, and returns the warnings.

    `lines` end with their newlines. A last one that does not was cut short, and is left out.
    `files` finds the code of a profile that its script had no tables for.
    """
    first = next(lines := iter(lines), b"")
    if not (formats := formats_for(first)):
        message = "this is not the output of `stapy calls` or `stapy profile`"
        raise StapyError("no-report", message, hint="only their recordings have other formats")
    if first not in (*call_table.FIRST_LINES, *profile.FIRST_LINES):
        message = f"this stapy cannot read '{first.decode().strip()}'"
        raise StapyError("report-version", message, hint="use the stapy that made the script")
    if (format := format or formats[0]) not in formats:
        hint = f"choose among {', '.join(formats)}"
        raise StapyError("usage", f"this trace cannot be shown as '{format}'", hint=hint)
    report = _report_calls if first in call_table.FIRST_LINES else partial(_report_profile, files)
    try:
        return report(lines, format, lambda text: output.write(text.encode()))
    except (ValueError, LookupError, TypeError, OverflowError):
        message = "the trace has a line that its script cannot have printed"
        raise StapyError("bad-report", message, hint="copy or record it again") from None


def _report_calls(lines: Iterator[bytes], format: str, write: Write) -> list[Diagnostic]:
    table = call_table.CallTable()
    for line in lines:
        if line == call_table.END_OF_TABLE or not line.endswith(b"\n"):
            break
        table.read(line)
    title = f"Calls of {table.program.rpartition('/')[2]}"
    view: View
    if format in ("folded", "svg"):
        view = call_views.Stacks(partial(_write_stacks, format, write, title, duration))
    else:
        views: dict[str, Callable[[Write], View]] = {
            "tree": call_views.Tree,
            "summary": call_views.Summary,
            "chrome": call_views.Chrome,
        }
        view = views[format](write)
    (nesting := Nesting(table, view)).read(lines)
    if nesting.has_records:
        return []
    message = f"no followed function of {table.program or 'the program'} was called"
    hint = "check that the command runs this file, or follow more functions"
    return [Diagnostic("empty-report", message, hint=hint)]


def _report_profile(
    files: CodeFiles | None, lines: Iterator[bytes], format: str, write: Write
) -> list[Diagnostic]:
    subject, stacks, remarks, cuts, is_off_cpu = samples = profile.read_profile(lines, files)
    if format == "summary":
        write("".join(profile.summary_lines(samples)))
    else:
        title = f"Profile of {subject}"
        _write_stacks(format, write, title, samples.amount, stacks, [*remarks, *cuts[:2]])
    if cuts and format == "folded":
        hint = "each has [cut] in the place of its outer frames"
        return [Diagnostic("cut-stacks", f"{cuts[0]}: {'; '.join(cuts[1:])}", hint=hint)]
    if stacks.children:
        return []
    if is_off_cpu:
        hint = "a sleep that began before the run is not seen: run it for longer"
        return [Diagnostic("empty-report", "no thread went to sleep", hint=hint)]
    hint = "only time on a CPU is sampled: run it for longer, or raise --frequency"
    return [Diagnostic("empty-report", "no sample was taken", hint=hint)]


def _write_stacks(
    format: str,
    write: Write,
    title: str,
    amount: Callable[[int], str],
    stacks: StackFrame,
    remarks: list[str],
) -> None:
    if format == "folded":
        for line in folded_lines(stacks):
            write(line)
        return
    from stapy.report.flame_graph import flame_graph

    write(flame_graph(stacks, title, remarks, amount))
