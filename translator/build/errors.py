"""What a tool printed when it failed, as an error that says whose fault it is."""

from __future__ import annotations

import re
from pathlib import Path

from stapy.build.sources import EMBEDDED
from stapy.build.tools import ToolFailure
from stapy.diagnostics import Diagnostic, Note, Span, StapyError
from stapy.errors import NotCompiledError

_MESSAGE = re.compile(
    r"^(?P<file>\S.*?):(?P<line>\d+):(?:(?P<column>\d+):)? "
    r"(?P<kind>(?:fatal )?[eE]rror|note): (?P<text>.*)$",
    re.MULTILINE,
)
_MOST_ERRORS = 5
_MOST_LINES = 20
_LARGEST_STACK_FRAME = 3072
_REPORT_IT = "this is a fault in stapy: please report it, with the script and the target"


class CompileError(NotCompiledError):
    """An error in embedded C, at the place that its #line directives name."""

    def __init__(self, diagnostic: Diagnostic, file: str, line: int, column: int) -> None:
        super().__init__(*diagnostic)
        self.file = file
        self.line = line
        self.column = column

    def at(self, span: Span) -> CompileError:
        placed = self.diagnostic._replace(span=self.diagnostic.span or span)
        return CompileError(placed, self.file, self.line, self.column)


def excerpt(output: str) -> str:
    """The lines around the first error."""
    lines = [line for line in output.strip().splitlines() if not re.match(" +from ", line)]
    first = next((i for i, line in enumerate(lines) if re.search(r"(?i)\berror:", line)), 0)
    start = max(0, first - 4)
    return "\n".join(f"  {line}" for line in lines[start : start + _MOST_LINES])


def internal_error(failure: ToolFailure, subject: str) -> StapyError:
    """Returns the error for a tool that failed on stapy's own C, which is a bug in stapy."""
    return NotCompiledError(
        "internal",
        f"{failure.program} failed on {subject}:\n{excerpt(failure.output)}",
        hint=_REPORT_IT,
    )


def check_stack_frames(warnings: str, source: str) -> None:
    """Raises an error if the compiler warned of too large a stack frame in generated C. kbuild only
    warns of a large frame, but a handler with one could overrun the stack.
    """
    largest = max(map(int, re.findall(r"frame size (?:of |\()(\d+)", warnings)), default=0)
    if largest > _LARGEST_STACK_FRAME and source != EMBEDDED:
        message = f"a handler or function would take {largest} bytes of the kernel's stack"
        raise NotCompiledError(
            "internal", message, hint=f"split it into smaller ones; {_REPORT_IT}"
        )


def compile_error(failure: ToolFailure, source: str, script: bytes) -> StapyError:
    """The error for a failure to compile `source`, whose text is `script`."""
    if source != EMBEDDED:
        return internal_error(failure, source)
    errors = _errors(failure.output, _line_directive_files(script))
    if not errors:
        return NotCompiledError(
            "embedded-c",
            f"{failure.program} refused the embedded C:\n{excerpt(failure.output)}",
            hint="correct the C; -k keeps the generated files",
        )
    (file, line, column, text), *others = errors[:_MOST_ERRORS]
    diagnostic = Diagnostic(
        "embedded-c",
        f"the embedded C does not compile: {file}:{line}: {text}",
        hint="correct the C; -k keeps the generated files",
        notes=tuple(Note(f"{file}:{line}: {text}") for file, line, _, text in others),
    )
    return CompileError(diagnostic, file, line, column)


def _line_directive_files(script: bytes) -> set[str]:
    literals = re.findall(rb'^#\s*line \d+ "(.*)"', script, re.MULTILINE)
    names = (re.sub(rb"\\([0-7]{1,3}|.)", _unescape, literal) for literal in literals)
    return {name.decode("utf-8", "surrogateescape") for name in names} - {EMBEDDED}


def _unescape(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8) & 0xFF]) if escape[1].isdigit() else escape[1]


def _errors(output: str, script_names: set[str]) -> list[tuple[str, int, int, str]]:
    """Each error's place and text. One inside a header's macro is placed where it is used."""
    errors: list[tuple[str, int, int, str]] = []
    for message in _MESSAGE.finditer(output):
        file = EMBEDDED if Path(message["file"]).name == EMBEDDED else message["file"]
        place = (file, int(message["line"]), int(message["column"] or 1))
        if message["kind"] != "note":
            errors.append((*place, message["text"]))
        elif errors and errors[-1][0] not in script_names and file in script_names:
            errors[-1] = (*place, errors[-1][3])
    return errors
