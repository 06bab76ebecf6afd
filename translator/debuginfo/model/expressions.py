"""Value expressions, which say how to read the probed program's data when a probe fires.

A value expression is a tree without loops that yields one 64-bit integer. It is hashable, so that
sites with equal ones can share a handler.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, NamedTuple, TypeVar

_Part = TypeVar("_Part")


@dataclass(frozen=True)
class Constant:
    """A number that is known when the script is translated."""

    value: int


@dataclass(frozen=True)
class Register:
    """A register of the probed code, zero-extended."""

    name: str


@dataclass(frozen=True)
class FloatRegister:
    """One 64-bit word of the probed program's floating-point registers, counting through all."""

    word: int


@dataclass(frozen=True)
class ThreadPointer:
    """What the probed thread finds its thread-local variables by."""


@dataclass(frozen=True)
class ThreadLocal:
    """An offset into a file's thread-local variables, until a scope makes it an address."""

    offset: int


@dataclass(frozen=True)
class Cpu:
    """The number of the CPU that runs the handler."""


@dataclass(frozen=True)
class AtEntry:
    """In a return probe, a value as it was when the function was entered."""

    value: ValueExpr


@dataclass(frozen=True)
class EntryRegister:
    """What a register held when the function around a site was entered. It takes a probe there."""

    name: str
    function: int
    """Its link-time address."""
    frame: ValueExpr
    """The canonical frame address, which tells this call from others."""


@dataclass(frozen=True)
class Checked:
    """A value that exists only if a condition holds. If not, the message is the error."""

    condition: ValueExpr
    value: ValueExpr
    message: str


@dataclass(frozen=True)
class Argument:
    """One of the 64-bit values that an event comes with, counting from 0."""

    number: int


@dataclass(frozen=True)
class Address:
    """Where a link-time address of the probed object is at run time."""

    link_address: int


@dataclass(frozen=True)
class LoadBias:
    """How far from its link-time addresses the current process has an object, probed or not."""

    object: Hashable


@dataclass(frozen=True)
class KernelAnchor:
    """Where the kernel's `init_task` is at run time, whatever is probed."""


@dataclass(frozen=True)
class Operand:
    """The value of a script's expression: the operand of a cast, or an array index."""

    number: int


@dataclass(frozen=True)
class Load:
    """1, 2, 4 or 8 bytes of the probed program's memory, zero-extended."""

    address: ValueExpr
    size: int


@dataclass(frozen=True)
class Bits:
    """`width` bits of a value, from bit `shift` up, sign- or zero-extended."""

    value: ValueExpr
    shift: int
    width: int
    signed: bool
    has_neighbours: bool = False
    """Whether the rest of a register holds other data, which a write must leave alone."""


@dataclass(frozen=True)
class Joined:
    """A value that is kept in two places, as in a pair of registers. `low` is zero-extended."""

    low: ValueExpr
    low_width: int
    high: ValueExpr


@dataclass(frozen=True)
class Choice:
    """`condition ? if_true : if_false`. Only the side that is chosen is evaluated."""

    condition: ValueExpr
    if_true: ValueExpr
    if_false: ValueExpr


@dataclass(frozen=True)
class Arithmetic:
    """A binary operator that works as the script's own, so a division by zero is an error."""

    operator: Literal[
        "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", ">>>", "==", "!=", "<", "<=", ">", ">="
    ]
    left: ValueExpr
    right: ValueExpr


@dataclass(frozen=True)
class RealReturn:
    """A return address on the kernel's stack, as it was before any return probe replaced it."""

    found: ValueExpr
    stack_pointer: ValueExpr
    frame_pointer: ValueExpr
    """Both are the caller's."""
    route: tuple[str, ...]
    """The functions whose return probes might have replaced it, down to the probed one."""


class MemberPath(NamedTuple):
    """A member of a kernel's type, which is looked up by name when the script is loaded."""

    record: str
    """`struct NAME`, `union NAME` or a typedef."""
    names: tuple[str, ...]
    kind: str
    """integer, enumeration, pointer or record, after `array of ` for each dimension."""

    def __str__(self) -> str:
        return f"{self.record}: {'.'.join(self.names)}: {self.kind}"

    @classmethod
    def parse(cls, text: str) -> MemberPath:
        record, names, kind = text.split(": ")
        return cls(record, tuple(names.split(".")), kind)


@dataclass(frozen=True)
class MemberOffset:
    """A member's offset in bytes, which is found when the script is loaded."""

    path: MemberPath


@dataclass(frozen=True)
class MemberValue:
    """An integer member of the record at an address, of whatever size and sign it turns out."""

    record: ValueExpr
    path: MemberPath


ValueExpr = (
    Constant
    | Register
    | FloatRegister
    | ThreadPointer
    | ThreadLocal
    | Cpu
    | AtEntry
    | EntryRegister
    | Checked
    | Argument
    | Address
    | LoadBias
    | KernelAnchor
    | Operand
    | Load
    | Bits
    | Joined
    | Choice
    | MemberOffset
    | MemberValue
    | Arithmetic
    | RealReturn
)


class Field(NamedTuple):
    """The value that fills one conversion in a `Rendering`'s format."""

    value: ValueExpr
    is_string: bool
    """If so, the value is the address of a C string, which is shown in quotes."""
    sides: tuple[Rendering, Rendering] | None = None
    """If set, the value is a condition. The first is shown if it holds, and else the second."""


class Rendering(NamedTuple):
    """A value as text: a printf format, and what fills it."""

    format: str
    fields: tuple[Field, ...] = ()
    is_in_user_space: bool = False

    @property
    def reads_memory(self) -> bool:
        return any(
            is_string
            or any(isinstance(part, Load) for part in parts_of(value))
            or any(each.reads_memory for each in sides or ())
            for value, is_string, sides in self.fields
        )


def parts_of(value: ValueExpr) -> Iterator[ValueExpr]:
    """A value expression and everything in it."""
    pending = [value]
    while pending:
        yield (part := pending.pop())
        pending += (each for each in vars(part).values() if isinstance(each, ValueExpr))


def is_larger_than(value: ValueExpr, size: int) -> bool:
    """Whether a value expression has more than `size` nodes. It visits no more than it must."""
    return any(islice(parts_of(value), size, None))


def with_addresses(value: ValueExpr, convert: Callable[[int], ValueExpr]) -> ValueExpr:
    """`value` with each link-time address replaced."""
    return rewritten(value, Address, lambda address: convert(address.link_address))


def rewritten(
    value: ValueExpr, kind: type[_Part], convert: Callable[[_Part], ValueExpr]
) -> ValueExpr:
    """`value` with each part of one kind replaced."""
    if isinstance(value, kind):
        return convert(value)
    inner = {
        name: rewritten(part, kind, convert)
        for name, part in vars(value).items()
        if isinstance(part, ValueExpr)
    }
    return replace(value, **inner) if inner else value  # type: ignore[arg-type]
