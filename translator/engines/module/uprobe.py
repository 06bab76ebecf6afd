"""A module's probes in programs: the kernel's uprobes, and its own traps in 32-bit ARM code.

A function's entry may have the one and its exits the other, so the two engines plan together.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from stapy.diagnostics import Diagnostic
from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.engines.semaphores import Semaphores
from stapy.engines.uprobes import Uprobe, objects_of, uprobe_obstacle, uprobes_of
from stapy.probes.sites import Role, UserSite
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.engines.module.trap_tables import TrapTables


class UprobeTables(NamedTuple):
    """`sp_user_sites` and `sp_semaphore_sets`."""

    uprobes: list[tuple[Uprobe, str]]
    """Each with its `on_hit`."""
    semaphores: Semaphores
    traps: TrapTables | None
    template: str = "engines/module/uprobe.c.j2"


class _InPrograms(Engine[UserSite]):
    shared_plan = "programs"

    def plan(self, placements: Sequence[Placed[UserSite]]) -> Plan:
        sites = [each.site for each in placements]
        uprobes = _with_jumps_at_entries_merged(
            uprobes_of((x.number, x.site, bool(x.probe.entry_handler)) for x in placements)
        )
        semaphores = Semaphores(sites)
        jumps_out = any(each.role is Role.JUMP_OUT or each.leaves_at_once for each in uprobes)
        traps = None
        if any(each.site.displaced for each in uprobes):
            from stapy.engines.module.trap_tables import TrapTables

            # A process gets its traps page by page.
            uprobes.sort(key=lambda each: each.site.file_offset)
            traps = TrapTables(each.site for each in uprobes)
        has_uprobes = not all(x.site.displaced and x.site.displaced.is_thumb for x in uprobes)
        return Plan(
            Subsystem.USER_CODE,
            UprobeTables([(each, _on_hit(each)) for each in uprobes], semaphores, traps),
            families=[
                *["call"] * any(each.is_recorded or each.has_reentries for each in uprobes),
                *["return_address"] * jumps_out,
                *["trapped_return"] * (jumps_out and bool(traps)),
                "user_site",
                *["trap"] * bool(traps),
                *["uprobe"] * has_uprobes,
                *["semaphore"] * bool(semaphores.sets),
            ],
            follows_target=True,
            headers=["module/sites.h"],
            objects=objects_of(sites),
            site_names=["function"] * jumps_out,
        )


class Traps(_InPrograms):
    """Displaces the instruction at each site, and at each of its companions."""

    def obstacle(self, site: UserSite, target: Target) -> Diagnostic | None:
        if site.displaced:
            return None
        return Diagnostic("unprobeable-instruction", "the module's own traps cannot go there")


class Uprobes(_InPrograms):
    """Places a uprobe at each site, and at each of its companions."""

    def obstacle(self, site: UserSite, target: Target) -> Diagnostic | None:
        return uprobe_obstacle(site)


def _on_hit(uprobe: Uprobe) -> str:
    match uprobe.role:
        case Role.HIT | Role.CALL if uprobe.has_reentries:
            return f"sp_on_{uprobe.role.name.lower()}_or_reentry"
        case Role.HIT:
            return "NULL"
        case Role.RETURN | Role.SHARED_RETURN if uprobe.is_recorded:
            return "sp_on_recorded_return"
    return f"sp_on_{uprobe.role.name.lower()}"


def _with_jumps_at_entries_merged(uprobes: list[Uprobe]) -> list[Uprobe]:
    """A module can do this, since its handler of an entry may wait."""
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
