"""The machine code of arm64."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from stapy.debuginfo.model.expressions import Arithmetic, Constant, Register, ValueExpr
from stapy.debuginfo.model.locations import Computed, InRegister, Place, bits
from stapy.debuginfo.processors.instructions import (
    Branch,
    CallInstruction,
    FunctionCode,
    SlotTransfer,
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
from stapy.debuginfo.processors.operand_syntax import sum_of, unknown_form
from stapy.debuginfo.processors.unwind_rules import Registers

_Known = dict[int, tuple[bool, int]]
"""For a register: whether it was loaded from an address or holds a page's, and that address."""

_RETURN, _BTI_C = 0xD65F03C0, 0xD503245F
_KEPT_BY_CALLS = range(19, 30)
# Each is a mask and a value.
_B, _BL, _BLR = (0xFC000000, 0x14000000), (0xFC000000, 0x94000000), (0xFEFF0000, 0xD63F0000)
# br, ret and their authenticating forms, but not blr.
_COMPUTED = (0xFE200000, 0xD6000000)
_RETURN_THROUGH_ANY = (0xFFFFFC1F, 0xD65F0000)
_THROUGH_REGISTER = (0xFFDFFC1F, 0xD61F0000)
_ADRP, _LOAD, _MOVE = (0x9F000000, 0x90000000), (0xFFC00000, 0xF9400000), (0xFFE0FFE0, 0xAA0003E0)
_STORES, _LOAD_PAIR = (0x0AC00000, 0x08000000), (0x3E400000, 0x28400000)
_BRANCHES, _LITERAL = (0x1C000000, 0x14000000), (0x3B000000, 0x18000000)
# With an extended register, and with a shifted one.
_ADD_TIMES_FOUR = ((0xFFE01C00, 0x8B200800), (0xFFE0FC00, 0x8B000800))
_TRAP, _UDF = (0xFF000000, 0xD4000000), (0xFFFF0000, 0)

# After arch/arm64/kernel/probes/decode-insn.c.
_OBSTACLES: Obstacles = (
    # nop, xpaclri, the signing hints and bti.
    *(
        (0xFFFFFFFF, 0xD503201F | hint << 5, None)
        for hint in (0, 7, 8, 10, 24, 25, 26, 27, 32, 34, 36, 38)
    ),
    (0xFFFFF01F, 0xD503201F, "a wait, yield or authentication hint"),
    (*_LITERAL, "a PC-relative literal load"),
    (0x3F800000, 0x08000000, "an exclusive load or store"),
    (*_TRAP, "a system call or a trap"),
    (0xFFF8F01F, 0xD500401F, "a write to a system register"),
    (0xFFF00000, 0xD5100000, "a write to a system register"),
    (0xFFFFFFE0, 0xD53B4220, "a read of the interrupt mask"),
    (0xFE000800, 0xD6000800, "a branch that authenticates its target"),
    (0x3B200C00, 0x19000400, "a memory copy or fill"),
)


class _Syntax(LoadStoreSyntax):
    def register(self, name: str) -> ValueExpr | None:
        if name in ("xzr", "wzr"):
            return Constant(0)
        name = {"fp": "x29", "lr": "x30", "wsp": "sp"}.get(name, name)
        if re.fullmatch(r"[xw]([12]?\d|30)", name):
            return Register(f"x{name[1:]}")
        return Register(name) if name == "sp" else None

    def in_register(self, register: ValueExpr, size: int) -> Place:
        if isinstance(register, Register):
            return InRegister(register.name, 64)
        return Computed(register, 64)

    def indexed(self, base: ValueExpr, index: str, shift: str) -> ValueExpr:
        how = re.fullmatch(r"(?:(lsl|[su]xt[wx])(?: #?([0-4]))?)?", shift)
        if not how:
            raise unknown_form()
        value = self.required_register(index)
        if how[1] in ("sxtw", "uxtw"):
            value = bits(value, 0, 32, how[1] == "sxtw")
        return sum_of(base, Arithmetic("<<", value, Constant(int(how[2] or 0))))


