"""Repeats a command without translating, if nothing that it depended on has changed.

This comes before the stages are imported, which alone would take most of the time.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stapy.build.cache import claim_entry, digest
from stapy.cli.render import Console, Warnings
from stapy.options.records import Invocation
from stapy.support.input_recorder import Question, observing, still_hold
from stapy.support.inputs import note_inputs, noted_inputs
from stapy.support.paths import trusted_cache
from stapy.support.store import DERIVED, read_value, write_value

if TYPE_CHECKING:
    from stapy.targets.target import Target

# The files in these are made from others, which are recorded. Any that is left out is recorded too.
_DERIVED = ("build", *(folder.name for folder in DERIVED))


class _Record(NamedTuple):
    answers: dict[Question, object]
    warnings: Warnings
    built: str
    suffixes: tuple[str, ...]
    launch: tuple[Any, ...] | None
    """The fields of a `Launch`, unless the command stops at pass 4."""
    needed: list[str]
    """The files in the cache that it relies on."""
    inputs: list[str]


def is_repeatable(options: Invocation) -> bool:
    """Whether the result of an earlier, identical command may be used.

    -v and -k are there to show the work, and a pipe or a board may say something new.
    """
    reads_a_pipe = options.script_file == "-"
    shows_work = options.output.verbosity or options.keeps_files or options.last_pass < 4
    return not (shows_work or reads_a_pipe or options.remotes)


def repeat_or_translate(arguments: list[str], options: Invocation, console: Console) -> int:
    """Uses the last result of this command if its inputs are unchanged, or builds and records
    it."""
    cache, fault = trusted_cache()
    path = cache / "build" / f"command-{digest(arguments, fault, _circumstances())}" / "record"
    if record := _recall(path):
        return _repeat(record, options, console)

    with observing(tuple(f"{cache}/{name}/" for name in _DERIVED)) as observer:
        from stapy.cli.launch import start
        from stapy.cli.passes import build_here

        artifact, launch = build_here(options, console)
    assert artifact
    if observer.is_complete:
        files = (str(artifact.path), *(launch.files if launch else ()))
        record = _Record(
            observer.answers,
            console.warnings,
            str(artifact.path),
            artifact.translation.backend.suffixes,
            tuple(launch) if launch else None,
            [file for file in files if file.startswith(f"{cache}/")],
            noted_inputs(),
        )
        write_value(path, tuple(record))
    return start(launch, lambda: artifact.translation.target, options, console) if launch else 0


def _circumstances() -> object:
    """What is known without asking the file system or the environment."""
    try:
        directory = os.getcwd()
    except OSError:
        directory = ""
    python = (sys.executable, sys.version, sys.path, sys.getfilesystemencoding())
    # This file is here for its own sake too, since another version may keep other records.
    ourselves = (__file__, os.stat(__file__).st_ctime_ns)
    return directory, python, ourselves, tuple(os.uname()), os.geteuid(), os.getgroups()


def _recall(path: Path) -> _Record | None:
    if not (fields := read_value(path)) or not still_hold((record := _Record(*fields)).answers):
        return None
    with suppress(OSError):
        os.utime(path.parent)  # It is not pruned while its use is recent.
        entries = path.parent.parent
        for file in map(Path, record.needed):
            file.stat()
            if file.parent.parent == entries and not claim_entry(file.parent):
                return None
        return record
    return None


def _repeat(record: _Record, options: Invocation, console: Console) -> int:
    from stapy.cli.files import leave_product
    from stapy.cli.outputs import check_outputs

    console.repeat(record.warnings)
    if options.names_outputs:
        note_inputs(*record.inputs)
        check_outputs(options, record.suffixes)
    product = leave_product(Path(record.built), record.suffixes, options.compile.module_name)
    if not record.launch:
        console.show(f"{product}\n")
        return 0

    from stapy.cli.launch import start
    from stapy.session.launch import Launch

    def find_target() -> Target:
        from stapy.session.chosen_target import chosen_target

        return chosen_target(options.target, console)

    return start(Launch(*record.launch), find_target, options, console)
