"""Sessions, which take a script from its text to its run. The order of the passes is only here."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from stapy.diagnostics import Diagnostic, Reporter, StapyError, WarningLog, system_fault
from stapy.errors import UnbootableError
from stapy.options.records import CompileOptions, RunOptions, TargetOptions, usage_error
from stapy.session.artifact import Artifact
from stapy.session.chosen_target import chosen_target
from stapy.session.translation import Board, Script, Translation
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.probes.family import ResolveContext
    from stapy.session.run import Run

_PASSES = {1: "parsed the script", 2: "elaborated it", 3: "translated it to C", 4: "compiled it"}
# Stages recurse over trees whose depth the parser limits.
_RECURSION_LIMIT = 100_000
# The stages' caches and decoders belong to the process, as the recursion limit does.
_stages = threading.RLock()


class Checked:
    """A script that has been through some of the passes, with all that they found."""

    translation: Translation
    """It is missing only if pass 1 has failed."""

    def __init__(self, log: WarningLog, targets_log: WarningLog) -> None:
        self.log, self._targets_log = log, targets_log
        self.passes_done = 0
        self.failure: StapyError | None = None

    @property
    def errors(self) -> list[Diagnostic]:
        return list(self.failure.diagnostics) if self.failure else []

    @property
    def warnings(self) -> list[Diagnostic]:
        return [*self._targets_log.warnings, *self.log.warnings]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The warnings, and then the errors."""
        return [*self.warnings, *self.errors]

    def raise_errors(self) -> None:
        """Raises the `StapyError` of the pass that failed, if one did."""
        if self.failure:
            # A traceback would otherwise show only the message, without its place and its hint.
            self.failure.__notes__ = list(map(str, self.errors))
            raise self.failure


