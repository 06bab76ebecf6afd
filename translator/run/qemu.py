"""`--vm`: one command in a guest of its own, with this process's streams and signals."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stapy.diagnostics import Reporter
from stapy.run.guest import Guest, Result
from stapy.run.options import GuestOptions, Share
from stapy.run.streams import HostInput, HostOutput, output_file
from stapy.targets.target import Target

__all__ = ["Guest", "GuestOptions", "Result", "Share", "run_in_guest"]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` sends its signal twice, to us and to our process group: that is not yet impatience.
_SIGNALS_PASSED_ON = 2
_GUESTS_OWN_FILES = (Path("/dev/null"), Path("/dev/stdout"), Path("/dev/stderr"))


def run_in_guest(
    target: Target,
    command: list[str],
    files: Iterable[Path],
    options: GuestOptions,
    reporter: Reporter,
    *,
    output_files: Iterable[Path] = (),
) -> int:
    """Boots a guest with `files`, runs `command` in it, and returns the exit status.

    If a signal stops the guest, the status is 128 plus its number.
    """
    guest = Guest(target, files, options, reporter)
    captured = list(dict.fromkeys(Path(path).absolute() for path in output_files))
    captured = [path for path in captured if path not in _GUESTS_OWN_FILES]
    relay = _SignalRelay(guest)
    outputs = [HostOutput(1, "standard output"), HostOutput(2, "standard error")]
    stdin = HostInput()
    try:
        with relay.installed(), ExitStack() as stack:
            outputs += [stack.enter_context(output_file(path)) for path in captured]
            with guest:
                guest.start(command, captured)
                relay.command_has_started = True
                status = guest.wait(stdin, outputs)
    except _Abandoned as abandoned:
        guest.stop()
        return 128 + abandoned.number
    for output in outputs:
        output.check()
    return status


class _Abandoned(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


class _SignalRelay:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._count = 0
        self._has_given_up = False
        self.command_has_started = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in _STOP_SIGNALS:
                    if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                        stack.callback(signal.signal, number, signal.signal(number, self._handle))
            yield

    def _handle(self, number: int, _frame: object) -> None:
        self._count += 1
        if self.command_has_started and self._count <= _SIGNALS_PASSED_ON:
            self._guest.send_signal(number)
        elif not self._has_given_up:
            self._has_given_up = True
            raise _Abandoned(number)
