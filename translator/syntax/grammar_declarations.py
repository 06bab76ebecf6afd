"""The grammar of a file: globals, functions, probes and aliases."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from stapy.diagnostics import StapyError
from stapy.syntax import ast, limits
from stapy.syntax.grammar import comma_separated, optional, passing, rule
from stapy.syntax.tokens import Token, unexpected

Points = list[ast.ProbePoint]


@rule("file : declarations END")
def file(declarations: list[Any], _end: Token) -> ast.File:
    """Builds the root of the tree, at the end of the text."""
    return ast.File(declarations)


@rule("declarations :")
def no_declarations() -> list[ast.Node]:
    """Starts a file's list of declarations."""
    return []


@rule(
    "declarations : declarations globals",
    "declarations : declarations globals ';'",
    "declarations : declarations function",
    "declarations : declarations probe",
    "declarations : declarations embedded_code",
)
def more_declarations(
    declarations: list[ast.Node], last: ast.Node | list[ast.Node], *_: Token
) -> list[ast.Node]:
    """Appends a declaration, or each variable of a `global` list."""
    declarations.extend(last if isinstance(last, list) else [last])
    return declarations


@rule("embedded_code : EMBEDDED")
def embedded_code(code: Token) -> ast.EmbeddedCode:
    """Builds `%{ ... %}`, keeping only the C between the marks."""
    return ast.EmbeddedCode(code.span, code.text[2:-2])


# Globals

comma_separated("global_list", "global")
optional("wraps", "'%'")


@rule("globals : GLOBAL global_list")
def public_globals(_keyword: Token, variables: list[ast.Global]) -> list[ast.Global]:
    """Passes on the variables of `global a, b`."""
    return variables


@rule("globals : PRIVATE global_list", "globals : PRIVATE GLOBAL global_list")
def private_globals(*symbols: list[ast.Global]) -> list[ast.Global]:
    """Marks the variables of `private a, b` or `private global a, b` as private."""
    return [replace(variable, is_private=True) for variable in symbols[-1]]


@rule("global : identifier wraps", "global : identifier wraps '=' literal")
def plain_global(
    name: Token,
    wraps: Token | None,
    _equals: Token | None = None,
    initial: ast.Number | ast.String | None = None,
) -> ast.Global:
    """Builds a global that has no size, and perhaps an initial value."""
    return ast.Global(name.span, name.text, initial, wraps=bool(wraps))


@rule("global : identifier wraps '[' integer ']'")
def sized_global(
    name: Token, wraps: Token | None, _open: Token, size: ast.Number, _close: Token
) -> ast.Global:
    """Builds `name[size]`, and refuses a size that is out of range."""
    if not 1 <= size.value <= limits.ARRAY_SIZE:
        message = f"an array cannot have a size of {size.value}"
        raise StapyError("syntax", message, size.span, f"give 1 to {limits.ARRAY_SIZE:,}")
    return ast.Global(name.span, name.text, size=size.value, wraps=bool(wraps))


# Functions

passing(
    "function_name : identifier",
    "function_name : LONG",
    "function_name : STRING",
    "function_body : block",
    "function_body : embedded_code",
)
comma_separated("parameter_list", "parameter")


@rule("function : FUNCTION function_name type signature priority function_body")
def function(
    _keyword: Token,
    name: Token,
    result: ast.TypeName | None,
    parameters: list[ast.Parameter],
    priority: int | None,
    body: ast.Block | ast.EmbeddedCode,
) -> ast.Function:
    """Builds a function's definition, whose body is a block or embedded C."""
    return ast.Function(name.span, name.text, parameters, result, body, priority)


@rule("function : PRIVATE FUNCTION function_name type signature priority function_body")
def private_function(_private: Token, *symbols: Any) -> ast.Function:
    """Builds a function's definition, marked as private."""
    return replace(function(*symbols), is_private=True)


@rule(
    "signature : '(' ')'",
    "signature : '(' parameter_list ')'",
    "signature : '(' parameter_list ',' ')'",
)
def signature(_open: Token, inside: list[ast.Parameter] | Token, *_: Token) -> list[ast.Parameter]:
    """Returns the parameters between the parentheses. A trailing comma is allowed."""
    return inside if isinstance(inside, list) else []


@rule("parameter : identifier type")
def parameter(name: Token, type_name: ast.TypeName | None) -> ast.Parameter:
    """Builds `name` or `name:type`."""
    return ast.Parameter(name.span, name.text, type_name)


@rule("type :", "type : ':' LONG", "type : ':' STRING")
def type_name(_colon: Token | None = None, keyword: Token | None = None) -> str | None:
    """Returns "long" or "string", or None if the type is left to inference."""
    return keyword.text if keyword else None


@rule("priority :", "priority : ':' integer")
def priority(_colon: Token | None = None, number: ast.Number | None = None) -> int | None:
    """Returns an overload's priority, or None if it has none. Refuses one below 1."""
    if number and number.value < 1:
        message = f"a function cannot have a priority of {number.value}"
        raise StapyError("syntax", message, number.span, "give 1 or more; lower numbers run first")
    return number.value if number else None


# Probes and aliases


