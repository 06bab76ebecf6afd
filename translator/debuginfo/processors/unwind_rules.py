"""How to get from a frame to its caller's. core/stacks/unwind_step.h follows these rules."""

from __future__ import annotations

from typing import NamedTuple

UNDEFINED, CFA, SIGNAL_FRAME, NOWHERE = 60, 61, 62, 63
"""What a place can be based on, besides a register."""

_IS_STORED, _ONLY_AT_CALLS, _OFFSET_SHIFT = 0x80, 0x40, 8
_FARTHEST = 1 << 23


class Rule(NamedTuple):
    """Where a caller's stack pointer, return address and two kept registers are.

    Each member is made by `value_of` or `stored_at`, or is NOWHERE.
    """

    cfa: int
    """The canonical frame address: the caller's stack pointer."""
    return_address: int
    first_kept: int
    second_kept: int


Row = tuple[int, Rule]
"""A rule, and the address from which it holds."""

NO_RULE = Rule(NOWHERE, NOWHERE, NOWHERE, NOWHERE)
OUTERMOST_RULE = NO_RULE._replace(cfa=UNDEFINED)
"""Of the code that starts a program or a thread, which has no caller."""


def value_of(base: int, offset: int = 0) -> int:
    """Encodes the value `base + offset` for a rule, or NOWHERE if the offset is too large."""
    return base | offset << _OFFSET_SHIFT if abs(offset) < _FARTHEST else NOWHERE


def stored_at(base: int, offset: int) -> int:
    """Encodes the word in memory at `base + offset`, or NOWHERE if the offset is too large."""
    return value_of(base, offset) | _IS_STORED if abs(offset) < _FARTHEST else NOWHERE


def offset_from_cfa(place: int) -> int | None:
    """Undoes `stored_at(CFA, offset)`. Any other place gives None."""
    offset = place >> _OFFSET_SHIFT
    return offset if place == stored_at(CFA, offset) else None


def parts_of(place: int) -> tuple[int, int, bool]:
    """A place's base and offset, and whether the value is stored there."""
    return place & NOWHERE, place >> _OFFSET_SHIFT, bool(place & _IS_STORED)


def is_only_at_calls(rule: Rule) -> bool:
    return bool(rule.cfa & _ONLY_AT_CALLS)


def only_at_calls(rule: Rule) -> Rule:
    """Marks a rule as valid only at calls, since it knows nothing of prologues and epilogues."""
    return rule._replace(cfa=rule.cfa | _ONLY_AT_CALLS)


class Registers(NamedTuple):
    """The registers that unwinding uses, by DWARF number, as in core/stacks/conventions.h."""

    stack_pointer: int
    link: int | None
    kept: tuple[int, int]
    """The only ones that are followed into callers: those that compilers base frames on."""
    total: int
    signal_returns: dict[bytes, int]
    """The code that signal handlers return to, and how far up the stack the registers then are."""
    frame_records: tuple[tuple[int, int, int], ...]
    """Each frame pointer, and how many words from it the last one and the return address are."""
    calls: tuple[bytes, ...]
    """Matches a call. The second is for Thumb code."""
    signal_slots: tuple[int, ...] = ()
    """The word of a signal frame that holds each register, unless that is its number."""

    def rule(self, cfa: int, saved: dict[int, int], return_column: int) -> Rule:
        """Returns the `Rule` for a CFA and the places of the saved registers.

        A register that is not among `saved` still has the caller's value: its number.
        """
        unsaved = return_column if return_column < self.total else NOWHERE
        return_address = saved.get(return_column, unsaved)
        if return_address == UNDEFINED:
            return OUTERMOST_RULE
        if NOWHERE in (cfa, return_address):
            return NO_RULE
        first, second = self.kept
        return Rule(cfa, return_address, saved.get(first, first), saved.get(second, second))

    @property
    def rule_at_entry(self) -> Rule:
        if self.link is None:
            cfa = value_of(self.stack_pointer, 8)
            return self.rule(cfa, {self.total: stored_at(CFA, -8)}, self.total)
        return self.rule(value_of(self.stack_pointer), {}, self.link)

    def signal_rule(self, offset: int) -> Rule:
        return Rule(value_of(self.stack_pointer, offset), SIGNAL_FRAME, NOWHERE, NOWHERE)
