"""The rules of syntax that the grammar does not express."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from stapy.diagnostics import Note, Span, StapyError
from stapy.syntax import ast, limits

_PRINTS_VALUES = {"print", "println", "sprint", "sprintln"}
_PRINTS_FORMAT = {"printf", "sprintf"}
_PRINTS_DELIMITED = {"printd", "printdln", "sprintd", "sprintdln"}
_PRINTS = _PRINTS_VALUES | _PRINTS_FORMAT | _PRINTS_DELIMITED | {"print_char"}

_VARIABLE = (ast.Name, ast.ContextVariable)
_INTRINSICS: dict[str, tuple[str, list[type | tuple[type, ...]]]] = {
    "const": ('"NAME"', [ast.String]),
    "enum": ('"NAME"', [ast.String]),
    "perf": ('"counter"', [ast.String]),
    "probewrite": ("variable", [_VARIABLE]),
    "kregister": ("NUMBER", [ast.Number]),
    "uregister": ("NUMBER", [ast.Number]),
    "kderef": ("SIZE, address", [ast.Number, ast.Expression]),
    "uderef": ("SIZE, address", [ast.Number, ast.Expression]),
}
_GURU_INTRINSICS = {"const", "kregister", "kderef"}


def check_file(file: ast.File, *, guru_mode: bool) -> None:
    """Raises an error at the first construct that parses but is not allowed."""
    _check_unique(each for each in file.declarations if isinstance(each, ast.Global))
    for declaration in file.declarations:
        for level in levels(declaration):
            for node in level:
                _check_node(node, declaration, guru_mode)


def levels(root: ast.Node) -> Iterator[list[ast.Node]]:
    """The nodes of a tree, level by level. A tree that is too deep is refused."""
    level = [root]
    for _ in range(limits.TREE_DEPTH):
        yield level
        level = [child for node in level for child in ast.children(node)]
        if not level:
            return
    raise too_deep(level[0].span)


def too_deep(span: Span) -> StapyError:
    """Returns the error for a tree that is deeper than `limits.TREE_DEPTH` at `span`."""
    return StapyError(
        "too-deep",
        f"this is nested or chained more than {limits.TREE_DEPTH:,} levels deep",
        span,
        "split it into several statements or functions",
    )


def _check_node(node: ast.Node, declaration: ast.Node, guru_mode: bool) -> None:
    match node:
        case ast.Name() if node.name in _PRINTS:
            message = f"'{node.name}' is a built-in function, not a variable"
            raise StapyError("syntax", message, node.span, f"call it as {node.name}(...)")
        case ast.Call():
            _check_call(node)
        case ast.Return() if not isinstance(declaration, ast.Function):
            message = "'return' is allowed only in a function"
            raise StapyError("syntax", message, node.span, "leave a probe's handler with 'next'")
        case ast.Function():
            _check_unique(node.parameters)
        case ast.EmbeddedCode() | ast.EmbeddedExpression() if not guru_mode:
            _require_library(node, "embedded C")
        case ast.Cast(type_name=""):
            hint = 'name one: @cast(pointer, "task_struct")'
            raise StapyError("syntax", "this @cast names no type", node.span, hint)
        case ast.Intrinsic():
            _check_intrinsic(node)
            if node.name in _GURU_INTRINSICS and not guru_mode:
                _require_library(node, f"@{node.name}")


def _check_unique(variables: Iterable[ast.Global | ast.Parameter]) -> None:
    seen: dict[str, ast.Node] = {}
    for variable in variables:
        first = seen.setdefault(variable.name, variable)
        if first is not variable:
            raise StapyError(
                "duplicate-name",
                f"'{variable.name}' is declared twice",
                variable.span,
                "remove or rename one of them",
                (Note("first declared here", first.span),),
            )


def _require_library(node: ast.Node, what: str) -> None:
    if not node.span.source.is_library:
        raise StapyError(
            "needs-guru-mode",
            f"{what} is allowed only in guru mode",
            node.span,
            "add -g if you trust this script: it can then crash or corrupt the system",
        )


def _check_intrinsic(node: ast.Intrinsic) -> None:
    usage, kinds = _INTRINSICS[node.name]
    arguments = node.arguments
    if (
        len(arguments) != len(kinds)
        or not all(map(isinstance, arguments, kinds))
        or arguments[0] == ast.String(node.span, b"")
    ):
        message = f"these are not the arguments that @{node.name} takes"
        raise StapyError("syntax", message, node.span, f"write @{node.name}({usage})")


def _check_call(call: ast.Call) -> None:
    name, count = call.name, len(call.arguments)
    first = call.arguments[0] if count else None
    if isinstance(first, ast.Histogram) and name not in _PRINTS_VALUES:
        message = f"a histogram cannot be passed to {name}"
        raise StapyError("syntax", message, first.span, "show it with print or sprint")
    if name in _PRINTS_FORMAT and not isinstance(first, ast.String):
        needs, usage = "a string literal as its format", '"%d\\n", value'
    elif name in _PRINTS_DELIMITED and not (isinstance(first, ast.String) and count >= 3):
        needs, usage = "a string literal as its delimiter, then two or more values", '", ", a, b'
    elif name in ("print", "sprint", "print_char") and not count:
        needs, usage = "a value", "value"
    else:
        return
    raise StapyError("syntax", f"{name} needs {needs}", call.span, f"write {name}({usage})")
