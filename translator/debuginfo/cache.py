"""Keeps what was slow to find in a large file, under that file's build-id."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stapy.elf.file import ElfFile
from stapy.support import store
from stapy.support.code_version import code_version

_SMALLEST_FILE_WORTH_IT = 1 << 20
# Reading more back would take as long as finding them again, and twice the memory.
_MOST_ITEMS_WORTH_IT = 100_000


def remembered(
    file: ElfFile, question: str, find: Callable[[], Any], *, is_slow: bool = False
) -> Any:
    """Returns the result of `find`, from the cache if an earlier run asked the same `question`.

    It is made of built-in types, or is a list of named tuples, which may come back as plain ones.
    Unless it `is_slow` to find, it is kept only for a large file.
    """
    if (file.size < _SMALLEST_FILE_WORTH_IT and not is_slow) or not file.build_id:
        return find()
    # A stripped file and its debug file have one build-id, but not one size.
    made_from = (file.build_id, file.size, question, code_version())
    if found := store.DEBUGINFO.recall(made_from):
        return found[0]
    answer = find()
    if not isinstance(answer, list):
        store.DEBUGINFO.keep(made_from, answer)
    elif len(answer) <= _MOST_ITEMS_WORTH_IT:
        rows = [tuple(each) if isinstance(each, tuple) else each for each in answer]
        store.DEBUGINFO.keep(made_from, rows)
    return answer
