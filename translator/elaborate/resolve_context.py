"""Puts a site's answers in the place of the context values that a routine names."""

from __future__ import annotations

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Self

from stapy.debuginfo.model.expressions import AtEntry, EntryRegister, Operand, Rendering, rewritten
from stapy.diagnostics import Diagnostic, Reporter, Span, StapyError
from stapy.elaborate import context, symbols
from stapy.elaborate.binding import Binding
from stapy.elaborate.context import Exchanged, Listing, Refusal, Text
from stapy.elaborate.library import home_of
from stapy.elaborate.symbols import Access, FunctionSymbol
from stapy.elaborate.unify import TypeCell
from stapy.ir.primitives import PRIMITIVES
from stapy.syntax import ast

_Value = Access | Rendering | Listing


class ContextResolver(ABC):
    """The part of `Resolver` that handles `$` variables, `@defined` and `@entry`."""

    def __init__(
        self, reporter: Reporter, binding: Binding, at_entry: bool, skips_bad: bool
    ) -> None:
        self._reporter = reporter
        self._skips_bad = skips_bad
        self._binding = binding
        self._at_entry = at_entry
        self.entry: Self | None = None
        """Only a return probe's handler has this, for its `@entry` values."""
        self.saved: list[tuple[ast.Expression, TypeCell]] = []

    @abstractmethod
    def value(self, node: ast.Expression) -> ast.Expression: ...

    @abstractmethod
    def _function_known_as(
        self, key: Hashable, overloads: list[ast.Function]
    ) -> FunctionSymbol: ...

    @abstractmethod
    def _add_probe(self, text: str) -> None: ...

    def _is_defined(self, operand: ast.Expression) -> int:
        if isinstance(operand, ast.Entry):
            return int(self.entry is not None and self.entry._is_defined(operand.operand))
        if context.is_question(operand):
            answer = self._binding.answers[id(operand), self._at_entry]
            parts = context.operands_of(operand)
            return int(not isinstance(answer, Refusal) and all(map(self._is_defined, parts)))
        parts = [child for child in ast.children(operand) if isinstance(child, ast.Expression)]
        if isinstance(operand, ast.Conditional) and isinstance(operand.condition, ast.Defined):
            parts = [parts[1 if self._is_defined(operand.condition.operand) else 2]]
        return int(isinstance(operand, ast.Defined) or all(map(self._is_defined, parts)))

    def _answer(self, question: ast.Expression) -> ast.Expression:
        span, answer = question.span, self._binding.answers[id(question), self._at_entry]
        operands = context.operands_of(question)
        if isinstance(answer, Refusal):
            if isinstance(root := context.loose_root(question), ast.Name):
                self.value(root)  # So that it is not reported as unused.
            # Tapsets offer many values that a script never uses.
            is_offered = home_of(question).is_library
            reason = answer.error.diagnostic if is_offered else answer.explained()
            return self._refused(question, reason)
        if isinstance(answer, Text):
            if answer.text is None:
                return symbols.PrimitiveCall(span, PRIMITIVES["probe_function"], [])
            return ast.String(span, answer.text.encode(errors="surrogateescape"))
        if isinstance(answer, Exchanged):
            return symbols.PrimitiveCall(span, PRIMITIVES["value"], [])
        if not self._binding.is_return or self._at_entry or not context.is_of_the_call(question):
            values = [self.value(operand) for operand in operands]
            return self._read(span, self._with_entry_values(question, answer, values), values)
        if not all(isinstance(operand, ast.Number) for operand in operands):
            message = "this is gone when the function returns"
            raise StapyError("needs-entry", message, span, "write @entry() around it")
        if not span.source.is_library:
            message = "in a return probe, this is the value from when the function was entered"
            hint = "write @entry() around it to say so"
            self._reporter.warn(Diagnostic("implicit-entry", message, span, hint))
        return self._keep(question, self._read(span, answer, operands))

    def _with_entry_values(
        self, question: ast.Expression, answer: _Value, operands: list[ast.Expression]
    ) -> _Value:
        """Makes one more of the `operands` of each part that must be read on entry."""
        numbers: dict[AtEntry, int] = {}

        def saved(part: AtEntry) -> Operand:
            if part not in numbers:
                numbers[part] = len(operands)
                value = symbols.ContextValue(question.span, Access(part.value, True), [])
                operands.append(self._keep(question, value))
            return Operand(numbers[part])

        def shown(text: Rendering) -> Rendering:
            fields = (x._replace(value=rewritten(x.value, AtEntry, saved)) for x in text.fields)
            return text._replace(fields=tuple(fields))

        def kept(part: EntryRegister) -> Operand:
            operands.append(self._entry_register(question.span, part))
            return Operand(len(operands) - 1)

        if isinstance(answer, Access):
            value = rewritten(rewritten(answer.value_expr, AtEntry, saved), EntryRegister, kept)
            return answer._replace(value_expr=value)
        if isinstance(answer, Listing):
            return Listing(tuple((name, shown(each)) for name, each in answer.variables))
        return shown(answer)

    def _entry_register(self, span: Span, wanted: EntryRegister) -> ast.Expression:
        """Adds the probe that keeps the register, and returns the call that fetches it."""
        place = zlib.crc32(f"{wanted.name} {wanted.function}".encode())
        keep = f"__keep_entry_value({place}, $__frame_on_entry, $__register_{wanted.name})"
        for match in self._binding.matches:
            owner = re.split(r"\.(?:function|statement)\(", match.point)[0]
            self._add_probe(f"probe {owner}.function({wanted.function:#x}).call {{ {keep} }}")
        call = self.value(ast.Call(span, "__entry_value", [ast.Number(span, place)] * 2))
        assert isinstance(call, symbols.FunctionCall)
        call.arguments[1] = symbols.ContextValue(span, Access(wanted.frame, False), [])
        return call

    def _is_exchanged(self, node: ast.Expression) -> bool:
        return isinstance(self._binding.answers.get((id(node), self._at_entry)), Exchanged)

    def _exchange(self, node: ast.Assignment) -> ast.Expression:
        """`$value` may grow longer than a string, so it is never read to be added to."""
        if self._binding.answers[id(node.target), self._at_entry] != Exchanged(is_writable=True):
            message = "$value holds what was written, so it cannot be changed"
            raise StapyError("not-assignable", message, node.span, "copy it to a variable")
        primitive = PRIMITIVES["set_value" if node.operator == "=" else "append_value"]
        return symbols.PrimitiveCall(node.span, primitive, [self.value(node.value)])

    def _refused(self, question: ast.Expression, reason: Diagnostic) -> ast.Expression:
        if not self._skips_bad:
            return symbols.Missing(question.span, reason)
        is_text = isinstance(question, ast.PrettyPrint) or context.is_listing(question)
        stand_in = "an empty string" if is_text else "0"
        self._reporter.warn(reason._replace(hint=f"{stand_in} is used in its place"))
        return ast.String(question.span, b"") if is_text else ast.Number(question.span, 0)

    def _read(self, span: Span, answer: _Value, operands: list[ast.Expression]) -> ast.Expression:
        if isinstance(answer, Access):
            return symbols.ContextValue(span, answer, operands)
        if isinstance(answer, Rendering):
            return self._text(span, answer, operands)
        format, arguments = [], []
        for name, rendering in answer.variables:
            text = self._text(span, rendering, operands)
            is_plain = isinstance(text, symbols.Print)
            format.append(f"{name.replace('%', '%%')}={rendering.format if is_plain else '%s'}")
            arguments += text.arguments if isinstance(text, symbols.Print) else [text]
        return _sprintf(span, " ".join(format), arguments)

    def _text(
        self, span: Span, rendering: Rendering, operands: list[ast.Expression]
    ) -> ast.Expression:
        """A value that needs memory is read in a function, which says ERROR if that fails."""
        if not operands and not rendering.reads_memory:
            return _formatted(span, rendering, [])
        names = [f"operand {number}" for number in range(len(operands))]
        text = _formatted(span, rendering, [ast.Name(span, name) for name in names])
        attempt, fallback = (
            ast.Block(span, [ast.Return(span, value)])
            for value in (text, ast.String(span, b"ERROR"))
        )
        parameters = [ast.Parameter(span, name, "long") for name in names]
        body = ast.Block(span, [ast.Try(span, attempt, None, fallback)])
        function = ast.Function(span, "pretty_print", parameters, "string", body)
        symbol = self._function_known_as((rendering, len(operands)), [function])
        return symbols.FunctionCall(span, symbol, operands)

    def _save(self, node: ast.Entry) -> ast.Expression:
        return self._keep(node, self.entry.value(node.operand) if self.entry else node.operand)

    def _keep(self, node: ast.Expression, at_entry: ast.Expression) -> ast.Expression:
        if self.entry is None:
            message = "a value from a function's entry can be used only in a .return probe itself"
            hint = "use @entry() in the probe, and pass its value to functions"
            return symbols.Missing(
                node.span, Diagnostic("misplaced-entry", message, node.span, hint)
            )
        if isinstance(at_entry, symbols.Missing):
            return at_entry
        self.saved.append((at_entry, cell := TypeCell()))
        return symbols.Saved(node.span, len(self.saved) - 1, cell)


def _formatted(span: Span, rendering: Rendering, operands: list[ast.Expression]) -> symbols.Print:
    quote = "user_string_quoted" if rendering.is_in_user_space else "kernel_string_quoted"
    arguments: list[ast.Expression] = []
    for value_expr, is_string, sides in rendering.fields:
        value = symbols.ContextValue(span, Access(value_expr, rendering.is_in_user_space), operands)
        if sides:
            arguments.append(
                ast.Conditional(span, value, *(_formatted(span, x, operands) for x in sides))
            )
        else:
            arguments.append(ast.Call(span, quote, [value]) if is_string else value)
    return _sprintf(span, rendering.format, arguments)


def _sprintf(span: Span, format: str, arguments: list[ast.Expression]) -> symbols.Print:
    text = ast.String(span, format.encode(errors="surrogateescape"))
    return symbols.Print(span, text, arguments, to_string=True)
