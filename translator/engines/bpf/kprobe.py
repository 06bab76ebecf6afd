"""BPF programs on kprobes and kretprobes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.emit.bpf.engine import BpfEngine
from stapy.emit.bpf.interface import Attachment
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.engine import Plan, Subsystem
from stapy.emit.tables import Numbering
from stapy.engines.bpf.parameters import Parameter, parameters_read
from stapy.probes.sites import AbsoluteSite, KernelModule, KernelSite, ModuleSite, SymbolSite

KernelCode = KernelSite | AbsoluteSite | SymbolSite | ModuleSite

_PLACES = {
    KernelSite: "AS_LINKED",
    AbsoluteSite: "ABSOLUTE",
    SymbolSite: "BY_SYMBOL",
    ModuleSite: "IN_MODULE",
}


class KprobeRow(NamedTuple):
    """A struct sp_kprobe_site."""

    attachment: int
    site: KernelCode
    place: str
    """How the loader finds its address, as the C enumerator's name after SP_."""


class KprobeTables(NamedTuple):
    """`sp_kprobe_sites`, `sp_probed_modules` and `sp_parameters`."""

    rows: list[KprobeRow]
    modules: Numbering[KernelModule]
    parameters: list[Parameter]
    template: str = "engines/bpf/kprobe.c.j2"


class Kprobes(BpfEngine[KernelCode]):
    """Serves any instruction of the kernel that its family has found safe to probe."""

    def trigger(self, site: KernelCode) -> Trigger:
        is_return = not isinstance(site, AbsoluteSite) and site.on_return
        bias = site.traits.base or "none"
        return Trigger("kprobe", is_return=is_return, bias=bias, kind="KPROBE")

    def plan(self, placements: Sequence[Attachment[KernelCode]]) -> Plan:
        rows = [KprobeRow(x.index, x.site, _PLACES[type(x.site)]) for x in placements]
        modules = Numbering[KernelModule]()
        for row in rows:
            if isinstance(row.site, ModuleSite):
                modules(row.site.module)
        parameters = list(parameters_read(self.program, placements, self.options))
        return Plan(
            Subsystem.KERNEL_CODE,
            KprobeTables(rows, modules, parameters),
            families=["bpf_kprobe"],
            services=["bpf_parameter"] * bool(parameters),
            # A probe that the kernel refuses is reported by its point.
            site_names=["point"],
            module_sections=sum(len(each.sections) for each in modules.items),
        )
