"""A function's code, and the instructions in it that transfer control."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.processors.instructions import CallInstruction, FunctionCode, Transfer
from stapy.elf.symbols import FunctionSymbol


def function_with_code_at(program: Binary, address: int) -> FunctionSymbol | None:
    """Returns the function that holds an address, the same one for all its aliases.

    The result is None for a stub, and for a function whose extent is unknown.
    """
    function = program.function_around(address)
    if function and function.name:
        aliases = program.symbols.functions_at(function.address)
        function = max(aliases, key=attrgetter("size"), default=function)
    # mold gives its stubs symbols.
    section = program.file.code_section_at(address)
    if not function or not function.size or not section or "plt" in section.name:
        return None
    return function


def functions_in(program: Binary, addresses: range) -> set[FunctionSymbol]:
    """Returns the functions that start in a range of addresses, with or without a symbol."""
    starts, end = [], addresses.stop
    while (symbol := program.symbols.function_before(end)) and symbol.address >= addresses.start:
        starts.append(end := symbol.address)
    unnamed, bounds = program.unnamed_functions, (addresses.start, addresses.stop)
    first, last = (bisect_left(unnamed, at, key=attrgetter("address")) for at in bounds)
    named = filter(None, (function_with_code_at(program, at) for at in starts))
    return {*named, *unnamed[first:last]}


def transfers_in(program: Binary, function: FunctionSymbol) -> Iterator[Transfer]:
    """Yields a function's jumps and returns, but not its calls. May raise `UndecodableError`."""
    return program.instructions_at(function.address).transfers(body_of(program, function))


def calls_in(program: Binary, function: FunctionSymbol) -> Iterator[CallInstruction]:
    """Yields a function's call instructions, direct or not. May raise `UndecodableError`."""
    return program.instructions_at(function.address).calls(body_of(program, function))


@lru_cache(64)
def instruction_starts(program: Binary, function: FunctionSymbol) -> list[int]:
    """Returns the address of each of a function's instructions. May raise `UndecodableError`."""
    return program.instructions_at(function.address).starts(body_of(program, function))


def body_of(program: Binary, function: FunctionSymbol) -> FunctionCode:
    """Returns a function's bytes, in the form that an `InstructionSet` decodes."""
    code = program.file.code(function.address, function.size)
    return FunctionCode(function.address, code, program.symbols, program.file)
