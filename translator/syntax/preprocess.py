"""The preprocessor: macros and conditionals, applied to the stream of tokens."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from stapy.diagnostics import Diagnostic, Note, Reporter, Source, Span, StapyError, did_you_mean
from stapy.syntax import limits
from stapy.syntax.conditions import read_condition
from stapy.syntax.lexer import Lexer
from stapy.syntax.tokens import AT_OPERATORS, Token, unexpected

_DEFINITION = "a definition looks like @define NAME %( ... %) or @define NAME(a, b) %( ... %)"


class Environment(NamedTuple):
    """What a script may ask about before it is parsed."""

    arguments: tuple[bytes, ...]
    architecture: str
    runtime: str
    guru_mode: bool
    kernel_release: Callable[[], str]
    """Called only when a conditional needs it, as is `kernel_config`: they may download."""
    kernel_config: Callable[[], Mapping[str, str]]


class _Macro(NamedTuple):
    span: Span
    parameters: list[str]
    body: list[Token]


class _Scope(NamedTuple):
    """What the tokens of one file, or of one macro call, can refer to."""

    arguments: Mapping[str, tuple[list[Token], _Scope]]
    """Each parameter's tokens, which are expanded in the scope of the caller."""
    callers: tuple[str, ...]


class Preprocessor:
    """Expands macros and conditionals, and holds the macro libraries that a run's files share.

    Macros are named with their `@` throughout.
    """

    def __init__(self, environment: Environment, reporter: Reporter) -> None:
        self.environment = environment
        self.reporter = reporter
        self.lexer = Lexer(environment.arguments, reporter)
        self.libraries_naming: dict[str, list[Source]] = {}
        self._definitions: dict[Source, dict[str, _Macro]] = {}

    def tokens(self, source: Source) -> Iterator[Token]:
        """The tokens for the parser, of which the last is END."""
        return _Expansion(self, source, {}).tokens()

    def add_library(self, source: Source) -> None:
        """Notes the names of a library's macros. It is parsed when one of them is used."""
        for name in set(re.findall(r"@define\s+(?:/\*.*?\*/\s*)?([\w$]+)", source.text)):
            self.libraries_naming.setdefault(f"@{name}", []).append(source)

    def library_macro(self, call: Token) -> _Macro | None:
        """Returns the library macro that `call` names, or None. Raises if there are several."""
        libraries = map(self._read_library, self.libraries_naming.get(call.text, ()))
        found = [macros[call.text] for macros in libraries if call.text in macros]
        if len(found) > 1:
            raise StapyError(
                "duplicate-macro",
                f"more than one library defines the macro {call.text}",
                call.span,
                "rename or remove one of them",
                tuple(Note("defined here", macro.span) for macro in found),
            )
        return found[0] if found else None

    def _read_library(self, source: Source) -> dict[str, _Macro]:
        if source not in self._definitions:
            macros = self._definitions[source] = {}
            first = next(_Expansion(self, source, macros).tokens())
            if first.type != "END":
                raise unexpected(first, "'@define'", "a .stpm file holds only macro definitions")
        return self._definitions[source]


