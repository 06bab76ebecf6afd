"""The uprobes that serve a script's sites in programs, in either runtime."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from stapy.diagnostics import Diagnostic
from stapy.probes.site_files import objects_named_by
from stapy.probes.sites import Companion, Role, UserObject, UserSite


class Uprobe(NamedTuple):
    """One probed instruction: a site itself, or one of its companions."""

    number: int
    """The number of its site."""
    role: Role
    site: UserSite
    """With the address of this uprobe's own instruction."""
    popped: int
    is_recorded: bool
    """Whether its site keeps a record of each call in progress."""
    shares_returns: bool
    has_reentries: bool
    rank: tuple[int, ...]
    """Those on one instruction run in this order."""
    leaves_at_once: bool = False
    """It does the work of its site's JUMP_OUT on the same instruction."""


def uprobes_of(sites: Iterable[tuple[int, UserSite, bool]]) -> list[Uprobe]:
    """The uprobes of some sites, in the order in which those on one instruction must run.

    Each site comes with its number, and with whether it saves values as the function is entered.
    """
    uprobes, unwinders = [], set()
    for number, site, saves_values in sites:
        roles = {each.role for each in site.companions}
        shares_returns = site.needs_record
        is_recorded = site.on_return and (saves_values or shares_returns)
        places = list(site.companions)
        if site.on_return and not is_recorded:
            places = [each for each in places if each.role is Role.RETURN]
        else:
            role = Role.CALL if site.on_return else Role.HIT
            places.append(Companion(role, site.address, site.file_offset, displaced=site.displaced))
        for place in places:
            here = site._replace(
                object=place.object or site.object,
                address=place.address,
                file_offset=place.file_offset,
                companions=(),
                displaced=place.displaced,
                if_executed=_needs_condition(site, place),
            )
            if place.role is Role.UNWIND:
                if here in unwinders:
                    continue
                unwinders.add(here)
            facts = is_recorded, shares_returns, Role.REENTRY in roles, _rank(place, number)
            uprobes.append(Uprobe(number, place.role, here, place.popped, *facts))
    return sorted(uprobes, key=lambda each: each.rank)


def uprobe_obstacle(site: UserSite) -> Diagnostic | None:
    """Why the kernel's uprobes cannot take a site's instruction."""
    if not site.why_no_uprobe:
        return None
    return site.why_no_uprobe.diagnostic(f"{site.address:#x} in {site.object.path}")


def objects_of(sites: Iterable[UserSite]) -> list[UserObject]:
    """The files that the sites are in, and the executables that they are limited to."""
    return list(dict.fromkeys(each for site in sites for each in objects_named_by(site)))


def _needs_condition(site: UserSite, place: Companion) -> bool:
    """Whether a trap must not fire if its instruction's condition fails."""
    match place.role:
        case Role.HIT | Role.CALL:
            return site.if_executed
        case Role.JUMP_OUT:
            # At the entry, it may stand for all the ways out.
            return bool(place.displaced) and place.address != site.address
    return bool(place.displaced) and place.role in (Role.RETURN, Role.SHARED_RETURN, Role.REENTRY)


def _rank(place: Companion, number: int) -> tuple[int, ...]:
    """The script's order, except that calls start before they end, and end innermost first."""
    match place.role:
        case Role.RETURN_ADDRESS | Role.NO_REENTRY | Role.UNWIND:
            return 0, number
        case Role.HIT | Role.CALL:
            return 1, number
        case Role.JUMP_OUT:
            # At a return address, the call that was announced last ends first.
            return 3, -place.tail_calls, -number
    return 2, place.tail_calls, number
