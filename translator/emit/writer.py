"""Lines of C for one routine: how its operands are spelled, and where its failures go."""

from __future__ import annotations

from collections.abc import Sequence

from stapy.diagnostics import Span
from stapy.emit.c_text import c_name, c_number, c_string
from stapy.emit.frames import Frame
from stapy.emit.lines import Lines
from stapy.emit.tables import Numbering, Tables
from stapy.ir.ops import Constant, Operand, Variable
from stapy.ir.program import Function, Handler
from stapy.ir.types import Type


def parameter_at(frame: str, parameter: Variable, offset: int) -> str:
    """The C lvalue of a parameter that is passed in the frame, at `offset`."""
    return f"(*sp_{'long' if parameter.type is Type.LONG else 'str'}_at({frame}, {offset}))"


class Writer(Lines):
    """Collects the native C of one function or handler."""

    def __init__(self, routine: Function | Handler, frame: Frame, tables: Tables) -> None:
        super().__init__()
        self.routine = routine
        self.frame = frame
        self.tables = tables
        self.most_values = 0
        self._numbers = Numbering[Variable]()
        self._parameters = set(routine.parameters) if isinstance(routine, Function) else set()
        # The script's own call of a tapset function is the better place to blame.
        self._has_locations = not (isinstance(routine, Function) and routine.span.source.is_library)

    def name(self, variable: Variable) -> str:
        """The C of a variable: an s64, a struct sp_str or a pointer to a struct sp_buffer."""
        if variable in self.frame.parameters:
            return parameter_at("frame", variable, self.frame.parameters[variable])
        offset = self.frame.offsets.get(variable)
        if variable.type is Type.LONG and offset is not None:
            return f"(*sp_long_at(frame, {offset}))"
        if offset in self.frame.far_buffers:
            return f"sp_buffer_at(frame, {offset})"
        if variable.slot is not None:
            return c_name("t", self._numbers(variable))
        return c_name("v", self._numbers(variable), variable.name)

    def read(self, operand: Operand) -> str:
        """The C of an operand's value: an s64 or a struct sp_str."""
        if isinstance(operand, Constant):
            value = operand.value
            return c_number(value) if isinstance(value, int) else f"SP_LITERAL({c_string(value)})"
        if operand.type is Type.LONG or operand in self._parameters:
            return self.name(operand)
        return f"sp_view({self.name(operand)})"

    def values(self, operands: Sequence[Operand]) -> str:
        """Fills the routine's one array of union sp_value, for the next line to pass on.

        An array for each use would make the stack frame grow with the length of the routine.
        """
        self.most_values = max(self.most_values, len(operands))
        for position, each in enumerate(operands):
            member = "number" if each.type is Type.LONG else "string"
            self.line(f"values[{position}].{member} = {self.read(each)};")
        return "values" if operands else "NULL"

    def assign(self, variable: Variable, value: str) -> None:
        if variable.type is Type.LONG:
            self.line(f"{self.name(variable)} = {value};")
            if self.frame.is_crowded and variable not in self.frame.offsets:
                self.line(f"SP_FENCE({self.name(variable)});")
        else:
            self.line(f"sp_assign({self.name(variable)}, {value});")

    def store(self, address: str, operand: Operand) -> None:
        if operand.type is Type.LONG:
            self.line(f"*(s64 *){address} = {self.read(operand)};")
        else:
            self.line(f"sp_assign({address}, {self.read(operand)});")

    def load(self, variable: Variable, address: str) -> None:
        is_long = variable.type is Type.LONG
        self.assign(variable, f"*(s64 *){address}" if is_long else f"sp_view({address})")

    def call(self, result: Variable | None, function: str, *arguments: str) -> None:
        """Calls by the runtime's convention: the context, a buffer for a string, the rest."""
        returns_long = result is not None and result.type is Type.LONG
        buffer = [self.name(result)] if result and not returns_long else []
        call = f"{function}({', '.join(['c', *buffer, *arguments])});"
        self.line(f"{self.name(result)} = {call}" if result and returns_long else call)

    def location(self, span: Span) -> int:
        return self.tables.location(span) if self._has_locations else 0

    def check(self, span: Span) -> None:
        """Writes the jump to `failure_label` for when the last step has failed."""
        self.line(f"SP_CHECK({self.location(span)}, {self.failure_label});")
