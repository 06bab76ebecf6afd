"""begin, end, error and never."""

from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.sites import PhaseSite


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The one site of a phase, with its sequence number."""
    ((name, sequence),) = parameters.items()
    assert not isinstance(sequence, str)
    point = name if sequence is None else f"{name}({sequence})"
    return [Match(PhaseSite(name, sequence or 0), point)]
