"""The calls that a thread has in progress, and which of them a report is shown."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace

from stapy.report.call_table import CallTable, TracedFunction

# How a call can end without a return that was seen.
UNWOUND = "unwound"
TAIL_CALL = "until its tail call"
UNSEEN = "return not seen"
LOST = "return lost"

IN_KERNEL = -1
"""The `frame` of a call in the kernel: deeper than any other."""


@dataclass(slots=True)
class Call:
    """One call in progress. Its times are in nanoseconds."""

    function: TracedFunction
    start: int
    frame: int = IN_KERNEL
    """The stack pointer once it has returned."""
    link: int = 0
    """Its return address."""
    arguments: str = ""
    remark: str = ""
    may_have_jumped: bool = False
    spans_loss: bool = False
    is_on_other_stack: bool = False
    is_inherited: bool = False
    inner: int = 0
    """The time of the calls that were shown inside it."""

    def inherited(self, now: int, remark: str) -> Call:
        """A copy of this call for the child of a fork, in which it starts `now`."""
        return replace(self, start=now, remark=remark, is_inherited=True, inner=0)


class View:
    """Writes calls in one format. A call with nothing to show inside is closed, but not opened."""

    def open(self, thread: Thread, call: Call, depth: int) -> None:
        """Starts a call that has something to show inside it."""

    def close(self, thread: Thread, call: Call, was_opened: bool, result: str, ending: str) -> None:
        """Ends a call. It has left `thread.calls`, and it ended at `thread.time`."""

    def mark_loss(self, thread: Thread, text: str, depth: int) -> None:
        """Shows that records of the thread are missing here."""

    def finish(self, remarks: list[str]) -> None:
        """Ends the report. `remarks` say what is missing from it."""


class Thread:
    """One thread's stack of calls. Those that pass --depth and --min-time go to the view."""

    def __init__(self, process: int, number: int, time: int, table: CallTable, view: View) -> None:
        self.process, self.number, self.time = process, number, time
        self.calls: list[Call] = []
        self.records = 0
        self.signal: tuple[int, int] | None = None
        """The number and the handler of one that has just been delivered."""
        self.other_stacks = 0
        self._view = view
        self._least_ns, self._depth = table.least_ns, table.depth or sys.maxsize
        self._opened = 0

    def close(self, time: int, ending: str = "", result: str = "") -> None:
        """Ends the innermost call. Only now is it known whether it took long enough to be shown."""
        calls = self.calls
        call = calls.pop()
        self.time = time = max(time, self.time)
        self.other_stacks -= call.is_on_other_stack
        depth, duration = len(calls), time - call.start
        if was_opened := depth < self._opened:
            self._opened = depth
        elif depth >= self._depth or duration < self._least_ns:
            return
        elif depth > self._opened:
            self._open_calls()
        if calls:
            calls[-1].inner += duration
        self._view.close(self, call, was_opened, result, ending)

    def abandon(self, now: int) -> None:
        """Ends the innermost call, whose frame has turned out to be gone."""
        call = self.calls[-1]
        if call.spans_loss:
            self.close(self.time, LOST)
        elif call.may_have_jumped or call.frame == IN_KERNEL:
            self.close(self.time, UNSEEN)
        else:
            self.close(now, UNWOUND)

    def close_all(self, now: int, ending: str) -> None:
        while self.calls:
            self.close(now, ending)

    def mark_loss(self, text: str) -> None:
        self._open_calls()
        self._view.mark_loss(self, text, self._opened)

    def _open_calls(self) -> None:
        while self._opened < min(len(self.calls), self._depth):
            self._view.open(self, self.calls[self._opened], self._opened)
            self._opened += 1
