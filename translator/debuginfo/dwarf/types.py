"""Reads DWARF's types into the model of `model/types.py`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

from stapy.arch.architectures import ARCHITECTURES
from stapy.debuginfo.cache import remembered
from stapy.debuginfo.dwarf import cxx_names
from stapy.debuginfo.dwarf.entries import Dwarf, Entry, Operation
from stapy.debuginfo.dwarf.raw_units import Attribute, Tag, Unit
from stapy.debuginfo.dwarf.search import Search
from stapy.debuginfo.dwarf.stack_machine import EvaluationContext, evaluate
from stapy.debuginfo.mangling import without_arguments
from stapy.debuginfo.model.expressions import ValueExpr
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
    Variant,
    Void,
    concrete,
    size_of,
    spelling,
)
from stapy.diagnostics import StapyError
from stapy.errors import UnresolvedTypeError
from stapy.support.damage import DamageError

_KEYWORDS = {"structure_type": "struct", "union_type": "union", "class_type": "class"}
_QUALIFIERS = ("const", "volatile", "restrict", "atomic")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_TAGS_BY_KEYWORD = {
    "struct": (Tag.STRUCTURE, Tag.CLASS),
    "class": (Tag.STRUCTURE, Tag.CLASS),
    "union": (Tag.UNION,),
    "enum": (Tag.ENUMERATION,),
    "": (Tag.STRUCTURE, Tag.CLASS, Tag.TYPEDEF, Tag.UNION, Tag.ENUMERATION, Tag.BASE_TYPE),
}
_ENUMERATORS = (cxx_names.ENUMERATOR,)
_SIGNED_ENCODINGS = (0x05, 0x06)
_UNSIGNED_ENCODINGS = (0x01, 0x02, 0x07, 0x08, 0x10)
_FLOAT_ENCODING, _PASSED_BY_REFERENCE, _DEFAULTED_IN_CLASS = 0x04, 4, 1
_MAX_DEPTH = 100
# A type that many units define comes from a header. Names that clash are those of local types.
_DEFINITIONS_COMPARED = 6


class DwarfTypes:
    """Looks up a file's types and enumerators, and converts each type once."""

    def __init__(self, dwarf: Dwarf, search: Search) -> None:
        self._dwarf = dwarf
        self._search = search
        self._types: dict[int, Type] = {}

    def of(self, entry: Entry, depth: int = 0) -> Type:
        """The type of a variable or a member, a function's result, or what a type is made of."""
        described = entry.holder_of("type").reference("type")
        return self._read(described, depth) if described else Void()

    def named(self, keyword: str, name: str, near: Unit | None) -> Type | None:
        """`struct name` and its like or, with no keyword, any type of that name."""
        with self._dwarf.file.decoding():
            entry = self._definition(keyword, name, near)
            return self._read(entry, 0) if entry else None

    def at(self, unit: Unit, offset: int) -> Type:
        """Returns the type whose entry is at `offset` from the start of a unit."""
        return self._read(self._dwarf.entry(unit.offset + offset, unit), 0)

    def enumerator(self, name: str, near: Unit | None) -> int | None:
        """An enumerator's value as the unit `near` defines it, else as the other units agree."""
        if near and (own := self.enumerator_in(near, name)) is not None:
            return own

        def search() -> list[int]:
            units = cxx_names.find_everywhere(self._dwarf, self._search, _ENUMERATORS, name)
            values = (_only_value(name, list(map(_enumerator_value, each))) for each in units)
            return list(islice((v for v in values if v is not None), _DEFINITIONS_COMPARED))

        return _only_value(name, remembered(self._dwarf.file, f"enumerator {name}", search))

    def enumerator_in(self, unit: Unit, name: str) -> int | None:
        entries = cxx_names.find(self._dwarf, unit, _ENUMERATORS, name)
        return _only_value(name, [_enumerator_value(entry) for entry in entries])

    def _read(self, entry: Entry, depth: int) -> Type:
        if depth > _MAX_DEPTH:
            raise DamageError("one of its types is made of itself")
        if entry.offset not in self._types:
            self._types[entry.offset] = self._convert(entry, depth + 1)
        return self._types[entry.offset]

    def _convert(self, entry: Entry, depth: int) -> Type:
        tag, name, size = entry.tag, entry.name or "{...}", _constant(entry, "byte_size")
        if whole := entry.reference("signature"):
            return self._read(whole, depth)
        if tag in _KEYWORDS:
            return Record(f"{_KEYWORDS[tag]} {name}", cache(partial(self._layout, entry)))
        if tag in _POINTERS:
            return Pointer(self.of(entry, depth), entry.unit.address_size)
        if tag == "typedef":
            return Alias(name, self.of(entry, depth))
        if (qualifier := tag.removesuffix("_type")) in _QUALIFIERS:
            target = self.of(entry, depth)
            return Alias(f"{spelling(target)} {qualifier}", target)
        if tag == "array_type":
            return self._array(entry, depth)
        if tag == "enumeration_type" and size:
            return self._enumeration(entry, f"enum {name}", size, depth)
        if tag == "base_type" and size:
            encoding = entry.get("encoding")
            if encoding == _FLOAT_ENCODING and size in (4, 8):
                return FloatingPoint(name, size)
            if encoding not in _SIGNED_ENCODINGS + _UNSIGNED_ENCODINGS:
                return Unreadable(name, size, "neither a float nor a double")
            if size > 8:
                return Unreadable(name, size, "wider than 64 bits")
            return Integer(name, size, encoding in _SIGNED_ENCODINGS)
        if tag == "subroutine_type":
            return Unreadable(f"{spelling(self.of(entry, depth))}()", None, "a function")
        return Unreadable(name, size, "of a type that stapy cannot read")

    def _array(self, entry: Entry, depth: int) -> Type:
        array = self.of(entry, depth)
        dimensions = [child for child in entry.children() if child.tag == "subrange_type"]
        if len(dimensions) > _MAX_DEPTH:
            raise DamageError(f"one of its arrays has more than {_MAX_DEPTH} dimensions")
        for dimension in reversed(dimensions):
            last = _constant(dimension, "upper_bound")
            array = Array(array, _constant(dimension, "count") if last is None else last + 1)
        return array

    def _enumeration(self, entry: Entry, name: str, size: int, depth: int) -> Enumeration:
        def enumerators() -> dict[str, int]:
            with self._dwarf.file.decoding():
                return {child.name or "": _enumerator_value(child) for child in _enumerators(entry)}

        if isinstance(underlying := concrete(self.of(entry, depth)), Integer):
            signed = underlying.signed
        else:
            signed = any(value < 0 for value in enumerators().values())
        return Enumeration(name, min(size, 8), signed, enumerators)

    def _layout(self, entry: Entry) -> Layout:
        with self._dwarf.file.decoding():
            if entry.get("declaration"):
                entry = self._complete(entry)
            members: list[Member] = []
            for child in entry.children():
                if child.tag == "variant_part":
                    members += self._variants(child)
                elif child.tag in ("member", "inheritance") and not child.get("declaration"):
                    members.append(self._member(child))
            size = _constant(entry, "byte_size") or 0
            return Layout(size, tuple(members), partial(self._is_plain, entry))

    def _variants(self, part: Entry) -> Iterator[Member]:
        """The alternatives of a Rust enum. Each is a struct that lies over the whole."""
        tag = part.reference("discr")
        values = {x: x.get("discr_value") for x in part.children() if x.tag == "variant"}
        numbers = {x: _number(value) for x, value in values.items() if value is not None}
        for variant in values:
            own = (numbers[variant],) if variant in numbers else tuple(numbers.values())
            condition = Variant(self._member(tag), own, variant not in numbers) if tag else None
            for child in variant.children():
                yield self._member(child)._replace(variant=condition)

    def _is_plain(self, record: Entry) -> bool:
        """gcc does not say, so its constructors and its destructor must."""
        with self._dwarf.file.decoding():
            if convention := record.get("calling_convention"):
                return bool(convention != _PASSED_BY_REFERENCE)
            children, own_name = record.children(), without_arguments(record.name or "")
            written = [
                each
                for each in children
                if each.tag == "subprogram" and not each.get("artificial")
                if each.name == f"~{own_name}"
                or (each.name == own_name and self._copies(each, record))
            ]
            usable = [each for each in written if not each.get("deleted")]
            return (
                not any(
                    each.get("virtuality") or (each.name or "").startswith("_vptr")
                    for each in children
                )
                and all(each.get("defaulted") == _DEFAULTED_IN_CLASS for each in usable)
                and bool(usable or not written)
            )

    def _copies(self, constructor: Entry, record: Entry) -> bool:
        parameters = [x for x in constructor.children() if x.tag == "formal_parameter"]
        source = concrete(self.of(parameters[1])) if len(parameters) == 2 else None
        return isinstance(source, Pointer) and concrete(source.target) == self._read(record, 0)

    def _complete(self, declaration: Entry) -> Entry:
        keyword, name = _KEYWORDS[declaration.tag], "::".join(cxx_names.path_of(declaration))
        definition = self._definition(keyword, name, declaration.unit, is_exact=True)
        if definition:
            return definition
        raise UnresolvedTypeError(
            "unknown-type",
            f"'{keyword} {name}' is declared in {self._dwarf.file.path}, but defined nowhere in it",
            hint=f'use @cast(pointer, "{keyword} {name}", "PATH") with a file that defines it',
        )

    def _member(self, entry: Entry) -> Member:
        def member_type() -> Type:
            with self._dwarf.file.decoding():
                return self.of(entry)

        is_base = entry.tag == "inheritance"
        byte_offset = entry.get("data_member_location", 0)
        if not isinstance(byte_offset, int):
            steps = entry.operations(byte_offset)
            if [step.name for step in steps] != ["plus_uconst"]:
                return Member(entry.name, member_type, 0, None, is_base, partial(self._find, steps))
            byte_offset = steps[0].arguments[0]
        bit_offset = 8 * byte_offset + (_constant(entry, "data_bit_offset") or 0)
        width = _constant(entry, "bit_size")
        if width and (from_top := _constant(entry, "bit_offset")) is not None:
            # The older form counts from the top bit of the field's storage unit.
            unit_size = _constant(entry, "byte_size") or size_of(member_type()) or 0
            from_top -= (from_top >= 1 << 63) << 64
            bit_offset += 8 * unit_size - from_top - width
        if bit_offset < 0 or (width is not None and not 0 < width <= 128):
            raise DamageError("a member of one of its types is out of bounds")
        return Member(entry.name, member_type, bit_offset, width, is_base)

    def _find(self, steps: list[Operation], holder: ValueExpr) -> ValueExpr:
        """A virtual base class is wherever its object's table says."""
        file = self._dwarf.file
        machine = next((each for each in ARCHITECTURES if each.elf_machine == file.machine), None)
        with file.decoding():
            if machine is None:
                raise DamageError("it is not for the processor of its program")
            return evaluate(steps, EvaluationContext(machine), given=[holder]).value

    def _definition(
        self, keyword: str, name: str, near: Unit | None, is_exact: bool = False
    ) -> Entry | None:
        """As the unit `near` defines it, else as the other units agree on it."""
        tags = _TAGS_BY_KEYWORD[keyword]
        choose = partial(_definition_among, name, is_exact)
        if near and (own := choose(cxx_names.find(self._dwarf, near, tags, name))):
            return own

        def search() -> int | None:
            units = cxx_names.find_everywhere(self._dwarf, self._search, tags, name)
            return self._agreed(f"{keyword} {name}".strip(), filter(None, map(choose, units)))

        question = f"type {keyword} {name} {is_exact}"
        offset = remembered(self._dwarf.file, question, search)
        return None if offset is None else self._dwarf.entry(offset)

    def _agreed(self, spelled: str, definitions: Iterator[Entry]) -> int | None:
        entries = list(islice(definitions, _DEFINITIONS_COMPARED))
        # A typedef for a struct of the same name is no second opinion on it.
        entries = [entry for entry in entries if entry.tag != "typedef"] or entries
        shapes = {self._shape(entry): entry.unit for entry in entries}
        if len(shapes) > 1:
            sources = [unit.text(unit.root, Attribute.NAME) or "?" for unit in shapes.values()]
            raise UnresolvedTypeError(
                "ambiguous-type",
                f"'{spelled}' is defined differently in " + " and ".join(sources),
                hint="use it in a probe on a function of the file whose definition you mean",
            )
        return entries[0].offset if entries else None

    def _shape(self, entry: Entry) -> tuple[object, ...]:
        """Enough of a definition to tell it from another of the same name."""
        if entry.tag == "typedef":
            return (spelling(concrete(self.of(entry))),)
        return (_constant(entry, "byte_size"), *(child.name for child in entry.children()))


