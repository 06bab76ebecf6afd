"""The instructions by which control can leave a function."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from stapy.debuginfo.instructions import Body, CallInstruction, Transfer
from stapy.debuginfo.program import Program
from stapy.debuginfo.symbols import FunctionSymbol


def transfers_in(program: Program, function: FunctionSymbol) -> Iterator[Transfer]:
    """All but calls."""
    return program.instructions.transfers(_body(program, function))


def calls_in(program: Program, function: FunctionSymbol) -> Iterator[CallInstruction]:
    return program.instructions.calls(_body(program, function))


@lru_cache(64)
def instruction_starts(program: Program, function: FunctionSymbol) -> list[int]:
    return program.instructions.starts(_body(program, function))


def _body(program: Program, function: FunctionSymbol) -> Body:
    code = program.file.code(function.address, function.size)
    return Body(function.address, code, program.symbols)