class _Expansion:
    """The preprocessing of one file."""

    def __init__(self, shared: Preprocessor, source: Source, macros: dict[str, _Macro]) -> None:
        self._shared = shared
        self._macros = macros
        self._frames = [(shared.lexer.tokens(source), _Scope({}, ()))]
        self._expanded = 0
        length = len(source.text.rstrip())
        self._end = Token("END", "", Span(source, length, length))

    def tokens(self) -> Iterator[Token]:
        # The `%(` of each conditional that is open, and whether its `%:` has been passed.
        conditionals: list[tuple[Token, bool]] = []
        while (token := self._next_expanded()) is not self._end:
            if token.type == "%(":
                if read_condition(self._next_expanded, self._shared.environment):
                    conditionals.append((token, False))
                elif self._skip_branch(token).type == "%:":
                    conditionals.append((token, True))
            elif token.type == "%)" and conditionals:
                conditionals.pop()
            elif token.type == "%:" and conditionals:
                opening, in_second_branch = conditionals.pop()
                closing = token if in_second_branch else self._skip_branch(opening)
                if closing.type != "%)":
                    raise unexpected(closing, "'%)'", "a conditional has at most one '%:'")
            else:
                yield token
        if conditionals:
            raise _never_closed(conditionals[-1][0], "conditional", "%)")
        yield self._end

    def _skip_branch(self, opening: Token) -> Token:
        """Drop tokens up to the `%:` or `%)` that ends this branch, and return that."""
        depth = 0
        while (token := self._next()) is not self._end:
            if depth == 0 and token.type in ("%:", "%)"):
                return token
            depth += (token.type == "%(") - (token.type == "%)")
        raise _never_closed(opening, "conditional", "%)")

    def _next(self) -> Token:
        while (token := next(self._frames[-1][0], None)) is None:
            if len(self._frames) == 1:
                return self._end
            self._frames.pop()
        return token

    def _next_in_frame(self) -> Token:
        """Definitions and calls do not run on past the end of the macro that holds them."""
        return next(self._frames[-1][0], self._end)

    def _next_expanded(self) -> Token:
        while (token := self._next()).text[:1] == "@" and not token.error:
            scope = self._frames[-1][1]
            if token.text == "@define":
                self._define(token)
            elif token.text in scope.arguments:
                tokens, caller = scope.arguments[token.text]
                self._push(token, iter(tokens), sum(each.weight for each in tokens), caller)
            elif macro := self._macros.get(token.text) or self._shared.library_macro(token):
                self._call(token, macro, scope)
            elif token.text in AT_OPERATORS:
                break
            else:
                raise self._unknown(token)
        return token

    def _define(self, keyword: Token) -> None:
        if len(self._frames) > 1:
            message = "a macro cannot be defined inside another macro"
            raise StapyError("syntax", message, keyword.span, "move this definition out of it")
        name = self._read_name("the macro's name")
        self._check_new_name(name)
        parameters: list[str] = []
        token = self._next_in_frame()
        if token.type == "(":
            while not parameters or token.type == ",":
                parameters.append(self._read_name("a parameter's name").text)
                token = self._next_in_frame()
            if token.type != ")":
                raise unexpected(token, "',' or ')'", _DEFINITION)
            token = self._next_in_frame()
        if token.type != "%(":
            raise unexpected(token, "'%('", _DEFINITION)
        self._macros[name.text] = _Macro(name.span, parameters, self._read_body(token))

    def _read_name(self, role: str) -> Token:
        token = self._next_in_frame()
        if token.type != "NAME":
            raise unexpected(token, role, _DEFINITION)
        return Token("AT_WORD", f"@{token.text}", token.span)

    def _check_new_name(self, name: Token) -> None:
        hint = "give this macro another name"
        if name.text == "@define":
            raise StapyError("syntax", "@define cannot be redefined", name.span, hint)
        if earlier := self._macros.get(name.text):
            message = f"the macro {name.text} is already defined"
            notes = (Note("first defined here", earlier.span),)
            raise StapyError("duplicate-macro", message, name.span, hint, notes)
        if name.text in AT_OPERATORS:
            message = f"this macro hides the built-in operator {name.text}"
            self._shared.reporter.warn(Diagnostic("hidden-operator", message, name.span, hint))

    def _read_body(self, opening: Token) -> list[Token]:
        body: list[Token] = []
        depth = 0
        while (token := self._next_in_frame()) is not self._end:
            depth += (token.type == "%(") - (token.type == "%)")
            if depth < 0:
                return body
            body.append(token)
        raise _never_closed(opening, "macro definition", "%)")

    def _call(self, call: Token, macro: _Macro, scope: _Scope) -> None:
        if call.text in scope.callers:
            message = f"the macro {call.text} expands to itself"
            raise StapyError("recursive-macro", message, call.span, "use a function for recursion")
        values = self._read_arguments(call, macro) if macro.parameters else []
        bound = {name: (value, scope) for name, value in zip(macro.parameters, values, strict=True)}
        body = _body_at(call, macro, self._expanded)
        size = sum(token.weight for token in macro.body) + sum(map(len, values))
        self._push(call, body, size, _Scope(bound, (*scope.callers, call.text)))

    def _read_arguments(self, call: Token, macro: _Macro) -> list[list[Token]]:
        usage = f"call it as {call.text}({', '.join(name[1:] for name in macro.parameters)})"
        opening = self._next_in_frame()
        if opening.type != "(":
            raise StapyError("macro-arguments", f"{call.text} needs arguments", call.span, usage)
        values: list[list[Token]] = [[]]
        depth = 0
        while (token := self._next_in_frame()).type != ")" or depth > 0:
            if token is self._end:
                raise _never_closed(opening, f"call of {call.text}", ")")
            depth += (token.type in ("(", "[")) - (token.type in (")", "]"))
            if token.type == "," and depth == 0:
                values.append([])
            else:
                values[-1].append(token)
        if len(values) != (count := len(macro.parameters)):
            message = f"{call.text} takes {count} argument{'s' * (count > 1)}, not {len(values)}"
            raise StapyError("macro-arguments", message, call.span, usage)
        return values

    def _push(self, call: Token, tokens: Iterator[Token], size: int, scope: _Scope) -> None:
        self._expanded += size + 1
        if self._expanded > limits.EXPANDED_TOKENS:
            message = f"macros expand to more than {limits.EXPANDED_TOKENS:,} tokens"
            raise StapyError("expansion-too-large", message, call.span, "use functions instead")
        # A call and the use of its argument are a frame each.
        if len(scope.callers) > limits.MACRO_DEPTH or len(self._frames) > 2 * limits.MACRO_DEPTH:
            message = f"macro calls nest more than {limits.MACRO_DEPTH} deep"
            raise StapyError("too-deep", message, call.span, "use functions instead")
        self._frames.append((tokens, scope))

    def _unknown(self, token: Token) -> StapyError:
        arguments = self._frames[-1][1].arguments
        known = [*AT_OPERATORS, *arguments, *self._macros, *self._shared.libraries_naming]
        return StapyError(
            "unknown-macro",
            f"{token.text} is neither an operator nor a macro",
            token.span,
            did_you_mean(token.text, set(known) - {token.text})
            or "define it with @define before its first use, or add its .stpm library with -I",
        )


def _body_at(call: Token, macro: _Macro, serial: int) -> Iterator[Token]:
    """A tapset's macro gets new variables at each call, if it names them `__own_...`."""
    for token in macro.body:
        span = Span(*token.span[:3], call.span)
        if token.type == "NAME" and token.text.startswith("__own_"):
            yield Token("NAME", f"{token.text}_{serial}", span)
        else:
            yield token.placed_at(span)


def _never_closed(opening: Token, what: str, closer: str) -> StapyError:
    message = f"this {what} is never closed"
    return StapyError("syntax", message, opening.span, f"end it with '{closer}'")
