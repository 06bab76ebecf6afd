"""Whether a script would run on a target, found by building it and asking the configuration."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stapy.backends import needs
from stapy.backends.backend import Backend
from stapy.diagnostics import Diagnostic, Reporter, Span, StapyError
from stapy.elaborate.points import PointExpander
from stapy.errors import MissingHeadersError, NeedsKernelError
from stapy.options.records import CompileOptions, RunOptions
from stapy.probes.kinds import kind_written_as
from stapy.session.session import Checked, Session
from stapy.session.translation import Board, Script, Translation
from stapy.syntax import ast
from stapy.targets.target import Target

_MOST_PROBLEMS = 200
# What may follow merely from leaving a probe out.
_CONSEQUENCES = (
    *("no-probes", "type-mismatch", "unknown-counter", "bad-histogram"),
    *("never-assigned", "unused-variable", "unused-argument"),
)


@dataclass
class Verdict:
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
    """What holds for every script."""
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
    """No pass follows one that has failed. So this leaves out what failed, and builds again."""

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
        self._left_out: set[tuple[str, int]] = set()
        self.translation: Translation | None = None
        """Set if the whole script could be built."""

    def run(self) -> None:
        try:
            self._ask_configuration()
        except MissingHeadersError as error:
            # Any other is a fault in the script's text, which no runtime would take.
            self._add(error.diagnostic)
            return
        for _ in range(_MOST_PROBLEMS):
            checked, probes = self._parsed()
            try:
                self._session.resume(checked, last_pass=2).raise_errors()
                self._note_obstacles(checked.translation)
                translation = self._session.build(checked).translation
            except NeedsKernelError as error:
                self._add(
                    error.diagnostic
                )  # One reason why the user runtime will not do is enough.
            except StapyError as error:
                if self._take_errors(error.diagnostics, probes):
                    continue
            else:
                self.translation = None if self._left_out else translation
                self._warn_of_unseen_functions(translation)
            return

    def _note_obstacles(self, translation: Translation) -> None:
        if translation.backend.obstacles(translation.program, translation.target):
            self._verdict.is_passed_over = True

    def _take_errors(self, errors: Sequence[Diagnostic], probes: list[ast.Probe]) -> bool:
        """Whether another build, without what has failed, may find more."""
        for each in errors:
            if not (self._left_out and each.code in _CONSEQUENCES):
                self._add(each)
        were_left_out = [self._leave_out(each, probes) for each in errors]
        return any(were_left_out)

    def warn(self, diagnostic: Diagnostic) -> None:
        is_consequence = self._left_out and diagnostic.code in _CONSEQUENCES
        if not is_consequence and not _is_among(diagnostic, self._verdict.warnings):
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

    def _parsed(self) -> tuple[Checked, list[ast.Probe]]:
        checked = self._session.check(self._script, self._options, self._run, last_pass=1)
        checked.raise_errors()
        probes = []
        for file in checked.translation.trees:
            for probe in [each for each in file.declarations if isinstance(each, ast.Probe)]:
                probe.points = [p for p in probe.points if _place(p.span) not in self._left_out]
                if probe.points:
                    probes.append(probe)
                else:
                    file.declarations = [each for each in file.declarations if each is not probe]
        return checked, probes

    def _ask_configuration(self) -> None:
        """A build for BPF does not look at the options that its run will need."""
        checked, probes = self._parsed()
        translation = checked.translation
        config, backend = needs.config_of(translation.target), self._verdict.backend
        if config is None or not backend.uses_kernel:
            return
        expander = PointExpander(translation.library, translation.context, has_kernel=True)
        for probe in probes:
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
        problems = self._verdict.problems
        if problem.code == "undefined-symbol" and problem.notes:
            # A build names the other symbols that it lacks in notes.
            self._add(problem._replace(notes=()))
            for note in problem.notes:
                self._add(Diagnostic(problem.code, note.message))
            return
        is_about_options = problem.code in (
            "missing-option",
            "undefined-symbol",
            "no-module-support",
        )
        options = _options_in(problem.message) or _options_in(problem.hint)[:1]
        named = {option for each in problems for option in _options_in(each.message)}
        if not _is_among(problem, problems) and not (
            is_about_options and options and named.issuperset(options)
        ):
            problems.append(problem)

    def _leave_out(self, error: Diagnostic, probes: list[ast.Probe]) -> bool:
        """The point that is to blame, or else its whole probe."""
        spans = [error.span, *(note.span for note in error.notes)]
        for span in filter(None, spans):
            while span.expanded_from:
                span = span.expanded_from
            for probe in probes:
                points = [each for each in probe.points if _holds(each.span, span)]
                if points or _holds(probe.span, span) or _holds(probe.body.span, span):
                    self._left_out.update(_place(each.span) for each in points or probe.points)
                    return True
        return False


def _place(span: Span) -> tuple[str, int]:
    while span.expanded_from:
        span = span.expanded_from
    return span.source.name, span.start


def _holds(outer: Span, inner: Span) -> bool:
    while outer.expanded_from:
        outer = outer.expanded_from
    return outer.source.name == inner.source.name and outer.start <= inner.start < outer.end


def _is_among(diagnostic: Diagnostic, others: list[Diagnostic]) -> bool:
    return any(
        each.message == diagnostic.message
        and (str(each.span) == str(diagnostic.span) or not each.span)
        for each in others
    )


def _options_in(text: str) -> list[str]:
    return re.findall(r"CONFIG_\w+", text)
