"""A runner whose streams Python takes: a child of this process, or a command in a guest."""

from __future__ import annotations

import os
import select
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Protocol

from stapy.options.records import OutputOptions, RunOptions
from stapy.run.local import cannot_run
from stapy.run.qemu import Guest
from stapy.session.artifact import Artifact
from stapy.session.guests import guest_options
from stapy.support.child_processes import dying_with_us

_GUESTS_FILE = Path("/stapy-records")
_POLL_MILLISECONDS = 50
_LARGEST_PIPE = 1 << 20


class Streams(NamedTuple):
    """The functions that take the next piece of each stream that the runner writes."""

    stdout: Callable[[bytes], object]
    stderr: Callable[[bytes], object]
    json: Callable[[bytes], object]


class Runner(Protocol):
    """A runner that has been started, wherever it runs."""

    def serve(self, streams: Streams) -> int:
        """Passes its output on until it ends, frees all that it holds, and gives its status."""

    def send_signal(self, number: int) -> None:
        """Signals the runner. Any thread may call this, even after the end."""


class LocalRunner:
    """Starts the runner as a child of this process, with a pipe for each stream."""

    def __init__(self, artifact: Artifact, run: RunOptions) -> None:
        with ExitStack() as kept, ExitStack() as handed_over:
            self._readers, writers = zip(*(os.pipe() for _ in Streams._fields), strict=True)
            for reader, writer in zip(self._readers, writers, strict=True):
                kept.callback(os.close, reader)
                handed_over.callback(os.close, writer)
            stdout, stderr, json = writers
            command = artifact.launch(run, _as_json(f"/dev/fd/{json}")).command
            # It dies with the thread that starts it, and the caller's may end before the run.
            parent = kept.enter_context(ThreadPoolExecutor(max_workers=1))
            try:
                self._process = parent.submit(
                    subprocess.Popen,
                    dying_with_us(command),
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=[json],
                ).result()
            except OSError as error:
                raise cannot_run(command[0], error) from None
            self._resources = kept.pop_all()

    def serve(self, streams: Streams) -> int:
        takers, poller = dict(zip(self._readers, streams, strict=True)), select.poll()
        for reader in takers:
            poller.register(reader, select.POLLIN)
        with self._resources:
            # The command may outlive the runner with these pipes open, so their end is no sign.
            status = None
            while takers and status is None:
                status = self._process.poll()
                for reader, _ in poller.poll(_POLL_MILLISECONDS if status is None else 0):
                    if data := os.read(reader, _LARGEST_PIPE):
                        takers[reader](data)
                    else:
                        poller.unregister(reader)
                        del takers[reader]
            status = self._process.wait()
        return status if status >= 0 else 128 - status

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)


class GuestRunner:
    """Boots a guest and starts the runner in it. The guest stops when the run ends."""

    def __init__(self, artifact: Artifact, run: RunOptions) -> None:
        launch, translation = (
            artifact.launch(run, _as_json(str(_GUESTS_FILE))),
            artifact.translation,
        )
        files = map(Path, launch.files)
        self._guest = Guest(translation.target, files, guest_options(run), translation.reporter)
        with ExitStack() as stack:
            stack.enter_context(self._guest).start(launch.command, [_GUESTS_FILE])
            self._resources = stack.pop_all()

    def serve(self, streams: Streams) -> int:
        with self._resources:
            return self._guest.wait(_NoInput(), streams)

    def send_signal(self, number: int) -> None:
        self._guest.send_signal(number)


class _NoInput:
    descriptor = None

    def read(self) -> bytes:
        return b""


def _as_json(file: str) -> OutputOptions:
    return OutputOptions(file=file, output_format="json")
