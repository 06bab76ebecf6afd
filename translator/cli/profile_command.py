"""`stapy profile`."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from stapy.cli.commands import PROFILE
from stapy.cli.render import Console
from stapy.cli.reporting import ReportCommand
from stapy.options.records import CompileOptions
from stapy.report.formats import PROFILE_FORMATS
from stapy.report.profile import profile_script

_NEEDS = CompileOptions(defines=("MAXBACKTRACE=127",), unwind_libraries=True)


class _Options(NamedTuple):
    frequency: int = 99
    """Not a round number, so that samples do not keep step with periodic work."""
    is_system_wide: bool = False


def run(words: list[str], console: Console) -> int:
    """Samples stacks, writes the report, and returns the exit status."""
    command = ReportCommand(PROFILE, words, PROFILE_FORMATS)
    own, traced = command.arguments.record(_Options), command.options.run
    target = traced.command_line or (traced.process and f"process {traced.process}")
    has_target = bool(target) and not own.is_system_wide
    subject = str(target) if has_target else "the whole machine"
    script = partial(profile_script, own.frequency, subject, has_target=has_target)
    return command.run(script, _NEEDS, console)
