"""Decompression that stops at a limit, whatever the data claims."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from stapy.support.damage import DamageError

Method = Literal["zlib", "gzip", "xz", "zstd"]
METHODS_BY_SUFFIX: dict[str, Method] = {".gz": "gzip", ".xz": "xz", ".zst": "zstd"}

_XZ_MEMORY_LIMIT = 256 << 20
_PIECE = 1 << 20


def decompress(method: Method, data: bytes | memoryview, limit: int) -> bytes:
    """At most `limit` bytes of what `data` unpacks to. Whatever follows the stream is ignored."""
    return b"".join(unpacked_pieces(method, data, limit))


def unpacked_pieces(method: Method, data: bytes | memoryview, limit: int) -> Iterator[bytes]:
    """The same, a little at a time."""
    if method == "zstd":
        yield from _zstd_frames(data, limit)
        return
    import lzma

    from isal import isal_zlib

    try:
        if method == "xz":
            yield lzma.LZMADecompressor(memlimit=_XZ_MEMORY_LIMIT).decompress(data, limit)
            return
        inflater = isal_zlib.decompressobj(wbits=31 if method == "gzip" else 15)
        for at in range(0, len(data), _PIECE):
            yield (piece := inflater.decompress(data[at : at + _PIECE], limit))
            if inflater.eof or not (limit := limit - len(piece)):
                return
    except (lzma.LZMAError, isal_zlib.error) as error:  # type: ignore[misc]
        raise DamageError("it cannot be decompressed") from error


def _zstd_frames(data: bytes | memoryview, limit: int) -> Iterator[bytes]:
    """Linkers write several frames, and only an error shows where the last has ended."""
    import zstandard

    reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=False)
    left = limit
    with suppress(zstandard.ZstdError):
        while left and (piece := reader.read(min(left, _PIECE))):
            left -= len(piece)
            yield piece
    if left == limit:
        raise DamageError("it cannot be decompressed")
