"""Decompression that stops at a limit, whatever the data claims."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal

from stapy.support.damage import DamageError

Method = Literal["zlib", "gzip", "xz", "zstd"]
METHODS_BY_SUFFIX: dict[str, Method] = {".gz": "gzip", ".xz": "xz", ".zst": "zstd"}

_XZ_MEMORY_LIMIT = 256 << 20
_ZSTD_CHUNK = 1 << 20


def decompress(method: Method, data: bytes | memoryview, limit: int) -> bytes:
    """At most `limit` bytes of what `data` unpacks to. Whatever follows the stream is ignored."""
    if method == "zstd":
        return _zstd_frames(data, limit)
    import lzma
    import zlib

    try:
        if method == "xz":
            return lzma.LZMADecompressor(memlimit=_XZ_MEMORY_LIMIT).decompress(data, limit)
        return zlib.decompressobj(wbits=31 if method == "gzip" else 15).decompress(data, limit)
    except (lzma.LZMAError, zlib.error) as error:
        raise DamageError("it cannot be decompressed") from error


def _zstd_frames(data: bytes | memoryview, limit: int) -> bytes:
    """Linkers write several frames, and only an error shows where the last has ended."""
    import zstandard

    reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=False)
    chunks = []
    with suppress(zstandard.ZstdError):
        while limit and (chunk := reader.read(min(limit, _ZSTD_CHUNK))):
            chunks.append(chunk)
            limit -= len(chunk)
    if not chunks:
        raise DamageError("it cannot be decompressed")
    return b"".join(chunks)
