"""Errors, warnings and progress, as data and as text. Only `cli.render` prints them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

_WIDEST_EXCERPT = 160
_MOST_EXPANSIONS = 4
_MOST_ERRORS = 50


class Source:
    """The text of one script or tapset. Bytes that are not UTF-8 are kept as surrogates."""

    def __init__(self, name: str, text: str, *, is_library: bool = False) -> None:
        self.name = name
        self.text = text
        self.is_library = is_library

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]

    def line(self, number: int) -> str:
        """Returns a line's text, without its newline. Lines are numbered from 1."""
        return self.text[self.line_starts[number - 1] : self.line_starts[number] - 1]


class Span(NamedTuple):
    """A range of characters in a source, from `start` up to but not including `end`."""

    source: Source
    start: int
    end: int
    expanded_from: Span | None = None
    """The macro call that this text was expanded from."""

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, min(self.start, len(self.source.text)))

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Note(NamedTuple):
    """A second place that explains a diagnostic."""

    message: str
    span: Span | None = None


class Diagnostic(NamedTuple):
    """An error or a warning. As a string, it reads as the command shows it."""

    code: str
    """A stable name for the kind of fault, such as `unknown-function`."""
    message: str
    """The cause."""
    span: Span | None = None
    hint: str = ""
    """The next step."""
    notes: tuple[Note, ...] = ()

    @property
    def severity(self) -> str:
        return "error"

    def __str__(self) -> str:
        return render(self, self.severity).removesuffix("\n")


class _Warning(Diagnostic):
    @property
    def severity(self) -> str:
        return "warning"


class StapyError(Exception):
    """Something the user can put right. It ends the run with status 1 and no traceback."""

    def __init__(
        self,
        code: str,
        message: str,
        span: Span | None = None,
        hint: str = "",
        notes: tuple[Note, ...] = (),
    ) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic(code, message, span, hint, notes)
        self.others: tuple[StapyError, ...] = ()
        """The further errors that the same pass found."""

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (self.diagnostic, *(each.diagnostic for each in self.others))

    def at(self, span: Span) -> StapyError:
        """This error, placed at `span` unless it already has a place."""
        return self.changed(span=self.diagnostic.span or span)

    def changed(self, **fields: Any) -> StapyError:
        """An error of the same kind, with some fields of its diagnostic replaced."""
        other = type(self).__new__(type(self), *self.args)
        vars(other).update(vars(self), diagnostic=self.diagnostic._replace(**fields))
        return other


class AbsentError(StapyError):
    """What a probe point names does not exist. This is all that `?` and `!` forgive."""


class DamagedFileError(StapyError):
    """A file is truncated or corrupt. Nothing takes that for a missing variable or type."""


class DownloadError(StapyError):
    """A file could not be fetched. No pass goes on after it, since each try may take long."""


