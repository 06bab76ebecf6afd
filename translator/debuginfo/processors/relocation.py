"""Makes one instruction of a 32-bit ARM program do the same from another address.

The result runs in the instruction's own state, Thumb or ARM, changes no flag that it would not,
and then goes on where the instruction would have. A call leaves its true return address in lr.
"""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import NamedTuple

from stapy.debuginfo.processors.load_store import fits, signed
from stapy.debuginfo.processors.thumb_encoding import (
    ALWAYS,
    LR,
    PC,
    SP,
    Kind,
    bits_at,
    decode,
    high_destination,
    size_of,
)


class Relocated(NamedTuple):
    """An instruction, and the code that stands in for it. It does not depend on the address."""

    original: bytes
    is_thumb: bool
    condition: int
    """That which the instruction itself encodes."""
    code: bytes
    """It must start at a multiple of 4, and its length is one."""
    words: tuple[int, ...]
    """These follow the code, each added to the address that the instruction has at run time."""


class UnmovableError(Exception):
    """Its message says what the instruction is, as in "a system call"."""


class _Load(NamedTuple):
    """Loads a register with the address that lies some distance from the instruction."""

    register: int
    distance: int


_Steps = list[int | _Load]

_SYSTEM_CALL, _TRAP = "a system call", "a trap"
_EXCLUSIVE, _READS_PC = "an exclusive load or store", "an unusual use of pc"
_TO_ARM_STATE = 0x4778
"""bx pc, with which a linker's veneer starts."""
_UNMOVABLE = {
    Kind.SYSTEM_CALL: _SYSTEM_CALL,
    Kind.TRAP: _TRAP,
    Kind.LOAD_EXCLUSIVE: _EXCLUSIVE,
    Kind.END_EXCLUSIVE: _EXCLUSIVE,
    Kind.TABLE: "a jump through a table",
    Kind.OTHER_USE_OF_PC: _READS_PC,
}


def relocated(code: bytes, address: int, *, is_thumb: bool) -> Relocated:
    """Relocates the first instruction of `code`. Raises `UnmovableError`.

    One in an IT block must be the last there, and its condition must be known to hold. An `it`
    has no code: whoever moves it must start its block in place.
    """
    if address % (2 if is_thumb else 4):
        raise UnmovableError("an address at which no instruction can start")
    if is_thumb:
        return _thumb(bits_at(code), address % 4)
    return _arm(int.from_bytes(code[:4], "little"))


@lru_cache(1 << 14)
def _thumb(bits: int, misalignment: int) -> Relocated:
    operation = decode(bits)
    if operation.kind in _UNMOVABLE and bits != _TO_ARM_STATE:
        raise UnmovableError(_UNMOVABLE[operation.kind])
    steps = _thumb_steps(bits, operation.target(misalignment) - misalignment)
    sizes = [4 if isinstance(each, _Load) else size_of(each) for each in steps]
    pool, code = sum(sizes) + 3 & ~3, b""
    words: list[int] = []
    for step in steps:
        if isinstance(step, _Load):
            offset = pool + 4 * len(words) - (len(code) + 4 & ~3)
            words.append(step.distance)
            step = 0xF8DF0000 | step.register << 12 | offset
        code += _thumb_bytes(step)
    code = code.ljust(pool, b"\0")
    return Relocated(_thumb_bytes(bits), True, operation.condition, code, tuple(words))


def _thumb_bytes(bits: int) -> bytes:
    return struct.pack("<HH", bits >> 16, bits & 0xFFFF) if bits >> 16 else struct.pack("<H", bits)


def _thumb_steps(bits: int, distance: int) -> _Steps:
    kind, _, _, condition, _ = decode(bits)
    onward, link = _Load(PC, size_of(bits) + 1), _Load(LR, size_of(bits) + 1)
    taken = _Load(PC, distance + (kind is not Kind.CALL_OF_ARM))
    match kind:
        case Kind.OTHER_USE_OF_PC:
            return [_Load(PC, distance)]
        case Kind.IT:
            return []
        case Kind.JUMP:
            return [taken] if condition == ALWAYS else [0xD001 | condition << 8, onward, taken]
        case Kind.JUMP_IF_ZERO:
            return [bits & 0xFD07 | 1 << 3, onward, taken]
        case Kind.CALL | Kind.CALL_OF_ARM:
            return [link, taken]
        case Kind.CALL_BY_REGISTER if bits >> 3 & 0xF == LR:
            return [0xB500, link, 0xBD00]  # push {lr}; pop {pc}
        case Kind.CALL_BY_REGISTER:
            return [link, bits & ~0x80]
        case Kind.LITERAL:
            return [*_thumb_literal(bits, distance), onward]
        case Kind.ADDRESS if bits >> 8 == 0x46:
            return [_Load(high_destination(bits), distance), onward]
        case Kind.ADDRESS:
            return [_Load(bits >> 8 & (0xF if bits >> 16 else 7), distance), onward]
        case Kind.ADD_PC:
            scratch = int(high_destination(bits) == 0)
            return [*_thumb_through(scratch, distance, bits & ~0x78 | scratch << 3), onward]
    return [bits, onward]


