"""The terminal, for a script that reads its input in a guest. A local runner sees to its own."""

from __future__ import annotations

import os
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def key_by_key() -> Iterator[None]:
    """Puts the terminal in cbreak mode: each key arrives at once, and is not echoed."""
    try:
        usual = termios.tcgetattr(0) if os.tcgetpgrp(0) == os.getpgrp() else None
    except (OSError, termios.error):
        usual = None
    if usual:
        tty.setcbreak(0, termios.TCSANOW)
    try:
        yield
    finally:
        if usual:
            termios.tcsetattr(0, termios.TCSANOW, usual)
