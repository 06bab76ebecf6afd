"""What the module needs to know to place traps, besides the sites."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from stapy.debuginfo.processors.load_store import words_of
from stapy.debuginfo.processors.relocation import Relocated
from stapy.elf.file import ElfFile
from stapy.probes.sites import UserObject, UserSite


class TrapTables:
    """Each distinct `struct sp_displaced`, and `sp_trap_anchors`."""

    def __init__(self, sites: Iterable[UserSite]) -> None:
        self.numbers: dict[Relocated, int] = {}
        self.anchors: dict[tuple[UserObject, int], None] = {}
        """The end of each segment that has a trap, in order."""
        segments_of = cache(lambda file: ElfFile(file.host_path).segments)
        for site in sites:
            if not site.displaced:
                continue
            self.numbers.setdefault(site.displaced, len(self.numbers))
            for segment in segments_of(site.object):
                if 0 <= site.file_offset - segment.offset < segment.file_size and segment.is_code:
                    self.anchors[site.object, segment.offset + segment.file_size] = None

    @staticmethod
    def row(displaced: Relocated) -> str:
        """The members of a `struct sp_displaced`."""
        original, is_thumb, condition, code, addresses = displaced
        words = [*words_of(code), *(each % (1 << 32) for each in addresses)]
        listed = f"(const u32[]){{ {', '.join(map(hex, words))} }}" if words else "NULL"
        numbers = len(original), int(is_thumb), condition, len(words), len(addresses)
        return ", ".join([hex(int.from_bytes(original, "little")), *map(str, numbers), listed])
