"""What a handler can see from a mark."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Literal

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.model.expressions import Address, ValueExpr
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.debuginfo.model.locations import Missing
from stapy.debuginfo.model.types import Integer
from stapy.debuginfo.scopes.data import Data
from stapy.debuginfo.scopes.mark_operands import parse_argument
from stapy.debuginfo.scopes.scope import FunctionScope, ProgramOpener, ProgramScope
from stapy.diagnostics import StapyError
from stapy.elf.usdt_notes import Mark
from stapy.errors import UnreadableValueError


class MarkScope(ProgramScope):
    """The view from a mark: its arguments and, if there is DWARF, its function's variables."""

    def __init__(self, program: Binary, open_program: ProgramOpener, mark: Mark) -> None:
        super().__init__(program, open_program)
        self._mark = mark
        self.texts = {"$name": mark.name, "$provider": mark.provider}

    def variable(self, name: str) -> Data:
        if number := re.fullmatch(r"arg([1-9]\d{0,8})", name):
            return self._argument(int(number[1]))
        if not self._program.has_dwarf:
            raise self._unknown_variable(name)
        return self._function.variable(name)

    def program_variable(self, name: str, module: str | None) -> Data:
        return self._function.program_variable(name, module)

    def cast(self, pointer: ValueExpr, type_name: str, module: str | None) -> Data:
        return self._function.cast(pointer, type_name, module)

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        count = len(self._mark.arguments) if kind == "parms" else 0
        return [f"arg{number + 1}" for number in range(count)]

    def _run_time_address(self, link_address: int) -> ValueExpr:
        return Address(link_address)

    def _argument(self, number: int) -> Data:
        if number > len(self._mark.arguments):
            raise self._unknown_variable(f"arg{number}")
        operand, machine = self._mark.arguments[number - 1], self._program.architecture
        with self._program.decoding():
            place, size, signed = parse_argument(operand, machine, self._addresses_of)
        if isinstance(place, Missing):
            raise UnreadableValueError(
                "unavailable-variable",
                f"$arg{number} of the mark {self._mark.name} cannot be read: {place.reason}",
                hint="test for it with @defined, or build the program with "
                "-DSTAP_SDT_ARG_CONSTRAINT=r, which keeps arguments in integer registers",
            )
        return self._data(f"$arg{number}", Integer("long", size, signed), place)

    def _addresses_of(self, name: str) -> set[int]:
        symbols = self._program.symbols
        return {each.address for each in symbols.data_named(name)} or {
            each.address | each.is_thumb for each in symbols.functions(name) if each.name == name
        }

    def _unknown_variable(self, name: str) -> StapyError:
        known = ", ".join(f"${each}" for each in (*self.names("parms"), *self.texts))
        message = f"there is no variable '${name}' at the mark {self._mark.name}"
        return StapyError("unknown-variable", message, hint=f"the variables here are {known}")

    @cached_property
    def _function(self) -> FunctionScope:
        from stapy.debuginfo.dwarf.statements import frame_holding

        program, address = self._program, self._mark.address
        with program.decoding():
            frame = frame_holding(program, address) if program.has_dwarf else None
            place = frame and program.frame_statements(frame.entry).at_address(address)
        place = place or (frame or FunctionInstance(self._mark.name, address, 0))._replace(
            body_address=address
        )
        return FunctionScope(program, self._open_program, place, address)
