"""The sites that are not in anyone's code: samples, counters, watchpoints, files, packets."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from stapy.probes import kinds
from stapy.probes.traits import Table, Traits

if TYPE_CHECKING:
    from stapy.probes.sites import UserObject
    from stapy.probes.traits import Cell

HEADER = "core/sites/facility_sites.h"
CPU_CLOCK, TASK_CLOCK = (1, 0), (1, 1)
"""Perf events, by type and config."""


class SampleSite(NamedTuple):
    """The overflows of a perf event, on every CPU."""

    type: int
    config: int
    period: int
    is_frequency: bool = False
    """If so, `period` is in samples a second."""
    executable: UserObject | None = None
    """Only the processes that run it count."""

    @property
    def traits(self) -> Traits:
        return Traits(kinds.SAMPLE, Table("sample", HEADER, "perf_event"), space="any")

    @property
    def is_clock(self) -> bool:
        return (self.type, self.config) in (CPU_CLOCK, TASK_CLOCK)

    def describe(self) -> str:
        return f"{self.period} a second" if self.is_frequency else f"every {self.period} events"

    def row(self, point: str, name: str) -> tuple[Cell, ...]:
        return (self.type, self.config, self.executable, name), self.period, self.is_frequency


class CounterSite(NamedTuple):
    """A perf event that `@perf` reads. Its handler never runs."""

    name: str
    type: int
    config: int
    executable: UserObject | None

    @property
    def traits(self) -> Traits:
        return Traits(kinds.SAMPLE, is_event=False, has_hits=False, counter=self.name)

    def describe(self) -> str:
        return "counts only"


class WatchSite(NamedTuple):
    """A hardware watchpoint on the kernel's memory."""

    address: int
    anchor: int
    """As for a `KernelSite`, or 0 if the address is that in the running kernel."""
    length: int
    on_read: bool

    @property
    def traits(self) -> Traits:
        table = Table("watch", HEADER, "perf_event")
        traits = Traits(kinds.WATCHPOINT, table, space="any", is_address=True)
        return traits._replace(base="kernel") if self.anchor else traits

    def describe(self) -> str:
        return f"{self.length} bytes at {'.kernel+' * bool(self.anchor)}{self.address:#x}"

    def row(self, point: str, name: str) -> tuple[Cell, ...]:
        return point, self.address, self.anchor, self.length, self.on_read


class FileSite(NamedTuple):
    """The reads or the writes of a file of the script's own."""

    path: str
    mode: int
    on_write: bool
    size: int
    """The most that one read gives; 0 leaves it to STP_PROCFS_BUFSIZE."""

    @property
    def traits(self) -> Traits:
        return Traits(kinds.TIMER, is_event=False, is_retried=True, file=self.path)

    def describe(self) -> str:
        return f"mode {self.mode:04o}"


class PacketSite(NamedTuple):
    """A netfilter hook."""

    family: int
    hook: int
    priority: int

    @property
    def traits(self) -> Traits:
        return Traits(kinds.PACKET, Table("packet", HEADER))

    def describe(self) -> str:
        return f"family {self.family} hook {self.hook} priority {self.priority}"

    def row(self, point: str, name: str) -> tuple[Cell, ...]:
        return self.family, self.hook, self.priority
