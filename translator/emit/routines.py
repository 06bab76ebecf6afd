"""C for the bodies of functions and handlers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from stapy.emit.c_text import c_name, c_string
from stapy.emit.copies import Copies
from stapy.emit.frames import Frame, buffer_size, parameters_in_frame
from stapy.emit.globals import foreach, write_global_op
from stapy.emit.tables import RecordFormat, Tables, type_letters
from stapy.emit.writer import Writer, parameter_at
from stapy.ir import ops
from stapy.ir.analysis import can_fail
from stapy.ir.ops import Op, Variable
from stapy.ir.program import Function, Handler
from stapy.ir.types import Type
from stapy.syntax.comparisons import COMPARISONS

_OPERATORS = {
    "/": "sp_quotient({}, {})",
    "%": "sp_remainder({}, {})",
    "<<": "(u64){} << ({} & 63)",
    ">>": "{} >> ({} & 63)",
    ">>>": "(u64){} >> ({} & 63)",
}
_CHECKED_OPERATORS = {"/": "sp_divide", "%": "sp_modulo"}


class Body(NamedTuple):
    """The C inside the braces of a function or a handler."""

    declarations: list[str]
    lines: list[str]


class FunctionText(NamedTuple):
    """The C of a function. `long_result` names the variable to return, if it returns a long."""

    prototype: str
    body: Body
    long_result: str | None
    checks_depth: bool


def saved_offsets(types: Sequence[Type], max_string: int) -> list[int]:
    """Where each `@entry` value starts, after the flag that all are there; then the total size."""
    sizes = (8 if each is Type.LONG else buffer_size(max_string) for each in types)
    return list(accumulate(sizes, initial=8))


def write_handler(handler: Handler, frame: Frame, tables: Tables, saved: Sequence[Type]) -> Body:
    """Writes the body of a handler. `saved` has the types of its probe's `@entry` values."""
    return _RoutineWriter(handler, frame, tables, saved_offsets(saved, tables.max_string)).body()


def write_function(function: Function, frame: Frame, tables: Tables) -> FunctionText:
    """Writes a function's prototype and body. A string result goes to the caller's buffer."""
    out = _RoutineWriter(function, frame, tables, [])
    result, checks_depth = function.result, tables.graph.checks_depth(function)
    long_result = out.name(result) if result and result.type is Type.LONG else None
    parameters = ["sp_unused struct sp_context *c"]
    if result and not long_result:
        parameters.append(f"struct sp_buffer *{out.name(result)}")
        if checks_depth or not out.copies.sets_result_first():
            out.line(f"sp_truncate({out.name(result)}, 0);")
    parameters.append("sp_unused char *frame")
    parameters += (
        f"sp_unused {'s64' if each.type is Type.LONG else 'struct sp_str'} {out.name(each)}"
        for each in function.parameters
        if each not in frame.parameters
    )

    prototype = (
        f"{'s64' if long_result else 'void'} {tables.name(function)}({', '.join(parameters)})"
    )
    return FunctionText(prototype, out.body(checks_depth=checks_depth), long_result, checks_depth)


