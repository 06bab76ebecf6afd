"""An ELF file, mapped, so that only the pages that are looked at are ever read."""

from __future__ import annotations

import mmap
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from stapy.diagnostics import Reporter, StapyError
from stapy.elf.header import ET_REL, HEADER_SIZE, MAGIC, read_header
from stapy.errors import NotElfError
from stapy.support.compression import METHODS_BY_SUFFIX, decompress
from stapy.support.damage import DamageError, damage_in, reading

_SHT_NOTE, _SHT_NOBITS = 7, 8
_SHF_ALLOC, _SHF_EXECINSTR, _SHF_MERGE, _SHF_COMPRESSED = 0x2, 0x4, 0x10, 0x800
_PT_LOAD, _PT_NOTE, _PT_TLS = 1, 4, 7
_PF_X, _PF_W = 0x1, 0x2
_NT_GNU_BUILD_ID = 3
_SHN_XINDEX = 0xFFFF

_SMALLEST_CACHED_SECTION, _SIZE_WORTH_A_PROGRESS_BAR = 1 << 20, 1 << 27
_READ_WITH_DEBUG_INFO = (".debug_str", ".debug_line", ".debug_rnglists", ".debug_loclists")
_MAX_UNPACKED_FILE = 1 << 30
_SEARCH_CHUNK = 1 << 18
_MADE_UP_BASE, _MADE_UP_ALIGNMENT = 0x1000_0000, 0x1000


class Section(NamedTuple):
    """A section header, with its name looked up."""

    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & _SHF_ALLOC)

    @property
    def has_merged_strings(self) -> bool:
        return bool(self.flags & _SHF_MERGE)

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _SHF_EXECINSTR)

    @property
    def is_stored(self) -> bool:
        """Whether the file has its bytes, as it does not for .bss."""
        return self.type != _SHT_NOBITS

    def holds_code_at(self, address: int) -> bool:
        return bool(self.flags & _SHF_EXECINSTR) and 0 <= address - self.address < self.size


class Segment(NamedTuple):
    """A program header: where a range of the file is mapped, and with which permissions."""

    offset: int
    address: int
    file_size: int
    flags: int = 0
    memory_size: int = 0
    alignment: int = 0

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _PF_W)

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _PF_X)


Searchable = bytes | mmap.mmap
Relocation = tuple[int, int, int, int]
"""An address, the kind of relocation, the index of its symbol, and its addend."""


