"""Tells a file that cannot be decoded from a bug in the code that analyses it."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stapy.diagnostics import DamagedFileError, StapyError


class DamageError(Exception):
    """A file contradicts itself. `damage_in` adds the file's name."""


class UnsupportedError(Exception):
    """A file may be sound, but uses something that stapy cannot read."""


@contextmanager
def reading(subject: str) -> Iterator[None]:
    """Marks code that does nothing but decode bytes, so that its failure is the file's fault.

    Anywhere else, these exceptions are bugs in stapy and must not be caught.
    """
    try:
        yield
    except (LookupError, ValueError, OverflowError, struct.error) as error:
        raise DamageError(f"{subject} cannot be decoded") from error


@contextmanager
def damage_in(path: Path) -> Iterator[None]:
    """Adds the name of the file to what its readers have found wrong with it."""
    try:
        yield
    except DamageError as error:
        message = f"{path} is truncated or corrupt: {error}"
        hint = "copy, install or build the file again"
        raise DamagedFileError("bad-debuginfo", message, hint=hint) from error
    except UnsupportedError as error:
        message = f"{path} has {error}, which stapy cannot read"
        hint = "build it with the compiler's default options for debug information"
        raise StapyError("unsupported-debuginfo", message, hint=hint) from error
