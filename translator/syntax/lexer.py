"""The PLY lexer: text becomes tokens, and `$1`, `@1`, `$#` and `@#` become the arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from ply import lex

from stapy.diagnostics import Diagnostic, Reporter, Source, Span, StapyError
from stapy.syntax import limits
from stapy.syntax.literals import quote
from stapy.syntax.source import to_text
from stapy.syntax.tokens import AT_OPERATORS, KEYWORDS, OPERATORS, Token

_SPELLINGS = KEYWORDS | OPERATORS | AT_OPERATORS
_FAULTY = {"OPEN_EMBEDDED", "OPEN_QUOTED", "STRAY"}
_STRING_START = r'"(?:[^"\\\n]|\\[\s\S])*+'


class _Rules:
    """PLY tries the longest pattern first. These do not overlap, so their order is no matter."""

    t_ignore = " \t\n\r\f\v"
    t_ignore_COMMENT = r"(?:\#|//).*|/\*[\s\S]*?\*/"
    t_OPEN_COMMENT = r"/\*(?![\s\S]*?\*/)[\s\S]*"
    t_EMBEDDED = r"%\{[\s\S]*?%\}"
    t_OPEN_EMBEDDED = r"%\{(?![\s\S]*?%\})[\s\S]*"
    t_QUOTED = _STRING_START + '"'
    t_OPEN_QUOTED = _STRING_START + '(?!")'
    t_NAME = r"[A-Za-z_][\w$]*"
    t_NUMBER = r"\d[A-Za-z\d]*"
    t_CONTEXT = r"\$(?:\$+\w|[A-Za-z_])[\w$]*"
    t_DOLLARS = r"\$(?![\d\#])\$*+(?!\w)"
    t_AT_WORD = r"@(?![\d\#])[\w$]*"
    # Pasted text joins the word that follows it: with the argument `read`, `$1v` is `readv`.
    t_ARGUMENT = r"\$[\d\#]\w*|@(?:\d+|\#)"
    t_OPERATOR = r"(?!/[*/]|%\{)(?:" + "|".join(map(re.escape, sorted(OPERATORS)[::-1])) + ")"
    t_STRAY = r"['`\\]|[^!-~]"

    tokens = (
        *("OPEN_COMMENT", "EMBEDDED", "OPEN_EMBEDDED", "QUOTED", "OPEN_QUOTED", "NAME", "NUMBER"),
        *("CONTEXT", "DOLLARS", "AT_WORD", "ARGUMENT", "OPERATOR", "STRAY"),
    )


@cache
def _prototype() -> Any:
    # STRAY takes whatever no other rule does, so PLY's wish for an error rule is silenced.
    quiet = lex.NullLogger()
    return lex.lex(module=_Rules, reflags=re.ASCII, optimize=True, lextab=False, errorlog=quiet)


class Lexer:
    """Splits sources into tokens, and notes which of the script's arguments they use."""

    def __init__(self, arguments: tuple[bytes, ...], reporter: Reporter) -> None:
        self.used_arguments: set[int] = set()
        self._arguments = arguments
        self._reporter = reporter

    def tokens(self, source: Source) -> Iterator[Token]:
        """Yields a source's tokens, with arguments pasted in. Bad text gives INVALID tokens."""
        pasted = 0
        for token in self._scan(source):
            if token.type != "ARGUMENT":
                yield token
                continue
            for replacement in self._substitute(token):
                pasted += replacement.weight
                if pasted > limits.EXPANDED_TOKENS:
                    raise StapyError(
                        "expansion-too-large",
                        f"the arguments paste more than {limits.EXPANDED_TOKENS:,} tokens",
                        token.span,
                        "store a long argument in a global once, and use that",
                    )
                yield replacement

    def _scan(self, source: Source, pasted_at: Span | None = None) -> Iterator[Token]:
        scanner = _prototype().clone()
        scanner.input(source.text)
        end = 0
        for found in iter(scanner.token, None):
            text, start = found.value, found.lexpos
            follows_space, end = start > end, scanner.lexpos
            kind = _SPELLINGS.get(text, found.type)
            span = pasted_at or Span(source, start, end)
            if kind in _FAULTY:
                yield _invalid(text, span, _fault(kind, text))
            elif kind == "OPEN_COMMENT":
                message = "this comment is never closed, so it hides all that follows"
                self._reporter.warn(Diagnostic("open-comment", message, span, "end it with */"))
            else:
                yield Token(kind, text, span, follows_space)

    def _substitute(self, token: Token) -> Iterator[Token]:
        sigil, span = token.text[0], token.span
        suffix = token.text[2:] if token.text[1] == "#" else token.text[1:].lstrip("0123456789")
        reference = token.text.removesuffix(suffix)
        value = self._argument(reference[1:], span.source)
        if value is None:
            yield _invalid(reference, span, self._missing(reference))
        elif sigil == "@":
            yield Token("QUOTED", quote(value), span)
        else:
            text = Source(reference, to_text(value) + suffix)
            for position, piece in enumerate(self._scan(text, pasted_at=span)):
                if position == 0:
                    piece.follows_space = token.follows_space
                if piece.type == "ARGUMENT":
                    message = f"the argument for {reference} refers to an argument, {piece.text}"
                    hint = f"write @{reference[1:]} to use it as a string"
                    yield _invalid(piece.text, span, StapyError("syntax", message, hint=hint))
                else:
                    yield piece

    def _argument(self, digits: str, source: Source) -> bytes | None:
        if digits == "#":
            return b"%d" % len(self._arguments)
        number = int(digits.lstrip("0")[:10] or "0")
        if not 1 <= number <= len(self._arguments):
            return None
        if not source.is_library:
            self.used_arguments.add(number)
        return self._arguments[number - 1]

    def _missing(self, reference: str) -> StapyError:
        count = len(self._arguments)
        given = {0: "no arguments", 1: "only 1 argument"}.get(count, f"only {count} arguments")
        problem = f"was given {given}" if reference[1:].strip("0") else "there is no argument 0"
        return StapyError(
            "missing-argument",
            f"the script uses {reference[:20]}, but {problem}",
            hint="arguments follow the script on the command line, and are numbered from 1",
        )


