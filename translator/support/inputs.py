"""The files that this command has read, so that none of its outputs replaces one.

Python's audit events tell of each file that is opened. Only a file that another program reads for
us has to be noted by name.
"""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from stapy.diagnostics import StapyError
from stapy.support.input_recorder import unrecorded

Name = str | os.PathLike[str]

_inputs: dict[str, None] = {}


def start_noting_inputs() -> None:
    """Notes as an input each file that this process opens read-only from now on."""
    sys.addaudithook(_hear)


def note_inputs(*paths: Name | None) -> None:
    """Notes files as inputs, by their absolute paths. None is skipped."""
    for path in filter(None, paths):
        with suppress(OSError):  # The working directory may be gone.
            _inputs[os.path.join("/" if os.path.isabs(path) else os.getcwd(), path)] = None


def noted_inputs() -> list[str]:
    """Returns the absolute paths of the inputs so far, in the order of their first use."""
    return list(_inputs)


@contextmanager
def passing_over(paths: Iterable[str]) -> Iterator[None]:
    """Keeps `paths` from becoming inputs when the block opens them only to see what they are."""
    new = [path for path in paths if path not in _inputs]
    try:
        yield
    finally:
        for path in new:
            _inputs.pop(path, None)


def refuse_to_replace_inputs(outputs: Iterable[Name]) -> None:
    """Raises an error if one of `outputs` is an input.

    Files are compared by inode, so no link and no other spelling hides one.
    """
    with unrecorded():
        existing = {identity: path for path in outputs if (identity := _identity(path))}
        for path in noted_inputs() if existing else ():
            if (identity := _identity(path)) and (output := existing.get(identity)):
                is_obvious = os.path.abspath(output) == os.path.abspath(path)
                raise StapyError(
                    "output-is-input",
                    f"writing {output} would replace {'' if is_obvious else f'{path}, '}"
                    "an input of this command",
                    hint="give the output another name",
                )


def _identity(path: Name) -> tuple[int, int] | None:
    """None for a terminal, a pipe or /dev/null, which can be both read and written."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    is_reading = event == "open" and arguments[2] & os.O_ACCMODE == os.O_RDONLY
    if is_reading and not isinstance(arguments[0], int):
        note_inputs(os.fsdecode(arguments[0]))
