"""Tokens, and how a message names one."""

from __future__ import annotations

from stapy.diagnostics import Span, StapyError

KEYWORDS = {
    keyword: keyword.upper()
    for keyword in (
        *("probe", "global", "private", "function", "long", "string"),
        *("if", "else", "for", "while", "foreach", "in", "limit", "try", "catch"),
        *("return", "delete", "next", "break", "continue"),
    )
}

OPERATORS = {
    **{character: character for character in "{}()[],;:?.+-*/%&|^!~="},
    **dict.fromkeys(("-=", "*=", "/=", "%=", "&=", "|=", "^=", ".=", "<<=", ">>="), "ASSIGN"),
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), "COMPARE"),
    **dict.fromkeys(("<<", ">>", ">>>"), "SHIFT"),
    **dict.fromkeys(("=~", "!~"), "MATCH"),
    **dict.fromkeys(("++", "--"), "STEP"),
    "<<<": "ASSIGN",
    "+=": "PLUS_ASSIGN",
    "&&": "AND",
    "||": "OR",
    "->": "ARROW",
    # The preprocessor's own, which the grammar does not know.
    **{mark: mark for mark in ("%(", "%?", "%:", "%)")},
}

AT_OPERATORS = {
    **dict.fromkeys(("@count", "@sum", "@min", "@max", "@avg", "@variance"), "EXTRACTOR"),
    **dict.fromkeys(("@const", "@enum", "@perf", "@probewrite"), "INTRINSIC"),
    **dict.fromkeys(("@kregister", "@uregister", "@kderef", "@uderef"), "INTRINSIC"),
    "@hist_log": "HIST_LOG",
    "@hist_linear": "HIST_LINEAR",
    "@cast": "CAST",
    "@var": "VAR",
    "@defined": "DEFINED",
    "@entry": "ENTRY",
}


class Token:
    """A terminal of the grammar, with its text and its place in the source."""

    __slots__ = ("error", "follows_space", "lexer", "span", "text", "type")

    def __init__(
        self,
        kind: str,
        text: str,
        span: Span,
        follows_space: bool = True,
        error: StapyError | None = None,
    ) -> None:
        self.type = kind
        self.text = text
        self.span = span
        self.follows_space = follows_space
        self.error = error
        """What is wrong with an INVALID token. It is no fault in text that a conditional skips."""

    @property
    def weight(self) -> int:
        """What this counts for against the limit on expansion: a long one counts as many."""
        return 1 + len(self.text) // 64

    def placed_at(self, span: Span) -> Token:
        return Token(self.type, self.text, span, self.follows_space, self.error)


def describe(token: Token) -> str:
    """Returns how a message names a token, such as `the number 12` or `the keyword 'if'`."""
    text = token.text if len(token.text) <= 40 else token.text[:37] + "..."
    match token.type:
        case "END":
            return "the end of the script"
        case "EMBEDDED":
            return "embedded C"
        case "QUOTED":
            return f"the string {text}"
        case "NUMBER":
            return f"the number {text}"
    return f"the keyword '{text}'" if text in KEYWORDS else f"'{text}'"


def unexpected(token: Token, expected: str, hint: str) -> StapyError:
    """Returns the error "expected ..., found ...", or an INVALID token's own error."""
    if token.error:
        return token.error.at(token.span)
    return StapyError("syntax", f"expected {expected}, found {describe(token)}", token.span, hint)
