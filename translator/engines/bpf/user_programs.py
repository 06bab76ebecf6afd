"""The programs of one probe's sites in user space, each of which may have several uprobes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Self

from stapy.arch.architecture import Architecture
from stapy.emit.bpf.code.programs import Group, Passage
from stapy.emit.bpf.interface import Attachment
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.engines.uprobes import Uprobe, uprobes_of
from stapy.probes.sites import Role, UserSite
from stapy.probes.traits import Site

_Job = Literal["", "_entry", "_jump_out", "_note_jump"]
"""What a program does, as the end of its name. The first two run the script's code."""

_JOBS: dict[Role, _Job] = {
    Role.CALL: "_entry",
    Role.JUMP_OUT: "_jump_out",
    **dict.fromkeys((Role.UNWIND, Role.REENTRY, Role.NO_REENTRY), "_note_jump"),
}
_CALL_SIZE = 32
"""The size of a struct sp_user_call."""


class UprobeProgram(NamedTuple):
    """A uprobe, with the program that is attached to it."""

    uprobe: Uprobe
    program: str
    cookie: int


class UserGroup(Group):
    """Programs that follow a call from its entry to whichever way it returns."""

    @classmethod
    def provide(cls, groups: Sequence[Self], unit: BpfUnit) -> None:
        _provide_for_user_calls(groups, unit)

    @cached_property
    def uprobes(self) -> list[Uprobe]:
        saves = bool(self.probe.entry_handler) or self.saves_bias
        return uprobes_of((number, site, saves) for number, site in self._sites.items())

    @cached_property
    def _later_uprobes(self) -> list[Uprobe]:
        """One for each site whose return addresses the runner probes during the run."""
        jumps = {each.number: each for each in self.uprobes if each.role is Role.JUMP_OUT}
        return [each._replace(role=Role.RETURN_ADDRESS) for each in jumps.values()]

    @cached_property
    def _sites(self) -> dict[int, UserSite]:
        sites = ((number, each.site) for number, each in self.placements.items())
        return {number: site for number, site in sites if isinstance(site, UserSite)}

    @property
    def saves_bias(self) -> bool:
        """Whether the entry saves the load bias, which a return address cannot tell."""
        return self.trigger.is_return and bool(self.addresses)

    @property
    def records_calls(self) -> bool:
        return any(each.is_recorded for each in self.uprobes)

    @cached_property
    def has_reentries(self) -> bool:
        return any(each.has_reentries for each in self.uprobes)

    @cached_property
    def addresses(self) -> dict[int, int]:
        if self.trigger.bias != "dynamic" or not self.invokes("relocate"):
            return {}
        return {number: site.address for number, site in self._sites.items()}

    @property
    def needs_site(self) -> bool:
        return super().needs_site or self.has_reentries

    @property
    def has_stubs(self) -> bool:
        return not self._options.features.cookies and len(self._cookies[""]) > 1

    @property
    def saved_header_size(self) -> int:
        return _CALL_SIZE

    def passage(self, is_entry: bool) -> Passage:
        if not is_entry and self.entry_steps is not None:
            needs_values = "true" if self.probe.entry_handler or self.saves_bias else "false"
            return Passage(
                admits=f"sp_end_user_call(c, context, site, {needs_values})",
                bias="sp_saved_call(c)->load_bias" if self.saves_bias else self.bias,
                before_restart="sp_resume_user_call(c, context, site);",
            )
        may_reenter = self.has_reentries and (is_entry or not self.trigger.is_return)
        return Passage(
            skips="site & SP_COOKIE_REENTERS && sp_take_reentry(c, context, site)" * may_reenter,
            bias=self.bias,
            saves="sp_begin_user_call(c, context, site);" * is_entry,
        )

    @property
    def side_programs(self) -> list[tuple[str, str, str]]:
        sleepable = "uprobe.s" if self._options.features.waits_in_uprobes else "kprobe"
        sections: dict[_Job, str] = {"_jump_out": sleepable, "_note_jump": "kprobe"}
        return [
            (name, section, f"sp{job}(context, {cookie})")
            for job, section in sections.items()
            for name, cookie in self._programs_for(job).items()
        ]

    def programs_of(self, routine: str) -> dict[str, str]:
        return self._programs_for("" if routine == self.name else "_entry")

    def attachments(self) -> list[Attachment[Site]]:
        names = {(each.number, _job_of(each)): self._name_for(each) for each in self._all_uprobes}
        return [
            Attachment(n, self, each, names.get((n, ""), ""), names.get((n, "_entry")))
            for n, each in self.placements.items()
        ]

    def uprobe_programs(self, *, later: bool = False) -> list[UprobeProgram]:
        return [
            UprobeProgram(each, self._name_for(each), self._cookie(each) | each.number)
            for each in (self._later_uprobes if later else self.uprobes)
        ]

    @property
    def _all_uprobes(self) -> list[Uprobe]:
        return self.uprobes + self._later_uprobes

    @cached_property
    def _cookies(self) -> dict[_Job, dict[int, None]]:
        """As much of them as the programs read."""
        cookies: dict[_Job, dict[int, None]] = {"": {}, **{job: {} for job in _JOBS.values()}}
        for each in self._all_uprobes:
            cookies[_job_of(each)][self._cookie_read(each)] = None
        return cookies

    def _programs_for(self, job: _Job) -> dict[str, str]:
        cookies = self._cookies[job]
        if len(cookies) > 1 and self._options.features.cookies:
            return {f"sp_{self.name}{job}": "bpf_get_attach_cookie(context)"}
        return {self._name(job, each): f"{each:#x}ULL" for each in cookies}

    def _name_for(self, uprobe: Uprobe) -> str:
        return self._name(_job_of(uprobe), self._cookie_read(uprobe))

    def _name(self, job: _Job, cookie: int) -> str:
        is_stub = len(self._cookies[job]) > 1 and not self._options.features.cookies
        return f"sp_{self.name}{job}" + f"_{cookie:x}" * is_stub

    def _cookie_read(self, uprobe: Uprobe) -> int:
        return self._cookie(uprobe) | uprobe.number * self._reads_site

    @cached_property
    def _reads_site(self) -> bool:
        return self.needs_site

    def _cookie(self, uprobe: Uprobe) -> int:
        """Without the site's number. See runtime/bpf/calls/user_registers.h."""
        popped_bytes = uprobe.popped.bit_count() * self._architecture.word_size
        flags = uprobe.is_recorded | uprobe.shares_returns << 1 | uprobe.has_reentries << 2
        flags |= uprobe.site.in_goroutine << 3
        return uprobe.popped << 32 | popped_bytes << 48 | uprobe.role << 56 | flags << 60


