"""Lowers typed expressions to operations. Operands are evaluated from left to right."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.diagnostics import Span, StapyError
from stapy.elaborate import symbols
from stapy.elaborate.lower_values import ValueLowering
from stapy.elaborate.printing import Field, fields_of
from stapy.elaborate.symbols import FunctionSymbol, GlobalSymbol, GlobalUse, Symbol
from stapy.elaborate.unify import TypeCell
from stapy.ir import ops
from stapy.ir.builder import Builder
from stapy.ir.ops import Constant, Operand, Variable
from stapy.ir.program import EmbeddedFunction, EmbeddedText, Function, Global
from stapy.ir.regex import compile_regex
from stapy.ir.types import Type
from stapy.syntax import ast

_MOST_FORMAT_VALUES = 16  # SP_MAX_RECORD_VALUES
_UNARY = {"-": ("*", -1), "~": ("^", -1), "!": ("==", 0), "+": ("+", 0)}
_PLAIN_CONVERSIONS = {Type.LONG: b"%d", Type.STRING: b"%s", Type.BLOB: b"%H"}


@dataclass
class Unit:
    """What the routines of one script share while they are lowered."""

    architecture: Architecture
    max_string: int
    globals: dict[GlobalSymbol, Global] = field(default_factory=dict)
    functions: dict[FunctionSymbol, Function] = field(default_factory=dict)


class Place(NamedTuple):
    """Something that can be assigned to, with its keys already evaluated."""

    read: Callable[[], Operand]
    write: Callable[[Operand], None]


def type_of(cell: TypeCell) -> Type:
    """The inferred type, or long if nothing has decided it."""
    return cell.type or Type.LONG


def script_span(span: Span) -> Span:
    """Where the user would look for `span`: text from a library's macro stands at its use."""
    while span.source.is_library and span.expanded_from:
        span = span.expanded_from
    return span


