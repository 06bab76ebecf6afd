"""What code each process had mapped, at each moment of a profile."""

from __future__ import annotations

import os
from bisect import bisect_right, insort
from collections import defaultdict
from operator import itemgetter
from typing import NamedTuple

_time_of = itemgetter(0)
_PAGE_SHIFT = 12
_MOST_REMEMBERED = 1 << 16


class MappedFile(NamedTuple):
    """A file as the runner saw it. The size is 0 if it could not be opened."""

    path: str
    build_id: str
    size: int


class Mapping(NamedTuple):
    """Executable memory. Generated code has no file."""

    start: int
    end: int
    offset: int
    file: MappedFile | None


class _Birth(NamedTuple):
    """A fork from `parent`, or an exec."""

    parent: int | None


class AddressSpaces:
    """Takes the runner's lines, which come in order only for each CPU."""

    def __init__(self) -> None:
        self._events: dict[int, list[tuple[int, Mapping | _Birth]]] = defaultdict(list)
        self._by_inode: dict[tuple[int, str], MappedFile] = {}
        self._names: dict[int, list[tuple[int, int, bytes]]] = defaultdict(list)
        self._found: dict[tuple[int, int, int], Mapping | None] = {}
        self.users: dict[MappedFile, dict[int, None]] = defaultdict(dict)
        """The processes that have mapped each file, in order."""
        self.has_gaps = False

    def read(self, line: bytes) -> None:
        """Passes over a line that is not the runner's."""
        match line.rstrip(b"\n").split(b" ", 1):
            case b"map", rest:
                *numbers, build_id, path = rest.split(b" ", 8)
                pid, time, start, end, offset, inode, size = (int(each, 16) for each in numbers)
                file = self._file(os.fsdecode(path), build_id.decode().strip("-"), inode, size)
                if file:
                    self.users[file][pid] = None
                self._add(pid, time, Mapping(start, end, offset if inode else 0, file))
            case b"fork" | b"exec", rest:
                pid, time, *parent = (int(each, 16) for each in rest.split())
                self._add(pid, time, _Birth(next(iter(parent), None)))
            case b"name", rest:
                *numbers, name = rest.split(b" ", 3)
                pid, start, size = (int(each, 16) for each in numbers)
                insort(self._names[pid], (start, start + size, name), key=itemgetter(0))
            case b"unseen", _:
                self.has_gaps = True

    def mapping_at(self, pid: int, time: int, address: int) -> Mapping | None:
        count = bisect_right(self._events[pid], time, key=_time_of)
        if (key := (pid, count, address >> _PAGE_SHIFT)) not in self._found:
            if len(self._found) >= _MOST_REMEMBERED:
                self._found.clear()
            self._found[key] = self._search(pid, time, address)
        return self._found[key]

    def generated_name(self, pid: int, address: int) -> bytes | None:
        """By /tmp/perf-PID.map, which is read as the run ends."""
        names = self._names[pid]
        count = bisect_right(names, address, key=itemgetter(0))
        return names[count - 1][2] if count and address < names[count - 1][1] else None

    def _file(self, path: str, build_id: str, inode: int, size: int) -> MappedFile | None:
        if not inode and path != "[vdso]":
            return None
        file = MappedFile(path.removesuffix(" (deleted)"), build_id, size)
        if size:
            self._by_inode[inode, file.path] = file
        # A process may have ended before the runner could look at its files.
        return self._by_inode.get((inode, file.path), file)

    def _add(self, pid: int, time: int, event: Mapping | _Birth) -> None:
        insort(self._events[pid], (time, event), key=_time_of)

    def _search(self, pid: int, time: int, address: int) -> Mapping | None:
        while True:
            events = self._events[pid]
            for index in reversed(range(bisect_right(events, time, key=_time_of))):
                time, event = events[index]
                if isinstance(event, _Birth):
                    break
                if event.start <= address < event.end:
                    return event
            else:
                return None
            if event.parent is None:
                return None
            pid, time = event.parent, time - 1
