"""Pass 5: the runner's command line, and where it runs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stapy.cli.command_program import command_file, on_host
from stapy.cli.render import Console
from stapy.diagnostics import Reporter, StapyError
from stapy.inputs import note_inputs
from stapy.options.records import Invocation
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.cli.translation import Translation
    from stapy.probes.traits import Site


class Run(NamedTuple):
    """All that a run needs of its translation, as plain data."""

    command: list[str]
    files: list[str]
    uses_kernel: bool
    reads_keys: bool


def plan_run(translation: Translation, built: Path, reporter: Reporter) -> Run:
    options = translation.options
    _check_permission(options, translation.uses_kernel)
    programs = programs_for(translation, built, reporter)
    command, files = [*map(str, programs), *runner_arguments(options)], programs
    if options.run.vm:
        command, files = guest_command(translation, command), [*files, *guest_files(translation)]
    reads_keys = any(site.traits.reads_keys for site in _sites(translation))
    return Run(command, list(map(str, files)), translation.uses_kernel, reads_keys)


def start(run: Run, target: Target, options: Invocation, console: Console) -> int:
    return run_command(
        target,
        run.command,
        list(map(Path, run.files)),
        options,
        console,
        uses_kernel=run.uses_kernel,
        reads_keys=run.reads_keys,
    )


def run_command(
    target: Target,
    command: list[str],
    files: list[Path],
    options: Invocation,
    console: Console,
    *,
    uses_kernel: bool = True,
    reads_keys: bool = False,
) -> int:
    """Here, or in a guest that has `files`. The command ends with `runner_arguments(options)`."""
    _check_permission(options, uses_kernel)
    console.clear()
    if not options.run.vm:
        from stapy.run.local import become

        become(command)

    from stapy.cli.keyboard import key_by_key
    from stapy.run.qemu import GuestOptions, run_in_guest

    guest = GuestOptions(
        options.run.vm_cpus,
        tuple(options.run.vm_arguments),
        tuple(options.run.vm_kernel_arguments),
        modules=tuple(options.run.vm_modules),
    )

    def run(words: list[str], *captured: Path) -> int:
        with key_by_key() if reads_keys else nullcontext():
            return run_in_guest(target, words, files, guest, console, output_files=captured)

    if not _needs_relay(options):
        return run(command, Path(options.output.file)) if options.output.file else run(command)

    from stapy.cli.file_patterns import pattern_for
    from stapy.cli.relay import relay

    for_output = output_arguments(options)
    recording = [*command[: -len(for_output)], "--record"]
    arguments = [*for_output, *_shared(options)]
    return relay(
        options, arguments, lambda pipe: run([*recording, pattern_for(pipe)], pipe), console
    )


def _check_permission(options: Invocation, uses_kernel: bool) -> None:
    if uses_kernel and not options.run.vm and os.environ.get("STAPY_GUESTS_ONLY"):
        message = "STAPY_GUESTS_ONLY is set, so nothing is loaded into this machine's kernel"
        raise StapyError("guests-only", message, hint="add --target NAME --vm")


def _needs_relay(options: Invocation) -> bool:
    """A guest's file can be captured only if it is one file, with a name that is known here."""
    has_time = "%" in (options.output.file or "")
    return bool(
        options.output.rotation or options.output.detaches or options.output.recording or has_time
    )


def programs_for(translation: Translation, built: Path, reporter: Reporter) -> list[Path]:
    """The first words of the command: a module needs stapyrun, and the others contain it."""
    if translation.runtime != "kernel":
        return [built]
    from stapy.build.programs import build_runner

    return [build_runner(translation.target, reporter), built]


def runner_arguments(options: Invocation) -> list[str]:
    return [*_script_arguments(options), *output_arguments(options)]


def output_arguments(options: Invocation) -> list[str]:
    values = {
        "-o": options.output.file,
        "-S": options.output.rotation,
        "--record": options.output.recording,
        "--output-format": options.output.output_format != "text" and options.output.output_format,
    }
    return _with_values(values) + ["-F"] * options.output.detaches


def _script_arguments(options: Invocation) -> list[str]:
    arguments = _with_values({"-c": options.run.command, "-x": options.run.process})
    arguments += (word for setting in options.run.settings for word in ("-G", setting))
    return arguments + _shared(options) + ["-v"] * bool(options.output.verbosity)


def _shared(options: Invocation) -> list[str]:
    """What bears both on the script and on its output."""
    return (
        _with_values({"-s": options.run.buffer_megabytes}) + ["-w"] * options.output.mutes_warnings
    )


def _with_values(values: Mapping[str, object]) -> list[str]:
    return [word for option, value in values.items() if value for word in (option, str(value))]


def guest_files(translation: Translation) -> list[Path]:
    files = [*map(Path, translation.options.run.vm_files), *_probed_files(translation)]
    return list(dict.fromkeys([*files, *filter(None, [_command_file(translation)])]))


def note_programs(translation: Translation) -> None:
    """Those that are probed or run are inputs, whether or not the translation has read them."""
    import shutil

    program = translation.traced_program
    note_inputs(*_probed_files(translation), shutil.which(program) if program else None)
    if translation.options.run.vm:
        note_inputs(_command_file(translation))


def guest_command(translation: Translation, command: list[str]) -> list[str]:
    """A program that -c names without a directory must be on the guest's $PATH too."""
    file = None if "/" in (translation.traced_program or "/") else _command_file(translation)
    if file is None:
        return command
    return ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', str(file.parent), *command]


def _sites(translation: Translation) -> Iterator[Site]:
    return (each.site for probe in translation.program.probes for each in probe.placements)


def _probed_files(translation: Translation) -> Iterator[Path]:
    from stapy.probes.facility_sites import CounterSite, SampleSite
    from stapy.probes.sites import ModuleSite, TaskSite, UserSite

    objects = dict.fromkeys(translation.program.located_objects())
    for site in _sites(translation):
        if isinstance(site, UserSite):
            objects |= dict.fromkeys(filter(None, (site.object, site.executable)))
        elif isinstance(site, SampleSite | CounterSite) and site.executable:
            objects[site.executable] = None
        elif isinstance(site, ModuleSite) and site.module.host_path:
            yield site.module.host_path
        elif isinstance(site, TaskSite) and site.selector.host_path:
            yield on_host(site.selector.path, translation.target.sysroot) or site.selector.host_path
    for each in (*objects, *translation.images.named):
        yield on_host(each.path, translation.target.sysroot) or each.host_path


def _command_file(translation: Translation) -> Path | None:
    program, probed = translation.traced_program, list(_probed_files(translation))
    return command_file(program, translation.target, probed) if program else None
