"""What a kernel's files say about it: its build-id, and whether it has debug information."""

from __future__ import annotations

import mmap
import struct
from contextlib import suppress
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile, build_id_in_notes, occurrences
from stapy.elf.header import HEADER_SIZE, MAGIC, read_header
from stapy.support import store
from stapy.support.compression import Method, decompress
from stapy.support.damage import DamageError

_BUILD_ID_NOTE = 3
_SHA1_NOTE_HEADER = struct.pack("<III4s", 4, 20, _BUILD_ID_NOTE, b"GNU")
_METHODS: dict[bytes, Method] = {
    b"\xfd7zXZ\0": "xz",
    b"\x1f\x8b\x08": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
}
_PROGRAMS = {b"\x02\x21\x4c\x18": "lz4", b"\x89LZO\0": "lzop"}
_LARGEST_UNPACKED = 2 << 30
_BANNER = b"Linux version "


def vmlinux_build_id(path: Path) -> bytes | None:
    """Returns an ELF file's build-id, or None if it has none or cannot be read."""
    with suppress(DamageError):
        return file.build_id if (file := _opened(path)) else None
    return None


def has_dwarf(path: Path) -> bool:
    """Whether `path` is a readable ELF file with a whole .debug_info section."""
    return _has_section(path, ".debug_info")


def is_sound(path: Path) -> bool:
    """Whether `path` is a readable ELF file whose table of sections is there and decodes."""
    return _opened(path) is not None


def has_btf(path: Path) -> bool:
    """Whether `path` is a readable ELF file with a whole .BTF section."""
    return _has_section(path, ".BTF")


def boot_image_build_id(path: Path) -> bytes | None:
    """The build-id of the kernel in a boot image, which is decompressed only the first time."""
    try:
        status = path.stat()
        identity = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
        found: tuple[bytes] | None = store.BUILD_IDS.recall(identity)
        if found:
            return found[0]
        build_id = build_id_in_kernel(decompress_kernel(path.read_bytes()))
    except OSError:
        return None
    if build_id:  # Otherwise the program that unpacks it may yet be installed.
        store.BUILD_IDS.keep(identity, build_id)
    return build_id


def build_id_in_kernel(kernel: bytes) -> bytes | None:
    """The build-id in a kernel's memory image, which has no table to say where the notes are."""
    # The vDSOs are whole ELF files inside the kernel, with build-ids of their own.
    embedded = embedded_programs(kernel)
    found = {
        build_id_in_notes(kernel[note : note + len(_SHA1_NOTE_HEADER) + 20])
        for note in occurrences(kernel, _SHA1_NOTE_HEADER)
        if not any(note in extent for extent in embedded)
    }
    return found.pop() if len(found) == 1 else None


def embedded_programs(kernel: bytes | mmap.mmap) -> list[range]:
    """Where the ELF files inside a kernel are. Each ends with its table of sections."""
    found = []
    for start in filter(None, occurrences(kernel, MAGIC)):
        with suppress(DamageError):  # The kernel's own loader holds the magic number too.
            header = read_header(kernel[start : start + HEADER_SIZE])
            if header.is_program and header.version == 1 and not header.is_big_endian:
                size = header.sections_at + header.section_count * header.section_size
                found.append(range(start, start + size))
    return found


def decompress_kernel(image: bytes) -> bytes:
    """The kernel inside a bzImage, zImage or Image.gz; an image that holds none, as it is."""
    if _BANNER in image and image[56:60] == b"ARMd":
        return image
    for magic in (*_METHODS, *_PROGRAMS):
        # The decompressor's own code holds the magic number too.
        for start in occurrences(image, magic):
            if _BANNER in (kernel := _decompress(magic, image[start:])):
                return kernel
    return image


def decompress_file(content: bytes) -> bytes:
    """Unpacks xz, gzip or zstd, and returns other data as it is. Damaged data gives b""."""
    magics = (magic for magic in _METHODS if content.startswith(magic))
    return next((_decompress(magic, content) for magic in magics), content)


def _decompress(magic: bytes, stream: bytes) -> bytes:
    import subprocess

    try:
        if magic in _METHODS:
            return decompress(_METHODS[magic], stream, _LARGEST_UNPACKED)
        # The status is no guide: these tools object to whatever follows the stream.
        return subprocess.run([_PROGRAMS[magic], "-dc"], input=stream, capture_output=True).stdout
    except (DamageError, OSError):
        return b""


def _opened(path: Path) -> ElfFile | None:
    """None for a file that is not sound, readable ELF with sections."""
    with suppress(StapyError):
        return file if (file := ElfFile(path)).sections else None
    return None


def _has_section(path: Path, name: str) -> bool:
    file = _opened(path)
    section = file.section(name) if file else None
    return bool(file and section and section.offset + section.size <= file.size)
