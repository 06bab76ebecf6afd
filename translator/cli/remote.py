"""--remote: builds a script for each board's own kernel, and runs it there."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from stapy.cli.chosen_target import chosen_target
from stapy.cli.passes import take_through_passes
from stapy.cli.render import Console
from stapy.cli.runtimes import loading_troubles
from stapy.cli.translation import Board, Translation
from stapy.diagnostics import Diagnostic, Note, Reporter, StapyError
from stapy.options.records import Invocation, usage_error
from stapy.run.remote import Job, Output, require_root, run_on_boards
from stapy.targets import matching
from stapy.targets.board_facts import BoardFacts, identify, with_kernel_files
from stapy.targets.mirrors import Mirror, executable_on
from stapy.targets.select import select_target, target_of_board
from stapy.targets.ssh import Shell, parse_destination
from stapy.targets.target import Target

_FOR_WANT_OF_A_TREE = ("missing-kernel-headers", "missing-debuginfo", "no-debuginfo")


def run_remotely(options: Invocation, console: Console) -> int:
    from stapy.cli.keyboard import key_by_key

    check_remote_options(options)
    with logged_in(options.remotes, console) as shells:
        jobs = _jobs(shells, options, console)
        if not jobs:
            return 0
        console.detail("Pass 5: starting the run.")
        console.clear()
        takes_keys = any(reads_keys for _, reads_keys in jobs)
        with key_by_key() if takes_keys else nullcontext():
            return run_jobs([job for job, _ in jobs], options, console)


def run_jobs(jobs: list[Job], options: Invocation, reporter: Reporter) -> int:
    """Each one's command ends with `board_arguments(options)`."""
    if not _has_changing_files(options):
        return run_on_boards(jobs, reporter, prefixed=options.prefixes_remotes)

    from stapy.cli.launch import output_arguments
    from stapy.cli.relay import relay

    (job,), for_output = jobs, output_arguments(options)

    def record_into(pipe: Path) -> int:
        command = [*job.command[: -len(for_output)], "--record", Output(pipe, is_text=False)]
        return run_on_boards([job._replace(command=command)], reporter)

    return relay(
        options, [*for_output, *["-w"] * options.output.mutes_warnings], record_into, reporter
    )


@contextmanager
def logged_in(remotes: Sequence[str], reporter: Reporter) -> Iterator[list[Shell]]:
    """One after another, since each may ask for a password."""
    with ExitStack() as stack:
        shells = []
        for destination in [parse_destination(each) for each in remotes]:
            reporter.detail(f"Logging in to {destination}.")
            shells.append(stack.enter_context(Shell(destination)))
        yield shells


@contextmanager
def only_board(options: Invocation, reporter: Reporter) -> Iterator[Board]:
    """For commands that describe a kernel, and run nothing."""
    if len(options.remotes) > 1:
        raise usage_error("this describes one machine", "give --remote once")
    with logged_in(options.remotes, reporter) as (shell,), Mirror(shell, reporter) as mirror:
        yield _board(shell, identify(shell), mirror, options, reporter)


def check_remote_options(options: Invocation) -> None:
    if len(options.remotes) > 1 and (options.compile.module_name or options.run.process):
        option = "-x names a process" if options.run.process else "-m names the build"
        raise usage_error(f"{option} of one machine", "give --remote once")
    recording = (
        options.output.recording
        if len(options.remotes) > 1 and not options.output.detaches
        else None
    )
    if recording and os.path.exists(recording) and not os.path.isfile(recording):
        message = f"each board's recording is named after --record, and {recording} is no file"
        raise usage_error(message, "give it a name such as run.rec")
    if _has_changing_files(options) and (len(options.remotes) > 1 or options.prefixes_remotes):
        raise usage_error(
            "-S, and % in the name of a file, serve one machine's output as it comes",
            "give one --remote and no --remote-prefix, or add -F to keep the files on each board",
        )


def _has_changing_files(options: Invocation) -> bool:
    has_time = "%" in (options.output.file or options.output.recording or "")
    return bool(options.output.rotation or has_time) and not options.output.detaches


def _jobs(shells: list[Shell], options: Invocation, console: Console) -> list[tuple[Job, bool]]:
    """Each with whether it has input probes. There are none if -p stops short of the run."""
    jobs = []
    shared: dict[object, tuple[Translation, Path | None]] = {}
    for shell in shells:
        facts = identify(shell)
        kernel = facts.build_id or facts.destination
        troubles = loading_troubles(target_of_board(facts), (), facts.switches, is_signed=False)
        kind = (kernel, facts.user_architecture.name, *troubles)
        if kind in shared:
            translation, built = shared[kind]
            console.detail(f"{shell.destination} is like a board before it, and shares its build.")
        else:
            with Mirror(shell, console) as mirror:
                translation, built = _translate(shell, facts, mirror, options, console)
            if not mirror.was_asked:
                shared[kind] = translation, built
        if built:
            jobs.append(_job(shell, translation, built, console))
    return jobs


