"""`link_event(N)`: a network interface changes. N is a NETDEV_ number of the kernel's."""

from typing import NamedTuple

from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.kinds import Kind
from stapy.probes.traits import Table, Traits

_KIND = Kind("link_event", for_module=("NET",), for_bpf=())


class LinkSite(NamedTuple):
    event: int

    @property
    def traits(self) -> Traits:
        return Traits(_KIND, Table("link", "module/link_event.h"))

    def describe(self) -> str:
        return f"event {self.event}"

    def row(self, point: str, name: str) -> tuple[int]:
        return (self.event,)


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    event = parameters["link_event"]
    assert isinstance(event, int)
    return [Match(LinkSite(event), f"link_event({event})")]
