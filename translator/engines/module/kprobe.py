"""Kprobes and kretprobes, in the kernel's image and in its modules."""

from __future__ import annotations

from collections.abc import Sequence

from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.probes.sites import AbsoluteSite, KernelModule, KernelSite, ModuleSite, SymbolSite

KernelCode = KernelSite | AbsoluteSite | SymbolSite | ModuleSite

_ENTRIES_WORTH_A_BATCH = 64


class KprobeTables:
    """`sp_kernel_sites` and `sp_modules`: the sites, by how the runtime finds their addresses."""

    template = "engines/module/kprobe.c.j2"

    def __init__(self, placements: Sequence[Placed[KernelCode]]) -> None:
        self.linked: list[Placed[KernelCode]] = []
        self.absolute: list[Placed[KernelCode]] = []
        self.by_symbol: list[Placed[KernelCode]] = []
        self.modules: dict[KernelModule, list[Placed[KernelCode]]] = {}
        self.anchor = 0
        self.lone_entries = 0
        """An entry that shares its place with a return probe costs nothing more to arm."""
        for each in placements:
            match site := each.site:
                case KernelSite():
                    self.linked.append(each)
                    self.anchor = site.anchor
                case AbsoluteSite():
                    self.absolute.append(each)
                case SymbolSite():
                    self.by_symbol.append(each)
                case ModuleSite():
                    self.modules.setdefault(site.module, []).append(each)
            if isinstance(site, KernelSite | SymbolSite):
                self.lone_entries += -1 if site.on_return else 1

    @property
    def has_kernel_sites(self) -> bool:
        return bool(self.linked or self.absolute or self.by_symbol)


class Kprobes(Engine[KernelCode]):
    """Serves any instruction of the kernel that its family has found safe to probe."""

    def plan(self, placements: Sequence[Placed[KernelCode]]) -> Plan:
        tables = KprobeTables(placements)
        return Plan(
            Subsystem.KERNEL_CODE,
            tables,
            families=[
                *["named_site"] * bool(tables.by_symbol),
                *["entry_batch"] * (tables.lone_entries >= _ENTRIES_WORTH_A_BATCH),
                *["kprobe"] * tables.has_kernel_sites,
                *["module"] * bool(tables.modules),
            ],
            headers=["module/sites.h"] * bool(tables.linked),
            manifest=[("kernel-sites", "")] * bool(tables.linked),
        )
