"""Holds a pack's files until all are built, on disk and without a name."""

from __future__ import annotations

import os
from typing import BinaryIO

from stapy.pack.manifest import PackedArtifact, PackedRunner, SourceFile, sha256


class Spool:
    """A temporary store of contents, by their hash. Equal contents are kept once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[str, int] = {}

    def add(self, content: bytes) -> tuple[int, str]:
        """Stores `content`, and returns its size and its hash, as a manifest lists them."""
        hashed = sha256(content)
        if hashed not in self._offsets:
            self._offsets[hashed] = self._file.tell()
            self._file.write(content)
            self._file.flush()
        return len(content), hashed

    def read(self, file: SourceFile | PackedArtifact | PackedRunner) -> bytes:
        return os.pread(self._file.fileno(), file.size, self._offsets[file.sha256])
