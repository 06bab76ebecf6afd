"""Turns a DWARF location expression into a place."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stapy.arch.architecture import Architecture
from stapy.debuginfo.dwarf.stack_machine import (
    TOO_COMPLEX,
    EvaluationContext,
    evaluate,
    register_name,
    register_number,
)
from stapy.debuginfo.model.conventions import float_place
from stapy.debuginfo.model.expressions import Constant, Register, ValueExpr
from stapy.debuginfo.model.locations import (
    OPTIMISED_OUT,
    Computed,
    InMemory,
    InRegister,
    Missing,
    Piece,
    Pieces,
    Place,
    Referring,
    UnavailableError,
    constant,
)

if TYPE_CHECKING:
    from stapy.debuginfo.dwarf.entries import Operation

_MAX_OPERATIONS = 128


def locate(operations: list[Operation], frame: EvaluationContext) -> Place:
    """Returns the place that a location expression gives; `Missing` if it cannot be followed."""
    if len(operations) > _MAX_OPERATIONS:
        return Missing(TOO_COMPLEX)
    pieces, start = [], 0
    for index, (name, arguments) in enumerate(operations):
        if name in ("piece", "bit_piece"):
            place = _locate_whole(operations[:index], start, frame)
            if name == "bit_piece" and arguments[1]:
                place = Missing(TOO_COMPLEX)
            pieces.append(Piece(place, arguments[0] * (8 if name == "piece" else 1)))
            start = index + 1
    if pieces:
        return Pieces(tuple(piece for piece in pieces if piece.bits))
    return _locate_whole(operations, 0, frame)


def address_from(operations: list[Operation], frame: EvaluationContext) -> ValueExpr:
    """The result of an expression that gives a frame's address, in a register or otherwise."""
    match locate(operations, frame):
        case InMemory(address):
            return address
        case InRegister(name):
            return Register(name)
        case Missing(reason):
            raise UnavailableError(reason)
        case _:
            raise UnavailableError(TOO_COMPLEX)


def constant_place(data: bytes) -> Place:
    """Returns the place of a constant that is given as little-endian bytes, of any length."""
    words = (data[at : at + 8] for at in range(0, len(data), 8))
    return Pieces(
        tuple(
            Piece(Computed(constant(int.from_bytes(word, "little")), 64), 8 * len(word))
            for word in words
        )
    )


def _float_register(number: int, machine: Architecture) -> Place | None:
    for numbers, size in (machine.floats.dwarf_numbers, 8), (machine.floats.single_numbers, 4):
        if number in numbers:
            return float_place(number - numbers.start, size, machine)
    return None


def _locate_whole(operations: list[Operation], start: int, frame: EvaluationContext) -> Place:
    """The operations before `start` are there only because jumps count from the first."""
    count = len(operations) - start
    if not count:
        return OPTIMISED_OUT
    last = operations[-1]
    try:
        if last.name == "uninit":
            return Missing("it has not been set yet")
        if count == 1 and (number := register_number(last)) is not None:
            if place := _float_register(number, frame.architecture):
                return place
            name = register_name(number, frame.architecture)
            return InRegister(name, 8 * frame.architecture.word_size)
        if last.name == "implicit_value":
            return constant_place(bytes(last.arguments[0]))
        if last.name == "implicit_pointer":
            return Referring(frame.place_of(last.arguments[0]), last.arguments[1])
        if last.name != "stack_value":
            address = evaluate(operations, frame, start).value
            # Before DWARF 4, clang writes a constant as if it were an address.
            return Missing(TOO_COMPLEX) if isinstance(address, Constant) else InMemory(address)
        value, width, _ = evaluate(operations[:-1], frame, start)
        # clang writes a constant in one step, even if it is wider than the target's word.
        return Computed(value, 64 if count == 2 and isinstance(value, Constant) else width)
    except UnavailableError as error:
        return Missing(str(error))
