"""Return probes that sit on a function's return instructions.

The kernel's own replace the return address with that of a trampoline. No exception can get past
that, and on ARMv7 it resumes a Thumb caller in ARM state, which only a module can put right.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from stapy.debuginfo.instructions import HiddenReturnError
from stapy.debuginfo.returns import exits_of
from stapy.probes.family import Surroundings
from stapy.probes.prober import Obstacle, Prober
from stapy.probes.sites import ReturnInstruction, UserSite
from stapy.probes.user_obstacles import uses_exceptions, uses_longjmp


def are_the_only_way(surroundings: Surroundings) -> bool:
    return surroundings.runtime == "bpf" and surroundings.target.architecture.has_thumb


def hidden_from_bpf(predicate: str) -> Obstacle:
    return Obstacle(
        "bpf-hidden-return",
        f"{predicate}, and on ARMv7 BPF can probe only return instructions",
        "probe a function that has its own, build it with -fno-optimize-sibling-calls, "
        "or use --runtime=kernel",
    )


def hidden_among_exceptions(predicate: str) -> Obstacle:
    return Obstacle(
        "unsafe-return",
        f"{predicate}, so that an exception could not get past a return probe",
        "build it with -fno-optimize-sibling-calls, or name those that no exception leaves",
    )


def on_return_instructions(
    prober: Prober,
    refuse: Callable[[str], Obstacle] | None,
    only_where: Callable[[int], bool] | None = None,
) -> Prober:
    """Where they cannot be found, the site is refused or, given None, left as it was.

    `only_where` chooses the functions that a trampoline would endanger, and leaves it to the rest.
    """
    program = prober.program
    # The record of a call that never returned could be taken for that of a later tail call. That
    # is the lesser evil only where the program would otherwise be ended.
    can_follow_tail_calls = only_where or not (uses_exceptions(program) or uses_longjmp(program))

    @cache
    def exits_at(address: int) -> tuple[ReturnInstruction, ...] | str:
        try:
            exits = exits_of(program, address)
        except HiddenReturnError as error:
            return str(error)
        if not can_follow_tail_calls and any(each.tail_calls for each in exits):
            return "left by a tail call"
        offset_of = program.file.file_offset
        return tuple(ReturnInstruction(at, offset_of(at), *rest) for at, *rest in exits)

    def obstacle_at(address: int) -> Obstacle | None:
        if obstacle := prober.obstacle_at(address):
            return obstacle
        if only_where and not only_where(address):
            return None
        exits = exits_at(address)
        return refuse(exits) if refuse and isinstance(exits, str) else None

    def site_at(address: int) -> UserSite:
        site = prober.site_at(address)
        assert isinstance(site, UserSite)
        if only_where and not only_where(address):
            return site
        exits = exits_at(address)
        return site if isinstance(exits, str) else site._replace(exits=exits)

    return prober._replace(obstacle_at=obstacle_at, site_at=site_at)
