"""How the grammar is written down. Its rules are in the `grammar_*` modules.

An action gets one argument for each symbol of its rule: the Token for a terminal, and for any
other symbol what that symbol's own action returned.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Action = TypeVar("Action", bound=Callable[..., Any])

RULES: list[tuple[str, Callable[..., Any]]] = []

# Semicolons are optional, so `a (b)`, `a [b]` and `a - b` could each be two statements. They are
# one: a rule marked `%prec YIELDS` gives way to any token that can continue it.
PRECEDENCE = (
    ("right", "YIELDS"),
    ("right", "=", "PLUS_ASSIGN", "ASSIGN"),
    ("right", "?", ":"),
    ("left", "OR"),
    ("left", "AND"),
    ("left", "|"),
    ("left", "^"),
    ("left", "&"),
    ("left", "SHIFT"),
    ("left", "."),
    ("left", "+", "-"),
    ("left", "*", "/", "%"),
    ("right", "UNARY"),
    ("right", "STEP", "(", "[", ";", "DOLLARS", "QUOTED", "ELSE"),
)


def rule(*productions: str) -> Callable[[Action], Action]:
    """Make a function the action of these productions, which are in yacc's notation."""

    def register(action: Action) -> Action:
        RULES.extend((production, action) for production in productions)
        return action

    return register


def passing(*productions: str) -> None:
    """Adds productions of one symbol, whose value is that symbol's."""
    rule(*productions)(same)


def same(value: object) -> object:
    """Returns its argument: the action of a production that only passes a value on."""
    return value


def optional(name: str, symbol: str) -> None:
    """Define `name` as `symbol`, or as nothing, with the value None."""
    passing(f"{name} : {symbol}")
    rule(f"{name} :")(lambda: None)


def comma_separated(name: str, item: str) -> None:
    """Define `name` as a list of one or more of `item`."""
    rule(f"{name} : {item}")(lambda first: [first])

    @rule(f"{name} : {name} ',' {item}")
    def append(items: list[object], _comma: object, last: object) -> list[object]:
        items.append(last)
        return items
