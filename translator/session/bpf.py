"""Passes 3 and 4 for the BPF runtime."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from stapy.build.bpf import build_bpf_script
from stapy.build.options import BuildOptions
from stapy.debuginfo.cache import remembered
from stapy.diagnostics import StapyError
from stapy.emit.bpf.features import PORTABLE_LEVEL, features_of
from stapy.emit.bpf.interface import BpfOptions, Features
from stapy.emit.bpf.limits import check_object, refusal_behind
from stapy.emit.loader import Landmarks, emit_halves
from stapy.emit.script import EmitOptions
from stapy.ir.program import Program
from stapy.options.records import CompileOptions
from stapy.probes.family import Surroundings
from stapy.targets.target import Target


class BpfScript:
    def __init__(
        self, program: Program, emitting: EmitOptions, options: CompileOptions, around: Surroundings
    ) -> None:
        self._target, self._reporter = around.target, around.reporter
        self._features = features_for(around.target, options)
        used = (name for name, is_used in self._features._asdict().items() if is_used)
        around.reporter.detail(f"BPF features: {', '.join(used).replace('_', ' ')}.")
        self._options = BpfOptions(
            around.target,
            self._features,
            emitting.limits,
            around.reporter,
            emitting.is_timed,
            emitting.suppresses_errors,
            guru_mode=around.guru_mode,
        )
        landmarks = partial(_landmarks, around)
        self._emit = partial(emit_halves, program, emitting, find_landmarks=landmarks)
        self.files, self._code = self._emit(self._options)

    def compile(self, options: BuildOptions) -> Path:
        try:
            return self._build(options)
        except StapyError as error:
            if error.diagnostic.code != "bpf-too-large" or "growth.h" not in self._code.headers:
                raise
        self.files, self._code = self._emit(self._options._replace(is_near_limits=True))
        return self._build(options)

    def _build(self, options: BuildOptions) -> Path:
        return build_bpf_script(
            self._target,
            self.files,
            options,
            self._reporter,
            processor=self._features.cpu,
            check_object=lambda path: check_object(path, self._code, self._features),
            explain_failure=lambda output: refusal_behind(output, self._code),
        )


def features_for(target: Target, options: CompileOptions) -> Features:
    return features_of(target, options.bpf_level or (PORTABLE_LEVEL if options.portable else None))


def _landmarks(surroundings: Surroundings) -> Landmarks:
    from stapy.probes.programs import open_kernel

    kernel, names = open_kernel(surroundings), ("_stext", "init_task")
    with kernel.decoding():
        found = remembered(kernel.debug_file, "landmarks", lambda: kernel.symbols.addresses(*names))
    if missing := [name for name in names if name not in found]:
        raise StapyError(
            "bad-debuginfo",
            f"{kernel.file.path} has no symbol {missing[0]}, so it is not a whole kernel",
            hint="use the vmlinux that the kernel's build made, unstripped",
        )
    return Landmarks(*(found[name] for name in names))
