"""Leaves what was built where the user asked for it."""

from collections.abc import Sequence
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.support.atomic_write import replace_file


def product_names(suffixes: Sequence[str], name: str | None) -> list[str]:
    """The files that -m leaves, with a backend's `suffixes`. The last is the one to run."""
    return [name + suffix for suffix in suffixes] if name else []


def leave_product(built: Path, suffixes: Sequence[str], name: str | None) -> Path:
    """Copies the product to this directory if -m gave it a `name`, and returns where it is."""
    if not name:
        return built
    *objects, product = product_names(suffixes, name)
    for each in objects:
        leave_copy(Path(f"{built}{each.removeprefix(name)}"), Path(each))
    return leave_copy(built, Path(product))


def leave_copy(built: Path, destination: Path) -> Path:
    """Replaces `destination` in one step, so that a failure leaves the old file whole."""
    try:
        return replace_file(destination, built.read_bytes(), built.stat().st_mode & 0o777)
    except OSError as error:
        raise StapyError(
            "unwritable-output",
            f"cannot write {destination}: {error.strerror}",
            hint="work in a directory that is writable and has room",
        ) from None
