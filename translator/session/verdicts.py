"""Whether a script would run on a target, found by building it and asking the configuration."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stapy.backends import needs
from stapy.backends.backend import Backend
from stapy.diagnostics import Diagnostic, Reporter, StapyError
from stapy.elaborate.points import PointExpander
from stapy.errors import MissingHeadersError, NeedsKernelError
from stapy.options.records import CompileOptions, RunOptions
from stapy.probes.kinds import kind_written_as
from stapy.session.session import Session
from stapy.session.translation import Board, Script, Translation
from stapy.syntax import ast
from stapy.targets.target import Target


@dataclass
class Verdict:
    """What stands in the way of one runtime on a target."""

    backend: Backend[Any]
    problems: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    is_sure: bool = True
    is_passed_over: bool = False
    """Whether --runtime=auto would go on to the next backend."""

    @property
    def runtime(self) -> str:
        return self.backend.name

    @property
    def answer(self) -> str:
        return "no" if self.problems else "yes" if self.is_sure else "unknown"


def runtime_verdict(backend: Backend[Any], target: Target) -> Verdict:
    """The verdict of a runtime on a target, as far as it holds for every script."""
    config = needs.config_of(target)
    verdict = Verdict(backend, is_sure=config is not None or not backend.uses_kernel)
    if config is not None:
        verdict.problems += needs.missing_options(config, backend)
    if not verdict.is_sure:
        message = "the kernel's configuration is not known"
        hint = "add its tree as a target, or try `stapyrun --check` on the board"
        verdict.warnings.append(Diagnostic("unknown-config", message, hint=hint))
    verdict.problems += backend.problems(target)
    verdict.warnings += backend.warnings(target)
    verdict.is_passed_over = bool(backend.machine_obstacles(target))
    return verdict


class Trial:
    """Builds a script for one runtime, and puts all that stands in its way in a verdict."""

    def __init__(
        self,
        board: Board,
        script: Script,
        options: CompileOptions,
        run: RunOptions,
        verdict: Verdict,
        reporter: Reporter,
    ) -> None:
        self._session, self._script, self._run = Session(board, self), script, run
        self._options = options._replace(runtime=verdict.runtime, warnings_as_errors=False)
        self._reporter = reporter
        self._verdict = verdict
        self.translation: Translation | None = None
        """Set if the whole script could be built."""

    def run(self) -> None:
        """Fills in the verdict. Raises only an error in the text, which no runtime would take."""
        try:
            checked = self._session.check(self._script, self._options, self._run, last_pass=1)
            checked.raise_errors()
            self._ask_configuration(checked.translation)
        except MissingHeadersError as error:
            self._add(error.diagnostic)
            return
        translation = checked.translation
        try:
            self._session.resume(checked, last_pass=2).raise_errors()
            if translation.backend.obstacles(translation.program, translation.target):
                self._verdict.is_passed_over = True
            self._session.build(checked)
        except NeedsKernelError as error:
            # One reason why the user runtime will not do is enough.
            self._add(error.diagnostic)
        except StapyError as error:
            for each in error.diagnostics:
                self._add(each)
        else:
            self.translation = translation
            self._warn_of_unseen_functions(translation)

    def warn(self, diagnostic: Diagnostic) -> None:
        if not _is_among(diagnostic, self._verdict.warnings):
            self._verdict.warnings.append(diagnostic)

    def detail(self, message: str) -> None:
        self._reporter.detail(message)

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        self._reporter.progress(activity, done, total)

    def _warn_of_unseen_functions(self, translation: Translation) -> None:
        """Without DWARF, a function may be left for the running kernel to find."""
        for probe in translation.program.probes:
            for each in probe.placements:
                if each.site.traits.is_by_name and (
                    each.point.startswith("kprobe") or not translation.target.kernel.btf
                ):
                    message = f"cannot tell from here whether the kernel has {each.function}()"
                    hint = "look for it in /proc/kallsyms on the board"
                    self.warn(Diagnostic("unseen-function", message, probe.handler.span, hint))

    def _ask_configuration(self, translation: Translation) -> None:
        """A build for BPF does not look at the options that its run will need."""
        config, backend = needs.config_of(translation.target), self._verdict.backend
        if config is None or not backend.uses_kernel:
            return
        expander = PointExpander(translation.library, translation.context, has_kernel=True)
        declarations = (each for file in translation.trees for each in file.declarations)
        for probe in (each for each in declarations if isinstance(each, ast.Probe)):
            for point in probe.points:
                kinds = []
                with suppress(StapyError):
                    found = (m for each in expander.expand([point]) for m in each.matches)
                    kinds = list(dict.fromkeys(match.site.traits.kind for match in found))
                if not kinds and not (point.optional or point.sufficient):
                    kinds = [kind_written_as([each.name for each in point.components])]
                for kind in kinds:
                    for problem in needs.missing_options(config, backend, kind):
                        self._add(problem._replace(span=point.span))
                if kinds and point.sufficient:
                    break

    def _add(self, problem: Diagnostic) -> None:
        """Adds a problem, unless it repeats one or only asks for options that others name."""
        problems = self._verdict.problems
        options = _options_in(problem.message) or _options_in(problem.hint)[:1]
        named = {option for each in problems for option in _options_in(each.message)}
        if not _is_among(problem, problems) and not (options and named.issuperset(options)):
            problems.append(problem)


def _is_among(diagnostic: Diagnostic, others: list[Diagnostic]) -> bool:
    return any(
        each.message == diagnostic.message
        and (str(each.span) == str(diagnostic.span) or not each.span)
        for each in others
    )


def _options_in(text: str) -> list[str]:
    return re.findall(r"CONFIG_\w+", text)
