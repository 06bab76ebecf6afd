"""The tables of the VMA tracker: see templates/mappings.c.j2."""

from __future__ import annotations

from stapy.elf.file import ElfFile, Segment
from stapy.probes.sites import UserObject


def segments_of(user_object: UserObject) -> list[Segment]:
    """The loadable segments of a file, by address."""
    return sorted(ElfFile(user_object.host_path).segments, key=lambda segment: segment.address)
