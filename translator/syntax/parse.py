"""Pass 1 as a whole: a source goes in, and its syntax tree comes out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

from ply import yacc

from stapy.diagnostics import Reporter, Source, StapyError
from stapy.syntax import ast, limits
from stapy.syntax.checks import check_file, levels, too_deep
from stapy.syntax.preprocess import Environment, Preprocessor
from stapy.syntax.tables import load_tables
from stapy.syntax.tokens import Token

_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_LONGEST_RULE = 10


class Parser:
    """Parses the scripts and tapsets of one run, which share arguments and macro libraries."""

    def __init__(self, environment: Environment, reporter: Reporter) -> None:
        self.argument_count = len(environment.arguments)
        self._guru_mode = environment.guru_mode
        self._preprocessor = Preprocessor(environment, reporter)
        self.used_arguments: set[int] = self._preprocessor.lexer.used_arguments
        """Each N for which `$N` or `@N` stands in a script, even in text that is skipped."""

    def add_macro_library(self, source: Source) -> None:
        """Make the macros of a .stpm file known to every source parsed from now on."""
        self._preprocessor.add_library(source)

    def parse(self, source: Source) -> ast.File:
        """Preprocesses, parses and checks a source. Raises at the first error."""
        tables = load_tables()

        def refuse(token: Token) -> NoReturn:
            from stapy.syntax.explain import explain

            raise explain(token, engine.statestack, engine.symstack, tables)

        engine = yacc.LRParser(tables, refuse)
        tokens = _limit_depth(_settle_ambiguities(self._preprocessor.tokens(source)), engine)
        file: ast.File = engine.parse(lexer=self, tokenfunc=lambda: next(tokens, None))
        if not file.declarations and not source.is_library:
            raise StapyError(
                "empty-script",
                f"'{source.name}' has nothing to run once comments and conditionals are removed",
                hint='a script needs a probe, such as: probe begin { println("hello") exit() }',
            )
        check_file(file, guru_mode=self._guru_mode)
        return file


def _settle_ambiguities(tokens: Iterator[Token]) -> Iterator[Token]:
    """Two places where the grammar would need to see a pair of tokens at once."""
    earlier = before = previous = ""
    for token in tokens:
        if previous == "RETURN" and token.type == "}":
            ends_probe_point = before in (".", ",") or (earlier, before) == (".", "{")
            if not ends_probe_point:
                yield Token(";", ";", token.span)
        elif previous == "*" and token.type == "IF" and not token.follows_space:
            # `probe net*if` has a longer name, where `probe net* if` has a condition.
            token = Token("STARRED_IF", token.text, token.span, follows_space=False)
        earlier, before, previous = before, previous, token.type
        yield token


def _limit_depth(tokens: Iterator[Token], engine: Any) -> Iterator[Token]:
    """Stop soon after the tree under construction gets too deep, not at the end of the file."""
    brackets = 0
    inspection = limits.TREE_DEPTH
    for count, token in enumerate(tokens):
        brackets += _NESTING.get(token.type, 0)
        if brackets > limits.TREE_DEPTH:
            raise too_deep(token.span)
        if count == inspection:
            inspection *= 2  # Ever rarer, so that the total time stays linear.
            if len(engine.symstack) > limits.TREE_DEPTH * _LONGEST_RULE:
                raise too_deep(token.span)
            for symbol in engine.symstack:
                if isinstance(value := getattr(symbol, "value", None), ast.Node):
                    list(levels(value))
        yield token
