"""A script that has been started from Python, and the records that it prints."""

from __future__ import annotations

import json
import math
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from stapy.diagnostics import StapyError
from stapy.session.runners import Runner, Streams

_SECONDS_TO_END = 30
_SHOWN_CHARACTERS = 2000


class Record(NamedTuple):
    """One call of `print`, `printf` or the like."""

    text: str
    """What a run of the command would print. Bytes that are not UTF-8 are surrogates."""
    values: tuple[Any, ...]
    """The printed values: `int`, `str`, `bytes` for what is no text, and `dict` for a histogram."""
    time: float
    """The seconds since 1970."""
    cpu: int
    probe: str
    """As `pn()` gives it."""


class Run:
    """A running script. A thread takes its output as it comes, and keeps it until it is read."""

    def __init__(self, runner: Runner) -> None:
        self.status: int | None = None
        """The runner's exit status, once the run has ended."""
        self.notices: list[dict[str, Any]] = []
        """The warnings, errors, drops and timings that have been passed, as their JSON objects."""
        self._runner = runner
        self._stdout, self._stderr, self._unfinished = bytearray(), bytearray(), bytearray()
        self._lines: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._has_ended = False
        self._failure: BaseException | None = None
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self) -> Run:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close()
        if not error_type:
            self._raise_failure()

    @property
    def stdout(self) -> bytes:
        """What the command, and those of `system()`, have written so far."""
        return bytes(self._stdout)

    @property
    def stderr(self) -> bytes:
        """What they have written there, with the runner's warnings and errors."""
        return bytes(self._stderr)

    def records(self, *, timeout: float | None = None, check: bool = True) -> Iterator[Record]:
        """Yields each record that has not been read yet, until the run ends.

        With `check`, a run that has failed or has dropped records then raises `StapyError`.
        If it goes on for more than `timeout` seconds, that raises `TimeoutError`.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while (line := self._next_line(deadline)) is not None:
            if (fields := json.loads(line))["type"] == "print":
                yield _record(fields)
            else:
                self.notices.append(fields)
        self._raise_failure()
        if check:
            self._check()

    def stop(self) -> None:
        """Asks the script to end, as Ctrl-C does. The records of its `end` probes then follow."""
        self._runner.send_signal(signal.SIGTERM)

    def close(self) -> None:
        """Stops the run if it goes on, and waits until it and its guest are gone."""
        with self._changed:
            for number, seconds in ((signal.SIGTERM, _SECONDS_TO_END), (signal.SIGKILL, None)):
                if not self._has_ended:
                    self._runner.send_signal(number)
                    self._changed.wait_for(lambda: self._has_ended, seconds)

    def _serve(self) -> None:
        try:
            streams = Streams(self._stdout.extend, self._stderr.extend, self._take_json)
            self.status = self._runner.serve(streams)
        except BaseException as error:
            self._failure = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _take_json(self, data: bytes) -> None:
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            with self._changed:
                self._lines += bytes(self._unfinished + whole).split(b"\n")
                self._changed.notify_all()
            self._unfinished.clear()
        self._unfinished += rest

    def _next_line(self, deadline: float) -> bytes | None:
        with self._changed:
            while not self._has_ended:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError("the run has not ended in time")
                if self._lines:
                    break
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
            return self._lines.popleft() if self._lines else None

    def _raise_failure(self) -> None:
        """Once, for a guest that has died or has been left unclean."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _check(self) -> None:
        if self.status:
            said = self.stderr.decode(errors="replace")[-_SHOWN_CHARACTERS:].rstrip()
            message = f"the run ended with status {self.status}" + (f":\n{said}" if said else "")
            hint = "where a failure is expected, read the records with check=False"
            raise StapyError("run-failed", message, hint=hint)
        if dropped := sum(each["count"] for each in self.notices if each["type"] == "dropped"):
            hint = "print less, or raise buffer_megabytes; check=False accepts the loss"
            raise StapyError("records-dropped", f"{dropped} records were dropped", hint=hint)


def _record(fields: dict[str, Any]) -> Record:
    text = fields["text"]
    if "text_hex" in fields:
        text = bytes.fromhex(fields["text_hex"]).decode(errors="surrogateescape")
    values = tuple(
        bytes.fromhex(each["hex"]) if isinstance(each, dict) and "hex" in each else each
        for each in fields["values"]
    )
    return Record(text, values, fields["time"], fields["cpu"], fields["probe"])
