"""The machine code of x86-64."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

from stapy.debuginfo.model.expressions import Address, Arithmetic, Constant, Register, ValueExpr
from stapy.debuginfo.model.locations import (
    Computed,
    InMemory,
    InRegister,
    Place,
    UnavailableError,
    bits,
)
from stapy.debuginfo.processors.instructions import (
    Branch,
    CallInstruction,
    FunctionCode,
    InstructionSet,
    SlotTransfer,
    Stubs,
    Transfer,
    UndecodableError,
)
from stapy.debuginfo.processors.operand_syntax import (
    OperandSyntax,
    in_floating_point_register,
    sum_of,
    unknown_form,
)
from stapy.debuginfo.processors.unwind_rules import Registers
from stapy.elf.file import ElfFile

_CALL = 0xE8
# jmp, jcc and loop, with a displacement of one byte and of four.
_JUMP = rb"(?s)(?=[\x70-\x7f\xe0-\xe3\xeb](.))|(?=(?:\xe9|\x0f[\x80-\x8f])(....))"
# jmp with one byte; call and jmp with four.
_BRANCH = rb"(?s)(?=\xeb(.))|(?=[\xe8\xe9](....))"
# endbr64; push; sub from rsp; call.
_PROLOGUE = rb"\xf3\x0f\x1e\xfa|\x41?[\x50-\x57]|\x48[\x81\x83]\xec|\xe8"
# endbr64; mov $index, %r11d; bnd jmp *slot(%rip).
_STUB = re.compile(rb"(?s)(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb....)?\xf2?\xff\x25(....)")
# call *slot(%rip), and the same jump.
_SLOT = re.compile(rb"(?s)\xff([\x15\x25])(....)")

_PARTS = re.compile(
    rb"(?s)(?P<prefixes>[\x26\x2e\x36\x3e\x64-\x67\xf0\xf2\xf3]*)[\x40-\x4f]?"
    rb"(?P<vector>\xc5.|\xc4..|\x62...)?(?P<opcode>.?)"
)
# After arch/x86/kernel/uprobes.c.
_BAD_PREFIX = rb"[\x26\x2e\x36\x3e\xf0]"
_REFUSED = (
    rb"[\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60-\x62\x6c-\x6f\x82\x9a\xcc-\xcf\xd4-\xd6"
    rb"\xe4-\xe7\xea\xec-\xef\xf1\xf4\xfa\xfb]"
)
# It also takes a vector instruction for the plain one with the same opcode. So it would run these
# as a jump, a nop, a call or a return.
_MISREAD = rb"[\x0f\x70-\x7f\x90\x9d\xc2\xc3\xca\xcb\xe8\xe9\xeb\xff]"

_END_BRANCH = b"\xf3\x0f\x1e\xfa"
PADDING = re.compile(rb"(?:\x66*\x2e?(?:\x90|\x0f\x1f[\x00\x40\x44\x80\x84]\x00*))*")

# These match instructions as capstone writes them.
# A barrier, or what changes only vector registers: no handler can tell whether it has run.
_UNSEEN = re.compile(
    r"lock or \w+ ptr \[rsp[^,]*, 0$|v(?:zero|(?!u?comis|p?test|pcmp.str|maskmov)\w+ [xyz]mm\d)"
)
_ABSOLUTE_TABLE = re.compile(r"qword ptr \[\w+\*8 \+ (0x\w+)\]")
_NEAR_ADDRESS = re.compile(r"\[rip \+ (\w+)\]")

_Instruction = tuple[int, int, str, str]
"""Its address, size, mnemonic and operands."""


def _registers() -> dict[str, tuple[str, int, int]]:
    """By name: the whole register, and the lowest bit and the width of this part."""
    names = {f"r{n}": (f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)}
    names |= {f"r{x}x": (f"e{x}x", f"{x}x", f"{x}l") for x in "abcd"}
    names |= {f"r{x}": (f"e{x}", x, f"{x}l") for x in ("si", "di", "bp", "sp")}
    return {f"{x}h": (f"r{x}x", 8, 8) for x in "abcd"} | {
        name: (whole, 0, 64 >> step)
        for whole, parts in names.items()
        for step, name in enumerate((whole, *parts))
    }


class _Syntax(OperandSyntax):
    _REGISTERS = _registers()

    def place(self, operand: str, size: int) -> Place:
        if operand.startswith("$"):
            return Computed(self.expression(operand[1:]), 64)
        if re.match(r"%[fg]s:", operand):
            raise UnavailableError("it is a thread-local variable")
        if operand.startswith("%"):
            whole, shift, width = self._register(operand)
            if shift or width < 8 * size:
                return Computed(bits(Register(whole), shift, width, False), 64)
            return InRegister(whole, 64)
        parts = re.fullmatch(r"([^(]*)(?:\((%\w+)?(?:, ?(%\w+)(?:, ?([1248]))?)?\))?", operand)
        if not parts or not any(parts.groups()):
            raise unknown_form()
        displacement, base, index, scale = parts.groups()
        address: ValueExpr = self.expression(displacement or "0")
        if base == "%rip" and not isinstance(address, Address):
            raise unknown_form()
        if base and base != "%rip":
            address = sum_of(address, self._value(base))
        if index:
            address = sum_of(
                address, Arithmetic("*", self._value(index), Constant(int(scale or 1)))
            )
        return InMemory(address)

    def _register(self, name: str) -> tuple[str, int, int]:
        if name[1:] in self._REGISTERS:
            return self._REGISTERS[name[1:]]
        raise in_floating_point_register() if re.match(r"%([xyz]?mm|st)", name) else unknown_form()

    def _value(self, name: str) -> ValueExpr:
        whole, shift, width = self._register(name)
        return bits(Register(whole), shift, width, False)


class _Instructions(InstructionSet):
    # endbr64; nops.
    padding = rb"(?:\xf3\x0f\x1e\xfa|\x0f\x1f\x44\x00\x00|\x90)*"
    nop = rb"\x90|\x66\x90|\x66?\x0f\x1f"
    operand_syntax = _Syntax
    unwinding = Registers(
        7,
        None,
        (6, 3),
        16,
        {bytes.fromhex("48c7c00f000000 0f05"): 40},
        ((6, 0, 1),),
        (rb"\xe8....|\xff[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7](?:.{0,2}|.{4,5})",),
        (13, 12, 14, 11, 9, 8, 10, 15, *range(8)),
    )

    def entry_padding(self, code: bytes, address: int, is_fentry: Callable[[int], bool]) -> int:
        size = super().entry_padding(code, address, is_fentry)
        if len(code) >= size + 5 and code[size] == _CALL:
            (displacement,) = struct.unpack_from("<i", code, size + 1)
            if is_fentry(address + size + 5 + displacement):
                size += 5
        return size

    def opens_with_loop(self, code: bytes) -> bool:
        # A jump to a prologue is a tail call, or else bytes that only look like a jump.
        return not re.match(_PROLOGUE, code) and super().opens_with_loop(code)

    def jump_targets(self, code: bytes) -> Iterator[int]:
        # Without decoding, every byte has to be taken as the possible start of an instruction.
        for jump in re.finditer(_JUMP, code):
            group = 1 if jump[1] else 2
            yield jump.end(group) + int.from_bytes(jump[group], "little", signed=True)

    def direct_branches(self, code: bytes, address: int) -> Iterator[Branch]:
        for found in re.finditer(_BRANCH, code):
            group = 1 if found[1] else 2
            end, is_call = address + found.end(group), code[found.start()] == _CALL
            target = end + int.from_bytes(found[group], "little", signed=True)
            yield Branch(address + found.start(), end, target, is_call)

    def stubs(self, code: bytes, address: int) -> Stubs:
        for at in range(0, len(code), 8):
            if stub := _STUB.match(code, at):
                distance = int.from_bytes(stub[1], "little", signed=True)
                yield address + at, address + stub.end() + distance

    def uprobe_obstacle(self, code: bytes) -> str | None:
        parts = _PARTS.match(code)
        assert parts
        if re.search(_BAD_PREFIX, parts["prefixes"]):
            return "an instruction with a lock or segment prefix"
        is_refused = re.match(_REFUSED, parts["opcode"])
        if parts["vector"] and (is_refused or re.match(_MISREAD, parts["opcode"])):
            return "an AVX instruction that the kernel mistakes for another"
        return "a trap or a privileged instruction" if is_refused else None

    def entry_detour(self, function: bytes, start: int) -> int:
        if function[:start] not in (b"", _END_BRANCH):
            return 0
        for at, _, mnemonic, operands in disassembler().disasm_lite(function[start:][:64], start):
            if not self.uprobe_obstacle(function[at:]):
                is_target = any(start <= each <= at for each in self.jump_targets(function))
                return 0 if is_target else at - start
            if not _UNSEEN.match(f"{mnemonic} {operands}"):
                break
        return 0

    def starts(self, body: FunctionCode) -> list[int]:
        return [at for at, *_ in _decoded(body.code, body.address)]

    def transfers(self, body: FunctionCode) -> Iterator[Transfer]:
        instructions = _decoded(body.code, body.address)
        starts, end = set(map(itemgetter(0), instructions)), body.address + len(body.code)
        has_switch = False
        for index, (at, _, mnemonic, operand) in enumerate(instructions):
            if not _is_branch(mnemonic):
                continue
            if mnemonic.endswith("ret"):
                yield Transfer(at, "computed" if operand else "return")
            elif operand[0].isdigit():
                if body.address <= (target := int(operand, 0)) < end and target not in starts:
                    raise UndecodableError
                yield Transfer(at, "jump", target)
            elif (table := _ABSOLUTE_TABLE.fullmatch(operand)) and (
                # The same instruction makes a tail call through an array of functions.
                next(self.cases(body.file, -int(table[1], 0)), 0) in starts - {body.address}
            ):
                yield Transfer(at, "table", -int(table[1], 0))
            elif "notrack" in mnemonic or _follows_table_lookup(instructions, index):
                has_switch = True
            else:
                yield Transfer(at, "computed")
        for at, size, mnemonic, operand in instructions if has_switch else ():
            if mnemonic == "lea" and (distance := _NEAR_ADDRESS.search(operand)):
                yield Transfer(at, "table", at + size + int(distance[1], 0))
        last = next((each[2] for each in reversed(instructions) if each[2] != "nop"), "")
        # A call or a system call at the very end does not return.
        if not last.endswith(("ret", "jmp", "call", "ud2", "hlt", "int3")):
            yield Transfer(instructions[-1][0], "onward", _after_padding(body.file, end))

    def cases(self, file: ElfFile, table: int) -> Iterator[int]:
        """A negative `table` is the address of one that holds addresses, and not offsets."""
        layout, base = ("<i", table) if table > 0 else ("<q", 0)
        section, size = file.section_at(abs(table)), struct.calcsize(layout)
        if section and file.section(section.name):
            entries = file.contents(section.name)[abs(table) - section.address :]
            for (entry,) in struct.iter_unpack(layout, entries[: len(entries) // size * size]):
                yield base + entry

    def calls(self, body: FunctionCode) -> Iterator[CallInstruction]:
        for at, size, mnemonic, operand in _decoded(body.code, body.address):
            if mnemonic.split()[-1] == "call":
                yield CallInstruction(at + size, int(operand, 0) if operand[0].isdigit() else None)

    def slot_transfers(self, body: FunctionCode) -> Iterator[SlotTransfer]:
        for at, size, *_ in _decoded(body.code, body.address) if _SLOT.search(body.code) else ():
            if through := _SLOT.fullmatch(body.code, at - body.address, at - body.address + size):
                slot = at + size + int.from_bytes(through[2], "little", signed=True)
                yield SlotTransfer(at, slot, (at + size) * (through[1] == b"\x15"))

    def is_taken_if_probed(self, jump: bytes) -> bool:
        return jump.removeprefix(b"\xf2")[:1] in (b"\xe9", b"\xeb")

    def is_jump_through_slot(self, code: bytes) -> bool:
        return code.startswith(b"\xff\x25")


@cache
def _is_branch(mnemonic: str) -> bool:
    name = mnemonic.split()[-1]
    return name == "ret" or name.startswith(("j", "loop"))


def _follows_table_lookup(instructions: list[_Instruction], jump: int) -> bool:
    """Whether a jump's register has just been made of a table's address and one of its entries."""
    before, register = instructions[max(jump - 2, 0) : jump], instructions[jump][3]
    return [each[2] for each in before] == ["movsxd", "add"] and before[1][3].startswith(register)


def _after_padding(file: ElfFile, address: int) -> int:
    padding = PADDING.match(file.code(address - 1, 65), 1)
    return address - 1 + padding.end() if padding else address


@lru_cache(64)
def _decoded(code: bytes, address: int) -> list[_Instruction]:
    instructions = list(disassembler().disasm_lite(code, address))
    if sum(size for _, size, _, _ in instructions) != len(code):
        raise UndecodableError
    return instructions


@cache
def disassembler() -> Any:
    """Capstone, without the details of operands."""
    import capstone

    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


INSTRUCTIONS = _Instructions()