def _translate(
    shell: Shell, facts: BoardFacts, mirror: Mirror, options: Invocation, console: Console
) -> tuple[Translation, Path | None]:
    board = _board(shell, facts, mirror, options, console)
    translation = Translation(options, console, board)

    def check_login() -> None:
        if translation.uses_kernel and options.last_pass == 5:
            require_root(shell)

    try:
        return translation, take_through_passes(translation, console, check_login)
    except StapyError as error:
        error.diagnostic = _explained(error.diagnostic, facts, board.target, options)
        raise


def _explained(
    fault: Diagnostic, facts: BoardFacts, target: Target, options: Invocation
) -> Diagnostic:
    is_unknown = target.name == str(facts.destination)
    if is_unknown and fault.code in _FOR_WANT_OF_A_TREE and "kernel" in fault.message:
        running = matching.describe(facts.release, facts.build_id)
        lack = "" if target.kernel.btf else "; nor has it BTF (CONFIG_DEBUG_INFO_BTF)"
        note = Note(f"{facts.destination} runs {running}, which no target has{lack}")
        hint = "add the directory in which it was built: `stapy target add NAME DIR`"
        return fault._replace(notes=(*fault.notes, note), hint=hint)
    if len(options.remotes) > 1:
        return fault._replace(notes=(*fault.notes, Note(f"in the build for {facts.destination}")))
    return fault


def _board(
    shell: Shell, facts: BoardFacts, mirror: Mirror, options: Invocation, reporter: Reporter
) -> Board:
    program = None
    if options.run.process:
        shell.become_root()
        program = executable_on(shell, options.run.process)
    target = _target(shell, facts, options, reporter)
    reporter.detail(f"Building for {shell.destination} with the target {target.name}.")
    given = options.target.sysroot
    sysroot = Path(given).resolve() if given else target.sysroot or mirror.root
    return Board(target._replace(sysroot=sysroot), facts.switches, program)


def _target(shell: Shell, facts: BoardFacts, options: Invocation, reporter: Reporter) -> Target:
    chosen = chosen_target(options.target, reporter)
    if options.target.name or options.target.release:
        return matching.checked_against(facts, chosen)
    if options.target.architecture and chosen.architecture is not facts.architecture:
        return matching.checked_against(facts, chosen)

    target = matching.known_target_of(facts, reporter)
    if not target:
        if options.compile.runtime != "user":
            facts = with_kernel_files(facts, shell)
        target = target_of_board(facts, chosen.sysroot)
        name = matching.debian_name_of(facts)
        if name and _needs_a_tree(Board(target, facts.switches), options):
            target = _fetched(name, facts, reporter) or target
    if (prefix := options.target.cross_compile) is not None:
        target = target._replace(cross_compile=prefix)
        if target.user_architecture is target.architecture:
            target = target._replace(user_cross_compile=prefix)
    return target


def _needs_a_tree(board: Board, options: Invocation) -> bool:
    """A script that the user runtime serves is not worth a download."""
    if options.compile.runtime == "user" or options.compile.portable:
        return False
    quiet = Console()
    quiet.mutes_warnings = True
    with suppress(StapyError):
        trial = Translation(options, quiet, board)
        trial.parse()
        trial.elaborate()
        return trial.uses_kernel
    return True


def _fetched(name: str, facts: BoardFacts, reporter: Reporter) -> Target | None:
    try:
        return matching.checked_against(facts, select_target(reporter, name=name))
    except StapyError as error:
        message = f"doing without {name}, which {facts.destination} seems to run: {error}"
        hint = "add the kernel's packages as a target: see `stapy target add --help`"
        reporter.warn(Diagnostic("kernel-not-fetched", message, hint=hint))
        return None


def _job(shell: Shell, translation: Translation, built: Path, console: Console) -> tuple[Job, bool]:
    from stapy.cli.launch import programs_for

    options = translation.options
    command = [*programs_for(translation, built, console), *board_arguments(options)]
    sites = (each.site for probe in translation.program.probes for each in probe.placements)
    reads_keys = any(site.traits.reads_keys for site in sites)
    reads_input = (reads_keys or bool(options.run.command)) and not options.output.detaches
    return Job(shell, translation.target, command, translation.uses_kernel, reads_input), reads_keys


def board_arguments(options: Invocation) -> list[str | Path | Output]:
    """The runner's, with the files that are to come back here."""
    from stapy.cli.launch import runner_arguments

    command: list[str | Path | Output] = []
    words = iter(runner_arguments(options))
    for option in words:
        command.append(option)
        # A detached run outlives the connection, so its files are the board's.
        if option in ("-o", "--record") and not options.output.detaches:
            command.append(Output(Path(next(words)), is_text=option == "-o"))
        elif option in ("-c", "-G", "-o", "--record"):
            command.append(next(words))
    return command
