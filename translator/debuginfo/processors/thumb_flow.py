"""Tells a Thumb function's instructions from the constants and the tables among them.

A breakpoint on a constant would change it, and a stripped file does not say where those are. So
the code is read in order of address, and each instruction that refers to data marks it. The result
counts only if it is consistent: no jump may lead into data or into the middle of an instruction,
and every way out of the function must be reachable from its entry.
"""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from stapy.debuginfo.processors.instructions import FunctionCode, UndecodableError
from stapy.debuginfo.processors.thumb_encoding import (
    ALWAYS,
    PC,
    Kind,
    Operation,
    bits_at,
    decode,
    size_of,
)

NOPS = (0xBF00, 0x46C0, 0xF3AF8000)
_JUMPS = (Kind.JUMP, Kind.JUMP_IF_ZERO)
_FINAL = (Kind.JUMP, Kind.RETURN, Kind.COMPUTED, Kind.ODD_RETURN, Kind.TABLE, Kind.TRAP)
_CALLS = (Kind.CALL, Kind.CALL_OF_ARM, Kind.CALL_BY_REGISTER)
_HI, _ADD_TO_LR = 8, 0x4486
_MOST_PASSES = 4
_STEPS_FROM_BOUND = 4


class Instruction(NamedTuple):
    """A Thumb instruction in its function."""

    address: int
    bits: int
    operation: Operation
    it_address: int | None = None
    """Of the `it` that makes it conditional."""
    is_switch: bool = False
    """It jumps through a table, which leads only to its own function."""

    @property
    def end(self) -> int:
        return self.address + size_of(self.bits)

    @property
    def target(self) -> int:
        return self.operation.target(self.address)

    @property
    def is_final(self) -> bool:
        """Whether what follows cannot be reached through it."""
        kind, _, _, condition, _ = self.operation
        return kind in _FINAL and condition == ALWAYS and self.it_address is None

    @property
    def is_call(self) -> bool:
        return self.operation.kind in _CALLS


@lru_cache(64)
def instructions_in(body: FunctionCode) -> dict[int, Instruction]:
    """A function's instructions in order, by address. Raises `UndecodableError`."""
    reader = _Reader(body)
    if body.symbols.has_mapping_symbols:
        reader.read()
        return reader.instructions
    # A load may refer back to a constant, which has by then been taken for code.
    for _ in range(_MOST_PASSES):
        if reader.read():
            return reader.checked()
    raise UndecodableError


def read_run(section: FunctionCode, run: range) -> tuple[list[int], set[int]]:
    """The cases of the switch that a run of instructions ends in, and the data that it reads."""
    reader = _Reader(section)
    reader.read(run)
    return reader.cases, reader.data


