"""Handlers at netfilter's hooks, where the kernel offers fewer helpers than it does to tracers."""

from __future__ import annotations

from stapy.diagnostics import Span
from stapy.emit.bpf.code.events import Start
from stapy.emit.bpf.kernel.members import member_offset
from stapy.emit.bpf.plan.scratch_layout import text_size
from stapy.emit.bpf.plan.tasks import task_binding
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.emit.bpf.primitives import Binding
from stapy.emit.bpf.refusals import unsupported
from stapy.ir import ops

_ROOM = 1023
"""It is a mask too, and no string is longer."""

CONTENTS = {
    "packet_number": Binding("events/packet_contents.h"),
    "packet_hex": Binding("values/dumps.h", "sp_hex_of(c, {to}, SP_PACKET_AT)"),
    "packet_quoted": Binding("values/quote.h", "SP_CALL(sp_quote, {to}, SP_PACKET_AT, 0, true)"),
}
_BINDINGS = {
    **CONTENTS,
    "packet_address": Binding("events/packet.h", members=("sk_buff.data",)),
    "set_event_argument": Binding("events/packet.h", "sp_set_verdict(c, {1})"),
    **{
        name: task_binding(name, "bpf_get_current_task()", "tasks/task.h")
        for name in ("execname", "pid", "tid", "uid", "gid")
    },
}
_OUT_OF_REACH = {
    "send_signal": "send a signal",
    "read_counter": "read a perf counter",
    "in_target_set": "look into the target set",
}


def packet_binding(op: ops.Invoke) -> Binding | None:
    """The binding of a primitive at a hook, or None if it is the same as in any handler."""
    if what := _OUT_OF_REACH.get(op.primitive.name):
        raise unsupported(f"{what} in a netfilter probe", op.span)
    return _BINDINGS.get(op.primitive.name)


def packet_start(unit: BpfUnit, reads_contents: bool, span: Span) -> Start:
    """The start of a packet's handler. It copies the packet only if `reads_contents` is set."""
    unit.headers |= {"events/arguments.h", "events/packet.h"}
    offsets = (member_offset(f"nf_hook_state.{each}", unit, span) for each in ("hook", "in", "out"))
    statements = [f"sp_begin_packet(c, context, {', '.join(offsets)});"]
    if reads_contents:
        unit.headers.add("events/packet_contents.h")
        unit.constants["PACKET_ROOM"] = _ROOM
        unit.space.reserve("PACKET", text_size(_ROOM))
        unit.space.longest = max(unit.space.longest, _ROOM)
        length_at = member_offset("sk_buff.len", unit, span)
        statements.append(f"sp_copy_packet(c, context, {length_at});")
    return Start(statements=tuple(statements))
