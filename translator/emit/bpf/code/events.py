"""The C with which a handler on a tracepoint or a system call starts, and the tables behind it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from stapy.diagnostics import Span
from stapy.emit.bpf.kernel.thread_flags import bit_of
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.ir import ops
from stapy.ir.ops import Constant, Op, walk
from stapy.probes.trace.syscall_table import calls

_MOST_ARGUMENTS = 12
_NAME_WIDTH = 32


class Start(NamedTuple):
    """How a routine learns about its event."""

    found: str = ""
    """For a system call: an expression that is 0 if the event is not for it, else its `site`."""
    statements: tuple[str, ...] = ()
    save: str = ""


def tracepoint_start(steps: list[Op]) -> Start:
    """The start of a tracepoint's handler, which copies just the arguments that it reads."""
    slots = slots_read(steps) or ()
    return Start("", tuple(f"SP_ARGUMENT({n}) = ((const u64 *)context)[{n}];" for n in slots))


def slots_read(steps: list[Op]) -> list[int] | None:
    """The arguments of its event that a handler reads. None if it may be any."""
    slots = set()
    for op in walk(steps):
        if isinstance(op, ops.Invoke) and op.primitive.name == "syscall_arguments":
            return None
        if isinstance(op, ops.Invoke) and op.primitive.name == "event_argument":
            if not isinstance(slot := op.operands[0], Constant):
                return None
            slots.add(int(slot.value))
    return sorted(slots)


def abi_flags_at(unit: BpfUnit, span: Span) -> str:
    """The C of the offset of the flags that mark a 32-bit system call, or 0 if there are none."""
    from stapy.emit.bpf.kernel.members import member_offset

    member = unit.options.target.architecture.kernel.compat_call_member
    return member_offset(member, unit, span) if member else "0"


def lay_out_events(unit: BpfUnit) -> tuple[dict[str, int], dict[str, bytes]]:
    """Reserves room for arguments, and returns the events' constants and their maps' contents."""
    architecture = unit.options.target.architecture
    unit.space.reserve("ARGUMENTS", 8 * _MOST_ARGUMENTS)
    flag = architecture.kernel.compat_call_flag
    bit = bit_of(flag, unit.options.target) if flag else 0
    assert bit is not None, "the flag of a 32-bit call has never moved"
    constants, maps = {"ABI_FLAG": bit}, {}
    if unit.dispatch:
        maps["sp_dispatch"] = bytes(unit.dispatch)
        constants["DISPATCH_COUNT"] = len(unit.dispatch) // 16
        constants["HAS_SOCKETCALL"] = int(architecture.abis[-1].has_socketcall)
        constants["NUMBER_REGISTER"] = architecture.kernel.call_number_at
        constants["RESULT_REGISTER"] = architecture.registers[architecture.result_registers[0]]
    if "events/syscall_names.h" in unit.headers:
        last = 1 + max(number for call in calls() for number in call.numbers.values())
        maps["sp_call_names"] = b"".join(_names(unit, last))
        constants |= {"LAST_NAMED_CALL": last, "CALL_NAME_WIDTH": _NAME_WIDTH}
    return constants, maps


def _names(unit: BpfUnit, last: int) -> Iterator[bytes]:
    abis = unit.options.target.architecture.abis
    known = {(abi, n): call.kernel_name for call in calls() for abi, n in call.numbers.items()}
    for number in range(last + 1):
        for abi in (abis[0], abis[-1]):
            yield known.get((abi.name, number), "unknown").encode().ljust(_NAME_WIDTH, b"\0")
