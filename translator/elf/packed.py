"""Compressed sections. A large one is unpacked once, into the cache, and mapped from there."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from stapy.diagnostics import StapyError
from stapy.support import store
from stapy.support.compression import Method, unpacked_pieces
from stapy.support.damage import DamageError

_METHODS: dict[int, Method] = {1: "zlib", 2: "zstd"}
_LARGEST = 2 << 30


class PackedSection(NamedTuple):
    """A section's compressed stream, and the size that it claims to unpack to."""

    name: str
    method: Method
    stream: memoryview
    size: int

    @classmethod
    def parse(cls, path: Path, name: str, stored: memoryview, word_size: int) -> PackedSection:
        if name.startswith(".zdebug_"):
            header = struct.Struct(">4xQ")
            method, size = 1, header.unpack_from(stored)[0]
        else:
            header = struct.Struct("<II4x" if word_size == 4 else "<I4xQ8x")
            method, size = header.unpack_from(stored)
        if method not in _METHODS:
            raise StapyError(
                "unsupported-debuginfo",
                f"the section {name} of {path} is compressed in an unknown way",
                hint="unpack it with objcopy --decompress-debug-sections",
            )
        if size > _LARGEST:
            raise DamageError(f"{name} claims to unpack to more than 2 GB")
        return cls(name, _METHODS[method], stored[header.size :], size)

    def pieces(self) -> Iterator[bytes]:
        done = 0
        for piece in unpacked_pieces(self.method, self.stream, self.size + 1):
            done += len(piece)
            yield piece
        if done != self.size:
            raise DamageError(f"{self.name} does not unpack to its stated size")

    def cached(self, file_id: str, on_piece: Callable[[int], None]) -> tuple[Path, mmap.mmap]:
        """The file with its contents. `on_piece` is told how many are unpacked. Raises OSError."""
        name = file_id + self.name
        path = store.SECTIONS.find(name)
        if path is None or path.stat().st_size != self.size:
            with store.SECTIONS.writing(name) as temporary, temporary.open("wb") as output:
                for piece in self.pieces():
                    output.write(piece)
                    on_piece(output.tell())
            path = store.SECTIONS.path(name)
        with path.open("rb") as file:
            return path, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@contextmanager
def unpacking_meanwhile(sections: Iterable[PackedSection], file_id: str) -> Iterator[None]:
    """Has another thread put sections in the cache. Whoever reads one next reports its errors."""

    def unpack(listed: list[PackedSection]) -> None:
        for each in listed:
            with suppress(OSError, DamageError):
                each.cached(file_id, lambda _: None)

    (helper := Thread(target=unpack, args=[[x for x in sections if x.size]])).start()
    try:
        yield
    finally:
        helper.join()
