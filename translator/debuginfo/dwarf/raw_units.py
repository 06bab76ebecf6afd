"""Finds its way through .debug_info without decoding it.

A kernel has twenty million entries. This module steps over them, reading only tags, names and
references, and so tells `entries.py` which few are worth decoding. Entries are known by their
offsets in the section.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from collections.abc import Container, Iterator
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from stapy.elf.file import ElfFile, Searchable, encode, string_at
from stapy.support.damage import DamageError, UnsupportedError, reading


class Tag(IntEnum):
    """The DW_TAG_* codes that stapy searches for."""

    CLASS = 0x02
    ENUMERATION = 0x04
    FORMAL_PARAMETER = 0x05
    LABEL = 0x0A
    LEXICAL_BLOCK = 0x0B
    STRUCTURE = 0x13
    TYPEDEF = 0x16
    UNION = 0x17
    INLINED_SUBROUTINE = 0x1D
    BASE_TYPE = 0x24
    SUBPROGRAM = 0x2E
    VARIABLE = 0x34
    NAMESPACE = 0x39
    CALL_SITE = 0x48
    GNU_CALL_SITE = 0x4109


class Attribute(IntEnum):
    """The DW_AT_* codes that are read without decoding a whole entry."""

    SIBLING = 0x01
    LOCATION = 0x02
    NAME = 0x03
    STMT_LIST = 0x10
    LOW_PC = 0x11
    COMP_DIR = 0x1B
    INLINE = 0x20
    PRODUCER = 0x25
    ABSTRACT_ORIGIN = 0x31
    DECL_FILE = 0x3A
    DECLARATION = 0x3C
    SPECIFICATION = 0x47
    RANGES = 0x55
    LINKAGE_NAME = 0x6E
    STR_OFFSETS_BASE = 0x72
    ADDR_BASE = 0x73
    RNGLISTS_BASE = 0x74
    LOCLISTS_BASE = 0x8C
    GNU_ADDR_BASE = 0x2133


_BLOCK2, _BLOCK4, _STRING, _BLOCK, _BLOCK1, _STRP = 0x03, 0x04, 0x08, 0x09, 0x0A, 0x0E
_ADDR, _REF_ADDR, _REF4, _INDIRECT, _EXPRLOC = 0x01, 0x10, 0x13, 0x16, 0x18
_LINE_STRP, _IMPLICIT_CONST = 0x1F, 0x21
_SDATA, _DATA16, _FLAG_PRESENT, _LOCLISTX, _RNGLISTX = 0x0D, 0x1E, 0x19, 0x22, 0x23
_FIRST_VENDOR_FORM, _LLVM_ADDRX_OFFSET = 0x1F00, 0x2001
_STRX_FORMS = (0x1A, 0x25, 0x26, 0x27, 0x28)
_TEXT_FORMS = (_STRING, _STRP, _LINE_STRP, *_STRX_FORMS)
_ADDRX_FORMS = (0x1B, 0x29, 0x2A, 0x2B, 0x2C, 0x1F01)
ADDRESS_FORMS = (_ADDR, _LLVM_ADDRX_OFFSET, *_ADDRX_FORMS)
_LIST_FORMS = (0x06, 0x07, 0x17, 0x22)
_LEB128_FORMS = (0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02)
_OFFSET_FORMS = (_STRP, _REF_ADDR, 0x17, 0x1D, _LINE_STRP, 0x1F20, 0x1F21)
_BLOCK_LENGTH_SIZES = {_BLOCK1: 1, _BLOCK2: 2, _BLOCK4: 4}
_FORMS_BY_SIZE = {
    0: (0x19, _IMPLICIT_CONST),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, _REF4, 0x1C, 0x28, 0x2C),
    8: (0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
}
_LEB128 = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# A code; then a tag, a children flag, and pairs of attribute and form that end with two zeros.
_DECLARATION = rb"(?s)(?!\x00)(%b)(%b.(?:(?!\x00)%b(?:\x21%b|%b))*)\x00\x00" % ((_LEB128,) * 5)

_TYPE_UNITS, _UNITS_WITH_ID = (2, 6), (4, 5)

MAX_ORIGIN_CHAIN = 16
_UNITS_KEPT = 64


def uleb128(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """Returns the unsigned LEB128 number at `at`, and the offset after it."""
    number = 0
    try:
        for shift in range(0, 133, 7):
            byte = data[at]
            at += 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number, at
    except IndexError:
        pass
    raise DamageError("a number in its debug information does not end")


def sleb128(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """Returns the signed LEB128 number at `at`, and the offset after it."""
    number, end = uleb128(data, at)
    return number - ((data[end - 1] & 0x40) << 7 * (end - at) - 6), end


def unit_length(data: bytes | memoryview, at: int) -> tuple[int, int, int]:
    """For the unit or table at `at`: where its contents start and end, and its size of offset."""
    start, offset_size = at + 4, 4
    length = int.from_bytes(data[at:start], "little")
    if length == 0xFFFFFFFF:
        length = int.from_bytes(data[start : at + 12], "little")
        start, offset_size = at + 12, 8
    if at < 0 or start + length > len(data):
        raise DamageError("part of its debug information is longer than the section that holds it")
    return start, start + length, offset_size


class Encoding:
    """How many bytes each form of attribute takes in a unit."""

    def __init__(self, version: int, address_size: int, offset_size: int) -> None:
        self.sizes = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
        self.sizes |= dict.fromkeys(_OFFSET_FORMS, offset_size)
        self.sizes[_ADDR] = address_size
        if version == 2:
            self.sizes[_REF_ADDR] = address_size

    def skip(self, form: int, data: bytes, at: int) -> int:
        """Returns the offset after the value of that form at `at`."""
        if form in self.sizes:
            return at + self.sizes[form]
        if form in _LEB128_FORMS:
            return uleb128(data, at)[1]
        if form == _STRING:
            return data.find(0, at) + 1 or len(data) + 1
        if form in (_BLOCK, _EXPRLOC):
            return sum(uleb128(data, at))
        if form in _BLOCK_LENGTH_SIZES:
            start = at + _BLOCK_LENGTH_SIZES[form]
            return start + int.from_bytes(data[at:start], "little")
        if form == _LLVM_ADDRX_OFFSET:
            return uleb128(data, at)[1] + 4
        if form == _INDIRECT:
            form, at = uleb128(data, at)
            if form != _INDIRECT:
                return self.skip(form, data, at)
        if form >= _FIRST_VENDOR_FORM:
            raise UnsupportedError(f"the DWARF form {form:#x}")
        raise DamageError(f"its debug information has the unknown form {form:#x}")

    def number(self, form: int, data: bytes, at: int) -> int:
        if form in self.sizes:
            return int.from_bytes(data[at : at + self.sizes[form]], "little")
        return uleb128(data, at)[0]


encoding_for = cache(Encoding)


class Abbreviation(NamedTuple):
    """The shape of an entry."""

    tag: int
    has_children: bool
    size: int | None
    """The bytes of all its attributes together, if that is the same for every entry."""
    sibling_at: int | None
    """Where among them the offset of the next sibling is, on the same condition."""
    is_declaration: bool
    forms: dict[int, int]
    constants: dict[int, int]
    """The values of those attributes that are the same for every entry."""
    places: dict[int, int]
    """Where each attribute is, for those that follow only forms of a fixed size."""


@lru_cache(maxsize=1 << 15)
def _abbreviation(text: bytes, encoding: Encoding) -> Abbreviation:
    tag, at = uleb128(text, 0)
    has_children, at = bool(text[at]), at + 1
    forms: dict[int, int] = {}
    constants, places = {}, {}
    size: int | None = 0
    sibling_at = None
    while at < len(text):
        attribute, at = uleb128(text, at)
        form, at = uleb128(text, at)
        if attribute in forms:
            # gcc 14 names some base types twice. The second keeps its room, under no real number.
            attribute = -at
        if form == _IMPLICIT_CONST:
            constants[attribute], at = sleb128(text, at)
        forms[attribute] = form
        if size is not None:
            places[attribute] = size
        if attribute == Attribute.SIBLING and form == _REF4:
            sibling_at = size
        size = size + encoding.sizes[form] if size is not None and form in encoding.sizes else None
    is_declaration = Attribute.DECLARATION in forms
    return Abbreviation(
        tag, has_children, size, sibling_at, is_declaration, forms, constants, places
    )


class Found(NamedTuple):
    """An entry that `Unit.find` has found: its offset, its abbreviation and its parent's offset."""

    offset: int
    shape: Abbreviation
    parent: int


