"""`procfs` probes without a module: the loader makes a FIFO for each file."""

from __future__ import annotations

from stapy.diagnostics import Diagnostic
from stapy.emit.bpf.refusals import refusal
from stapy.engines.procfs import ProcfsFiles
from stapy.probes.facility_sites import FileSite
from stapy.targets.target import Target


class Fifos(ProcfsFiles):
    """Serves each file in the direction of its first site."""

    def obstacle(self, site: FileSite, target: Target) -> Diagnostic | None:
        sites = (each.site for probe in self.program.probes for each in probe.placements)
        first = next(x for x in sites if isinstance(x, FileSite) and x.path == site.path)
        if first.on_write == site.on_write:
            return None
        message = f"with BPF '{site.path}' is a FIFO, so it cannot be both read and written"
        return refusal("bpf-unsupported", message, None, "use a file for each").diagnostic
