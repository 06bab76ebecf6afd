"""Brings the streams of several boards together on this machine."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from stapy.run.streams import HostOutput, output_file

_LONGEST_LINE = 16 << 20


class Output(NamedTuple):
    """A file that a board's command writes there, and that arrives here as it is written."""

    path: Path
    is_text: bool = True
    """Text from several boards shares the file. Otherwise each has its own: see `numbered`."""


def numbered(path: Path, board: int) -> Path:
    """The name of one board's own file: STEM.N.SUFFIX."""
    return path.with_name(f"{path.stem}.{board}{path.suffix}")


class Stream:
    """One board's share of a file. With a `label`, even an empty one, it writes whole lines."""

    def __init__(self, write: Callable[[bytes], None], label: bytes | None) -> None:
        self._write, self._label = write, label
        self._unfinished = bytearray()

    def write(self, data: bytes) -> None:
        if self._label is None:
            self._write(data)
            return
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            self._unfinished += lines
            self._end_line()
        self._unfinished += rest
        if len(self._unfinished) > _LONGEST_LINE:
            self._end_line()

    def finish(self) -> None:
        if self._unfinished:
            self._end_line()

    def _end_line(self) -> None:
        text, label = bytes(self._unfinished), self._label or b""
        self._unfinished.clear()
        self._write(label + text.replace(b"\n", b"\n" + label) + b"\n")


class Merger(ExitStack):
    """Opens the output files, and gives each board its streams into them.

    One lock serves them all, as several may be one terminal.
    """

    def __init__(self, boards: int, *, prefixed: bool) -> None:
        super().__init__()
        self._are_several, self._prefixed = boards > 1, prefixed
        self._lock = threading.Lock()
        self._files = {
            Path("/dev/stdout"): HostOutput(1, "standard output"),
            Path("/dev/stderr"): HostOutput(2, "standard error"),
        }

    def standard_streams(self, board: int, name: str) -> list[Stream]:
        """A board's standard output and error. With several boards, errors name their own."""
        label = self._label(board)
        return [
            self._stream(Path("/dev/stdout"), label),
            self._stream(Path("/dev/stderr"), os.fsencode(f"{name}: ") if label == b"" else label),
        ]

    def file(self, board: int, output: Output) -> Stream:
        if output.is_text:
            return self._stream(output.path, self._label(board))
        return self._stream(
            numbered(output.path, board) if self._are_several else output.path, None
        )

    def check(self) -> None:
        """Raises `unwritable-output` if a write to any file has failed."""
        for file in self._files.values():
            file.check()

    def _label(self, board: int) -> bytes | None:
        return b"%d: " % board if self._prefixed else b"" if self._are_several else None

    def _stream(self, path: Path, label: bytes | None) -> Stream:
        if path not in self._files:
            self._files[path] = self.enter_context(output_file(path))
        file = self._files[path]

        def write(data: bytes) -> None:
            with self._lock:
                file(data)

        return Stream(write, label)
