"""Reads a pack's description or its lock, as a record."""

from __future__ import annotations

from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.support.typed_records import Mismatch, Record, record_from, toml_in

_MANUAL = "docs/how-to/packs.md has an example, and every key"


def read_toml(kind: type[Record], path: Path) -> Record:
    """Reads a TOML file as a record of type `kind`. Raises `bad-pack-description`."""
    try:
        return record_from(kind, toml_in(path))
    except OSError as error:
        raise bad_file(path, error.strerror or "it cannot be read", "check the path") from None
    except Mismatch as mismatch:
        raise bad_file(path, str(mismatch), mismatch.hint) from None


def bad_file(path: Path, cause: str, hint: str = "") -> StapyError:
    """The `bad-pack-description` error for a fault in a description or a lock."""
    return StapyError("bad-pack-description", f"{path}: {cause}", hint=hint or _MANUAL)
