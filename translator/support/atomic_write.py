"""Replaces a file in one step, so that a reader or a failure never leaves half of one."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> Path:
    """Writes `content` to `path` atomically, and returns `path`.

    It is safe where others can write, as in /tmp: it opens no file or link that is there already.
    """
    temporary = path.parent / f".{path.name[:50]}.{os.urandom(8).hex()}"
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        return temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