@rule("probe : PROBE points block")
def probe(keyword: Token, points: Points, body: ast.Block) -> ast.Probe:
    """Builds `probe points { body }`."""
    return ast.Probe(keyword.span, points, body)


@rule("probe : PROBE alias_names points block", "probe : PROBE alias_names points block ',' block")
def alias(
    keyword: Token,
    names: list[tuple[ast.ProbePoint, Token]],
    points: Points,
    body: ast.Block,
    comma: Token | None = None,
    epilogue: ast.Block | None = None,
) -> ast.Alias:
    """Builds an alias. Its first block is the prologue after `=`, and the epilogue after `+=`."""
    defined = [name for name, _ in names]
    if all(operator.text == "=" for _, operator in names):
        return ast.Alias(keyword.span, defined, points, body, epilogue)
    if comma:
        hint = "an alias with both a prologue and an epilogue is defined with '=', not '+='"
        raise unexpected(comma, "the end of the alias", hint)
    return ast.Alias(keyword.span, defined, points, None, body)


@rule("alias_names : alias_name", "alias_names : alias_names alias_name")
def alias_names(names: list[object], last: list[object] | None = None) -> list[object]:
    """Collects the names of `probe a = b = ...`."""
    names.extend(last or ())
    return names


@rule("alias_name : point '='", "alias_name : point PLUS_ASSIGN")
def alias_name(points: Points, operator: Token) -> list[tuple[ast.ProbePoint, Token]]:
    """Pairs an alias's name with its `=` or `+=`. Refuses several points, `?` and `!`."""
    name, *others = points
    if others or name.optional or name.sufficient:
        message = "the name of an alias must be a single probe point, without '?' or '!'"
        raise StapyError("syntax", message, name.span, "write probe NAME = POINT, POINT { ... }")
    return [(name, operator)]


# Probe points. Braces make each of these symbols stand for a list of them.

passing("points : point", "path : segment", "flag : '?'", "flag : '!'")
optional("any_flag", "flag")


@rule("points : points ',' point")
def more_points(points: Points, comma: Token, last: Points) -> Points:
    """Appends the points after a comma, and refuses too many."""
    _check_point_count(len(points) + len(last), comma)
    points.extend(last)
    return points


@rule("point : path any_flag", "point : path any_flag IF parenthesized")
def point(
    points: Points,
    flag: Token | None,
    keyword: Token | None = None,
    condition: ast.Expression | None = None,
) -> Points:
    """Applies `?`, `!` and `if (condition)` to each point that a path stands for."""
    for each in points:
        if keyword and each.condition:
            hint = "a probe point has one condition: join them with &&"
            raise unexpected(keyword, "no second condition", hint)
        if flag and (each.optional or each.sufficient):
            raise unexpected(
                flag, "no second '?' or '!'", "keep the one inside or outside the braces"
            )
        each.condition = each.condition or condition
        if flag:
            each.optional, each.sufficient = flag.text == "?", flag.text == "!"
    return points


@rule("path : path '.' segment")
def longer_path(heads: Points, dot: Token, tails: Points) -> Points:
    """Joins each of `heads` to each of `tails`, which is how braces expand."""
    if any(head.optional or head.sufficient or head.condition for head in heads):
        hint = "'?', '!' and conditions go after the last part of a probe point"
        raise unexpected(dot, "the end of the probe point", hint)
    _check_point_count(len(heads) * len(tails), dot)
    points = [
        replace(tail, span=head.span, components=head.components + tail.components)
        for head in heads
        for tail in tails
    ]
    if any(len(each.components) > limits.POINT_COMPONENTS for each in points):
        message = f"this probe point has more than {limits.POINT_COMPONENTS} parts"
        raise StapyError("too-deep", message, dot.span, "check for a missing ',' or '{'")
    return points


def _check_point_count(count: int, token: Token) -> None:
    if count > limits.BRACE_POINTS:
        message = f"this expands to more than {limits.BRACE_POINTS:,} probe points"
        raise StapyError("expansion-too-large", message, token.span, "use a * wildcard instead")


@rule("segment : '{' points '}'")
def braces(_open: Token, points: Points, _close: Token) -> Points:
    """Passes on the alternatives of `{a, b}`."""
    return points


@rule("segment : pattern", "segment : pattern '(' literal ')'")
def component(name: Token, *argument: ast.Number | ast.String) -> Points:
    """Builds a probe point of one component, `name` or `name(literal)`."""
    value = argument[1].value if argument else None
    return [ast.ProbePoint(name.span, [ast.Component(name.span, name.text, value)])]


passing("pattern : word", "pattern : starred", "starred : '*'")


@rule("starred : pattern '*'", "pattern : starred plain_word", "pattern : starred STARRED_IF")
def longer_pattern(pattern: Token, piece: Token) -> Token:
    """Joins a name and its `*` wildcards into one token, and refuses spaces between them."""
    if piece.follows_space:
        hint = "write a name and its * wildcards without spaces"
        raise unexpected(piece, "'.', ',' or '{'", hint)
    span = pattern.span
    if piece.span.source is span.source and piece.span.start == span.end:
        span = span._replace(end=piece.span.end)
    return Token(pattern.type, pattern.text + piece.text, span)