def _job_of(uprobe: Uprobe) -> _Job:
    return _JOBS.get(uprobe.role, "")


def _provide_for_user_calls(groups: Sequence[UserGroup], unit: BpfUnit) -> None:
    """Adds the headers that their programs need, and the constants of those."""
    roles = {each.role for group in groups for each in group.uprobes}
    features, machine = unit.options.features, unit.options.target.architecture
    if "calls/user_registers.h" in unit.headers:
        unit.space.reserve("RETURNED", machine.kernel.registers_size)
    if roles & {Role.CALL, Role.REENTRY}:
        unit.headers |= {"calls/user_calls.h", "calls/user_registers.h"}
        unit.records_user_calls = True
        unit.saved_sizes += (group.saved_size for group in groups)
    if (Role.CALL if features.map_walks else Role.JUMP_OUT) in roles:
        unit.headers.add("calls/call_lifetimes.h")
    if Role.JUMP_OUT in roles:
        unit.headers.add("calls/return_addresses.h")
    if "calls/user_registers.h" in unit.headers:
        if any(each.site.in_goroutine for group in groups for each in group.uprobes):
            unit.constants["GOROUTINE_AT"] = machine.registers[machine.go.goroutine]
        unit.constants |= _register_constants(machine) | {
            "USER_CALL_SIZE": _CALL_SIZE,
            "HAS_JUMPS_OUT": int(Role.JUMP_OUT in roles),
            "HAS_SHARED_RETURNS": int(bool(roles & {Role.JUMP_OUT, Role.SHARED_RETURN})),
            "WAITS_FOR_RUNNER": int(features.waits_in_uprobes),
            "CAN_PREEMPT_UPROBES": int(groups[0].trigger.is_preemptible),
        }


def _register_constants(machine: Architecture) -> dict[str, int | str]:
    at = machine.registers
    digest = "0"
    for name in machine.preserved_registers:
        digest = f"(65599 * {digest} + SP_CONTEXT_WORD({at[name]}))"
    return {
        "PC_AT": at[machine.dwarf_registers[-1]],
        "SP_AT": at[machine.stack_pointer],
        "LINK_AT": at.get(machine.link_register or "", 0),
        "OTHER_LINK_AT": at.get(machine.other_link_register or machine.link_register or "", 0),
        **({"LONGJMP_AT": at[machine.longjmp_register]} if machine.longjmp_register else {}),
        "REGISTERS_SIZE": machine.kernel.registers_size,
        "PUSHED_BY_CALL": machine.entry_frame_offset,
        "RETURNS_POP": int(machine.returns_pop),
        "KEPT_REGISTERS": digest,
        "BREAKPOINT": hex(int.from_bytes(machine.kernel.breakpoint, "little")),
        "BREAKPOINT_SIZE": len(machine.kernel.breakpoint),
    }
