"""The ELF header, which can be read where the rest of the file cannot."""

from __future__ import annotations

import struct
from typing import NamedTuple

from stapy.support.damage import DamageError

MAGIC = b"\x7fELF"
HEADER_SIZE = 64
"""In a 64-bit file. That of a 32-bit file is shorter."""
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3

_LAYOUTS = {1: "16xHHIIIII2xHHHHH", 2: "16xHHIQQQI2xHHHHH"}


class Header(NamedTuple):
    """What kind of file this is, and where its tables are."""

    word_size: int
    is_big_endian: bool
    type: int
    machine: int
    version: int
    entry: int
    segments_at: int
    sections_at: int
    flags: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_index: int

    @property
    def is_program(self) -> bool:
        """Whether it is an executable or a shared library."""
        return self.type in (ET_EXEC, ET_DYN)


def read_header(data: bytes) -> Header:
    """Decodes the header at the start of `data`, or raises DamageError."""
    if not data.startswith(MAGIC) or len(data) < 6 or data[4] not in _LAYOUTS:
        raise DamageError("it is neither a 32-bit nor a 64-bit file")
    is_big_endian = data[5] == 2
    layout = (">" if is_big_endian else "<") + _LAYOUTS[data[4]]
    if len(data) < struct.calcsize(layout):
        raise DamageError("part of it lies beyond the end of the file")
    return Header(4 * data[4], is_big_endian, *struct.unpack_from(layout, data))
