"""What names stand for, and the nodes that take the place of names once that is known."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from stapy.debuginfo.model.expressions import ValueExpr
from stapy.diagnostics import Diagnostic, Span
from stapy.elaborate.unify import TypeCell
from stapy.ir.histogram import Histogram
from stapy.ir.primitives import Primitive
from stapy.syntax import ast


@dataclass(eq=False)
class Symbol:
    """A variable of the script, with its type so far and how it is used."""

    name: str
    span: Span
    cell: TypeCell = field(default_factory=TypeCell)
    is_read: bool = False
    is_written: bool = False


@dataclass(eq=False)
class GlobalSymbol(Symbol):
    """A global, with the keys and the statistics that its uses call for."""

    declaration: ast.Global = field(kw_only=True)
    keys: list[TypeCell] | None = None
    """None until its first use shows whether it is an array."""
    shaped_at: Span | None = None
    histogram: Histogram | None = None
    keeps_squares: bool = False


class Routine(NamedTuple):
    """A handler, or one overload of a function."""

    span: Span
    parameters: list[Symbol]
    locals: dict[str, Symbol]
    body: ast.Statement
    offered: frozenset[str] = frozenset()
    """The variables that aliases assign, and that a probe need not use."""


@dataclass(eq=False)
class FunctionSymbol:
    """All the overloads that have one name and one number of parameters."""

    name: str
    span: Span
    parameters: list[TypeCell]
    result: TypeCell = field(default_factory=TypeCell)
    overloads: list[Routine] = field(default_factory=list)


class Access(NamedTuple):
    """How to read a value of the probed program."""

    value_expr: ValueExpr
    is_in_user_space: bool


@dataclass
class Local(ast.Expression):
    """A use of a local variable or a parameter."""

    symbol: Symbol


@dataclass
class GlobalUse(ast.Expression):
    """A scalar, an element or a slice. With keys of None, it is the whole of either."""

    symbol: GlobalSymbol
    keys: list[ast.Expression | None] | None


@dataclass
class Contains(ast.Expression):
    """The test `[keys] in array`."""

    element: GlobalUse


@dataclass
class Bucket(ast.Expression):
    """The count in one bucket of a histogram, as in `@hist_log(x)[N]`."""

    aggregate: GlobalUse
    number: ast.Expression


@dataclass
class Chart(ast.Expression):
    """A histogram as a whole, which can be printed or iterated over."""

    aggregate: GlobalUse


@dataclass
class FunctionCall(ast.Expression):
    """A call of a function of the script or of a tapset."""

    function: FunctionSymbol
    arguments: list[ast.Expression]


@dataclass
class PrimitiveCall(ast.Expression):
    """A call of a primitive of the runtime."""

    primitive: Primitive
    arguments: list[ast.Expression]


@dataclass
class Print(ast.Expression):
    """Any of the print family. Without a format, the values' types decide how they look."""

    format: ast.String | None
    arguments: list[ast.Expression]
    to_string: bool
    delimiter: bytes = b""
    newline: bool = False


@dataclass
class ContextValue(ast.Expression):
    """A value of the probed program. `operands` are the script's own pointer and indexes in it."""

    access: Access
    operands: list[ast.Expression]


@dataclass
class Missing(ast.Expression):
    """A context value that cannot be had, which matters only if it is used."""

    reason: Diagnostic
    cell: TypeCell = field(default_factory=TypeCell)


@dataclass
class Saved(ast.Expression):
    """An `@entry` value."""

    slot: int
    cell: TypeCell


@dataclass
class Iterate(ast.Statement):
    """A resolved `foreach`, over an array or over the buckets of a histogram."""

    loop: ast.Foreach
    """For its order. Its children are not resolved."""
    over: GlobalUse | Chart
    keys: list[ast.Expression]
    value: ast.Expression | None
    limit: ast.Expression | None
    body: ast.Statement


@dataclass
class Attempt(ast.Statement):
    """A resolved `try`. `message` is the variable that its `catch` names."""

    body: ast.Statement
    message: ast.Expression | None
    handler: ast.Statement


@dataclass
class EmbeddedC(ast.Expression, ast.Statement):
    """Embedded C, as an expression or a function's body, with the globals that its pragmas name."""

    code: str
    reads: list[GlobalSymbol]
    writes: list[GlobalSymbol]
