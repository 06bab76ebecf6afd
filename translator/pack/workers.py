"""Does each piece of work in a process of its own, so that no failure takes the others with it."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_PR_SET_PDEATHSIG = 1


class Crash(NamedTuple):
    """Stands for the result of work that raised an exception, or whose process died."""

    cause: str


def in_processes(
    work: Callable[[Item], Result], items: Iterable[Item], most: int
) -> Iterator[tuple[Item, Result | Crash]]:
    """Runs `work` on each item, `most` at a time, and yields each with its result when done."""
    context, waiting = multiprocessing.get_context("fork"), deque(items)
    running: dict[Connection, tuple[Item, BaseProcess]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < most:
                item, (ours, theirs) = waiting.popleft(), context.Pipe(duplex=False)
                process = context.Process(
                    target=_serve, args=(work, item, theirs, [ours, *running])
                )
                process.start()
                theirs.close()
                running[ours] = item, process
            for ready in wait(list(running)):
                assert isinstance(ready, Connection)
                item, finished = running[ready]
                result = _result(ready, finished)
                del running[ready]
                yield item, result
    finally:
        for _, unfinished in running.values():
            unfinished.terminate()
        for _, unfinished in running.values():
            unfinished.join()


def _serve(
    work: Callable[[Item], object], item: Item, answer: Connection, inherited: list[Connection]
) -> None:
    # Were these open here, an answer could wait for ever on a parent that has been killed.
    for each in inherited:
        each.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        try:
            result = work(item)
        except Exception as error:
            result = Crash(f"{type(error).__name__}: {error}")
        answer.send(result)
    os._exit(0)


def _result(answer: Connection, process: BaseProcess) -> Result | Crash:
    result: Result | Crash | None = None
    with answer, suppress(EOFError, OSError):
        result = answer.recv()
    process.join()
    if result is None:
        code = process.exitcode or 0
        return Crash(signal.strsignal(-code) or "" if code < 0 else "its process ended early")
    return result
