"""Syntax errors in plain words, worked out from the state that the parser stopped in."""

from __future__ import annotations

from typing import Any

from stapy.diagnostics import Note, StapyError, did_you_mean
from stapy.syntax.tables import ParserTables
from stapy.syntax.tokens import AT_OPERATORS, KEYWORDS, Token, unexpected

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_OPERAND = {*"+-!~&([", "STEP", "NAME", "NUMBER", "QUOTED", "CONTEXT", "DOLLARS", "EMBEDDED"}
_OPERAND |= set(AT_OPERATORS.values())
_OPERATOR = {*"+-*/%&|^.?=([", "AND", "OR", "SHIFT", "COMPARE", "MATCH", "IN", "STEP", "ARROW"}
_OPERATOR |= {"ASSIGN", "PLUS_ASSIGN", "DOLLARS", "QUOTED"}
_WORD = {"NAME", "CONTEXT", "DOLLARS", "STARRED_IF", *KEYWORDS.values()}

# If the first tokens may all come next, the phrase stands for those that follow it.
_PHRASES = (
    ({"END"}, "a probe, function or global", _WORD | {"END", "EMBEDDED"}),
    ({"WHILE", "NUMBER"}, "a statement", _WORD | _OPERAND | _OPERATOR | {"{", ";"}),
    ({"OR"}, "an operator", _OPERATOR),
    ({"NUMBER", "CAST"}, "an expression", _OPERAND | {"*"}),
    ({"WHILE", "*", "{"}, "a probe point", _WORD | {"*", "{"}),
    ({"WHILE"}, "a name", _WORD),
    ({"NAME"}, "a name", {"NAME", "CONTEXT"}),
    ({"HIST_LOG"}, "a histogram", {"HIST_LOG", "HIST_LINEAR"}),
    ({"NUMBER"}, "a number", {"NUMBER", "-"}),
    ({"QUOTED"}, "a string", {"QUOTED"}),
    ({"EMBEDDED"}, "embedded C", {"EMBEDDED"}),
    ({"EXTRACTOR"}, "an extractor such as @sum", {"EXTRACTOR"}),
    ({"PLUS_ASSIGN"}, "'+='", {"PLUS_ASSIGN"}),
)

# An example of each construct, by the token that begins it.
_FORMS = {
    "PROBE": 'a probe looks like: probe kernel.function("vfs_read"), timer.s(1) if (on) { ... }',
    "FUNCTION": "a function looks like: function name:long(a, b:string) { ... }",
    "GLOBAL": "globals look like: global total = 0, counts, recent%[100]",
    "PRIVATE": "'private' goes before 'global', 'function' or the name of a global",
    "IF": "write: if (condition) statement else statement",
    "WHILE": "write: while (condition) statement",
    "FOR": "write: for (start; condition; step) statement; arrays are walked with foreach",
    "FOREACH": "write: foreach ([a, b] in array- limit 10) statement",
    "TRY": "write: try { ... } catch (message) { ... }",
    "RETURN": "write a value after 'return', or a ';'",
    "CAST": 'write: @cast(pointer, "type") or @cast(pointer, "type", "module")',
    "VAR": 'write: @var("name") or @var("name@file.c", "module")',
    "HIST_LINEAR": "write: @hist_linear(aggregate, low, high, width), with literal numbers",
    "MATCH": "the pattern after =~ or !~ is a string literal",
    "histogram": "a histogram can be printed alone, indexed by bucket, or walked with foreach",
    "subscript": "keys in brackets are tested for with: [a, b] in array",
}


def explain(
    token: Token, states: list[int], symbols: list[Any], tables: ParserTables
) -> StapyError:
    """The error for `token`, given the parser's two stacks."""
    candidates = tables.lr_action[states[-1]]
    acceptable = {kind for kind in candidates if _can_shift(kind, states, tables)}
    opener = next((symbol for symbol in reversed(symbols) if symbol.type in _CLOSERS), None)
    hint = _token_hint(token, acceptable, opener) or _form_hint(symbols)
    diagnostic = unexpected(token, _summarize(acceptable), hint).diagnostic
    if opener and token.type in ("END", "PROBE", "FUNCTION", *_CLOSERS.values()):
        note = Note(f"this '{opener.type}' is still open", opener.span)
        diagnostic = diagnostic._replace(notes=(note,))
    return StapyError(*diagnostic)


def _can_shift(kind: str, states: list[int], tables: ParserTables) -> bool:
    """LALR tables reduce on tokens that turn out not to fit, so follow the reductions through."""
    stack = list(states)
    while (action := tables.lr_action[stack[-1]].get(kind)) is not None and action < 0:
        production = tables.lr_productions[-action]
        del stack[len(stack) - production.len :]
        stack.append(tables.lr_goto[stack[-1]][production.name])
    return action is not None


def _summarize(acceptable: set[str]) -> str:
    phrases = []
    for required, phrase, covered in _PHRASES:
        if required <= acceptable:
            phrases.append(phrase)
            acceptable = acceptable - covered
    *others, last = [*(f"'{kind.lower()}'" for kind in sorted(acceptable)), *phrases]
    return f"{', '.join(others)} or {last}" if others else last


def _token_hint(token: Token, acceptable: set[str], opener: Token | None) -> str:
    if token.type in ("%?", "%:", "%)"):
        return "it belongs in a conditional: %( CONDITION %? ... %: ... %)"
    if "END" in acceptable:
        if token.type in (";", "}"):
            return f"remove this '{token.text}'"
        if "," in acceptable and token.type in ("=", ":", "%", "["):
            return _FORMS["GLOBAL"]
        near = did_you_mean(token.text, ("probe", "function", "global", "private"))
        return near or "statements go inside a probe or a function: probe begin { ... }"
    if opener and token.type in ("GLOBAL", "PROBE", "FUNCTION") and "WHILE" in acceptable:
        return f"'{token.text}' goes at the top level: is a '}}' missing before it?"
    if opener and (token.type == "END" or token.type in (";", *_CLOSERS.values())):
        closer = _CLOSERS[opener.type]
        if closer in acceptable:
            return f"close the '{opener.type}' of line {opener.span.line} with '{closer}'"
    if token.type == "ELSE":
        return "'else' follows the body of an 'if' directly, with no ';' after a '}'"
    if token.type in ("LONG", "STRING") and "NAME" in acceptable:
        return "types are inferred, so leave it out; a parameter's type is written name:long"
    if token.text in KEYWORDS and "NAME" in acceptable:
        return f"'{token.text}' is reserved, and cannot be a name"
    return ""


def _form_hint(symbols: list[Any]) -> str:
    if any(symbol.type == "path" for symbol in symbols):
        return _FORMS["PROBE"]
    for symbol in reversed(symbols):
        if symbol.type in _FORMS:
            return _FORMS[symbol.type]
        if symbol.type == "statements":
            break
    return "look just before this for a missing or extra operand, operator or bracket"
