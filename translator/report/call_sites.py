"""The instructions at which the chosen calls start and end.

A call's end is seen at a return instruction or, if other code returns for it, just after the call
instruction. Unlike a `.return` probe, this keeps nothing in the kernel: the report pairs the hits.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.returns import is_switch
from stapy.debuginfo.code.transfers import calls_in, instruction_starts, transfers_in
from stapy.debuginfo.processors.instructions import Transfer, UndecodableError
from stapy.elf.symbols import FunctionSymbol
from stapy.probes.user.uprobe_limits import obstacle_at, probed_instead
from stapy.report.call_choice import Choice
from stapy.report.call_table import STUB_RETURN, CallTable, HitRole

# Code goes on after a call of one of these when frames have been abandoned.
_LANDINGS = r"_*(?:sig)?setjmp|__cxa_begin_catch"
_MOST_STEPS_AFTER_CALL = 8
_FUNCTIONS_READ_QUIETLY = 3000


class SitePlanner:
    """Adds the sites of `table.functions` to the table."""

    def __init__(self, program: Binary, table: CallTable, choice: Choice) -> None:
        self._program, self._table, self._stubs = program, table, choice.stubs
        self._slot_calls = {x.address: x for x in choice.slot_calls if x.slot in table.functions}
        self._slots = {each.return_address: each.slot for each in choice.slot_calls}
        self._imports = choice.stubs | {x.slot: name for x, name in choice.slot_calls.items()}
        self._jumpers: dict[int, set[int]] = defaultdict(set)
        """For each function, those that jump to it."""
        self._leaky: set[int] = set()
        """The functions whose calls may end at an instruction without a probe."""
        self.callees: dict[int, int] = {}
        """For each site after a direct call, the function that was called."""

    def plan(self) -> None:
        program, pending = self._program, []
        for address in self._table.functions:
            if address in self._stubs:
                self._table.add_role(address, HitRole.ENTRY, address)
                self._leaky.add(address)
                # Nothing shows where the functions of stripped 32-bit ARM code are.
                if program.takes_traps and not program.debug_file.section(".symtab"):
                    self._table.add_role(address + STUB_RETURN, HitRole.RETURN, address)
            elif address in self._imports:
                self._leaky.add(address)
            elif function := program.function_around(address):
                self._table.add_role(probed_instead(program, address), HitRole.ENTRY, address)
                pending.append(function)
        seen = set(pending)
        for function in pending:
            callees = set(self._follow(function)) - seen
            seen |= callees
            pending += sorted(callees)
        for at, slot, link in self._slot_calls.values():
            if caller := program.function_around(at):
                self._table.add_role(at, HitRole.CALL, caller.address)
                self._table.slot_calls[at] = slot, link
                self._jumpers[slot] |= set() if link else {caller.address}
        self._watch_callers()

    def _follow(self, function: FunctionSymbol) -> Iterator[FunctionSymbol]:
        """Probes the ways out of a function, and gives the functions that they lead to."""
        program, start = self._program, function.address
        transfers = self._transfers(function)
        if not transfers:
            self._leaky.add(start)
        for at, kind, number in transfers:
            if kind == "jump" and 0 <= number - start < function.size:
                if number == start and start in self._table.functions:
                    self._table.functions[start] = self._table.functions[start]._replace(loops=True)
            elif kind == "computed" and is_switch(program, at, transfers):
                continue
            elif obstacle_at(program, at):
                self._leaky.add(start)
            elif kind == "return":
                self._table.add_role(at, HitRole.RETURN, start, popped=4 * number.bit_count())
            elif kind == "jump" and (callee := self._decodable_at(number)):
                if number == callee.address and not callee.is_cold:
                    self._table.add_role(at, HitRole.JUMP, start)
                self._jumpers[callee.address].add(start)
                yield callee
            else:
                self._leaky.add(start)
                self._table.add_role(
                    at, HitRole.OUT if self._leaves(at, kind, number) else HitRole.JUMP, start
                )

    def _leaves(self, at: int, kind: str, target: int) -> bool:
        """Whether a hit of a jump shows that the call goes on in code without probes."""
        code, instructions = self._program.file.code(at, 4), self._program.instructions_at(at)
        if kind == "jump":
            return target not in self._table.functions and instructions.is_taken_if_probed(code)
        return at not in self._slot_calls and instructions.is_jump_through_slot(code)

    def _transfers(self, function: FunctionSymbol) -> list[Transfer]:
        try:
            transfers = transfers_in(self._program, function)
            return [each for each in transfers if each.kind not in ("table", "onward")]
        except UndecodableError:
            return []

    def _decodable_at(self, address: int) -> FunctionSymbol | None:
        program = self._program
        if address in self._stubs or (program.why_no_traps and program.is_thumb(address)):
            return None
        function = program.function_around(address)
        return function if function and function.size else None

    def _watch_callers(self) -> None:
        program, chosen = self._program, self._table.functions
        landings = {at for at, name in self._imports.items() if re.fullmatch(_LANDINGS, name)}
        landings |= {s.address for s in program.symbols.functions_matching(_LANDINGS.encode())}
        leaky = self._with_jumpers(self._leaky) & chosen.keys()
        if not leaky and not landings:
            return
        starts = {s.address for s in (*program.symbols.functions(), *program.unnamed_functions)}
        functions = sorted(set(filter(None, map(self._decodable_at, starts))))
        calls = {}
        for done, function in enumerate(functions):
            if len(functions) > _FUNCTIONS_READ_QUIETLY:
                program.reporter.progress(f"reading the code of {program}", done, len(functions))
            for _, kind, number in self._transfers(function):
                if kind == "jump" and (number in starts or number in self._stubs):
                    self._jumpers[number].add(function.address)
            with suppress(UndecodableError):
                calls[function] = list(calls_in(program, function))

        watched = self._with_jumpers(leaky) | landings
        # Probing every call through a pointer would undo the saving of --function.
        is_everywhere = not leaky.isdisjoint(self._imports)
        for function, instructions in calls.items():
            is_followed = function.address in chosen or function.is_cold
            watches_pointers = is_everywhere or (bool(leaky) and is_followed)
            for link, target in instructions:
                callee = self._slots.get(link, target)
                if callee in watched or (callee is None and watches_pointers):
                    self._watch(function, link, callee)

    def _with_jumpers(self, functions: Iterable[int]) -> set[int]:
        found = set(pending := list(functions))
        for address in pending:
            pending += self._jumpers[address] - found
            found |= self._jumpers[address]
        return found

    def _watch(self, function: FunctionSymbol, link: int, callee: int | None) -> None:
        """At the first instruction that can be probed from `link` on."""
        starts = instruction_starts(self._program, function)
        following = starts[(index := bisect_left(starts, link)) : index + _MOST_STEPS_AFTER_CALL]
        if link not in following:
            self._table.dead_ends.add(link)
        elif address := next((at for at in following if not obstacle_at(self._program, at)), 0):
            self._table.add_role(address, HitRole.BACK, function.address, link=link)
            if callee is not None:
                self.callees[address] = callee