def _thumb_literal(bits: int, distance: int) -> _Steps:
    """The constant is read where it is, since the loader may have changed it."""
    if size_of(bits) == 2:
        bits = 0xF8DF0000 | (bits >> 8 & 7) << 12
    if bits >> 24 == 0xED:
        return _thumb_through(0, distance, bits & 0xFF70FF00 | 0x00800000)
    is_pair = bits >> 24 == 0xE9
    base = bits >> (8 if is_pair else 12) & 0xF
    kept = 0xFF70FF00 if is_pair else 0xFF70F000
    return [_Load(base, distance), bits & kept | 0x00800000 | base << 16]


def _thumb_through(scratch: int, distance: int, user: int) -> _Steps:
    return [0xB400 | 1 << scratch, _Load(scratch, distance), user, 0xBC00 | 1 << scratch]


# Each is a mask and a value, without the condition.
ARM_EXCLUSIVE = (0x0F8002F0, 0x01800290)
_ARM_UNMOVABLE = {
    (0x0F000000, 0x0F000000): _SYSTEM_CALL,
    (0x0FF000F0, 0x07F000F0): _TRAP,
    (0x0FF000F0, 0x01200070): _TRAP,
    ARM_EXCLUSIVE: _EXCLUSIVE,
    (0x0E108000, 0x08008000): _READS_PC,
    (0x0E0F0000, 0x080F0000): _READS_PC,
    (0x0FFFFFDF, 0x012FFF1F): _READS_PC,
}
_BRANCH, _CALL_BY_REGISTER = (0x0E000000, 0x0A000000), (0x0FFFFFF0, 0x012FFF30)
_RN, _RD, _RM = 16, 12, 0
# Where each class names registers that may be pc. The first row that fits decides.
_ARM_OPERANDS = (
    ((0x0E0000F0, 0x00000090), ()),  # multiplications
    ((0x0E400090, 0x00400090), (_RN, _RD)),  # halfwords and pairs
    ((0x0E400090, 0x00000090), (_RN, _RD, _RM)),
    ((0x0D900000, 0x01000000), ()),  # bx, movw, hints and the like
    ((0x0E000000, 0x02000000), (_RN, _RD)),  # arithmetic
    ((0x0E000000, 0x00000000), (_RN, _RD, _RM)),
    ((0x0E000000, 0x04000000), (_RN, _RD)),  # words and bytes
    ((0x0E000010, 0x06000000), (_RN, _RD, _RM)),
    ((0x0E000000, 0x0C000000), (_RN,)),  # floating point
)
_STORE = (0x0C100000, 0x04000000)
_PUSH, _POP = 0xE52D0004, 0xE49D0004


@lru_cache(1 << 14)
def _arm(word: int) -> Relocated:
    condition, steps = min(word >> 28, ALWAYS), _arm_steps(word)
    if steps != [word] and condition != ALWAYS:
        steps.insert(0, (condition ^ 1) << 28 | 0x0A000000 | len(steps) - 1)
    steps.append(_Load(PC, 4))
    code: list[int] = []
    words: list[int] = []
    for index, step in enumerate(steps):
        if isinstance(step, _Load):
            offset = 4 * (len(steps) + len(words) - index) - 8
            words.append(step.distance)
            step = 0xE51F0000 | (offset >= 0) << 23 | step.register << 12 | abs(offset)
        code.append(step)
    original, packed = struct.pack("<I", word), struct.pack(f"<{len(code)}I", *code)
    return Relocated(original, False, condition, packed, tuple(words))


def _arm_steps(word: int) -> _Steps:
    link, distance = _Load(LR, 4), 8 + 4 * signed(word, 24)
    if word >> 28 > ALWAYS:
        is_call_of_thumb = fits(word, _BRANCH)
        return [link, _Load(PC, distance + (word >> 23 & 2) + 1)] if is_call_of_thumb else [word]
    for form, what in _ARM_UNMOVABLE.items():
        if fits(word, form):
            raise UnmovableError(what)
    if fits(word, _BRANCH):
        return [link, _Load(PC, distance)] if word >> 24 & 1 else [_Load(PC, distance)]
    if fits(word, _CALL_BY_REGISTER):
        return (
            [_PUSH | LR << 12, link, _POP | PC << 12] if word & 0xF == LR else [link, word ^ 0x20]
        )
    places = next((places for form, places in _ARM_OPERANDS if fits(word, form)), ())
    operands = {place: word >> place & 0xF for place in places}
    readers = [place for place in places if operands[place] == PC and place != _RD]
    if not readers and not (operands.get(_RD) == PC and fits(word, _STORE)):
        return [word]
    if operands.get(_RD) == PC or SP in operands.values():
        raise UnmovableError(_READS_PC)
    named = {word >> place & 0xF for place in (16, 12, 8, 0)} | {word >> _RD & 0xF | 1}
    scratch = min(set(range(SP)) - named)
    for place in readers:
        word ^= (PC ^ scratch) << place
    return [_PUSH | scratch << 12, _Load(scratch, 8), word, _POP | scratch << 12]
