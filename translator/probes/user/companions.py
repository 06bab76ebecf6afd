"""Adding further uprobes to a site in a program."""

from __future__ import annotations

from collections.abc import Sequence

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.displacing import displaced_at
from stapy.probes.family import Match
from stapy.probes.sites import Companion, Role, UserSite


def user_site_of(match: Match) -> UserSite:
    """The site of a match that is known to be in a program."""
    assert isinstance(match.site, UserSite)
    return match.site


def companion_at(program: Binary, role: Role, address: int) -> Companion:
    """A companion uprobe at a link-time address of `program`."""
    return Companion(
        role, address, program.file.file_offset(address), displaced=displaced_at(program, address)
    )


def with_companions(match: Match, companions: Sequence[Companion]) -> Match:
    """A copy of `match` whose site has these companions too."""
    if not companions:
        return match
    site = user_site_of(match)
    return match._replace(site=site._replace(companions=(*site.companions, *companions)))
