"""Keeps what was slow to find in a large file, under that file's build-id."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from collections.abc import Callable
from typing import Any

from stapy.code_version import code_version
from stapy.elf.file import ElfFile, encode
from stapy.paths import cache_directory

_SMALLEST_FILE_WORTH_IT = 1 << 20
# Reading more back would take as long as finding them again, and twice the memory.
_MOST_ITEMS_WORTH_IT = 100_000


def remembered(file: ElfFile, question: str, find: Callable[[], Any]) -> Any:
    """The result of `find`, from an earlier run if possible. Tuples may come back as lists."""
    if file.size < _SMALLEST_FILE_WORTH_IT or not file.build_id:
        return find()
    # A stripped file and its debug file have one build-id, but not one size.
    directory = cache_directory() / "debuginfo" / f"{file.build_id[:32].hex()}-{file.size}"
    version = code_version()
    path = directory / f"{zlib.crc32(encode(question), version):08x}.json"
    key = [question, version]
    with contextlib.suppress(OSError, ValueError, TypeError):
        stored_key, answer = json.loads(path.read_bytes())
        if stored_key == key:
            return answer
    answer = find()
    if isinstance(answer, list) and len(answer) > _MOST_ITEMS_WORTH_IT:
        return answer
    # A cache that cannot be written only costs time.
    with contextlib.suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps([key, answer], separators=(",", ":")))
        draft.replace(path)
    return answer
