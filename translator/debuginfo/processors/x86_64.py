"""The machine code of x86-64."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from stapy.debuginfo.instructions import (
    Body,
    Branch,
    CallInstruction,
    HiddenReturnError,
    InstructionSet,
    Stubs,
    Transfer,
)
from stapy.debuginfo.operand_syntax import (
    OperandSyntax,
    in_floating_point_register,
    sum_of,
    unknown_form,
)
from stapy.debuginfo.places import Computed, InMemory, InRegister, Place, UnavailableError, bits
from stapy.debuginfo.unwind_rules import Registers
from stapy.debuginfo.values import Address, Arithmetic, Constant, Register, Value

_CALL = 0xE8
# jmp, jcc and loop, with a displacement of one byte and of four.
_JUMP = rb"(?s)(?=[\x70-\x7f\xe0-\xe3\xeb](.))|(?=(?:\xe9|\x0f[\x80-\x8f])(....))"
# jmp with one byte; call and jmp with four.
_BRANCH = rb"(?s)(?=\xeb(.))|(?=[\xe8\xe9](....))"
# endbr64; push; sub from rsp; call.
_PROLOGUE = rb"\xf3\x0f\x1e\xfa|\x41?[\x50-\x57]|\x48[\x81\x83]\xec|\xe8"
# endbr64; mov $index, %r11d; bnd jmp *slot(%rip).
_STUB = re.compile(rb"(?s)(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb....)?\xf2?\xff\x25(....)")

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
        address: Value = self.expression(displacement or "0")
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

    def _value(self, name: str) -> Value:
        whole, shift, width = self._register(name)
        return bits(Register(whole), shift, width, False)


class _Instructions(InstructionSet):
    # endbr64; nops.
    padding = rb"(?:\xf3\x0f\x1e\xfa|\x0f\x1f\x44\x00\x00|\x90)*"
    nop = rb"\x90|\x66\x90|\x66?\x0f\x1f"
    operand_syntax = _Syntax
    unwinding = Registers(7, None, (6, 3), 16, {bytes.fromhex("48c7c00f000000 0f05"): 40})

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

    def starts(self, body: Body) -> list[int]:
        return [at for at, *_ in _decoded(body.code, body.address)]

    def transfers(self, body: Body) -> Iterator[Transfer]:
        for at, _, mnemonic, operand in _decoded(body.code, body.address):
            *prefixes, name = mnemonic.split()
            if name == "ret":
                yield Transfer(at, "computed" if operand else "return")
            elif name.startswith("j") and operand[:1].isdigit():
                yield Transfer(at, "jump", int(operand, 0))
            elif name == "jmp" and "notrack" not in prefixes:
                yield Transfer(at, "computed")

    def calls(self, body: Body) -> Iterator[CallInstruction]:
        for at, size, mnemonic, operand in _decoded(body.code, body.address):
            if mnemonic.endswith("call"):
                yield CallInstruction(at + size, int(operand, 0) if operand[0].isdigit() else None)

    def is_taken_if_probed(self, jump: bytes) -> bool:
        return jump.removeprefix(b"\xf2")[:1] in (b"\xe9", b"\xeb")

    def is_jump_through_slot(self, code: bytes) -> bool:
        return code.startswith(b"\xff\x25")


@lru_cache(64)
def _decoded(code: bytes, address: int) -> list[tuple[int, int, str, str]]:
    """The address, size, mnemonic and operands of each instruction."""
    instructions = list(_decoder().disasm_lite(code, address))
    if sum(size for _, size, _, _ in instructions) != len(code):
        raise HiddenReturnError("made of instructions that cannot all be decoded")
    return instructions


@cache
def _decoder() -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


INSTRUCTIONS = _Instructions()
