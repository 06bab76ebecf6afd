"""`stapy runner`, which builds stapyrun for a board, and `stapyrun` on the machine with stapy."""

from __future__ import annotations

import os
from pathlib import Path

from stapy.build.programs import build_runner
from stapy.cli.commands import RUNNER
from stapy.cli.files import leave_copy
from stapy.cli.render import Console
from stapy.diagnostics import StapyError
from stapy.options.records import OutputOptions
from stapy.options.table import target_options
from stapy.run.local import become
from stapy.session.chosen_target import chosen_target
from stapy.support.inputs import refuse_to_replace_inputs
from stapy.targets.select import select_target
from stapy.targets.target import Target


def run(words: list[str], console: Console) -> int:
    """Builds stapyrun for a target, copies it out of the cache, and prints its path."""
    arguments = RUNNER.parse(words)
    RUNNER.operands(arguments, 0, 0)
    runner = _best_runner(chosen_target(target_options(arguments), console), console)
    output = Path(arguments.record(OutputOptions).file or "stapyrun")
    refuse_to_replace_inputs([output])
    print(leave_copy(runner, output))
    return 0


def _best_runner(target: Target, console: Console) -> Path:
    from stapy.pack.runner import build_pack_runner

    try:
        return build_pack_runner(target, console)
    except StapyError as error:
        runner = build_runner(target, console)
        message = f"this stapyrun runs modules, but opens no packs: {error.diagnostic.message}"
        console.warn(error.diagnostic._replace(message=message))
        return runner


def _is_pack(word: str) -> bool:
    if not os.path.isfile(word) or not os.access(word, os.R_OK):
        return False
    with open(word, "rb") as file:
        return word.endswith(".pack") or file.read(2) == b"PK"


def run_here(arguments: list[str], console: Console) -> int:
    """Builds this machine's runner and becomes it. Only a pack is worth fetching libsodium for."""
    build = _best_runner if any(map(_is_pack, arguments)) else build_runner
    runner = build(select_target(console), console)
    console.clear()
    become([str(runner), *arguments])
