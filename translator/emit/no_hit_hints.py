"""What the runner says when a run ends and no event probe has ever fired."""

from __future__ import annotations

from stapy.ir.program import Program


def causes_of_silence(program: Program) -> str:
    """The likely reasons why no event fired, as one text. Empty if there is no event probe."""
    traits = (each.site.traits for probe in program.probes for each in probe.placements)
    causes = {each.silence: None for each in traits if each.is_event}
    if not causes:
        return ""
    return "; ".join(["the event may not have happened during the run", *filter(None, causes)])
