"""This process's own streams and files, as the ends of a command that runs elsewhere."""

from __future__ import annotations

import os
import select
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stapy.diagnostics import StapyError

INPUT_CHUNK = 1 << 18


class HostInput:
    """Our standard input, unless it is closed or a terminal that another job has."""

    def __init__(self) -> None:
        self.descriptor: int | None = None
        with suppress(OSError):
            os.fstat(0)
            self.descriptor = 0

    def read(self) -> bytes:
        if self.descriptor is None:
            return b""
        # Reading the terminal from the background would suspend us; this makes it fail instead.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN})
        try:
            return os.read(self.descriptor, INPUT_CHUNK)
        except OSError:
            return b""
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class HostOutput:
    """Writes a command's output to one of our descriptors.

    If a write fails, the command sees a closed pipe, and so can still end in good order.
    """

    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor = descriptor
        self._name = name
        self._error: OSError | None = None

    def __call__(self, data: bytes) -> None:
        unwritten = memoryview(data)
        while unwritten:
            try:
                unwritten = unwritten[os.write(self._descriptor, unwritten) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except BrokenPipeError:
                raise
            except OSError as error:
                self._error = error
                raise BrokenPipeError from None

    def check(self) -> None:
        """Raises `unwritable-output` if a write has failed."""
        if self._error:
            raise _unwritable(self._name, self._error)


@contextmanager
def output_file(path: Path) -> Iterator[HostOutput]:
    """Creates or empties `path`, and keeps it open for the length of the `with`."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    except OSError as error:
        raise _unwritable(str(path), error) from None
    try:
        yield HostOutput(descriptor, str(path))
    finally:
        os.close(descriptor)


def _unwritable(name: str, error: OSError) -> StapyError:
    return StapyError(
        "unwritable-output",
        f"cannot write to {name}: {error.strerror}",
        hint="send the output to a place that exists, is writable and has room",
    )
