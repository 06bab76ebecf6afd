"""The C with which a handler on a tracepoint or a system call starts, and the tables behind it."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stapy.diagnostics import Span
from stapy.emit.bpf.decoding import signature_at
from stapy.emit.bpf.thread_flags import bit_of
from stapy.emit.bpf.writer import Unit
from stapy.ir import ops
from stapy.ir.ops import Constant, Op, walk
from stapy.ir.program import Placement
from stapy.probes.sites import SyscallSite
from stapy.probes.syscall_table import NUMBER, calls

_MOST_ARGUMENTS = 12
# These change the number that the kernel keeps in struct pt_regs.
_RENUMBERING = {"execve", "execveat", "sigreturn", "rt_sigreturn", "restart_syscall"}
_NAME_WIDTH = 32


class Start(NamedTuple):
    """How a routine learns about its event."""

    found: str = ""
    """For a system call: an expression that is 0 if the event is not for it, else its `site`."""
    statements: tuple[str, ...] = ()
    save: str = ""


def tracepoint_start(steps: list[Op]) -> Start:
    slots = _slots_read(steps) or ()
    return Start("", tuple(f"SP_ARGUMENT({n}) = ((const u64 *)context)[{n}];" for n in slots))


def _slots_read(steps: list[Op]) -> list[int] | None:
    """None if it may be any."""
    slots = set()
    for op in walk(steps):
        if isinstance(op, ops.Invoke) and op.primitive.name == "syscall_arguments":
            return None
        if isinstance(op, ops.Invoke) and op.primitive.name == "event_argument":
            if not isinstance(slot := op.operands[0], Constant):
                return None
            slots.add(int(slot.value))
    return sorted(slots)


class Dispatch:
    """One handler's rows of the map sp_dispatch."""

    def __init__(
        self, placements: Mapping[int, Placement], wants_argstr: bool, unit: Unit, span: Span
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
        rows = f"{self._first}, {self._last}"
        if self._on_return and not is_entry:
            found = f"sp_may_be_awaited(context, {rows})" if self._keeps_numbers else "1"
            return Start(
                found, (f"if (!sp_resume_call(c, context, {self._first}))", "\tgoto leave;")
            )
        statements = ["sp_begin_call(c, site, ((const u64 *)context)[1]);"]
        slots = _slots_read(steps)
        for slot in range(NUMBER) if slots is None else (n for n in slots if n < NUMBER):
            abis = (self._abis[0], self._abis[-1])
            native, narrow = (self._architecture.registers[abi.registers[slot]] for abi in abis)
            statements.append(f"sp_load_argument(c, context, site, {slot}, {native}, {narrow});")
        found = f"sp_find_system_call(context, {rows}, {self._flags_at})"
        return Start(found, tuple(statements), f"sp_await_return(c, {self._first}, site);")

    def _numbers_of(self, names: set[str]) -> set[tuple[int, int]]:
        return {
            (place, call.numbers[abi.name])
            for place, abi in enumerate(self._abis)
            for call in calls()
            if call.kernel_name in names and abi.name in call.numbers
        }


def abi_flags_at(unit: Unit, span: Span) -> str:
    from stapy.emit.bpf.members import member_offset

    member = unit.options.target.architecture.kernel.narrow_call_member
    return member_offset(member, unit, span) if member else "0"


def lay_out_events(unit: Unit) -> tuple[dict[str, int], dict[str, bytes]]:
    """Their constants, and the contents of their maps."""
    architecture = unit.options.target.architecture
    unit.space.reserve("ARGUMENTS", 8 * _MOST_ARGUMENTS)
    flag = architecture.kernel.narrow_call_flag
    bit = bit_of(flag, unit.options.target) if flag else 0
    assert bit is not None, "the flag of a 32-bit call has never moved"
    constants, maps = {"ABI_FLAG": bit}, {}
    if unit.dispatch:
        maps["sp_dispatch"] = bytes(unit.dispatch)
        constants["DISPATCH_COUNT"] = len(unit.dispatch) // 16
        constants["HAS_SOCKETCALL"] = int(architecture.abis[-1].has_socketcall)
        constants["NUMBER_REGISTER"] = architecture.kernel.call_number_at
    if "syscall_names.h" in unit.headers:
        last = 1 + max(number for call in calls() for number in call.numbers.values())
        maps["sp_call_names"] = b"".join(_names(unit, last))
        constants |= {"LAST_NAMED_CALL": last, "CALL_NAME_WIDTH": _NAME_WIDTH}
    return constants, maps


def _names(unit: Unit, last: int) -> Iterator[bytes]:
    abis = unit.options.target.architecture.abis
    known = {(abi, n): call.kernel_name for call in calls() for abi, n in call.numbers.items()}
    for number in range(last + 1):
        for abi in (abis[0], abis[-1]):
            yield known.get((abi.name, number), "unknown").encode().ljust(_NAME_WIDTH, b"\0")
