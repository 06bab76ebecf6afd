"""The conditions of `%( CONDITION %? ... %)`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from stapy.diagnostics import StapyError, did_you_mean
from stapy.syntax.comparisons import COMPARISONS
from stapy.syntax.literals import integer, number_value, string_value
from stapy.syntax.source import to_text
from stapy.syntax.tokens import Token, unexpected

if TYPE_CHECKING:
    from stapy.syntax.preprocess import Environment

LANGUAGE_VERSION = "5.5"

# A comparison is checked at once but evaluated only if needed: asking may start a download.
Test = Callable[[], bool]

_VERSIONS: dict[str, Callable[[Environment], str]] = {
    "kernel_v": lambda environment: environment.kernel_release().partition("-")[0],
    "kernel_vr": lambda environment: environment.kernel_release(),
    "systemtap_v": lambda _: LANGUAGE_VERSION,
}
_NAMES: dict[str, Callable[[Environment], str]] = {
    "arch": lambda environment: environment.architecture,
    "runtime": lambda environment: environment.runtime,
    "systemtap_privilege": lambda _: "stapdev",
}
_EXAMPLE = 'a conditional looks like %( kernel_v >= "5.10" && $# > 0 %? ... %: ... %)'


def read_condition(next_token: Callable[[], Token], environment: Environment) -> bool:
    """Read the tokens up to and including `%?`, and say whether the condition holds."""
    alternatives: list[list[Test]] = [[]]
    while True:
        alternatives[-1].append(_read_comparison(next_token, environment))
        token = next_token()
        if token.type == "%?":
            return any(all(test() for test in tests) for tests in alternatives)
        if token.type == "OR":
            alternatives.append([])
        elif token.type != "AND":
            raise unexpected(token, "'%?', '&&' or '||'", _EXAMPLE)


def _read_comparison(next_token: Callable[[], Token], environment: Environment) -> Test:
    left = next_token()
    subjects = [*_VERSIONS, *_NAMES, "guru_mode"]
    if not (left.text in subjects or left.type in ("NUMBER", "QUOTED") or _is_option(left)):
        expected = f"{', '.join(subjects)}, a CONFIG_ option or a literal"
        hint = did_you_mean(left.text, subjects) if left.type == "NAME" else ""
        raise unexpected(left, expected, hint or f"{_EXAMPLE}; for a remainder, write a % (b)")
    relation = next_token()
    if relation.type != "COMPARE":
        raise unexpected(relation, "a comparison such as '=='", _EXAMPLE)
    right = next_token()
    compare = COMPARISONS[relation.text]

    if left.type == "NUMBER":
        holds = compare(_number(left), _number(right))
    elif left.type == "QUOTED":
        holds = compare(_string(left), _string(right))
    elif left.text == "guru_mode":
        _require_equality(relation)
        if _number(right) not in (0, 1):
            raise unexpected(right, "0 or 1", "guru_mode is 1 with -g, and 0 without")
        holds = compare(environment.guru_mode, _number(right))
    elif left.text in _NAMES:
        return _glob_test(lambda: _NAMES[left.text](environment), relation, right)
    elif left.text in _VERSIONS:
        return _version_test(lambda: _VERSIONS[left.text](environment), relation, right)
    else:
        return _option_test(left, relation, right, environment)
    return lambda: holds


def _glob_test(subject: Callable[[], str], relation: Token, right: Token) -> Test:
    _require_equality(relation)
    pattern = _string(right)
    return lambda: fnmatchcase(subject(), pattern) == (relation.text == "==")


def _version_test(subject: Callable[[], str], relation: Token, right: Token) -> Test:
    version = _string(right)
    if any(wildcard in version for wildcard in "*?["):
        return _glob_test(subject, relation, right)
    return lambda: COMPARISONS[relation.text](compare_versions(subject(), version), 0)


def _option_test(left: Token, relation: Token, right: Token, environment: Environment) -> Test:
    compare = COMPARISONS[relation.text]

    def setting(option: Token) -> str:
        return environment.kernel_config().get(option.text, "")

    def compare_with_number(number: int) -> bool:
        value = _option_number(setting(left))
        if value is None:
            message = f"{left.text} is set to {setting(left)}, which is not a number"
            hint = f'compare it with a string: {left.text} == "y"'
            raise StapyError("syntax", message, left.span, hint)
        return compare(value, number)

    def compare_with_option() -> bool:
        settings = setting(left), setting(right)
        numbers = tuple(map(_option_number, settings))
        return compare(*(settings if None in numbers else numbers))

    if _is_option(right):
        return compare_with_option
    if right.type == "NUMBER":
        number = _number(right)
        return lambda: compare_with_number(number)
    return _glob_test(lambda: setting(left), relation, right)


def _is_option(token: Token) -> bool:
    return token.type == "NAME" and token.text.startswith("CONFIG_")


def _option_number(setting: str) -> int | None:
    magnitude = integer(setting.removeprefix("-") or "0")
    return -magnitude if magnitude and setting.startswith("-") else magnitude


def _require_equality(relation: Token) -> None:
    if relation.text not in ("==", "!="):
        hint = "only numbers, literals and versions without wildcards have an order"
        raise unexpected(relation, "'==' or '!='", hint)


def _string(token: Token) -> str:
    if token.type != "QUOTED":
        raise unexpected(token, "a string", "put it in double quotes; @1 is an argument's text")
    return to_text(string_value(token))


def _number(token: Token) -> int:
    if token.type != "NUMBER":
        raise unexpected(token, "a number", "compare numbers with numbers, such as $# or $1")
    if token.text.isdigit():
        # As in SystemTap, a leading zero does not mean octal in a condition.
        token = Token("NUMBER", token.text.lstrip("0") or "0", token.span)
    return number_value(token)


def compare_versions(left: str, right: str) -> int:
    """-1, 0 or 1, in the order of strverscmp(3)."""
    shared = sum(takewhile(bool, map(operator.eq, left, right)))
    start = len(left[:shared].rstrip("0123456789"))
    numbers = [re.split(r"[^0-9]", text[start:], maxsplit=1)[0] for text in (left, right)]
    keys: Sequence[Any] = left, right
    if all(numbers) and numbers[0] != numbers[1]:
        keys = [_digits_key(*pair) for pair in zip(numbers, (left, right), strict=True)]
    return int(keys[0] > keys[1]) - int(keys[0] < keys[1])


def _digits_key(digits: str, text: str) -> tuple[int, int, str]:
    """Leading zeros make a fraction: 000 < 00 < 01 < 010 < 09 < 0 < 1 < 9 < 10."""
    significant = digits.lstrip("0")
    zeros = len(digits) - len(significant)
    return (-zeros, not significant, text) if zeros else (0, len(digits), text)
