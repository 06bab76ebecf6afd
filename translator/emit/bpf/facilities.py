"""Which of the sites that are not in anyone's code BPF can serve."""

from __future__ import annotations

from stapy.diagnostics import Span
from stapy.emit.bpf.interface import BpfOptions
from stapy.emit.bpf.refusals import refusal
from stapy.emit.bpf.writer import Unit
from stapy.ir.facility_checks import counters_of
from stapy.ir.program import Program
from stapy.probes.facility_sites import FileSite, PacketSite, WatchSite
from stapy.probes.traits import Site


def facility_constants(program: Program, unit: Unit, span: Span) -> dict[str, int | str]:
    """For the headers samples.h and counters.h."""
    constants: dict[str, int | str] = {}
    if "samples.h" in unit.headers:
        from stapy.emit.bpf.stack_facts import mode_facts

        constants |= mode_facts(unit)
    if "counters.h" in unit.headers:
        from stapy.emit.bpf.members import member_offset

        count = len(counters_of(program))
        constants["COUNTER_COUNT"] = count
        constants["EACH_COUNTER(apply)"] = " ".join(f"apply({n})" for n in range(count))
        constants["EXIT_STATE_AT"] = member_offset("task_struct.exit_state", unit, span)
    return constants


def check_facilities(program: Program, options: BpfOptions) -> None:
    directions: dict[str, bool] = {}
    for probe in program.probes:
        span = probe.handler.span
        for site in (each.site for each in probe.placements):
            _check_site(site, options, span)
            if not isinstance(site, FileSite):
                continue
            if directions.setdefault(site.path, site.on_write) != site.on_write:
                message = f"with BPF '{site.path}' is a FIFO, so it cannot be both read and written"
                raise refusal("bpf-unsupported", message, span, "use a file for each")


def _check_site(site: Site, options: BpfOptions, span: Span) -> None:
    architecture = options.target.architecture
    match site:
        case PacketSite():
            from stapy.emit.bpf.packets import check_hook

            check_hook(site, options, span)
        case WatchSite() if architecture.bpf.watchpoints_hang_atomics and not options.guru_mode:
            message = (
                f"on {architecture.name}, "
                "BPF would hang a CPU if this were a lock or an atomic variable"
            )
            raise refusal("bpf-unsupported", message, span, "add -g if it is neither")
