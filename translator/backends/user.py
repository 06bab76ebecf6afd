"""The `user` runtime: a plain executable, which needs no privilege and no kernel's files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from stapy.backends.backend import RUNNER_OPTIONS, Backend, NativeSource
from stapy.diagnostics import Diagnostic, Note
from stapy.errors import NeedsKernelError
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.engines.choice import Choice
    from stapy.ir.program import Program
    from stapy.probes.kinds import Kind


class UserBackend(Backend[NativeSource]):
    """Links the handlers into the runner."""

    name = "user"
    # It stands in for a module, and must print what that would.
    preprocessor_name = "kernel"
    uses_kernel = False
    suffixes = ("",)
    kernel_options = RUNNER_OPTIONS

    def obstacles(self, program: Program, target: Target) -> list[Diagnostic]:
        from stapy.ir.checks import has_embedded_code

        if need := self._need_of_kernel(program, target):
            return [Diagnostic("needs-kernel", f"at {need.span}, {need.message}")]
        if has_embedded_code(program):
            return [Diagnostic("needs-kernel", "embedded C is written for the kernel")]
        return []

    def accept(self, program: Program, target: Target) -> None:
        if need := self._need_of_kernel(program, target):
            message = f"{need.message}, which the user runtime cannot do"
            hint = "use --runtime=kernel, or leave the choice to stapy"
            raise NeedsKernelError("needs-kernel", message, need.span, hint)
        super().accept(program, target)

    def emit(self, program: Program, target: Target) -> NativeSource:
        from stapy.emit.script import emit

        return NativeSource(emit(program, self._emit_options(program, target)), program, target)

    def build(self, emitted: NativeSource, keep_in: Path | None = None) -> Path:
        from stapy.build.programs import build_user_script

        options = self._build_options(emitted.program, keep_in)
        return build_user_script(emitted.target, emitted.files, options, self.reporter)

    def lacks(self, target: Target, kind: Kind) -> list[str]:
        from stapy.probes.kinds import TIMER

        return [] if kind is TIMER else ["a kernel"]

    def _choose_engines(self, program: Program, target: Target) -> Choice:
        from stapy.engines.choice import Choice
        from stapy.engines.registry import user_engines

        return Choice(program, target, user_engines, lambda engine: engine(program))

    def _need_of_kernel(self, program: Program, target: Target) -> Note | None:
        from stapy.ir.checks import why_kernel_is_needed

        return why_kernel_is_needed(program, self._choice(program, target).serves)
