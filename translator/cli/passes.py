"""Takes a script as far as -p asks, and shows the result of the last pass."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stapy.cli.files import leave_product
from stapy.cli.outputs import check_outputs
from stapy.cli.render import Console
from stapy.cli.translation import Translation
from stapy.diagnostics import StapyError
from stapy.options.records import Invocation


def run_passes(options: Invocation, console: Console) -> int:
    if options.remotes:
        from stapy.cli.remote import run_remotely

        return run_remotely(options, console)

    translation = Translation(options, console)
    if not (built := take_through_passes(translation, console)):
        return 0

    from stapy.cli.launch import plan_run, start

    console.detail("Pass 5: starting the run.")
    return start(plan_run(translation, built, console), translation.target, options, console)


def take_through_passes(
    translation: Translation, console: Console, once_elaborated: Callable[[], None] = lambda: None
) -> Path | None:
    """What is to be run; None if -p stops short of that."""
    options = translation.options
    with _timed(console, "Pass 1: parsed the script"):
        files = translation.parse()
    if options.last_pass == 1:
        from stapy.syntax.printer import format_file

        _stop_at_warnings(options, console)
        _show("".join(map(format_file, files)))
        return None

    if options.last_pass == 5 and not options.remotes:
        _check_that_it_can_run(translation)
    with _timed(console, "Pass 2: elaborated it"):
        program = translation.elaborate()
    _stop_at_warnings(options, console)
    once_elaborated()
    if options.last_pass == 2:
        from stapy.ir.printer import format_program

        _show(format_program(program))
        return None

    with _timed(console, "Pass 3: translated it to C"):
        sources = translation.emit()
    if options.last_pass == 3:
        _show("\n".join(sources.values()))
        return None

    with _timed(console, "Pass 4: compiled it"):
        built = _compile(translation, console)
    if options.last_pass == 4:
        _show(f"{built}\n")
        return None
    return built.absolute()


def _compile(translation: Translation, console: Console) -> Path:
    options, kept = translation.options, None
    if options.keeps_files:
        import tempfile

        kept = Path(tempfile.mkdtemp(prefix="stapy"))
        console.say(f'Keeping temporary directory "{kept}"')
    built = translation.compile(kept)
    if options.names_outputs:
        from stapy.cli.launch import note_programs

        note_programs(translation)
        check_outputs(options, translation.runtime)
    return leave_product(built, translation.runtime, options.compile.module_name)


def _check_that_it_can_run(translation: Translation) -> None:
    options, target = translation.options, translation.target
    if options.run.vm and not target.machine:
        hint = "add --target with one of the names in `stapy target list`"
        message = "--vm needs a built-in target to boot, or one that was added with a boot image"
        raise StapyError("no-guest-machine", message, hint=hint)
    is_foreign = bool(options.target.name) or os.uname().machine not in (
        target.architecture.name,
        *target.architecture.other_names,
    )
    if is_foreign and not options.run.vm:
        raise StapyError(
            "not-this-machine",
            f"a script for {target.name} cannot run on this machine",
            hint="add --vm to run it in QEMU or --remote HOST to run it there, "
            "or build it with -p4 -m NAME for stapyrun",
        )


def _stop_at_warnings(options: Invocation, console: Console) -> None:
    if options.compile.warnings_as_errors and console.warnings:
        hint = "mend what they point at, or leave out -W"
        raise StapyError("warnings", "there are warnings, and -W makes them errors", hint=hint)


def _show(text: str) -> None:
    sys.stdout.buffer.write(os.fsencode(text))


@contextmanager
def _timed(console: Console, done: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    console.clear()
    console.detail(f"{done} in {1000 * (time.monotonic() - start):.0f} ms.")
