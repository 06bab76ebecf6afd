"""The steps of 32-bit ARM code, in both its instruction sets."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

from stapy.debuginfo.processors.instructions import FunctionCode
from stapy.debuginfo.processors.load_store import signed
from stapy.debuginfo.processors.steps import (
    CONDITIONAL,
    DESTINATION,
    Control,
    Effect,
    Effects,
    Step,
    StepDecoder,
)
from stapy.debuginfo.processors.thumb_encoding import ALWAYS, Kind, Operation, decode, is_wide
from stapy.debuginfo.processors.thumb_flow import read_run
from stapy.debuginfo.processors.transfer_effects import (
    accesses,
    arithmetic,
    overwritten,
    words_moved,
)

_SP = 13
# A linker starts its veneers from Thumb to ARM code with this.
_BX_PC = 0x4778
_FOLLOWED = {"r7": 7, "fp": 11, "ip": 12, "sp": _SP, "lr": 14, "pc": DESTINATION}
_NUMBERS = frozenset(_FOLLOWED.values())
_MENTIONS_FOLLOWED = re.compile("|".join(_FOLLOWED))
_WRITES_NO_OPERAND = re.compile(r"st[rl][bhd]?t?$|cm[pn]|tst|teq|pl[di]|mcr|msr|vst|vmsr")
_WRITES_TWO = re.compile(r"ld\w*d$|[us]mull|[us]ml[as]l|umaal|mrrc|vmov")
_LIST = re.compile(r"(?:(\w+)(!?), )?\{(.*)\}")
_CONTROL = {
    **dict.fromkeys((Kind.JUMP, Kind.JUMP_IF_ZERO, Kind.TABLE), Control.JUMP),
    **dict.fromkeys((Kind.CALL, Kind.CALL_OF_ARM, Kind.CALL_BY_REGISTER), Control.CALL),
    **dict.fromkeys((Kind.RETURN, Kind.COMPUTED, Kind.ODD_RETURN), Control.EXIT),
    Kind.TRAP: Control.STOP,
    Kind.OTHER_USE_OF_PC: Control.INVALID,
}
_NOTED = (Kind.LITERAL, Kind.ADDRESS, Kind.IT)
_ARM_CODE = re.compile(rb"(?s)(?:...[\xe1-\xeb\xf2-\xf5]){3}")

_Meaning = tuple[Control, Effects, Operation]


class Steps(StepDecoder):
    """An address with bit 0 set is that of Thumb code."""

    scratch = (12,)
    alignment = 2

    def __init__(self, section: FunctionCode) -> None:
        super().__init__(section)
        self._halfwords = struct.unpack_from(f"<{len(section.code) // 2}H", section.code)
        self._meanings: dict[int, _Meaning | None] = {}

    def entries(self, address: int) -> tuple[int, ...]:
        if address % 4:
            return (address + 1,)
        is_arm = _ARM_CODE.match(self.section.code, address - self.section.address)
        return (address, address + 1) if is_arm else (address + 1, address)

    def steps(self, address: int) -> Iterator[Step]:
        return self._thumb_steps(address) if address & 1 else self._arm_steps(address)

    def _thumb_steps(self, first: int) -> Iterator[Step]:
        halfwords, meanings, base = self._halfwords, self._meanings, self.section.address + 1
        start, index, last = first, (first - base) // 2, len(halfwords) - 1
        block, left = 0, 0
        since_address: list[Step] = []
        while index <= last:
            at, bits = index, halfwords[index]
            index += 1
            if is_wide(bits) and at < last:
                bits = bits << 16 | halfwords[index]
                index += 1
            condition, left = (block, left - 1) if left else (0, 0)
            if bits not in meanings:
                meanings[bits] = _thumb_meaning(bits)
            if not (meaning := meanings[bits]):
                continue
            control, effects, operation = meaning
            kind, address, end = operation.kind, base + 2 * at - 1, base + 2 * index
            step = Step(start, end, control, effects, (), condition)
            if kind is Kind.IT:
                block, left = end, operation.number
                continue
            if kind is Kind.LITERAL:
                place = operation.target(address)
                step = step._replace(data=(range(place, place + operation.number),))
            elif bits == _BX_PC:
                step = Step(start, end, Control.JUMP, (), (address + 4,))
            elif kind in (Kind.JUMP, Kind.JUMP_IF_ZERO, Kind.CALL, Kind.CALL_OF_ARM):
                if kind is Kind.JUMP_IF_ZERO or operation.condition != ALWAYS:
                    condition = CONDITIONAL
                target = operation.target(address) | (kind is not Kind.CALL_OF_ARM)
                step = Step(start, end, control, (), (target,), condition)
            if since_address or kind in (Kind.ADDRESS, Kind.TABLE):
                since_address.append(step)
            else:
                yield step
            if step.is_final:
                yield from self._with_tables(since_address, first - 1) if since_address else ()
                return
            start = end
        yield from since_address
        yield Step(start, start + 2, Control.INVALID)

    def _with_tables(self, steps: list[Step], first: int) -> list[Step]:
        """The data go with the step that takes their address, which may itself be a constant."""
        cases, data = read_run(self.section, range(first, steps[-1].end - 1))
        steps[0] = steps[0]._replace(data=tuple(range(each, each + 2) for each in data))
        if cases:
            targets = tuple(each + 1 for each in cases)
            steps[-1] = steps[-1]._replace(control=Control.JUMP, effects=(), targets=targets)
        return steps

    def _arm_steps(self, start: int) -> Iterator[Step]:
        halfwords, base = self._halfwords, self.section.address
        for index in range((start - base) // 2, len(halfwords) - 1, 2):
            word, at = halfwords[index] | halfwords[index + 1] << 16, base + 2 * index
            if step := _arm_step(start, at, word):
                yield step
                if step.is_final:
                    return
                start = step.end
        yield Step(start, start + 4, Control.INVALID)


def _arm_step(start: int, at: int, word: int) -> Step | None:
    condition = (word >> 28) + 1 if word >> 28 < ALWAYS else 0
    if word >> 25 & 7 == 0b101:
        target = at + 8 + 4 * signed(word, 24)
        if word >> 28 > ALWAYS:
            return Step(start, at + 4, Control.CALL, (), (target + (word >> 23 & 2) + 1,))
        control = Control.CALL if word >> 24 & 1 else Control.JUMP
        return Step(start, at + 4, control, (), (target,), condition)
    control, effects = _arm_meaning(word & ~(0xF << 28) | ALWAYS << 28 if condition else word)
    data: tuple[range, ...] = ()
    if word & 0x0F7F0000 == 0x051F0000:
        place = at + 8 + (word & 0xFFF) * (1 if word >> 23 & 1 else -1)
        data = (range(place, place + 4),)
    if control is Control.NEXT and not effects and not data:
        return None
    return Step(start, at + 4, control, effects, (), condition, data)


@cache
def _arm_meaning(word: int) -> tuple[Control, Effects]:
    mnemonic, operands = _disassembled(word.to_bytes(4, "little"), is_thumb=False)
    simple = {"": Control.INVALID, "blx": Control.CALL}
    if control := Control.STOP if mnemonic in ("udf", "bkpt", "trap") else simple.get(mnemonic):
        return control, ()
    effects = _effects(mnemonic, operands)
    leaves = any(x.register == DESTINATION and x.kind != "store" for x in effects)
    return Control.EXIT if leaves else Control.NEXT, effects


def _thumb_meaning(bits: int) -> _Meaning | None:
    """None for an instruction that does not matter."""
    operation = decode(bits)
    control = _CONTROL.get(operation.kind, Control.NEXT)
    if control not in (Control.NEXT, Control.EXIT) or operation.kind is Kind.IT:
        return control, (), operation
    if operation.kind is Kind.PLAIN and not _may_name_followed(bits):
        return None
    code = struct.pack("<2H", *divmod(bits, 1 << 16)) if bits >> 16 else struct.pack("<H", bits)
    mnemonic, operands = _disassembled(code, is_thumb=True)
    if not mnemonic:
        return Control.INVALID, (), operation
    effects = _effects(mnemonic, operands)
    matters = effects or control is Control.EXIT or operation.kind in _NOTED
    return (control, effects, operation) if matters else None


def _may_name_followed(bits: int) -> bool:
    """Whether it may write or store one. Most instructions do neither, and need no capstone."""
    if not bits >> 16:
        return bits & 7 == 7 or bits >> 8 & 7 == 7 or bits >> 12 in (0x4, 0xB, 0xC)
    if bits >> 25 == 0b1110100:  # Several registers.
        return True
    # Arithmetic writes only one field. A load or a store may also move its base.
    fields = (8,) if bits >> 27 == 0b11110 else (8, 12, 16)
    return any(bits >> shift & 0xF in _NUMBERS for shift in fields)


def _effects(mnemonic: str, operands: str) -> Effects:
    if mnemonic == "bx":
        return (Effect("copy", DESTINATION, _FOLLOWED.get(operands)),)
    if re.match("v?(push|pop|ldm|stm)", mnemonic) and (listed := _LIST.match(operands)):
        return _several(mnemonic, listed[1] or "sp", bool(listed[2] or not listed[1]), listed[3])
    if not _MENTIONS_FOLLOWED.search(operands):
        return ()
    written = 0 if _WRITES_NO_OPERAND.match(mnemonic) else 1 + bool(_WRITES_TWO.match(mnemonic))
    if "[" in operands and not mnemonic.startswith("vmov"):
        size = 4 if mnemonic in ("ldr", "ldrd", "str", "strd") else 0
        return accesses(operands, written, size, _FOLLOWED)
    return arithmetic(mnemonic, operands, _FOLLOWED) or overwritten(operands, written, _FOLLOWED)


def _several(mnemonic: str, base_name: str, moves_base: bool, listed: str) -> Effects:
    names, base = listed.split(", "), _FOLLOWED.get(base_name)
    size = len(names) * (8 if listed.startswith("d") else 4)
    goes_down = mnemonic.endswith(("push", "db", "da"))
    offset = -size * goes_down + 4 * mnemonic.endswith(("ib", "da"))
    is_load = "pop" in mnemonic or "ldm" in mnemonic
    effects = words_moved([_FOLLOWED.get(x) for x in names], base, offset, 4, is_load=is_load)
    if moves_base and base is not None:
        effects += (Effect("copy", base, base, -size if goes_down else size),)
    return effects


def _disassembled(code: bytes, *, is_thumb: bool) -> tuple[str, str]:
    """The mnemonic is empty if there is no such instruction."""
    for _, _, mnemonic, operands in _decoder(is_thumb).disasm_lite(code, 0, 1):
        return mnemonic.removesuffix(".w"), operands
    return "", ""


@cache
def _decoder(is_thumb: bool) -> Any:
    import capstone

    mode = capstone.CS_MODE_THUMB if is_thumb else capstone.CS_MODE_ARM
    return capstone.Cs(capstone.CS_ARCH_ARM, mode | capstone.CS_MODE_V8)
