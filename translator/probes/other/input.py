"""The runner's standard input, as the aliases `input.char` and `input.line` use it."""

from typing import NamedTuple

from stapy.probes import kinds
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.other.text_scope import TextScope
from stapy.probes.traits import Table, Traits


class InputSite(NamedTuple):
    """The arrival of a character, or of a whole line, on standard input."""

    by_line: bool

    @property
    def traits(self) -> Traits:
        table = Table("input", "core/sites/facility_sites.h")
        return Traits(
            kinds.TIMER, table, is_event=False, needs_kernel=False, is_retried=True, reads_keys=True
        )

    def describe(self) -> str:
        return "standard input"

    def row(self, point: str, name: str) -> tuple[bool]:
        return (self.by_line,)


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The one site of an input probe, whose `$value` is what was read."""
    point = ".".join(parameters).lstrip("_")
    scope = TextScope(point, context, is_writable=False)
    return [Match(InputSite("line" in parameters), point, scope=scope)]
