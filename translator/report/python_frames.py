"""Puts a sample's Python frames in the place of the interpreter's own."""

from __future__ import annotations

import posixpath
from typing import TYPE_CHECKING

from stapy.report.names import printable

if TYPE_CHECKING:
    from stapy.report.samples import Frame

_INTERPRETER = "_PyEval_EvalFrameDefault"


class PythonFrames:
    """Innermost first, in one group for each call of the interpreter."""

    def __init__(self) -> None:
        self._groups: list[list[Frame]] = [[]]

    def read(self, text: bytes) -> None:
        """Takes what follows the time in a `py` line. If nothing does, the rest is missing."""
        if not text:
            self._groups[-1].append(("[python frames cut]", "lost"))
            return
        is_entry, name, path = text.split(b" ", 2)
        self._groups[-1].append(
            (printable(b"%b (%b)" % (name, posixpath.basename(path))), "python")
        )
        self._groups += [[]] * (is_entry != b"0")

    def among(self, native: list[Frame]) -> list[Frame]:
        """If the calls of the interpreter cannot be matched up, all go to the outermost."""
        groups = [group for group in self._groups if group]
        if not groups:
            return native
        places = [at for at, (name, _) in enumerate(native) if name == _INTERPRETER]
        # The innermost call may not have taken up its frame yet.
        if len(places) - len(groups) not in (0, 1):
            groups = [[frame for group in groups for frame in group]]
        if not places:
            return [*native[:-1], *groups[0], *native[-1:]]
        merged = list(native)
        for at, group in zip(places[::-1], groups[::-1], strict=False):
            merged[at : at + 1] = group
        return merged
