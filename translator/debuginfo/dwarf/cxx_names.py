"""Finds entries by names that C++ or Rust may have put in namespaces and classes."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import lru_cache
from operator import itemgetter

from stapy.debuginfo.cache import remembered
from stapy.debuginfo.dwarf.entries import Dwarf, Entry
from stapy.debuginfo.dwarf.raw_units import Attribute, Found, Tag, Unit
from stapy.debuginfo.dwarf.search import Search
from stapy.debuginfo.mangling import split_name

ENUMERATOR = 0x28
_SCOPES = frozenset((Tag.NAMESPACE, Tag.STRUCTURE, Tag.CLASS, Tag.UNION, Tag.ENUMERATION))
GO, RUST = 0x16, 0x1C
_SCOPED_LANGUAGES = (0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B, RUST)
_UNITS_KEPT, _SCOPES_KEPT = 16, 64
_LARGE_UNIT = 1 << 18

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
        parts += (unit.text(each, Attribute.NAME) for each in _scopes_around(declaration)[::-1])
    return tuple(filter(None, reversed(parts)))


def find(
    dwarf: Dwarf, unit: Unit, tags: Collection[int], name: str, named: list[int] | None = None
) -> list[Entry]:
    """The entries of exactly that name or, if there are none, those that leave scopes unsaid.

    `named` are all the unit's entries with the last part of the name, if those are known.
    """
    wanted = split_name(name)

    def search() -> list[int]:
        if named is None:
            offsets = _by_name(dwarf, unit, frozenset(tags), _is_nested(tags, name)).get(wanted[-1])
        else:
            offsets = [each for each in named if unit.shape_at(each)[0].tag in tags]
        paths = {offset: path_of(dwarf.entry(offset, unit)) for offset in offsets or ()}
        exact = [offset for offset, path in paths.items() if path == wanted]
        return exact or [offset for offset, path in paths.items() if _fits(wanted, iter(path))]

    question = f"{name} of {sorted(map(int, tags))} in {unit.offset}"
    is_slow = named is None and unit.end - unit.offset > _LARGE_UNIT
    offsets = remembered(dwarf.file, question, search) if is_slow else search()
    return [dwarf.entry(offset, unit) for offset in offsets]


def find_everywhere(
    dwarf: Dwarf, search: Search, tags: Collection[int], name: str
) -> Iterator[list[Entry]]:
    """As `find`, for each unit that may define it. They are searched as they are asked for."""
    for unit, named in search.units_defining(split_name(name)[-1], _is_nested(tags, name)):
        yield find(dwarf, unit, tags, name, named)


def _is_nested(tags: Collection[int], name: str) -> bool:
    """Going into every struct is slow, and only these can be there."""
    return len(split_name(name)) > 1 or ENUMERATOR in tags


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


def _scopes_around(entry: Entry) -> list[int]:
    """From the outermost on. There are none for what is local to a function."""
    scopes = [entry.unit.root]
    while True:
        children = _children(entry.unit, scopes[-1])
        index = bisect_right(children, entry.offset, key=itemgetter(0))
        if index and children[index - 1].offset == entry.offset:
            return scopes[1:]
        shape = children[index - 1].shape if index else None
        if not shape or shape.tag not in _SCOPES or shape.is_declaration:
            return []
        scopes.append(children[index - 1].offset)


@lru_cache(_SCOPES_KEPT)
def _children(unit: Unit, parent: int) -> list[Found]:
    return unit.find(None, under=parent)


def _has_scopes(dwarf: Dwarf, unit: Unit) -> bool:
    """A unit that dwz made has no language of its own."""
    return language_of(dwarf.entry(unit.root, unit)) in (*_SCOPED_LANGUAGES, None)


def language_of(entry: Entry) -> int | None:
    """The DW_LANG_* code of an entry's unit."""
    language: int | None = entry.dwarf.entry(entry.unit.root, entry.unit).get("language")
    return language
