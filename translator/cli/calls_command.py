"""`stapy calls`."""

from __future__ import annotations

import re
from typing import NamedTuple

from stapy.cli.commands import CALLS
from stapy.cli.render import Console
from stapy.cli.reporting import ReportCommand
from stapy.options.records import CompileOptions, Invocation, usage_error
from stapy.report.formats import CALL_FORMATS

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
# The end probe visits every thread, and a hit that gave up on a lock would leave no mark.
_LIMITS = ("MAXACTION_INTERRUPTIBLE=200000",)


class _Options(NamedTuple):
    program: str | None = None
    functions: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    depth: int = 0
    least_time: str = "0ns"
    library_calls: bool = False
    libraries: tuple[str, ...] = ()
    shows_values: bool = False
    kernel_functions: tuple[str, ...] = ()
    system_calls: tuple[str, ...] = ()
    all_system_calls: bool = False


def run(words: list[str], console: Console) -> int:
    """Traces a program's calls, writes the report, and returns the exit status."""
    command = ReportCommand(CALLS, words, CALL_FORMATS)
    options, own = command.options, command.arguments.record(_Options)
    if not (options.run.command or options.run.process or own.program):
        raise usage_error("stapy calls needs a program to follow", "add -c COMMAND or -x PID")
    # Probes on the program slow down only the program.
    needs = CompileOptions(defines=_LIMITS + ("STP_NO_OVERLOAD",) * (not own.kernel_functions))
    return command.run(lambda: _script(options, own, console), needs, console)


def _script(options: Invocation, own: _Options, console: Console) -> str:
    from stapy.cli.script import only_session
    from stapy.report.call_choice import Wishes
    from stapy.report.call_script import CallRequest, calls_script

    request = CallRequest(
        Wishes(list(own.functions), list(own.excluded), own.library_calls, own.libraries),
        program=own.program,
        shows_values=own.shows_values or bool(options.compile.prototypes),
        kernel_functions=list(own.kernel_functions),
        system_calls=["*"] if own.all_system_calls else _system_calls(own.system_calls),
        depth=own.depth,
        least_ns=_nanoseconds(own.least_time),
    )
    with only_session(options, console) as session:
        return calls_script(request, session.context(options.compile, options.run))


def _system_calls(names: tuple[str, ...]) -> list[str]:
    for name in names:
        if not re.fullmatch(r"(?!.*\*\*)[a-z_*][a-z0-9_*]*", name):
            hint = "give a name such as openat, in which * stands for any text"
            raise usage_error(f"--syscall cannot be '{name}'", hint)
    return list(names)


def _nanoseconds(text: str) -> int:
    if not (parts := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([num]?s)", text)):
        hint = "give a number and one of ns, us, ms and s, as in 50us"
        raise usage_error(f"--min-time cannot be '{text}'", hint)
    return round(float(parts[1]) * _NANOSECONDS[parts[2]])
