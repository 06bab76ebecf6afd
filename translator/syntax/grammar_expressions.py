"""The grammar of expressions, from the loosest operators to the tightest."""

from __future__ import annotations

from stapy.diagnostics import StapyError
from stapy.syntax import ast
from stapy.syntax.grammar import comma_separated, passing, rule
from stapy.syntax.literals import number_value, string_value, wrap
from stapy.syntax.source import to_text
from stapy.syntax.tokens import KEYWORDS, Token, unexpected

Keys = list[ast.Expression | None]
Array = ast.Name | ast.Histogram

passing(
    "expression : arithmetic %prec YIELDS",
    "expression : comparison",
    "expression : match",
)


@rule(
    "expression : expression '=' expression",
    "expression : expression PLUS_ASSIGN expression",
    "expression : expression ASSIGN expression",
)
def assignment(target: ast.Expression, operator: Token, value: ast.Expression) -> ast.Assignment:
    """Builds `=`, `<<<` or a compound assignment such as `+=`."""
    return ast.Assignment(operator.span, operator.text, target, value)


@rule("expression : expression '?' expression ':' expression")
def conditional(
    test: ast.Expression, mark: Token, if_true: ast.Expression, _: Token, if_false: ast.Expression
) -> ast.Conditional:
    """Builds `test ? if_true : if_false`."""
    return ast.Conditional(mark.span, test, if_true, if_false)


@rule(
    "expression : expression OR expression",
    "expression : expression AND expression",
    "expression : expression '|' expression",
    "expression : expression '^' expression",
    "expression : expression '&' expression",
    "comparison : arithmetic COMPARE arithmetic %prec YIELDS",
    "comparison : comparison COMPARE arithmetic %prec YIELDS",
    "arithmetic : arithmetic SHIFT arithmetic",
    "arithmetic : arithmetic '.' arithmetic",
    "arithmetic : arithmetic '+' arithmetic",
    "arithmetic : arithmetic '-' arithmetic",
    "arithmetic : arithmetic '*' arithmetic",
    "arithmetic : arithmetic '/' arithmetic",
    "arithmetic : arithmetic '%' arithmetic",
)
def binary(left: ast.Expression, operator: Token, right: ast.Expression) -> ast.Binary:
    """Builds a logical, bitwise, comparison, arithmetic or concatenation operator."""
    return ast.Binary(operator.span, operator.text, left, right)


@rule(
    "expression : arithmetic IN array",
    "expression : comparison IN array",
    "expression : match IN array",
    "expression : subscript IN array",
)
def membership(keys: ast.Expression | Keys, keyword: Token, array: Array) -> ast.Membership:
    """Builds `[keys] in array`. A single key needs no brackets."""
    return ast.Membership(keyword.span, keys if isinstance(keys, list) else [keys], array)


@rule("match : arithmetic MATCH string")
def match(subject: ast.Expression, operator: Token, pattern: ast.String) -> ast.Match:
    """Builds `subject =~ "pattern"` or `subject !~ "pattern"`."""
    return ast.Match(operator.span, subject, pattern, negated=operator.text == "!~")


@rule(
    "arithmetic : '+' arithmetic %prec UNARY",
    "arithmetic : '-' arithmetic %prec UNARY",
    "arithmetic : '!' arithmetic %prec UNARY",
    "arithmetic : '~' arithmetic %prec UNARY",
)
def unary(operator: Token, operand: ast.Expression) -> ast.Unary:
    """Builds `+a`, `-a`, `!a` or `~a`."""
    return ast.Unary(operator.span, operator.text, operand)


passing("arithmetic : operand %prec YIELDS", "arithmetic : address %prec YIELDS")


@rule("arithmetic : STEP operand %prec YIELDS", "arithmetic : STEP address")
def increment_before(step: Token, target: ast.Expression) -> ast.Increment:
    """Builds `++target` or `--target`."""
    return ast.Increment(step.span, "++" if step.text == "++" else "--", target, is_prefix=True)


@rule("arithmetic : operand STEP", "arithmetic : address STEP")
def increment_after(target: ast.Expression, step: Token) -> ast.Increment:
    """Builds `target++` or `target--`."""
    return ast.Increment(step.span, "++" if step.text == "++" else "--", target, is_prefix=False)


@rule("address : '&' operand %prec YIELDS")
def address(ampersand: Token, operand: ast.Expression) -> ast.AddressOf:
    """Builds `&operand`."""
    return ast.AddressOf(ampersand.span, operand)


# Values of the probed program


