"""The `kernel` runtime: a module, which stapyrun loads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stapy.backends.backend import RUNNER_OPTIONS, Backend, NativeSource
from stapy.diagnostics import Diagnostic, StapyError
from stapy.errors import MissingHeadersError
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.engines.choice import Choice
    from stapy.ir.program import Program
    from stapy.probes.family import ResolveContext
    from stapy.probes.kinds import Kind


class ModuleBackend(Backend[NativeSource]):
    """Builds every handler into a kernel module."""

    name = preprocessor_name = "kernel"
    uses_kernel = True
    suffixes = (".ko",)
    kernel_options = ("MODULES", "PROC_FS", "SYSFS", *RUNNER_OPTIONS)

    def adapt(self, context: ResolveContext) -> ResolveContext:
        from stapy.backends.needs import why_no_traps

        return super().adapt(context)._replace(why_no_traps=lambda: why_no_traps(context.target))

    def obstacles(self, program: Program, target: Target) -> list[Diagnostic]:
        from stapy.ir.checks import has_embedded_code, why_kernel_is_needed

        if has_embedded_code(program) and not why_kernel_is_needed(
            program, lambda site: not site.traits.needs_kernel
        ):
            return []  # BPF would only refuse the C, and the build says what is missing.
        return self.machine_obstacles(target) or self._refusals(program, target)

    def accept(self, program: Program, target: Target) -> None:
        from stapy.ir.key_sizes import shorten_keys

        super().accept(program, target)
        # Only a module's names of tasks are known to be short, and only there is memory scarce.
        shorten_keys(program)

    def emit(self, program: Program, target: Target) -> NativeSource:
        from stapy.emit.script import emit

        return NativeSource(emit(program, self._emit_options(program, target)), program, target)

    def build(self, emitted: NativeSource, keep_in: Path | None = None) -> Path:
        from stapy.build.module import build_module

        options = self._build_options(emitted.program, keep_in)
        return build_module(emitted.target, emitted.files, options, self.reporter)

    def runners(self, target: Target) -> list[Path]:
        from stapy.build.programs import build_runner

        return [build_runner(target, self.reporter)]

    def machine_obstacles(self, target: Target) -> list[Diagnostic]:
        refusals = self._loading_refusals(target)
        try:
            _ = refusals or target.kernel.tree
        except MissingHeadersError as error:
            return [error.diagnostic._replace(message="the kernel's headers are not installed")]
        return refusals

    def problems(self, target: Target) -> Iterator[Diagnostic]:
        from stapy.backends.needs import config_of

        try:
            _ = target.kernel.tree
        except StapyError as error:
            yield error.diagnostic
        # Otherwise that is among the missing options.
        if "CONFIG_MODULES" in (config_of(target) or ["CONFIG_MODULES"]):
            yield from self._loading_refusals(target)

    def warnings(self, target: Target) -> Iterator[Diagnostic]:
        from stapy.backends.needs import config_of

        config = config_of(target) or {}
        if "CONFIG_MODULES" in config and "CONFIG_MODULE_UNLOAD" not in config:
            message = "without CONFIG_MODULE_UNLOAD, each run leaves an idle module behind"
            hint = "build the kernel with CONFIG_MODULE_UNLOAD=y"
            yield Diagnostic("missing-option", message, hint=hint)

    def options_for(self, kind: Kind) -> tuple[str, ...]:
        return kind.for_module

    def lacks(self, target: Target, kind: Kind) -> list[str]:
        from stapy.backends import needs
        from stapy.build.exports import Exports
        from stapy.engines.module.tracepoint import checks_callbacks
        from stapy.probes.kinds import TRACEPOINT, UPROBE

        lacks = ["a kernel without CFI"] * (kind is TRACEPOINT and checks_callbacks(target))
        if kind is not UPROBE or needs.why_no_traps(target):
            lacks += needs.lacks_of_processor(target, kind)
        if not any(needs.missing_options(needs.config_of(target) or {}, self, kind)):
            with suppress(StapyError):
                exports = Exports(target.kernel)
                lacks += (f"the export {name}" for name in kind.exports if not exports.find(name))
        return lacks

    def _choose_engines(self, program: Program, target: Target) -> Choice:
        from stapy.engines.choice import Choice
        from stapy.engines.registry import module_engines

        return Choice(program, target, module_engines, lambda engine: engine(program))

    def _loading_refusals(self, target: Target) -> list[Diagnostic]:
        from stapy.backends.kernel_state import LOADS_ONLY_SIGNED, loading_troubles
        from stapy.build.signing import can_sign

        is_signed = can_sign(target, self.options.signing_key)
        arguments = self.run.vm_kernel_arguments
        hints = {LOADS_ONLY_SIGNED: "give a key that it trusts with --sign-key"}
        return [
            Diagnostic("module-refused", trouble, hint=hints.get(trouble, "use BPF"))
            for trouble in loading_troubles(target, arguments, self.switches, is_signed=is_signed)
        ]
