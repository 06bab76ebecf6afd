"""What one Thumb instruction does with the program counter.

The encodings are those of chapter A6 of the ARMv7-A Architecture Reference Manual.
"""

from __future__ import annotations

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from stapy.debuginfo.processors.load_store import signed

SP, LR, PC = 13, 14, 15
ALWAYS = 0xE


class Kind(Enum):
    """The classes of instruction that following or moving code must tell apart."""

    PLAIN = auto()
    JUMP = auto()
    JUMP_IF_ZERO = auto()
    """cbz and cbnz."""
    CALL = auto()
    CALL_OF_ARM = auto()
    CALL_BY_REGISTER = auto()
    RETURN = auto()
    COMPUTED = auto()
    """A jump to an address in a register or in memory."""
    ODD_RETURN = auto()
    """It may be a return, but neither pops nor goes to an unchanged lr."""
    TABLE = auto()
    """tbb and tbh."""
    LITERAL = auto()
    """A load of a constant from among the code."""
    ADDRESS = auto()
    """adr, and a move from pc."""
    ADD_PC = auto()
    IT = auto()
    SYSTEM_CALL = auto()
    TRAP = auto()
    LOAD_EXCLUSIVE = auto()
    END_EXCLUSIVE = auto()
    OTHER_USE_OF_PC = auto()


class Operation(NamedTuple):
    """An instruction, apart from where it is. The first halfword of a wide one is the high one."""

    kind: Kind
    distance: int = 0
    """From pc, as the instruction reads it, to what it refers to."""
    number: int = 0
    """The registers that a return pops; the size of a constant or of a table's entries; or the
    length of an IT block."""
    condition: int = ALWAYS
    aligns_pc: bool = False

    def target(self, address: int) -> int:
        return (address + 4 & ~3 if self.aligns_pc else address + 4) + self.distance


_PLAIN = Operation(Kind.PLAIN)


def is_wide(first_halfword: int) -> bool:
    return first_halfword >= 0xE800


def size_of(bits: int) -> int:
    return 4 if bits >> 16 else 2


def bits_at(code: bytes, offset: int = 0) -> int:
    """The instruction that starts at `offset`. Bytes past the end count as zeros."""
    first = int.from_bytes(code[offset : offset + 2], "little")
    if not is_wide(first):
        return first
    return first << 16 | int.from_bytes(code[offset + 2 : offset + 4], "little")


@lru_cache(1 << 17)
def decode(bits: int) -> Operation:
    return _wide(bits >> 16, bits & 0xFFFF) if bits >> 16 else _narrow(bits)


def _narrow(bits: int) -> Operation:
    low = bits & 0xFF
    match bits >> 8:
        case 0x44 | 0x45 | 0x46 | 0x47:
            return _with_high_registers(bits)
        case top if top >> 3 == 0x09:
            return Operation(Kind.LITERAL, 4 * low, 4, aligns_pc=True)
        case top if top >> 3 == 0x14:
            return Operation(Kind.ADDRESS, 4 * low, aligns_pc=True)
        case 0xB1 | 0xB3 | 0xB9 | 0xBB:
            return Operation(Kind.JUMP_IF_ZERO, (bits >> 3 & 0x40) | (bits >> 2 & 0x3E))
        case 0xBD:
            return Operation(Kind.RETURN, number=low | 1 << PC)
        case 0xBE | 0xDE:
            return Operation(Kind.TRAP)
        case 0xBF if bits & 0xF:
            return Operation(Kind.IT, number=5 - (bits & -bits).bit_length())
        case 0xDF:
            return Operation(Kind.SYSTEM_CALL)
        case top if top >> 4 == 0xD:
            return Operation(Kind.JUMP, 2 * signed(low, 8), condition=top & 0xF)
        case top if top >> 3 == 0x1C:
            return Operation(Kind.JUMP, 2 * signed(bits, 11))
    return _PLAIN


def high_destination(bits: int) -> int:
    """Of a narrow add, cmp or mov that can name any register."""
    return bits & 7 | bits >> 4 & 8


