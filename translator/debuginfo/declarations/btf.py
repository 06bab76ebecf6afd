"""Reads BTF, the kernel's compact description of its types and functions."""

from __future__ import annotations

import struct
from enum import IntEnum
from functools import cache, cached_property, partial
from pathlib import Path

from stapy.debuginfo.declarations.sources import Prototype
from stapy.debuginfo.model.types import (
    Alias,
    Array,
    Enumeration,
    FloatingPoint,
    Integer,
    Layout,
    Member,
    Pointer,
    Record,
    Type,
    Unreadable,
    Void,
    spelling,
)
from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile, encode, occurrences, string_at
from stapy.errors import UnresolvedTypeError
from stapy.support.damage import DamageError, damage_in, reading

_Kind = IntEnum(
    "_Kind",
    "INT PTR ARRAY STRUCT UNION ENUM FWD TYPEDEF VOLATILE CONST RESTRICT FUNC FUNC_PROTO VAR "
    "DATASEC FLOAT DECL_TAG TYPE_TAG ENUM64",
)
# The words that follow an entry's first three: always, and for each of its items.
_FIXED_WORDS = {_Kind.INT: 1, _Kind.ARRAY: 3, _Kind.VAR: 1, _Kind.DECL_TAG: 1}
_ITEM_WORDS = {
    **dict.fromkeys((_Kind.STRUCT, _Kind.UNION, _Kind.DATASEC, _Kind.ENUM64), 3),
    **dict.fromkeys((_Kind.ENUM, _Kind.FUNC_PROTO), 2),
}
_ENUMS = (_Kind.ENUM, _Kind.ENUM64)
_KINDS_BY_KEYWORD = {
    "struct": (_Kind.STRUCT,),
    "union": (_Kind.UNION,),
    "enum": _ENUMS,
    "": (_Kind.STRUCT, _Kind.TYPEDEF, _Kind.UNION, *_ENUMS, _Kind.INT),
}
_MAGIC = b"\x9f\xeb\x01"
_LARGEST_FILE = 64 << 20
_MAX_DEPTH = 100


