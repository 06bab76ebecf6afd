"""BPF programs at netfilter's hooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.diagnostics import Diagnostic
from stapy.emit.bpf.code.events import Start
from stapy.emit.bpf.code.packets import CONTENTS, packet_start
from stapy.emit.bpf.code.programs import Group
from stapy.emit.bpf.engine import BpfEngine
from stapy.emit.bpf.interface import Attachment
from stapy.emit.bpf.kernel.features import setting_of
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.emit.bpf.refusals import too_old, unsupported
from stapy.emit.engine import Plan, Subsystem
from stapy.probes.facility_sites import PacketSite
from stapy.targets.target import Target

_IPV4, _IPV6 = 2, 10


class HookTables(NamedTuple):
    """`sp_packet_hooks`."""

    hooks: Sequence[Attachment[PacketSite]]
    template: str = "engines/bpf/netfilter.c.j2"


class PacketGroup(Group):
    """Programs that start by fetching the packet."""

    def starts(self, unit: BpfUnit) -> list[Start | None]:
        return [packet_start(unit, self.invokes(*CONTENTS), self.probe.handler.span)]


class NetfilterHooks(BpfEngine[PacketSite]):
    """Serves the hooks of IPv4 and IPv6."""

    group = PacketGroup

    def obstacle(self, site: PacketSite, target: Target) -> Diagnostic | None:
        if site.family not in (_IPV4, _IPV6):
            return unsupported("sit at netfilter's hooks for ARP or for bridges", None).diagnostic
        if not self.options.features.packet_hooks:
            return too_old("sit at a netfilter hook", "a 64-bit Linux 6.4", None).diagnostic
        if not setting_of(target.kernel, "CONFIG_DEBUG_INFO_BTF"):
            return too_old("sit at a netfilter hook", "CONFIG_DEBUG_INFO_BTF", None).diagnostic
        return None

    def trigger(self, site: PacketSite) -> Trigger:
        return Trigger("netfilter", has_registers=False, is_preemptible=True, event="packet")

    def plan(self, placements: Sequence[Attachment[PacketSite]]) -> Plan:
        return Plan(Subsystem.PACKETS, HookTables(placements), families=["bpf_packet"])