class Unit:
    """One compilation unit."""

    @reading("the header of a unit of its debug information")
    def __init__(self, units: Units, offset: int) -> None:
        self._units = units
        self.offset = offset
        start, self.end, self.offset_size = unit_length(units.info, offset)
        self._data = bytes(units.info[offset : self.end])
        word = "I" if self.offset_size == 4 else "Q"
        self.version: int = struct.unpack_from("<H", units.info, start)[0]
        if self.version == 6:
            raise UnsupportedError("DWARF of version 6")
        if not 2 <= self.version <= 5:
            raise DamageError(f"it claims to have DWARF version {self.version}")
        header = struct.Struct(f"<2xBB{word}" if self.version == 5 else f"<2x{word}B")
        if self.version == 5:
            kind, self.address_size, self.abbreviations_at = header.unpack_from(units.info, start)
        else:
            self.abbreviations_at, self.address_size = header.unpack_from(units.info, start)
            kind = _TYPE_UNITS[0] if offset >= units.old_types_start else 1
        self.signature: tuple[int, int] | None = None
        """For a type unit: what others know its type by, and the offset of that type's entry."""
        if kind in _TYPE_UNITS:
            known_by, type_at = struct.unpack_from(f"<Q{word}", units.info, start + header.size)
            self.signature = known_by, offset + type_at
            start += 8 + self.offset_size
        elif kind in _UNITS_WITH_ID:
            start += 8
        if self.address_size not in (4, 8):
            raise DamageError(f"it claims to have addresses of {self.address_size} bytes")
        self.root = start + header.size
        self._encoding = encoding_for(self.version, self.address_size, self.offset_size)

    @cached_property
    def abbreviations(self) -> dict[int, Abbreviation]:
        table, at = {}, self.abbreviations_at
        match_at, section = re.compile(_DECLARATION).match, self._units.abbreviations
        while at < len(section) and (declaration := match_at(section, at)):
            code, text = declaration.groups()
            number = code[0] if len(code) == 1 else uleb128(code, 0)[0]
            table[number] = _abbreviation(text, self._encoding)
            at = declaration.end()
        return table

    @cached_property
    def has_location_lists(self) -> bool:
        shapes = self.abbreviations.values()
        return any(shape.forms.get(Attribute.LOCATION) in _LIST_FORMS for shape in shapes)

    @reading("an entry of its debug information")
    def find(
        self, wanted: Container[int] | None, enter: Container[int] = (), under: int | None = None
    ) -> list[Found]:
        """The entries with a `wanted` tag (None: any) among the children of the root or `under`.

        The search goes on into those definitions whose tags are in `enter`.
        """
        data, shapes, base = self._data, self.abbreviations, self.offset
        parent = self.root if under is None else under
        shape, at = self.shape_at(parent)
        if not shape.has_children:
            return []
        at = self._skip(shape, at)
        read_offset = struct.Struct("<I").unpack_from
        found, parents, end = [], [parent], len(data)
        depth_passed_over = 0
        # The hottest loop of the translator, hence the code written out in place.
        while at < end:
            start, code = at, data[at]
            at += 1
            if code > 0x7F:
                code, at = uleb128(data, start)
            elif not code:
                if depth_passed_over:
                    depth_passed_over -= 1
                    continue
                parents.pop()
                if not parents:
                    break
                continue
            shape = shapes[code]
            tag, has_children, size, sibling_at, is_declaration, _, _, _ = shape
            if not depth_passed_over and (wanted is None or tag in wanted):
                found.append(Found(base + start, shape, parents[-1]))
            if has_children:
                if not depth_passed_over and tag in enter and not is_declaration:
                    parents.append(base + start)
                elif sibling_at is None:
                    depth_passed_over += 1
                else:
                    (at,) = read_offset(data, at + sibling_at)
                    if not start < at <= end:
                        raise DamageError("the entries of its debug information are out of order")
                    continue
            at = self._skip(shape, at) if size is None else at + size
        return found

    def attributes(self, entry: int) -> tuple[Abbreviation, dict[int, tuple[int, int]]]:
        """An entry's shape, and the form and the place of each of its attributes."""
        shape, at = self.shape_at(entry)
        places = {}
        for attribute, form in shape.forms.items():
            if form == _INDIRECT:
                form, at = uleb128(self._data, at)
            places[attribute] = form, at
            at = self._encoding.skip(form, self._data, at)
        if at > len(self._data):
            raise DamageError("an entry of its debug information overruns its unit")
        return shape, places

    def value(self, form: int, at: int) -> int | bytes:
        """Decodes an attribute's value. An index becomes the address or offset it stands for."""
        data, encoding = self._data, self._encoding
        if form in (_BLOCK, _EXPRLOC):
            size, at = uleb128(data, at)
            return data[at : at + size]
        if form in _BLOCK_LENGTH_SIZES or form == _DATA16:
            return data[at + _BLOCK_LENGTH_SIZES.get(form, 0) : encoding.skip(form, data, at)]
        if form in _TEXT_FORMS:
            return encode(self.decode_text(form, data, at, encoding))
        if form == _SDATA:
            return sleb128(data, at)[0]
        if form == _LLVM_ADDRX_OFFSET:
            index, at = uleb128(data, at)
            return self.address(index) + int.from_bytes(data[at : at + 4], "little")
        number = 1 if form == _FLAG_PRESENT else encoding.number(form, data, at)
        if form == _LOCLISTX:
            return self._list_offset(".debug_loclists", Attribute.LOCLISTS_BASE, number)
        if form == _RNGLISTX:
            return self._list_offset(".debug_rnglists", Attribute.RNGLISTS_BASE, number)
        return self.address(number) if form in _ADDRX_FORMS else number

    def address(self, index: int) -> int:
        """Returns the address at `index` in the unit's part of .debug_addr."""
        return self._item(".debug_addr", self._address_base, index, self.address_size)

    def section(self, name: str) -> memoryview:
        return self._units.file.contents(name)

    def number(self, entry: int, attribute: Attribute) -> int | None:
        place = self._locate(entry, attribute)
        if place and place[0] == _IMPLICIT_CONST:
            return self.shape_at(entry)[0].constants[attribute]
        return self._encoding.number(place[0], self._data, place[1]) if place else None

    def text(self, entry: int, attribute: Attribute) -> str | None:
        place = self._locate(entry, attribute)
        return self.decode_text(place[0], self._data, place[1], self._encoding) if place else None

    def decode_text(self, form: int, data: bytes, at: int, encoding: Encoding) -> str:
        if form == _STRING:
            return string_at(data, at)
        offset = encoding.number(form, data, at)
        if form == _LINE_STRP:
            return string_at(self._units.line_strings, offset)
        if form in _STRX_FORMS:
            offset = self._item(".debug_str_offsets", self._string_offsets_base, offset)
        elif form != _STRP:
            raise DamageError("a name in its debug information is not a string")
        return string_at(self._units.strings, offset)

    def origin(self, entry: int) -> int | None:
        """The entry that this one is an instance or the definition of."""
        place = self._locate(entry, Attribute.ABSTRACT_ORIGIN)
        place = place or self._locate(entry, Attribute.SPECIFICATION)
        if place is None:
            return None
        form, at = place
        return self._encoding.number(form, self._data, at) + (form != _REF_ADDR) * self.offset

    @cached_property
    def _string_offsets_base(self) -> int:
        return self.number(self.root, Attribute.STR_OFFSETS_BASE) or 0

    @cached_property
    def _address_base(self) -> int:
        base = self.number(self.root, Attribute.ADDR_BASE)
        return base or self.number(self.root, Attribute.GNU_ADDR_BASE) or 0

    def _list_offset(self, section: str, base_attribute: Attribute, index: int) -> int:
        base = self.number(self.root, base_attribute) or 0
        return base + self._item(section, base, index)

    def _item(self, section: str, base: int, index: int, size: int = 0) -> int:
        """One number from a table of offsets, or of numbers of another `size`."""
        size = size or self.offset_size
        item = self.section(section)[base + index * size : base + (index + 1) * size]
        if len(item) != size:
            raise DamageError(f"its debug information refers beyond the end of {section}")
        return int.from_bytes(item, "little")

    def shape_at(self, entry: int) -> tuple[Abbreviation, int]:
        """An entry's shape, and where its attributes start in the unit."""
        if self.root <= entry < self.end:
            code, at = self._data[entry - self.offset], entry - self.offset + 1
            if code > 0x7F:
                code, at = uleb128(self._data, at - 1)
            if shape := self.abbreviations.get(code):
                return shape, at
        raise DamageError("its debug information refers to an entry that it does not have")

    def _skip(self, shape: Abbreviation, at: int) -> int:
        for form in shape.forms.values():
            at = self._encoding.skip(form, self._data, at)
        return at

    def _locate(self, entry: int, wanted: Attribute) -> tuple[int, int] | None:
        """The form of an attribute, and where its value is."""
        shape, at = self.shape_at(entry)
        if wanted in shape.places:
            return shape.forms[wanted], at + shape.places[wanted]
        if wanted in shape.forms:
            for attribute, form in shape.forms.items():
                if attribute == wanted:
                    return form, at
                at = self._encoding.skip(form, self._data, at)
        return None


