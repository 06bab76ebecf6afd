"""The steps of arm64 code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from stapy.debuginfo.processors.arm64 import INSTRUCTIONS
from stapy.debuginfo.processors.instructions import FunctionCode
from stapy.debuginfo.processors.load_store import signed, words_of
from stapy.debuginfo.processors.steps import (
    CONDITIONAL,
    DESTINATION,
    Control,
    Effect,
    Effects,
    Step,
    StepDecoder,
)
from stapy.debuginfo.processors.transfer_effects import accesses, arithmetic, overwritten

_SP, _LINK = 31, 30
_WHOLE = {"x19": 19, "x29": 29, "x30": _LINK, "fp": 29, "lr": _LINK, "sp": _SP}
_FOLLOWED = _WHOLE | {"w19": 19, "w29": 29, "w30": _LINK, "wsp": _SP}
_WRITES_NO_OPERAND = re.compile(r"st(?!l?x)|c?cm[pn]|tst|prf|msr|dc$|ic$")
_WRITES_TWO = re.compile(r"ld\w*p(sw)?$|ld(add|clr|eor|set|[su]m[ai])|swp|casp")
_B, _BL, _MOVZ = 0b000101, 0b100101, 0b110100101_00
# add sp, sp, xN and sub sp, sp, xN
_BY_REGISTER = {0x8B2063FF: 1, 0xCB2063FF: -1}


class Steps(StepDecoder):
    """Every instruction is one word, so most are looked up and not decoded."""

    alignment = 4

    def __init__(self, section: FunctionCode) -> None:
        super().__init__(section)
        self._words = words_of(section.code)

    def steps(self, address: int) -> Iterator[Step]:
        base, start = self.section.address, address
        constants: dict[int, int] = {}
        for index in range((address - base) // 4, len(self._words)):
            word, at = self._words[index], base + 4 * index
            if word >> 21 == _MOVZ:
                constants[word & 0x1F] = word >> 5 & 0xFFFF
            # A frame of over 4 KB has its size in a register.
            sign, size = _BY_REGISTER.get(word & ~(0x1F << 16)), constants.get(word >> 16 & 0x1F)
            if sign and size and self._is_recent(index, word >> 16 & 0x1F):
                step = Step(start, at + 4, Control.NEXT, (Effect("copy", _SP, _SP, sign * size),))
            elif word >> 26 == _BL:
                step = Step(start, at + 4, Control.CALL, (), (at + 4 * signed(word, 26),))
            elif word >> 26 & 7 == 0b101 and (jumps := list(INSTRUCTIONS.jumps_of(at, word))):
                condition = 0 if word >> 26 == _B else CONDITIONAL
                step = Step(start, at + 4, Control.JUMP, (), (jumps[0].number,), condition)
            elif meaning := _meaning(word):
                step = Step(start, at + 4, *meaning)
            else:
                continue
            yield step
            if step.is_final:
                return
            start = step.end
        yield Step(start, start + 4, Control.INVALID)

    def _is_recent(self, index: int, register: int) -> bool:
        """Whether nothing since the register's constant can have changed it."""
        while (word := self._words[index := index - 1]) & 0x1F != register:
            pass
        return word >> 21 == _MOVZ


@cache
def _meaning(word: int) -> tuple[Control, Effects] | None:
    decoded = _decoder().disasm_lite(word.to_bytes(4, "little"), 0)
    _, _, mnemonic, operands = next(decoded, (0, 0, "", ""))
    if mnemonic in ("", "udf"):
        # Capstone does not know every atomic or vector instruction.
        return None if word >> 25 & 0xF > 1 else (Control.INVALID, ())
    if mnemonic in ("brk", "hlt"):
        return Control.STOP, ()
    if mnemonic.startswith("blr"):
        return Control.CALL, ()
    if mnemonic.startswith(("ret", "br")) and not mnemonic.startswith("brk"):
        source = _WHOLE.get(operands.partition(",")[0] or "x30")
        return Control.EXIT, (Effect("copy", DESTINATION, source),)
    written = 0 if _WRITES_NO_OPERAND.match(mnemonic) else 1 + bool(_WRITES_TWO.match(mnemonic))
    if re.search(r"\[[xsf]", operands):
        is_plain = re.fullmatch("(ld|st)(u?r|p)", mnemonic) and operands.startswith(
            ("x", "fp", "lr")
        )
        effects = accesses(operands, written, 8 * bool(is_plain), _FOLLOWED)
    else:
        effects = arithmetic(mnemonic, operands, _WHOLE) or overwritten(
            operands, written, _FOLLOWED
        )
    return (Control.NEXT, effects) if effects else None


@cache
def _decoder() -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
