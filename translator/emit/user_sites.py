"""The uprobes that serve a script's sites in programs, in either runtime."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from stapy.probes.sites import Companion, Role, UserSite


class Uprobe(NamedTuple):
    number: int
    """That of its site."""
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

    @property
    def module_handler(self) -> str:
        """The `on_hit` of a struct sp_user_site."""
        match self.role:
            case Role.HIT | Role.CALL if self.has_reentries:
                return f"sp_on_{self.role.name.lower()}_or_reentry"
            case Role.HIT:
                return "NULL"
            case Role.RETURN | Role.SHARED_RETURN if self.is_recorded:
                return "sp_on_recorded_return"
            case Role.TRAMPOLINE:
                return "sp_on_jump_out"
        return f"sp_on_{self.role.name.lower()}"


def uprobes_of(sites: Iterable[tuple[int, UserSite, bool]]) -> list[Uprobe]:
    """In the order in which those on one instruction must run.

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
            places.append(Companion(role, site.address, site.file_offset))
        for place in places:
            here = site._replace(
                object=place.object or site.object,
                address=place.address,
                file_offset=place.file_offset,
                companions=(),
            )
            if place.role is Role.UNWIND:
                if here in unwinders:
                    continue
                unwinders.add(here)
            facts = is_recorded, shares_returns, Role.REENTRY in roles, _rank(place, number)
            uprobes.append(Uprobe(number, place.role, here, place.popped, *facts))
    return sorted(uprobes, key=lambda each: each.rank)


def with_jumps_at_entries_merged(uprobes: list[Uprobe]) -> list[Uprobe]:
    """For a module, whose handler of an entry may wait."""
    # Of several that leave at one entry, the last to do so would return first.
    leaving = Counter(each.site for each in uprobes if each.role is Role.JUMP_OUT)
    entries = {(each.number, each.site) for each in uprobes if each.role is Role.CALL}
    merged = {
        (each.number, each.site)
        for each in uprobes
        if each.role is Role.JUMP_OUT and leaving[each.site] == 1 and not each.has_reentries
    } & entries
    return [
        each._replace(leaves_at_once=(each.number, each.site) in merged)
        for each in uprobes
        if each.role is not Role.JUMP_OUT or (each.number, each.site) not in merged
    ]


def _rank(place: Companion, number: int) -> tuple[int, ...]:
    """The script's order, except that calls start before they end, and end innermost first."""
    match place.role:
        case Role.RETURN_ADDRESS | Role.NO_REENTRY | Role.UNWIND:
            return 0, number
        case Role.HIT | Role.CALL:
            return 1, number
        case Role.JUMP_OUT | Role.TRAMPOLINE:
            # At a return address, the call that was announced last ends first.
            return 3, -place.tail_calls, -number
    return 2, place.tail_calls, number
