"""What a program asks of its loader. As the loader does, this reads segments and no sections."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from stapy.elf.file import ElfFile, rows_of, string_at

_PT_DYNAMIC, _PT_INTERP = 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 15, 29


class Dependencies(NamedTuple):
    """The files that must be loaded with a program, and the directories that it names for them."""

    interpreter: str = ""
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()


def dependencies(file: ElfFile) -> Dependencies:
    """Reads a program's interpreter, libraries and search paths, or raises DamageError.

    All are empty for a static program.
    """
    interpreter = string_at(bytes(file.segment_contents(_PT_INTERP)) + b"\0", 0)
    rows = rows_of("<II" if file.word_size == 4 else "<QQ", file.segment_contents(_PT_DYNAMIC))
    tags = list(takewhile(lambda row: row[0], rows))
    values = dict(tags)
    strings = (
        file.code(values[_DT_STRTAB], values.get(_DT_STRSZ, 0)) if _DT_STRTAB in values else b""
    )

    def names(wanted: int) -> tuple[str, ...]:
        texts = (string_at(strings, value) for tag, value in tags if tag == wanted)
        return tuple(name for text in texts for name in text.split(":"))

    return Dependencies(interpreter, names(_DT_NEEDED), names(_DT_RPATH), names(_DT_RUNPATH))
