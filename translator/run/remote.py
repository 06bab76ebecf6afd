"""Runs commands on boards, with this process's streams and signals, through runtime/relay/."""

from __future__ import annotations

import os
import select
import shlex
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from stapy.build.programs import build_program
from stapy.diagnostics import Reporter, StapyError
from stapy.run.channel import Channel, MessageKind
from stapy.run.delivery import deliver
from stapy.run.merging import Merger, Output
from stapy.run.streams import HostInput
from stapy.support.paths import RUNTIME
from stapy.targets.board.ssh import Shell, patience
from stapy.targets.target import Target

__all__ = ["Job", "Output", "require_root", "run_on_boards"]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` sends its signal twice, to us and to our process group: that is not yet impatience.
_SIGNALS_PASSED_ON = 2
_PINGS_PER_PATIENCE = 6
_FIRST_FILE = 2


class Job(NamedTuple):
    """A command to run on one board."""

    shell: Shell
    """Logged in. It serves no other purpose afterwards."""
    target: Target
    """Only its toolchain matters, which builds the relay."""
    command: Sequence[str | Path | Output]
    """Each `Path` is a file here, which is copied to the board."""
    needs_root: bool = True
    reads_input: bool = False


def run_on_boards(jobs: Sequence[Job], reporter: Reporter, *, prefixed: bool = False) -> int:
    """Runs the jobs side by side, and returns the first exit status that is not 0.

    Nothing starts until every board has its files.
    """
    for job in jobs:
        if job.needs_root:
            require_root(job.shell)
    with Merger(len(jobs), prefixed=prefixed) as merger:
        runs = [_Run(job, number, merger, reporter) for number, job in enumerate(jobs)]
        for _, outcome in _side_by_side(runs, _Run.copy_files):
            if isinstance(outcome, BaseException):
                raise outcome
        try:
            status = _run_all(runs, reporter)
        except _Abandoned as abandoned:
            return 128 + abandoned.number
        finally:
            for run in runs:
                run.hang_up()
        merger.check()
        return status


def require_root(shell: Shell) -> None:
    """Makes the shell root, or raises `not-root`. STAPY_GUESTS_ONLY rules out this machine."""
    if os.environ.get("STAPY_GUESTS_ONLY") and _is_this_machine(shell):
        message = "STAPY_GUESTS_ONLY is set, so nothing is loaded into this machine's kernel"
        raise StapyError("guests-only", message, hint="give --remote another machine")
    if not shell.become_root():
        raise StapyError(
            "not-root",
            f"probing the kernel of {shell.destination} takes root, and this login is not root",
            hint=f"log in as {shell.destination._replace(user='root')}, "
            "or let this user run sudo without a password",
        )


def _is_this_machine(shell: Shell) -> bool:
    boot = "/proc/sys/kernel/random/boot_id"
    return shell.read(boot) == Path(boot).read_bytes()


class _Run:
    def __init__(self, job: Job, number: int, merger: Merger, reporter: Reporter) -> None:
        self.job = job
        sources = [RUNTIME / "relay/relay.c", RUNTIME / "runner/owned_directory.c"]
        relay = build_program(job.target, "relay", sources, reporter)
        files = dict.fromkeys(word for word in job.command if isinstance(word, Path))
        self._names = {relay: "stapy-relay"}
        for index, file in enumerate(files):
            is_taken = file.name in self._names.values() or file.name.isdigit()
            self._names[file] = f"{index}-{file.name}" if is_taken else file.name
        self._outputs = [word for word in job.command if isinstance(word, Output)]
        self._streams = merger.standard_streams(number, str(job.shell.destination))
        self._streams += (merger.file(number, each) for each in self._outputs)
        self._channel: Channel | None = None
        self._directory = ""
        self.has_ended = False
        self.wants_input = threading.Event()

    def copy_files(self) -> int:
        contents = {name: path.read_bytes() for path, name in self._names.items()}
        self._directory = deliver(self.job.shell, contents)
        return 0

    def serve(self) -> int:
        try:
            return self._serve(self._start())
        finally:
            self.has_ended = True
            self.wants_input.set()
            self.hang_up()
            for stream in self._streams:
                with suppress(BrokenPipeError):
                    stream.finish()

    def send(self, kind: MessageKind, number: int = 0, payload: bytes = b"") -> None:
        if self._channel and not self.has_ended:
            self._channel.send(kind, number, payload)

    def send_input(self, data: bytes) -> None:
        self.wants_input.clear()
        self.send(MessageKind.INPUT, payload=data)
        if self.has_ended:
            self.wants_input.set()

    def hang_up(self) -> None:
        if self._channel:
            self._channel.close()

    @property
    def has_started(self) -> bool:
        return self._channel is not None

    def _start(self) -> Channel:
        shell, directory = self.job.shell, self._directory
        relay = [f"{directory}/stapy-relay", directory, str(patience()), str(len(self._outputs))]
        shell.become("exec " + shlex.join([*relay, *map(self._word, self.job.command)]))
        shell.connection.settimeout(None)
        channel = Channel(shell.connection.dup())
        channel.send(MessageKind.PING)
        if not self.job.reads_input:
            channel.send(MessageKind.INPUT)
        self._channel = channel
        return channel

    def _word(self, word: str | Path | Output) -> str:
        if isinstance(word, Output):
            return f"{self._directory}/{_FIRST_FILE + self._outputs.index(word)}"
        return f"{self._directory}/{self._names[word]}" if isinstance(word, Path) else word

    def _serve(self, channel: Channel) -> int:
        seconds = patience()
        while True:
            try:
                frame = channel.receive(time.monotonic() + seconds)
            except TimeoutError:
                raise self.job.shell.lost(f"was silent for {seconds} s") from None
            except (EOFError, OSError):
                raise self.job.shell.lost() from None
            assert frame
            if frame.kind == MessageKind.EXITED:
                return frame.number
            if frame.kind == MessageKind.WANT_INPUT:
                self.wants_input.set()
            elif frame.kind == MessageKind.OUTPUT and frame.number < len(self._streams):
                try:
                    self._streams[frame.number].write(frame.payload)
                except BrokenPipeError:
                    channel.send(MessageKind.CLOSE, frame.number)


def _run_all(runs: list[_Run], reporter: Reporter) -> int:
    """A board that is lost does not stop the others."""
    if readers := [run for run in runs if run.job.reads_input]:
        threading.Thread(target=_pass_input, args=(readers,), daemon=True).start()
    outcomes: dict[_Run, int | BaseException] = {}
    with _passing_signals(runs):
        for run, outcome in _side_by_side(runs, _Run.serve):
            outcomes[run] = outcome
            if isinstance(outcome, StapyError) and len(outcomes) < len(runs):
                reporter.warn(outcome.diagnostic)
    statuses = []
    for run in runs:
        if isinstance(outcome := outcomes[run], BaseException):
            raise outcome
        statuses.append(outcome)
    return next(filter(None, statuses), 0)


def _side_by_side(
    runs: list[_Run], step: Callable[[_Run], int]
) -> Iterator[tuple[_Run, int | BaseException]]:
    """Each run as it finishes. This thread writes no output, so it is always free to ping."""
    finished: SimpleQueue[tuple[_Run, int | BaseException]] = SimpleQueue()

    def take(run: _Run) -> None:
        try:
            finished.put((run, step(run)))
        except BaseException as error:
            finished.put((run, error))

    # Signals must wake this thread, so the others start with them blocked.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    for run in runs:
        threading.Thread(target=take, args=(run,), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    left = len(runs)
    while left:
        with suppress(Empty):
            yield finished.get(timeout=patience() / _PINGS_PER_PATIENCE)
            left -= 1
        for run in runs:
            run.send(MessageKind.PING)


def _pass_input(runs: list[_Run]) -> None:
    """Every board gets all of it, at the pace of the slowest."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    source, data = HostInput(), None
    while data != b"":
        for run in runs:
            run.wants_input.wait()
        if all(run.has_ended for run in runs):
            return
        if source.descriptor is not None:
            select.select([source.descriptor], [], [])
        data = source.read()
        for run in runs:
            run.send_input(data)


class _Abandoned(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def _passing_signals(runs: list[_Run]) -> Iterator[None]:
    count = 0

    def handle(number: int, _frame: object) -> None:
        nonlocal count
        count += 1
        if count > _SIGNALS_PASSED_ON or not all(run.has_started for run in runs):
            raise _Abandoned(number)
        for run in runs:
            run.send(MessageKind.SIGNAL, number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, handle))
        yield
