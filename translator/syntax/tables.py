"""The LALR tables that PLY makes from the grammar, kept in the cache between runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ply import yacc

from stapy.support import store
from stapy.syntax import grammar_declarations, grammar_expressions, grammar_statements  # noqa: F401
from stapy.syntax.grammar import PRECEDENCE, RULES, same
from stapy.syntax.tokens import Token

Table = dict[int, dict[str, int]]


class Production(NamedTuple):
    """A rule, with the attributes that PLY's parser reads."""

    name: str
    len: int
    callable: Callable[[Any], None]


class ParserTables(NamedTuple):
    """The LALR tables, under the attribute names that PLY's `LRParser` reads."""

    lr_productions: list[Production]
    lr_action: Table
    """By state and token: a state to shift to, or the negated number of a rule to reduce by."""
    lr_goto: Table


@cache
def load_tables() -> ParserTables:
    """Returns the tables with their actions bound, generating them if they are not cached."""
    # Sorted, so that a rule's number does not depend on the order of imports.
    RULES.sort(key=lambda rule: rule[0])
    grammar = (yacc.__version__, PRECEDENCE, [text for text, _ in RULES])
    tables = store.PARSER.value(grammar, _generate_tables)
    # PLY's own start rule comes first, and is never reduced.
    productions = [_bind("start : file", same), *(_bind(*rule) for rule in RULES)]
    return ParserTables(productions, *tables)


def generate() -> Any:
    """Run PLY's table generator. Its result also lists any conflicts."""
    rules = [text.split() for text, _ in RULES]
    terminals = {symbol for symbols in rules for symbol in symbols if symbol.isupper()}
    grammar = yacc.Grammar(sorted(terminals))
    for level, (associativity, *names) in enumerate(PRECEDENCE, start=1):
        for name in names:
            grammar.set_precedence(name, associativity, level)
    for name, _colon, *symbols in rules:
        grammar.add_production(name, symbols)
    grammar.set_start("file")
    return yacc.LRGeneratedTable(grammar)


def _bind(text: str, action: Callable[..., Any]) -> Production:
    def reduce(production: Any) -> None:
        result, *symbols = production.slice
        result.value = action(*[each if type(each) is Token else each.value for each in symbols])

    name, _colon, *symbols = text.partition("%prec")[0].split()
    return Production(name, len(symbols), reduce)


def _generate_tables() -> tuple[Table, Table]:
    generated = generate()
    return generated.lr_action, generated.lr_goto
