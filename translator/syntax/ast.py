"""The syntax tree. Two trees are equal if they mean the same, wherever their text stood."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, dataclass_transform

from stapy.diagnostics import Span

TypeName = Literal["long", "string"]
AnyNode = TypeVar("AnyNode", bound="Node")


@dataclass_transform()
def _node(kind: type[AnyNode]) -> type[AnyNode]:
    """They share `Node`'s methods: to generate each its own would slow every start."""
    return dataclass(eq=False, repr=False)(kind)


@_node
class Node:
    """The base of all nodes. Equality and `repr` ignore the span."""

    span: Span
    """The token that best stands for the node: its name, keyword or operator."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._meaning() == other._meaning()

    def __repr__(self) -> str:
        parts = (f"{name}={value!r}" for name, value in self._meaning().items())
        return f"{type(self).__name__}({', '.join(parts)})"

    def _meaning(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "span"}


# Expressions


class Expression(Node):
    """The base of the nodes that have a value."""


@_node
class Number(Expression):
    """An integer literal, such as `10`, `0xa` or `012`."""

    value: int
    """Wrapped into the signed 64-bit range."""


@_node
class String(Expression):
    """A string literal, `"text"`."""

    value: bytes
    """With escapes decoded and adjacent literals joined."""


@_node
class Name(Expression):
    """The bare name of a script's variable or array."""

    name: str


@_node
class Histogram(Expression):
    """`@hist_log(aggregate)` or `@hist_linear(aggregate, low, high, width)`."""

    kind: Literal["log", "linear"]
    aggregate: Expression
    bounds: list[int]


@_node
class Index(Expression):
    """`base[keys]`. A key of None is the wildcard `*`."""

    base: Name | Histogram
    keys: list[Expression | None]


@_node
class Membership(Expression):
    """`[keys] in array`. A key of None is the wildcard `*`."""

    keys: list[Expression | None]
    array: Name | Histogram


@_node
class Unary(Expression):
    """A prefix operator and its operand, such as `-a` or `!a`."""

    operator: str
    """One of + - ! ~"""
    operand: Expression


@_node
class Binary(Expression):
    """`left operator right`, such as `a + b`."""

    operator: str
    """Arithmetic, bitwise, shift (<< >> >>>), comparison, logical (&& ||) or concatenation (.)"""
    left: Expression
    right: Expression


@_node
class Match(Expression):
    """`subject =~ "pattern"`, or `!~` if negated."""

    subject: Expression
    pattern: String
    negated: bool


@_node
class Conditional(Expression):
    """`condition ? if_true : if_false`."""

    condition: Expression
    if_true: Expression
    if_false: Expression


@_node
class Assignment(Expression):
    """`target = value`, a compound assignment, or `aggregate <<< value`."""

    operator: str
    """`=`, `<<<`, or a compound such as `+=` and `.=`"""
    target: Expression
    value: Expression


@_node
class Increment(Expression):
    """`++target`, `--target`, `target++` or `target--`."""

    operator: Literal["++", "--"]
    target: Expression
    is_prefix: bool


@_node
class Call(Expression):
    """A function call. The print family is told apart by name, during elaboration."""

    name: str
    arguments: list[Expression]


@_node
class Extractor(Expression):
    """`@count`, `@sum`, `@min`, `@max`, `@avg` or `@variance`, named without the `@`."""

    name: str
    aggregate: Expression
    parameters: list[int]


@_node
class ContextVariable(Expression):
    """`$name`, or `$$name`: the name is kept without its first `$`."""

    name: str


@_node
class ProgramVariable(Expression):
    """`@var("name@file", "module")`."""

    name: str
    module: str | None


@_node
class Cast(Expression):
    """`@cast(operand, "type", "module")`, where the module is optional."""

    operand: Expression
    type_name: str
    module: str | None


@_node
class Member(Expression):
    """`base->name`."""

    base: Expression
    name: str


@_node
class Element(Expression):
    """`base[index]`, where base is a value of the probed program and not a script's array."""

    base: Expression
    index: Expression


@_node
class PrettyPrint(Expression):
    """`operand$` (depth 1) or `operand$$` (depth 2)."""

    operand: Expression
    depth: int


@_node
class AddressOf(Expression):
    """`&operand`, the address of a value of the probed program."""

    operand: Expression


@_node
class Defined(Expression):
    """`@defined(operand)`, which tests whether the operand can be resolved."""

    operand: Expression


@_node
class Entry(Expression):
    """`@entry(operand)`: in a return probe, the value that the operand had on entry."""

    operand: Expression


