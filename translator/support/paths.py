"""Where stapy's own files are, and where it keeps what it builds and fetches."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from stapy.support.input_recorder import unrecorded
from stapy.support.trust import claim

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the data directories inside the package; a checkout holds them beside it.
_DATA = PACKAGE if (PACKAGE / "runtime").is_dir() else PACKAGE.parent

RUNTIME = _DATA / "runtime"
TAPSETS = _DATA / "tapsets"
TEMPLATES = _DATA / "templates"


def cache_directory() -> Path:
    """Returns the cache in use: the chosen one, or a private substitute if that is unsafe."""
    return trusted_cache()[0]


def trusted_cache() -> tuple[Path, str]:
    """Returns a cache that only this user can change, and why it is not the chosen one, or ""."""
    chosen = _user_directory("STAPY_CACHE", "XDG_CACHE_HOME", ".cache", "stapy")
    with unrecorded():
        if not (fault := claim(resolved := os.path.realpath(chosen))):
            return Path(resolved), ""

    import tempfile

    spare = os.devnull  # Nothing can be read or written below it.
    with unrecorded(), suppress(OSError):
        parent = os.path.realpath(tempfile.gettempdir())
        usual = os.path.join(parent, f"stapy-cache-{os.geteuid()}")
        spare = _single_use_cache(parent) if claim(usual) else usual
    return Path(spare), f"cannot use the cache {chosen} ({fault})"


def targets_directory() -> Path:
    """Returns where targets are kept: $STAPY_TARGETS, or stapy/targets in the XDG data home."""
    return _user_directory("STAPY_TARGETS", "XDG_DATA_HOME", ".local/share", "stapy/targets")


def _user_directory(override: str, xdg_variable: str, xdg_default: str, name: str) -> Path:
    if chosen := os.environ.get(override):
        return Path(chosen).absolute()
    return Path(os.environ.get(xdg_variable) or Path.home() / xdg_default).absolute() / name


@cache
def _single_use_cache(parent: str) -> str:
    import tempfile

    return tempfile.mkdtemp(prefix="stapy-cache-", dir=parent)
