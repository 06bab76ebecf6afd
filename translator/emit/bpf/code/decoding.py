"""The tables of runtime/bpf/events/decode.h, among a scratch area's literals."""

from __future__ import annotations

import struct

from stapy.emit.bpf.plan.scratch_layout import text_size
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.probes.trace.argument_formats import style_named
from stapy.probes.trace.syscall_table import Argument

_FUNCTIONS = (
    *("number", "option", "protocol", "new_mode", "string", "bytes", "strings", "environment"),
    *("timespec", "timespecs", "timeval", "timevals", "rlimit", "sigset", "sigaction", "sockaddr"),
    *("sockaddr_family", "sockaddr_ip", "sockaddr_port", "sockaddr_flow", "sockaddr_scope"),
)
_PARAMETER = struct.Struct("<4BIQ")
_SHOWING_SIZE = 48


def style_at(name: str, unit: BpfUnit) -> int:
    """Adds a style's struct sp_style to the literals, once, and returns its offset there."""
    if name not in unit.styles:
        style = style_named(name, unit.options.target.architecture)
        letter, flag = ord(style.format[-1:] or "d"), ord("#") * ("#" in style.format)
        function, count = _FUNCTIONS.index(style.function) + 1, len(style.constants)
        data = struct.pack("<4BI", function, letter, flag, style.word_size, count)
        for mask, value, spelled in style.constants:
            data += struct.pack("<IIQ", mask, value, unit.space.string(spelled.encode()))
        unit.styles[name] = style.function, unit.space.data(data)
    return unit.styles[name][1]


def signature_at(arguments: tuple[Argument, ...], unit: BpfUnit) -> int:
    """Adds an array of struct sp_parameter to the literals, and returns its offset there.

    A row of zeros ends the array.
    """
    rows = (
        _PARAMETER.pack(
            *(each.bits, each.integer.signed, each.is_pair, each.slot),
            *(each.neighbour or 0, style_at(each.style, unit)),
        )
        for each in arguments
    )
    return unit.space.data(b"".join(rows) + bytes(_PARAMETER.size))


def lay_out_decoding(unit: BpfUnit) -> dict[str, int]:
    """Reserves the scratch regions of decode.h, and returns its SP_SHOWS_ constants."""
    unit.headers.add("values/quote.h")
    unit.space.reserve("SHOWING", _SHOWING_SIZE)
    unit.space.reserve("SHOWN", text_size(unit.lengths.limit))
    used = {function for function, _ in unit.styles.values()}
    return {f"SHOWS_{each.upper()}": n * (each in used) for n, each in enumerate(_FUNCTIONS, 1)}
