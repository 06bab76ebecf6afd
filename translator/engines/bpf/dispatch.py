"""How a handler on `sys_enter` or `sys_exit` learns whether a system call is one of its own."""

from __future__ import annotations

import struct
from collections.abc import Mapping

from stapy.diagnostics import Span
from stapy.emit.bpf.code.decoding import signature_at
from stapy.emit.bpf.code.events import Start, abi_flags_at, slots_read
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.ir.ops import Op
from stapy.ir.program import Placement
from stapy.probes.sites import SyscallSite
from stapy.probes.trace.syscall_table import NUMBER, calls

# These change the number that the kernel keeps in struct pt_regs.
_RENUMBERING = {"execve", "execveat", "sigreturn", "rt_sigreturn", "restart_syscall"}


class Dispatch:
    """One handler's rows of the map sp_dispatch."""

    def __init__(
        self, placements: Mapping[int, Placement], wants_argstr: bool, unit: BpfUnit, span: Span
    ) -> None:
        self._architecture = unit.options.target.architecture
        self._abis = self._architecture.abis
        self._flags_at = abi_flags_at(unit, span)
        sites = {n: p.site for n, p in placements.items() if isinstance(p.site, SyscallSite)}
        self._on_return = any(site.on_return for site in sites.values())
        endless = self._numbers_of({call.kernel_name for call in calls() if not call.returns})
        self._last = 1 + max(*(n for _, n in endless), *(x.number or 0 for x in sites.values()))

        found: dict[tuple[int, int], int] = {}
        for row, site in sites.items():
            signature = signature_at(site.arguments, unit) if wants_argstr else 0
            for abi in range(len(self._abis)) if site.abi is None else [site.abi]:
                for number in range(self._last + 1) if site.number is None else [site.number]:
                    if not (site.on_return and (abi, number) in endless):
                        found[abi, number] = signature << 32 | abi << 31 | row + 1
        self._keeps_numbers = found.keys().isdisjoint(self._numbers_of(_RENUMBERING))
        self._first = len(unit.dispatch) // 16
        for number in range(self._last + 1):
            unit.dispatch += struct.pack("<2Q", *(found.get((abi, number), 0) for abi in (0, 1)))

    def start(self, steps: list[Op], *, is_entry: bool) -> Start:
        """The code that finds the call's site, and loads the arguments that `steps` read."""
        rows = f"{self._first}, {self._last}"
        if self._on_return and not is_entry:
            found = f"sp_may_be_awaited(context, {rows})" if self._keeps_numbers else "1"
            return Start(
                found, (f"if (!sp_resume_call(c, context, {self._first}))", "\tgoto leave;")
            )
        statements = ["sp_begin_call(c, site, ((const u64 *)context)[1]);"]
        slots = slots_read(steps)
        for slot in range(NUMBER) if slots is None else (n for n in slots if n < NUMBER):
            abis = (self._abis[0], self._abis[-1])
            native, compat = (self._architecture.registers[abi.registers[slot]] for abi in abis)
            statements.append(f"sp_load_argument(c, context, site, {slot}, {native}, {compat});")
        found = f"sp_find_system_call(context, {rows}, {self._flags_at})"
        return Start(found, tuple(statements), f"sp_await_return(c, {self._first}, site);")

    def _numbers_of(self, names: set[str]) -> set[tuple[int, int]]:
        return {
            (place, call.numbers[abi.name])
            for place, abi in enumerate(self._abis)
            for call in calls()
            if call.kernel_name in names and abi.name in call.numbers
        }
