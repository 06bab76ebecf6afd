"""Output from a guest that must end up in this machine's files, or in its flight recorder.

The guest's runner records into a pipe. The replayer reads that, and does here what the runner
would have done with the output, so each option means the same as in a local run.
"""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from stapy.diagnostics import Reporter
from stapy.options.records import Invocation
from stapy.report.recording import build_replayer
from stapy.support.temporary import Scratch

_LAST_WORDS_SECONDS = 2

GuestRun = Callable[[Path], int]
"""Runs the script with --record to this path, and gives its status."""


def relay(options: Invocation, arguments: list[str], run: GuestRun, reporter: Reporter) -> int:
    """Calls `run` with a pipe that the replayer reads, and returns the exit status.

    `arguments` are the runner's options for its output.
    """
    command = [str(build_replayer(reporter)), "-", *arguments]
    # The replayer asks for a stop with this, perhaps just after the guest has gone.
    signal.signal(signal.SIGTERM, lambda *_: None)
    if options.output.detaches:
        return _relay_detached(command, run)
    with Scratch() as directory:
        path, reader, writer = _make_pipe(directory)
        with _start(command, reader, os.getpid()) as replayer:
            try:
                status = run(path)
            finally:
                os.close(writer)
        return status or int(bool(replayer.returncode))


def _make_pipe(directory: Path) -> tuple[Path, int, int]:
    """Its reader sees no end for as long as this writer is open."""
    path = directory / "records"
    os.mkfifo(path, 0o600)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    writer = os.open(path, os.O_WRONLY)
    os.set_blocking(reader, True)
    return path, reader, writer


def _start(command: list[str], reader: int, host: int) -> subprocess.Popen[bytes]:
    """Out of the reach of Ctrl-C, which must go to the guest first."""
    try:
        return subprocess.Popen(
            [*command, f"relay_for={host}"], stdin=reader, start_new_session=True
        )
    finally:
        os.close(reader)


def _relay_detached(command: list[str], run: GuestRun) -> int:
    """A child process runs the guest. What it has to say is shown until SIGUSR1 silences it."""
    scratch = Scratch()
    path, reader, writer = _make_pipe(scratch.path)
    messages, childs_messages = os.pipe()
    sys.stdout.flush()
    if not (child := os.fork()):
        os.close(reader)
        os.close(messages)
        with scratch:
            return _mind_guest(run, path, childs_messages)
    os.close(writer)
    os.close(childs_messages)

    with _start(command, reader, child) as starter:
        try:
            while starter.poll() != 0 and _pass_on(messages):
                pass
        except KeyboardInterrupt:
            os.kill(child, signal.SIGTERM)
            raise
    if not starter.returncode:
        os.kill(child, signal.SIGUSR1)
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        while time.monotonic() < deadline and _pass_on(messages):
            pass
    return int(bool(starter.returncode))


def _pass_on(messages: int) -> bool:
    """False at their end."""
    if not select.select([messages], [], [], 0.05)[0]:
        return True
    text = os.read(messages, 1 << 16)
    sys.stderr.buffer.write(text)
    sys.stderr.flush()
    return bool(text)


def _mind_guest(run: GuestRun, path: Path, messages: int) -> int:
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor, replacement in enumerate((nothing, nothing, messages)):
        os.dup2(replacement, descriptor)
    os.close(messages)
    signal.signal(signal.SIGUSR1, lambda *_: os.dup2(nothing, 2))
    return run(path)
