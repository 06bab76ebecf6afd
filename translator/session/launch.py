"""What a run needs, as plain data: the runner's command line, and the files of a guest.

A repeated command imports this and no stage.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from stapy.diagnostics import StapyError
from stapy.options.records import OutputOptions, RunOptions


class Launch(NamedTuple):
    """The command that runs a built script, and the files that it needs."""

    command: list[str]
    """It ends with the `runner_arguments`."""
    files: list[str]
    uses_kernel: bool = True
    reads_keys: bool = False


def check_permission(run: RunOptions, uses_kernel: bool) -> None:
    """Raises `guests-only` if STAPY_GUESTS_ONLY forbids a run in this machine's kernel."""
    if uses_kernel and not run.vm and os.environ.get("STAPY_GUESTS_ONLY"):
        message = "STAPY_GUESTS_ONLY is set, so nothing is loaded into this machine's kernel"
        raise StapyError("guests-only", message, hint="add --target NAME --vm")


def runner_arguments(run: RunOptions, output: OutputOptions) -> list[str]:
    """All the runner's options for a run. They end with the `output_arguments`."""
    arguments = _with_values({"-c": run.command_line, "-x": run.process})
    arguments += (word for setting in run.settings for word in ("-G", setting))
    arguments += shared_arguments(run, output) + ["-v"] * bool(output.verbosity)
    return arguments + output_arguments(output)


def output_arguments(output: OutputOptions) -> list[str]:
    """The runner's options that say where the output goes, and in what form."""
    values = {
        "-o": output.file,
        "-S": output.rotation,
        "--record": output.recording,
        "--output-format": output.output_format != "text" and output.output_format,
    }
    return _with_values(values) + ["-F"] * output.detaches


def shared_arguments(run: RunOptions, output: OutputOptions) -> list[str]:
    """The runner's options that bear both on the script and on its output: -s and -w."""
    return _with_values({"-s": run.buffer_megabytes}) + ["-w"] * output.mutes_warnings


def _with_values(values: Mapping[str, object]) -> list[str]:
    return [word for option, value in values.items() if value for word in (option, str(value))]
