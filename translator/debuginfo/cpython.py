"""What a script needs to know of CPython to walk its frames, with no debug information."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stapy.errors import UnreadableValueError

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

INTERPRETER = "<python>"
"""As the module of `@var`: the interpreter of -c or -x, and otherwise `python3`."""
SYMBOLS = {"runtime": "_PyRuntime", "version_at": "Py_Version"}

_RELEASE = 0x030B
# The offsets of members in CPython 3.11, with words of 8 bytes and of 4.
_OFFSETS = {
    "first_interpreter": (40, 28),
    "first_thread": (16, 16),
    "next_thread": (8, 4),
    "thread_id": (160, 92),
    "c_frame": (56, 40),
    "current_frame": (8, 4),
    "code": (32, 16),
    "caller": (48, 24),
    "is_entry": (68, 36),
    "file": (112, 80),
    "name": (128, 88),
    "line": (72, 48),
    "text_state": (32, 16),
    "ascii_text": (48, 24),
    "other_text": (72, 36),
}


def is_interpreter(program: Binary) -> bool:
    """Whether this is CPython 3.7 or later, or the library that holds it."""
    return bool(program.symbols.data_named(SYMBOLS["runtime"]))


def version_of(program: Binary) -> int:
    """As PY_VERSION_HEX has it, or 0 before 3.11."""
    symbols = program.symbols.data_named(SYMBOLS["version_at"])
    return int.from_bytes(program.file.code(symbols[0].address, 4), "little") if symbols else 0


def fact(program: Binary, name: str) -> int:
    """A member's offset, the link-time address of one of `SYMBOLS`, or the "version"."""
    if (version := version_of(program)) >> 16 != _RELEASE:
        raise UnreadableValueError(
            "unknown-interpreter",
            f"{program} is not CPython 3.11, the only one whose frames stapy can read",
            hint="run the script with -c or -x on that interpreter, or put it first in $PATH",
        )
    if name in SYMBOLS:
        return program.symbols.data_named(SYMBOLS[name])[0].address
    return version if name == "version" else _OFFSETS[name][program.file.word_size == 4]
