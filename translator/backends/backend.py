"""The interface between a session and a runtime.

Pass 1 already needs a backend, so these modules import the later stages only when they run.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from stapy.diagnostics import Diagnostic, ErrorList, Reporter, StapyError
from stapy.options.records import CompileOptions, RunOptions
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.build.options import BuildOptions
    from stapy.emit.script import EmitOptions
    from stapy.engines.choice import Choice
    from stapy.ir.program import Placement, Program
    from stapy.probes.family import ResolveContext
    from stapy.probes.kinds import Kind


class NativeSource(NamedTuple):
    """The C of a script, with what it was written from."""

    files: dict[str, str]
    program: Program
    target: Target


class Emitted(Protocol):
    """The result of pass 3. Only the backend that made it can build it."""

    @property
    def files(self) -> dict[str, str]:
        """The C, by file name."""


Output = TypeVar("Output", bound=Emitted)

RUNNER_OPTIONS = ("EVENTFD", "FUTEX")
"""The kernel options that every runtime's runner needs."""


class Backend(ABC, Generic[Output]):
    """Turns an elaborated script into something that runs. Each script has its own instance."""

    name: ClassVar[str]
    """As --runtime spells it."""
    preprocessor_name: ClassVar[str]
    """What `%( runtime == ... %)` sees."""
    uses_kernel: ClassVar[bool]
    """Whether a run loads code into the kernel."""
    suffixes: ClassVar[tuple[str, ...]]
    """The suffixes of the files that -m leaves. The last is the one to run."""
    kernel_options: ClassVar[tuple[str, ...]]
    """What every script needs of the kernel's configuration, without CONFIG_."""

    def __init__(
        self,
        options: CompileOptions,
        run: RunOptions,
        switches: Mapping[str, str] | None,
        reporter: Reporter,
    ) -> None:
        """`switches` are those of a running board: see `BoardFacts`."""
        self.options, self.run, self.switches, self.reporter = options, run, switches, reporter
        self._last_choice: Choice | None = None

    def adapt(self, context: ResolveContext) -> ResolveContext:
        """Tells the probe families what this runtime can do."""

        @cache
        def engines() -> Choice:
            from stapy.ir.program import Program

            target = context.target
            return self._choose_engines(Program(target.architecture, [], [], [], [], []), target)

        return context._replace(has_engine=lambda site: engines().serves(site))

    @abstractmethod
    def obstacles(self, program: Program, target: Target) -> list[Diagnostic]:
        """Why the script would not run here. `auto` takes the first backend that has none."""

    def accept(self, program: Program, target: Target) -> None:
        """Ends pass 2, once this backend has been chosen, by giving each site its engine."""
        self._choice(program, target).record()

    def format_ir(self, program: Program, target: Target) -> str:
        """What -p2 prints."""
        from stapy.ir.printer import format_program

        return format_program(program)

    @abstractmethod
    def emit(self, program: Program, target: Target) -> Output:
        """Pass 3: writes the C. It raises only the obstacles that no other boot would lift."""

    @abstractmethod
    def build(self, emitted: Output, keep_in: Path | None = None) -> Path:
        """Pass 4: compiles the C, and returns the product. `keep_in` gets sources for make."""

    def runners(self, target: Target) -> list[Path]:
        """The words of a run's command that come before what was built."""
        return []

    def machine_obstacles(self, target: Target) -> list[Diagnostic]:
        """Those of the `obstacles` that hold for any script."""
        return []

    def problems(self, target: Target) -> Iterator[Diagnostic]:
        """What `stapy target check` says against any script, besides the missing options."""
        yield from ()

    def warnings(self, target: Target) -> Iterator[Diagnostic]:
        """What `stapy target check` warns of for any script."""
        yield from ()

    def options_for(self, kind: Kind) -> tuple[str, ...]:
        """The kernel options that a kind of probe needs, without CONFIG_."""
        return ()

    @abstractmethod
    def lacks(self, target: Target, kind: Kind) -> list[str]:
        """What else a kind of probe needs and the target does not have, each in a few words."""

    @abstractmethod
    def _choose_engines(self, program: Program, target: Target) -> Choice:
        """Asks this backend's engines about every site."""

    def _without_engine(self, placement: Placement) -> Diagnostic:
        """The error for a site of a class that no engine is listed for."""
        return Diagnostic(
            "internal", f"the {self.name} runtime has no engine for {placement.point}"
        )

    def _choice(self, program: Program, target: Target) -> Choice:
        if not self._last_choice or self._last_choice.program is not program:
            self._last_choice = self._choose_engines(program, target)
        return self._last_choice

    def _refusals(self, program: Program, target: Target) -> list[Diagnostic]:
        return self._choice(program, target).refusals(self._without_engine)

    def _emit_options(self, program: Program, target: Target) -> EmitOptions:
        """Raises an error for each probe that has a site without an engine."""
        from stapy.emit.script import EmitOptions, KernelIdentity

        kernel, options = target.kernel, self.options
        identity = KernelIdentity(kernel.release, kernel.build_id) if self.uses_kernel else None
        if identity and not identity.build_id:
            message = (
                f"the build-id of kernel {kernel.release} is not known, so it cannot be checked"
            )
            hint = "put the kernel's vmlinux or boot image in its tree"
            self.reporter.warn(Diagnostic("no-build-id", message, hint=hint))
        errors = ErrorList()
        for refusal in self._refusals(program, target):
            errors.add(StapyError(*refusal))
        errors.raise_all()
        return EmitOptions(
            program.limits,
            identity,
            self._choice(program, target).engines,
            options.timing,
            options.suppress_handler_errors,
            program.images,
        )

    def _build_options(self, program: Program, keep_in: Path | None) -> BuildOptions:
        from stapy.build.options import BuildOptions

        options = self.options
        return BuildOptions(
            options.module_name,
            tuple(options.make_arguments),
            tuple(each for each in options.defines if each.partition("=")[0] not in program.limits),
            keep_in,
            options.signing_key,
            options.signing_certificate,
        )
