"""Joins the units that -gsplit-dwarf leaves in .dwo files, or in a .dwp, to their program's DWARF.

Each split unit is appended as it is, so its references hold. What its skeleton says, and where its
tables now are, become constants in the abbreviation of its root, which take no room in the unit.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

from stapy.debuginfo.dwarf.entries import Dwarf, Entry
from stapy.debuginfo.dwarf.raw_units import Attribute, Units, uleb128, unit_length
from stapy.diagnostics import Diagnostic, Reporter
from stapy.elf.file import ElfFile
from stapy.support.damage import reading

_SKELETON, _SPLIT_UNIT = 4, 5
_IMPLICIT_CONST = 0x21
_HIGH_PC = 0x12
_HEADER_SIZE, _ROOT_AT = 12, 20
# By their numbers in the index of a .dwp.
_SECTIONS = {1: "info", 3: "abbrev", 5: "loclists", 6: "str_offsets", 8: "rnglists"}
# Each with the size of its header.
_BASES = {
    "str_offsets": (Attribute.STR_OFFSETS_BASE, 8),
    "loclists": (Attribute.LOCLISTS_BASE, 12),
    "rnglists": (Attribute.RNGLISTS_BASE, 12),
}
_INHERITED = {
    "stmt_list": Attribute.STMT_LIST,
    "addr_base": Attribute.ADDR_BASE,
    "low_pc": Attribute.LOW_PC,
    "high_pc": _HIGH_PC,
    "ranges": Attribute.RANGES,
}
# Code 1 is a compile unit with no children and no attributes.
_EMPTY_UNIT = b"\x01\x11\x00\x00\x00\x00"

_Contribution = dict[str, bytes]
"""A unit's part of each section, by the section's short name."""


@reading("its split debug information")
def join_split_units(file: ElfFile, program: Path, roots: list[Path], reporter: Reporter) -> None:
    """From now on `file` reads as if it had been built without -gsplit-dwarf."""
    dwarf = Dwarf(Units(file))
    units = map(dwarf.units.at, dwarf.units.offsets)
    roots_of_units = (dwarf.entry(unit.root, unit) for unit in units)
    skeletons = [x for x in roots_of_units if x.get("dwo_name") or x.get("GNU_dwo_name")]
    if not skeletons:
        return
    joiner, missing = _Joiner(file), []
    for path in (Path(f"{program}.dwp"), Path(f"{file.path}.dwp")):
        joiner.read(path)
    for skeleton in skeletons:
        name = (skeleton.get("dwo_name") or skeleton.get("GNU_dwo_name")).decode(errors="replace")
        directory = skeleton.unit.text(skeleton.unit.root, Attribute.COMP_DIR) or ""
        built_at = Path(directory, name)
        places = [*(root / str(built_at).lstrip("/") for root in roots), program.parent / name]
        if not joiner.join(skeleton, [*places, program.parent / Path(name).name]):
            missing.append(built_at)
    joiner.finish()
    if missing:
        more = f" and {len(missing) - 1} more" * (len(missing) > 1)
        is_old = any(each.unit.version < 5 for each in skeletons)
        fault = "is split DWARF 4, which stapy cannot read" if is_old else "is not to be found"
        message = f"the debug information of {program} in {missing[0]}{more} {fault}"
        hint = (
            "build it with -gdwarf-5"
            if is_old
            else f"put the same build's .dwo files, or {program.name}.dwp, beside it"
        )
        reporter.warn(Diagnostic("missing-split-dwarf", message, hint=hint))


class _Joiner:
    def __init__(self, file: ElfFile) -> None:
        self._file = file
        names = (*_SECTIONS.values(), "str")
        self._sections = {name: bytearray(file.contents(f".debug_{name}")) for name in names}
        self._empty_unit_at = self._append("abbrev", _EMPTY_UNIT)
        self._found: dict[bytes, tuple[_Contribution, int]] = {}
        """By each unit's ID, with where its strings now start."""

    def read(self, path: Path) -> None:
        if not path.is_file():
            return
        split = ElfFile(path)
        with split.decoding():
            strings_at = self._append("str", bytes(split.contents(".debug_str.dwo")))
            for part in _contributions(split):
                for at in _unit_offsets(part["info"]):
                    if part["info"][at + 4 : at + 7] == bytes([5, 0, _SPLIT_UNIT]):
                        self._found[part["info"][at + _HEADER_SIZE :][:8]] = part, strings_at

    def join(self, skeleton: Entry, places: list[Path]) -> bool:
        info, at = self._sections["info"], skeleton.unit.offset
        identity = bytes(info[at + _HEADER_SIZE : at + _ROOT_AT])
        if skeleton.unit.version < 5 or info[at + 6] != _SKELETON:
            return False
        for place in places:
            if identity not in self._found:
                self.read(place)
        if identity not in self._found:
            return False
        inherited = {int(code): skeleton.get(name) for name, code in _INHERITED.items()}
        self._add(*self._found[identity], {k: v for k, v in inherited.items() if v is not None})
        struct.pack_into("<I", info, at + 8, self._empty_unit_at)
        info[at + _ROOT_AT] = 1
        return True

    def finish(self) -> None:
        for name, data in self._sections.items():
            self._file.replace_contents(f".debug_{name}", bytes(data))
        self._file.replace_contents(".debug_aranges", b"")

    def _add(self, part: _Contribution, strings_at: int, constants: dict[int, int]) -> None:
        offsets = part["str_offsets"]
        moved = (each + strings_at for (each,) in struct.iter_unpack("<I", offsets[8:]))
        part = part | {
            "str_offsets": offsets[:8] + struct.pack(f"<{len(offsets[8:]) // 4}I", *moved)
        }
        for name, (attribute, header_size) in _BASES.items():
            constants[attribute] = self._append(name, part[name]) + header_size
        abbreviations_at = self._append("abbrev", _with_constants(part["abbrev"], constants))
        info = bytearray(part["info"])
        for at in _unit_offsets(part["info"]):
            struct.pack_into("<I", info, at + 8, abbreviations_at)
        self._append("info", bytes(info))

    def _append(self, name: str, data: bytes) -> int:
        self._sections[name] += data
        return len(self._sections[name]) - len(data)


