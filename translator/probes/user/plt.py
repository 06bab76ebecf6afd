"""`process("PATH").plt("NAME")`: a file's calls of the functions of other files."""

from __future__ import annotations

from fnmatch import fnmatchcase

from stapy.debuginfo.code.plt import stubs_in
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.debuginfo.scopes.scope import FunctionScope, ReturnScope
from stapy.diagnostics import AbsentError, did_you_mean
from stapy.probes.binaries import module_opener
from stapy.probes.code.patterns import quoted
from stapy.probes.code.prober import Obstacle, probeable
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.user.objects import Owner, resolve_in_each
from stapy.probes.user.returns import ReturnPlanner

_HIDDEN_RETURN = Obstacle(
    "hidden-return",
    "not known to return to ARM-state code, and the kernel's uprobes cannot take Thumb code",
    "{}, or build its callers with -marm and do not strip them",
)


class StubScope(FunctionScope):
    """The scope at a PLT stub, which leaves the arguments in place for a prototype to name."""

    @property
    def texts(self) -> dict[str, str]:
        return {"$name": self._copy.name}


class StubReturnScope(StubScope, ReturnScope):
    """The scope at the return of a call through a PLT stub."""


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The site of each matching PLT stub, in each file of the point."""
    return resolve_in_each(_resolve_in, parameters, context)


def _resolve_in(owner: Owner, parameters: Parameters, context: ResolveContext) -> list[Match]:
    program, on_return = owner.program, "return" in parameters
    pattern = "*" if parameters["plt"] is None else str(parameters["plt"])
    names = stubs_in(program.file, program.architecture)
    stubs = [
        FunctionInstance(name, at, at) for at, name in names.items() if fnmatchcase(name, pattern)
    ]
    if not stubs:
        raise AbsentError(
            "no-such-stub",
            f"{program} calls no function that matches '{pattern}' through its PLT",
            hint=did_you_mean(pattern, set(names.values()))
            or "static linking and -fno-plt leave no stubs; probe the function where it is defined",
        )

    planner = ReturnPlanner(owner, context)
    hidden = _hidden_returns(planner, stubs, program.why_no_traps) if on_return else {}
    prober, opener = owner.prober(hidden.get, on_return), module_opener(context)
    matches = []
    for stub in probeable(stubs, prober, context.reporter, f"stubs for '{pattern}'"):
        point = f"{owner.prefix}.plt({quoted(stub.name)}){'.return' * on_return}"
        view = (program, opener, stub, stub.address)
        before = StubScope(*view)
        scopes = (StubReturnScope(*view), before) if on_return else (before, None)
        matches.append(Match(prober.site_at(stub.address), point, stub.name, *scopes))
    return planner.for_stubs(matches) if on_return else matches


def _hidden_returns(
    planner: ReturnPlanner, stubs: list[FunctionInstance], why_no_traps: str | None
) -> dict[int, Obstacle]:
    """A constant may follow a call that never returns, and a breakpoint would change it."""
    if not why_no_traps:
        return {}
    obstacle = _HIDDEN_RETURN._replace(hint=_HIDDEN_RETURN.hint.format(why_no_traps))
    callers = {
        each.address: set(planner.call_sites.return_addresses(each.address)) for each in stubs
    }
    return {at: obstacle for at, found in callers.items() if not found or None in found}
