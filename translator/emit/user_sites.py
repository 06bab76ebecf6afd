"""The uprobes that serve a script's sites in programs, in either runtime."""

from __future__ import annotations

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
    has_reentries: bool
    rank: tuple[int, ...]
    """Those on one instruction run in this order."""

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
        is_recorded = site.on_return and (saves_values or site.needs_record)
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
            facts = is_recorded, Role.REENTRY in roles, _rank(place, number)
            uprobes.append(Uprobe(number, place.role, here, place.popped, *facts))
    return sorted(uprobes, key=lambda each: each.rank)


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
