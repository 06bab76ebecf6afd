"""A syntax tree as script text, which parses to the same tree."""

from __future__ import annotations

from collections.abc import Iterable

from stapy.syntax import ast
from stapy.syntax.literals import quote
from stapy.syntax.source import to_bytes

_INDENT = "  "

# How tightly each kind of expression binds, from the loosest.
_ASSIGNMENT, _CONDITIONAL, _OR, _AND, _BIT_OR, _BIT_XOR, _BIT_AND, _MEMBERSHIP, _MATCH = range(9)
_COMPARISON, _SHIFT, _CONCATENATION, _SUM, _PRODUCT, _UNARY, _STEP, _ADDRESS = range(9, 17)
_OPERAND = 17
_BINARY = {
    "||": _OR,
    "&&": _AND,
    "|": _BIT_OR,
    "^": _BIT_XOR,
    "&": _BIT_AND,
    ".": _CONCATENATION,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON),
    **dict.fromkeys(("<<", ">>", ">>>"), _SHIFT),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/%", _PRODUCT),
}


def format_file(file: ast.File) -> str:
    """Returns a file's declarations as script text, each starting on a new line."""
    return "".join(f"{_declaration(declaration)}\n" for declaration in file.declarations)


def format_expression(expression: ast.Expression) -> str:
    """Returns an expression as script text, with parentheses where precedence needs them."""
    return _expression(expression, _ASSIGNMENT)


def format_probe_point(point: ast.ProbePoint, *, with_flags: bool = True) -> str:
    """The point as it is written. Without flags, it has no `?`, `!` or condition."""
    text = ".".join(
        part.name if part.argument is None else f"{part.name}({_literal(part.argument)})"
        for part in point.components
    )
    if not with_flags:
        return text
    text += "!" if point.sufficient else "?" if point.optional else ""
    return f"{text} if ({format_expression(point.condition)})" if point.condition else text


def _literal(value: int | bytes) -> str:
    return quote(value) if isinstance(value, bytes) else str(value)


# Declarations


def _declaration(node: ast.Node) -> str:
    match node:
        case ast.Probe():
            return f"probe {_points(node.points)} {_statement(node.body)}"
        case ast.Alias():
            operator = "=" if node.prologue else "+="
            names = "".join(f"{format_probe_point(name)} {operator} " for name in node.names)
            blocks = (_statement(block) for block in (node.prologue, node.epilogue) if block)
            return f"probe {names}{_points(node.points)} {', '.join(blocks)}"
        case ast.Function():
            parameters = ", ".join(each.name + _suffix(each.type) for each in node.parameters)
            head = f"{node.name}{_suffix(node.result)}({parameters}){_suffix(node.priority)}"
            return f"{'private ' * node.is_private}function {head} {_statement(node.body)}"
        case ast.Global():
            size = "" if node.size is None else f"[{node.size}]"
            initial = f" = {_literal(node.initial.value)}" if node.initial else ""
            variable = f"{node.name}{'%' * node.wraps}{size}{initial}"
            return f"{'private ' * node.is_private}global {variable}"
    return _statement(node)


def _points(points: list[ast.ProbePoint]) -> str:
    return ", ".join(map(format_probe_point, points))


def _suffix(value: str | int | None) -> str:
    return "" if value is None else f":{value}"


# Statements


def _statement(node: ast.Node, indent: str = "") -> str:
    """The statement's text. Lines after its first begin with `indent`."""
    match node:
        case ast.Block(statements=[]):
            return "{}"
        case ast.Block():
            inner = indent + _INDENT
            lines = [f"{inner}{_statement(each, inner)}\n" for each in node.statements]
            return f"{{\n{''.join(lines)}{indent}}}"
        case ast.Evaluate():
            return f"{format_expression(node.expression)};"
        case ast.If():
            return _if(node, indent)
        case ast.For(start=None, condition=ast.Expression() as condition, step=None):
            return f"while ({format_expression(condition)}){_body(node.body, indent)}"
        case ast.For():
            clauses = (node.start, node.condition, node.step)
            head = "; ".join(format_expression(each) if each else "" for each in clauses)
            return f"for ({head}){_body(node.body, indent)}"
        case ast.Foreach():
            return f"foreach ({_foreach_head(node)}){_body(node.body, indent)}"
        case ast.Delete():
            return f"delete {format_expression(node.target)};"
        case ast.Try():
            catch = f"catch ({node.message.name})" if node.message else "catch"
            return f"try{_body(node.body, indent)} {catch}{_body(node.handler, indent)}"
        case ast.Return():
            return f"return {format_expression(node.value)};" if node.value else "return;"
        case ast.Jump():
            return f"{node.keyword};"
        case ast.EmbeddedCode():
            return f"%{{{node.code}%}}"
    raise TypeError(f"not a statement: {node!r}")


def _body(node: ast.Statement, indent: str) -> str:
    if isinstance(node, ast.Block):
        return f" {_statement(node, indent)}"
    return f"\n{indent}{_INDENT}{_statement(node, indent + _INDENT)}"


