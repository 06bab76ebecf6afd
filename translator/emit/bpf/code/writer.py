"""Lines of C for one handler: how its operands are spelled, and where its failures go."""

from __future__ import annotations

from stapy.diagnostics import Span
from stapy.emit.bpf.plan.fast_paths import takes_shortcuts
from stapy.emit.bpf.plan.frames import BpfFrame
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.emit.c_text import c_name, c_number
from stapy.emit.lines import Lines
from stapy.emit.tables import Numbering
from stapy.ir.ops import Constant, Op, Operand, Variable
from stapy.ir.types import Type

# The largest offset that an instruction can hold.
_NEAR = (1 << 15) - 8


class BpfWriter(Lines):
    """Collects the C of one handler, whose variables are in registers or in the scratch area."""

    def __init__(self, unit: BpfUnit, body: list[Op], span: Span) -> None:
        super().__init__()
        self.unit = unit
        self.features = unit.options.features
        self.frame = BpfFrame(body, unit.lengths)
        self.takes_shortcuts = takes_shortcuts(unit, body)
        self.span = span
        """The place of the step that is being written."""
        self.can_fail = False
        self.is_long = False
        """Whether it is worth timing, to stop a run that overloads the machine."""
        self.awaits_growth = False
        self.staged = 0
        """The most that its prints stage, were each to run once."""
        self.checks_room = False
        self._numbers = Numbering[Variable]()

    @property
    def location(self) -> int:
        return self.unit.tables.location(self.span)

    def line(self, text: str) -> None:
        """Adds a line, with a mark that leads from the verifier's log back to the script."""
        mark = f" /* @{self.location} */" if text.endswith(";") else ""
        super().line(text + mark)

    def include(self, header: str) -> None:
        self.unit.headers.add(header)

    def long(self, variable: Variable) -> str:
        if (offset := self.frame.offsets.get(variable)) is None:
            return c_name("t", self._numbers(variable))
        return f"SP_NEAR_LONG({offset})" if offset < _NEAR else f"SP_LONG({offset})"

    def at(self, string: Operand) -> str:
        """The C of a string's offset in the scratch area."""
        if isinstance(string, Variable):
            return str(self.frame.offsets[string])
        assert isinstance(string.value, bytes)
        return f"SP_LITERALS_AT + {self.unit.space.string(string.value)}"

    def read(self, operand: Operand) -> str:
        """The C of an operand's value: an s64 or a struct sp_string."""
        if isinstance(operand, Constant):
            if isinstance(value := operand.value, int):
                return c_number(value)
            return f"SP_CONSTANT({self.unit.space.string(value)}, {len(value)})"
        if operand.type is Type.LONG:
            return self.long(operand)
        return f"SP_STRING({self.at(operand)}, {self.unit.lengths.of(operand)})"

    def assign(self, variable: Variable, value: str) -> None:
        if variable.type is Type.LONG:
            name = self.long(variable)
            pin = f" SP_PIN({name});" if variable in self.frame.pinned else ""
            self.line(f"{name} = {value};{pin}")
        else:
            self.line(f"sp_assign(c, {self.at(variable)}, {value});")

    def leave_on_failure(self, macro: str, *arguments: object) -> None:
        """Writes a macro that may fail. It gets the location and the failure label last."""
        self.can_fail = True
        everything = (*arguments, self.location, self.failure_label)
        self.line(f"{macro}({', '.join(map(str, everything))});")

    def check(self) -> None:
        self.leave_on_failure("SP_CHECK")

    def fail_if(self, condition: str, reason: str, number: object = 0) -> None:
        """Writes a test that raises SP_`reason`, with `number` as the value in its message."""
        self.leave_on_failure("SP_FAIL_IF", condition, "SP_" + reason, number)