class ExpressionLowering:
    """Lowers the expressions of one routine into its `builder`."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.builder = Builder()
        self.variables: dict[Symbol, Variable] = {}
        self._assigning: dict[int, tuple[ast.Node, bool]] = {}
        """Holds each node too, so that no other can take its identity."""

    def variable(self, symbol: Symbol) -> Variable:
        if symbol not in self.variables:
            self.variables[symbol] = Variable(symbol.name, type_of(symbol.cell))
        return self.variables[symbol]

    def values(self, nodes: Sequence[ast.Expression | None]) -> list[Operand]:
        """Evaluates `nodes` from left to right. A wildcard becomes a 0 that nothing reads."""
        assigning = (i for i, node in enumerate(nodes) if i and node and self._assigns(node))
        last_assigning = max(assigning, default=0)
        operands: list[Operand] = []
        for position, node in enumerate(nodes):
            operand = self.value(node) if node else Constant(0)
            if node and position < last_assigning:
                operand = self.builder.snapshot(node.span, operand)
            operands.append(operand)
        return operands

    def _assigns(self, node: ast.Node) -> bool:
        if id(node) not in self._assigning:
            found = isinstance(node, ast.Assignment | ast.Increment)
            for child in ast.children(node):
                found = found or self._assigns(child)
            self._assigning[id(node)] = node, found
        return self._assigning[id(node)][1]

    def value(self, node: ast.Expression) -> Operand:
        """Adds the operations that evaluate `node`, and returns the operand with its value."""
        builder, span = self.builder, script_span(node.span)
        match node:
            case ast.Number():
                return Constant(node.value)
            case ast.String():
                return Constant(node.value.partition(b"\0")[0][: self.unit.max_string - 1])
            case symbols.Local() | GlobalUse() | symbols.ContextValue():
                return self.place(node).read()
            case ast.Unary():
                operator, right = _UNARY[node.operator]
                return builder.arithmetic(span, operator, self.value(node.operand), Constant(right))
            case ast.Binary(operator="&&" | "||"):
                return self._short_circuit(node)
            case ast.Binary():
                return self._combine(span, node.operator, *self.values([node.left, node.right]))
            case ast.Conditional():
                return self._conditional(node)
            case ast.Assignment():
                return self._assign(span, node.target, node.operator[:-1], node.value)
            case ast.Increment():
                step = 1 if node.operator == "++" else -1
                new = self._assign(span, node.target, "+", ast.Number(span, step))
                return new if node.is_prefix else builder.arithmetic(span, "-", new, Constant(step))
            case symbols.PrimitiveCall():
                return builder.invoke(span, node.primitive.name, *self.values(node.arguments))
            case symbols.Print():
                return self._print(node)
        op = self._single_op(node, span)
        builder.add(op)
        return op.result or Constant(0)

    def _single_op(self, node: ast.Expression, span: Span) -> ops.Op:
        new = self.builder.temporary
        match node:
            case symbols.FunctionCall():
                function, arguments = (
                    self.unit.functions[node.function],
                    self.values(node.arguments),
                )
                result = function.result and new(function.result.type)
                return ops.Call(span, result, arguments, function)
            case ast.Match():
                return self._match(node, span)
            case symbols.Contains(element=element):
                variable, keys, wildcards = self.slice(element)
                return ops.Contains(span, new(Type.LONG), keys, variable, wildcards=wildcards)
            case ast.Extractor(aggregate=GlobalUse() as aggregate):
                variable, keys, _ = self.slice(aggregate)
                return ops.Extract(span, new(Type.LONG), keys, variable, node.name)
            case symbols.Bucket(aggregate=aggregate):
                operands = self.values([*(aggregate.keys or ()), node.number])
                return ops.ReadBucket(
                    span, new(Type.LONG), operands, self.unit.globals[aggregate.symbol]
                )
            case symbols.Chart():
                variable, keys, _ = self.slice(node.aggregate)
                return ops.ReadHistogram(span, new(Type.BLOB), keys, variable)
            case symbols.Saved():
                return ops.Recall(span, new(type_of(node.cell)), [], node.slot)
            case symbols.Missing():
                return ops.Unavailable(span, new(type_of(node.cell)), [], node.reason)
            case symbols.EmbeddedC():
                of = Type.STRING if "/* string */" in node.code else Type.LONG
                return ops.Embedded(span, new(of), [], self.embedded(node, True, [], of))
        raise AssertionError(f"cannot lower {node}")

    def embedded(
        self, node: symbols.EmbeddedC, is_expression: bool, parameters: list[Variable], result: Type
    ) -> EmbeddedFunction:
        reads, writes = ([self.unit.globals[g] for g in used] for used in (node.reads, node.writes))
        text = EmbeddedText(node.code, node.span)
        return EmbeddedFunction(text, is_expression, parameters, result, reads, writes)

    def slice(self, use: GlobalUse) -> tuple[Global, list[Operand], frozenset[int]]:
        """Evaluates the keys, and returns the global, the keys and the wildcards' columns."""
        variable = self.unit.globals[use.symbol]
        keys = [None] * len(variable.key_types) if use.keys is None else use.keys
        wildcards = frozenset(column for column, key in enumerate(keys) if key is None)
        return variable, self.values(keys), wildcards

    def _match(self, node: ast.Match, span: Span) -> ops.Op:
        try:
            regex = compile_regex(node.pattern.value)
        except StapyError as error:
            raise error.at(node.pattern.span) from None
        subject, found = self.value(node.subject), self.builder.temporary(Type.LONG)
        match = ops.Match(span, found, [subject], regex)
        if not node.negated:
            return match
        self.builder.add(match)
        return ops.Arithmetic(span, self.builder.temporary(Type.LONG), [found, Constant(0)], "==")

    def _combine(self, span: Span, operator: str, left: Operand, right: Operand) -> Operand:
        if operator == ".":
            return self.builder.concatenate(span, left, right)
        return self.builder.arithmetic(span, operator, left, right)

    def _short_circuit(self, node: ast.Binary) -> Operand:
        builder, span = self.builder, node.span
        result = builder.temporary(Type.LONG)
        if_true, if_false = builder.branch(span, self.value(node.left))
        undecided, decided = (if_true, if_false) if node.operator == "&&" else (if_false, if_true)
        with builder.into(decided):
            builder.copy(span, result, Constant(int(node.operator == "||")))
        with builder.into(undecided):
            truth = builder.arithmetic(span, "!=", self.value(node.right), Constant(0))
            builder.copy(span, result, truth)
        return result

    def _conditional(self, node: ast.Conditional) -> Operand:
        builder = self.builder
        bodies = builder.branch(node.span, self.value(node.condition))
        result: Variable | None = None
        for body, branch in zip(bodies, (node.if_true, node.if_false), strict=True):
            with builder.into(body):
                value = self.value(branch)
                result = result or builder.temporary(value.type)
                # The types differ only where the result is thrown away.
                is_alike = value.type is result.type
                builder.copy(node.span, result, value if is_alike else ops.zero(result.type))
        assert result
        return result

    # Assignment

    def place(self, node: ast.Expression, operands: list[Operand] | None = None) -> Place:
        """How to read and write `node`. `operands` are its keys, if already evaluated."""
        builder, span = self.builder, script_span(node.span)
        if operands is None:
            operands = self.values(_parts_of(node))
        match node:
            case symbols.Local():
                local = self.variable(node.symbol)
                return Place(lambda: local, lambda new: builder.copy(span, local, new))
            case symbols.ContextValue():
                value_expr = ValueLowering(
                    builder, self.unit.architecture, span, node.access, operands
                )
                return Place(value_expr.read, value_expr.write)
            case GlobalUse():
                variable, keys = self.unit.globals[node.symbol], operands

                def load() -> Operand:
                    result = builder.temporary(variable.type)
                    builder.add(ops.Load(span, result, keys, variable))
                    return result

                return Place(
                    load, lambda new: builder.add(ops.Store(span, None, [*keys, new], variable))
                )
            case symbols.Missing():
                raise StapyError(*node.reason)
            case ast.Number():
                return Place(lambda: Constant(0), lambda new: None)  # --skip-badvars
        hint = "a value from a function's entry can only be read"
        raise StapyError("not-assignable", "this cannot be assigned to", span, hint)

    def _assign(
        self, span: Span, target: ast.Expression, operator: str, source: ast.Expression
    ) -> Operand:
        """`operator` is what stands before the `=`, and `<<` of `<<<` only for an aggregate."""
        builder = self.builder
        *parts, new = operands = self.values([*_parts_of(target), source])
        if isinstance(target, GlobalUse):
            variable = self.unit.globals[target.symbol]
            if variable.type is Type.AGGREGATE:
                builder.add(ops.Accumulate(span, None, operands, variable))
                return new
            if operator in ("+", "-"):
                amount = (
                    builder.arithmetic(span, "*", new, Constant(-1)) if operator == "-" else new
                )
                result = builder.temporary(Type.LONG)
                builder.add(ops.Add(span, result, [*parts, amount], variable))
                return result

        place = self.place(target, parts)
        if operator:
            new = self._combine(span, operator, place.read(), new)
        place.write(new)
        return new

    # Printing

    def _print(self, node: symbols.Print) -> Operand:
        builder, span = self.builder, script_span(node.span)
        pieces = self._formatted(node, node.format) if node.format else self._plain(node)
        result = builder.temporary(Type.STRING) if node.to_string else None
        if result:
            builder.copy(span, result, Constant(b""))
        op = ops.Format(span, result, [], b"")
        for text, operands in pieces:
            if len(op.operands) + len(operands) > _MOST_FORMAT_VALUES:
                builder.add(op)
                op = ops.Format(span, result, [], b"")
            op.format += text
            op.operands += operands
        builder.add(op)
        return result or Constant(0)

    def _plain(self, node: symbols.Print) -> list[tuple[bytes, list[Operand]]]:
        pieces: list[tuple[bytes, list[Operand]]] = []
        for argument, operand in zip(node.arguments, self.values(node.arguments), strict=True):
            if pieces:
                pieces.append((_literal(node.delimiter), []))
            if isinstance(argument, ast.String):
                pieces.append((_literal(argument.value), []))
            else:
                pieces.append((_PLAIN_CONVERSIONS[operand.type], [operand]))
        # A chart ends with its own newline, and stap adds no other.
        is_chart = any(isinstance(argument, symbols.Chart) for argument in node.arguments)
        return [*pieces, (b"\n" if node.newline and not is_chart else b"", [])]

    def _formatted(
        self, node: symbols.Print, format: ast.String
    ) -> list[tuple[bytes, list[Operand]]]:
        remaining = iter(self.values(node.arguments))
        pieces: list[tuple[bytes, list[Operand]]] = []
        for piece in fields_of(format, node.arguments):
            if not isinstance(piece, Field):
                pieces.append((piece, []))
                continue
            conversion, operands = piece.conversion, [next(remaining) for _ in piece.arguments]
            if conversion.letter in "mM":
                operands[-1] = self._dump(piece, operands)
            pieces.append((conversion.text, operands))
        return pieces

    def _dump(self, field: Field, operands: list[Operand]) -> Operand:
        """The precision says how many bytes to read."""
        conversion = field.conversion
        written = Constant(1 if conversion.precision is None else conversion.precision)
        count = operands[-2] if conversion.star_precision else written
        reader = "user_bytes" if "#" in conversion.flags else "kernel_bytes"
        return self.builder.invoke(field.arguments[-1].span, reader, operands[-1], count)


def _literal(text: bytes) -> bytes:
    return text.partition(b"\0")[0].replace(b"%", b"%%")


def _parts_of(place: ast.Expression) -> Sequence[ast.Expression | None]:
    if isinstance(place, GlobalUse):
        return place.keys or ()
    return place.operands if isinstance(place, symbols.ContextValue) else ()
