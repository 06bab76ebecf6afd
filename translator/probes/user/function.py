"""`process("PATH").function` and `.statement`."""

from __future__ import annotations

from functools import cache

from stapy.debuginfo.code.returns import ExitFinder
from stapy.debuginfo.goroutines import runs_in_goroutine
from stapy.probes.code.conditional import is_skippable
from stapy.probes.code.points import resolve_code
from stapy.probes.code.prober import Obstacle, Prober
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.sites import UserSite
from stapy.probes.user.entries import once_for_each_call
from stapy.probes.user.objects import Owner, resolve_in_each
from stapy.probes.user.uprobe_limits import probed_instead, refuse_stack_based_go, unless_served

_UNKNOWN_EXITS = Obstacle(
    "unsafe-return",
    "Go code whose return instructions cannot all be found",
    "probe the lines of its return statements with .statement",
)


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The sites in each file of the point, with the companions that entries and returns need."""
    return resolve_in_each(_resolve_in, parameters, context)


def _resolve_in(owner: Owner, parameters: Parameters, context: ResolveContext) -> list[Match]:
    program, on_return = owner.program, "return" in parameters
    exits = ExitFinder(program)

    @cache
    def site_for(address: int) -> UserSite:
        site = owner.site_at(probed_instead(program, address), on_return=on_return)
        return site._replace(in_goroutine=True) if runs_in_goroutine(program, address) else site

    def site_at_jump(address: int) -> UserSite:
        return site_for(address)._replace(if_executed=True)

    def obstacle_for(address: int) -> Obstacle | None:
        if program.takes_traps and is_skippable(program, address):
            return None  # Its probe will move to the start of its IT block.
        if on_return and site_for(address).in_goroutine and not exits.are_known(address):
            return _UNKNOWN_EXITS
        return unless_served(site_for(address), context)

    if on_return:
        refuse_stack_based_go(program)
    prober = Prober(program, owner.prefix, obstacle_for, site_for, site_at_jump)
    matches = resolve_code(parameters, prober, context)
    if "statement" not in parameters and "label" not in parameters:
        matches = [once_for_each_call(each, program) for each in matches]
    if not on_return:
        return matches
    from stapy.probes.user.returns import ReturnPlanner

    return ReturnPlanner(owner, context).for_functions(matches)
