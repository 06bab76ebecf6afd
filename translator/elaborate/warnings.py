"""Warnings about names and values that the user's own scripts do not put to use."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice

from stapy.diagnostics import Diagnostic, Span, did_you_mean
from stapy.elaborate import symbols
from stapy.elaborate.library import home_of
from stapy.elaborate.symbols import FunctionSymbol, Routine, Symbol
from stapy.elaborate.tables import Tables
from stapy.syntax import ast

_MOST_NAMES_COMPARED = 100
_END_OF_LINE = r"[ \t]*(?:(?:#|//).*|/\*.*\*/[ \t]*)?\n(?:[ \t]*\n)*([ \t]*)"
_MAY_ACT = ast.Assignment | ast.Increment | ast.Match | symbols.FunctionCall | symbols.EmbeddedC


def unused_declarations(tables: Tables) -> Iterator[ast.Global | ast.Function]:
    """The globals and functions of the user's scripts that no probe leads to."""
    for source, file in tables.library.used.items():
        for each in file.declarations if not source.is_library else ():
            if isinstance(each, ast.Global) and id(each) not in tables.globals:
                yield each
            if isinstance(each, ast.Function) and id(each) not in tables.called:
                yield each


def warnings_about(tables: Tables, routines: Iterable[Routine]) -> Iterator[Diagnostic]:
    """The warnings about unused names, variables never assigned, and misused values."""
    for each in unused_declarations(tables):
        is_global = isinstance(each, ast.Global)
        message = f"the {'global' if is_global else 'function'} '{each.name}' is never used"
        yield Diagnostic(
            "unused-global" if is_global else "unused-function", message, each.span, "remove it"
        )

    global_names = [symbol.name for symbol in tables.globals.values()][:_MOST_NAMES_COMPARED]
    for variable in tables.globals.values():
        is_set = variable.is_written or variable.declaration.initial
        if not is_set and not home_of(variable.declaration).is_library:
            yield _never_assigned(variable, global_names)

    gives_value = cache(_gives_value)
    for routine in routines:
        yield from _misused_values(routine, gives_value)
        names = [*islice(routine.locals, _MOST_NAMES_COMPARED), *global_names]
        for symbol in routine.locals.values():
            if symbol in routine.parameters or symbol.span.source.is_library:
                continue
            if not symbol.is_written:
                yield _never_assigned(symbol, names)
            elif not symbol.is_read and symbol.name not in routine.offered:
                message = f"'{symbol.name}' is assigned, but its value is never used"
                yield Diagnostic("unused-variable", message, symbol.span, "use it, or remove it")


def _misused_values(
    routine: Routine, gives_value: Callable[[FunctionSymbol], bool]
) -> Iterator[Diagnostic]:
    for node in _walk(routine.body):
        if home_of(node).is_library:
            continue
        if isinstance(node, ast.Evaluate) and not any(map(_may_act, ast.walk(node))):
            hint = "use its value, or remove it"
            yield Diagnostic("no-effect", "this statement has no effect", node.span, hint)
        elif isinstance(node, ast.Return) and node.value and _runs_on(node.span):
            message = "this 'return' takes the next line as its value"
            hint = "write 'return;' to return nothing, or indent the value further"
            yield Diagnostic("return-runs-on", message, node.span, hint)
        elif isinstance(node, ast.Assignment | symbols.Print):
            for call in ast.children(node):
                if isinstance(call, symbols.FunctionCall) and not gives_value(call.function):
                    message = f"{call.function.name}() returns no value"
                    yield Diagnostic("no-result", message, call.span, "add a return statement")


def _runs_on(keyword: Span) -> bool:
    """Whether it ends its line, and the next one is not indented as a continuation."""
    ending = re.compile(_END_OF_LINE).match(keyword.source.text, keyword.end)
    line = keyword.source.line(keyword.line).expandtabs()
    return bool(ending and len(ending[1].expandtabs()) <= len(line) - len(line.lstrip()))


def _gives_value(function: FunctionSymbol) -> bool:
    return any(
        isinstance(node, symbols.EmbeddedC) or (isinstance(node, ast.Return) and node.value)
        for overload in function.overloads
        for node in _walk(overload.body)
    )


def _walk(body: ast.Node) -> Iterator[ast.Node]:
    """Like `ast.walk`, without the unresolved copy that each foreach keeps of itself."""
    pending = [body]
    while pending:
        yield (node := pending.pop())
        pending += [each for each in ast.children(node) if not isinstance(each, ast.Foreach)][::-1]


def _may_act(node: ast.Node) -> bool:
    if isinstance(node, symbols.PrimitiveCall):
        return node.primitive.has_effect
    return not node.to_string if isinstance(node, symbols.Print) else isinstance(node, _MAY_ACT)


def _never_assigned(symbol: Symbol, others: list[str]) -> Diagnostic:
    hint = did_you_mean(symbol.name, set(others) - {symbol.name})
    message = f"'{symbol.name}' is never assigned, so it is always zero or empty"
    return Diagnostic("never-assigned", message, symbol.span, hint or "assign it, or remove it")