def _if(node: ast.If, indent: str) -> str:
    then = node.then
    if node.otherwise and _would_take_else(then):
        then = ast.Block(then.span, [then])
    text = f"if ({format_expression(node.condition)}){_body(then, indent)}"
    if not node.otherwise:
        return text
    text += " else" if isinstance(then, ast.Block) else f"\n{indent}else"
    if isinstance(node.otherwise, ast.If):
        return f"{text} {_if(node.otherwise, indent)}"
    return text + _body(node.otherwise, indent)


def _would_take_else(node: ast.Statement | None) -> bool:
    while isinstance(node, ast.If | ast.For | ast.Foreach):
        node = node.otherwise if isinstance(node, ast.If) else node.body
    return node is None


def _foreach_head(node: ast.Foreach) -> str:
    signs = {node.sort_column: {1: "+", -1: "-", 0: ""}[node.sort_direction]}
    keys = (key.name + signs.get(column, "") for column, key in enumerate(node.keys, start=1))
    return "".join(
        [
            f"{node.value.name} = " if node.value else "",
            f"[{', '.join(keys)}] in {format_expression(node.base)}",
            f"[{_list(node.slice)}]" if node.slice else "",
            f" @{node.sort_extractor}" if node.sort_extractor else "",
            signs.get(0, ""),
            f" limit {format_expression(node.limit)}" if node.limit else "",
        ]
    )


# Expressions


def _expression(node: ast.Expression, at_least: int) -> str:
    """The expression's text, in parentheses if it binds less tightly than `at_least`."""
    binding, text = _operation(node)
    return text if binding >= at_least else f"({text})"


def _operation(node: ast.Expression) -> tuple[int, str]:
    match node:
        case ast.Assignment():
            target = _expression(node.target, _CONDITIONAL)
            return _ASSIGNMENT, f"{target} {node.operator} {format_expression(node.value)}"
        case ast.Conditional():
            test, if_true = _expression(node.condition, _OR), format_expression(node.if_true)
            return _CONDITIONAL, f"{test} ? {if_true} : {_expression(node.if_false, _CONDITIONAL)}"
        case ast.Binary():
            binding = _BINARY[node.operator]
            left, right = _expression(node.left, binding), _expression(node.right, binding + 1)
            return binding, f"{left} {node.operator} {right}"
        case ast.Membership():
            return _MEMBERSHIP, f"[{_list(node.keys)}] in {format_expression(node.array)}"
        case ast.Match():
            subject, operator = _expression(node.subject, _SHIFT), "!~" if node.negated else "=~"
            return _MATCH, f"{subject} {operator} {quote(node.pattern.value)}"
        case ast.Unary():
            # Parentheses keep `-(-a)`, `-(--a)` and `!(~a)` from reading as other operators.
            return _UNARY, node.operator + _expression(node.operand, _ADDRESS)
        case ast.Increment():
            target = _expression(node.target, _ADDRESS)
            return _STEP, node.operator + target if node.is_prefix else target + node.operator
        case ast.AddressOf():
            return _ADDRESS, f"&{_expression(node.operand, _OPERAND)}"
    return _OPERAND, _operand(node)


def _operand(node: ast.Expression) -> str:
    match node:
        case ast.Number():
            # With a minus sign it would parse as an operator and a number.
            return str(node.value) if node.value >= 0 else hex(node.value + 2**64)
        case ast.String():
            return quote(node.value)
        case ast.Name():
            return node.name
        case ast.ContextVariable():
            return f"${node.name}"
        case ast.Index():
            return f"{format_expression(node.base)}[{_list(node.keys)}]"
        case ast.Call():
            return f"{node.name}({_list(node.arguments)})"
        case ast.Member():
            return f"{_expression(node.base, _OPERAND)}->{node.name}"
        case ast.Element():
            return f"{_program_value(node.base)}[{format_expression(node.index)}]"
        case ast.PrettyPrint():
            operand = _program_value(node.operand)
            return operand + " " * operand.endswith("$") + "$" * node.depth
        case ast.Histogram():
            return _at(f"hist_{node.kind}", node.aggregate, *node.bounds)
        case ast.Extractor():
            return _at(node.name, node.aggregate, *node.parameters)
        case ast.ProgramVariable():
            return _at("var", node.name, node.module)
        case ast.Cast():
            return _at("cast", node.operand, node.type_name, node.module)
        case ast.Defined():
            return _at("defined", node.operand)
        case ast.Entry():
            return _at("entry", node.operand)
        case ast.Intrinsic():
            return _at(node.name, *node.arguments)
        case ast.EmbeddedExpression():
            return f"%{{{node.code}%}}"
    raise TypeError(f"not an expression: {node!r}")


def _program_value(node: ast.Expression) -> str:
    """After a bare name, `[` would index a script's array and `$` would lengthen the name."""
    return f"({node.name})" if isinstance(node, ast.Name) else _expression(node, _OPERAND)


def _list(items: Iterable[ast.Expression | None]) -> str:
    return ", ".join([format_expression(item) if item else "*" for item in items])


def _at(name: str, *arguments: ast.Expression | int | str | None) -> str:
    texts = []
    for argument in arguments:
        if isinstance(argument, ast.Expression):
            texts.append(format_expression(argument))
        elif argument is not None:
            texts.append(_literal(to_bytes(argument) if isinstance(argument, str) else argument))
    return f"@{name}({', '.join(texts)})"
