"""What is known of a function's frame at one instruction, and how instructions change that."""

from __future__ import annotations

from functools import cached_property

from stapy.debuginfo.processors.steps import DESTINATION, Effect, Effects
from stapy.debuginfo.processors.unwind_rules import (
    CFA,
    NO_RULE,
    NOWHERE,
    Registers,
    Rule,
    stored_at,
    value_of,
)

_Facts = frozenset[tuple[int, int]]
_STALE = -2
"""As what the link register holds: the return address of a call that this function has made."""


class Frames:
    """Makes each distinct `Frame` once, so that a step from it is worked out once."""

    def __init__(self, registers: Registers, scratch: tuple[int, ...]) -> None:
        self.registers = registers
        self.link = registers.total if registers.link is None else registers.link
        self._made: dict[tuple[_Facts, ...], Frame] = {}
        lost = (*scratch, *([] if registers.link is None else [self.link]))
        self.call = tuple(Effect("copy", each) for each in lost)
        kept = {each: each for each in registers.kept}
        if registers.link is None:
            self.entry = self.frame({registers.stack_pointer: -8}, kept, {self.link: -8})
        else:
            self.entry = self.frame({registers.stack_pointer: 0}, kept | {self.link: self.link}, {})

    def frame(self, offsets: dict[int, int], holds: dict[int, int], slots: dict[int, int]) -> Frame:
        key = frozenset(offsets.items()), frozenset(holds.items()), frozenset(slots.items())
        if key not in self._made:
            self._made[key] = Frame(self, offsets, holds, slots)
        return self._made[key]


class Frame:
    """Offsets are from the canonical frame address, which is the caller's stack pointer."""

    def __init__(
        self, frames: Frames, offsets: dict[int, int], holds: dict[int, int], slots: dict[int, int]
    ) -> None:
        self._frames = frames
        self._offsets = offsets
        """Where each register points that points into the frame."""
        self._holds = holds
        """Which of the caller's registers each register has the value of."""
        self._slots = slots
        """Where each of the caller's registers is saved."""
        self._after: dict[Effects, Frame | None] = {}
        self.height = offsets.get(frames.registers.stack_pointer)
        """The stack pointer's offset, which is unknown after alloca()."""

    def after(self, effects: Effects) -> Frame | None:
        """None if no function would do that here."""
        if effects not in self._after:
            self._after[effects] = self._apply(effects)
        return self._after[effects]

    @cached_property
    def after_call(self) -> Frame:
        frames, frame = self._frames, self.after(self._frames.call) or self
        stale = {} if frames.registers.link is None else {frames.link: _STALE}
        return frames.frame(frame._offsets, frame._holds | stale, frame._slots)

    def merged(self, other: Frame) -> Frame | None:
        """What holds on both ways into an instruction. None if no function has two such ways."""
        if other is self:
            return self
        offsets, holds, slots = (
            dict(mine.items() & theirs.items())
            for mine, theirs in (
                (self._offsets, other._offsets),
                (self._holds, other._holds),
                (self._slots, other._slots),
            )
        )
        frame = self._frames.frame(offsets, holds, slots)
        return None if frame.rule == NO_RULE and NO_RULE not in (self.rule, other.rule) else frame

    @property
    def is_bare(self) -> bool:
        """Whether it is as at a function's entry, so that a jump from it may be a tail call."""
        return self.rule[:2] == self._frames.entry.rule[:2]

    @property
    def returns(self) -> bool:
        """Whether a jump to DESTINATION goes back to the caller."""
        return self._holds.get(DESTINATION) == self._frames.link

    @cached_property
    def breaks_convention(self) -> bool:
        """Whether it has touched its caller's stack, or lost a register of its caller's."""
        is_lost = self.rule != NO_RULE and NOWHERE in self.rule
        return is_lost or (self.height or 0) > 0 or max(self._slots.values(), default=-1) >= 0

    @property
    def has_saved_return_address(self) -> bool:
        return self._frames.link in self._slots

    @cached_property
    def rule(self) -> Rule:
        registers, link = self._frames.registers, self._frames.link
        bases = (x for x in (registers.stack_pointer, *registers.kept) if x in self._offsets)
        if (base := next(bases, None)) is None or (self.height or 0) > 0:
            return NO_RULE
        saved = dict.fromkeys((link, *registers.kept), NOWHERE)
        saved |= {held: value_of(holder) for holder, held in self._holds.items() if holder >= 0}
        saved |= {held: held for holder, held in self._holds.items() if holder == held}
        saved |= {held: stored_at(CFA, offset) for held, offset in self._slots.items()}
        return registers.rule(value_of(base, -self._offsets[base]), saved, link)

    def _apply(self, effects: Effects) -> Frame | None:
        offsets, holds, slots = dict(self._offsets), dict(self._holds), dict(self._slots)
        stack_pointer = self._frames.registers.stack_pointer
        for kind, register, base, offset in effects:
            place = offsets[base] + offset if base in offsets else None
            if kind == "store":
                if (held := holds.get(register)) == _STALE:
                    return None
                if place is not None and held is not None:
                    slots.setdefault(held, place)
                continue
            if kind == "load":
                held, place = next((x for x, at in slots.items() if at == place), None), None
            else:
                held = None if base is None or offset else holds.get(base)
            if held == _STALE and register == DESTINATION:
                return None
            for facts, value in (offsets, place), (holds, held):
                facts.pop(register, None)
                if value is not None:
                    facts[register] = value
        height = offsets.get(stack_pointer)
        if height is not None and (self.height is None or height > self.height):
            slots = {held: place for held, place in slots.items() if place >= height}
        return self._frames.frame(offsets, holds, slots)
