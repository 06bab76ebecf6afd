"""Recipes that unwind the stack, to tell who has called a function."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from stapy.debuginfo.frames import FrameTable
from stapy.debuginfo.values import Address, Arithmetic, Bits, Constant, Load, Register, Value

if TYPE_CHECKING:
    from stapy.debuginfo.program import Program


class _Frame(NamedTuple):
    """A frame's address is a register plus an offset."""

    register: str
    offset: int
    saved: Mapping[str, int]
    """The offsets from that address at which the caller's registers are."""


class _Frames(FrameTable):
    def frame_at(self, address: int, names: tuple[str, ...]) -> _Frame | None:
        rule = self.rule_at(address)
        if rule is None or rule.expression:
            return None
        _, _, offset = self._functions[bisect_right(self._functions, (address + 1,)) - 1]
        description: Any = self._parse_entry_at(offset)
        row = [row for row in description.get_decoded().table if row["pc"] <= address][-1]
        places = ((name, row[number]) for number, name in enumerate(names) if number in row)
        saved = {name: place.arg for name, place in places if place.type == "OFFSET"}
        return _Frame(names[rule.register], rule.offset, saved)


class _Registers(dict[str, Value]):
    """As they were in some caller."""

    def __missing__(self, name: str) -> Value:
        return Register(name)


class Callers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._machine = program.architecture
        self._tables = (
            _Frames(program.debug_file, ".debug_frame"),
            _Frames(program.file, ".eh_frame"),
        )

    def return_through(self, address: int, chain: tuple[int, ...]) -> Value | None:
        """Whether the frames above an instruction return to `chain`, innermost first.

        None if the call frame information does not say.
        """
        registers, width = _Registers(), self._machine.return_address_bits
        holds: Value = Constant(1)
        is_at_entry = bool(self._program.symbols.functions_at(address))
        for expected in chain:
            frame = self._entry_frame() if is_at_entry else self._frame_at(address)
            if frame is None:
                return None
            actual = self._unwind(frame, registers, holds)
            difference = Arithmetic("^", actual, Address(expected))
            is_equal = Arithmetic("==", Bits(difference, 0, width, signed=False), Constant(0))
            holds = Arithmetic("&", holds, is_equal)
            address, is_at_entry = expected - 1, False
        return holds

    def _entry_frame(self) -> _Frame:
        return _Frame(self._machine.stack_pointer, self._machine.entry_frame_offset, {})

    def _frame_at(self, address: int) -> _Frame | None:
        frames = (table.frame_at(address, self._machine.dwarf_registers) for table in self._tables)
        return next(filter(None, frames), None)

    def _unwind(self, frame: _Frame, registers: _Registers, holds: Value) -> Value:
        """Steps `registers` up by one frame, and gives the return address."""
        stack, word_size = self._machine.stack_pointer, self._machine.word_size
        address = Arithmetic("+", registers[frame.register], Constant(frame.offset))

        def load(offset: int) -> Value:
            # Under another caller the place is nonsense, so the top of the stack is read instead.
            distance = Arithmetic("-", Arithmetic("+", address, Constant(offset)), Register(stack))
            return Load(
                Arithmetic("+", Register(stack), Arithmetic("*", holds, distance)), word_size
            )

        registers |= {name: load(offset) for name, offset in frame.saved.items()}
        registers[stack] = address
        link = self._machine.link_register
        return registers[link] if link else load(-word_size)