class Units:
    """All the compilation units of a file."""

    def __init__(self, file: ElfFile) -> None:
        self.file = file
        self.info = file.contents(".debug_info")
        self.old_types_start = len(self.info) - len(file.contents(".debug_types"))
        """DWARF 4 has its type units in a section of their own, which has been appended."""
        self.abbreviations = file.contents(".debug_abbrev")
        self.at = lru_cache(_UNITS_KEPT)(lambda offset: Unit(self, offset))

    @cached_property
    def strings(self) -> Searchable:
        return self.file.searchable(".debug_str")

    @cached_property
    def line_strings(self) -> bytes:
        return bytes(self.file.contents(".debug_line_str"))

    @cached_property
    def offsets(self) -> list[int]:
        offsets, at = [], 0
        while at < len(self.info):
            offsets.append(at)
            start, at, _ = unit_length(self.info, at)
            if at == start:
                raise DamageError("its debug information has an empty unit")
            if len(offsets) % _UNITS_KEPT == 0:
                self.file.release_pages()
        return offsets

    @cached_property
    def types_by_signature(self) -> dict[int, int]:
        return dict(filter(None, (Unit(self, offset).signature for offset in self.offsets)))

    def offset_of_unit_with(self, entry: int) -> int:
        if not self.offsets:
            raise DamageError("its debug information is empty")
        return self.offsets[bisect_right(self.offsets, entry) - 1]

    def holding(self, entry: int, likely: Unit | None = None) -> Unit:
        if likely and likely.offset <= entry < likely.end:
            return likely
        return self.at(self.offset_of_unit_with(entry))

    def origins(self, unit: Unit, entry: int) -> Iterator[tuple[Unit, int]]:
        """An entry, the entry that it is an instance or the definition of, and so on."""
        for _ in range(MAX_ORIGIN_CHAIN):
            yield unit, entry
            origin = unit.origin(entry)
            if origin is None:
                return
            unit, entry = self.holding(origin, unit), origin
        raise DamageError("an entry of its debug information is its own origin")

    def name(self, unit: Unit, entry: int, attribute: Attribute = Attribute.NAME) -> str | None:
        for holder, offset in self.origins(unit, entry):
            if name := holder.text(offset, attribute):
                return name
        return None
