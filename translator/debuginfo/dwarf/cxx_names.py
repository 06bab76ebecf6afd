"""Finds entries by names that C++ or Rust may have put in namespaces and classes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from stapy.debuginfo.dwarf.entries import Dwarf, Entry
from stapy.debuginfo.dwarf.raw_units import Attribute, Tag, Unit
from stapy.debuginfo.mangling import split_name

ENUMERATOR = 0x28
_SCOPES = frozenset((Tag.NAMESPACE, Tag.STRUCTURE, Tag.CLASS, Tag.UNION, Tag.ENUMERATION))
GO, RUST = 0x16, 0x1C
_SCOPED_LANGUAGES = (0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B, RUST)
_UNITS_KEPT = 16

Path = tuple[str, ...]
"""`("ns", "Class", "member")`"""


def demangle_variable(name: str) -> str:
    """`ns::x` for `_ZN2ns1xE`. Other names, and those with templates, stay as they are."""
    mangled = re.fullmatch(r"_Z(?:N(\w+)E|(L\w+))", name)
    rest, parts = (mangled[1] or mangled[2]) if mangled else "", []
    while length := re.match(r"L?(\d{1,4})", rest):
        end = length.end() + int(length[1])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    named = [part for part in parts if not part.startswith("_GLOBAL__N")]
    return "::".join(named) if named and not rest else name


def path_of(entry: Entry) -> Path:
    """Returns an entry's name after those of its namespaces and classes, less unnamed ones."""
    *_, declaration = entry.origins()
    unit, parts = declaration.unit, [entry.name]
    if _has_scopes(entry.dwarf, unit):
        parents, offset = _parents(unit), declaration.offset
        while (offset := parents.get(offset, unit.root)) != unit.root:
            parts.append(unit.text(offset, Attribute.NAME))
    return tuple(filter(None, reversed(parts)))


def find(dwarf: Dwarf, unit: Unit, tags: Collection[int], name: str) -> list[Entry]:
    """The entries of exactly that name or, if there are none, those that leave scopes unsaid."""
    wanted = split_name(name)
    # Going into every struct is slow, and only these can be there.
    is_nested = len(wanted) > 1 or ENUMERATOR in tags
    named = _by_name(dwarf, unit, frozenset(tags), is_nested).get(wanted[-1], ())
    entries = [(e, path_of(e)) for e in (dwarf.entry(offset, unit) for offset in named)]
    exact = [entry for entry, path in entries if path == wanted]
    return exact or [entry for entry, path in entries if _fits(wanted, iter(path))]


def _fits(wanted: Path, path: Iterator[str]) -> bool:
    return all(part in path for part in wanted)


@lru_cache(_UNITS_KEPT)
def _by_name(
    dwarf: Dwarf, unit: Unit, tags: frozenset[int], is_nested: bool
) -> dict[str | None, list[int]]:
    offsets: dict[str | None, list[int]] = {}
    for found in unit.find(tags, enter=_SCOPES if is_nested else (Tag.NAMESPACE,)):
        offsets.setdefault(dwarf.units.name(unit, found.offset), []).append(found.offset)
    return offsets


@lru_cache(_UNITS_KEPT)
def _parents(unit: Unit) -> dict[int, int]:
    return {found.offset: found.parent for found in unit.find(None, enter=_SCOPES)}


def _has_scopes(dwarf: Dwarf, unit: Unit) -> bool:
    """A unit that dwz made has no language of its own."""
    return language_of(dwarf.entry(unit.root, unit)) in (*_SCOPED_LANGUAGES, None)


def language_of(entry: Entry) -> int | None:
    """The DW_LANG_* code of an entry's unit."""
    language: int | None = entry.dwarf.entry(entry.unit.root, entry.unit).get("language")
    return language
