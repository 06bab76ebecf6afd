"""`stapy replay`: prints a recording, or renders one of `stapy calls` or `stapy profile`."""

from __future__ import annotations

import os
import subprocess
from itertools import chain
from typing import NamedTuple

from stapy.cli.commands import REPLAY
from stapy.cli.file_patterns import file_for
from stapy.cli.render import Console
from stapy.diagnostics import StapyError
from stapy.options.parser import Arguments
from stapy.options.records import Invocation, OutputOptions, usage_error
from stapy.options.table import invocation_of
from stapy.report.recording import build_replayer
from stapy.run.local import become

_LONGEST_HEADING = 1 << 16


class _Options(NamedTuple):
    file: str = ""
    format: str | None = None
    output_format: str | None = None
    mutes_warnings: bool = False


def run(words: list[str], console: Console) -> int:
    """Prints a recording or its report. For plain output, the replayer replaces this process."""
    arguments = REPLAY.parse(words)
    options = arguments.record(_Options)
    _check(arguments, options)
    (recording,) = arguments.operands
    path = f"./{recording}" if recording.startswith("-") and recording != "-" else recording
    command = [str(build_replayer(console)), path, *["-w"] * options.mutes_warnings]
    console.clear()

    if not options.format and (options.output_format or not _is_report(recording, command)):
        command += ["--output-format", options.output_format or "text"]
        become([*command, "-o", options.file] if options.file else command)
    console.mutes_warnings = options.mutes_warnings
    return _render(command, options, invocation_of(arguments), console)


def _check(arguments: Arguments, options: _Options) -> None:
    if len(arguments.operands) != 1:
        raise usage_error("stapy replay takes one recording", "see stapy replay --help")
    arguments.refuse_empty_values()
    arguments.record(OutputOptions).check()
    arguments.refuse_together("--format", "--output-format")
    if options.format:
        from stapy.report.formats import FORMATS

        if options.format not in FORMATS:
            hint = f"choose among {', '.join(FORMATS)}"
            raise usage_error(f"there is no format '{options.format}'", hint)
    files = (arguments.operands[0], file_for(options.file))
    if all(map(os.path.isfile, files)) and os.path.samefile(*files):
        raise usage_error("-o names the recording itself", "give it another file")


def _is_report(recording: str, command: list[str]) -> bool:
    """Only a file can be read twice."""
    if recording == "-" or not os.path.isfile(recording):
        return False
    from stapy.report.formats import formats_for

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as replayer:
        assert replayer.stdout
        heading = replayer.stdout.readline(_LONGEST_HEADING)
        replayer.kill()
    return bool(formats_for(heading))


def _render(command: list[str], options: _Options, invocation: Invocation, console: Console) -> int:
    from stapy.cli.reporting import show_report
    from stapy.report.formats import formats_for

    with subprocess.Popen(command, stdout=subprocess.PIPE) as replayer:
        assert replayer.stdout
        heading = replayer.stdout.readline(_LONGEST_HEADING)
        if not heading and replayer.wait():
            return 1  # It has said why.
        _check_format(options.format, formats_for(heading), command[1])
        lines = chain([heading], replayer.stdout)
        show_report(lines, options.format, file_for(options.file), invocation, console)
    return int(bool(replayer.returncode))


def _check_format(format: str | None, possible: tuple[str, ...], recording: str) -> None:
    if not possible:
        message = f"{recording} is not a recording of `stapy calls` or `stapy profile`"
        hint = "replay it without --format; of the files of -S, only the first can give a report"
        raise StapyError("not-a-report", message, hint=hint)
    if format and format not in possible:
        message = f"{recording} cannot be shown as {format}"
        raise usage_error(message, f"choose among {', '.join(possible)}")
