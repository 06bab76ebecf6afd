"""Shows diagnostics and progress on standard error, and results on standard output."""

from __future__ import annotations

import os
import sys
import time

from stapy.diagnostics import Diagnostic, render
from stapy.options.records import OutputOptions

_SECONDS_BETWEEN_LINES = 5

Warnings = dict[tuple[str, str], str]
"""The text of each, by its message and place."""


class Console:
    """The reporter of a command line."""

    def __init__(self) -> None:
        self.verbosity = 0
        self.mutes_warnings = False
        self.warnings: Warnings = {}
        self._activity = ""
        self._shown_at = 0.0
        self._line_is_open = False

    def error(self, diagnostic: Diagnostic) -> None:
        self.say(render(diagnostic, "error"), end="")

    def warn(self, diagnostic: Diagnostic) -> None:
        # One handler may be elaborated for many sites.
        identity = (diagnostic.message, str(diagnostic.span))
        if not self.mutes_warnings and identity not in self.warnings:
            self.repeat({identity: render(diagnostic, "warning")})

    def repeat(self, warnings: Warnings) -> None:
        """Shows warnings that are already rendered, and remembers them."""
        self.warnings |= warnings
        for text in warnings.values():
            self.say(text, end="")

    def detail(self, message: str) -> None:
        if self.verbosity:
            self.say(message)

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        """Shows progress: on a terminal in one rewritten line, and elsewhere only rarely."""
        now, is_terminal = time.monotonic(), sys.stderr.isatty()
        is_new = activity != self._activity
        is_due = now - self._shown_at > (0.1 if is_terminal else _SECONDS_BETWEEN_LINES)
        if not is_new and not is_due:
            return
        self._activity, self._shown_at = activity, now
        # A line that cannot be rewritten would stay at its first figure, however soon the end came.
        has_figure = total and (is_terminal or not is_new)
        text = f"stapy: {activity}" + (f" {100 * done // total}%" if has_figure else "")
        if is_terminal and total:
            self._write(f"\r{text}\x1b[K")
            self._line_is_open = True
        elif is_terminal or total or self.verbosity:
            self.say(text)

    def show(self, result: str) -> None:
        """Writes a result to standard output."""
        self.clear()
        sys.stdout.buffer.write(os.fsencode(result))

    def follow(self, options: OutputOptions) -> None:
        """Applies -v and -w."""
        self.verbosity, self.mutes_warnings = options.verbosity, options.mutes_warnings

    def say(self, text: str, end: str = "\n") -> None:
        """Writes a message to standard error."""
        self.clear()
        self._write(text + end)

    def clear(self) -> None:
        """Erases the progress line, if there is one."""
        if self._line_is_open:
            self._line_is_open = False
            self._write("\r\x1b[K")

    def _write(self, text: str) -> None:
        sys.stderr.write(text)
        sys.stderr.flush()
