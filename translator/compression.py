"""Decompression that stops at a limit, whatever the data claims."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from stapy.damage import DamageError
from stapy.diagnostics import StapyError

Method = Literal["zlib", "gzip", "xz", "zstd"]
METHODS_BY_SUFFIX: dict[str, Method] = {".gz": "gzip", ".xz": "xz", ".zst": "zstd"}

_XZ_MEMORY_LIMIT = 256 << 20


def decompress(method: Method, data: bytes | memoryview, limit: int, source: Path) -> bytes:
    """At most `limit` bytes of what `data`, which is from the file `source`, unpacks to."""
    if method == "zstd":
        return _run_zstd(data, limit, source)
    import lzma
    import zlib

    try:
        if method == "xz":
            return lzma.LZMADecompressor(memlimit=_XZ_MEMORY_LIMIT).decompress(data, limit)
        return zlib.decompressobj(wbits=31 if method == "gzip" else 15).decompress(data, limit)
    except (lzma.LZMAError, zlib.error) as error:
        raise DamageError("it cannot be decompressed") from error


def _run_zstd(data: bytes | memoryview, limit: int, source: Path) -> bytes:
    import shutil
    import subprocess
    import tempfile

    if not shutil.which("zstd"):
        raise StapyError(
            "missing-tool",
            f"{source} is compressed with zstd, and there is no program to unpack it",
            hint="install it (on Debian: apt install zstd)",
        )
    with tempfile.TemporaryFile() as packed:
        packed.write(data)
        packed.seek(0)
        with subprocess.Popen(
            ["zstd", "-dc"], stdin=packed, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            assert process.stdout
            unpacked = process.stdout.read(limit)
            process.kill()
            return unpacked