class _Instructions(WordInstructions):
    # nop; bti c; bti jc; paciasp; pacibsp.
    padding = rb"(?:[\x1f\x5f\xdf]\x24\x03\xd5|\x1f\x20\x03\xd5|[\x3f\x7f]\x23\x03\xd5)*"
    nop = rb"\x1f\x20\x03\xd5"
    operand_syntax = _Syntax
    unwinding = Registers(
        31,
        30,
        (29, 19),
        32,
        {bytes.fromhex("681180d2 010000d4"): 312},
        ((29, 0, 1),),
        (rb"[\x94-\x97]|\x3f[\xd6\xd7]",),
    )
    # b; b.cond; cbz and cbnz; tbz and tbnz.
    jumps = (
        (*_B, 0, 26),
        (0xFF000000, 0x54000000, 5, 19),
        (0x7E000000, 0x34000000, 5, 19),
        (0x7E000000, 0x36000000, 5, 14),
    )
    final = (_B, _BL, _BLR, _COMPUTED, _TRAP, _UDF)
    obstacles = _OBSTACLES
    # A literal load.
    unseen = ((0x3F000000, 0x1C000000),)

    def direct_branches(self, code: bytes, address: int) -> Iterator[Branch]:
        for index, word in enumerate(words_of(code)):
            if word >> 26 & 0x1F == 0b00101:
                start = address + 4 * index
                yield Branch(start, start + 4, start + 4 * signed(word, 26), fits(word, _BL))

    def stubs(self, code: bytes, address: int) -> Stubs:
        words = words_of(code)
        for index, (adrp, ldr) in enumerate(pairwise(words)):
            # adrp x16, slot; ldr x17, [x16, :lo12:slot].
            if adrp & 0x9F00001F == 0x90000010 and ldr & 0xFFC003FF == 0xF9400211:
                here = address + 4 * index
                yield (
                    here - 4 * (words[index - 1] == _BTI_C),
                    _page_of(here, adrp) + _offset_of(ldr),
                )

    def slot_transfers(self, body: FunctionCode) -> Iterator[SlotTransfer]:
        words = dict(self.words(body))
        if not any(fits(word, _THROUGH_REGISTER) for word in words.values()):
            return
        known: dict[int, _Known] = {}
        # A compiler loads a slot once for a whole loop, so values are followed to a fixed point.
        pending: list[tuple[int, _Known]] = [(body.address, {})]
        ends = [at for at, word in words.items() if fits(word, _B) or fits(word, _COMPUTED)]
        targets = {each.number for at, word in words.items() for each in self.jumps_of(at, word)}
        cases = [at + 4 for at in ends if at + 4 not in targets]
        while pending:
            at, values = pending.pop()
            if at in known:
                values = dict(values.items() & known[at].items())
            if at not in words or values == known.get(at):
                continue
            known[at], word = values, words[at]
            following = [each.number for each in self.jumps_of(at, word)]
            if fits(word, _COMPUTED):
                following += cases if _adds_offset(words.get(at - 4, 0), word) else []
            elif not fits(word, _B):
                following.append(at + 4)
            pending += ((each, _after(at, word, values)) for each in following)
        for at, word in words.items():
            is_slot, slot = known.get(at, {}).get(word >> 5 & 31, (False, 0))
            if is_slot and fits(word, _THROUGH_REGISTER):
                yield SlotTransfer(at, slot, (at + 4) * fits(word, _BLR))

    def transfers(self, body: FunctionCode) -> Iterator[Transfer]:
        words = self.words(body)
        _check_for_literals(body, words)
        for index, (at, word) in enumerate(words):
            if word & _BRANCHES[0] != _BRANCHES[1]:
                continue
            yield from self.jumps_of(at, word)
            if word == _RETURN:
                yield Transfer(at, "return")
            elif fits(word, _RETURN_THROUGH_ANY):
                # The link register does not say where this goes.
                raise UndecodableError
            elif fits(word, _COMPUTED) and not (index and _adds_offset(words[index - 1][1], word)):
                yield Transfer(at, "computed")
        yield from self.onward(body, words)

    def calls(self, body: FunctionCode) -> Iterator[CallInstruction]:
        for at, word in self.words(body):
            if fits(word, _BLR):
                yield CallInstruction(at + 4, None)
            elif fits(word, _BL):
                yield CallInstruction(at + 4, at + 4 * signed(word, 26))

    def is_taken_if_probed(self, jump: bytes) -> bool:
        return fits(int.from_bytes(jump, "little"), _B)


def _adds_offset(word: int, jump: int) -> bool:
    """Whether a jump's register has just been made of a label and an entry of a table."""
    return fits(word, *_ADD_TIMES_FOUR) and word & 0x1F == jump >> 5 & 0x1F


def _check_for_literals(body: FunctionCode, words: list[tuple[int, int]]) -> None:
    """A breakpoint on a constant would change it."""
    loads = ((at, word) for at, word in words if word & _LITERAL[0] == _LITERAL[1])
    offsets = (at + 4 * signed(word >> 5, 19) - body.address for at, word in loads)
    if not body.symbols.has_mapping_symbols and any(0 <= each < len(body.code) for each in offsets):
        raise UndecodableError


def _page_of(at: int, adrp: int) -> int:
    return (at >> 12) + (signed(adrp >> 5, 19) << 2 | adrp >> 29 & 3) << 12


def _offset_of(load: int) -> int:
    return 8 * (load >> 10 & 0xFFF)


def _after(at: int, word: int, before: _Known) -> _Known:
    """What is known once an instruction has run. Most write the register in their low bits."""
    if fits(word, _BL) or fits(word, _BLR):
        return {number: value for number, value in before.items() if number in _KEPT_BY_CALLS}
    if fits(word, _BRANCHES) or fits(word, _STORES):
        return before
    target, after = word & 31, dict(before)
    for written in (target, *[word >> 10 & 31] * fits(word, _LOAD_PAIR)):
        after.pop(written, None)
    is_slot, page = before.get(word >> 5 & 31, (True, 0))
    if fits(word, _ADRP):
        after[target] = False, _page_of(at, word)
    elif fits(word, _LOAD) and not is_slot:
        after[target] = True, page + _offset_of(word)
    elif fits(word, _MOVE) and (moved := before.get(word >> 16 & 31)):
        after[target] = moved
    return after


INSTRUCTIONS = _Instructions()
