"""Which file a target's name stands for. Every run asks, so this imports little."""

from __future__ import annotations

import os
from pathlib import Path

from stapy.support.paths import targets_directory

SUFFIX = ".toml"


def is_path(name: str) -> bool:
    """Whether an argument of --target is the path of a target file, and not a name."""
    return name.lower().endswith(SUFFIX)


def added_file(name: str) -> Path | None:
    """Where the file of an added target of this name would be."""
    is_plain = name and "/" not in name and "\0" not in name and len(name) <= 64
    return _directory() / (name + SUFFIX) if is_plain else None


def added_names() -> list[str]:
    """Returns the names of the added targets, sorted."""
    return sorted(path.stem for path in _directory().glob(f"[!.]*{SUFFIX}"))


def file_of(name: str) -> Path | None:
    """The file that --target means, unless it means a built-in target."""
    if is_path(name):
        return Path(name)
    path = added_file(name)
    return path if path and os.path.lexists(path) else None


def _directory() -> Path:
    return targets_directory() / "added"
