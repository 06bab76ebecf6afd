"""Finds one file in a large package without decompressing all that comes before it.

dpkg-deb stores files in order of their paths, and xz compresses in independent blocks, so the
blocks can be bisected. Neither is promised: the caller falls back on reading the whole package.
"""

from __future__ import annotations

import lzma
import os
import struct
import tarfile
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import IO

_AR_MAGIC_SIZE, _AR_HEADER_SIZE = 8, 60
_XZ_HEADER_SIZE = _XZ_FOOTER_SIZE = 12
_CHUNK = 1 << 18


def read_from_package(package_file: Path, path: str) -> bytes | None:
    """The regular file at `path`, or None if it cannot be found this way."""
    wanted = path.split("/")
    try:
        with package_file.open("rb") as file:
            archive = _Archive(file)

            def first_path(block: int) -> list[str]:
                return next((name.split("/") for name, _ in archive.files(block)), ["\x7f"])

            block = bisect_right(range(archive.block_count), wanted, key=first_path)
            for name, content in archive.files(max(block - 1, 0)):
                if name.split("/") >= wanted:
                    return b"".join(content) if name == path else None
    except (ValueError, IndexError, struct.error, lzma.LZMAError):
        pass
    return None


class _Archive:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        start = _AR_MAGIC_SIZE
        while not (header := self._read(start, _AR_HEADER_SIZE)).startswith(b"data.tar.xz"):
            start += _AR_HEADER_SIZE + (int(header[48:58]) + 1) // 2 * 2
        start += _AR_HEADER_SIZE
        footer = start + int(header[48:58]) - _XZ_FOOTER_SIZE
        index_size = 4 * (struct.unpack("<4xI4x", self._read(footer, _XZ_FOOTER_SIZE))[0] + 1)
        numbers = _numbers(self._read(footer - index_size + 1, index_size - 1))
        self.block_count = next(numbers)
        sizes = list(islice(numbers, 2 * self.block_count))
        self._header = self._read(start, _XZ_HEADER_SIZE)
        padded = ((size + 3) // 4 * 4 for size in sizes[::2])
        self._packed_starts = list(accumulate(padded, initial=start + _XZ_HEADER_SIZE))
        if any(size % tarfile.BLOCKSIZE for size in sizes[1::2]):
            raise ValueError("its blocks do not start where tar's records do")

    def files(self, block: int) -> Iterator[tuple[str, Iterator[bytes]]]:
        """The path and content of each regular file that starts in this block or a later one."""
        records, long_name = self._records(block), ""
        for record in records:
            if record[257:262] != b"ustar":
                continue
            try:
                member = tarfile.TarInfo.frombuf(record, "utf-8", "surrogateescape")
            except tarfile.HeaderError:
                continue
            content = _content(records, member.size)
            if member.type == tarfile.GNUTYPE_LONGNAME:
                long_name = os.fsdecode(b"".join(content).rstrip(b"\0"))
                continue
            if member.isfile():
                yield (long_name or member.name).removeprefix("./"), content
            long_name = ""

    def _records(self, block: int) -> Iterator[bytes]:
        start, end = self._packed_starts[block], self._packed_starts[-1]
        chunks = (self._read(at, min(_CHUNK, end - at)) for at in range(start, end, _CHUNK))
        decompressor, data, size = lzma.LZMADecompressor(), b"", tarfile.BLOCKSIZE
        for chunk in chain([self._header], chunks):
            data += decompressor.decompress(chunk)
            whole = len(data) // size * size
            yield from (data[at : at + size] for at in range(0, whole, size))
            data = data[whole:]

    def _read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)


def _content(records: Iterator[bytes], size: int) -> Iterator[bytes]:
    for left in range(size, 0, -tarfile.BLOCKSIZE):
        if not (record := next(records, b"")):
            raise ValueError("it ends inside a file")
        yield record[:left]


def _numbers(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0