class Btf:
    """The `Declarations` in a raw BTF file, or in the .BTF section of an ELF file."""

    def __init__(self, path: Path, word_size: int, base: Btf | None = None) -> None:
        self.path = path
        self._base = base
        self._extensions: dict[Path, Btf | None] = {}
        self._word_size = word_size
        self._types: dict[int, Type] = {0: Void()}
        self._named: dict[tuple[str, str], Type | None] = {}

    def extended_by(self, module: Path) -> Btf | None:
        """Returns a module's split BTF, which numbers its types and strings on from this one's."""
        if module not in self._extensions:
            file = ElfFile(module)
            # With .BTF.base, it refers to a digest of the kernel's types, and not to the kernel's.
            is_usable = file.section(".BTF") and not file.section(".BTF.base")
            self._extensions[module] = Btf(module, self._word_size, self) if is_usable else None
        return self._extensions[module]

    def names_after(self, *prefixes: str) -> set[str]:
        """The rest of each name, of anything, that starts with one of `prefixes`."""
        with damage_in(self.path):
            return {
                self._text(at + 1 + len(prefix))
                for prefix in prefixes
                for at in occurrences(self._strings, b"\0" + encode(prefix))
            }

    def named(self, keyword: str, name: str) -> Type | None:
        # A handler's types are asked for again at each of its sites.
        if (keyword, name) not in self._named:
            self._named[keyword, name] = self._look_up(keyword, name)
        return self._named[keyword, name]

    def _look_up(self, keyword: str, name: str) -> Type | None:
        with damage_in(self.path):
            for kind in _KINDS_BY_KEYWORD.get(keyword, ()):
                if numbers := self._find(name, kind):
                    self._check_agreement(numbers, f"{keyword} {name}".strip())
                    return self._type(numbers[0])
            return None

    def prototype(self, function: str) -> Prototype | None:
        with damage_in(self.path):
            shapes = sorted({self._entry(each)[2] for each in self._find(function, _Kind.FUNC)})
            if not shapes:
                return None
            _, kind, result = self._entry(shapes[0])
            if kind != _Kind.FUNC_PROTO:
                raise DamageError("one of its functions has no prototype")
            # A last parameter of no type stands for `...`.
            parameters = [(self._text(n), self._type(t)) for n, t in self._items(shapes[0]) if t]
            return Prototype(tuple(parameters), self._type(result), is_certain=len(shapes) == 1)

    def variable(self, name: str) -> Type | None:
        """Returns None: BTF has only per-CPU variables, whose symbols are not their addresses."""
        return None

    def enumerator(self, name: str) -> int | None:
        with damage_in(self.path):
            offsets = set(occurrences(self._strings, encode(name) + b"\0"))
            values = {
                self._enumerators(number)[name]
                for number in (self._numbers_of(*_ENUMS) if offsets else ())
                if any(item[0] in offsets for item in self._items(number))
            }
            if len(values) > 1:
                raise self._ambiguous(name)
            return values.pop() if values else None

    def function_names(self) -> set[str]:
        with damage_in(self.path):
            return {self._entry(number)[0] for number in self._numbers_of(_Kind.FUNC)}

    @cached_property
    def _sections(self) -> tuple[memoryview, bytes]:
        with self.path.open("rb") as file:
            data = file.read(4)
            if data == b"\x7fELF":
                data = bytes(ElfFile(self.path).contents(".BTF"))
            else:
                data += file.read(_LARGEST_FILE)
        if not data.startswith(_MAGIC) or len(data) < 24:
            raise DamageError("it is not little-endian BTF")
        start, types_at, types_size, strings_at, strings_size = struct.unpack_from("<5I", data, 4)
        if types_size % 4 or start + max(types_at + types_size, strings_at + strings_size) > len(
            data
        ):
            raise DamageError("part of it lies beyond the end of the file")
        words = memoryview(data)[start + types_at :][:types_size].cast("I")
        strings = data[start + strings_at :][:strings_size]
        if not self._base:
            return words, strings
        base_words, base_strings = self._base._sections
        return memoryview(bytes(base_words) + bytes(words)).cast("I"), base_strings + strings

    @property
    def _strings(self) -> bytes:
        return self._sections[1]

    @cached_property
    @reading("its table of types")
    def _starts(self) -> list[int]:
        """Where each entry is, in words, by its number. Number 0 is void, and has none."""
        words, starts, at = self._sections[0], [-1], 0
        sizes = {k.value: (3 + _FIXED_WORDS.get(k, 0), _ITEM_WORDS.get(k, 0)) for k in _Kind}
        while at < len(words):
            starts.append(at)
            info = words[at + 1]
            fixed, each = sizes[info >> 24 & 0x1F]
            at += fixed + each * (info & 0xFFFF)
        if at > len(words):
            raise DamageError("its last type is cut short")
        return starts

    @cached_property
    def _numbers_by_name(self) -> dict[int, list[int]]:
        words, numbers = self._sections[0], dict[int, list[int]]()
        for number, at in enumerate(self._starts[1:], 1):
            numbers.setdefault(words[at], []).append(number)
        return numbers

    def _find(self, name: str, kind: _Kind) -> list[int]:
        offsets = occurrences(self._strings, encode(name) + b"\0")
        named = (number for at in offsets for number in self._numbers_by_name.get(at, ()))
        return [number for number in named if self._info(number) >> 24 & 0x1F == kind]

    def _numbers_of(self, *kinds: _Kind) -> list[int]:
        words, starts = self._sections[0], enumerate(self._starts[1:], 1)
        return [number for number, at in starts if words[at + 1] >> 24 & 0x1F in kinds]

    def _text(self, offset: int) -> str:
        return string_at(self._strings, offset)

    def _start_of(self, number: int) -> int:
        if not 0 < number < len(self._starts):
            raise DamageError("it refers to a type that it does not have")
        return self._starts[number]

    def _info(self, number: int) -> int:
        return self._sections[0][self._start_of(number) + 1]

    def _entry(self, number: int) -> tuple[str, _Kind, int]:
        """Its name, its kind, and its size or the number of the type that it is made from."""
        name, info, detail = self._sections[0][self._start_of(number) :][:3]
        return self._text(name), _Kind(info >> 24 & 0x1F), detail

    def _tail(self, number: int) -> memoryview:
        return self._sections[0][self._start_of(number) + 3 :]

    def _items(self, number: int) -> list[list[int]]:
        info, tail = self._info(number), self._tail(number)
        size = _ITEM_WORDS.get(_Kind(info >> 24 & 0x1F), 0)
        return [list(tail[size * index :][:size]) for index in range(info & 0xFFFF if size else 0)]

    def _type(self, number: int, depth: int = 0) -> Type:
        if depth > _MAX_DEPTH:
            raise DamageError("one of its types is made of itself")
        if number not in self._types:
            self._types[number] = self._convert(number, depth + 1)
        return self._types[number]

    def _convert(self, number: int, depth: int) -> Type:
        name, kind, detail = self._entry(number)
        name, flag = name or "{...}", bool(self._info(number) >> 31)
        match kind:
            case _Kind.INT if detail in (1, 2, 4, 8):
                return Integer(name, detail, bool(self._tail(number)[0] >> 24 & 1))
            case _Kind.INT:
                return Unreadable(name, detail, "wider than 64 bits")
            case _Kind.FLOAT:
                is_usual = detail in (4, 8)
                return (
                    FloatingPoint(name, detail)
                    if is_usual
                    else Unreadable(name, detail, "neither a float nor a double")
                )
            case _Kind.PTR:
                return Pointer(self._type(detail, depth), self._word_size)
            case _Kind.ARRAY:
                element, _, length = self._tail(number)[:3]
                return Array(self._type(element, depth), length or None)
            case _Kind.STRUCT | _Kind.UNION:
                return Record(f"{kind.name.lower()} {name}", cache(partial(self._layout, number)))
            case _Kind.FWD:
                keyword = "union" if flag else "struct"
                return Record(f"{keyword} {name}", cache(partial(self._complete, keyword, name)))
            case _Kind.ENUM | _Kind.ENUM64 if detail in (1, 2, 4, 8):
                values = self._enumerators(number)
                is_signed = flag or any(value < 0 for value in values.values())
                return Enumeration(f"enum {name}", detail, is_signed, lambda: values)
            case _Kind.TYPEDEF:
                return Alias(name, self._type(detail, depth))
            case _Kind.CONST | _Kind.VOLATILE | _Kind.RESTRICT:
                target = self._type(detail, depth)
                return Alias(f"{spelling(target)} {kind.name.lower()}", target)
            case _Kind.TYPE_TAG:
                return self._type(detail, depth)
            case _Kind.FUNC_PROTO:
                return Unreadable(f"{spelling(self._type(detail, depth))}()", None, "a function")
        return Unreadable(name, None, "of a type that stapy cannot read")

    def _enumerators(self, number: int) -> dict[str, int]:
        values = {}
        for name, low, *high in self._items(number):
            value = low | high[0] << 32 if high else low
            # Before Linux 6.0 there was no flag for the sign. A number just below 2**32 is then
            # far more often a small negative one than a mask.
            is_signed = self._info(number) >> 31 or (
                not self._marks_signs and value >> 16 == 0xFFFF
            )
            bits = 64 if high else 32
            values[self._text(name)] = value - ((value >> bits - 1) << bits if is_signed else 0)
        return values

    @cached_property
    def _marks_signs(self) -> bool:
        return any(self._info(number) >> 31 for number in self._numbers_of(*_ENUMS))

    def _layout(self, number: int) -> Layout:
        with damage_in(self.path):
            size = self._entry(number)[2]
            has_widths = bool(self._info(number) >> 31)
            members = [
                self._member(name, of, at, has_widths) for name, of, at in self._items(number)
            ]
            if any(member.bit_offset > 8 * size for member in members):
                raise DamageError("a member of one of its types is out of bounds")
            return Layout(size, tuple(members))

    def _member(self, name: int, of: int, offset: int, has_widths: bool) -> Member:
        def member_type() -> Type:
            with damage_in(self.path):
                return self._type(of)

        width = 0
        if has_widths:
            width, offset = divmod(offset, 1 << 24)
        elif of and self._info(of) >> 24 & 0x1F == _Kind.INT:
            # The older form gives a bit-field an integer type of its own.
            encoding = self._tail(of)[0]
            if encoding & 0xFF != 8 * self._entry(of)[2]:
                width, offset = encoding & 0xFF, offset + (encoding >> 16 & 0xFF)
        if width > 128:
            raise DamageError("a member of one of its types is out of bounds")
        return Member(self._text(name) or None, member_type, offset, width or None)

    def _complete(self, keyword: str, name: str) -> Layout:
        if isinstance(definition := self.named(keyword, name), Record):
            return definition.layout()
        raise UnresolvedTypeError(
            "unknown-type",
            f"'{keyword} {name}' is declared in {self.path}, but defined nowhere in it",
            hint=f'use @cast(pointer, "{keyword} {name}", "MODULE") or "kernel<HEADER.h>"',
        )

    def _check_agreement(self, numbers: list[int], spelled: str) -> None:
        """One type is often there several times, but private types can also share a name."""

        def shape(number: int) -> tuple[object, ...]:
            _, kind, detail = self._entry(number)
            if kind == _Kind.TYPEDEF:
                return (spelling(self._type(detail)),)
            return (detail, *((item[0], item[-1]) for item in self._items(number)))

        if len(set(map(shape, numbers))) > 1:
            raise self._ambiguous(spelled)

    def _ambiguous(self, spelled: str) -> StapyError:
        return UnresolvedTypeError(
            "ambiguous-type",
            f"'{spelled}' has several definitions in {self.path}",
            hint='name the header with the one that you mean, as "kernel<HEADER.h>"',
        )