class _Reader:
    def __init__(self, body: FunctionCode) -> None:
        self._code, self._symbols = body.code, body.symbols
        self._extent = range(body.address, body.address + len(body.code))
        self.data: set[int] = set()
        """The address of each halfword that is known not to be code."""

    def read(self, part: range | None = None) -> bool:
        """One pass, perhaps over a part. False if it finds data among what it took for code."""
        self._found: list[Instruction] = []
        self._targets: set[int] = set()
        self._leads_to: dict[int, list[int]] = defaultdict(list)
        self._objects: set[int] = set()
        """Data whose address is taken, and whose size is therefore unknown."""
        part = part or self._extent
        at, it_address, left = part.start, None, 0
        while (at := self._next_code(at, part.stop)) < part.stop:
            bits = bits_at(self._code, at - self._extent.start)
            operation = decode(bits)
            self._found.append(Instruction(at, bits, operation, it_address if left else None))
            left = max(left - 1, 0)
            if operation.kind is Kind.IT:
                it_address, left = at, operation.number
            elif operation.kind is not Kind.PLAIN:
                self._note(self._found[-1])
            at += size_of(bits)
        return not any(x.address in self.data or x.end - 2 in self.data for x in self._found)

    @property
    def instructions(self) -> dict[int, Instruction]:
        return {each.address: each for each in self._found}

    @property
    def cases(self) -> list[int]:
        last = self._found[-1] if self._found else None
        return self._leads_to[last.address] if last and last.is_switch else []

    def checked(self) -> dict[int, Instruction]:
        found = self.instructions
        inside = {target for target in self._targets if target in self._extent}
        if self._extent.start not in found or not inside <= found.keys():
            raise UndecodableError
        for each, following in zip(self._found, [*self._found[1:], None], strict=True):
            kind = each.operation.kind
            # What was taken for an object may be a row of jumps.
            is_blind = kind is Kind.COMPUTED and not each.is_switch and self._objects
            if is_blind or kind is Kind.OTHER_USE_OF_PC or each.end > self._extent.stop:
                raise UndecodableError
            is_cut = (following.address if following else self._extent.stop) != each.end
            if is_cut and not (each.is_final or each.is_call or each.bits in NOPS):
                raise UndecodableError
        # A landing pad is reached by no jump, but so is data that no instruction has revealed.
        if any(self._leaves(found[at]) for at in found.keys() - self._reachable(found)):
            raise UndecodableError
        return found

    def _reachable(self, found: dict[int, Instruction]) -> set[int]:
        reached, pending = set(), [self._extent.start]
        while pending:
            if (each := found.get(pending.pop())) and each.address not in reached:
                reached.add(each.address)
                pending += self._leads_to.get(each.address, ())
                pending += () if each.is_final else (each.end,)
        return reached

    def _leaves(self, instruction: Instruction) -> bool:
        kind = instruction.operation.kind
        if kind in _JUMPS:
            return instruction.target not in self._extent
        return kind in (Kind.RETURN, Kind.COMPUTED) and not instruction.is_switch

    def _next_code(self, at: int, stop: int) -> int:
        symbols = self._symbols
        if symbols.has_mapping_symbols:
            while at < stop and symbols.is_data(at):
                at += 2
            if at < stop and not symbols.is_thumb(at):
                raise UndecodableError
            return at
        is_in_object = False
        while at < stop:
            is_in_object = (is_in_object or at in self._objects) and at not in self._targets
            if not is_in_object and at not in self.data:
                break
            at += 2
        return at

    def _note(self, instruction: Instruction) -> None:
        kind, _, number, _, aligns_pc = instruction.operation
        if kind in _JUMPS:
            self._add_target(instruction.target)
        elif kind is Kind.LITERAL:
            self._mark(instruction.target, number)
        elif kind is Kind.TABLE:
            self._read_offsets(instruction.end, number)
        elif kind is Kind.COMPUTED or (kind is Kind.RETURN and not number):
            self._read_addresses(instruction)
        elif kind is Kind.ADDRESS and aligns_pc and instruction.target % 2 == 0:
            following = bits_at(self._code, instruction.end - self._extent.start)
            # ldrd, with no offset, from the register that has just been set.
            if following & 0xFFFF00FF == 0xE9D00000 | _result_of_adr(instruction.bits) << 16:
                self._mark(instruction.target, 8)
            elif instruction.target in self._extent:
                self._objects.add(instruction.target)
                self._mark(instruction.target, 2)

    def _add_target(self, address: int) -> None:
        self._targets.add(address)
        self._leads_to[self._found[-1].address].append(address)

    def _mark(self, address: int, size: int) -> None:
        self.data.update(range(address & ~1, address + size, 2))

    def _number_at(self, address: int, size: int) -> int:
        offset = address - self._extent.start
        return int.from_bytes(self._code[offset : offset + size], "little", signed=size == 4)

    def _read_offsets(self, table: int, size: int) -> None:
        """The table of a tbb or a tbh, which ends where code is known to start."""
        end = min((each for each in self._targets if each > table), default=self._extent.stop)
        if (count := self._bound()) is not None:
            end = min(end, table + size * count)
        at = table
        while at < min(end, self._extent.stop):
            # A zero pads the table, or stands for a case that cannot arise.
            if distance := 2 * self._number_at(at, size):
                self._add_target(table + distance)
                end = min(end, table + distance)
            at += size
        self._mark(table, at - table)
        self._found[-1] = self._found[-1]._replace(is_switch=True)

    def _bound(self) -> int | None:
        """The number of cases, if the usual `cmp INDEX, #N; bhi` comes just before the jump."""
        *earlier, jump = self._found[-_STEPS_FROM_BOUND:]
        index = jump.bits & 0xF
        for compare, branch in pairwise(earlier):
            is_narrow = index < 8 and compare.bits >> 8 == 0x28 | index
            is_comparison = is_narrow or compare.bits >> 8 == 0xF1B00F | index << 8
            if is_comparison and branch.operation.condition == _HI:
                return (compare.bits & 0xFF) + 1
        return None

    def _read_addresses(self, jump: Instruction) -> None:
        """gcc's table of words, after `adr; ldr pc` or after `adr; ldr; add; bx`.

        The register of those may be lr, which makes the jump look like a return.
        """
        table = jump.end + 3 & ~3
        is_absolute = jump.bits & 0xFFF0FFF0 == 0xF8500020 | PC << 12
        setter = self._found[max(len(self._found) - (2 if is_absolute else 4), 0)]
        if setter.operation.kind is not Kind.ADDRESS or setter.target != table:
            if self._found[-2:][0].bits & ~0x78 == _ADD_TO_LR:
                self._found[-1] = jump._replace(operation=Operation(Kind.ODD_RETURN))
            return
        at, end = table, self._extent.stop
        while at + 4 <= end and at not in self._targets:
            target = self._number_at(at, 4) + (0 if is_absolute else table) - 1
            if target % 2 or target not in self._extent:
                break
            self._add_target(target)
            end = min(end, target) if target > table else end
            at += 4
        if at > table:
            self._mark(jump.end, at - jump.end)
            self._objects.discard(table)
            self._found[-1] = jump._replace(is_switch=True)


def _result_of_adr(bits: int) -> int:
    return bits >> 8 & (0xF if size_of(bits) == 4 else 7)