def _with_high_registers(bits: int) -> Operation:
    opcode, source, destination = bits >> 8 & 3, bits >> 3 & 0xF, high_destination(bits)
    is_add, is_move, is_exchange = opcode == 0, opcode == 2, opcode == 3
    if source == PC:
        if is_move and destination not in (SP, PC):
            return Operation(Kind.ADDRESS)
        is_usual = is_add and destination not in (SP, PC)
        return Operation(Kind.ADD_PC if is_usual else Kind.OTHER_USE_OF_PC)
    if is_exchange and bits & 0x80:
        return Operation(Kind.CALL_BY_REGISTER)
    if is_exchange or (is_move and destination == PC):
        return Operation(Kind.RETURN if source == LR else Kind.COMPUTED)
    return Operation(Kind.OTHER_USE_OF_PC) if destination == PC else _PLAIN


def _wide(first: int, second: int) -> Operation:
    if first >> 11 == 0x1E and second >> 15:
        return _branch_or_control(first, second)
    if first & 0xFE10 == 0xF810:
        return _load(first, second)
    if first & 0xFE00 == 0xE800:
        return _load_or_store_of_several(first, second)
    if first & 0xFBFF in (0xF20F, 0xF2AF):
        distance = (first & 0x400) << 1 | second >> 4 & 0x700 | second & 0xFF
        return Operation(Kind.ADDRESS, -distance if first & 0x80 else distance, aligns_pc=True)
    if first & 0xFF3F == 0xED1F and second & 0xE00 == 0xA00:
        return _literal(first, 4 * (second & 0xFF), 8 if second & 0x100 else 4)
    return Operation(Kind.OTHER_USE_OF_PC) if first & 0xFE0F == 0xEC0F else _PLAIN


def _literal(first: int, distance: int, size: int) -> Operation:
    return Operation(Kind.LITERAL, distance if first & 0x80 else -distance, size, aligns_pc=True)


def _branch_or_control(first: int, second: int) -> Operation:
    sign, j1, j2, low = first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, second & 0x7FF
    if form := second & 0x5000:
        high = sign << 12 | (1 ^ j1 ^ sign) << 11 | (1 ^ j2 ^ sign) << 10 | first & 0x3FF
        kind = {0x1000: Kind.JUMP, 0x4000: Kind.CALL_OF_ARM, 0x5000: Kind.CALL}[form]
        return Operation(kind, 2 * signed(high << 11 | low, 24), aligns_pc=form == 0x4000)
    if (condition := first >> 6 & 0xF) < ALWAYS:
        high = sign << 8 | j2 << 7 | j1 << 6 | first & 0x3F
        return Operation(Kind.JUMP, 2 * signed(high << 11 | low, 20), condition=condition)
    if first >> 8 == 0xF7:
        return Operation(Kind.TRAP)
    if (first, second) == (0xF3BF, 0x8F2F):
        return Operation(Kind.END_EXCLUSIVE)
    return Operation(Kind.OTHER_USE_OF_PC) if first >> 5 == 0xF3C0 >> 5 else _PLAIN


def _load(first: int, second: int) -> Operation:
    base, result, size = first & 0xF, second >> 12, 1 << (first >> 5 & 3)
    if size == 8:
        return Operation(Kind.TRAP)
    if result == PC and size < 4:
        return _PLAIN  # It only preloads a cache.
    if base == PC:
        is_usual = result not in (SP, PC)
        return (
            _literal(first, second & 0xFFF, size) if is_usual else Operation(Kind.OTHER_USE_OF_PC)
        )
    if result != PC:
        return _PLAIN
    if (first, second) == (0xF85D, 0xFB04):
        return Operation(Kind.RETURN, number=1 << PC)
    return Operation(Kind.ODD_RETURN if base == SP else Kind.COMPUTED)


def _load_or_store_of_several(first: int, second: int) -> Operation:
    is_load, base = first & 0x10, first & 0xF
    if not first & 0x40:
        if not (is_load and second >> PC):
            return _PLAIN
        is_pop = first == 0xE8BD and not second >> SP & 3
        return Operation(Kind.RETURN, number=second) if is_pop else Operation(Kind.ODD_RETURN)
    if first & 0xFFF0 == 0xE8D0 and second & 0xFFE0 == 0xF000:
        size = 2 if second & 0x10 else 1
        return Operation(Kind.TABLE, number=size) if base == PC else Operation(Kind.OTHER_USE_OF_PC)
    if first & 0xFFE0 == 0xE840 or (first & 0xFFE0 == 0xE8C0 and second & 0x40):
        return Operation(Kind.LOAD_EXCLUSIVE if is_load else Kind.END_EXCLUSIVE)
    if first & 0xFF7F == 0xE95F:
        return _literal(first, 4 * (second & 0xFF), 8)
    return Operation(Kind.OTHER_USE_OF_PC) if base == PC else _PLAIN
