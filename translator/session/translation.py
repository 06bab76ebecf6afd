"""Passes 1 to 4 of one script, as its options ask."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stapy.backends.backend import Backend
from stapy.backends.registry import BackendClass, candidates, first_guess
from stapy.diagnostics import Diagnostic, ErrorList, Note, Reporter, Source, Span, StapyError
from stapy.elaborate.library import Library
from stapy.options.records import CompileOptions, RunOptions, usage_error
from stapy.session.command_program import command_file
from stapy.syntax.parse import Parser
from stapy.syntax.preprocess import Environment
from stapy.syntax.source import read_source, source_from_bytes
from stapy.targets.target import DebugSources, Target

if TYPE_CHECKING:
    from stapy.probes.family import ResolveContext
    from stapy.probes.unwind_objects import Images


Script = str | Path | Source
"""Its text, or its file."""


class Board(NamedTuple):
    """The machine that a script is translated for."""

    target: Target
    switches: Mapping[str, str] | None = None
    """The switches of `BoardFacts`, if it is running and is not this machine."""
    program: str | None = None
    """The program that the process of -x runs."""


def source_of(script: Script) -> Source:
    """The `Source` of a script. A `str` is its text, and a `Path` is read."""
    if isinstance(script, str):
        return _source_from_text("<input>", script)
    return script if isinstance(script, Source) else read_source(script)


def _source_from_text(name: str, text: str) -> Source:
    return source_from_bytes(name, text.encode(errors="surrogateescape"))


def traced_program(board: Board, run: RunOptions) -> str | None:
    """The program that -c runs or that -x names."""
    if board.program:
        return board.program
    if run.process:
        from stapy.targets.namespaces import executable_of

        return executable_of(run.process)
    try:
        words = shlex.split(run.command_line or "")
    except ValueError as error:
        message = f"the command of -c is not complete: {error}"
        raise usage_error(message, "check its quotes") from None
    return next((word for word in words if "=" not in word), None)


class Translation:
    """The state of one script between the passes. A session calls them, in their order."""

    def __init__(
        self, board: Board, options: CompileOptions, run: RunOptions, reporter: Reporter
    ) -> None:
        options.check()
        run.check()
        self.board, self.options, self.run, self.reporter = board, options, run, reporter
        sources = DebugSources(
            frozenset(options.without),
            tuple(map(Path, options.prototypes)),
            tuple(options.make_arguments),
            options.portable,
        )
        self.target = board.target._replace(debug_sources=sources)
        self._arguments = list(map(str, options.arguments))
        self._fallback_note: Note | None = None
        self.backend = self._backend(first_guess(options))
        self._open_library()

    def _backend(self, kind: BackendClass) -> Backend[Any]:
        return kind(self.options, self.run, self.board.switches, self.reporter)

    def _open_library(self) -> None:
        options, target, reporter = self.options, self.target, self.reporter
        environment = Environment(
            tuple(map(os.fsencode, self._arguments)),
            target.architecture.name,
            self.backend.preprocessor_name,
            options.guru_mode,
            lambda: target.kernel.release,
            lambda: target.kernel.config,
        )
        self._parser = Parser(environment, reporter)
        self.library = Library(
            self._parser,
            list(map(Path, options.tapset_directories)),
            target.architecture,
            reporter,
        )

    @property
    def uses_kernel(self) -> bool:
        return self.backend.uses_kernel

    def parse(self, script: Script) -> None:
        """Pass 1: parses the script, those of -E, and the timer of -T."""
        texts = [*self.options.more_scripts]
        if self.options.time_limit:
            texts.append(f"probe timer.s({self.options.time_limit}) {{ exit() }}")
        self._script = source_of(script)
        more = (_source_from_text(f"<input{i}>", text) for i, text in enumerate(texts, 2))
        self.trees = [self.library.add_script(source) for source in (self._script, *more)]

    def elaborate(self) -> None:
        """Pass 2: builds the IR, runs its passes, and chooses the backend and the engines."""
        self._elaborate()
        self._choose_backend()
        self.backend.accept(self.program, self.target)

    def _elaborate(self) -> None:
        from stapy.elaborate.elaborator import Settings, elaborate
        from stapy.ir.limits import limits_from
        from stapy.ir.passes import run_passes

        options, reporter = self.options, self.reporter
        self.limits = limits_from(
            options.defines,
            self.target.architecture.word_size,
            reporter,
            without_time_limits=options.suppress_time_limits,
        )
        settings = Settings(
            self.limits["MAXSTRINGLEN"], self.uses_kernel, options.skip_bad_variables
        )
        errors = ErrorList()
        self.program = elaborate(self.library, self.context, settings, errors)
        run_passes(
            self.program, self.limits, reporter, errors, optimize=not options.keep_unused_code
        )
        self.images = self._choose_images()
        self.program.limits, self.program.images = self.limits, self.images
        self._warn_of_unused_arguments()

    def emit(self) -> None:
        """Pass 3: writes the C into `generated`."""
        try:
            self._emitted = self.backend.emit(self.program, self.target)
        except StapyError as error:
            if note := self._fallback_note:
                error.diagnostic = error.diagnostic._replace(notes=(*error.diagnostic.notes, note))
            raise
        self.generated: dict[str, str] = self._emitted.files

    def compile(self, keep_in: Path | None) -> Path:
        """Pass 4: builds the C, and returns the product's path. Errors point into the script."""
        from stapy.build.errors import CompileError

        try:
            return self.backend.build(self._emitted, keep_in)
        except CompileError as error:
            span = self._span_at(error.file, error.line, error.column)
            raise error.at(span) if span else error from None

    @property
    def context(self) -> ResolveContext:
        """What the probe families consult. Paths are those of the process of -x, in a container
        too."""
        from stapy.probes.family import ResolveContext
        from stapy.targets.namespaces import root_of

        target, options = self.target, self.options
        if self.run.process and target.is_this_machine and not target.sysroot:
            target = target._replace(sysroot=root_of(self.run.process))
        command = traced_program(self.board, self.run)
        return self.backend.adapt(ResolveContext(target, self.reporter, command, options.guru_mode))

    def _choose_images(self) -> Images:
        from stapy.probes.unwind_objects import Images

        def command() -> str | None:
            program = traced_program(self.board, self.run)
            is_busybox = program and self.run.vm and not command_file(program, self.target, [])
            return None if is_busybox else program

        options = self.options
        return Images(
            self.context,
            list(map(str, options.unwind_files)),
            options.unwind_libraries,
            command,
            self.run.process,
        )

    def _warn_of_unused_arguments(self) -> None:
        if any(variable.name == "argv" for variable in self.program.globals):
            return
        for number, argument in enumerate(self._arguments, 1):
            if number not in self._parser.used_arguments:
                message = f"the script does not use its argument {number}, '{argument}'"
                hint = f"it is ${number} as a number, and @{number} as a string"
                self.reporter.warn(Diagnostic("unused-argument", message, hint=hint))

    def _choose_backend(self) -> None:
        """Takes the first that has no obstacle, or else the last, which then reports its own."""
        *preferred, last = map(self._backend, candidates(self.options))
        if not preferred:
            return
        reasons = []
        for backend in preferred:
            if not (obstacles := backend.obstacles(self.program, self.target)):
                break
            reasons.append(obstacles[0].message)
        else:
            backend = last
            self._fallback_note = Note(f"{last.name.upper()} was chosen because {reasons[-1]}")
        why = ", and ".join(reasons) or "nothing in the script needs the kernel"
        self.reporter.detail(f"Using the {backend.name} runtime: {why}.")
        guessed, self.backend = self.backend, backend
        if backend.preprocessor_name != guessed.preprocessor_name:
            self._open_library()
            self.parse(self._script)
            self._elaborate()

    def _span_at(self, file: str, line: int, column: int) -> Span | None:
        from stapy.emit.c_text import name_for_compiler

        for source in self.library.used:
            if name_for_compiler(source) == file and 1 <= line < len(source.line_starts):
                start = source.line_starts[line - 1] + min(
                    max(column - 1, 0), len(source.line(line))
                )
                return Span(source, start, start + 1)
        return None
