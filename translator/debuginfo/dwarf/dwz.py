"""Joins a debug file with the shared file that dwz has moved part of it to.

The shared file's sections are appended to the program's, and every offset that crosses over is
rewritten, so that the rest of the package sees ordinary DWARF.
"""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import NamedTuple

from stapy.debuginfo.dwarf.raw_units import Encoding, encoding_for, uleb128, unit_length
from stapy.elf.file import ElfFile
from stapy.support import store
from stapy.support.code_version import code_version
from stapy.support.damage import DamageError, UnsupportedError, reading

_APPENDED = (".debug_str", ".debug_line", ".debug_line_str")
_STRP, _REF_ADDR, _LINE_STRP, _IMPLICIT_CONST = 0x0E, 0x10, 0x1F, 0x21
_STMT_LIST = 0x10
# The GNU forms, and those of DWARF 5, with the plain form that takes the place of each.
_PLAIN_FORMS = {0x1F20: _REF_ADDR, 0x1F21: _STRP, 0x1C: _REF_ADDR, 0x1D: _STRP}
_SECTIONS_BY_FORM = {_REF_ADDR: ".debug_info", _STRP: ".debug_str", _LINE_STRP: ".debug_line_str"}
_SMALLEST_WORTH_KEEPING = 1 << 18
_SHF_MERGE = 0x10


class _Step(NamedTuple):
    """Part of the way through an entry: some bytes of fixed size, and then one attribute."""

    fixed: int
    form: int
    """0 at the end of the entry."""
    shift: int
    """What to add to the attribute."""


def merge(debug_file: ElfFile, shared: ElfFile) -> None:
    """Replaces the DWARF sections of `debug_file`, in memory, with ones that include `shared`."""
    bases = {name: len(debug_file.contents(name)) for name in (".debug_info", *_APPENDED)}
    build_id = (debug_file.build_id or b"")[:32].hex()
    kept = f"{build_id}-{debug_file.size}-{shared.size}.{code_version():08x}"
    is_worth_keeping = build_id and bases[".debug_info"] >= _SMALLEST_WORTH_KEEPING
    size = bases[".debug_info"] + len(shared.contents(".debug_info"))
    joined = b""
    with suppress(OSError):
        joined = store.DWZ.path(kept).read_bytes() if is_worth_keeping else b""
    if len(joined) <= size:
        abbreviations = bytearray()
        joined = _Rewriter(debug_file, bases, abbreviations, is_shared=False).entries()
        with shared.decoding():
            joined += _Rewriter(shared, bases, abbreviations, is_shared=True).entries()
        joined += abbreviations
        if is_worth_keeping:
            with suppress(OSError):
                store.DWZ.put(kept, joined)
    debug_file.replace_contents(".debug_info", joined[:size])
    debug_file.replace_contents(".debug_abbrev", joined[size:])
    for name in _APPENDED:
        if more := shared.contents(name):
            debug_file.replace_contents(name, bytes(debug_file.contents(name)) + more, _SHF_MERGE)


class _Rewriter:
    """Rewrites one file's .debug_info, and adds the tables that then fit it to `abbreviations`."""

    def __init__(
        self, file: ElfFile, bases: dict[str, int], abbreviations: bytearray, *, is_shared: bool
    ) -> None:
        self._source = bytes(file.contents(".debug_info"))
        self._result = bytearray(self._source)
        self._old_abbreviations = bytes(file.contents(".debug_abbrev"))
        self._abbreviations = abbreviations
        self._bases = bases
        self._is_shared = is_shared
        self._tables: dict[tuple[int, int], tuple[int, dict[int, list[_Step]]]] = {}

    @reading("its debug information")
    def entries(self) -> bytes:
        at = 0
        while at < len(self._source):
            at = self._rewrite_unit(at)
        return bytes(self._result)

    def _rewrite_unit(self, offset: int) -> int:
        data, result = self._source, self._result
        start, end, offset_size = unit_length(data, offset)
        (version,) = struct.unpack_from("<H", data, start)
        table_at, size_at = (start + 4, start + 3) if version >= 5 else (start + 2, start + 6)
        if not 2 <= version <= 5:
            raise DamageError(f"it claims to have DWARF version {version}")
        if offset_size != 4:
            raise UnsupportedError("64-bit DWARF beside a dwz file")
        encoding = encoding_for(version, data[size_at], offset_size)
        key = (struct.unpack_from("<I", data, table_at)[0], data[size_at])
        if key not in self._tables:
            self._tables[key] = len(self._abbreviations), self._rewrite_table(key[0], encoding)
        new_table, plans = self._tables[key]
        struct.pack_into("<I", result, table_at, new_table)

        at = start + (8 if version >= 5 else 7)
        word = struct.Struct("<I")
        while at < end:
            code = data[at]
            code, at = (code, at + 1) if code < 0x80 else uleb128(data, at)
            for fixed, form, shift in plans[code]:
                at += fixed
                if shift:
                    word.pack_into(result, at, word.unpack_from(data, at)[0] + shift)
                    at += 4
                elif form:
                    at = encoding.skip(form, data, at)
        return end

    def _rewrite_table(self, at: int, encoding: Encoding) -> dict[int, list[_Step]]:
        old, new = self._old_abbreviations, self._abbreviations
        plans: dict[int, list[_Step]] = {0: []}
        while old[at]:
            start = at
            code, at = uleb128(old, at)
            at = uleb128(old, at)[1] + 1
            new += old[start:at]
            plans[code], fixed = [], 0
            while old[at]:
                attribute, form_at = uleb128(old, at)
                form, end = uleb128(old, form_at)
                end = uleb128(old, end)[1] if form == _IMPLICIT_CONST else end
                plain = _PLAIN_FORMS.get(form)
                new += old[at:form_at] + bytes([plain]) if plain else old[at:end]
                at, shift = end, self._shift(attribute, form)
                if shift and encoding.sizes.get(plain or form) != 4:
                    raise UnsupportedError("references from DWARF 2 into a dwz file")
                if shift or form not in encoding.sizes:
                    plans[code].append(_Step(fixed, form, shift))
                    fixed = 0
                else:
                    fixed += encoding.sizes[form]
            plans[code].append(_Step(fixed, 0, 0))
            new += b"\0\0"
            at += 2
        new.append(0)
        if len(new) > 4 * (len(old) + sum(self._bases.values())):
            raise DamageError("its tables of abbreviations overlap")
        return plans

    def _shift(self, attribute: int, form: int) -> int:
        if form in _PLAIN_FORMS:
            return self._bases[_SECTIONS_BY_FORM[_PLAIN_FORMS[form]]]
        if self._is_shared and attribute == _STMT_LIST:
            return self._bases[".debug_line"]
        if self._is_shared and form in _SECTIONS_BY_FORM:
            return self._bases[_SECTIONS_BY_FORM[form]]
        return 0
