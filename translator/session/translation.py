"""Passes 1 to 4 of one script, as its options ask."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stapy.diagnostics import Diagnostic, ErrorList, Note, Reporter, Source, Span, StapyError
from stapy.elaborate.library import Library
from stapy.errors import NeedsKernelError
from stapy.options.records import CompileOptions, RunOptions, usage_error
from stapy.session.command_program import command_file
from stapy.syntax.parse import Parser
from stapy.syntax.preprocess import Environment
from stapy.syntax.source import read_source, source_from_bytes
from stapy.targets.target import DebugSources, Target

if TYPE_CHECKING:
    from stapy.emit.script import EmitOptions
    from stapy.probes.family import Surroundings
    from stapy.probes.images import Images


Script = str | Path | Source
"""Its text, or its file."""


class Board(NamedTuple):
    """The machine that a script is translated for."""

    target: Target
    switches: Mapping[str, str] | None = None
    """Those of `BoardFacts`, if it is running and is not this machine."""
    program: str | None = None
    """That of the process of -x."""


def source_of(script: Script) -> Source:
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
        self._fallback_reason: str | None = None
        first_choice = "bpf" if options.is_for_bpf else "kernel"
        self._use_runtime(first_choice if options.runtime == "auto" else options.runtime)

    def _use_runtime(self, runtime: str) -> None:
        options, target, reporter = self.options, self.target, self.reporter
        self.runtime = runtime
        environment = Environment(
            tuple(map(os.fsencode, self._arguments)),
            target.architecture.name,
            # The user runtime stands in for the kernel's, and must print what that would.
            "bpf" if runtime == "bpf" else "kernel",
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
        return self.runtime != "user"

    def parse(self, script: Script) -> None:
        texts = [*self.options.more_scripts]
        if self.options.time_limit:
            texts.append(f"probe timer.s({self.options.time_limit}) {{ exit() }}")
        self._script = source_of(script)
        more = (_source_from_text(f"<input{i}>", text) for i, text in enumerate(texts, 2))
        self.trees = [self.library.add_script(source) for source in (self._script, *more)]

    def elaborate(self) -> None:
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
        self.program = elaborate(self.library, self.surroundings, settings, errors)
        run_passes(
            self.program, self.limits, reporter, errors, optimize=not options.keep_unused_code
        )
        self.images = self._choose_images()
        self._warn_of_unused_arguments()
        if self.runtime != "bpf":
            self._choose_runtime()

    def emit(self) -> None:
        from stapy.emit.script import EmitOptions, KernelIdentity, emit
        from stapy.session.runtimes import refusal_of_module

        kernel, options = self.target.kernel, self.options
        identity = KernelIdentity(kernel.release, kernel.build_id) if self.uses_kernel else None
        if identity and not identity.build_id:
            message = (
                f"the build-id of kernel {kernel.release} is not known, so it cannot be checked"
            )
            hint = "put the kernel's vmlinux or boot image in its tree"
            self.reporter.warn(Diagnostic("no-build-id", message, hint=hint))
        emitting = EmitOptions(
            self.limits,
            identity,
            options.timing,
            options.suppress_handler_errors,
            self.images,
        )
        if self.runtime == "bpf":
            self.generated = self._emit_bpf(emitting)
        elif refusal := refusal_of_module(self.program, self.target):
            raise refusal
        else:
            self.generated = emit(self.program, emitting)

    def _emit_bpf(self, emitting: EmitOptions) -> dict[str, str]:
        from stapy.session.bpf import BpfScript

        try:
            self._bpf = BpfScript(self.program, emitting, self.options, self.surroundings)
        except StapyError as error:
            if reason := self._fallback_reason:
                notes = (*error.diagnostic.notes, Note(f"BPF was chosen because {reason}"))
                error.diagnostic = error.diagnostic._replace(notes=notes)
            raise
        return self._bpf.files

    def compile(self, keep_in: Path | None) -> Path:
        from stapy.build.errors import CompileError
        from stapy.build.options import BuildOptions

        options = self.options
        macros = tuple(
            each for each in options.defines if each.partition("=")[0] not in self.limits
        )
        building = BuildOptions(
            options.module_name,
            tuple(options.make_arguments),
            macros,
            keep_in,
            options.signing_key,
            options.signing_certificate,
        )
        if self.runtime == "bpf":
            return self._bpf.compile(building)
        if self.runtime == "kernel":
            from stapy.build.module import build_module as build
        else:
            from stapy.build.programs import build_user_script as build
        try:
            return build(self.target, self.generated, building, self.reporter)
        except CompileError as error:
            span = self._span_at(error.file, error.line, error.column)
            raise error.at(span) if span else error from None

    @property
    def surroundings(self) -> Surroundings:
        """The process of -x may be in a container. Paths then mean what they mean to it."""
        from stapy.probes.family import Surroundings
        from stapy.targets.namespaces import root_of

        target, options = self.target, self.options
        if self.run.process and target.is_this_machine and not target.sysroot:
            target = target._replace(sysroot=root_of(self.run.process))
        command = traced_program(self.board, self.run)
        around = Surroundings(target, self.reporter, command, options.guru_mode, self.runtime)
        if self.runtime != "bpf":
            return around
        from stapy.session.bpf import features_for

        return around._replace(handlers_can_wait=features_for(target, options).waits_in_uprobes)

    def _choose_images(self) -> Images:
        from stapy.probes.images import Images

        def command() -> str | None:
            program = traced_program(self.board, self.run)
            is_busybox = program and self.run.vm and not command_file(program, self.target, [])
            return None if is_busybox else program

        options = self.options
        return Images(
            self.surroundings,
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

    def _choose_runtime(self) -> None:
        from stapy.ir.checks import has_embedded_code, why_kernel_is_needed

        options = self.options
        reason = why_kernel_is_needed(self.program)
        if options.runtime == "user" and reason:
            hint = "use --runtime=kernel, or leave the choice to stapy"
            raise NeedsKernelError(
                "needs-kernel",
                f"{reason.message}, which the user runtime cannot do",
                reason.span,
                hint,
            )
        if options.runtime != "auto":
            return
        if reason:
            self._choose_module_or_bpf(f"at {reason.span}, {reason.message}")
        elif has_embedded_code(self.program):
            self.reporter.detail("Using the kernel runtime: embedded C is written for the kernel.")
        else:
            self.reporter.detail("Using the user runtime: nothing in the script needs the kernel.")
            self.runtime = "user"

    def _choose_module_or_bpf(self, need: str) -> None:
        from stapy.build.signing import can_sign
        from stapy.session.runtimes import refusal_of_module, why_no_module

        self._fallback_reason = why_no_module(
            self.target,
            self.run.vm_kernel_arguments,
            self.board.switches,
            is_signed=can_sign(self.target, self.options.signing_key),
        )
        if not self._fallback_reason and (refusal := refusal_of_module(self.program, self.target)):
            self._fallback_reason = refusal.diagnostic.message
        if not self._fallback_reason:
            self.reporter.detail(f"Using the kernel runtime: {need}.")
            return
        self.reporter.detail(f"Using the bpf runtime: {need}, and {self._fallback_reason}.")
        # Scripts and tapsets may ask the preprocessor for the runtime.
        self._use_runtime("bpf")
        self.parse(self._script)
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
