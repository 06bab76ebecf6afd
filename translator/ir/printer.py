"""The IR as text, for -p2."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from stapy.ir import ops
from stapy.ir.ops import Constant, Label, Op, Operand, Variable, walk, written_by
from stapy.ir.program import Function, Global, Handler, Placement, Probe, Program


def format_program(program: Program) -> str:
    """The text of a whole program: its globals, its functions and its probes."""
    lines = ["# globals", *map(format_global, program.globals), "# functions"]
    for function in program.functions:
        lines += format_function(function)
    lines.append("# probes")
    for probe in program.probes:
        lines += _probe(probe)
    return "\n".join(lines) + "\n"


def format_op(op: Op) -> str:
    """The line of one operation, without what it contains."""
    return next(_BodyPrinter().body([op], 0))


def format_steps(body: list[Op]) -> Iterator[str]:
    """The lines of an inlined body. Where its variables share a name, they are renamed NAME'N."""
    mentioned = (each for op in walk(body) for each in (*written_by(op), *op.operands))
    seen: Counter[str] = Counter()
    for variable in dict.fromkeys(each for each in mentioned if isinstance(each, Variable)):
        name = variable.name.partition("'")[0]
        variable.name = f"{name}'{seen[name]}" if seen[name] else name
        seen[name] += 1
    return _BodyPrinter().body(body, 1)


def format_global(variable: Global) -> str:
    """The line of a global, with its types and its size."""
    text = f"{variable.name}:{variable.type}"
    if variable.key_types:
        keys = (
            f"{'short ' * (variable.short_columns >> column & 1)}{each}"
            for column, each in enumerate(variable.key_types)
        )
        text += f" [{', '.join(keys)}]"
    if variable.capacity:
        text += f" size {variable.capacity}"
    if variable.wraps:
        text += " wrapping"
    if variable.initial is not None:
        text += f" = {_operand(Constant(variable.initial))}"
    return text


def format_function(function: Function) -> Iterator[str]:
    """The lines of a function: its signature, and then its body."""
    result = f":{function.result.type}" if function.result else ""
    yield f"{function.name}{result} ({', '.join(map(_declared, function.parameters))})"
    yield from _BodyPrinter().body(function.body, 1)


def _probe(probe: Probe) -> Iterator[str]:
    yield from map(_placement, probe.placements)
    yield from format_handlers(probe)


def format_handlers(probe: Probe) -> Iterator[str]:
    """The lines of a probe's handlers, which do not depend on where it is placed."""
    if probe.entry_handler:
        yield "  at entry"
        yield from _handler(probe.entry_handler, 2)
    yield from _handler(probe.handler, 1)


def _placement(placement: Placement) -> str:
    alias = f" <- {placement.name}" if placement.name != placement.point else ""
    engine = f" via {placement.engine}" if placement.engine else ""
    return f"{placement.point} /* {placement.site.describe()}{alias} */{engine}"


def _handler(handler: Handler, depth: int) -> Iterator[str]:
    for variable, access in handler.claims.items():
        yield f"{'  ' * depth}# locks {variable.name} to {access.name.lower()}"
    yield from _BodyPrinter().body(handler.body, depth)


def _declared(variable: Variable) -> str:
    return f"{variable.name}:{variable.type}"


def _operand(operand: Operand) -> str:
    if isinstance(operand, Variable):
        return operand.name
    if isinstance(operand.value, int):
        return str(operand.value)
    return '"' + repr(b"\"'" + operand.value)[5:-1].replace("\\'", "'").replace('"', '\\"') + '"'


class _BodyPrinter:
    def __init__(self) -> None:
        self._labels: dict[Label, str] = {}

    def body(self, body: list[Op], depth: int) -> Iterator[str]:
        indent = "  " * depth
        for op in body:
            result = f"{_declared(op.result)} = " if op.result else ""
            yield f"{indent}{result}{self._op(op)}"
            for number, nested in enumerate(op.bodies()):
                if number and nested:
                    yield indent + ("catch" if isinstance(op, ops.Try) else "else")
                yield from self.body(nested, depth + 1)

    def _op(self, op: Op) -> str:
        operands = [_operand(operand) for operand in op.operands]
        match op:
            case ops.Copy():
                return operands[0]
            case ops.Arithmetic():
                return f" {op.operator} ".join(operands)
            case ops.GlobalOp(keys=keys):
                shown = ["*" if i in op.wildcards else key for i, key in enumerate(operands)]
                index = f"[{', '.join(shown[: len(keys)])}]" if keys else ""
                operands = [op.variable.name + index, *operands[len(keys) :]]
        name = re.sub("(?<=.)([A-Z])", r"_\1", type(op).__name__).lower()
        return " ".join(filter(None, (name, self._detail(op), ", ".join(operands))))

    def _detail(self, op: Op) -> str:
        match op:
            case ops.Format():
                return _operand(Constant(op.format))
            case ops.Match():
                return _operand(Constant(op.regex.pattern))
            case ops.Locate():
                return f".{op.object.kind} {op.object.path}"
            case ops.Invoke():
                return op.primitive.name
            case ops.Call():
                return op.function.name
            case ops.Embedded():
                return f"<{op.code.text.span}>"
            case ops.Save() | ops.Recall():
                return f"#{op.slot}"
            case ops.Extract():
                return "@" + op.extractor
            case ops.Charge():
                return str(op.actions)
            case ops.Block() | ops.Leave():
                return self._labels.setdefault(op.label, f"L{len(self._labels)}")
            case ops.Foreach():
                return _foreach_heading(op)
        return ""


def _foreach_heading(loop: ops.Foreach) -> str:
    text = f"[{', '.join(map(_declared, loop.key_variables))}]"
    if loop.value_variable:
        text = f"{_declared(loop.value_variable)} = {text}"
    if loop.order:
        column, direction, _ = loop.order
        field = "value" if column is None else f"key {column + 1}"
        text += f" by {field} {'up' if direction > 0 else 'down'}"
    return text + " in"
