"""The end probe that prints a global which the script writes and never reads, as stap does."""

from __future__ import annotations

from stapy.elaborate.symbols import GlobalSymbol
from stapy.ir.types import Type
from stapy.syntax import ast

_EXTRACTORS = ("count", "min", "max", "sum", "avg")


def summary_of(symbol: GlobalSymbol) -> ast.Probe:
    """The `end` probe that prints this global, with a line for each element of an array."""
    span, array = symbol.span, ast.Name(symbol.span, symbol.name)
    # No script can spell these names, so they cannot be globals.
    keys = [ast.Name(span, f"key {column}") for column in range(len(symbol.keys or ()))]
    element: ast.Expression = ast.Index(span, array, [*keys]) if keys else array
    label = symbol.name
    if keys:
        label += f"[{','.join(_conversion(key.type) for key in symbol.keys or ())}]"

    def printed(format: str, *values: ast.Expression) -> ast.Statement:
        arguments = [ast.String(span, f"{label}{format}\n".encode()), *keys, *values]
        return ast.Evaluate(span, ast.Call(span, "printf", arguments))

    if symbol.cell.type is Type.AGGREGATE:
        statistics = [ast.Extractor(span, name, element, []) for name in _EXTRACTORS]
        full = printed("".join(f" @{name}=%d" for name in _EXTRACTORS), *statistics)
        body: ast.Statement = ast.If(span, statistics[0], full, printed(" @count=0x0"))
    else:
        body = printed("=" + _conversion(symbol.cell.type), element)
    if keys:
        body = ast.Foreach(span, None, keys, array, None, -1, 0, None, None, body)
    end = ast.ProbePoint(span, [ast.Component(span, "end", None)])
    return ast.Probe(span, [end], ast.Block(span, [body]))


def _conversion(of: Type | None) -> str:
    return '"%s"' if of is Type.STRING else "%d"