class ErrorList:
    """The errors of a pass that goes on after one. What repeats an earlier mistake is left out."""

    def __init__(self, most: int = _MOST_ERRORS) -> None:
        self._most = most
        self._errors: list[StapyError] = []
        self._causes: set[object] = set()

    def __bool__(self) -> bool:
        return bool(self._errors)

    def add(self, error: StapyError, *, once: bool = False) -> None:
        """Records an error, and raises them all if the list is full or a download has failed.

        With `once`, a message that recurs at other places is reported only at the first.
        """
        if len(self._errors) < self._most:
            _, message, span, _, notes = error.diagnostic
            noted = tuple(str(note.span) for note in notes if note.span)
            causes: set[object] = {(str(span), noted) if span else message}
            if once or noted:
                # All the uses that disagree with one definition have that as their cause.
                causes.add((message, noted))
            if self._causes.isdisjoint(causes):
                self._errors.append(error)
            self._causes |= causes
        if len(self._errors) >= self._most or isinstance(error, DownloadError):
            self._most = len(self._errors)
            self.raise_all()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Adds a `StapyError` that the block raises to the list, and goes on after the block."""
        try:
            yield
        except StapyError as error:
            self.add(error)

    def raise_all(self) -> None:
        """Raises the recorded errors as one, if there are any."""
        if self._errors:
            raise self.as_one()

    def as_one(self) -> StapyError:
        """Returns the error that is first in the script, with the rest in order as its `others`."""
        first, *others = sorted(self._errors, key=_place_in_script)
        first.others = tuple(others)
        return first


def _place_in_script(error: StapyError) -> tuple[str, int]:
    for span in (error.diagnostic.span, *(note.span for note in error.diagnostic.notes)):
        while span and span.expanded_from:
            span = span.expanded_from
        if span and not span.source.is_library:
            return span.source.name, span.start
    return "", 0


def system_fault(error: OSError) -> Diagnostic:
    """Returns the diagnostic for an `OSError` that no stage has explained."""
    cause = (
        f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    )
    return Diagnostic("system", cause, hint="check the path, its permissions and the disk")


def internal_fault(error: Exception) -> Diagnostic:
    """Returns the diagnostic for a bug in stapy, naming the line that raised the exception."""
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    return Diagnostic(
        "internal",
        f"stapy failed with {type(error).__name__} at {place}: {error}",
        hint="this is a fault in stapy: please report it, with the command and the probed file",
    )


class Reporter(Protocol):
    """How a stage speaks to the user while it works."""

    def warn(self, diagnostic: Diagnostic) -> None: ...

    def detail(self, message: str) -> None:
        """Something to show with -v."""

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        """A slow step has begun or advanced. A total of 0 means that its size is unknown."""


class WarningLog:
    """A reporter that keeps each warning once, and passes everything on to another, if given."""

    def __init__(self, other: Reporter | None) -> None:
        self._other = other
        self._kept: dict[tuple[str, str], Diagnostic] = {}

    @property
    def warnings(self) -> list[Diagnostic]:
        return [_Warning(*each) for each in self._kept.values()]

    def warn(self, diagnostic: Diagnostic) -> None:
        # One handler may be elaborated for many sites.
        self._kept.setdefault((diagnostic.message, str(diagnostic.span)), diagnostic)
        if self._other:
            self._other.warn(diagnostic)

    def detail(self, message: str) -> None:
        if self._other:
            self._other.detail(message)

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        if self._other:
            self._other.progress(activity, done, total)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A hint naming the known names nearest to `name`, or "" if none is near."""
    import difflib

    near = difflib.get_close_matches(name, sorted(set(known)), n=4, cutoff=0.6)
    if not near:
        return ""
    *others, last = (f"'{candidate}'" for candidate in near)
    return f"did you mean {', '.join(others)} or {last}?" if others else f"did you mean {last}?"


def render_error(error: StapyError) -> str:
    """Returns the text of all of an error's diagnostics, as the command shows it."""
    return "".join(render(each, "error") for each in error.diagnostics)


def render(diagnostic: Diagnostic, severity: str) -> str:
    """Returns a diagnostic as text: the place, the script's line, the notes and the hint."""
    code, message, span, hint, notes = diagnostic
    lines = list(_located(span, f"{severity}: {message} [{code}]"))
    for note in notes:
        lines += _located(note.span, f"note: {note.message}")
    if hint:
        lines.append(f"hint: {hint}")
    return "".join(_printable(line) + "\n" for line in "\n".join(lines).split("\n"))


def _located(span: Span | None, text: str) -> Iterator[str]:
    if span is None:
        yield f"stapy: {text}"
        return
    yield f"{span}: {text}"
    yield from _excerpt(span)
    for _ in range(_MOST_EXPANSIONS):
        if not (span := span.expanded_from):
            return
        yield f"{span}: note: in the macro used here"
        yield from _excerpt(span)


def _excerpt(span: Span) -> Iterator[str]:
    line, column = span.source.line(span.line), span.column - 1
    start = max(0, column - _WIDEST_EXCERPT // 2) if len(line) > _WIDEST_EXCERPT else 0
    shown, column = line[start : start + _WIDEST_EXCERPT], column - start
    indent = "".join("\t" if each == "\t" else " " * _width(each) for each in shown[:column])
    length = max(1, min(span.end - span.start, len(shown) - column))
    yield f"    {shown}"
    yield f"    {indent}^{'~' * (length - 1)}"


def _width(character: str) -> int:
    import unicodedata

    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _printable(line: str) -> str:
    """A script's control characters must not reach the terminal."""
    return "".join(each if each.isprintable() or each in "\t\xa0" else "?" for each in line)