class Session:
    """Checks, builds and starts scripts for one target. A process may have several sessions."""

    def __init__(
        self, target: str | TargetOptions | Board | None = None, reporter: Reporter | None = None
    ) -> None:
        """`target` is what --target takes, and by default this machine.

        `reporter` hears of warnings and progress as they come.
        """
        self._wanted = (
            target if isinstance(target, TargetOptions | Board) else TargetOptions(target)
        )
        self._reporter = reporter
        self._log = WarningLog(reporter)
        self._runs: WeakSet[Run] = WeakSet()
        """One that goes on is kept alive by its thread."""

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *details: Any) -> None:
        with ExitStack() as stack:
            for run in list(self._runs):
                stack.callback(run.__exit__, *details)

    def close(self) -> None:
        """Closes the runs that this session has started."""
        self.__exit__(None, None, None)

    @cached_property
    def board(self) -> Board:
        if isinstance(self._wanted, Board):
            return self._wanted
        return Board(chosen_target(self._wanted, self._log))

    @property
    def target(self) -> Target:
        return self.board.target

    def check(
        self,
        script: Script,
        options: CompileOptions = CompileOptions(),
        run: RunOptions = RunOptions(),
        *,
        last_pass: int = 3,
    ) -> Checked:
        """Translates a script's text, or its file if given a `Path`. Errors are not raised.

        `run` is the run that the script is meant for: a bare `process` probes its command.
        """
        checked = Checked(WarningLog(self._reporter), self._log)
        with self._pass(checked, 1):
            checked.translation = Translation(self.board, options, run, checked.log)
            checked.translation.parse(script)
        return self.resume(checked, last_pass)

    def resume(self, checked: Checked, last_pass: int = 3) -> Checked:
        """Goes on with a check that an earlier `last_pass` has stopped."""
        if not checked.failure and checked.passes_done < 2 <= last_pass:
            with self._pass(checked, 2):
                checked.translation.elaborate()
                if checked.translation.options.warnings_as_errors and checked.warnings:
                    raise warnings_error()
        if not checked.failure and checked.passes_done < 3 <= last_pass:
            with self._pass(checked, 3):
                checked.translation.emit()
        return checked

    def build(self, checked: Checked, *, keep_in: Path | None = None) -> Artifact:
        """Compiles a script, or raises its errors. `keep_in` gets sources that make can build."""
        self.resume(checked).raise_errors()
        with self._pass(checked, 4):
            path = checked.translation.compile(keep_in)
        checked.raise_errors()
        return Artifact(path, checked.translation)

    def start(self, artifact: Artifact, run: RunOptions | None = None) -> Run:
        """Runs it here or in a guest. By default, `run` is what its check was given."""
        from stapy.session.run import Run
        from stapy.session.runners import GuestRunner, LocalRunner

        if artifact.translation.board is not self.board:
            raise usage_error("another session built this script", "start it in that session")
        run = artifact.translation.run if run is None else run
        run.check()
        self.check_place(run)
        started = Run(GuestRunner(artifact, run) if run.vm else LocalRunner(artifact, run))
        self._runs.add(started)
        return started

    def list_points(
        self,
        pattern: str,
        options: CompileOptions = CompileOptions(),
        run: RunOptions = RunOptions(),
        *,
        variables: bool = False,
    ) -> list[str]:
        """The lines that -l prints, or with `variables` those of -L."""
        from stapy.session.listing import points

        with _in_stages():
            return sorted(set(points(pattern, self._without_script(options, run), variables)))

    def list_library(
        self, kind: str, options: CompileOptions = CompileOptions(), *, internal: bool = False
    ) -> list[str]:
        """The lines of --dump-KIND: of `probe-types`, `probe-aliases` or `functions`."""
        from stapy.session.listing import definitions

        with _in_stages():
            library = self._without_script(options, RunOptions()).library
            return sorted(set(definitions(kind, library, internal)))

    def context(self, options: CompileOptions, run: RunOptions) -> ResolveContext:
        """What the probe families consult, for a caller that writes a script from their answers."""
        return self._without_script(options, run).context

    def check_place(self, run: RunOptions) -> None:
        """Raises an error unless a script for this target can run where `run` says."""
        target = self.target
        if run.vm and not target.machine:
            hint = "add --target with one of the names in `stapy target list`"
            message = (
                "--vm needs a built-in target to boot, or one that was added with a boot image"
            )
            raise UnbootableError("no-guest-machine", message, hint=hint)
        is_named = isinstance(self._wanted, Board) or bool(self._wanted.name)
        names = (target.architecture.name, *target.architecture.other_names)
        if not run.vm and (is_named or os.uname().machine not in names):
            raise StapyError(
                "not-this-machine",
                f"a script for {target.name} cannot run on this machine",
                hint="add --vm to run it in QEMU or --remote HOST to run it there, "
                "or build it with -p4 -m NAME for stapyrun",
            )

    def _without_script(self, options: CompileOptions, run: RunOptions) -> Translation:
        return Translation(self.board, options, run, WarningLog(self._reporter))

    @contextmanager
    def _pass(self, checked: Checked, number: int) -> Iterator[None]:
        """Times a pass, and keeps its error in `checked`."""
        start = time.monotonic()
        try:
            with _in_stages():
                yield
        except StapyError as error:
            checked.failure = error
        except BrokenPipeError:
            raise
        except OSError as error:
            checked.failure = StapyError(*system_fault(error))
        else:
            checked.passes_done, milliseconds = number, 1000 * (time.monotonic() - start)
            checked.log.detail(f"Pass {number}: {_PASSES[number]} in {milliseconds:.0f} ms.")


def warnings_error() -> StapyError:
    """The error with which -W fails a script that has warnings."""
    hint = "fix the causes of the warnings above, or leave out -W"
    return StapyError("warnings", "there are warnings, and -W makes them errors", hint=hint)


@contextmanager
def _in_stages() -> Iterator[None]:
    with _stages:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(max(usual, _RECURSION_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(usual)
