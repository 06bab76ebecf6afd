"""The `bpf` runtime: an executable that holds the event handlers as BPF, and loads them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stapy.backends.backend import RUNNER_OPTIONS, Backend
from stapy.diagnostics import Diagnostic, StapyError
from stapy.errors import BpfTooLargeError
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.emit.bpf.interface import BpfCode, BpfOptions, Features
    from stapy.emit.bpf.loader.script import Landmarks
    from stapy.emit.script import EmitOptions
    from stapy.engines.choice import Choice
    from stapy.ir.program import Placement, Program
    from stapy.probes.family import ResolveContext
    from stapy.probes.kinds import Kind


class BpfSource(NamedTuple):
    """The C of the BPF object and of its loader, with what they were written from."""

    files: dict[str, str]
    code: BpfCode
    program: Program
    options: EmitOptions
    bpf_options: BpfOptions


class BpfBackend(Backend[BpfSource]):
    """Compiles the event handlers with clang, and links the others into the loader."""

    name = preprocessor_name = "bpf"
    uses_kernel = True
    suffixes = (".bpf.o", "")
    kernel_options = (
        *("BPF_SYSCALL", "BPF_EVENTS", "PERF_EVENTS", "PROC_FS", "SYSFS"),
        *RUNNER_OPTIONS,
    )

    def adapt(self, context: ResolveContext) -> ResolveContext:
        can_wait = self._features(context.target).waits_in_uprobes
        return super().adapt(context)._replace(handlers_can_wait=can_wait)

    def obstacles(self, program: Program, target: Target) -> list[Diagnostic]:
        return [*self.problems(target), *self._refusals(program, target)]

    def format_ir(self, program: Program, target: Target) -> str:
        from stapy.emit.bpf.script import format_inlined

        text, engines = super().format_ir(program, target), self._choice(program, target).engines
        # What cannot be attached or inlined is for pass 3 to report.
        if not self._refusals(program, target):
            with suppress(StapyError):
                text += format_inlined(program, self._options(program, target), engines)
        return text

    def emit(self, program: Program, target: Target) -> BpfSource:
        options, bpf_options = self._emit_options(program, target), self._options(program, target)
        used = (name for name, is_used in bpf_options.features._asdict().items() if is_used)
        self.reporter.detail(f"BPF features: {', '.join(used).replace('_', ' ')}.")
        return self._emit(program, options, bpf_options)

    def build(self, emitted: BpfSource, keep_in: Path | None = None) -> Path:
        try:
            return self._build(emitted, keep_in)
        except BpfTooLargeError:
            if not emitted.code.grows_arrays:
                raise
        near_limits = emitted.bpf_options._replace(is_near_limits=True)
        return self._build(self._emit(emitted.program, emitted.options, near_limits), keep_in)

    def problems(self, target: Target) -> Iterator[Diagnostic]:
        from stapy.backends.kernel_state import hides_its_memory
        from stapy.emit.bpf.kernel.features import OLDEST_LEVEL, level_of

        if hides_its_memory(target, self.run.vm_kernel_arguments, self.switches):
            message = "the kernel is locked down for confidentiality, so BPF cannot read its memory"
            yield Diagnostic("lockdown", message, hint="use a signed module")
        if level_of(target.kernel.release) < OLDEST_LEVEL:
            message = f"the bpf runtime needs Linux 4.19, and this is {target.kernel.release}"
            yield Diagnostic("bpf-too-old", message, hint="use a module")

    def options_for(self, kind: Kind) -> tuple[str, ...]:
        return kind.for_bpf

    def lacks(self, target: Target, kind: Kind) -> list[str]:
        from stapy.backends.needs import lacks_of_processor
        from stapy.emit.bpf.kernel.features import features_of
        from stapy.probes.kinds import PACKET

        lacks_hooks = kind is PACKET and not features_of(target).packet_hooks
        return lacks_of_processor(target, kind) + ["a 64-bit Linux 6.4"] * lacks_hooks

    def _choose_engines(self, program: Program, target: Target) -> Choice:
        from stapy.emit.bpf.engine import BpfEngine
        from stapy.engines.choice import Choice
        from stapy.engines.registry import bpf_engines

        options = self._options(program, target)

        def construct(engine: Any) -> Any:
            return engine(program, options) if issubclass(engine, BpfEngine) else engine(program)

        return Choice(program, target, bpf_engines, construct)

    def _without_engine(self, placement: Placement) -> Diagnostic:
        from stapy.emit.bpf.refusals import unsupported

        return unsupported(f"probe {placement.point}", None).diagnostic

    def _features(self, target: Target) -> Features:
        from stapy.emit.bpf.kernel.features import PORTABLE_LEVEL, features_of

        level = self.options.bpf_level or (PORTABLE_LEVEL if self.options.portable else None)
        return features_of(target, level)

    def _options(self, program: Program, target: Target) -> BpfOptions:
        from stapy.emit.bpf.interface import BpfOptions

        return BpfOptions(
            target,
            self._features(target),
            program.limits,
            self.reporter,
            self.options.timing,
            self.options.suppress_handler_errors,
            guru_mode=self.options.guru_mode,
        )

    def _emit(self, program: Program, options: EmitOptions, bpf_options: BpfOptions) -> BpfSource:
        from stapy.emit.bpf.loader.script import emit_bpf_script

        landmarks = partial(self._landmarks, bpf_options.target)
        files, code = emit_bpf_script(program, options, bpf_options, landmarks)
        return BpfSource(files, code, program, options, bpf_options)

    def _build(self, emitted: BpfSource, keep_in: Path | None) -> Path:
        from stapy.build.bpf import build_bpf_script
        from stapy.emit.bpf.kernel.limits import check_object, refusal_behind

        features = emitted.bpf_options.features
        return build_bpf_script(
            emitted.bpf_options.target,
            emitted.files,
            self._build_options(emitted.program, keep_in),
            self.reporter,
            processor=features.cpu,
            check_object=lambda path: check_object(path, emitted.code, features),
            explain_failure=lambda output: refusal_behind(output, emitted.code),
        )

    def _landmarks(self, target: Target) -> Landmarks:
        from stapy.debuginfo.cache import remembered
        from stapy.emit.bpf.loader.script import Landmarks
        from stapy.probes.binaries import open_kernel
        from stapy.probes.family import ResolveContext

        kernel, names = open_kernel(ResolveContext(target, self.reporter)), ("_stext", "init_task")
        with kernel.decoding():
            found = remembered(
                kernel.debug_file, "landmarks", lambda: kernel.symbols.addresses(*names)
            )
        if missing := [name for name in names if name not in found]:
            raise StapyError(
                "bad-debuginfo",
                f"{kernel.file.path} has no symbol {missing[0]}, so it is not a whole kernel",
                hint="use the vmlinux that the kernel's build made, unstripped",
            )
        return Landmarks(*(found[name] for name in names))
