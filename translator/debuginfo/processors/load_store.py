"""What processors share whose instructions are all one word of 32 bits."""

from __future__ import annotations

import re
import struct
from abc import abstractmethod
from collections.abc import Iterator
from itertools import count, takewhile

from stapy.debuginfo.model.expressions import Address, ValueExpr
from stapy.debuginfo.model.locations import Computed, InMemory, Place, plus
from stapy.debuginfo.processors.instructions import FunctionCode, InstructionSet, Transfer
from stapy.debuginfo.processors.operand_syntax import (
    NUMBER,
    OperandSyntax,
    in_floating_point_register,
    sum_of,
    unknown_form,
)

Obstacles = tuple[tuple[int, int, str | None], ...]
"""(mask, value, what it is). The first row that fits decides, and None accepts."""


def fits(word: int, *kinds: tuple[int, int]) -> bool:
    """Whether an instruction matches any of `kinds`, each of which is a mask and a value."""
    return any(word & mask == value for mask, value in kinds)


def signed(bits: int, width: int) -> int:
    """Returns the low `width` bits of a number, sign-extended."""
    field = bits & (1 << width) - 1
    return field - (field >> width - 1 << width)


def words_of(code: bytes) -> list[int]:
    """Splits code into little-endian 32-bit words, and drops any bytes that are left over."""
    return list(struct.unpack_from(f"<{len(code) // 4}I", code))


class WordInstructions(InstructionSet):
    """An instruction set of 32-bit words, which a subclass describes with masks and values."""

    jumps: tuple[tuple[int, int, int, int], ...]
    """(mask, value, lowest bit of the displacement, its width)."""
    read_ahead = 0
    """How far the program counter is beyond the instruction that reads it."""
    final: tuple[tuple[int, int], ...]
    """Those that may end a function: jumps, returns, traps, and calls that do not return."""
    obstacles: Obstacles
    unseen: tuple[tuple[int, int], ...]
    """Those that change nothing but floating-point registers, which no handler can see."""

    def is_conditional(self, word: int) -> bool:
        return False

    def words(self, body: FunctionCode) -> list[tuple[int, int]]:
        """The address and the bits of each instruction."""
        words = zip(count(body.address, 4), words_of(body.code))
        if not body.symbols.has_mapping_symbols:
            return list(words)
        return [each for each in words if not body.symbols.is_data(each[0])]

    def starts(self, body: FunctionCode) -> list[int]:
        return [at for at, _ in self.words(body)]

    def jump_targets(self, code: bytes) -> Iterator[int]:
        for index, word in enumerate(words_of(code)):
            yield from self._targets(4 * index, word)

    def onward(self, body: FunctionCode, words: list[tuple[int, int]]) -> Iterator[Transfer]:
        """Yields a transfer if the last of a function's instructions runs on into what follows."""
        code = (word for _, word in reversed(words) if not self._is_nop(word))
        end = body.address + len(body.code)
        if words and words[-1][0] + 4 == end and not fits(next(code, 0), *self.final):
            padding = takewhile(self._is_nop, words_of(body.file.code(end - 4, 64))[1:])
            yield Transfer(end - 4, "onward", end + 4 * len(list(padding)))

    def _is_nop(self, word: int) -> bool:
        return bool(re.match(self.nop, word.to_bytes(4, "little")))

    def jumps_of(self, at: int, word: int) -> Iterator[Transfer]:
        return (Transfer(at, "jump", target) for target in self._targets(at, word))

    def _targets(self, at: int, word: int) -> Iterator[int]:
        for mask, value, shift, width in self.jumps:
            if word & mask == value:
                yield at + self.read_ahead + 4 * signed(word >> shift, width)

    def uprobe_obstacle(self, code: bytes) -> str | None:
        word = int.from_bytes(code[:4], "little")
        return next((what for mask, value, what in self.obstacles if word & mask == value), None)

    def entry_detour(self, function: bytes, start: int) -> int:
        # Further on, a jump table could lead between the two.
        if list(self.jump_targets(function[:start])):
            return 0
        for at in range(start, len(function) - 3, 4):
            word = int.from_bytes(function[at : at + 4], "little")
            if fits(word, *self.unseen):
                continue
            is_target = any(start < target <= at for target in self.jump_targets(function))
            is_barred = self.is_conditional(word) or self.uprobe_obstacle(function[at:])
            return 0 if is_target or is_barred else at - start
        return 0


class LoadStoreSyntax(OperandSyntax):
    """`[BASE]`, `[BASE, #OFFSET]` and `[BASE, INDEX, SHIFT]`."""

    @abstractmethod
    def register(self, name: str) -> ValueExpr | None: ...

    @abstractmethod
    def in_register(self, register: ValueExpr, size: int) -> Place: ...

    @abstractmethod
    def indexed(self, base: ValueExpr, index: str, shift: str) -> ValueExpr: ...

    def place(self, operand: str, size: int) -> Place:
        # `[BASE], OFFSET` moves the base after the access, and `[BASE, OFFSET]!` before.
        if memory := re.fullmatch(r"\[([^\]]*)\](?:!|,.*)?", operand):
            return InMemory(self._address(*(part.strip() for part in memory[1].split(",", 2))))
        if re.fullmatch(r"[bhsdqvz]\d\d?(\.\w+)?", operand):
            raise in_floating_point_register()
        if register := self.register(operand):
            return self.in_register(register, size)
        return Computed(self.expression(operand.removeprefix("#")), 64)

    def _address(self, base_name: str, offset: str = "0", shift: str = "") -> ValueExpr:
        base, offset = self.required_register(base_name), offset.removeprefix("#")
        if offset.startswith(":lo12:"):
            target = self.expression(offset.removeprefix(":lo12:"))
            low = target.link_address if isinstance(target, Address) else target.value
            return plus(base, low & 0xFFF)
        if re.fullmatch(rf"[-+]?(?:{NUMBER})", offset) and not shift:
            return sum_of(base, self.expression(offset))
        return self.indexed(base, offset, shift)

    def required_register(self, name: str) -> ValueExpr:
        if register := self.register(name):
            return register
        raise unknown_form()
