"""Works out the type of every variable, key, parameter and result."""

from __future__ import annotations

from stapy.diagnostics import ErrorList, Span, StapyError
from stapy.elaborate import symbols
from stapy.elaborate.printing import Field, fields_of
from stapy.elaborate.symbols import FunctionSymbol, GlobalSymbol, GlobalUse, Routine
from stapy.elaborate.unify import TypeCell
from stapy.ir.types import Type
from stapy.syntax import ast
from stapy.syntax.comparisons import COMPARISONS


class Inference:
    """Unifies the type cells of resolved routines, and puts each mismatch in `errors`."""

    def __init__(self, errors: ErrorList) -> None:
        self._errors = errors
        self._result = TypeCell()
        self._values: list[tuple[TypeCell, Span]] = []

    def declaration(self, symbol: GlobalSymbol) -> None:
        if initial := symbol.declaration.initial:
            self.same(symbol.cell, initial)

    def function(self, function: FunctionSymbol) -> None:
        self._result = function.result
        for overload in function.overloads:
            self.routine(overload)

    def routine(self, routine: Routine) -> None:
        self._statement(routine.body)

    def finish(self) -> None:
        """Makes a long of each value whose type is still open, and refuses any but a scalar."""
        for cell, span in self._values:
            if cell.type is not Type.STRING:
                TypeCell(Type.LONG).expect(cell, span)
        self._values.clear()

    def same(self, expected: TypeCell, node: ast.Expression) -> TypeCell:
        """Requires `node` to be a value of the type `expected`, and returns that cell."""
        expected.expect(self._value(node), node.span)
        return expected

    def _require(self, expected: Type, *nodes: ast.Expression) -> None:
        for node in nodes:
            TypeCell(expected, node.span).expect(self._type(node), node.span)

    def _value(self, node: ast.Expression) -> TypeCell:
        cell = self._type(node)
        if cell.type not in (None, Type.LONG, Type.STRING):
            TypeCell(Type.LONG).expect(cell, node.span)
        self._values.append((cell, node.span))
        return cell

    def _has_types(self, node: ast.Statement) -> bool:
        """A statement with an error is left out, so that it causes no other."""
        known = len(self._values)
        try:
            self._statement(node)
        except StapyError as error:
            del self._values[known:]
            self._errors.add(error)
            return False
        return True

    def _statement(self, node: ast.Statement) -> None:
        match node:
            case ast.Block():
                node.statements = list(filter(self._has_types, node.statements))
            case ast.Evaluate():
                self._effect(node.expression)
            case ast.If():
                self._require(Type.LONG, node.condition)
                for branch in filter(None, (node.then, node.otherwise)):
                    self._statement(branch)
            case ast.For():
                for part in filter(None, (node.start, node.step)):
                    self._effect(part)
                self._require(Type.LONG, *filter(None, [node.condition]))
                self._statement(node.body)
            case symbols.Iterate():
                self._iterate(node)
            case ast.Delete():
                self._type(node.target)
            case symbols.Attempt():
                self._statement(node.body)
                self._require(Type.STRING, *filter(None, [node.message]))
                self._statement(node.handler)
            case ast.Return(value=ast.Expression() as value):
                self.same(self._result, value)
            case symbols.EmbeddedC() if "STAP_RETVALUE" in node.code or "__retvalue" in node.code:
                self._values.append((self._result, node.span))

    def _effect(self, node: ast.Expression) -> None:
        if isinstance(node, ast.Conditional):
            self._require(Type.LONG, node.condition)
            self._effect(node.if_true)
            self._effect(node.if_false)
        elif isinstance(node, ast.Binary) and node.operator in ("&&", "||"):
            self._require(Type.LONG, node.left)
            if isinstance(node.right, symbols.Print) and not node.right.to_string:
                self._print(node.right)
            else:
                self._require(Type.LONG, node.right)
        elif isinstance(node, GlobalUse | symbols.Chart):
            self._value(node)
        else:
            self._type(node)

    def _iterate(self, node: symbols.Iterate) -> None:
        element = self._type(node.over)
        if isinstance(node.over, symbols.Chart):
            self._require(Type.LONG, *node.keys, *filter(None, [node.value]))
        else:
            for cell, key in zip(node.over.symbol.keys or (), node.keys, strict=True):
                self.same(cell, key)
            if node.value:
                self._value(node.value).expect(element, node.over.span)
            if node.loop.sort_extractor:
                TypeCell(Type.AGGREGATE, node.span).expect(element, node.over.span)
        self._require(Type.LONG, *filter(None, [node.limit]))
        self._statement(node.body)

    def _type(self, node: ast.Expression) -> TypeCell:
        match node:
            case symbols.Local():
                return node.symbol.cell
            case GlobalUse():
                for cell, key in zip(node.symbol.keys or (), node.keys or (), strict=False):
                    if key:
                        self.same(cell, key)
                return node.symbol.cell
            case symbols.Saved() | symbols.Missing():
                return node.cell
            case ast.Conditional():
                self._require(Type.LONG, node.condition)
                return self.same(self._value(node.if_true), node.if_false)
            case ast.Assignment(operator="="):
                return self.same(self._value(node.target), node.value)
            case symbols.FunctionCall():
                for cell, argument in zip(node.function.parameters, node.arguments, strict=True):
                    self.same(cell, argument)
                return node.function.result
        return TypeCell(self._fixed_type(node), node.span)

    def _fixed_type(self, node: ast.Expression) -> Type:
        """For the nodes whose type does not depend on that of their operands."""
        match node:
            case ast.String():
                return Type.STRING
            case (
                ast.Binary(operator=".", left=left, right=right)
                | ast.Assignment(operator=".=", target=left, value=right)
            ):
                self._require(Type.STRING, left, right)
                return Type.STRING
            case ast.Binary() if node.operator in COMPARISONS:
                self.same(self._value(node.left), node.right)
            case ast.Assignment(operator="<<<"):
                self._require(Type.AGGREGATE, node.target)
                self._require(Type.LONG, node.value)
            case ast.Binary(left=left, right=right) | ast.Assignment(target=left, value=right):
                self._require(Type.LONG, left, right)
            case ast.Unary(operand=operand) | ast.Increment(target=operand):
                self._require(Type.LONG, operand)
            case ast.Match():
                self._require(Type.STRING, node.subject)
            case ast.Extractor():
                self._require(Type.AGGREGATE, node.aggregate)
            case symbols.Bucket():
                self._require(Type.AGGREGATE, node.aggregate)
                self._require(Type.LONG, node.number)
            case symbols.Chart():
                self._require(Type.AGGREGATE, node.aggregate)
                return Type.BLOB
            case symbols.Contains():
                self._type(node.element)
            case symbols.ContextValue():
                self._require(Type.LONG, *node.operands)
            case symbols.PrimitiveCall():
                for expected, argument in zip(
                    node.primitive.parameters, node.arguments, strict=True
                ):
                    self._require(expected, argument)
                return node.primitive.result
            case symbols.Print():
                self._print(node)
                return Type.STRING if node.to_string else Type.VOID
            case symbols.EmbeddedC() if "/* string */" in node.code:
                return Type.STRING
        return Type.LONG

    def _print(self, node: symbols.Print) -> None:
        if node.format is None:
            for argument in node.arguments:
                (self._type if isinstance(argument, symbols.Chart) else self._value)(argument)
            return
        for field in fields_of(node.format, node.arguments):
            if isinstance(field, Field):
                *sizes, value = field.arguments
                self._require(Type.LONG, *sizes)
                self._require(Type.STRING if field.conversion.letter == "s" else Type.LONG, value)
