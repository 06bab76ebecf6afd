"""Reads from a function's machine code which of its instructions use which of its stack."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from stapy.debuginfo.dwarf.thumb_listing import thumb_listing

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

_CFA = "cfa"
# Capstone's name for each ELF machine, and for its mode.
_DECODERS = {62: ("X86", "64"), 183: ("ARM64", "ARM"), 40: ("ARM", "ARM")}
_NUMBER = r"(?:0x[\da-f]+|\d+)"
_CONDITION = "(?:eq|ne|[cv][sc]|h[si]|l[oset]|mi|pl|g[et])"
_CALL = re.compile(rf"(?:notrack )?call|bl(?:x|r\w*)?|blx?{_CONDITION}")
_JUMP = re.compile(r"(?:notrack |bnd )?jmp|b|bx|br|tb[bh]")
_BRANCH = re.compile(rf"j\w+|b[.x]?{_CONDITION}|[ct]bn?z")
_END = re.compile(r"(?:repz? |bnd )?ret\w*|ud2|hlt|brk|udf|\.byte")
_INTEL_MEMORY = re.compile(rf"(?:(\w+) ptr )?\[(\w+)( \+ r[^-+]+)?(?: ([-+]) ({_NUMBER}))?\]")
_INTEL_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32}
_INTEL_STORE = re.compile(r"v?mov|set|fi?st|v?pextr|v?extract")
_INTEL_TEST = re.compile(r"cmp|test|bt$|push|call|jmp|i?div|i?mul|nop|prefetch|f")
_RISC_MEMORY = re.compile(rf"(.*), \[(\w+)(?:, #(-?{_NUMBER})|(, .*))?\](!|, .*)?")
_RISC_LIST = re.compile(r"(\w+)(!?), \{(.*)\}")
_RISC_PART = re.compile(rf"(?:ld|st)u?rs?([bhw]){_CONDITION}?")
_RISC_SUM = re.compile(rf"(?:add|sub|mov){_CONDITION}?")
_RISC_SIZES = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16}
_SYNONYMS = {"sb": "r9", "sl": "r10", "ip": "r12"}


class Slot(NamedTuple):
    """Some bytes of a stack frame, from the CFA or, if that is not known, from a register."""

    base: str
    offset: int
    size: int = 1

    def overlaps(self, other: Slot) -> bool:
        distance = other.offset - self.offset
        return self.base == other.base and -other.size < distance < self.size

    @property
    def is_argument(self) -> bool:
        return self.base == _CFA and self.offset >= 0

    def moved(self, distance: int, size: int = 1) -> Slot:
        return Slot(self.base, self.offset + distance, size)


class Step(NamedTuple):
    """One instruction: where control goes next, and which stack slots it uses."""

    address: int
    successors: tuple[int, ...] | None
    """None for a jump to an address that it computes."""
    loads: Slot | None = None
    stores: Slot | None = None
    writes_memory: bool = False
    addresses: tuple[Slot, ...] = ()
    """Those that it computes or, for a call, passes."""
    callee: int | None = None
    """0 for a call through a pointer."""


def steps_of(program: Binary, parts: list[range]) -> dict[int, Step]:
    """The instructions in some ranges of addresses. Empty for code that cannot be decoded."""
    if program.file.machine not in _DECODERS:
        return {}
    reader = _Reader(program)
    return {
        step.address: step
        for part in parts
        if part and program.file.code_section_at(part.start)
        for step in reader.read(part)
    }


def slot_at(program: Binary, address: int, register: str) -> Slot | None:
    """Where the stack pointer or the frame pointer points at an instruction."""
    machine, rule = program.architecture, program.frame_rule_at(address)
    if rule and not rule.expression and machine.dwarf_registers[rule.register] == register:
        return Slot(_CFA, -rule.offset)
    return Slot(register, 0) if register == machine.stack_pointer else None


class _Reader:
    """Follows pointers into the frame in order of address, which suits compiled code."""

    def __init__(self, program: Binary) -> None:
        self._program = program
        self._machine = program.architecture
        self._pointers: dict[str, Slot] = {}
        self._address = 0

    def read(self, part: range) -> Iterator[Step]:
        file = self._program.file
        if self._program.is_thumb(part.start):
            instructions = thumb_listing(self._program, part)
        else:
            code = file.code(part.start, len(part))
            instructions = _decoder(file.machine).disasm_lite(code, part.start)
        access = self._access if self._machine.link_register else self._intel_access
        for address, size, mnemonic, operands in instructions:
            self._address, step = address, Step(address, (address + size,))
            yield self._transfer(step, mnemonic, operands) or access(step, mnemonic, operands)

    def _transfer(self, step: Step, mnemonic: str, operands: str) -> Step | None:
        last = operands.rpartition(" ")[2].lstrip("#")
        target = int(last, 0) if re.fullmatch(_NUMBER, last) else None
        if _CALL.fullmatch(mnemonic):
            passed = (self._pointers.pop(each, None) for each in self._machine.argument_registers)
            addresses = tuple(filter(None, passed))
            self._pointers.pop(self._machine.result_registers[0], None)
            return step._replace(callee=target or 0, addresses=addresses)
        is_return = operands.endswith("pc}") or (mnemonic[:2] == "bx" and operands == "lr")
        if _END.fullmatch(mnemonic) or (is_return and mnemonic in ("pop", "ldm", "bx")):
            return step._replace(successors=())
        if _JUMP.fullmatch(mnemonic) or operands.startswith("pc,"):
            return step._replace(successors=None if target is None else (target,))
        if _BRANCH.fullmatch(mnemonic) or is_return:
            return step._replace(successors=(*(step.successors or ()), target or 0))
        return None

    def _intel_access(self, step: Step, mnemonic: str, operands: str) -> Step:
        first, _, rest = operands.partition(", ")
        is_written, value = not _INTEL_TEST.match(mnemonic), None
        if memory := _INTEL_MEMORY.search(operands):
            width, base, index, sign, distance = memory.groups()
            offset = int(sign + distance, 0) if distance else 0
            slot = self._slot(base, offset, _INTEL_SIZES.get(width, 8))
            if slot and (index or mnemonic == "lea"):
                step = step._replace(addresses=(slot.moved(0),))
                value = None if index else slot.moved(0)
            elif "[" in first and is_written:
                loads = None if _INTEL_STORE.match(mnemonic) else slot
                step = step._replace(loads=loads, stores=slot)
            else:
                step = step._replace(loads=slot)
        elif mnemonic == "mov" and (value := self._slot(rest, 0)):
            step = step._replace(addresses=(value,))
        if is_written:
            whole = re.sub(r"^e|(?<=\d)d$", lambda part: "r" * (part[0] == "e"), first)
            self._assign(whole, value)
        return step._replace(writes_memory=is_written and "[" in first)

    def _access(self, step: Step, mnemonic: str, operands: str) -> Step:
        """For a processor on which only loads and stores use memory."""
        is_store = mnemonic.startswith(("st", "vst"))
        if memory := _RISC_MEMORY.fullmatch(operands):
            listed, base, distance, index, update = memory.groups()
            registers = listed.split(", ")
            part = _RISC_PART.fullmatch(mnemonic)
            size = _RISC_SIZES.get(part[1] if part else listed[0], 4) * len(registers)
            slot = None if index else self._slot(base, int(distance or "0", 0), size)
            if update:
                moved = slot.moved(0) if slot and update == "!" else None
                self._assign(base, moved)
                step = step._replace(addresses=(moved,) if moved else ())
        elif (memory := _RISC_LIST.fullmatch(operands)) and mnemonic[:3] in ("ldm", "stm"):
            registers, order = memory[3].split(", "), mnemonic[3:5]
            size = 4 * len(registers)
            slot = self._slot(memory[1], {"db": -size, "da": 4 - size, "ib": 4}.get(order, 0), size)
            if memory[2]:
                self._assign(memory[1], None)
        else:
            return self._arithmetic(step, mnemonic, operands)
        if is_store:
            return step._replace(stores=slot, writes_memory=True)
        for register in registers:
            self._assign(register, None)
        return step._replace(loads=slot)

    def _arithmetic(self, step: Step, mnemonic: str, operands: str) -> Step:
        result, *sources = operands.split(", ")
        value = None
        if _RISC_SUM.fullmatch(mnemonic) and 1 <= len(sources) <= 2:
            distance = sources[1] if sources[1:] else "#0"
            if re.fullmatch(f"#{_NUMBER}", distance):
                sign = -1 if mnemonic.startswith("sub") else 1
                value = self._slot(sources[0], sign * int(distance[1:], 0))
        if not mnemonic.startswith(("cm", "tst", "teq", "ccm", "push")):
            self._assign(re.sub(r"^w", "x", result), value)
        is_taken = value and result != self._machine.stack_pointer
        return step._replace(addresses=(value,)) if value and is_taken else step

    def _slot(self, register: str, offset: int, size: int = 1) -> Slot | None:
        register = self._known_as(register)
        start = slot_at(self._program, self._address, register) or self._pointers.get(register)
        return start.moved(offset, size) if start else None

    def _assign(self, register: str, value: Slot | None) -> None:
        if value:
            self._pointers[self._known_as(register)] = value
        else:
            self._pointers.pop(self._known_as(register), None)

    def _known_as(self, register: str) -> str:
        if register == "fp":
            return "r11" if self._machine.word_size == 4 else "x29"
        return _SYNONYMS.get(register, register)


@cache
def _decoder(machine: int) -> Any:
    import capstone

    family, mode = _DECODERS[machine]
    decoder = capstone.Cs(
        getattr(capstone, f"CS_ARCH_{family}"), getattr(capstone, f"CS_MODE_{mode}")
    )
    decoder.skipdata = True  # ARM code has constants among its instructions.
    return decoder
