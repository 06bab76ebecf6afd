"""Where the calling conventions put arguments and results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.debuginfo.model.expressions import AtEntry, FloatRegister, Register, ValueExpr
from stapy.debuginfo.model.locations import (
    Computed,
    InMemory,
    InRegister,
    Missing,
    Piece,
    Pieces,
    Place,
    bits,
    plus,
)
from stapy.debuginfo.model.types import (
    Array,
    Enumeration,
    FloatingPoint,
    Integer,
    Pointer,
    Record,
    Type,
    Void,
    concrete,
    size_of,
)
from stapy.elf.file import align

_LARGEST_OF_FLOATS = 32


def entry_frame_address(architecture: Architecture) -> ValueExpr:
    """The CFA at a function's first instruction, which is where its stack arguments start."""
    return plus(Register(architecture.stack_pointer), architecture.entry_frame_offset)


class Scalar(NamedTuple):
    """A number or a pointer in a struct, by bytes."""

    offset: int
    size: int
    is_float: bool


def float_place(number: int, size: int, machine: Architecture) -> Place:
    """A floating-point register, by its number among those that hold values of that size."""
    if size == 4 and machine.floats.single_numbers:
        return Computed(bits(FloatRegister(number // 2), 32 * (number % 2), 32, False), 32)
    return Computed(FloatRegister(number * machine.floats.words_in_each), 64)


def result_place(type_: Type, machine: Architecture, *, has_float_registers: bool) -> Place:
    """Where a C or C++ function has its result as it returns."""
    facts, size = machine.results, size_of(type_) or 0
    is_record = isinstance(concrete(type_), Record)
    scalars = scalars_of(type_) if size <= _LARGEST_OF_FLOATS else None
    if is_record and size <= _LARGEST_OF_FLOATS and not _is_plain(type_):
        scalars, size = None, _LARGEST_OF_FLOATS + 1
    if scalars and has_float_registers and not facts.splits_by_words:
        distinct = sorted(set(scalars))
        if all(x.is_float and x.size == scalars[0].size for x in scalars) and len(distinct) <= 4:
            return laid_out(distinct, (float_place(n, scalars[0].size, machine) for n in range(4)))
    if is_record and size > facts.largest_in_registers:
        if facts.address_comes_back:
            return InMemory(Register(machine.result_registers[0]))
        return InMemory(AtEntry(Register(facts.address_register)))
    if is_record and (scalars is None or any(x.offset % x.size for x in scalars)):
        return Missing("it has a member for which stapy does not know the calling convention")
    if not scalars or not facts.splits_by_words:
        return _in_registers(machine.result_registers, machine)
    integers = (InRegister(name, 64) for name in machine.result_registers)
    floats = (float_place(number, 8, machine) for number in range(2))
    kinds = ({x.is_float for x in scalars if x.offset // 8 == word} for word in range(2))
    return Pieces(tuple(Piece(next(floats if kind == {True} else integers), 64) for kind in kinds))


def scalars_of(type_: Type, offset: int = 0) -> list[Scalar] | None:
    """What a small value is made of, in order. None if any of it is of another kind."""
    match inner := concrete(type_):
        case Integer() | Enumeration() | Pointer() | FloatingPoint():
            return [Scalar(offset, inner.size, isinstance(inner, FloatingPoint))]
        case Array(element, length):
            stride = size_of(element) or 0
            parts = [scalars_of(element, offset + stride * n) for n in range(min(length or 0, 64))]
        case Record(_, layout):
            parts = [
                [Scalar(offset + x.bit_offset // 8, 1, False)]
                if x.bit_width
                else scalars_of(x.type(), offset + x.bit_offset // 8)
                for x in layout().members
            ]
        case _:
            return None
    return None if None in parts else [each for part in parts for each in part or ()]


def laid_out(scalars: list[Scalar], places: Iterable[Place]) -> Place:
    """The place of a value that has each of its scalars somewhere else."""
    pieces, end = [], 0
    for (offset, size, _), place in zip(scalars, places, strict=False):
        pieces += [Piece(Missing("it is padding"), 8 * (offset - end))] * (offset > end)
        pieces.append(Piece(place, 8 * size))
        end = offset + size
    return Pieces(tuple(pieces))


def _is_plain(type_: Type) -> bool:
    match concrete(type_):
        case Array(element):
            return _is_plain(element)
        case Record(_, layout):
            return layout().is_plain() and all(_is_plain(x.type()) for x in layout().members)
    return True


def argument_places(
    parameters: list[Type], result: Type, architecture: Architecture
) -> Iterator[Place]:
    """Where the arguments are at the first instruction, for as long as that is certain.

    It ends at the first that is no integer or pointer: how such a one is passed depends on
    details, of its layout and of the compiler's options, that the debug information leaves out.
    """
    word = architecture.word_size
    is_plain_result = isinstance(concrete(result), Void | FloatingPoint) or _scalar_size(result)
    if architecture.passes_result_address_first and not is_plain_result:
        return
    registers, next_register, stack_offset = architecture.argument_registers, 0, 0
    for size in map(_scalar_size, parameters):
        if size is None:
            return
        # A value of two words starts at an even register, or at an even word of the stack.
        words = align(size, word) // word
        first = align(next_register, words)
        next_register = first + words
        if next_register <= len(registers):
            yield _in_registers(registers[first:next_register], architecture)
        else:
            stack_offset = align(stack_offset, words * word)
            yield InMemory(plus(entry_frame_address(architecture), stack_offset))
            stack_offset += words * word


def _scalar_size(type_: Type) -> int | None:
    scalar = concrete(type_)
    return scalar.size if isinstance(scalar, Integer | Enumeration | Pointer) else None


def _in_registers(names: tuple[str, ...], architecture: Architecture) -> Place:
    bits = 8 * architecture.word_size
    return Pieces(tuple(Piece(InRegister(name, bits), bits) for name in names))