@_node
class Intrinsic(Expression):
    """An @-operator with only literal operands, named without the `@`: `@perf`, `@const` ..."""

    name: str
    arguments: list[Expression]


@_node
class EmbeddedExpression(Expression):
    """`%{ ... %}` as an operand: an expression in C."""

    code: str


# Statements


class Statement(Node):
    """The base of the nodes that a block can hold."""


@_node
class Block(Statement):
    """`{ ... }`. A lone `;` where a statement is required is an empty block."""

    statements: list[Statement]


@_node
class Evaluate(Statement):
    """An expression that is used as a statement."""

    expression: Expression


@_node
class If(Statement):
    """`if (condition) then else otherwise`, where the `else` part is optional."""

    condition: Expression
    then: Statement
    otherwise: Statement | None


@_node
class For(Statement):
    """A `for` loop, or a `while` loop if it has only a condition."""

    start: Expression | None
    condition: Expression | None
    step: Expression | None
    body: Statement


@_node
class Foreach(Statement):
    """`foreach (value = [keys] in base[slice] limit N) body`, sorted by a `+` or `-`."""

    value: Name | None
    keys: list[Name]
    base: Name | Histogram
    slice: list[Expression | None] | None
    sort_direction: int
    """1 for ascending, -1 for descending, 0 for unsorted."""
    sort_column: int
    """0 for the value, else the number of the key, from 1."""
    sort_extractor: str | None
    limit: Expression | None
    body: Statement


@_node
class Delete(Statement):
    """`delete target`."""

    target: Expression


@_node
class Try(Statement):
    """`try { body } catch (message) { handler }`, where `(message)` is optional."""

    body: Block
    message: Name | None
    handler: Block


@_node
class Return(Statement):
    """`return`, with or without a value."""

    value: Expression | None


@_node
class Jump(Statement):
    """`break`, `continue` or `next`."""

    keyword: Literal["break", "continue", "next"]


# Declarations


@_node
class EmbeddedCode(Statement):
    """`%{ ... %}` at the top of a file, or as the body of a function."""

    code: str


@_node
class Component(Node):
    """One dotted part of a probe point. Its name may hold `*` wildcards."""

    name: str
    argument: int | bytes | None


@_node
class ProbePoint(Node):
    """One probe point. Braces have been expanded into several of these."""

    components: list[Component]
    optional: bool = False
    """`?`"""
    sufficient: bool = False
    """`!`"""
    condition: Expression | None = None


@_node
class Probe(Node):
    """`probe points { body }`."""

    points: list[ProbePoint]
    body: Block


@_node
class Alias(Node):
    """`probe name = points { prologue }, { epilogue }`, or `probe name += points { epilogue }`."""

    names: list[ProbePoint]
    points: list[ProbePoint]
    prologue: Block | None
    epilogue: Block | None


@_node
class Parameter(Node):
    """A function's parameter: `name`, `name:long` or `name:string`."""

    name: str
    type: TypeName | None


@_node
class Function(Node):
    """`function name:result(parameters):priority { body }`, perhaps `private`."""

    name: str
    parameters: list[Parameter]
    result: TypeName | None
    body: Block | EmbeddedCode
    priority: int | None = None
    is_private: bool = False


@_node
class Global(Node):
    """One variable of a `global` declaration: `name`, `name = initial` or `name%[size]`."""

    name: str
    initial: Number | String | None = None
    size: int | None = None
    wraps: bool = False
    is_private: bool = False


@dataclass
class File:
    """The declarations of one script or tapset, in their order."""

    declarations: list[Probe | Alias | Function | Global | EmbeddedCode]


def children(node: Node) -> Iterator[Node]:
    """Yields the nodes directly below `node`, in the order of its fields."""
    for value in vars(node).values():
        if isinstance(value, Node):
            yield value
        elif isinstance(value, list):
            yield from (item for item in value if isinstance(item, Node))


def walk(node: Node) -> Iterator[Node]:
    """`node` and everything below it, parents first."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending.extend(reversed(list(children(current))))


def map_children(node: AnyNode, rewrite: Callable[[Any], Node]) -> AnyNode:
    """A copy of `node` with each child replaced by what `rewrite` makes of it."""
    changes: dict[str, Any] = {}
    for name, value in vars(node).items():
        if isinstance(value, Node):
            changes[name] = rewrite(value)
        elif isinstance(value, list):
            changes[name] = [rewrite(item) if isinstance(item, Node) else item for item in value]
    return replace(node, **changes) if changes else node