def _invalid(text: str, span: Span, error: StapyError) -> Token:
    return Token("INVALID", text, span, error=error)


def _fault(kind: str, text: str) -> StapyError:
    if kind == "OPEN_QUOTED":
        hint = 'end it with a plain " on the same line; write \\n for a line break'
        if curly := next((mark for mark in "\u201c\u201d" if mark in text), None):
            hint = f'it holds {_name_character(curly)}: replace that with a plain "'
        return StapyError("syntax", "this string is never closed", hint=hint)
    if kind == "OPEN_EMBEDDED":
        return StapyError("syntax", "this embedded C is never closed", hint="end it with %}")
    return StapyError("syntax", f"unexpected {_name_character(text)}", hint=_stray_hint(text))


def _name_character(character: str) -> str:
    import unicodedata

    if "\udc80" <= character <= "\udcff":
        name = unicodedata.name(_as_windows_text(character), "not UTF-8")
        return f"byte 0x{ord(character) & 0xFF:02X} ({name.lower()})"
    if character.isascii() and character.isprintable():
        return f"character {character}"
    name = unicodedata.name(character, "control character")
    return f"{name.lower()} (U+{ord(character):04X})"


def _as_windows_text(character: str) -> str:
    """What a byte that is not UTF-8 would be in Windows-1252, the likeliest other encoding."""
    return bytes([ord(character) & 0xFF]).decode("cp1252", "replace")


def _stray_hint(character: str) -> str:
    import unicodedata

    if "\udc80" <= character <= "\udcff":
        character = _as_windows_text(character)
    if character in "'`":
        return 'strings are written in double quotes: "text"'
    if character == "\\":
        return "remove it: a statement may run over several lines without one"
    category = unicodedata.category(character)
    if "QUOTATION MARK" in unicodedata.name(character, ""):
        remedy = 'replace this typographic quote with a plain "'
    elif category == "Pd" or character == "\N{MINUS SIGN}":
        remedy = "replace this typographic dash with a plain -"
    elif category.startswith("Z"):
        remedy = "replace it with a plain space"
    elif category == "Cf":
        remedy = "delete this invisible character"
    else:
        return "outside strings and comments, a script is written in printable ASCII"
    return f"{remedy}; text pasted from a web page or a document often has these"
