"""Whether the code around an instruction of a 32-bit ARM program allows a trap on it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.transfers import body_of, function_with_code_at
from stapy.debuginfo.processors.instructions import UndecodableError
from stapy.debuginfo.processors.load_store import fits, words_of
from stapy.debuginfo.processors.relocation import (
    ARM_EXCLUSIVE,
    Relocated,
    UnmovableError,
    relocated,
)
from stapy.debuginfo.processors.thumb_encoding import Kind
from stapy.debuginfo.processors.thumb_flow import Instruction, instructions_in

__all__ = ["UnmovableError", "relocated_at"]

# A trap clears the processor's reservation, so the store would fail for ever.
_IN_ATOMIC_UPDATE = "an instruction between an exclusive load and its store"
_LONGEST_ATOMIC_UPDATE = 16
_IS_LOAD = 1 << 20


def relocated_at(program: Binary, address: int) -> Relocated:
    """The instruction at an address, relocated. Raises `UnmovableError`."""
    is_thumb = program.is_thumb(address)
    if not program.symbols.functions_at(address):
        (_check_thumb if is_thumb else _check_arm)(program, address)
    return relocated(program.file.code(address, 4), address, is_thumb=is_thumb)


def _check_arm(program: Binary, address: int) -> None:
    function = program.function_around(address)
    start = max(address - 4 * _LONGEST_ATOMIC_UPDATE, function.address if function else address)
    words = words_of(program.file.code(start, address - start)) if start < address else []
    exclusives = [each for each in words if fits(each, ARM_EXCLUSIVE)]
    if exclusives and exclusives[-1] & _IS_LOAD:
        raise UnmovableError(_IN_ATOMIC_UPDATE)


def _check_thumb(program: Binary, address: int) -> None:
    function = function_with_code_at(program, address)
    try:
        instructions = instructions_in(body_of(program, function)) if function else {}
    except UndecodableError:
        instructions = {}
    if not (found := instructions.get(address)):
        raise UnmovableError("a place where instructions cannot be told from constants")
    following = instructions.get(found.end)
    if following and following.it_address and following.it_address != address:
        raise UnmovableError("an instruction in the middle of an IT block")
    for earlier in islice(_before(found, instructions), _LONGEST_ATOMIC_UPDATE):
        if earlier.operation.kind is Kind.LOAD_EXCLUSIVE:
            raise UnmovableError(_IN_ATOMIC_UPDATE)
        if earlier.operation.kind is Kind.END_EXCLUSIVE or earlier.is_final or earlier.is_call:
            break


def _before(last: Instruction, instructions: dict[int, Instruction]) -> Iterator[Instruction]:
    at = last.address
    while (found := instructions.get(at - 2) or instructions.get(at - 4)) and found.end == at:
        yield found
        at = found.address
