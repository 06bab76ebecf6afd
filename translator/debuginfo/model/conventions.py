"""Where the calling conventions put arguments and results."""

from __future__ import annotations

from collections.abc import Iterator

from stapy.arch.architecture import Architecture
from stapy.debuginfo.model.expressions import Register, ValueExpr
from stapy.debuginfo.model.locations import InMemory, InRegister, Piece, Pieces, Place, plus
from stapy.debuginfo.model.types import Enumeration, Integer, Pointer, Type, Void, concrete
from stapy.elf.file import align


def entry_frame_address(architecture: Architecture) -> ValueExpr:
    """The CFA at a function's first instruction, which is where its stack arguments start."""
    return plus(Register(architecture.stack_pointer), architecture.entry_frame_offset)


def result_place(architecture: Architecture) -> Place:
    """Returns the registers that hold an integer or pointer result as a function returns."""
    return _in_registers(architecture.result_registers, architecture)


def argument_places(
    parameters: list[Type], result: Type, architecture: Architecture
) -> Iterator[Place]:
    """Where the arguments are at the first instruction, for as long as that is certain.

    It ends at the first that is no integer or pointer: how such a one is passed depends on
    details, of its layout and of the compiler's options, that the debug information leaves out.
    """
    word = architecture.word_size
    is_plain_result = isinstance(concrete(result), Void) or _scalar_size(result)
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