class _RoutineWriter(Writer):
    def __init__(
        self, routine: Function | Handler, frame: Frame, tables: Tables, saved: list[int]
    ) -> None:
        super().__init__(routine, frame, tables)
        self._saved_offsets = saved
        self.copies = Copies(routine, tables)

    def body(self, *, checks_depth: bool = False) -> Body:
        if checks_depth:
            self.line("sp_descend(c);")
            self.check(self.routine.span)
        declarations = []
        for variable in self.frame.variables:
            name, offset = self.name(variable), self.frame.offsets.get(variable)
            if offset is None:
                declarations.append(f"sp_unused s64 {name} = 0;")
            elif variable.type is Type.LONG:
                if variable.slot is None:
                    self.line(f"{name} = 0;")
            else:
                if offset not in self.frame.far_buffers:
                    pointer = f"sp_unused struct sp_buffer *{name}"
                    declarations.append(f"{pointer} = (void *)(frame + {offset});")
                if variable.slot is None:
                    self.line(f"sp_truncate({name}, 0);")
        self._ops(self.routine.body)
        if self.most_values:
            declarations.append(f"union sp_value values[{self.most_values}];")
        return Body(declarations, self.lines)

    def _ops(self, body: list[Op]) -> None:
        for op in self.copies.spared(body, is_tried=self.failure_label != "out"):
            if op.bodies() or isinstance(op, ops.Leave | ops.Charge):
                self._control(op)
            else:
                self._step(op)

    def _control(self, op: Op) -> None:
        match op:
            case ops.If() | ops.Block() | ops.Leave():
                self.branch(op, self._ops)
            case ops.Loop():
                with self.braces("for (;;)"):
                    self._ops(op.body)
            case ops.Foreach():
                with foreach(self, op, self.labels(op)):
                    self._ops(op.body)
            case ops.Try():
                self._try(op)
            case ops.Charge():
                self.line(
                    f"SP_CHARGE({op.actions}, {self.location(op.span)}, {self.failure_label});"
                )

    def _try(self, op: ops.Try) -> None:
        outer, self.failure_label = self.failure_label, self.label_for("catch", op)
        self._ops(op.body)
        self.label(self.failure_label)
        self.failure_label = outer
        with self.braces("if (sp_unlikely(c->failure))"):
            self.line("if (!sp_catch(c))")
            self.line(f"\tgoto {outer};")
            if op.result:
                self.assign(op.result, "sp_view(c->message)")
            self._ops(op.handler)

    def _step(self, op: Op) -> None:
        arguments = [self.read(each) for each in op.operands]
        match op:
            case ops.Copy(result=Variable() as result):
                self.assign(result, arguments[0])
            case ops.Append(result=Variable() as result):
                self.line(f"sp_append({self.name(result)}, {arguments[0]});")
            case ops.Arithmetic(result=Variable() as result):
                self.assign(result, _arithmetic(op, *arguments))
            case ops.Format():
                self._format(op)
            case ops.Match():
                self.tables.headers.add("core/values/regex.h")
                self.call(
                    op.result,
                    "sp_match",
                    c_name("regex", self.tables.regexes(op.regex)),
                    *arguments,
                )
            case ops.Invoke():
                if isinstance(op, ops.Locate):
                    arguments = [str(self.tables.objects(op.object))]
                self.tables.headers.add(op.primitive.header)
                self.tables.primitives.add(op.primitive.name)
                self.call(op.result, "sp_" + op.primitive.name, *arguments)
            case ops.Call():
                self._call(op, arguments)
            case ops.Embedded():
                return self._embedded(op)
            case ops.Save():
                self.store(self._saved(op.slot), op.operands[0])
            case ops.Recall(result=Variable() as result):
                self.load(result, self._saved(op.slot))
            case ops.Lock():
                self.line("sp_lock(c, claims);")
            case ops.Store() | ops.Add() | ops.Accumulate():
                return write_global_op(self, op)
            case ops.GlobalOp():
                write_global_op(self, op)
        if can_fail(op):
            self.check(op.span)
        return None

    def _saved(self, slot: int) -> str:
        return f"(void *)((char *)c->saved + {self._saved_offsets[slot]})"

    def _format(self, op: ops.Format) -> None:
        values = self.values(op.operands)
        if op.result:
            self.tables.formats_blobs |= any(each.type is Type.BLOB for each in op.operands)
            self.line(f"sp_append_format({self.name(op.result)}, {c_string(op.format)}, {values});")
            return
        types = type_letters([each.type for each in op.operands])
        number = self.tables.formats(RecordFormat(op.format, types))
        self.line(f'sp_record(c, SP_RECORD_FORMAT + {number}, "{types}", {values});')

    def _call(self, op: ops.Call, arguments: list[str]) -> None:
        frame = f"frame + {self.frame.size}"
        given = dict(zip(op.function.parameters, arguments, strict=True))
        for parameter, offset in parameters_in_frame(op.function).items():
            self.line(f"{parameter_at(frame, parameter, offset)} = {given.pop(parameter)};")
        self.call(op.result, self.tables.name(op.function), frame, *given.values())
        if not self.tables.call_can_fail(op.function):
            return
        if op.function.span.source.is_library:
            self.check(op.span)
        else:
            self.line(f"SP_PASS_ON({self.failure_label});")

    def _embedded(self, op: ops.Embedded) -> None:
        name = c_name("sp_embedded", self.tables.embedded(op.code))
        result = "NULL"
        if op.result:
            result = ("&" if op.result.type is Type.LONG else "") + self.name(op.result)
        arguments = [self.name(each) for each in op.operands if isinstance(each, Variable)]
        frame = f"frame + {self.frame.embedded_offset}"
        self.line(f"declined = {name}({', '.join(['c', frame, result, *arguments])});")
        self.check(op.span)
        if op.on_next:
            self.line("if (declined)")
            self.line(f"\tgoto {self.label_for('end', op.on_next)};")


def _arithmetic(op: ops.Arithmetic, left: str, right: str) -> str:
    if op.operands[0].type is Type.STRING:
        if op.operator in ("==", "!="):
            return f"{'!' if op.operator == '!=' else ''}sp_equal({left}, {right})"
        return f"sp_compare({left}, {right}) {op.operator} 0"
    if can_fail(op):
        return f"{_CHECKED_OPERATORS[op.operator]}(c, {left}, {right})"
    if op.operator in COMPARISONS and left == right:
        return str(int(COMPARISONS[op.operator](0, 0)))  # Compilers warn of a self-comparison.
    return _OPERATORS.get(op.operator, f"{{}} {op.operator} {{}}").format(left, right)
