"""What is asked of a program about its functions, and what it answers."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple


class FunctionPattern(NamedTuple):
    """The functions that a probe point asks for, by name, source file and lines."""

    name: str
    """A glob."""
    file: str = ""
    """A glob for the end of the source file's path."""
    lines: tuple[range, ...] = ()
    """If there are any, the function must include one of these lines."""
    is_relative: bool = False
    """Whether the lines count from that of the function's head."""
    wants_all_inlined: bool = True
    """If not, one inlined copy may stand for a function's others. Finding them all takes most of
    the time in C++."""

    @property
    def literal(self) -> str:
        """The longest text that every matching name has in it."""
        return max(re.split(r"[*?]|\[.*\]", self.name), key=len)

    def lines_of(self, function: FunctionInstance) -> list[range]:
        base = function.line if self.is_relative else 0
        return [range(base + part.start, base + part.stop) for part in self.lines]

    def matches_name(self, name: str) -> bool:
        return fnmatchcase(name, self.name) if is_glob(self.name) else name == self.name

    def matches_file(self, path: str) -> bool:
        return not self.file or fnmatchcase(path, self.file) or fnmatchcase(path, f"*/{self.file}")


class FunctionInstance(NamedTuple):
    """A function's own code, a clone or an inlined copy. Each call enters exactly one instance."""

    name: str
    address: int
    """The link-time address of its first instruction."""
    body_address: int
    """Where its parameters are in place: later than `address` in unoptimised code."""
    is_inlined: bool = False
    symbol: str = ""
    """With a suffix, such as `.isra.0`, if the compiler made this copy to suit some callers."""
    is_indirect: bool = False
    size: int = 0
    """The bytes of code that its symbol covers."""
    file: str = ""
    line: int = 0
    entry: int | None = None
    """The offset of its DWARF entry."""
    frame_entry: int | None = None
    """The offset of the entry of the function whose stack frame it runs in."""
    is_external: bool = False
    view: int | None = None
    """The location view at `body_address`, for a statement, a label or a repeated entry."""
    merged_name: str = ""
    """If it stands for several identical functions, all their names: `one|two`."""

    @property
    def full_name(self) -> str:
        return self.merged_name or self.name

    @property
    def is_clone(self) -> bool:
        """Whether it may ignore the calling convention."""
        suffixes = self.symbol.split(".")[1:]
        return self.is_inlined or not {"isra", "constprop", "part"}.isdisjoint(suffixes)


def is_glob(text: str) -> bool:
    """Whether `text` has any of the wildcards `*`, `?` and `[`."""
    return any(character in text for character in "*?[")


def source_path(working_directory: str, directory: str, name: str) -> str:
    """Joins and normalizes the parts of a source file's path from a line table.

    A reproducible build makes `working_directory` relative. Then it is no part of other
    directories.
    """
    base = working_directory if working_directory.startswith("/") else ""
    return posixpath.normpath(posixpath.join(base, directory or working_directory, name))
