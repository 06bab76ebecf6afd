"""The instructions by which a call of a function returns."""

from __future__ import annotations

from typing import NamedTuple

from stapy.debuginfo.instructions import HiddenReturnError, Transfer
from stapy.debuginfo.program import Program
from stapy.debuginfo.symbols import FunctionSymbol
from stapy.debuginfo.transfers import transfers_in

_MOST_FUNCTIONS = 16


class Exit(NamedTuple):
    address: int
    popped: int
    """The bytes that it takes off the stack, beyond what the call pushed."""
    tail_calls: int
    """How many lead to it."""


def exits_of(program: Program, address: int) -> list[Exit]:
    """Those of the function that starts there, and of the functions that it jumps to."""
    first = _function_at(program, address)
    reached, exits = {first: 0}, []
    pending = [first]
    for function in pending:
        transfers = list(transfers_in(program, function))
        for at, kind, number in transfers:
            if kind == "return":
                exits.append(Exit(at, number, reached[function]))
            elif kind == "computed" and not is_switch(program, at, transfers):
                raise HiddenReturnError("left by a jump that cannot be followed")
            elif kind == "jump" and not 0 <= number - function.address < function.size:
                callee = _function_at(program, number)
                if number == first.address or len(reached) > _MOST_FUNCTIONS:
                    raise HiddenReturnError("in a long or circular chain of tail calls")
                if callee not in reached:
                    reached[callee] = reached[function] + (not callee.is_cold)
                    pending.append(callee)
    return exits


def _function_at(program: Program, address: int) -> FunctionSymbol:
    function = program.symbols.function_holding(address)
    if not function or not function.size or program.symbols.is_thumb(address):
        raise HiddenReturnError("left by a tail call that cannot be followed, or of unknown size")
    return function


def is_switch(program: Program, jump: int, transfers: list[Transfer]) -> bool:
    """A tail call drops the frame first. The returns show whether the tables would say so."""
    returns = [each.address for each in transfers if each.kind == "return"]
    is_exact = bool(returns) and not any(_has_frame_at(program, at) for at in returns)
    return is_exact and not program.instructions.knows_switches and _has_frame_at(program, jump)


def _has_frame_at(program: Program, address: int) -> bool:
    machine = program.architecture
    rule = program.frame_rule_at(address)
    at_entry = machine.dwarf_registers.index(machine.stack_pointer), machine.entry_frame_offset
    return rule is not None and not rule.expression and (rule.register, rule.offset) != at_entry
