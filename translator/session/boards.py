"""Sessions for machines that are reached through ssh, each with its own kernel as the target."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from stapy.backends.kernel_state import loading_troubles
from stapy.backends.registry import first_guess
from stapy.diagnostics import Diagnostic, Note, Reporter, StapyError
from stapy.errors import MissingHeadersError, MissingVmlinuxError, NoDwarfError
from stapy.options.records import Invocation, usage_error
from stapy.session.chosen_target import chosen_target
from stapy.session.session import Session
from stapy.session.translation import Board, Script
from stapy.targets import matching
from stapy.targets.board.facts import BoardFacts, identify, with_kernel_files
from stapy.targets.board.lazy_sysroot import Mirror, executable_on
from stapy.targets.board.ssh import Shell, parse_destination
from stapy.targets.select import select_target, target_of_board
from stapy.targets.target import Target

Built = TypeVar("Built")

_FOR_WANT_OF_A_TREE = (MissingHeadersError, MissingVmlinuxError, NoDwarfError)


@contextmanager
def logged_in(remotes: Sequence[str], reporter: Reporter) -> Iterator[list[Shell]]:
    """Opens a shell on each board, one after another, since each may ask for a password."""
    with ExitStack() as stack:
        shells = []
        for destination in [parse_destination(each) for each in remotes]:
            reporter.detail(f"Logging in to {destination}.")
            shells.append(stack.enter_context(Shell(destination)))
        yield shells


class Boards:
    """Finds each board's target. `script`, if there is one, says whether that needs a download."""

    def __init__(self, options: Invocation, script: Script | None, reporter: Reporter) -> None:
        self._options, self._script, self._reporter = options, script, reporter

    @contextmanager
    def only_session(self) -> Iterator[Session]:
        """Opens a session on the one board, for commands that describe a kernel and run nothing."""
        remotes, reporter = self._options.remotes, self._reporter
        if len(remotes) > 1:
            raise usage_error("this describes one machine", "give --remote once")
        with logged_in(remotes, reporter) as (shell,), Mirror(shell, reporter) as mirror:
            yield self._session(shell, identify(shell), mirror)

    def build_for_each(
        self, shells: Sequence[Shell], build: Callable[[Session, Shell], Built]
    ) -> Iterator[tuple[Shell, Built]]:
        """Calls `build` in a session for each board, and yields each shell with its result.

        Boards that are alike share one result, unless it took a file from the first of them.
        """
        shared: dict[object, Built] = {}
        for shell in shells:
            facts = identify(shell)
            troubles = loading_troubles(target_of_board(facts), (), facts.switches, is_signed=False)
            kind = (facts.build_id or facts.destination, facts.user_architecture.name, *troubles)
            if kind in shared:
                message = f"{shell.destination} is like a board before it, and shares its build."
                self._reporter.detail(message)
                yield shell, shared[kind]
                continue
            with Mirror(shell, self._reporter) as mirror:
                session = self._session(shell, facts, mirror)
                try:
                    built = build(session, shell)
                except StapyError as error:
                    for each in (error, *error.others):
                        each.diagnostic = self._explained(each, facts, session.target)
                    raise
            if not mirror.was_asked:
                shared[kind] = built
            yield shell, built

    def _explained(self, error: StapyError, facts: BoardFacts, target: Target) -> Diagnostic:
        fault, is_unknown = error.diagnostic, target.name == str(facts.destination)
        if is_unknown and isinstance(error, _FOR_WANT_OF_A_TREE) and "kernel" in fault.message:
            running = matching.describe(facts.release, facts.build_id)
            lack = "" if target.kernel.btf else "; nor has it BTF (CONFIG_DEBUG_INFO_BTF)"
            note = Note(f"{facts.destination} runs {running}, which no target has{lack}")
            hint = "add the directory in which it was built: `stapy target add NAME DIR`"
            return fault._replace(notes=(*fault.notes, note), hint=hint)
        if len(self._options.remotes) > 1:
            note = Note(f"in the build for {facts.destination}")
            return fault._replace(notes=(*fault.notes, note))
        return fault

    def _session(self, shell: Shell, facts: BoardFacts, mirror: Mirror) -> Session:
        program, given = None, self._options.target.sysroot
        if process := self._options.run.process:
            shell.become_root()
            program = executable_on(shell, process)
        target = self._target(shell, facts)
        self._reporter.detail(f"Building for {shell.destination} with the target {target.name}.")
        sysroot = Path(given).resolve() if given else target.sysroot or mirror.root
        board = Board(target._replace(sysroot=sysroot), facts.switches, program)
        return Session(board, self._reporter)

    def _target(self, shell: Shell, facts: BoardFacts) -> Target:
        wanted = self._options.target
        chosen = chosen_target(wanted, self._reporter)
        if wanted.name or wanted.release:
            return matching.checked_against(facts, chosen)
        if wanted.architecture and chosen.architecture is not facts.architecture:
            return matching.checked_against(facts, chosen)

        target = matching.known_target_of(facts, self._reporter)
        if not target:
            if first_guess(self._options.compile).uses_kernel:
                facts = with_kernel_files(facts, shell)
            target = target_of_board(facts, chosen.sysroot)
            name = matching.debian_name_of(facts)
            if name and self._needs_a_tree(Board(target, facts.switches)):
                target = self._fetched(name, facts) or target
        if (prefix := wanted.cross_compile) is not None:
            target = target._replace(cross_compile=prefix)
            if target.user_architecture is target.architecture:
                target = target._replace(user_cross_compile=prefix)
        return target

    def _needs_a_tree(self, board: Board) -> bool:
        """A script that the user runtime serves is not worth a download."""
        options = self._options.compile._replace(warnings_as_errors=False)
        if not first_guess(options).uses_kernel or options.portable:
            return False
        if self._script is None:
            return True
        trial = Session(board).check(self._script, options, self._options.run, last_pass=2)
        return bool(trial.errors) or trial.translation.uses_kernel

    def _fetched(self, name: str, facts: BoardFacts) -> Target | None:
        try:
            return matching.checked_against(facts, select_target(self._reporter, name=name))
        except StapyError as error:
            message = f"doing without {name}, which {facts.destination} seems to run: {error}"
            hint = "add the kernel's packages as a target: see `stapy target add --help`"
            self._reporter.warn(Diagnostic("kernel-not-fetched", message, hint=hint))
            return None