class ElfFile:
    """A little-endian ELF file of either word size: its sections, segments and notes."""

    def __init__(self, path: Path, embedded: bytes | None = None) -> None:
        """The file at `path` or, given `embedded`, one that was found inside it."""
        self.path = path
        self._map: Searchable
        self._map, self.changed_at = _map_file(path) if embedded is None else (embedded, 0)
        self._unpacked: dict[str, Searchable] = {}
        self._cached_at: dict[str, Path] = {}
        self.reporter: Reporter | None = None
        """Who is shown the progress of unpacking."""
        with self.decoding():
            if embedded is None and path.stem.endswith(".ko") and path.suffix in METHODS_BY_SUFFIX:
                method = METHODS_BY_SUFFIX[path.suffix]
                self._map = decompress(method, memoryview(self._map), _MAX_UNPACKED_FILE)
            if self._map[:4] != MAGIC:
                raise _not_elf(path)
            self._read_header()

    @classmethod
    def empty(cls, path: Path, word_size: int) -> ElfFile:
        """Returns an ELF file with no sections, to stand for one that is not available."""
        return cls(path, (MAGIC + bytes([word_size // 4, 1])).ljust(HEADER_SIZE, b"\0"))

    def decoding(self) -> AbstractContextManager[None]:
        """Returns a context that reports damage as an error that names this file."""
        return damage_in(self.path)

    @property
    def size(self) -> int:
        return len(self._map)

    @property
    def is_relocatable(self) -> bool:
        """Whether this is a module or an object file, whose addresses `_lay_out` makes up."""
        return self.type == ET_REL

    @property
    def thread_local_extent(self) -> tuple[int, int]:
        """The size and the alignment of each thread's block of variables."""
        found = next(self._segments_of(_PT_TLS), Segment(0, 0, 0))
        return found.memory_size, found.alignment or 1

    @cached_property
    def module_name(self) -> str | None:
        fields = bytes(self.contents(".modinfo")).split(b"\0")
        names = (field[5:] for field in fields if field.startswith(b"name="))
        return next(map(os.fsdecode, names), None)

    def section(self, name: str) -> Section | None:
        """The section of that name, if this file has its contents."""
        return self._stored_sections.get(name)

    def contents(self, name: str) -> memoryview:
        """A section's bytes, unpacked and relocated; empty if there is no such section."""
        section = self.section(name)
        if section is None:
            return memoryview(b"")
        if name not in self._unpacked:
            if not _is_packed(section) and not self.is_relocatable:
                return self.stored_bytes(section)
            with self.decoding():
                self._unpacked[name] = self._prepare(section)
        return memoryview(self._unpacked[name])

    def searchable(self, name: str) -> Searchable:
        """The same as something with `find`, and with no copy if that can be avoided."""
        contents = self.contents(name)
        return self._unpacked.get(name) or bytes(contents)

    def place_of(self, name: str) -> tuple[Path, int] | None:
        """A file and an offset at which another program would find a section's contents."""
        if (section := self.section(name)) and self.contents(name) and name not in self._unpacked:
            return self.path, section.offset
        return (self._cached_at[name], 0) if name in self._cached_at else None

    def linked_contents(self, name: str) -> memoryview:
        """The bytes of the section that `name` links to, such as a symbol table's strings."""
        section = self.section(name)
        if section is None:
            return memoryview(b"")
        if section.link >= len(self.sections):
            raise DamageError(f"{name} refers to a section that it does not have")
        return self.contents(self.sections[section.link].name)

    def replace_contents(self, name: str, data: bytes, flags: int = 0) -> None:
        """From now on the section reads as `data`, whether or not the file has it."""
        self._stored_sections.setdefault(name, Section(name, 0, flags, 0, 0, len(data), 0, 0))
        self._unpacked[name] = data
        self._cached_at.pop(name, None)

    def stored_bytes(self, section: Section) -> memoryview:
        """A section's bytes as they are in the file, neither unpacked nor relocated."""
        return self._slice(section.offset, section.size)

    def segment_contents(self, kind: int) -> memoryview:
        """The bytes of the first segment of a PT_* type; empty if there is none."""
        found = next(self._segments_of(kind), Segment(0, 0, 0))
        return self._slice(found.offset, found.file_size)

    def with_section(self, name: str, contents: bytes) -> bytes:
        """A copy of an object file, with new contents for a section that has no relocations."""
        index = [section.name for section in self.sections].index(name)
        row = self._header.sections_at + index * self._header.section_size
        data = bytearray(self._map) + bytes(-self.size % 64)
        layout, at = ("<II", 16) if self.word_size == 4 else ("<QQ", 24)
        struct.pack_into(layout, data, row + at, len(data), len(contents))
        return bytes(data + contents)

    def search(self, name: str, needles: list[bytes]) -> Iterator[int]:
        """Each offset in a section at which one of `needles` starts, roughly in order."""
        data = self.contents(name)
        if not needles:
            return
        overlap = max(map(len, needles)) - 1
        sample = bytes(data[len(data) // 2 :][:_SEARCH_CHUNK])
        rare_bytes = [min(needle, key=sample.count) for needle in needles]
        for start in range(0, len(data), _SEARCH_CHUNK):
            chunk = bytes(data[start : start + _SEARCH_CHUNK + overlap])
            for needle, rare_byte in zip(needles, rare_bytes, strict=True):
                hits = _occurrences_by_byte(chunk, needle, rare_byte)
                yield from (start + at for at in hits if at < _SEARCH_CHUNK)
            self.release_pages()

    def relocations(self, table: str = "dyn") -> Iterator[Relocation]:
        """Yields the dynamic relocations, or with "plt" those of the PLT's slots."""
        words, kind_bits = ("IIi", 8) if self.word_size == 4 else ("QQq", 32)
        for name, row in ((f".rel.{table}", f"<{words[:2]}"), (f".rela.{table}", f"<{words}")):
            for address, info, *addend in rows_of(row, self.contents(name)):
                yield address, info & (1 << kind_bits) - 1, info >> kind_bits, sum(addend)

    def release_pages(self) -> None:
        """Keeps a pass over a large file from leaving all of it resident in this process."""
        for each in (self._map, *self._unpacked.values()):
            if isinstance(each, mmap.mmap):
                each.madvise(mmap.MADV_DONTNEED)

    def section_at(self, address: int) -> Section | None:
        loaded = (section for section in self.sections if section.is_loaded)
        return next((s for s in loaded if 0 <= address - s.address < s.size), None)

    def code_section_at(self, address: int) -> Section | None:
        return next((s for s in self._code_sections if s.holds_code_at(address)), None)

    def file_offset(self, address: int) -> int:
        """Converts a link-time address to an offset in the file, or raises DamageError."""
        for segment in self.segments:
            if 0 <= address - segment.address < segment.file_size:
                return address - segment.address + segment.offset
        raise DamageError(f"no segment holds the address {address:#x}")

    def code(self, address: int, size: int) -> bytes:
        """Returns up to `size` bytes at a link-time address, whether they are code or data."""
        if self.is_relocatable and (section := self.section_at(address)):
            return bytes(self.contents(section.name)[address - section.address :][:size])
        offset = self.file_offset(address)
        return self._map[offset : offset + size]

    @cached_property
    def build_id(self) -> bytes | None:
        return next(self.notes(b"GNU", _NT_GNU_BUILD_ID), None)

    @cached_property
    def loaded_build_id(self) -> bytes | None:
        """The one that the runtime can find, in a segment of notes. Go's linker leaves it out."""
        segments = (self._slice(x.offset, x.file_size) for x in self._segments_of(_PT_NOTE))
        return next(
            (x for each in segments for x in _notes_in(each, b"GNU", _NT_GNU_BUILD_ID)), None
        )

    def notes(self, owner: bytes, wanted_kind: int) -> Iterator[bytes]:
        """Yields the descriptor of each note that has this owner and type."""
        for section in self.sections:
            # Some linkers give the kernel's .notes the type of ordinary data.
            if section.type == _SHT_NOTE or (section.name == ".notes" and section.is_stored):
                yield from _notes_in(self.stored_bytes(section), owner, wanted_kind)

    def checksum(self) -> int:
        """Returns the CRC-32 of the whole file, as .gnu_debuglink records it."""
        return zlib.crc32(self._map)

    @reading("its table of sections")
    def _read_header(self) -> None:
        self._header = header = read_header(self._map[:HEADER_SIZE])
        if header.is_big_endian:
            raise StapyError(
                "wrong-architecture",
                f"{self.path} is for a big-endian processor",
                hint="name a file that was built for the target",
            )
        self.word_size, self.type = header.word_size, header.type
        self.machine, self.entry, self.flags = header.machine, header.entry, header.flags
        self.segments = list(self._segments_of(_PT_LOAD))
        self.sections = self._read_sections(
            header.sections_at, header.section_count, header.names_index
        )
        if self.is_relocatable:
            self._lay_out()
        self._code_sections = [s for s in self.sections if s.flags & _SHF_EXECINSTR]
        self._stored_sections = {
            section.name.replace(".zdebug_", ".debug_"): section
            for section in self.sections
            if section.type != _SHT_NOBITS and section.size
        }

    def _segments_of(self, kind: int) -> Iterator[Segment]:
        offset, count = self._header.segments_at, self._header.segment_count
        is_32_bit = self.word_size == 4
        row = struct.Struct("<III4xIIII" if is_32_bit else "<IIQQ8xQQQ")
        fields = itemgetter(1, 2, 3, 5, 4, 6) if is_32_bit else itemgetter(2, 3, 4, 1, 5, 6)
        rows = row.iter_unpack(self._slice(offset, count * row.size))
        return (Segment(*fields(each)) for each in rows if each[0] == kind)

    def _read_sections(self, offset: int, count: int, names_index: int) -> list[Section]:
        if not offset:
            return []
        row = struct.Struct("<8I8x" if self.word_size == 4 else "<IIQQQQII16x")
        # Numbers too large for the file header are kept in the first row.
        *_, long_count, long_names_index, _ = row.unpack(self._slice(offset, row.size))
        rows = list(row.iter_unpack(self._slice(offset, (count or long_count) * row.size)))
        names_row = rows[long_names_index if names_index == _SHN_XINDEX else names_index]
        names = bytes(self._slice(*names_row[4:6]))
        return [Section(string_at(names, name), *fields) for name, *fields in rows]

    def _lay_out(self) -> None:
        address, self.segments = _MADE_UP_BASE, []
        for index, section in enumerate(self.sections):
            if section.is_loaded:
                self.sections[index] = section._replace(address=address)
                if section.type != _SHT_NOBITS:
                    self.segments.append(Segment(section.offset, address, section.size))
                # The gap keeps the end of one section from being the start of the next.
                address = align(address + section.size + 1, _MADE_UP_ALIGNMENT)

    @reading("one of its sections")
    def _prepare(self, section: Section) -> Searchable:
        data = self._unpack(section) if _is_packed(section) else self.stored_bytes(section)
        if not self.is_relocatable:
            return bytes(data) if isinstance(data, memoryview) else data
        from stapy.elf import relocatable

        if section.name == ".symtab":
            return relocatable.rebased_symbols(self, memoryview(data))
        return relocatable.relocated(self, section, memoryview(data))

    def _unpack(self, section: Section) -> Searchable:
        from stapy.elf.packed import PackedSection, unpacking_meanwhile

        def packed(each: Section) -> PackedSection:
            return PackedSection.parse(
                self.path, each.name, self.stored_bytes(each), self.word_size
            )

        def on_piece(done: int) -> None:
            self.release_pages()
            if self.reporter and own.size >= _SIZE_WORTH_A_PROGRESS_BAR:
                activity = f"unpacking the debug information of {self.path.name}"
                self.reporter.progress(activity, done, own.size)

        own, name = packed(section), section.name.replace(".zdebug_", ".debug_")
        if own.size >= _SMALLEST_CACHED_SECTION and self.build_id and not self.is_relocatable:
            file_id = f"{self.build_id[:32].hex()}-{self.size}"
            is_slow = name == ".debug_info" and own.size >= _SIZE_WORTH_A_PROGRESS_BAR
            others = filter(None, map(self.section, _READ_WITH_DEBUG_INFO if is_slow else ()))
            # Without a cache that can be written, it only costs time and memory.
            with (
                suppress(OSError),
                unpacking_meanwhile(map(packed, filter(_is_packed, others)), file_id),
            ):
                self._cached_at[name], contents = own.cached(file_id, on_piece)
                return contents
        return b"".join(own.pieces())

    def _slice(self, offset: int, size: int) -> memoryview:
        if offset + size > len(self._map):
            raise DamageError("part of it lies beyond the end of the file")
        return memoryview(self._map)[offset : offset + size]


def build_id_in_notes(notes: bytes) -> bytes | None:
    """Returns the GNU build-id in raw notes, such as those of /sys/kernel/notes, or None."""
    return next(_notes_in(memoryview(notes), b"GNU", _NT_GNU_BUILD_ID), None)


def align(number: int, boundary: int) -> int:
    """Rounds `number` up to a multiple of `boundary`."""
    return -(-number // boundary) * boundary


def string_at(table: Searchable, offset: int) -> str:
    """Returns the NUL-terminated string at `offset` in a string table, or raises DamageError."""
    end = table.find(b"\0", offset)
    if end < 0:
        raise DamageError("one of its names does not end")
    return table[offset:end].decode(errors="surrogateescape")


def rows_of(layout: str, table: bytes | memoryview) -> Iterator[tuple[Any, ...]]:
    """Unpacks a table by a `struct` layout. Raises DamageError if its last row is cut short."""
    if len(table) % struct.calcsize(layout):
        raise DamageError("the last row of one of its tables is cut short")
    return struct.iter_unpack(layout, table)


def encode(name: str) -> bytes:
    """Returns a name's bytes as a string table has them. It is the inverse of `string_at`."""
    return name.encode(errors="surrogateescape")


def occurrences(data: Searchable, needle: bytes) -> Iterator[int]:
    """Yields each offset at which `needle` starts in `data`, overlapping ones included."""
    at = data.find(needle)
    while at >= 0:
        yield at
        at = data.find(needle, at + 1)


def _notes_in(notes: memoryview, owner: bytes, wanted_kind: int) -> Iterator[bytes]:
    at = 0
    while at + 12 <= len(notes):
        name_size, size, kind = struct.unpack_from("<III", notes, at)
        start = at + 12 + align(name_size, 4)
        if kind == wanted_kind and bytes(notes[at + 12 : start]).rstrip(b"\0") == owner:
            yield bytes(notes[start : start + size])
        at = start + align(size, 4)


def _occurrences_by_byte(data: bytes, needle: bytes, rare_byte: int) -> list[int]:
    """A single byte is found with memchr, which is many times faster than a short needle."""
    find, is_at, lead = data.find, data.startswith, needle.index(rare_byte)
    hits = []
    at = find(rare_byte, lead)
    while at >= 0:
        if is_at(needle, at - lead):
            hits.append(at - lead)
        at = find(rare_byte, at + 1)
    return hits


def _is_packed(section: Section) -> bool:
    return bool(section.flags & _SHF_COMPRESSED) or section.name.startswith(".zdebug_")


def _map_file(path: Path) -> tuple[mmap.mmap, int]:
    """The file's bytes, and the time of its last change."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            raise _not_elf(path)
        with open(path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), status.st_ctime_ns
    except OSError as error:
        raise StapyError(
            "unreadable-file",
            f"cannot read {path}: {error.strerror}",
            hint="check the path and its permissions",
        ) from error


def _not_elf(path: Path) -> StapyError:
    return NotElfError(
        "not-elf",
        f"{path} is not an ELF file",
        hint="name a compiled program or library; for a script, name its interpreter",
    )
