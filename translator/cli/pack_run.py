"""`stapy pack run`: the pack's own stapyrun runs a script here, in a guest or through ssh."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from stapy.cli.commands import PACK_RUN
from stapy.cli.launch import start
from stapy.cli.outputs import check_outputs
from stapy.cli.render import Console
from stapy.diagnostics import StapyError, did_you_mean
from stapy.errors import UnbootableError
from stapy.options.records import Invocation, usage_error
from stapy.options.table import invocation_of
from stapy.pack.manifest import RUNTIMES
from stapy.pack.minisign import PublicKey, read_public_key
from stapy.pack.reading import Pack, open_pack
from stapy.pack.running import files_for, runner_from, target_for
from stapy.session.command_program import on_host
from stapy.session.launch import Launch, runner_arguments
from stapy.support.inputs import note_inputs
from stapy.targets.select import target_of_board


class _Choice(NamedTuple):
    public_key: str | None = None
    packed_runtime: str = "auto"


def run_script(words: list[str], console: Console) -> int:
    """Checks a pack and runs one of its scripts. A local run replaces this process."""
    arguments = PACK_RUN.parse(words)
    if len(arguments.operands) < 2:
        hint = "see stapy pack run --help"
        raise usage_error("a pack and one of its scripts must be named", hint)
    key_text, runtime = arguments.record(_Choice)
    if runtime not in (*RUNTIMES, "auto"):
        raise usage_error(f"a pack has no runtime '{runtime}'", "choose kernel, bpf or portable")
    file, script, *settings = arguments.operands
    options = invocation_of(arguments)
    options = options._replace(
        run=options.run._replace(settings=(*options.run.settings, *settings))
    )
    options.run.check()
    console.follow(options.output)
    key = None if key_text is None else read_public_key(key_text)

    with open_pack(Path(file), key) as pack:
        if script not in (names := [each.name for each in pack.manifest.scripts]):
            hint = did_you_mean(script, names) or f"it has {', '.join(names)}"
            raise StapyError("not-in-pack", f"{file} has no script '{script}'", hint=hint)
        choice = [script, "--runtime", runtime, *_key_arguments(key)]
        if options.remotes:
            return _run_on_boards(pack, choice, options, console)
        return _run_here_or_in_guest(pack, choice, options, console)


def _key_arguments(key: PublicKey | None) -> list[str]:
    """The machine that loads the pack checks it again."""
    return ["--key", key.text] if key else []


def _run_here_or_in_guest(
    pack: Pack, choice: list[str], options: Invocation, console: Console
) -> int:
    if options.target.name and not options.run.vm:
        message = f"--target {options.target.name} is not this machine"
        raise StapyError("not-this-machine", message, hint="add --vm, or use --remote")
    if options.run.vm and not options.target.name:
        hint = f"add --target; the pack has {', '.join(t.name for t in pack.manifest.targets)}"
        raise UnbootableError("no-guest-machine", "--vm needs a target to boot", hint=hint)
    target = target_for(pack, options.target, console)
    runner = runner_from(pack, target.user_architecture.name, console)
    own = (each for each in pack.manifest.artifacts if each.script == choice[0])
    programs = [path for each in own for path in each.programs if on_host(path, target.sysroot)]
    files = [
        runner,
        pack.path,
        *map(Path, options.run.vm_files),
        *files_for(target, programs, options.run.command_line),
    ]
    note_inputs(*files)
    check_outputs(options)
    command = [str(runner), str(pack.path.absolute()), *choice]
    command += runner_arguments(options.run, options.output)
    return start(Launch(command, list(map(str, files))), lambda: target, options, console)


def _run_on_boards(pack: Pack, choice: list[str], options: Invocation, console: Console) -> int:
    from stapy.cli.remote import board_arguments, check_remote_options, run_jobs
    from stapy.run.remote import Job
    from stapy.session.boards import logged_in
    from stapy.targets.board.facts import identify
    from stapy.targets.matching import checked_against, known_target_of

    check_remote_options(options)
    with logged_in(options.remotes, console) as shells:
        jobs = []
        for shell in shells:
            facts = identify(shell)
            # The relay is built here, so a board's own toolchain is better than Debian's.
            if options.target.name:
                target = checked_against(facts, target_for(pack, options.target, console))
            else:
                target = known_target_of(facts, console) or target_of_board(facts)
            runner = runner_from(pack, target.user_architecture.name, console)
            command = [runner, pack.path, *choice, *board_arguments(options)]
            jobs.append(Job(shell, target, command, reads_input=not options.output.detaches))
        check_outputs(options)
        console.clear()
        return run_jobs(jobs, options, console)
