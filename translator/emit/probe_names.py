"""The names by which JSON and recordings say where a record came from."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile

from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.program import Placement, Probe, Program

_MOST_SILENT_SITES_NAMED = 16


def prints(probe: Probe, graph: CallGraph) -> bool:
    """Whether a probe's handlers may print or warn. Embedded C is assumed to."""
    return any(
        isinstance(op, ops.Embedded)
        or (isinstance(op, ops.Format) and not op.result)
        or (isinstance(op, ops.Invoke) and op.primitive.name.startswith(("warn", "print_")))
        for handler in filter(None, (probe.entry_handler, probe.handler))
        for op in graph.walk_through(handler.body)
    )


class ProbeNames:
    """Numbers the names of the sites.

    A wildcard that never prints gets one name, since thousands would only swell the module.
    """

    def __init__(self, program: Program, graph: CallGraph) -> None:
        self.names: list[str] = []
        self._numbers: list[int] = []
        self._patterns: dict[str, int] = {}
        self._told_apart: set[Probe] = set()
        for probe in program.probes:
            sites = probe.placements
            if len(sites) <= _MOST_SILENT_SITES_NAMED or prints(probe, graph):
                self._told_apart.add(probe)
                self._numbers += range(len(self.names), len(self.names) + len(sites))
                self.names += (each.name for each in sites)
            else:
                self._numbers += [self.of_any(sites)] * len(sites)

    def tells_apart(self, probe: Probe) -> bool:
        """Whether each of a probe's sites has its own name. Their numbers are then consecutive."""
        return probe in self._told_apart

    def of_site(self, number: int) -> int:
        return self._numbers[number]

    def of_any(self, sites: Iterable[Placement]) -> int:
        """The number of one name for all these sites, with a `*` where they differ."""
        pattern = _pattern_of({each.name for each in sites})
        if pattern not in self._patterns:
            self._patterns[pattern] = len(self.names)
            self.names.append(pattern)
        return self._patterns[pattern]


def _pattern_of(names: set[str]) -> str:
    """What they all begin and end with, around a star."""
    if len(names) == 1:
        return min(names)
    start = _common_start(names)
    end = _common_start({name[len(start) :][::-1] for name in names})[::-1]
    return f"{start}*{end}"


def _common_start(names: set[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
