"""What `stapy calls` and `stapy profile` share: an ordinary run of a script, and then a report."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from stapy.cli.file_patterns import file_for, pattern_for
from stapy.cli.options import LONG_OPTIONS, SHORT_OPTIONS, Options, parse_arguments, usage_error
from stapy.cli.render import Console
from stapy.diagnostics import StapyError, did_you_mean
from stapy.report.formats import formats_for, write_report

_ABOUT_OTHER_SCRIPTS = (
    *("-e", "-E", "-l", "-L", "-S", "-F", "-t", "--output-format", "--remote-prefix"),
    *("--dump-probe-types", "--dump-probe-aliases", "--dump-functions"),
)
_FOR_PEOPLE = ("tree", "summary")
_AWAITED = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_PR_SET_PDEATHSIG = 1

SHARED_USAGE = """
  -o FILE            write the report to FILE
  --print-script     print the script, and run nothing
  --record FILE      keep the records for `stapy replay`, and report nothing now
  -p4 -m NAME        only build it, to be recorded with `stapyrun --record` on a board

--target, --vm, --remote, --runtime, --sysroot, -s, -T and the other options of a run are as in
`stapy --help`.
"""


class ReportCommand:
    def __init__(
        self, name: str, arguments: list[str], own: tuple[str, ...], formats: tuple[str, ...]
    ) -> None:
        """`own` are the command's long options, as getopt takes them."""
        own += ("format=", "print-script")
        self._given, operands = parse_arguments(arguments, SHORT_OPTIONS, (*LONG_OPTIONS, *own))
        if operands:
            message = f"stapy {name} takes no operand such as '{operands[0]}'"
            raise usage_error(message, "give a command as -c 'PROGRAM ARG...'")
        self._passed_on: list[str] = []
        for option, value in self._given:
            if option in _ABOUT_OTHER_SCRIPTS:
                raise usage_error(f"stapy {name} has no {option}", f"see stapy {name} --help")
            takes_value = (
                f"{option[2:]}=" in (*LONG_OPTIONS, *own) or f"{option[1:]}:" in SHORT_OPTIONS
            )
            if takes_value and not value:
                raise usage_error(f"{option} has an empty value", "give it one, or leave it out")
            if option != "-o" and not {option[2:], f"{option[2:]}="} & set(own):
                self._passed_on += [option, value][: 1 + takes_value]
        self.options = Options(self._passed_on)
        self._format = self.last("--format") or formats[0]
        self._output = file_for(self.last("-o") or "")
        if self._format not in formats:
            hint = did_you_mean(self._format, formats) or f"choose among {', '.join(formats)}"
            raise usage_error(f"stapy {name} has no format '{self._format}'", hint)
        if len(self.options.remotes) > 1:
            raise usage_error("a report is about one machine", "give --remote once")
        self._reports = self.options.last_pass == 5 and not self.options.recording
        if not self._reports and (self.all("--format") or self.all("-o")):
            message = "with --record or -p there is no report yet for --format or -o"
            raise usage_error(message, "give them to `stapy replay`")

    def all(self, name: str) -> list[str]:
        return [value for option, value in self._given if option == name]

    def last(self, name: str) -> str | None:
        return next(reversed(self.all(name)), None)

    def number(self, name: str, most: int) -> int | None:
        if (text := self.last(name)) is None:
            return None
        if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= most:
            raise usage_error(f"{name} cannot be '{text}'", f"give a number from 1 to {most}")
        return int(text)

    def run(self, make_script: Callable[[], str], defaults: list[str], console: Console) -> int:
        """`defaults` are options for the run, which the user's own override."""
        from stapy.cli.passes import run_passes

        console.verbosity = self.options.verbosity
        console.mutes_warnings = self.options.mutes_warnings
        script = make_script()
        if self.all("--print-script"):
            console.clear()
            sys.stdout.buffer.write(os.fsencode(f"// Options: {' '.join(defaults)}\n{script}"))
            return 0
        arguments = [*defaults, *self._passed_on, "-e", script]
        if not self._reports:
            return run_passes(Options(arguments), console)

        if self._output:
            _check_writable(Path(self._output))
        console.clear()
        directory = tempfile.mkdtemp(prefix="stapy")
        (trace := Path(directory, "trace")).touch()
        # A run replaces its process, so it gets one of its own.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if not (child := os.fork()):
            self._become_child(mask)
            options = Options([*arguments, "-o", pattern_for(trace)])
            options.report_files = [self._output] if self._output else []
            return run_passes(options, console)
        try:
            status = _wait_for(child)
            lines = trace.open("rb")
        finally:
            shutil.rmtree(directory)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        with lines:
            return status if self._report(lines, console) else status or 1

    def _become_child(self, mask: Iterable[int]) -> None:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        # What the command prints would spoil a report that is meant for another program.
        if not self._output and self._format not in _FOR_PEOPLE:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def _report(self, lines: BinaryIO, console: Console) -> bool:
        """False if the run never started. An older report then stays as it was."""
        if not formats_for(lines.readline()):
            return False
        lines.seek(0)
        show_report(lines, self._format, self._output, console)
        return True


def show_report(lines: Iterable[bytes], format: str | None, file: str, console: Console) -> None:
    """On standard output if `file` is empty."""
    # Not sys.stdout, which may be unbuffered.
    with open(file or sys.stdout.fileno(), "wb", closefd=bool(file)) as output:
        warnings = write_report(lines, format, output)
    for warning in warnings:
        console.warn(warning)


def _check_writable(path: Path) -> None:
    """Before the run, whose trace would otherwise be lost."""
    if path.exists():
        is_writable = os.access(path, os.W_OK) and not path.is_dir()
    else:
        is_writable = path.parent.is_dir() and os.access(path.parent, os.W_OK)
    if not is_writable:
        hint = "name a file in a directory that exists and is writable"
        raise StapyError("unwritable-output", f"cannot write to {path}", hint=hint)


def _wait_for(child: int) -> int:
    """A signal ends only the run, so that the report still follows."""
    has_passed_on = False
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        event = signal.sigwaitinfo(_AWAITED)
        # The terminal's signals have no sender, and reach the child too. A second would kill it.
        is_news = event.si_signo != signal.SIGCHLD and event.si_pid and not has_passed_on
        if is_news and signal.getsignal(event.si_signo) != signal.SIG_IGN:
            os.kill(child, event.si_signo)
            has_passed_on = True
    while signal.sigtimedwait(_AWAITED, 0):
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status
