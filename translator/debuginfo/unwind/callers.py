"""Value expressions that unwind the stack, to tell who has called a function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from stapy.debuginfo.model.expressions import (
    Address,
    Arithmetic,
    Bits,
    Constant,
    Load,
    RealReturn,
    Register,
    ValueExpr,
)
from stapy.debuginfo.processors.unwind_rules import offset_from_cfa

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary


class _Frame(NamedTuple):
    """A frame's address is a register plus an offset."""

    register: str
    offset: int
    saved: Mapping[str, int]
    """The offsets from that address at which the caller's registers are."""


class _Registers(dict[str, ValueExpr]):
    """As they were in some caller."""

    def __missing__(self, name: str) -> ValueExpr:
        return Register(name)


class Callers:
    """Builds the value expressions that test a hit's return addresses against a call chain."""

    def __init__(self, program: Binary) -> None:
        self._program = program
        self._machine = program.architecture

    def return_through(
        self, address: int, chain: tuple[int, ...], route: tuple[str, ...]
    ) -> ValueExpr | None:
        """Whether the frames above an instruction return to `chain`, innermost first.

        `route` names the functions that were called on the way. None if the call frame
        information does not say.
        """
        registers, width = _Registers(), self._machine.return_address_bits
        mode_bits = int(self._machine.has_thumb)
        holds: ValueExpr = Constant(1)
        is_at_entry = bool(self._program.symbols.functions_at(address))
        for expected in chain:
            frame = self._entry_frame() if is_at_entry else self._frame_at(address)
            if frame is None:
                return None
            actual = self._unwind(frame, registers, holds)
            if self._program.is_kernel:
                pointers = self._machine.stack_pointer, self._machine.frame_pointer
                actual = RealReturn(actual, registers[pointers[0]], registers[pointers[1]], route)
            difference = Arithmetic("^", actual, Address(expected))
            compared = Bits(difference, mode_bits, width - mode_bits, signed=False)
            is_equal = Arithmetic("==", compared, Constant(0))
            holds = Arithmetic("&", holds, is_equal)
            address, is_at_entry = expected - 1, False
        return holds

    def _entry_frame(self) -> _Frame:
        return _Frame(self._machine.stack_pointer, self._machine.entry_frame_offset, {})

    def _frame_at(self, address: int) -> _Frame | None:
        rule, names = self._program.frame_rule_at(address), self._machine.dwarf_registers
        if rule is None or rule.expression:
            return None
        saved = {
            name: offset
            for number, name in enumerate(names)
            if (offset := offset_from_cfa(rule.saved.get(number, 0))) is not None
        }
        return _Frame(names[rule.register], rule.offset, saved)

    def _unwind(self, frame: _Frame, registers: _Registers, holds: ValueExpr) -> ValueExpr:
        """Steps `registers` up by one frame, and gives the return address."""
        stack, word_size = self._machine.stack_pointer, self._machine.word_size
        address = Arithmetic("+", registers[frame.register], Constant(frame.offset))

        def load(offset: int) -> ValueExpr:
            # Under another caller the place is nonsense, so the top of the stack is read instead.
            distance = Arithmetic("-", Arithmetic("+", address, Constant(offset)), Register(stack))
            return Load(
                Arithmetic("+", Register(stack), Arithmetic("*", holds, distance)), word_size
            )

        registers |= {name: load(offset) for name, offset in frame.saved.items()}
        registers[stack] = address
        link = self._machine.link_register
        return registers[link] if link else load(-word_size)