def _contributions(split: ElfFile) -> Iterator[_Contribution]:
    whole = {name: split.contents(f".debug_{name}.dwo") for name in _SECTIONS.values()}
    index = split.contents(".debug_cu_index")
    if not index:
        # With type units, gcc makes several sections of one name.
        parts = (
            x for x in split.sections if x.name == ".debug_info.dwo" and x != split.section(x.name)
        )
        info = b"".join([*map(split.stored_bytes, parts), whole["info"]])
        yield {name: bytes(data) for name, data in whole.items()} | {"info": info}
        return
    columns, rows, slots = struct.unpack_from("<III", index, 4)
    table = struct.unpack_from(f"<{columns * (1 + 2 * rows)}I", index, 16 + 12 * slots)
    for row in range(1, rows + 1):
        part = dict.fromkeys(whole, b"")
        for column, section in enumerate(table[:columns]):
            start, size = table[columns * row + column], table[columns * (rows + row) + column]
            if name := _SECTIONS.get(section):
                part[name] = bytes(whole[name][start : start + size])
        yield part


def _unit_offsets(info: bytes) -> Iterator[int]:
    at = 0
    while at < len(info):
        yield at
        at = unit_length(info, at)[1]


def _with_constants(table: bytes, constants: dict[int, int]) -> bytes:
    """Adds attributes to the abbreviations of the roots of units."""
    result, at = bytearray(), 0
    added = b"".join(
        _leb128(attribute) + bytes([_IMPLICIT_CONST]) + _leb128(value)
        for attribute, value in constants.items()
    )
    while table[at]:
        start = at
        tag, at = uleb128(table, uleb128(table, at)[1])
        at += 1
        result += table[start:at] + added * (tag in (0x11, 0x41))
        start, name = at, 1
        while name:
            name, at = uleb128(table, at)
            form, at = uleb128(table, at)
            at = uleb128(table, at)[1] if form == _IMPLICIT_CONST else at
        result += table[start:at]
    return bytes(result + b"\0")


def _leb128(number: int) -> bytes:
    """Of one that is not negative, in a form that reads the same whether it is signed or not."""
    return (
        bytes([number]) if number < 0x40 else bytes([number & 0x7F | 0x80]) + _leb128(number >> 7)
    )
