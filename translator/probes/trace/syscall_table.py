"""Reads syscalls.txt, and lays a call's arguments out as each ABI passes them."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stapy.arch.architecture import Abi
from stapy.arch.architectures import ARCHITECTURES
from stapy.probes.trace.argument_formats import INTEGERS, Integer, constant_sets, style_name

_COLUMNS = tuple(dict.fromkeys(abi.name for each in ARCHITECTURES for abi in each.abis))
_ARGUMENT = r"(\w+)(?:\$(\w+))?(?::(\w+))?(?:\+(\w+))?"
# What decoding some kinds takes besides: the argument that many places further on.
_NEIGHBOURS = {"bytes": 1, "sockaddr": 1, "peer": 1, "new_mode": -1, "option": -1, "protocol": -2}
_PLAIN = {"opaque": "pointer", "new_mode": "mode"}
# See runtime/core/syscalls/socketcall.h.
_FIRST_PACKED = 1024
_SOCKET_CALLS = (
    *("socket", "bind", "connect", "listen", "accept", "getsockname", "getpeername", "socketpair"),
    *("send", "recv", "sendto", "recvfrom", "shutdown", "setsockopt", "getsockopt", "sendmsg"),
    *("recvmsg", "accept4", "recvmmsg", "sendmmsg"),
)

NUMBER, RESULT, ABI = 6, 7, 8
"""The event's arguments that follow the call's own. See runtime/core/syscalls/events.h."""


class SystemCall(NamedTuple):
    """A row of syscalls.txt. `probe` is the name that follows `syscall.`."""

    kernel_name: str
    probe: str
    name: str
    numbers: dict[str, int]
    """By the name of the ABI."""
    arguments: str
    result: str
    more_variables: tuple[str, ...]

    @property
    def returns(self) -> bool:
        return self.result != "never"

    def dispatched_as(self, abi: Abi) -> list[int]:
        """The call's numbers in an ABI, with a made-up one if socketcall can make it."""
        numbers = [self.numbers[abi.name]] if abi.name in self.numbers else []
        if abi.has_socketcall and self.kernel_name in _SOCKET_CALLS:
            numbers.append(_FIRST_PACKED + 1 + _SOCKET_CALLS.index(self.kernel_name))
        return numbers


class Argument(NamedTuple):
    """An argument of a system call, laid out for one ABI."""

    variable: str
    parameter: str
    kind: str
    text_variable: str
    slot: int
    """The first of its registers, counted from 0."""
    integer: Integer
    bits: int
    is_pair: bool
    style: str
    neighbour: int | None
    """The slot of the argument that its style needs too."""


@cache
def calls() -> list[SystemCall]:
    """Every system call of syscalls.txt, in its order."""
    found: list[SystemCall] = []
    for line in Path(__file__).with_name("syscalls.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        row, *more = line.split(" ; ")
        row, _, result = row.partition(" -> ")
        names, *words = row.split()
        kernel_name, _, probe = names.replace("<", "=").partition("=")
        numbers = {abi: int(n) for abi, n in zip(_COLUMNS, words, strict=False) if n != "-"}
        arguments = " ".join(words[len(_COLUMNS) :])
        if arguments == '"':
            arguments = found[-1].arguments
        name = probe if "=" in names else kernel_name
        found.append(
            SystemCall(kernel_name, probe or name, name, numbers, arguments, result, tuple(more))
        )
    return found


def arguments_of(call: SystemCall, abi: Abi) -> tuple[Argument, ...]:
    """The arguments of `call`, each with the register slot in which `abi` passes it."""
    return _lay_out(call.arguments, abi, call.kernel_name.endswith("time64"))


@cache
def _lay_out(text: str, abi: Abi, has_wide_times: bool) -> tuple[Argument, ...]:
    arguments, slot = [], 0
    for variable, parameter, kind, text_variable in re.findall(_ARGUMENT, text):
        kind = kind or ("pointer" if variable.endswith("_uaddr") else "int")
        integer = _integer_of(kind)
        bits = integer.bits or 8 * abi.word_size
        is_pair = bits > 8 * abi.word_size
        # The halves of preadv's offset are two arguments, on every ABI.
        if is_pair and abi.aligns_pairs and kind != "halves":
            slot += slot % 2
        arguments.append(
            Argument(
                variable,
                parameter or stem_of(variable),
                kind,
                text_variable,
                slot,
                integer,
                bits,
                is_pair,
                style_name(kind, 8 if has_wide_times and "time" in kind else abi.word_size),
                slot + _NEIGHBOURS[kind] if kind in _NEIGHBOURS else None,
            )
        )
        slot += 1 + (is_pair or kind == "halves")
    return tuple(arguments)


def _integer_of(kind: str) -> Integer:
    named = constant_sets().get(kind)
    return INTEGERS.get(named.kind if named else _PLAIN.get(kind, kind), INTEGERS["pointer"])


def stem_of(variable: str) -> str:
    """A variable's name without its `_uaddr` or `_str`."""
    return variable.removesuffix("_uaddr").removesuffix("_str")
