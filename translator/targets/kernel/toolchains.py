"""Recognising the toolchain that goes with a kernel."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stapy.arch.architecture import Architecture
from stapy.arch.architectures import ARCHITECTURES


def recorded_prefix(tree: Path) -> str | None:
    """The CROSS_COMPILE of the tree's last build, from a command that kbuild has saved."""
    with suppress(OSError):
        command = os.fsdecode((tree / "init/.main.o.cmd").read_bytes())
        if found := re.match(r"\S+ := (?:\S+ )??(\S*?)gcc(?:-\d+)? ", command):
            return found[1]
    return None


def architecture_of(prefix: str) -> Architecture | None:
    """What the toolchain builds for. None if it is not installed."""
    processor = _ask(prefix, "-dumpmachine").partition("-")[0]
    names = ((each, (each.name, *each.other_names)) for each in ARCHITECTURES)
    return next((each for each, known in names if processor in known), None)


def has_static_libc(prefix: str, flags: Sequence[str] = ()) -> bool:
    """A toolchain that is made for kernels has none, or that of a bare-metal system."""
    is_for_linux = "linux" in _ask(prefix, "-dumpmachine")
    return is_for_linux and os.path.isabs(_ask(prefix, *flags, "-print-file-name=libc.a"))


def _ask(prefix: str, *arguments: str) -> str:
    if not (compiler := shutil.which(f"{prefix}gcc")):
        return ""
    try:
        command = [compiler, *arguments]
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return ""
    return os.fsdecode(answer.stdout).strip()
