"""Runs a script on this machine."""

import os
import signal
import sys
from typing import NoReturn

from stapy.diagnostics import StapyError


def become(command: list[str]) -> NoReturn:
    """Replaces this process, so that its signals and its death are the runner's own."""
    sys.stdout.flush()
    # Python ignores these, and the command of -c would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        raise cannot_run(command[0], error) from None


def cannot_run(program: str, error: OSError) -> StapyError:
    """The error for a program in the cache that could not be executed."""
    return StapyError(
        "cannot-run",
        f"cannot run {program}: {error.strerror}",
        hint="set STAPY_CACHE to a directory on a file system that allows programs",
    )