@rule("operand : operand ARROW word", "operand : operand ARROW DOLLARS")
def member(base: ast.Expression, arrow: Token, word: Token) -> ast.Expression:
    """Builds `base->name`, pretty-printed if the name ends with `$`."""
    _refuse_pretty_printed(base, arrow)
    name = word.text.rstrip("$")
    value = ast.Member(word.span, base, name) if name else base
    return _with_dollars(value, word, len(word.text) - len(name))


@rule("operand : operand '[' expression ']'")
def element(base: ast.Expression, bracket: Token, index: ast.Expression, _: Token) -> ast.Element:
    """Builds `base[index]` for a value of the probed program."""
    _refuse_pretty_printed(base, bracket)
    return ast.Element(bracket.span, base, index)


@rule("operand : operand DOLLARS")
def pretty_print(operand: ast.Expression, dollars: Token) -> ast.Expression:
    """Builds `operand$` or `operand$$`, where the dollars are a token of their own."""
    _refuse_pretty_printed(operand, dollars)
    return _with_dollars(operand, dollars, len(dollars.text))


@rule("operand : CONTEXT", "operand : DOLLARS")
def context_variable(word: Token) -> ast.Expression:
    """Builds `$name` or `$$name`, pretty-printed if the name ends with `$`."""
    name = word.text.rstrip("$") or word.text
    variable = ast.ContextVariable(word.span, name[1:])
    return _with_dollars(variable, word, len(word.text) - len(name))


def _with_dollars(value: ast.Expression, token: Token, count: int) -> ast.Expression:
    return ast.PrettyPrint(token.span, value, min(count, 2)) if count else value


def _refuse_pretty_printed(base: ast.Expression, token: Token) -> None:
    if isinstance(base, ast.PrettyPrint):
        hint = "a trailing $ turns the value into a string, so it goes last"
        raise unexpected(token, "nothing more after '$'", hint)


@rule("operand : CAST '(' expression ',' string module ')'")
def cast(
    keyword: Token,
    _open: Token,
    operand: ast.Expression,
    _comma: Token,
    type_name: ast.String,
    module: str | None,
    _close: Token,
) -> ast.Cast:
    """Builds `@cast(operand, "type", "module")`."""
    return ast.Cast(keyword.span, operand, to_text(type_name.value), module)


@rule("operand : VAR '(' string module ')'")
def program_variable(
    keyword: Token, _open: Token, name: ast.String, module: str | None, _close: Token
) -> ast.ProgramVariable:
    """Builds `@var("name", "module")`."""
    return ast.ProgramVariable(keyword.span, to_text(name.value), module)


@rule("module :", "module : ',' string")
def module(_comma: Token | None = None, name: ast.String | None = None) -> str | None:
    """Returns the optional last argument of `@cast` or `@var`."""
    return to_text(name.value) if name else None


@rule("operand : DEFINED parenthesized")
def defined(keyword: Token, operand: ast.Expression) -> ast.Defined:
    """Builds `@defined(operand)`."""
    return ast.Defined(keyword.span, operand)


@rule("operand : ENTRY parenthesized")
def entry(keyword: Token, operand: ast.Expression) -> ast.Entry:
    """Builds `@entry(operand)`."""
    return ast.Entry(keyword.span, operand)


@rule("operand : INTRINSIC call_arguments")
def intrinsic(keyword: Token, arguments: list[ast.Expression]) -> ast.Intrinsic:
    """Builds an operator such as `@const(...)`, whose arguments `checks.py` checks."""
    return ast.Intrinsic(keyword.span, keyword.text[1:], arguments)


# Aggregates


@rule("operand : EXTRACTOR '(' expression parameters ')'")
def extractor(
    keyword: Token, _open: Token, aggregate: ast.Expression, parameters: list[int], _close: Token
) -> ast.Extractor:
    """Builds `@count(aggregate)` and the like. Only `@variance` may have a parameter."""
    is_variance = keyword.text == "@variance"
    if len(parameters) > is_variance:
        usage = f"write {keyword.text}(aggregate)" + " or @variance(aggregate, shift)" * is_variance
        raise StapyError("syntax", f"too many arguments for {keyword.text}", keyword.span, usage)
    return ast.Extractor(keyword.span, keyword.text[1:], aggregate, parameters)


@rule("histogram : HIST_LOG parenthesized")
def logarithmic_histogram(keyword: Token, aggregate: ast.Expression) -> ast.Histogram:
    """Builds `@hist_log(aggregate)`."""
    return ast.Histogram(keyword.span, "log", aggregate, [])


