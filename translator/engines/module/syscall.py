"""System calls, which a module tells apart by their numbers at two tracepoints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stapy.arch.architecture import Abi, Architecture
from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.emit.tables import Numbering
from stapy.probes.sites import SyscallSite
from stapy.probes.trace.syscall_table import Argument, calls

Run = tuple[int, ...]
"""The numbers of the sites that fire one after another."""


class Dispatch(NamedTuple):
    """For each number of an ABI, where its runs start. The last serves all higher numbers."""

    registers: list[int]
    entries: list[int]
    returns: list[int]


class SyscallTables:
    """`sp_syscall_sites`, `sp_syscall_abis`, and the signatures by which argstr is made."""

    template = "engines/module/syscall.c.j2"

    def __init__(
        self,
        sites: Mapping[int, SyscallSite],
        wanting_argstr: Sequence[int],
        architecture: Architecture,
    ) -> None:
        self._sites, self._registers = sites, architecture.registers
        self.signatures = Numbering[tuple[Argument, ...]]()
        self.signature_of = {
            number: self.signatures(tuple(map(_without_names, sites[number].arguments)))
            for number in wanting_argstr
        }
        self.runs: dict[Run, int] = {(): 0}
        """Where each starts, when they are laid end to end with a gap after each."""
        self._next_start = 1
        self.dispatches = [self._dispatch(*each) for each in enumerate(architecture.abis)]
        self.result_register = self._registers[architecture.result_registers[0]]

    def _dispatch(self, place: int, abi: Abi) -> Dispatch:
        own = {n: site for n, site in self._sites.items() if site.abi in (place, None)}
        # A call that is waited for in vain would keep its record for ever.
        endless = {call.numbers[abi.name] for call in calls() if not call.returns}
        count = 1 + max(*endless, *(site.number or 0 for site in own.values()))
        entries: list[Run] = [()] * (count + 1)
        returns: list[Run] = [()] * (count + 1)
        for row, site in own.items():
            for number in range(count + 1) if site.number is None else [site.number]:
                if not site.on_return:
                    entries[number] += (row,)
                elif number not in endless:
                    returns[number] += (row,)
        offsets = [self._registers[name] for name in abi.registers]
        return Dispatch(offsets, [*map(self._start_of, entries)], [*map(self._start_of, returns)])

    def _start_of(self, run: Run) -> int:
        if run not in self.runs:
            self.runs[run] = self._next_start
            self._next_start += len(run) + 1
        return self.runs[run]


class SystemCalls(Engine[SyscallSite]):
    """Serves all its sites from one callback on `sys_enter`, and one on `sys_exit`."""

    def plan(self, placements: Sequence[Placed[SyscallSite]]) -> Plan:
        probes = {each.probe for each in placements}
        showing = {each for each in probes if any(self.invocations(each, "syscall_arguments"))}
        tables = SyscallTables(
            {each.number: each.site for each in placements},
            [each.number for each in placements if each.probe in showing],
            self.program.architecture,
        )
        styles = {each.style for signature in tables.signatures.items for each in signature}
        return Plan(Subsystem.SYSTEM_CALLS, tables, families=["syscall"], styles=styles)


def _without_names(argument: Argument) -> Argument:
    return argument._replace(variable="", parameter="", text_variable="")
