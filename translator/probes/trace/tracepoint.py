"""`kernel.trace("system:event")`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from stapy.debuginfo.model.expressions import Argument
from stapy.debuginfo.model.functions import is_glob
from stapy.debuginfo.model.locations import Computed
from stapy.debuginfo.model.types import size_of
from stapy.debuginfo.scopes.data import Data, Memory
from stapy.diagnostics import AbsentError, StapyError, did_you_mean
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.kernel_config import require_option
from stapy.probes.sites import TracepointSite
from stapy.probes.trace.event_scope import EventScope
from stapy.probes.trace.tracepoint_catalogue import Catalogue, Tracepoint, catalogue_of
from stapy.probes.trace.tracepoint_types import Signature, signature_of

_GLOB = r"[\w*?\[\]!-]{1,200}"


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The site of each matching tracepoint. One that no file describes may be sought at run
    time."""
    text = str(parameters["trace"])
    if not (parts := re.fullmatch(rf"(?:({_GLOB}):)?({_GLOB})", text)):
        message = f"'{text[:100]}' does not name tracepoints"
        hint = "write EVENT or SYSTEM:EVENT, such as sched:sched_switch; both may have wildcards"
        raise StapyError("bad-tracepoint-pattern", message, hint=hint)
    require_option(
        "CONFIG_TRACEPOINTS",
        "kernel.trace",
        context,
        via="CONFIG_FTRACE=y and CONFIG_FTRACE_SYSCALLS",
    )

    system, event = parts[1] or "*", parts[2]
    catalogue = catalogue_of(context)
    named = catalogue.matching(system, event)
    found = [each for each in named if _is_in(each, system, event)]
    if not named and _may_be_private(system, event, catalogue):
        context.reporter.detail(f"{text} will be looked up when the script starts")
        found = [Tracepoint(event, system, is_built_in=False)]
    if not found:
        raise _missing(text, event, named, catalogue)
    return [_match(each, not is_glob(event), catalogue, context) for each in found]


def _may_be_private(system: str, event: str, catalogue: Catalogue) -> bool:
    """Whether only the running kernel can tell. Most systems are declared in one place."""
    if is_glob(system) or is_glob(event) or not catalogue.has_only_headers:
        return False
    return all(each.system != system for each in catalogue.declared.values())


def _is_in(tracepoint: Tracepoint, system: str, event: str) -> bool:
    if any(fnmatchcase(each, system) for each in (tracepoint.system, tracepoint.module) if each):
        return True
    # BTF does not tell of the system. Nearly every event's name starts with it.
    is_likely = system == "*" or not is_glob(event) or fnmatchcase(tracepoint.name, f"{system}_*")
    return not tracepoint.system and is_likely


def _match(
    tracepoint: Tracepoint, by_name: bool, catalogue: Catalogue, context: ResolveContext
) -> Match:
    point = f'kernel.trace("{tracepoint.full_name}")'
    scope = _Scope(point, tracepoint, catalogue, context)
    site = TracepointSite(tracepoint.name, tracepoint.is_built_in, by_name, scope.argument_sizes)
    return Match(site, point, tracepoint.name, scope)


def _missing(text: str, event: str, named: list[Tracepoint], catalogue: Catalogue) -> StapyError:
    message = f"kernel {catalogue.release} has no tracepoint that matches '{text}'"
    if named and not is_glob(event):
        hint = f"did you mean '{named[0].full_name}'?"
    elif options := catalogue.options_behind(event):
        message += f": it depends on {' and '.join(options)}"
        hint = "use a kernel that is configured for it, or write ? after the probe point"
    elif catalogue.has_only_headers:
        message = f"the headers of kernel {catalogue.release} declare nothing like '{text}'"
        hint = (
            f"{did_you_mean(event, catalogue.known)} name one that they lack in full, as "
            "SYSTEM:EVENT, or supply the kernel's boot image, BTF or DWARF"
        ).strip()
    else:
        hint = did_you_mean(event, catalogue.known) if not is_glob(event) else ""
        hint = f"{hint} one that only a module declares is found as MODULE:EVENT".strip()
    return AbsentError("no-such-tracepoint", message, hint=hint)


class _Scope(EventScope):
    def __init__(
        self, title: str, tracepoint: Tracepoint, catalogue: Catalogue, context: ResolveContext
    ) -> None:
        super().__init__(title, context)
        self._tracepoint = tracepoint
        self._catalogue = catalogue
        self._word_size = context.target.architecture.word_size

    @property
    def texts(self) -> Mapping[str, str]:
        return {"$name": self._tracepoint.name, "$system": self._tracepoint.system}

    @cached_property
    def _signature(self) -> Signature:
        return signature_of(self._tracepoint, self._catalogue, self._context)

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        return list(self._signature.parameters) if kind == "parms" else []

    def argument_sizes(self, count: int) -> tuple[int, ...]:
        """The kernel allows no argument of more than 8 bytes."""
        types = list(self._signature.parameters.values())[:count] if count else []
        if self._word_size == 8:
            return (8,) * len(types)
        return tuple(8 if (size_of(each()) or 0) > 4 else 4 for each in types)

    def _argument(self, name: str) -> Data | None:
        parameters = self._signature.parameters
        if name not in parameters:
            return None
        place = Computed(Argument(list(parameters).index(name)), 64)
        memory = Memory(False, self._word_size, self._signature.described_by)
        return Data(f"${name}", parameters[name](), place, memory)
