"""The instructions by which a call of a function ends, or leaves the code that is known."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.displacing import can_probe
from stapy.debuginfo.code.transfers import (
    function_with_code_at,
    functions_in,
    instruction_starts,
    transfers_in,
)
from stapy.debuginfo.processors.instructions import Transfer, UndecodableError
from stapy.elf.symbols import FunctionSymbol

_MOST_FUNCTIONS = 16
_NEIGHBOURHOOD = 8192
# Their return instructions are jumps: into another context, or through a retpoline.
_RETURNS_ELSEWHERE = re.compile(
    r"_*(?:set|swap)context|__x86_indirect_thunk\w*|__llvm_retpoline\w*"
    r"|_*restore_core_regs|__longjmp|____longjmp_chk"
)


class Exit(NamedTuple):
    """An instruction by which control leaves a function: a return, or a jump to unknown code."""

    address: int
    kind: Literal["return", "jump"]
    """After a jump, the call goes on in code whose returns are not among the exits."""
    tail_calls: int = 0
    """The most tail calls that lead to it. If there are any, other functions leave by it too."""
    popped: int = 0
    """The registers that a return takes off the stack, as a mask."""


class _Outline(NamedTuple):
    """The ways out of one function's own code."""

    exits: list[Exit]
    branches: list[Transfer]
    """To code elsewhere in the file, or to a stub."""


class ExitFinder:
    """Finds the exits of a program's functions, decoding each function at most once."""

    def __init__(self, program: Binary) -> None:
        self._program = program
        self._outline = cache(self._read_outline)
        self._side_entrances = cache(self._find_side_entrances)
        self.function_at = cache(self._decodable_function_at)

    def exits_of(
        self, first: FunctionSymbol, is_followed: Callable[[FunctionSymbol], bool]
    ) -> list[Exit] | None:
        """Returns a function's exits and those of its tail callees, or None if some are unknown."""
        exits: dict[int, Exit] = {}
        depths: dict[FunctionSymbol, int] = {}

        def visit(function: FunctionSymbol, path: tuple[FunctionSymbol, ...], depth: int) -> bool:
            outline = self._outline(function)
            assert outline
            depths[function] = depth
            exits.update((each.address, each._replace(tail_calls=depth)) for each in outline.exits)
            for at, kind, target in outline.branches:
                callee = self.function_at(target)
                if callee in path and (callee != first or target != first.address):
                    continue
                if callee and callee != first and may_enter(callee):
                    # A cold part that only a jump table leads to is a guess, which may be wrong.
                    deeper = depth + (not callee.is_cold or kind == "case")
                    is_news = deeper > depths.get(callee, -1)
                    if is_news and not visit(callee, (*path, callee), deeper):
                        return False
                elif kind == "jump":
                    exits[at] = Exit(at, "jump", depth)
                elif kind == "onward":
                    return False
            return True

        def may_enter(callee: FunctionSymbol) -> bool:
            has_room = len(depths) < _MOST_FUNCTIONS
            return callee in depths or callee.is_cold or (has_room and is_followed(callee))

        is_complete = self._outline(first) and visit(first, (first,), 0)
        return sorted(exits.values()) if is_complete else None

    def are_known(self, address: int) -> bool:
        """Whether each call of the function there ends at a return instruction that is known."""
        function = self.function_at(address)
        exits = self.exits_of(function, lambda _: True) if function else None
        return exits is not None and all(each.kind == "return" for each in exits)

    def has_side_entrance(self, function: FunctionSymbol) -> bool:
        """Whether other code runs into its middle. Only assembly does that, and from nearby."""
        start, end = function.address, function.address + function.size
        last = self._program.symbols.function_before(end)
        here = start // _NEIGHBOURHOOD
        return bool(last and last.address > start) or any(
            function in self._side_entrances(near) for near in range(here - 1, here + 2)
        )

    def _find_side_entrances(self, neighbourhood: int) -> set[FunctionSymbol]:
        start, entered = neighbourhood * _NEIGHBOURHOOD, set()
        for function in functions_in(self._program, range(start, start + _NEIGHBOURHOOD)):
            outline = None if function.is_cold else self._outline(function)
            for _, kind, target in outline.branches if outline else ():
                callee = self.function_at(target)
                if callee and target != callee.address and kind != "case":
                    entered.add(callee)
        return entered

    def _decodable_function_at(self, address: int) -> FunctionSymbol | None:
        function = function_with_code_at(self._program, address)
        return function if function and self._outline(function) else None

    def _read_outline(self, function: FunctionSymbol) -> _Outline | None:
        program = self._program
        if _RETURNS_ELSEWHERE.fullmatch(function.source_name):
            return None
        try:
            transfers = list(transfers_in(program, function))
        except UndecodableError:
            return None
        exits: list[Exit] = []
        branches: list[Transfer] = []
        for transfer in transfers:
            at, kind, number = transfer
            if kind == "return":
                exits.append(Exit(at, "return", popped=number))
            elif kind == "computed":
                if not is_switch(program, at, transfers):
                    exits.append(Exit(at, "jump"))
            elif kind == "table":
                branches += self._cases_elsewhere(function, transfer)
            elif not 0 <= number - function.address < function.size:
                branches.append(transfer)
        if not all(can_probe(program, each.address) for each in exits):
            return None
        return _Outline(exits, branches)

    def _cases_elsewhere(self, function: FunctionSymbol, table: Transfer) -> Iterator[Transfer]:
        """The entries of a jump table that lead to a cold part. Nothing marks the table's end."""
        program = self._program
        own = set(instruction_starts(program, function))
        for target in program.instructions.cases(program.file, table.number):
            if target in own:
                continue
            other = function_with_code_at(program, target)
            if not other or (other.name and not other.is_cold):
                return
            yield Transfer(table.address, "case", target)


def is_switch(program: Binary, jump: int, transfers: list[Transfer]) -> bool:
    """Whether the computed jump at `jump` is a switch, because the frame is still there.

    A tail call drops the frame first. The returns show whether the call frame information would say
    so.
    """
    if program.go.is_compiled(jump):
        return True
    if program.instructions.knows_switches or not _has_frame_at(program, jump):
        return False
    returns = [each.address for each in transfers if each.kind == "return"]
    return bool(returns) and not any(_has_frame_at(program, at) for at in returns)


def _has_frame_at(program: Binary, address: int) -> bool:
    machine = program.architecture
    rule = program.frame_rule_at(address)
    at_entry = machine.dwarf_registers.index(machine.stack_pointer), machine.entry_frame_offset
    return rule is not None and not rule.expression and (rule.register, rule.offset) != at_entry
