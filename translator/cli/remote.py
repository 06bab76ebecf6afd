"""--remote: builds a script for each board's own kernel, and runs it there."""

from __future__ import annotations

import os
from contextlib import nullcontext
from pathlib import Path

from stapy.cli.keyboard import key_by_key
from stapy.cli.passes import deliver, take_through_passes
from stapy.cli.render import Console
from stapy.cli.script import read_script
from stapy.diagnostics import Reporter
from stapy.options.records import Invocation, usage_error
from stapy.run.remote import Job, Output, require_root, run_on_boards
from stapy.session.artifact import Artifact
from stapy.session.boards import Boards, logged_in
from stapy.session.launch import output_arguments, runner_arguments
from stapy.session.session import Session
from stapy.session.translation import Translation
from stapy.targets.board.ssh import Shell


def run_remotely(options: Invocation, console: Console) -> int:
    """Builds the script for each board, runs it on all of them, and returns the exit status."""
    check_remote_options(options)
    script = read_script(options)

    def build(session: Session, shell: Shell) -> Artifact | None:
        def check_login(translation: Translation) -> None:
            if translation.uses_kernel and options.last_pass == 5:
                require_root(shell)

        artifact = take_through_passes(session, script, options, console, check_login)
        return artifact and deliver(artifact, options, console)

    with logged_in(options.remotes, console) as shells:
        builds = Boards(options, script, console).build_for_each(shells, build)
        artifacts = [(shell, artifact) for shell, artifact in builds if artifact]
        if not artifacts:
            return 0
        jobs = [_job(shell, artifact, options) for shell, artifact in artifacts]
        console.detail("Pass 5: starting the run.")
        console.clear()
        with key_by_key() if any(each.reads_keys for _, each in artifacts) else nullcontext():
            return run_jobs(jobs, options, console)


def run_jobs(jobs: list[Job], options: Invocation, reporter: Reporter) -> int:
    """Runs the jobs, and returns the exit status. Each command ends with `board_arguments`."""
    if not _has_changing_files(options):
        return run_on_boards(jobs, reporter, prefixed=options.prefixes_remotes)

    from stapy.cli.relay import relay

    (job,), for_output = jobs, output_arguments(options.output)

    def record_into(pipe: Path) -> int:
        command = [*job.command[: -len(for_output)], "--record", Output(pipe, is_text=False)]
        return run_on_boards([job._replace(command=command)], reporter)

    return relay(
        options, [*for_output, *["-w"] * options.output.mutes_warnings], record_into, reporter
    )


def check_remote_options(options: Invocation) -> None:
    """Raises a usage error for options that do not suit this number of boards."""
    if len(options.remotes) > 1 and (options.compile.module_name or options.run.process):
        option = "-x names a process" if options.run.process else "-m names the build"
        raise usage_error(f"{option} of one machine", "give --remote once")
    recording = options.output.recording
    is_numbered = len(options.remotes) > 1 and not options.output.detaches
    if recording and is_numbered and os.path.exists(recording) and not os.path.isfile(recording):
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


def _job(shell: Shell, artifact: Artifact, options: Invocation) -> Job:
    translation, command = artifact.translation, [*artifact.programs(), *board_arguments(options)]
    reads_input = (artifact.reads_keys or bool(options.run.command)) and not options.output.detaches
    return Job(shell, translation.target, command, translation.uses_kernel, reads_input)


def board_arguments(options: Invocation) -> list[str | Path | Output]:
    """The runner's arguments, with an `Output` for each file that is to come back here."""
    command: list[str | Path | Output] = []
    words = iter(runner_arguments(options.run, options.output))
    for option in words:
        command.append(option)
        # A detached run outlives the connection, so its files are the board's.
        if option in ("-o", "--record") and not options.output.detaches:
            command.append(Output(Path(next(words)), is_text=option == "-o"))
        elif option in ("-c", "-G", "-o", "--record"):
            command.append(next(words))
    return command
