"""Passes 1 to 4 of one script, as its options ask."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stapy.cli.chosen_target import chosen_target
from stapy.diagnostics import Diagnostic, Note, Reporter, Source, Span, StapyError
from stapy.elaborate.library import Library
from stapy.options.records import Invocation, usage_error
from stapy.syntax import ast
from stapy.syntax.parse import Parser
from stapy.syntax.preprocess import Environment
from stapy.syntax.source import read_source, source_from_bytes
from stapy.targets.target import DebugSources, Target

if TYPE_CHECKING:
    from stapy.emit.script import EmitOptions
    from stapy.ir.program import Program
    from stapy.probes.family import Surroundings
    from stapy.probes.images import Images


@cache
def _read_pipe(name: str) -> Source:
    """One command may translate its script several times, and can read a pipe only once."""
    if name == "-":
        return source_from_bytes("<input>", sys.stdin.buffer.read())
    return read_source(Path(name))


class Board(NamedTuple):
    """The machine that a script is translated for, where the options alone do not say."""

    target: Target
    switches: Mapping[str, str] | None
    """Those of `BoardFacts`, if it is running and is not this machine."""
    program: str | None = None
    """That of the process of -x."""


class Translation:
    def __init__(self, options: Invocation, reporter: Reporter, board: Board | None = None) -> None:
        self.options = options
        self.board = board
        self._reporter = reporter
        sources = DebugSources(
            frozenset(options.compile.without),
            tuple(map(Path, options.compile.prototypes)),
            tuple(options.compile.make_arguments),
            options.compile.portable,
        )
        target = board.target if board else chosen_target(options.target, reporter)
        self.target = target._replace(debug_sources=sources)
        self._arguments = list(map(str, options.compile.arguments))
        self._sources: list[Source] = []
        self._fallback_reason: str | None = None
        self._use_runtime(
            "kernel" if options.compile.runtime == "auto" else options.compile.runtime
        )

    def _use_runtime(self, runtime: str) -> None:
        options, target, reporter = self.options, self.target, self._reporter
        self.runtime = runtime
        environment = Environment(
            tuple(map(os.fsencode, self._arguments)),
            target.architecture.name,
            # The user runtime stands in for the kernel's, and must print what that would.
            "bpf" if runtime == "bpf" else "kernel",
            options.compile.guru_mode,
            lambda: target.kernel.release,
            lambda: target.kernel.config,
        )
        self._parser = Parser(environment, reporter)
        self.library = Library(
            self._parser,
            list(map(Path, options.compile.tapset_directories)),
            target.architecture,
            reporter,
        )

    @property
    def uses_kernel(self) -> bool:
        return self.runtime != "user"

    def parse(self) -> list[ast.File]:
        options = self.options
        texts = [*options.compile.more_scripts]
        if options.compile.time_limit:
            texts.append(f"probe timer.s({options.compile.time_limit}) {{ exit() }}")
        more = [
            source_from_bytes(f"<input{i}>", os.fsencode(text)) for i, text in enumerate(texts, 2)
        ]
        self._sources = self._sources or [self._main_source(), *more]
        return [self.library.add_script(source) for source in self._sources]

    def elaborate(self) -> Program:
        from stapy.elaborate.elaborator import Settings, elaborate
        from stapy.ir.limits import limits_from
        from stapy.ir.passes import run_passes

        options, reporter = self.options, self._reporter
        self._limits = limits_from(
            options.compile.defines,
            self.target.architecture.word_size,
            reporter,
            without_time_limits=options.compile.suppress_time_limits,
        )
        settings = Settings(
            self._limits["MAXSTRINGLEN"], self.uses_kernel, options.compile.skip_bad_variables
        )
        self.program = elaborate(self.library, self.surroundings, settings)
        run_passes(
            self.program, self._limits, reporter, optimize=not options.compile.keep_unused_code
        )
        self.images = self._choose_images()
        self._warn_of_unused_arguments()
        if self.runtime != "bpf":
            self._choose_runtime()
        return self.program

    def emit(self) -> dict[str, str]:
        from stapy.cli.runtimes import refusal_of_module
        from stapy.emit.script import EmitOptions, KernelIdentity, emit

        kernel, options = self.target.kernel, self.options
        identity = KernelIdentity(kernel.release, kernel.build_id) if self.uses_kernel else None
        if identity and not identity.build_id:
            message = (
                f"the build-id of kernel {kernel.release} is not known, so it cannot be checked"
            )
            hint = "put the kernel's vmlinux or boot image in its tree"
            self._reporter.warn(Diagnostic("no-build-id", message, hint=hint))
        emitting = EmitOptions(
            self._limits,
            identity,
            options.compile.timing,
            options.compile.suppress_handler_errors,
            self.images,
        )
        if self.runtime == "bpf":
            return self._emit_bpf(emitting)
        if refusal := refusal_of_module(self.program, self.target):
            raise refusal
        self._files = emit(self.program, emitting)
        return self._files

    def _emit_bpf(self, emitting: EmitOptions) -> dict[str, str]:
        from stapy.cli.bpf_passes import BpfScript

        try:
            self._bpf = BpfScript(self.program, emitting, self.options, self.surroundings)
        except StapyError as error:
            if reason := self._fallback_reason:
                notes = (*error.diagnostic.notes, Note(f"BPF was chosen because {reason}"))
                error.diagnostic = error.diagnostic._replace(notes=notes)
            raise
        return self._bpf.files

    def compile(self, keep_in: Path | None = None) -> Path:
        self.built = self._compile(keep_in)
        return self.built

    def _compile(self, keep_in: Path | None) -> Path:
        from stapy.build.errors import CompileError
        from stapy.build.options import BuildOptions

        options = self.options
        macros = tuple(
            each for each in options.compile.defines if each.partition("=")[0] not in self._limits
        )
        building = BuildOptions(
            options.compile.module_name,
            tuple(options.compile.make_arguments),
            macros,
            keep_in,
            options.compile.signing_key,
            options.compile.signing_certificate,
        )
        if self.runtime == "bpf":
            return self._bpf.compile(building)
        if self.runtime == "kernel":
            from stapy.build.module import build_module as build
        else:
            from stapy.build.programs import build_user_script as build
        try:
            return build(self.target, self._files, building, self._reporter)
        except CompileError as error:
            span = self._span_at(error.file, error.line, error.column)
            raise error.at(span) if span else error from None

    @property
    def surroundings(self) -> Surroundings:
        """The process of -x may be in a container. Paths then mean what they mean to it."""
        from stapy.probes.family import Surroundings
        from stapy.targets.namespaces import root_of

        target, options = self.target, self.options
        if options.run.process and target.is_this_machine and not target.sysroot:
            target = target._replace(sysroot=root_of(options.run.process))
        command = self.traced_program
        around = Surroundings(
            target, self._reporter, command, options.compile.guru_mode, self.runtime
        )
        if self.runtime != "bpf":
            return around
        from stapy.cli.bpf_passes import features_for

        return around._replace(handlers_can_wait=features_for(target, options).waits_in_uprobes)

    @property
    def traced_program(self) -> str | None:
        """The program that -c runs or that -x names."""
        if self.board and self.board.program:
            return self.board.program
        if self.options.run.process:
            from stapy.targets.namespaces import executable_of

            return executable_of(self.options.run.process)
        return next((word for word in self.command_words if "=" not in word), None)

    @property
    def command_words(self) -> list[str]:
        try:
            return shlex.split(self.options.run.command or "")
        except ValueError as error:
            raise usage_error(
                f"the command of -c is not complete: {error}", "check its quotes"
            ) from None

    def _main_source(self) -> Source:
        options = self.options
        if options.text is not None:
            return source_from_bytes("<input>", os.fsencode(options.text))
        if options.script_file is None:
            raise usage_error(
                "no script was given", "name a file, use -e TEXT, or see stapy --help"
            )
        name = options.script_file
        return read_source(Path(name)) if os.path.isfile(name) and name != "-" else _read_pipe(name)

    def _choose_images(self) -> Images:
        from stapy.cli.command_program import command_file
        from stapy.probes.images import Images

        def command() -> str | None:
            program = self.traced_program
            is_busybox = program and options.run.vm and not command_file(program, self.target, [])
            return None if is_busybox else program

        options = self.options
        return Images(
            self.surroundings,
            list(map(str, options.compile.unwind_files)),
            options.compile.unwind_libraries,
            command,
            options.run.process,
        )

    def _warn_of_unused_arguments(self) -> None:
        if any(variable.name == "argv" for variable in self.program.globals):
            return
        for number, argument in enumerate(self._arguments, 1):
            if number not in self._parser.used_arguments:
                message = f"the script does not use its argument {number}, '{argument}'"
                hint = f"it is ${number} as a number, and @{number} as a string"
                self._reporter.warn(Diagnostic("unused-argument", message, hint=hint))

    def _choose_runtime(self) -> None:
        from stapy.ir.checks import has_embedded_code, why_kernel_is_needed

        options = self.options
        reason = why_kernel_is_needed(self.program)
        if options.compile.runtime == "user" and reason:
            hint = "use --runtime=kernel, or leave the choice to stapy"
            raise StapyError(
                "needs-kernel",
                f"{reason.message}, which the user runtime cannot do",
                reason.span,
                hint,
            )
        if options.compile.runtime != "auto" or options.last_pass < 5:
            return
        if reason:
            self._choose_module_or_bpf(f"at {reason.span}, {reason.message}")
        elif has_embedded_code(self.program):
            self._reporter.detail("Using the kernel runtime: embedded C is written for the kernel.")
        else:
            self._reporter.detail("Using the user runtime: nothing in the script needs the kernel.")
            self.runtime = "user"

    def _choose_module_or_bpf(self, need: str) -> None:
        from stapy.build.signing import can_sign
        from stapy.cli.runtimes import refusal_of_module, why_no_module

        self._fallback_reason = why_no_module(
            self.target,
            self.options.run.vm_kernel_arguments,
            self.board.switches if self.board else None,
            is_signed=can_sign(self.target, self.options.compile.signing_key),
        )
        if not self._fallback_reason and (refusal := refusal_of_module(self.program, self.target)):
            self._fallback_reason = refusal.diagnostic.message
        if not self._fallback_reason:
            self._reporter.detail(f"Using the kernel runtime: {need}.")
            return
        self._reporter.detail(f"Using the bpf runtime: {need}, and {self._fallback_reason}.")
        # Scripts and tapsets may ask the preprocessor for the runtime.
        self._use_runtime("bpf")
        self.parse()
        self.elaborate()

    def _span_at(self, file: str, line: int, column: int) -> Span | None:
        from stapy.emit.text import name_for_compiler

        for source in self.library.used:
            if name_for_compiler(source) == file and 1 <= line < len(source.line_starts):
                start = source.line_starts[line - 1] + min(
                    max(column - 1, 0), len(source.line(line))
                )
                return Span(source, start, start + 1)
        return None