def _definition_among(name: str, is_exact: bool, found: list[Entry]) -> Entry | None:
    whole = [e for e in found if not e.get("declaration") and e.get("signature") is None]
    if len(whole) == 1 and not is_exact:
        return whole[0]
    ranked = sorted(whole, key=_rank, reverse=True)
    definitions = {"::".join(cxx_names.path_of(entry)): entry for entry in ranked}
    if is_exact:
        return definitions.get(name)
    if len(definitions) > 1:
        names = sorted(definitions)
        message = f"'{name}' may mean {' or '.join(names[:4])}"
        hint = f'name it in full, as in "{names[0]}"'
        raise UnresolvedTypeError("ambiguous-type", message, hint=hint)
    return next(iter(definitions.values()), None)


def _rank(entry: Entry) -> int:
    """Where one name has several meanings, the lowest is taken."""
    return (
        0 if entry.tag in ("structure_type", "class_type") else 1 if entry.tag == "typedef" else 2
    )


def _only_value(name: str, values: list[int]) -> int | None:
    if len(distinct := sorted(set(values))) > 1:
        raise StapyError(
            "ambiguous-variable",
            f"the enumerator '{name}' has several values: {', '.join(map(str, distinct))}",
            hint="name it in full, or use it in a probe on a function of the file that you mean",
        )
    return values[0] if values else None


def _enumerators(enumeration: Entry) -> list[Entry]:
    """In Rust, an enumeration has its methods among its children."""
    return [child for child in enumeration.children() if child.tag == "enumerator"]


def _enumerator_value(entry: Entry) -> int:
    return _number(entry.get("const_value", 0))


def _number(value: int | bytes) -> int:
    """One that is wider than 64 bits is written as bytes."""
    return value if isinstance(value, int) else int.from_bytes(value, "little", signed=True)


def _constant(entry: Entry, attribute: str) -> int | None:
    """None also where the value is known only at run time, as for a variable-length array."""
    value = entry.get(attribute)
    return value if isinstance(value, int) and not entry.is_reference(attribute) else None
