"""The ARM-state code of ARMv7. `thumb.py` has its other instruction set."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from stapy.debuginfo.model.expressions import Arithmetic, Constant, Register, ValueExpr
from stapy.debuginfo.model.locations import InRegister, Piece, Pieces, Place, bits
from stapy.debuginfo.processors.arm_conditions import Flow
from stapy.debuginfo.processors.instructions import (
    Branch,
    CallInstruction,
    FunctionCode,
    StandIn,
    Stubs,
    Transfer,
    UndecodableError,
)
from stapy.debuginfo.processors.load_store import (
    LoadStoreSyntax,
    Obstacles,
    WordInstructions,
    fits,
    signed,
    words_of,
)
from stapy.debuginfo.processors.operand_syntax import unknown_form
from stapy.debuginfo.processors.unwind_rules import Registers

# Each is a mask and a value. They leave out the condition.
_TO_LR = ((0x0FFFFFFF, 0x012FFF1E), (0x0FFFFFFF, 0x01A0F00E))
# With pc, and with neither lr nor the result's registers.
_POP = (0x0FFFC003, 0x08BD8000)
_POP_ONE = (0x0FFFFFFF, 0x049DF004)
# ldr pc, [Rn, Rm, lsl #2]; add pc, Rn, Rm with any shift.
_SWITCHES = ((0x0FF0FFF0, 0x0790F100), (0x0FF0F010, 0x0080F000))
# add pc, pc, Rm, lsl #2, which a row of jumps follows.
_INTO_JUMPS = (0x0FFFFFF0, 0x008FF100)
# bx; ldm with pc; ldr pc; and mov, add or sub into pc.
_COMPUTED = (
    (0x0FFFFFF0, 0x012FFF10),
    (0x0E108000, 0x08108000),
    (0x0E10F000, 0x0410F000),
    (0x0E10F010, 0x0610F000),
    *((0x0DE0F000, operation << 21 | 0xF000) for operation in (0xD, 0x4, 0x2)),
)
_BL, _BLX_REGISTER = (0x0F000000, 0x0B000000), (0x0FFFFFF0, 0x012FFF30)
_B_OR_BL, _UDF = (0x0E000000, 0x0A000000), (0x0FF000F0, 0x07F000F0)
_ALWAYS, _UNCONDITIONAL, _PC = 0xE, 0xF, 15

# ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]. The distance to the slot follows.
_LONG_STUB = [0xE59FC004, 0xE08CC00F, 0xE59CF000]
_ADD_IP_PC, _ADD_IP_IP, _LDR_PC_IP = 0xE28FC, 0xE28CC, 0xE5BCF

# sigreturn and rt_sigreturn, in ARM code and in two kinds of Thumb code.
_SIGNAL_RETURNS = {
    bytes.fromhex(code.format(number)): offset
    for code in ("{}70a0e3 000000ef", "{}27 00df", "4ff0{}07 00df")
    for number, offset in (("77", 32), ("ad", 160))
}

_FRAME_RECORDS = ((11, 0, 1), (11, -1, 0), (11, -3, -1), (7, 0, 1))
_CALLS = (rb"[\xeb\xfa\xfb]|[\x30-\x3f]\xff\x2f\xe1", rb"[\xf0-\xf7].[\xc0-\xff]|[\x80-\xf8]\x47")

# After arch/arm/probes/decode-arm.c and uprobes/actions-arm.c.
_OBSTACLES: Obstacles = (
    # pld, pli and blx are all that it takes of the unconditional instructions.
    (0xFE300000, 0xF4100000, None),
    (0xFE300010, 0xF6100000, None),
    (0xFE000000, 0xFA000000, None),
    (0xF0000000, 0xF0000000, "a barrier or a vector instruction"),
    (0x0F000000, 0x0F000000, "a system call"),
    (0x0C000000, 0x0C000000, "a floating-point or coprocessor instruction"),
    (0x0F0000F0, 0x01000090, "an exclusive load or store"),
    (0x0FF000F0, 0x07F000F0, "a trap"),
    (0x0FF000F0, 0x01200070, "a trap"),
    (0x0FD0F0F0, 0x0710F010, "a division"),
    (0x0FB000F0, 0x01200000, "a write to a system register"),
    (0x0FFF00FC, 0x03200000, None),
    (0x0FB00000, 0x03200000, "a hint, or a write to a system register"),
    (0x0E00C000, 0x0800C000, "a load or store of both lr and pc"),
    (0x0E0F0000, 0x080F0000, "a load or store of several registers at pc"),
)


class _Syntax(LoadStoreSyntax):
    def register(self, name: str) -> ValueExpr | None:
        aliases = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12", "r13": "sp", "r14": "lr"}
        name = aliases.get(name, name)
        return Register(name) if re.fullmatch(r"r(\d|1[0-2])|sp|lr", name) else None

    def in_register(self, register: ValueExpr, size: int) -> Place:
        assert isinstance(register, Register)
        names = [register.name]
        if size == 8:
            # The operand names only the first of a pair.
            if not re.fullmatch(r"r(\d|1[01])", register.name):
                raise unknown_form()
            names.append(f"r{int(register.name[1:]) + 1}")
        return Pieces(tuple(Piece(InRegister(name, 32), 32) for name in names))

    def indexed(self, base: ValueExpr, index: str, shift: str) -> ValueExpr:
        how = re.fullmatch(r"(?:([la]s[lr]) #?([12]?\d|3[01]))?", shift)
        if not how:
            raise unknown_form()
        value = bits(self.required_register(index.lstrip("+-")), 0, 32, how[1] == "asr")
        amount = Constant(int(how[2] or 0))
        value = Arithmetic("<<" if how[1] in ("lsl", "asl") else ">>", value, amount)
        return bits(Arithmetic("-" if index.startswith("-") else "+", base, value), 0, 32, False)


class _Instructions(WordInstructions):
    # nop; mov r0, r0.
    nop = rb"\x00\xf0\x20\xe3|\x00\x00\xa0\xe1"
    padding = rb"(?:%s)*" % nop
    operand_syntax = _Syntax
    unwinding = Registers(13, 14, (11, 7), 15, _SIGNAL_RETURNS, _FRAME_RECORDS, _CALLS)
    knows_switches = True
    jumps = ((0x0F000000, 0x0A000000, 0, 24),)
    read_ahead = 8
    final = tuple(
        (mask | 0xF << 28, value | _ALWAYS << 28)
        for mask, value in (*_COMPUTED, _B_OR_BL, _BLX_REGISTER, _UDF)
    )
    obstacles = _OBSTACLES
    # VFP arithmetic; vldr; vmov from one core register, and from two; NEON arithmetic.
    unseen = (
        (0xFF000E10, 0xEE000A00),
        (0xFF300E00, 0xED100A00),
        (0xFFF00F10, 0xEE000A10),
        (0xFFF00E00, 0xEC400A00),
        (0xFE000000, 0xF2000000),
    )

    def is_conditional(self, word: int) -> bool:
        return word >> 28 < _ALWAYS

    def words(self, body: FunctionCode) -> list[tuple[int, int]]:
        words = super().words(body)
        # Constants lie among the code, and a breakpoint on one would change it.
        if not body.symbols.has_mapping_symbols and any(_may_address_constant(w) for _, w in words):
            raise UndecodableError
        return words

    def direct_branches(self, code: bytes, address: int) -> Iterator[Branch]:
        for index, word in enumerate(words_of(code)):
            if word >> 25 & 7 == 0b101 and word >> 28 != _UNCONDITIONAL:
                start = address + 4 * index
                yield Branch(start, start + 4, start + 8 + 4 * signed(word, 24), fits(word, _BL))

    def stubs(self, code: bytes, address: int) -> Stubs:
        words = [*words_of(code), 0]
        for index, word in enumerate(words):
            here = address + 4 * index
            if words[index : index + 3] == _LONG_STUB:
                yield here, (here + 12 + words[index + 3]) % (1 << 32)
            elif word >> 12 == _ADD_IP_PC:
                slot, last = here + 8 + _immediate(word), index + 1
                while words[last] >> 12 == _ADD_IP_IP:
                    slot, last = slot + _immediate(words[last]), last + 1
                if words[last] >> 12 == _LDR_PC_IP:
                    yield here, (slot + (words[last] & 0xFFF)) % (1 << 32)

    def transfers(self, body: FunctionCode) -> Iterator[Transfer]:
        words = self.words(body)
        yield from self._transfers(words)
        yield from self.onward(body, words)

    def _transfers(self, words: Iterable[tuple[int, int]]) -> Iterator[Transfer]:
        for at, word in words:
            if word >> 28 == _UNCONDITIONAL:
                continue
            yield from self.jumps_of(at, word)
            if fits(word, *_TO_LR):
                yield Transfer(at, "return")
            elif fits(word, _POP):
                yield Transfer(at, "return", word & 0xFFFF)
            elif fits(word, _POP_ONE):
                yield Transfer(at, "return", 1 << _PC)
            elif fits(word, *_COMPUTED) and not fits(word, *_SWITCHES):
                yield Transfer(at, "computed")

    def calls(self, body: FunctionCode) -> Iterator[CallInstruction]:
        for at, word in self.words(body):
            if fits(word, _BLX_REGISTER):
                yield CallInstruction(at + 4, None)
            elif fits(word, _BL) and word >> 28 != _UNCONDITIONAL:
                yield CallInstruction(at + 4, at + 8 + 4 * signed(word, 24))

    def is_taken_if_probed(self, jump: bytes) -> bool:
        # The kernel runs no handler if the condition fails.
        return True

    def is_skippable(self, body: FunctionCode, address: int) -> bool:
        return any(map(self.is_conditional, words_of(body.file.code(address, 4))))

    def stand_ins(
        self,
        body: FunctionCode,
        address: int,
        can_probe: Callable[[int], bool],
        patched: list[Transfer],
    ) -> list[StandIn]:
        # Without mapping symbols, a constant is taken for code. But none is ever run into.
        words = dict(super().words(body))
        if address not in words:
            return []
        switches = [at for at, word in words.items() if fits(word, *_SWITCHES)]
        transfers = [
            *self._transfers(words.items()),
            *(Transfer(at, "computed") for at in switches),
        ]
        # A table of addresses lies among the code. One of distances could lead anywhere.
        entrances = {body.address, *words_of(body.code)}
        if any(
            fits(words[at], _SWITCHES[1]) and not fits(words[at], _INTO_JUMPS) for at in switches
        ):
            entrances.update(at for at, word in words.items() if not self.is_conditional(word))
        entrances.update(at for each in patched for at in (each.address + 4, each.number))
        return Flow(words, transfers, entrances, can_probe).stand_ins(address)


def _immediate(word: int) -> int:
    byte, rotation = word & 0xFF, 2 * (word >> 8 & 0xF)
    return (byte >> rotation | byte << 32 - rotation) % (1 << 32)


def _may_address_constant(word: int) -> bool:
    is_branch, is_through_register = word >> 25 & 7 == 0b101, word >> 8 & 0xFFFFF == 0x12FFF
    return word >> 16 & 0xF == _PC and not is_branch and not is_through_register


INSTRUCTIONS = _Instructions()
