"""Goes on up a sample's user stack, from the frame at which the script had no tables.

It follows the rules as runtime/core/stacks/unwind_step.h does, but on a copy of the stack.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from stapy.arch.architecture import Architecture
from stapy.debuginfo.processors import instructions_of
from stapy.debuginfo.processors.unwind_rules import (
    CFA,
    OUTERMOST_RULE,
    SIGNAL_FRAME,
    Rule,
    is_only_at_calls,
    parts_of,
)
from stapy.report.address_spaces import AddressSpaces, Mapping
from stapy.report.names import printable

if TYPE_CHECKING:
    from stapy.debuginfo.unwind.lookup import ImageLookup
    from stapy.report.code_files import CodeFiles

TOO_DEEP = "they are too deep"
LOST = "a return address leads to no known code"
CHUNK = 512
MOST_FRAMES = 1024
_LARGEST_FRAME = 1 << 23
_ADDRESS_MASK = (1 << 48) - 1
"""Clears pointer authentication codes."""


class Generated(NamedTuple):
    """A frame in generated code, which can be named only once the trace has been read."""

    pid: int
    address: int


class Snapshot(NamedTuple):
    """A thread at the frame where the script stopped."""

    pid: int
    time: int
    architecture: Architecture
    pc: int
    follows_call: bool
    registers: dict[int, int]
    """By DWARF number."""
    stack: dict[int, bytes]
    """Pieces of `CHUNK` bytes, by their addresses."""


class HostUnwinder:
    """Yields the names of the frames, innermost first. Then `cut` says why there are no more."""

    def __init__(self, start: Snapshot, spaces: AddressSpaces, files: CodeFiles | None) -> None:
        self._start, self._spaces, self._files = start, spaces, files
        self.pc, self._follows_call, self._values = start.pc, start.follows_call, start.registers
        self._word_size = start.architecture.word_size
        self._abi = instructions_of(start.architecture).unwinding
        self._floor = self._values.get(self._abi.stack_pointer, 0)
        self._lacks_stack = False
        self.cut: str | None = TOO_DEEP

    def frames(self) -> Iterator[str | Generated]:
        for number in range(MOST_FRAMES):
            address = self.pc - self._follows_call
            if not (mapping := self._mapping_at(address)):
                yield from ["[unknown]"] * (number == 0)
                self.cut = None if number and not self.pc else LOST
                return
            image, place = self._place(mapping, address)
            file = (
                printable(posixpath.basename(mapping.file.path)).strip("[]") if mapping.file else ""
            )
            if image and (name := image.name_at(place)):
                yield file * name.startswith("+") + printable(name)
            else:
                yield f"[{file}]" if file else Generated(self._start.pid, address)
            rule = image.rule_at(place) if image else None
            if rule == OUTERMOST_RULE:
                self.cut = None
                return
            if not (rule and self._apply(rule)) and not self._follow_record(mapping):
                self.cut = self._reason(file, image)
                return

    def _reason(self, file: str, image: ImageLookup | None) -> str:
        if not file:
            return "generated code has no frame pointer"
        if not image:
            return f"{file} was not found here; try --sysroot or -d"
        return (
            "the stack could not all be copied"
            if self._lacks_stack
            else f"no frame is known in {file}"
        )

    def _mapping_at(self, address: int) -> Mapping | None:
        return self._spaces.mapping_at(self._start.pid, self._start.time, address)

    def _place(self, mapping: Mapping, address: int) -> tuple[ImageLookup | None, int]:
        if not mapping.file or not self._files:
            return None, 0
        image = self._files.open(mapping.file, self._spaces.users[mapping.file])
        if not image or image.architecture is not self._start.architecture:
            return None, 0
        return image, image.place_of(address - mapping.start + mapping.offset)

    def _word(self, address: int) -> int | None:
        at = address % CHUNK
        word = self._start.stack.get(address - at, b"")[at : at + self._word_size]
        self._lacks_stack |= not word
        return int.from_bytes(word, "little") if len(word) == self._word_size else None

    def _evaluate(self, place: int, cfa: int = 0) -> int | None:
        base, offset, is_stored = parts_of(place)
        if (value := cfa if base == CFA else self._values.get(base)) is None:
            return None
        return self._word(value + offset) if is_stored else value + offset

    def _apply(self, rule: Rule) -> bool:
        abi, self._lacks_stack = self._abi, False
        cfa = self._evaluate(rule.cfa)
        if cfa is None or (is_only_at_calls(rule) and not self._follows_call):
            return False
        if rule.return_address == SIGNAL_FRAME:
            slots = [*(abi.signal_slots or range(abi.total)), abi.total]
            *words, pc = (self._word(cfa + self._word_size * slot) for slot in slots)
            return self._enter(pc, dict(enumerate(words)), follows_call=False)
        values = {abi.stack_pointer: cfa} | {
            number: self._evaluate(place, cfa)
            for number, place in zip(abi.kept, rule[2:], strict=True)
        }
        pc = self._evaluate(rule.return_address, cfa)
        return cfa >= self._floor and self._enter(pc, values, follows_call=True)

    def _follow_record(self, mapping: Mapping) -> bool:
        abi, size, lacked_stack = self._abi, self._word_size, self._lacks_stack
        for pointer, saved_at, address_at in abi.frame_records:
            record = self._values.get(pointer, 0)
            if record % size or not 0 <= record + size * saved_at - self._floor < _LARGEST_FRAME:
                continue
            saved, pc = self._word(record + size * saved_at), self._word(record + size * address_at)
            if saved is None or pc is None:
                continue
            is_chained = not saved or (saved % size == 0 and 0 < saved - record < _LARGEST_FRAME)
            if (is_chained or (not mapping.file and size == 8)) and self._is_after_call(pc):
                self._floor = record + size * (address_at + 1)
                known = {abi.stack_pointer: self._floor} if abi.link is None else {}
                return self._enter(pc, {pointer: saved, **known}, follows_call=True)
        self._lacks_stack = lacked_stack
        return False

    def _is_after_call(self, pc: int) -> bool:
        address = self._code_address(pc)
        if not (mapping := self._mapping_at(address - 1)):
            return False
        image, place = self._place(mapping, address)
        call = self._abi.calls[pc & self._start.architecture.has_thumb]
        return not image or bool(re.search(rb"(?s)(?:%b)\Z" % call, image.code_before(place, 8)))

    def _code_address(self, pc: int) -> int:
        return pc & _ADDRESS_MASK & ~int(self._start.architecture.has_thumb)

    def _enter(self, pc: int | None, values: dict[int, int | None], *, follows_call: bool) -> bool:
        if pc is None:
            return False
        self.pc, self._follows_call = self._code_address(pc), follows_call
        self._values = {number: value for number, value in values.items() if value is not None}
        self._floor = self._values.get(self._abi.stack_pointer, self._floor)
        return True
