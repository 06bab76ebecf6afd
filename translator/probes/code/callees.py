"""`.callee` and `.callees`: functions, but only when a certain one has called them."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.calls import Call, calls_of
from stapy.debuginfo.dwarf.statements import with_fragments
from stapy.debuginfo.model.expressions import Arithmetic, Constant, ValueExpr
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.debuginfo.model.locations import Computed
from stapy.debuginfo.model.types import Integer
from stapy.debuginfo.scopes.data import Data
from stapy.debuginfo.scopes.scope import FunctionScope, ProgramOpener, ReturnScope
from stapy.debuginfo.unwind.callers import Callers
from stapy.diagnostics import AbsentError, Diagnostic, Reporter, StapyError, did_you_mean
from stapy.errors import InlinedFunctionError
from stapy.probes.binaries import module_opener
from stapy.probes.code.conditional import on_every_pass
from stapy.probes.code.functions import find_functions, suffixes, warn_of_merging
from stapy.probes.code.patterns import parse_pattern
from stapy.probes.code.prober import Prober, listed, point_of, probeable, source_of
from stapy.probes.family import CALLER_GUARD, Match, Parameters, ResolveContext

_MAX_DEPTH = 5
_MAX_ROUTES = 20_000


class _Route(NamedTuple):
    """One way in which a callee is reached."""

    caller: FunctionInstance
    callee: FunctionInstance
    chain: tuple[int, ...]
    """The return addresses on the stack that prove it, innermost first."""
    names: tuple[str, ...]
    """Of the functions that are called on the way, down to this one."""
    jump: int | None = None
    """The tail call that is probed instead, since it leaves no trace on the stack."""


class _CalleeScope(FunctionScope):
    def __init__(
        self, program: Binary, opener: ProgramOpener, copy: FunctionInstance, guard: ValueExpr
    ) -> None:
        super().__init__(program, opener, copy, copy.body_address)
        self._guard = guard

    def variable(self, name: str) -> Data:
        if name == CALLER_GUARD:
            return self._data(name, Integer("long long", 8, True), Computed(self._guard, 64))
        return super().variable(name)


def resolve_callees(parameters: Parameters, prober: Prober, around: ResolveContext) -> list[Match]:
    """The sites of `.callee` and `.callees`, whose scopes can test who made the call."""
    program, text = prober.program, str(parameters["function"])
    if not program.has_dwarf:
        raise program.missing_dwarf(".callee")
    callers = with_fragments(program, find_functions(program, text, parse_pattern(text)))
    walk = _Walk(program, text)
    for caller in callers:
        walk.descend(caller, (), (), _depth(parameters))
    callees = program.merging.named([route.callee for route in walk.routes])
    routes = [r._replace(callee=callee) for r, callee in zip(walk.routes, callees, strict=True)]
    routes = _wanted(routes, parameters, text, around.reporter)
    warn_of_merging([route.callee for route in routes], around.reporter)

    on_return = "return" in parameters
    by_place: dict[FunctionInstance, list[_Route]] = defaultdict(list)
    for route in routes:
        callee = route.callee
        address = route.jump or (callee.address if on_return else callee.body_address)
        by_place[callee._replace(body_address=address)].append(route)

    jumps, entries, opener, stack = [], [], module_opener(around), Callers(program)
    for place in probeable(list(by_place), prober, around.reporter, f"callees of '{text}'"):
        guards = [
            stack.return_through(place.body_address, r.chain, (*r.names[:-1], r.callee.full_name))
            for r in by_place[place]
        ]
        if None in guards:
            walk.untraceable.append(place)
        if not any(guards):
            continue
        caller, callee, _, _, jump = by_place[place][0]
        # At a tail call, everything is as it will be at the callee's first instruction.
        seen = callee._replace(body_address=callee.address) if jump else place
        scope = _CalleeScope(program, opener, seen, _any_of(list(filter(None, guards))))
        suffix = f".callee({source_of(callee)}){suffixes(parameters)}"
        point = point_of(f"{prober.prefix}.function", caller, suffix)
        site_at = prober.site_at_jump if jump and prober.site_at_jump else prober.site_at
        site = site_at(place.body_address)
        match = Match(site, point, callee.full_name, scope)
        if on_return:
            after = ReturnScope(program, opener, callee, callee.address)
            match = match._replace(scope=after, entry_scope=scope)
        if jump:
            jumps.append(match)  # It counts only if it is taken.
        else:
            entries.append((place.body_address, match))
    matches = on_every_pass(entries, prober) + jumps
    if walk.untraceable:
        problem = Diagnostic(
            "callees-left-out",
            f"left out calls to or from {listed(walk.untraceable)}: the stack does not show "
            f"that they come from '{text}'",
            hint="build it with -fno-optimize-sibling-calls and -fasynchronous-unwind-tables",
        )
        if not matches:
            raise StapyError(*problem)
        around.reporter.warn(problem)
    return matches


class _Walk:
    def __init__(self, program: Binary, text: str) -> None:
        self._calls = cache(lambda caller: list(calls_of(program, caller)))
        self._text = text
        self.routes: dict[_Route, None] = {}
        self.untraceable: list[FunctionInstance] = []

    def descend(
        self, caller: FunctionInstance, chain: tuple[int, ...], names: tuple[str, ...], depth: int
    ) -> None:
        for call in self._calls(caller):
            self._follow(caller, call, chain, names, depth)

    def _follow(
        self,
        caller: FunctionInstance,
        call: Call,
        chain: tuple[int, ...],
        names: tuple[str, ...],
        depth: int,
    ) -> None:
        callee, jump = call.callee, None
        if call.branch and call.kind == "call":
            chain = (call.branch.end, *chain)
        elif call.branch and not chain:
            jump = call.branch.start
        if call.is_fragment:
            # Without a chain, the pieces of the target function are callers in their own right.
            if chain and callee.name == caller.name and callee.entry != caller.entry:
                self.descend(callee, chain, names, depth)
            return
        names = (*names, callee.name)
        self.routes[_Route(caller, callee, chain, names, jump)] = None
        if len(self.routes) > _MAX_ROUTES:
            raise StapyError(
                "too-many-callees",
                f"'{self._text}' reaches its callees in more than {_MAX_ROUTES} ways",
                hint="name fewer functions, or give .callees a smaller depth",
            )
        if depth > 1 and jump:
            self.untraceable += [callee] if self._calls(callee) else []
        elif depth > 1:
            self.descend(callee, chain, names, depth - 1)


def _depth(parameters: Parameters) -> int:
    depth = parameters.get("callees")
    if depth is None:
        return 1
    if not isinstance(depth, int) or not 1 <= depth <= _MAX_DEPTH:
        hint = f"give a depth from 1 to {_MAX_DEPTH}"
        raise StapyError("bad-depth", f"callees({depth}) is out of range", hint=hint)
    return depth


def _wanted(
    routes: list[_Route], parameters: Parameters, text: str, reporter: Reporter
) -> list[_Route]:
    glob = str(parameters.get("callee", "*"))
    pattern = parse_pattern(glob)
    named = [
        route
        for route in routes
        if any(map(pattern.matches_name, [route.callee.name, *route.callee.merged_name.split("|")]))
        if pattern.matches_file(route.callee.file)
    ]
    if not named:
        raise AbsentError(
            "no-such-callee",
            f"'{text}' makes no direct call of a function that matches '{glob}'",
            hint=did_you_mean(glob, {route.callee.name for route in routes})
            or "calls through pointers, and calls into other files, cannot be followed",
        )
    if "call" not in parameters and "return" not in parameters:
        return named
    on_return = "return" in parameters
    kept = [r for r in named if not r.callee.is_inlined and not (on_return and r.jump)]
    others = listed(route.callee for route in set(named) - set(kept))
    hint = "probe it without .call or .return"
    if not kept:
        message = f"'{text}' has {others} inlined, or jumps to it instead of calling it"
        raise InlinedFunctionError("inlined-function", message, hint=hint)
    if others and on_return:
        message = f"the return probe misses the inlined calls and the tail calls of {others}"
        reporter.warn(Diagnostic("inlined-return", message, hint=hint))
    return kept


def _any_of(guards: list[ValueExpr]) -> ValueExpr:
    if Constant(1) in guards:
        return Constant(1)
    half = len(guards) // 2
    return Arithmetic("|", _any_of(guards[:half]), _any_of(guards[half:])) if half else guards[0]
