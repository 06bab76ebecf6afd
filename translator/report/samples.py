"""Reads the lines of a profile into stacks and their weights."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from stapy.arch.architectures import ARCHITECTURES
from stapy.debuginfo.processors import instructions_of
from stapy.report.address_spaces import AddressSpaces
from stapy.report.host_unwinder import LOST, TOO_DEEP, Generated, HostUnwinder, Snapshot
from stapy.report.names import printable
from stapy.report.python_frames import PythonFrames

if TYPE_CHECKING:
    from stapy.report.code_files import CodeFiles

_FRAME = re.compile(
    rb" 0x[0-9a-f]+(?: : (?P<symbol>.*?)\+0x[0-9a-f]+/0x[0-9a-f]+)?"
    rb"(?: \[(?P<file>.*?)(?:\+0x[0-9a-f]+(?:/0x[0-9a-f]+)?)?\])?\n"
)
# enum sp_walk_end, in runtime/core/stacks/unwind.h.
_TOO_DEEP, _OUTERMOST, _STUCK = range(3)

Frame = tuple[str | Generated, str]
"""A name and its kind."""
Stack = tuple[Frame, ...]
"""From the program's name inwards."""


@dataclass
class _Sample:
    program: str
    frames: list[Frame] = field(default_factory=list)
    """From the innermost outwards."""
    pid: int = 0
    tid: int = 0
    time: int = 0
    end: list[int] = field(default_factory=list)
    """How the walk of the user stack ended. Empty for a task without one."""
    stack: dict[int, bytes] = field(default_factory=dict)
    python: PythonFrames = field(default_factory=PythonFrames)


class Samples:
    """A sample's weight is 1 or, off the CPU, the nanoseconds until its thread ran again."""

    def __init__(self, files: CodeFiles | None) -> None:
        self._files = files
        self.spaces = AddressSpaces()
        self.weights: Counter[Stack] = Counter()
        self.ends: Counter[str | None] = Counter()
        """How many user stacks were cut for each reason. None stands for the whole ones."""
        self.count = 0
        self.taken: int | None = None
        """How many samples the script took. None if the trace is cut short."""
        self.is_off_cpu = False
        self._sleeps: dict[tuple[int, int], Stack] = {}
        self._durations: dict[tuple[int, int], int] = {}

    def read(self, lines: Iterable[bytes]) -> None:
        # A long sample comes in parts, and those of two CPUs must not make one stack.
        sample, cpu, kind = _Sample(""), b"", "kernel"
        unfinished: dict[bytes, _Sample] = {}
        for line in lines:
            if not line.endswith(b"\n"):
                break
            word, _, rest = line[:-1].partition(b" ")
            if line.startswith(b" 0x"):
                sample.frames.append((_name_in(line), kind))
            elif word == b"m":
                own_cpu, time, address, data = rest.split()
                if (own := unfinished.get(own_cpu)) and own.time % (1 << 16) == int(time, 16):
                    own.stack[int(address, 16)] = bytes.fromhex(data.decode())
            elif word == b"py":
                own_cpu, time, *frame = rest.split(b" ", 2)
                if (own := unfinished.get(own_cpu)) and own.time % (1 << 16) == int(time, 16):
                    own.python.read(b"".join(frame))
            elif word == b"sample":
                cpu, _, command = rest.partition(b" ")
                sample, kind = _Sample(printable(command) or "?"), "kernel"
                unfinished.pop(cpu, None)
            elif word == b"user":
                kind = "user"
            elif word in (b">", b"."):
                own_cpu, *numbers = rest.split()
                if own_cpu == cpu:
                    unfinished[cpu] = sample
                    if numbers:
                        sample.pid, sample.tid, sample.time, *sample.end = (
                            int(x, 16) for x in numbers
                        )
                if word == b"." and own_cpu in unfinished:
                    self._finish(unfinished.pop(own_cpu))
                sample, cpu = _Sample(""), b""
            else:
                self._read_other(word, rest, line)

    def _read_other(self, word: bytes, rest: bytes, line: bytes) -> None:
        if word == b"wake":
            tid, since, duration = (int(each, 16) for each in rest.split())
            self._durations[tid, since] = duration
            self._match_sleep((tid, since))
        elif word == b"off-cpu":
            self.is_off_cpu = True
        elif word == b"end":
            self.taken = int(rest)
        else:
            self.spaces.read(line)

    def _finish(self, sample: _Sample) -> None:
        if sample.end:
            self.ends[cut := self._complete(sample)] += 1
            sample.frames += [("[cut]", "lost")] * bool(cut)
        stack = ((sample.program, "process"), *reversed(sample.python.among(sample.frames)))
        if self.is_off_cpu:
            self._sleeps[sample.tid, sample.time] = stack
            self._match_sleep((sample.tid, sample.time))
        else:
            self.weights[stack] += 1
            self.count += 1

    def _match_sleep(self, key: tuple[int, int]) -> None:
        """A thread may wake on another CPU, whose lines may come first."""
        if key in self._sleeps and key in self._durations:
            self.weights[self._sleeps.pop(key)] += self._durations.pop(key)
            self.count += 1

    def _complete(self, sample: _Sample) -> str | None:
        """Adds the frames that the script could not, and says why the stack is cut, if it is."""
        stack_pointer, _, how, machine, pc, follows_call, *others = sample.end
        if how != _STUCK or not sample.frames:
            return {_OUTERMOST: None, _TOO_DEEP: TOO_DEEP}.get(how, LOST)
        architecture = ARCHITECTURES[machine]
        abi = instructions_of(architecture).unwinding
        values = zip(
            (abi.stack_pointer, *abi.kept, abi.link), (stack_pointer, *others), strict=True
        )
        registers = {number: value for number, value in values if number is not None and value}
        start = Snapshot(
            sample.pid, sample.time, architecture, pc, bool(follows_call), registers, sample.stack
        )
        unwinder = HostUnwinder(start, self.spaces, self._files)
        first, *callers = unwinder.frames()
        if str(sample.frames[-1][0]).startswith("[") and first != "[unknown]":
            sample.frames[-1] = first, "user"
        sample.frames += [(each, "user") for each in callers]
        return unwinder.cut


@lru_cache(1 << 14)
def _name_in(line: bytes) -> str:
    """Code whose function is not known goes by its file, so that its samples add up."""
    parts = _FRAME.fullmatch(line)
    file = printable(posixpath.basename(parts["file"] or b"").strip(b"[]")) if parts else ""
    if parts and (symbol := parts["symbol"]):
        return file * symbol.startswith(b"+") + printable(symbol)
    return f"[{file or 'unknown'}]"
