"""What `stapy calls` and `stapy profile` share: an ordinary run of a script, and then a report."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from stapy.cli.command import Command
from stapy.cli.file_patterns import file_for, pattern_for
from stapy.cli.render import Console
from stapy.diagnostics import StapyError, did_you_mean
from stapy.options.records import CompileOptions, Invocation, usage_error
from stapy.options.table import invocation_of
from stapy.report.formats import formats_for, write_report
from stapy.support.temporary import Scratch
from stapy.targets.target import Target

_ABOUT_OTHER_SCRIPTS = (
    *("-e", "-E", "-l", "-L", "-S", "-F", "-t", "--output-format", "--remote-prefix"),
    *("--dump-probe-types", "--dump-probe-aliases", "--dump-functions"),
)
_FOR_PEOPLE = ("tree", "summary")
_AWAITED = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_PR_SET_PDEATHSIG = 1


class _Options(NamedTuple):
    format: str | None = None
    prints_script: bool = False


class ReportCommand:
    """The parsed command line of `stapy calls` or `stapy profile`, ready to be run."""

    def __init__(self, command: Command, words: list[str], formats: tuple[str, ...]) -> None:
        name = command.name
        self.arguments = arguments = command.parse(words)
        if arguments.operands:
            message = f"{name} takes no operand such as '{arguments.operands[0]}'"
            raise usage_error(message, "give a command as -c 'PROGRAM ARG...'")
        for option in filter(arguments.has, _ABOUT_OTHER_SCRIPTS):
            raise usage_error(f"{name} has no {option}", f"see {name} --help")
        arguments.refuse_empty_values()
        self.options, own = invocation_of(arguments), arguments.record(_Options)
        self._format, self._prints_script = own.format or formats[0], own.prints_script
        self._output = file_for(self.options.output.report_file or "")
        if self._format not in formats:
            hint = did_you_mean(self._format, formats) or f"choose among {', '.join(formats)}"
            raise usage_error(f"{name} has no format '{self._format}'", hint)
        if len(self.options.remotes) > 1:
            raise usage_error("a report is about one machine", "give --remote once")
        self._reports = self.options.last_pass == 5 and not self.options.output.recording
        if not self._reports and arguments.has("--format", "-o"):
            message = "with --record or -p there is no report yet for --format or -o"
            raise usage_error(message, "give them to `stapy replay`")

    def run(self, make_script: Callable[[], str], needs: CompileOptions, console: Console) -> int:
        """Runs the script, writes the report, and returns the exit status.

        `needs` has the script's limits, which the user's own override, and perhaps --ldd.
        """
        from stapy.cli.run_script import run_script

        options, given = self.options, self.options.compile
        console.follow(options.output)
        script = make_script()
        if self._prints_script:
            words = ["--ldd"] * needs.unwind_libraries + [f"-D{each}" for each in needs.defines]
            console.show(f"// Options: {' '.join(words)}\n{script}")
            return 0
        merged = given._replace(
            defines=(*needs.defines, *given.defines),
            unwind_libraries=needs.unwind_libraries or given.unwind_libraries,
        )
        options = options._replace(text=script, compile=merged)
        if not self._reports:
            return run_script(options, console)

        if self._output:
            _check_writable(Path(self._output))
        console.clear()
        scratch = Scratch()
        (trace := scratch.path / "trace").touch()
        # A run replaces its process, so it gets one of its own.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if not (child := os.fork()):
            self._become_child(mask)
            output = options.output._replace(file=pattern_for(trace), report_file=self._output)
            return run_script(options._replace(output=output), console)
        try:
            status = _wait_for(child)
            lines = trace.open("rb")
        finally:
            scratch.remove()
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
        show_report(lines, self._format, self._output, self.options, console)
        return True


def show_report(
    lines: Iterable[bytes], format: str | None, file: str, options: Invocation, console: Console
) -> None:
    """Writes the report of a trace to `file`, or to standard output if that is empty."""
    from stapy.report.code_files import CodeFiles

    def target() -> Target:
        from stapy.cli.script import only_session

        return stack.enter_context(only_session(options, console)).target

    files = CodeFiles(target, (*options.compile.unwind_files, *options.run.vm_files), console)
    with ExitStack() as stack:
        # Not sys.stdout, which may be unbuffered.
        output = stack.enter_context(open(file or sys.stdout.fileno(), "wb", closefd=bool(file)))
        warnings = write_report(lines, format, output, files)
        console.clear()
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
