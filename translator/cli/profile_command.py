"""`stapy profile`."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from stapy.cli.commands import PROFILE
from stapy.cli.render import Console
from stapy.cli.reporting import ReportCommand
from stapy.options.records import CompileOptions
from stapy.report.formats import PROFILE_FORMATS
from stapy.report.profile import ProfileRequest, profile_script

# A string holds one piece of a stack.
_LIMITS = (
    "MAXBACKTRACE=127",
    "MAXSTRINGLEN=520",
    "MAXACTION=20000",
    "MAXACTION_INTERRUPTIBLE=200000",
)


class _Options(NamedTuple):
    frequency: int = 99
    """Not a round number, so that samples do not keep step with periodic work."""
    is_system_wide: bool = False
    is_off_cpu: bool = False
    stack_kilobytes: int = 64


def run(words: list[str], console: Console) -> int:
    """Samples stacks, writes the report, and returns the exit status."""
    command = ReportCommand(PROFILE, words, PROFILE_FORMATS)
    own, traced = command.arguments.record(_Options), command.options.run
    command.arguments.refuse_together("--off-cpu", "--frequency")
    target = traced.command_line or (traced.process and f"process {traced.process}")
    has_target = bool(target) and not own.is_system_wide
    subject = str(target) if has_target else "the whole machine"
    request = ProfileRequest(
        subject, has_target, own.frequency, own.is_off_cpu, own.stack_kilobytes
    )
    needs = CompileOptions(defines=_LIMITS, unwind_libraries=True)
    return command.run(partial(profile_script, request), needs, console)
