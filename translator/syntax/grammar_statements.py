"""The grammar of statements."""

from __future__ import annotations

from typing import Literal, NamedTuple

from stapy.syntax import ast
from stapy.syntax.grammar import comma_separated, optional, passing, rule
from stapy.syntax.tokens import Token, unexpected

_JUMPS: dict[str, Literal["break", "continue", "next"]] = {
    "BREAK": "break",
    "CONTINUE": "continue",
    "NEXT": "next",
}


@rule("block : '{' statements '}'")
def block(brace: Token, statements: list[ast.Statement], _close: Token) -> ast.Block:
    """Builds `{ statements }`."""
    return ast.Block(brace.span, statements)


@rule("statements :")
def no_statements() -> list[ast.Statement]:
    """Starts a block's list of statements."""
    return []


@rule("statements : statements statement", "statements : statements ';'")
def more_statements(
    statements: list[ast.Statement], last: ast.Statement | Token
) -> list[ast.Statement]:
    """Appends a statement, or drops a lone `;`."""
    if isinstance(last, ast.Statement):
        statements.append(last)
    return statements


passing("statement : block", "statement : simple %prec YIELDS", "body : statement")


@rule("statement : simple ';'")
def terminated(statement: ast.Statement, _semicolon: Token) -> ast.Statement:
    """Drops the optional `;` after a simple statement."""
    return statement


@rule("body : ';'")
def empty_body(semicolon: Token) -> ast.Block:
    """Builds an empty block for a body that is only `;`."""
    return ast.Block(semicolon.span, [])


@rule("simple : expression %prec YIELDS")
def evaluate(expression: ast.Expression) -> ast.Evaluate:
    """Makes a statement of an expression."""
    return ast.Evaluate(expression.span, expression)


@rule("simple : DELETE expression %prec YIELDS")
def delete(keyword: Token, target: ast.Expression) -> ast.Delete:
    """Builds `delete target`."""
    return ast.Delete(keyword.span, target)


@rule("simple : BREAK", "simple : CONTINUE", "simple : NEXT")
def jump(keyword: Token) -> ast.Jump:
    """Builds `break`, `continue` or `next`."""
    return ast.Jump(keyword.span, _JUMPS[keyword.type])


# The parser supplies the semicolon of `return }`.
@rule("simple : RETURN expression %prec YIELDS", "statement : RETURN ';'")
def return_statement(keyword: Token, value: ast.Expression | Token) -> ast.Return:
    """Builds `return value` or `return;`."""
    return ast.Return(keyword.span, value if isinstance(value, ast.Expression) else None)


@rule(
    "statement : IF parenthesized body %prec YIELDS",
    "statement : IF parenthesized body ELSE body",
)
def if_statement(
    keyword: Token,
    condition: ast.Expression,
    then: ast.Statement,
    _else: Token | None = None,
    otherwise: ast.Statement | None = None,
) -> ast.If:
    """Builds an `if`. An `else` belongs to the nearest one."""
    return ast.If(keyword.span, condition, then, otherwise)


@rule("statement : TRY block CATCH message block")
def try_statement(
    keyword: Token, body: ast.Block, _catch: Token, message: ast.Name | None, handler: ast.Block
) -> ast.Try:
    """Builds `try { body } catch (message) { handler }`."""
    return ast.Try(keyword.span, body, message, handler)


@rule("message :", "message : '(' name ')'")
def message(*symbols: ast.Name) -> ast.Name | None:
    """Returns the variable of `catch (name)`, or None for a bare `catch`."""
    return symbols[1] if symbols else None


@rule("statement : WHILE parenthesized body")
def while_loop(keyword: Token, condition: ast.Expression, body: ast.Statement) -> ast.For:
    """Builds a `while` loop, as a `For` that has only a condition."""
    return ast.For(keyword.span, None, condition, None, body)


optional("clause", "expression")


@rule("statement : FOR '(' clause ';' clause ';' clause ')' body")
def for_loop(
    keyword: Token,
    _open: Token,
    start: ast.Expression | None,
    _first: Token,
    condition: ast.Expression | None,
    _second: Token,
    step: ast.Expression | None,
    _close: Token,
    body: ast.Statement,
) -> ast.For:
    """Builds `for (start; condition; step) body`. Each clause may be empty."""
    return ast.For(keyword.span, start, condition, step, body)


# foreach


class _Variable(NamedTuple):
    name: ast.Name
    sign: Token | None


passing("sign : '+'", "sign : '-'")
optional("any_sign", "sign")
optional("slice", "subscript")
rule("variable : name any_sign")(_Variable)
comma_separated("variables", "variable")


@rule("loop_keys : variable", "loop_keys : '[' variables ']'")
def loop_keys(first: _Variable, inside: list[_Variable] | None = None, *_: Token) -> object:
    """Returns the key variables of a `foreach`. A single one needs no brackets."""
    return inside or [first]


@rule("loop_variables : loop_keys")
def keys_only(keys: list[_Variable]) -> tuple[None, list[_Variable]]:
    """Returns the variables of `foreach (keys in ...)`, with None for the value."""
    return None, keys


@rule("loop_variables : variable '=' loop_keys")
def value_and_keys(
    value: _Variable, _equals: Token, keys: list[_Variable]
) -> tuple[_Variable, list[_Variable]]:
    """Returns the variables of `foreach (value = keys in ...)`."""
    return value, keys


@rule("order : any_sign")
def order_by_value(sign: Token | None) -> tuple[None, Token | None]:
    """Returns no extractor, and the `+` or `-` after the array if there is one."""
    return None, sign


@rule("order : EXTRACTOR sign")
def order_by_extractor(extractor: Token, sign: Token) -> tuple[str, Token]:
    """Returns the extractor's name and the sign of an order such as `@sum-`."""
    return extractor.text[1:], sign


@rule("limit :", "limit : LIMIT expression")
def limit(_keyword: Token | None = None, count: ast.Expression | None = None) -> object:
    """Returns the expression after `limit`, or None."""
    return count


@rule("statement : FOREACH '(' loop_variables IN array slice order limit ')' body")
def foreach_loop(
    keyword: Token,
    _open: Token,
    variables: tuple[_Variable | None, list[_Variable]],
    _in: Token,
    base: ast.Name | ast.Histogram,
    pattern: list[ast.Expression | None] | None,
    order: tuple[str | None, Token | None],
    count: ast.Expression | None,
    _close: Token,
    body: ast.Statement,
) -> ast.Foreach:
    """Builds a `foreach`, and refuses more than one sort order."""
    (value, keys), (extractor, array_sign) = variables, order
    places = [
        (0, value.sign if value else None),
        *((column, key.sign) for column, key in enumerate(keys, start=1)),
        (0, array_sign),
    ]
    sorts = [(column, sign) for column, sign in places if sign]
    if len(sorts) > 1:
        raise unexpected(sorts[1][1], "only one sort order", "keep one + or - in this foreach")
    return ast.Foreach(
        keyword.span,
        value=value.name if value else None,
        keys=[key.name for key in keys],
        base=base,
        slice=pattern,
        sort_direction=int(f"{sorts[0][1].text}1") if sorts else 0,
        sort_column=sorts[0][0] if sorts else 0,
        sort_extractor=extractor,
        limit=count,
        body=body,
    )
