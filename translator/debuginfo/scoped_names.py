"""Matches functions by their names in C++ or Rust, with scopes, templates and parameters."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from stapy.debuginfo.mangling import demangled, is_mangled, split_name, without_arguments
from stapy.debuginfo.model.functions import FunctionInstance

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

_SIGNATURE = re.compile(r"(.*?(?<!operator)(?<![.:]))(\(.*\)(?: ?(?:const|volatile|&&?))*)")


class ScopedName(NamedTuple):
    """`ns::Class::method(int)`. Each part of the path is a glob."""

    path: tuple[str, ...]
    parameters: str = ""
    """With their brackets and any qualifiers, but without spaces. Empty for every overload."""

    @classmethod
    def parse(cls, text: str) -> ScopedName:
        parts = _SIGNATURE.fullmatch(text)
        return cls(split_name(parts[1]), _squeezed(parts[2])) if parts else cls(split_name(text))

    @property
    def is_plain(self) -> bool:
        return len(self.path) == 1 and not self.parameters

    def fits(self, path: Sequence[str]) -> bool:
        """The outer scopes may be left unsaid, and so may a template's arguments."""
        return len(path) >= len(self.path) and all(
            fnmatchcase(
                _squeezed(part if "<" in glob else without_arguments(part)), _squeezed(glob)
            )
            or part == glob
            for glob, part in zip(self.path[::-1], path[::-1], strict=False)
        )

    def takes(self, signature: str) -> bool:
        """A method that is const need not be said to be."""
        squeezed = _squeezed(signature)
        return not self.parameters or any(
            each.endswith(self.parameters) for each in (squeezed, squeezed.removesuffix("const"))
        )


def in_scope(
    program: Binary, wanted: ScopedName, copies: list[FunctionInstance]
) -> list[FunctionInstance]:
    """Those of the functions with the right last name that are also in the right scopes.

    If some have no further scope around them, those are meant, as they would be in the source.
    """
    symbols = {copy: _linkage_name(program, copy) for copy in copies}
    names = demangled(symbols.values())
    signatures = demangled(symbols.values(), with_parameters=True) if wanted.parameters else {}
    lengths = {}
    for copy, symbol in symbols.items():
        path = split_name(names[symbol].partition(" [")[0]) if symbol in names else ()
        if not wanted.fits(path) and copy.entry and (not path or path[0].startswith("<")):
            path = _described_path(program, copy.entry)
        if wanted.fits(path) and wanted.takes(signatures.get(symbol, "")):
            lengths[copy] = len(path)
    exact = [copy for copy, length in lengths.items() if length == len(wanted.path)]
    return exact if exact and "*" not in "".join(wanted.path) else list(lengths)


def with_readable_names(copies: Iterable[FunctionInstance]) -> list[FunctionInstance]:
    """A function that only its symbol describes goes by that symbol, demangled."""
    listed = list(copies)
    names = demangled(part for copy in listed for part in copy.full_name.split("|"))
    if not names:
        return listed
    return [
        copy._replace(
            name=names.get(copy.name, copy.name),
            merged_name="|".join(
                dict.fromkeys(names.get(x, x) for x in copy.merged_name.split("|"))
            ),
        )
        for copy in listed
    ]


def _linkage_name(program: Binary, copy: FunctionInstance) -> str:
    if is_mangled(copy.name):
        return copy.name
    if copy.entry and (copy.is_inlined or not copy.symbol or copy.merged_name):
        name = program.dwarf.entry(copy.entry).holder_of("linkage_name").get("linkage_name", b"")
        return str(name.decode(errors="surrogateescape"))
    return copy.symbol.partition("@")[0]


def _described_path(program: Binary, entry: int) -> tuple[str, ...]:
    from stapy.debuginfo.dwarf.cxx_names import path_of

    return path_of(program.dwarf.entry(entry))


def _squeezed(text: str) -> str:
    return text.replace(" ", "")