@rule("histogram : HIST_LINEAR '(' expression parameters ')'")
def linear_histogram(
    keyword: Token, _open: Token, aggregate: ast.Expression, bounds: list[int], _close: Token
) -> ast.Histogram:
    """Builds `@hist_linear(aggregate, low, high, width)`, and requires all three numbers."""
    if len(bounds) != 3:
        message = f"expected 3 numbers after the aggregate, found {len(bounds)}"
        usage = "write @hist_linear(aggregate, low, high, width)"
        raise StapyError("syntax", message, keyword.span, usage)
    return ast.Histogram(keyword.span, "linear", aggregate, bounds)


@rule("parameters :")
def no_parameters() -> list[int]:
    """Starts the list of numbers that follow an aggregate."""
    return []


@rule("parameters : parameters ',' integer")
def more_parameters(parameters: list[int], _comma: Token, last: ast.Number) -> list[int]:
    """Appends a number to those that follow an aggregate."""
    parameters.append(last.value)
    return parameters


# Variables, calls and literals

passing(
    "operand : string",
    "operand : parenthesized",
    "array : name",
    "array : histogram",
    "key : expression",
    "literal : string",
    "literal : integer",
    "identifier : NAME",
    "identifier : CONTEXT",
    # Members and probe points may be named like keywords. `if` may also begin a probe's condition.
    "word : plain_word",
    "word : IF",
    "plain_word : identifier",
    *(f"plain_word : {keyword}" for keyword in KEYWORDS.values() if keyword != "IF"),
)
comma_separated("keys", "key")
comma_separated("arguments", "expression")


@rule("key : '*'")
def wildcard(_star: Token) -> None:
    return None


@rule(
    "parenthesized : '(' expression ')'",
    "subscript : '[' keys ']'",
    "call_arguments : '(' arguments ')'",
)
def bracketed(_open: Token, inside: object, _close: Token) -> object:
    """Passes on what is between parentheses or square brackets."""
    return inside


@rule("call_arguments : '(' ')'", "call_arguments : '(' histogram ')'")
def special_arguments(_open: Token, *rest: ast.Histogram | Token) -> list[ast.Histogram]:
    """Returns the arguments of a call that has none, or only a histogram."""
    return [item for item in rest if isinstance(item, ast.Histogram)]


@rule("operand : NAME call_arguments")
def call(function: Token, arguments: list[ast.Expression]) -> ast.Call:
    """Builds `function(arguments)`."""
    return ast.Call(function.span, function.text, arguments)


@rule("operand : NAME subscript", "operand : histogram subscript")
def index(base: Token | ast.Histogram, keys: Keys) -> ast.Index:
    """Builds `array[keys]`, or a histogram's `[bucket]`."""
    return ast.Index(base.span, name(base) if isinstance(base, Token) else base, keys)


@rule("operand : NAME %prec YIELDS", "name : identifier")
def name(word: Token) -> ast.Name:
    """Builds a reference to a script's variable."""
    return ast.Name(word.span, word.text)


@rule("operand : EMBEDDED")
def embedded_expression(code: Token) -> ast.EmbeddedExpression:
    """Builds `%{ ... %}` as an operand, keeping only the C between the marks."""
    return ast.EmbeddedExpression(code.span, code.text[2:-2])


@rule("operand : NUMBER", "integer : NUMBER")
def number(digits: Token) -> ast.Number:
    """Builds an integer literal that has no sign."""
    return ast.Number(digits.span, number_value(digits))


@rule("integer : '-' NUMBER")
def negative_number(_minus: Token, digits: Token) -> ast.Number:
    """Builds `-N` where only a literal may stand, and refuses one below -2**63."""
    value = number_value(digits)
    if -(2**63) < value < 0:
        raise unexpected(digits, "a smaller number", f"the lowest integer is {-(2**63)}")
    return ast.Number(digits.span, wrap(-value))


@rule("string : pieces %prec YIELDS")
def string(pieces: list[Token]) -> ast.String:
    """Joins adjacent string literals into one."""
    return ast.String(pieces[0].span, b"".join(map(string_value, pieces)))


@rule("pieces : QUOTED")
def first_piece(piece: Token) -> list[Token]:
    """Starts a run of adjacent string literals."""
    return [piece]


@rule("pieces : pieces QUOTED")
def next_piece(pieces: list[Token], piece: Token) -> list[Token]:
    """Appends to a run of adjacent string literals."""
    pieces.append(piece)
    return pieces
