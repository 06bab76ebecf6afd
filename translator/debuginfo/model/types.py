"""The types of the probed program, whichever format described them.

Only a record's members can lead back to the record, and they are found on demand. Everything else
is a finite tree.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from stapy.debuginfo.model.expressions import ValueExpr


class Void(NamedTuple):
    """C's `void`, which has no size and no value."""

    name: str = "void"


class Integer(NamedTuple):
    """An integer, character or boolean type of `size` bytes, at most 8."""

    name: str
    size: int
    signed: bool


class FloatingPoint(NamedTuple):
    """A float or a double. A script gets its bits."""

    name: str
    size: int


class Enumeration(NamedTuple):
    """An enum of `size` bytes, whose enumerators are read on demand."""

    name: str
    size: int
    signed: bool
    enumerators: Callable[[], Mapping[str, int]]


class Unreadable(NamedTuple):
    """A type that a script has no way to hold."""

    name: str
    size: int | None
    what: str
    """As in "it is wider than 64 bits"."""


class Pointer(NamedTuple):
    """A pointer or a C++ reference, which itself takes `size` bytes."""

    target: Type
    size: int


class Array(NamedTuple):
    """One dimension of an array. `length` is None if it is not known."""

    element: Type
    length: int | None


class Member(NamedTuple):
    """A field or a base class of a record. Only a bit field has a `bit_width`."""

    name: str | None
    """None for an anonymous struct or union, and for a base class."""
    type: Callable[[], Type]
    bit_offset: int
    bit_width: int | None = None
    is_base: bool = False
    locate: Callable[[ValueExpr], ValueExpr] | None = None
    """For a virtual base class: its address, from that of the object."""
    variant: Variant | None = None


class Variant(NamedTuple):
    """When a member of a Rust enum is the one in use."""

    tag: Member
    values: tuple[int, ...]
    is_default: bool
    """If so, it is in use unless the tag has one of the values."""


class Layout(NamedTuple):
    """A record's size in bytes, and its members."""

    size: int
    members: tuple[Member, ...]
    is_plain: Callable[[], bool] = lambda: True
    """Whether C++ may copy it bit by bit, its members apart. Only then can registers hold it."""


class Record(NamedTuple):
    """A struct, a union or a class."""

    name: str
    layout: Callable[[], Layout]
    """Raises a `StapyError` if the record is defined nowhere."""


class Alias(NamedTuple):
    """A typedef, or a type with a qualifier."""

    name: str
    target: Type


Concrete = Void | Integer | FloatingPoint | Enumeration | Unreadable | Pointer | Array | Record
Type = Concrete | Alias


def concrete(type_: Type) -> Concrete:
    """Returns the type under any typedefs and qualifiers."""
    while isinstance(type_, Alias):
        type_ = type_.target
    return type_


def spelling(type_: Type) -> str:
    """Returns a type's name as SystemTap writes it: `char const*`."""
    match type_:
        case Pointer(target):
            return f"{spelling(target)}*"
        case Array():
            dimensions = ""
            while isinstance(type_, Array):
                dimensions += f"[{type_.length or ''}]"
                type_ = type_.element
            return spelling(type_) + dimensions
        case _:
            return type_.name


def size_of(type_: Type) -> int | None:
    """Returns a type's size in bytes, or None if it has none or that is not known."""
    match concrete(type_):
        case Void():
            return None
        case Array(element, length):
            size = size_of(element)
            return None if size is None or length is None else size * length
        case Record(_, layout):
            return layout().size
        case sized:
            return sized.size
