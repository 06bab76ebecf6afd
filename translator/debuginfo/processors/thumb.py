"""The Thumb code of ARMv7."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from stapy.debuginfo.processors.arm import INSTRUCTIONS as ARM
from stapy.debuginfo.processors.instructions import (
    Branch,
    CallInstruction,
    FunctionCode,
    InstructionSet,
    StandIn,
    Stubs,
    Transfer,
    UndecodableError,
)
from stapy.debuginfo.processors.thumb_encoding import (
    Kind,
    Operation,
    bits_at,
    decode,
    size_of,
)
from stapy.debuginfo.processors.thumb_flow import NOPS, instructions_in

_JUMPS, _DIRECT_CALLS = (Kind.JUMP, Kind.JUMP_IF_ZERO), (Kind.CALL, Kind.CALL_OF_ARM)
_FRAME = {"sp", "r7", "r11"}
_REGISTER_NAMES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
_LONGEST_PADDING, _LONGEST_BLOCK = 64, 14


class _Instructions(InstructionSet):
    nop = rb"\x00\xbf|\xc0\x46|\xaf\xf3\x00\x80"
    padding = rb"(?:%s)*" % nop
    operand_syntax = ARM.operand_syntax
    unwinding = ARM.unwinding
    knows_switches = True

    def jump_targets(self, code: bytes) -> Iterator[int]:
        return (each.target(at) for at, _, each in _in_order(code) if each.kind in _JUMPS)

    def direct_branches(self, code: bytes, address: int) -> Iterator[Branch]:
        for offset, end, operation in _in_order(code):
            if (is_call := operation.kind in _DIRECT_CALLS) or operation.kind is Kind.JUMP:
                at = address + offset
                yield Branch(at, address + end, operation.target(at), is_call)

    def stubs(self, code: bytes, address: int) -> Stubs:
        return ARM.stubs(code, address)

    def uprobe_obstacle(self, code: bytes) -> str | None:
        return "a Thumb instruction"

    def starts(self, body: FunctionCode) -> list[int]:
        return list(instructions_in(body))

    def transfers(self, body: FunctionCode) -> Iterator[Transfer]:
        instructions = list(instructions_in(body).values())
        for each in instructions:
            kind = each.operation.kind
            if each.is_switch:
                continue
            if kind in _JUMPS:
                yield Transfer(each.address, "jump", each.target)
            elif kind is Kind.RETURN:
                yield Transfer(each.address, "return", each.operation.number)
            elif kind is Kind.COMPUTED:
                yield Transfer(each.address, "computed")
            elif kind in (Kind.ODD_RETURN, Kind.OTHER_USE_OF_PC):
                raise UndecodableError
        end = body.address + len(body.code)
        last = next((each for each in reversed(instructions) if each.bits not in NOPS), None)
        if last and instructions[-1].end == end and not (last.is_final or last.is_call):
            padding = self.entry_padding(body.file.code(end, _LONGEST_PADDING), end, bool)
            yield Transfer(instructions[-1].address, "onward", end + padding)

    def calls(self, body: FunctionCode) -> Iterator[CallInstruction]:
        for each in instructions_in(body).values():
            if each.is_call:
                is_direct = each.operation.kind in _DIRECT_CALLS
                yield CallInstruction(each.end, each.target if is_direct else None)

    def is_taken_if_probed(self, jump: bytes) -> bool:
        return decode(bits_at(jump)).kind is not Kind.JUMP_IF_ZERO

    def is_skippable(self, body: FunctionCode, address: int) -> bool:
        # Most instructions have nothing like an `it` before them, which spares decoding.
        end = address - body.address
        if b"\xbf" not in body.code[max(end - _LONGEST_BLOCK, 0) : end][1::2]:
            return False
        found = instructions_in(body).get(address)
        return bool(found and found.it_address)

    def stand_ins(
        self,
        body: FunctionCode,
        address: int,
        can_probe: Callable[[int], bool],
        patched: list[Transfer],
    ) -> list[StandIn]:
        """Only the last instruction of a block can jump, so all are reached if its `it` is."""
        start = instructions_in(body)[address].it_address
        assert start
        earlier = body.code[start + 2 - body.address : address - body.address]
        stale = frozenset(
            name for each in disassembler().disasm(earlier, 0) for name in _outdated(each)
        )
        return [StandIn(start, "", stale)]


def _in_order(code: bytes) -> Iterator[tuple[int, int, Operation]]:
    """The extent of each instruction. Constants are read as code too."""
    at = 0
    while at + 2 <= len(code):
        bits = bits_at(code, at)
        yield at, at + size_of(bits), decode(bits)
        at += size_of(bits)


def _outdated(instruction: Any) -> set[str]:
    """The registers that it writes, or writes through."""
    if not instruction.id:
        return {*_FRAME, "lr", *(f"r{number}" for number in range(13))}
    names = (instruction.reg_name(each) for each in instruction.regs_access()[1])
    found = {_REGISTER_NAMES.get(name, name) for name in names} - {"cpsr", "apsr"}
    if instruction.mnemonic.startswith(("st", "vst")):
        base = re.search(r"\[(\w+)|^(\w+)!?, \{", instruction.op_str)
        name = base[1] or base[2] if base else "sp"
        name = _REGISTER_NAMES.get(name, name)
        found |= _FRAME if name in _FRAME else {name}
    return found


@cache
def disassembler() -> Any:
    """Capstone, for what needs every operand."""
    import capstone

    decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB)
    decoder.detail = decoder.skipdata = True
    return decoder


INSTRUCTIONS = _Instructions()
