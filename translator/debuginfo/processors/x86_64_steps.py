"""The steps of x86-64 code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from stapy.debuginfo.processors.steps import (
    CONDITIONAL,
    DESTINATION,
    Control,
    Effect,
    Effects,
    Step,
    StepDecoder,
)
from stapy.debuginfo.processors.x86_64 import PADDING, disassembler

_BX, _BP, _SP = 3, 6, 7
_WHOLE = {"rbx": _BX, "rbp": _BP, "rsp": _SP}
_FOLLOWED = _WHOLE | {
    **dict.fromkeys(("ebx", "bx", "bl", "bh"), _BX),
    **dict.fromkeys(("ebp", "bp", "bpl"), _BP),
    "esp": _SP,
}
_SLOT = re.compile(r"(?:qword ptr )?\[(\w+)(?: ([+-]) (0x\w+|\d))?\]")
_POP = Effect("copy", _SP, _SP, 8)
_CHUNK, _FUNCTION_ALIGNMENT = 96, 16


class Steps(StepDecoder):
    """Reads instructions as capstone writes them."""

    def steps(self, address: int) -> Iterator[Step]:
        start = address
        for at, size, mnemonic, operands in self._instructions(address):
            name = mnemonic.rpartition(" ")[2]
            if name == "call" or name.startswith(("j", "loop", "xbegin")):
                step = _branch(start, at + size, name, operands)
            elif meaning := _meaning(name, operands):
                step = Step(start, at + size, *meaning)
            else:
                continue
            yield step
            if step.is_final:
                return
            start = step.end
        yield Step(start, start + 1, Control.INVALID)

    def is_padding(self, address: int) -> bool:
        # With no link register to go stale, little else shows that a function has been run into.
        padding = PADDING.match(self.section.code, offset := address - self.section.address)
        size = padding.end() - offset if padding else 0
        return size > 0 and (address + size) % _FUNCTION_ALIGNMENT == 0

    def _instructions(self, address: int) -> Iterator[tuple[int, int, str, str]]:
        base, code = self.section.address, self.section.code
        while decoded := list(
            disassembler().disasm_lite(code[address - base : address - base + _CHUNK], address)
        ):
            yield from decoded
            address = decoded[-1][0] + decoded[-1][1]


def _branch(start: int, end: int, name: str, operand: str) -> Step:
    targets = (int(operand, 0),) if operand[0].isdigit() else ()
    if name == "call":
        return Step(start, end, Control.CALL, (), targets)
    if not targets:
        return Step(start, end, Control.EXIT, (Effect("copy", DESTINATION),))
    return Step(start, end, Control.JUMP, (), targets, 0 if name == "jmp" else CONDITIONAL)


@lru_cache(1 << 16)
def _meaning(name: str, operands: str) -> tuple[Control, Effects] | None:
    if name == "ret":
        return Control.EXIT, (Effect("load", DESTINATION, _SP), _POP)
    if name in ("ud2", "hlt", "int3"):
        return Control.STOP, ()
    effects = _effects(name, *operands.split(", "))
    return (Control.NEXT, effects) if effects else None


def _effects(name: str, first: str, second: str = "", *_: str) -> Effects:
    register = _WHOLE.get(first)
    if name.startswith("push"):
        saving = () if register is None else (Effect("store", register, _SP, -8),)
        return *saving, Effect("copy", _SP, _SP, -8)
    if name in ("pop", "popfq"):
        return (_POP,) if register is None else (Effect("load", register, _SP), _POP)
    if name == "leave":
        return Effect("copy", _SP, _BP), Effect("load", _BP, _SP), _POP
    if name == "mov" and second in _WHOLE and (slot := _slot(first)):
        return (Effect("store", _WHOLE[second], *slot),)
    if register is not None:
        if name in ("mov", "lea") and (slot := _slot(second)):
            return (Effect("load" if name == "mov" else "copy", register, *slot),)
        if name == "mov":
            return (Effect("copy", register, _WHOLE.get(second)),)
        if name in ("add", "sub") and re.fullmatch(r"-?(0x\w+|\d)", second):
            return (
                Effect("copy", register, register, int(second, 0) * (1 if name == "add" else -1)),
            )
    if name in ("cmp", "test", "bt", "nop", "div", "idiv", "mul"):
        return ()
    written = (first, second) if name in ("xchg", "xadd", "mulx") else (first,)
    return tuple(
        Effect("copy", _FOLLOWED[x])
        for x in (*written, "ebx" * (name == "cpuid"))
        if x in _FOLLOWED
    )


def _slot(operand: str) -> tuple[int, int] | None:
    parts = _SLOT.fullmatch(operand)
    if not parts or parts[1] not in _WHOLE:
        return None
    return _WHOLE[parts[1]], int(f"{parts[2] or ''}{parts[3] or 0}", 0)
