"""Frames to and from a guest's init, whose end of the protocol is in runtime/guest/."""

from __future__ import annotations

import select
import socket
import struct
import threading
import time
from contextlib import suppress
from enum import IntEnum
from queue import SimpleQueue
from typing import NamedTuple

_HEADER = struct.Struct("<HHI")

MAX_STREAMS = 64
"""Standard output, standard error and the captured files, which are numbered in that order."""


class MessageKind(IntEnum):
    """The type of a frame. Those up to PING go to the guest, and the rest come from it."""

    SET_CLOCK = 0
    """The nanoseconds since 1970, in decimal."""
    CAPTURE = 1
    """The path of a file that the next command writes."""
    RUN = 2
    """The working directory and the arguments, each ended by a zero byte."""
    INPUT = 3
    """The answer to WANT_INPUT. An empty one is the end of the input."""
    SIGNAL = 4
    KILL = 5
    """Ends the command's whole process group."""
    CLOSE = 6
    """Nobody reads the numbered stream any more."""
    INSPECT = 7
    """Answered like RUN, with the kernel's new log records and the list of modules as streams."""
    SEED = 8
    """Random bytes, so that guests resumed from one snapshot differ."""
    PING = 9
    READY = 10
    """Sent once after the boot, and in answer to PING."""
    OUTPUT = 11
    WANT_INPUT = 12
    EXITED = 13


class Message(NamedTuple):
    """One frame, as it was received."""

    kind: int
    number: int
    """A stream, a signal or an exit status."""
    payload: bytes


class Channel:
    """Sends and receives frames on a socket.

    Sending never blocks and is safe in a signal handler, since a thread does the writing.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._received = bytearray()
        self._unsent: SimpleQueue[bytes] = SimpleQueue()
        self._sender = threading.Thread(target=self._send_all, daemon=True)
        self._sender.start()

    def send(self, kind: MessageKind, number: int = 0, payload: bytes = b"") -> None:
        self._unsent.put(_HEADER.pack(kind, number, len(payload)) + payload)

    def receive(self, deadline: float, also_watch: int | None = None) -> Message | None:
        """The next frame, or None if the descriptor `also_watch` becomes readable first.

        Raises TimeoutError at the deadline, and EOFError once QEMU has exited.
        """
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        if also_watch is not None:
            poller.register(also_watch, select.POLLIN)
        while not (frame := self._take_frame()):
            ready = dict(poller.poll(1000 * max(0, deadline - time.monotonic())))
            if not ready:
                raise TimeoutError
            if also_watch in ready:
                return None
            self._read()
        return frame

    def close(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        self._unsent.put(b"")
        self._sender.join()
        self._connection.close()

    def _read(self) -> None:
        try:
            data = self._connection.recv(1 << 18)
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        self._received += data

    def _take_frame(self) -> Message | None:
        if len(self._received) < _HEADER.size:
            return None
        kind, number, size = _HEADER.unpack_from(self._received)
        end = _HEADER.size + size
        if len(self._received) < end:
            return None
        frame = Message(kind, number, bytes(self._received[_HEADER.size : end]))
        del self._received[:end]
        return frame

    def _send_all(self) -> None:
        # The receiving side is the one to notice that the guest has gone.
        with suppress(OSError):
            while frame := self._unsent.get():
                self._connection.sendall(frame, socket.MSG_NOSIGNAL)
