"""What happens to a file as a process loads it: which pages are mapped, and what runs first."""

from __future__ import annotations

import struct
import zlib
from pathlib import Path

from stapy.elf.file import ElfFile, Segment, align
from stapy.elf.header import ET_DYN, ET_EXEC

_DT_INIT, _DT_FLAGS_1 = 12, 0x6FFFFFFB
_DF_1_PIE = 0x0800_0000


def counter_hazard(file: ElfFile, site: int, semaphore: int, page_size: int) -> str:
    """Why the kernel would miscount a uprobe's semaphore, or "". Both are link-time addresses.

    The kernel knows each by its file offset, and takes any mapping of that offset for the real
    one. Linkers that do not pad their segments leave a page of the file in several mappings.
    """
    if semaphore % 2:
        return "the semaphore is at an odd address"

    def mapping(address: int, writable: bool) -> list[Segment]:
        offset = file.file_offset(address)
        alike = (each for each in file.segments if each.is_writable == writable)
        return [each for each in alike if offset in _pages(each.offset, each.file_size, page_size)]

    # It would raise the copy in the RELRO segment.
    if len(mapping(semaphore, writable=True)) > 1:
        return "the semaphore's page of the file is in two writable segments"
    # It would raise the semaphore once, and lower it for each breakpoint.
    if len(mapping(site, writable=False)) > 1 or _is_also_in_a_gap(file, site, page_size):
        return "the mark's page of the file is mapped twice"
    return ""


def is_executable(file: ElfFile) -> bool:
    """Whether a file is a program, and not a library that can also be run."""
    flags = (row[1] for row in _words(file, ".dynamic", 2) if row[0] == _DT_FLAGS_1)
    return file.type == ET_EXEC or bool(next(flags, 0) & _DF_1_PIE)


def first_code(file: ElfFile) -> list[int]:
    """Functions that run at each load, before the file's other code. Bit 0 is set for Thumb.

    Which of them a loader calls depends on the C library.
    """
    tags = {row[0]: row[1] for row in _words(file, ".dynamic", 2)}
    init = file.section(".init")
    found = [_first_pointer(file, name) for name in (".preinit_array", ".init_array")]
    found.append(tags.get(_DT_INIT, init.address if init else 0))
    if is_executable(file):
        found.append(file.entry)
    return sorted({address for address in found if file.code_section_at(address)})


def loaded_contents(path: Path) -> str:
    """What identifies a file that has no build-id, as runtime/runner/manifest.h describes it.

    It covers sections and not segments, since `strip` rewrites the headers and the padding.
    """
    file = ElfFile(path)
    stored = (each for each in file.sections if each.is_loaded and file.section(each.name) == each)
    ranges = sorted((each.offset, each.size) for each in stored)
    ranges = ranges or [(each.offset, each.file_size) for each in file.segments]
    contents, checksum = memoryview(path.read_bytes()), 0
    for start, size in ranges:
        checksum = zlib.crc32(contents[start : start + size], checksum)
    return " ".join([f"{checksum:x}", *(f"{start:x}-{start + size:x}" for start, size in ranges)])


def _pages(start: int, size: int, page_size: int) -> range:
    return range(start - start % page_size, align(start + size, page_size))


def _is_also_in_a_gap(file: ElfFile, address: int, page_size: int) -> bool:
    """ld.so maps the file in one piece and the segments over that, which stays between them."""
    first = file.segments[0]
    alias = file.file_offset(address) - first.offset + first.address
    return file.type == ET_DYN and not any(
        alias in _pages(each.address, each.memory_size, page_size) for each in file.segments
    )


def _words(file: ElfFile, section: str, count: int) -> list[tuple[int, ...]]:
    row = f"<{count}{'I' if file.word_size == 4 else 'Q'}"
    return list(struct.iter_unpack(row, file.contents(section)))


def _first_pointer(file: ElfFile, name: str) -> int:
    section = file.section(name)
    if section is None:
        return 0
    stored = _words(file, name, 1)[0][0]
    if stored or file.type == ET_EXEC:
        return stored
    relative = (row for row in file.relocations() if row[0] == section.address and not row[2])
    return next((addend for *_, addend in relative), 0)
