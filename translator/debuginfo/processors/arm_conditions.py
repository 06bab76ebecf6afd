"""Where to probe for an ARM instruction that has a condition.

The kernel gives its breakpoint the same condition, so a probe there misses every pass on which
that fails. Such a pass changes nothing, so the next instruction that does run can report it, if
the flags show that it came that way. Otherwise the probe moves back, onto each way in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from stapy.debuginfo.processors.instructions import StandIn, Transfer
from stapy.debuginfo.processors.load_store import fits

# A set of states of the flags has a bit for each of the 16 values of NZCV.
_N, _Z, _C, _V, _ANY = 0xFF00, 0xF0F0, 0xCCCC, 0xAAAA, 0xFFFF
# eq, cs, mi, vs, hi, ge and gt. Each is followed by its opposite.
_EVEN = (_Z, _C, _N, _V, _C & ~_Z, ~(_N ^ _V), ~(_N ^ _V) & ~_Z)
_HOLDS = (*(_ANY & states for each in _EVEN for states in (each, ~each)), _ANY, _ANY)

# Each is a mask and a value. The first two are any arithmetic or multiplication with S.
_SETS_FLAGS = ((0x0E100000, 0x02100000), (0x0F1000F0, 0x00100090))
_SETS_FLAGS_WITH_REGISTER = ((0x0E100010, 0x00100000), (0x0E100090, 0x00100010))
_CALLS = ((0x0F000000, 0x0B000000), (0x0FFFFFF0, 0x012FFF30))
_ARITHMETIC = ((0x0E000000, 0x02000000), (0x0E000010, 0x00000000), (0x0E000090, 0x00000010))
_COMPARISON, _MISCELLANEOUS = (0x01900000, 0x01100000), (0x01900000, 0x01000000)
# movw and movt; clz; the extensions; ubfx and sbfx; bfi and bfc.
_OTHERS_TO_ONE_REGISTER = (
    (0x0FB00000, 0x03000000),
    (0x0FFF0FF0, 0x016F0F10),
    (0x0F8000F0, 0x06800070),
    (0x0FA00070, 0x07A00050),
    (0x0FE00070, 0x07C00010),
)
_LOAD_PAIR = (0x0E1000F0, 0x000000D0)
# ldr and ldrb, with a constant and with a register; ldrh; ldrsb and ldrsh.
_LOADS = (
    (0x0E100000, 0x04100000),
    (0x0E100010, 0x06100000),
    (0x0E1000F0, 0x001000B0),
    (0x0E1000D0, 0x001000D0),
    _LOAD_PAIR,
)
# str and strb, with a constant and with a register; strh and strd.
_STORES = ((0x0E100000, 0x04000000), (0x0E100010, 0x06000000), (0x0E1000B0, 0x000000B0))
_FRAME = {"sp", "r11"}
_NAMES = (*(f"r{number}" for number in range(13)), "sp", "lr", "pc")
_CPSR_OFFSET = 64  # in struct pt_regs
_MOST_STEPS = 16


class Flow:
    """How control moves through one function."""

    def __init__(
        self,
        words: dict[int, int],
        transfers: list[Transfer],
        entrances: set[int],
        can_probe: Callable[[int], bool],
    ) -> None:
        """`entrances` are the instructions that may be reached by other means than a branch."""
        self._words, self._entrances, self._can_probe = words, entrances, can_probe
        self._leaving = {each.address for each in transfers if each.kind != "onward"}
        self._jumps_to: dict[int, list[int]] = defaultdict(list)
        for at, kind, target in transfers:
            # In a module, a jump that awaits its relocation seems to lead to itself.
            if kind == "jump" and target != at:
                self._jumps_to[target].append(at)

    def stand_ins(self, address: int) -> list[StandIn]:
        """Returns probes that together see every pass over an instruction, or [] if none can."""
        before = self._before(address)
        if len(before) == 1 and not before[0].stale_registers:
            return before
        return self._from(address) or before or self._beside(address)

    def _from(self, address: int) -> list[StandIn]:
        found, unseen = [StandIn(address)], _ANY & ~self._runs_in(address)
        for at in range(address + 4, address + 4 * _MOST_STEPS, 4):
            if at not in self._words or self._states_from_elsewhere(at) & unseen:
                break
            if seen := self._runs_in(at) & unseen:
                if not self._can_probe(at):
                    break
                found.append(StandIn(at, self._guard(at, unseen)))
            if not (unseen := unseen & ~seen):
                return found
        return []

    def _states_from_elsewhere(self, at: int) -> int:
        """Those in which it may be reached, other than past an instruction that was skipped."""
        if at in self._entrances or (at - 4 not in self._leaving and self._may_set_flags(at - 4)):
            return _ANY
        states = 0
        for jump in self._jumps_to[at]:
            states |= self._runs_in(jump)
        return states

    def _before(self, address: int) -> list[StandIn]:
        found: list[StandIn] = []
        stale: frozenset[str] = frozenset()
        for at in range(address, address - 4 * _MOST_STEPS, -4):
            if at in self._entrances or not all(map(self._can_probe, self._jumps_to[at])):
                break
            found += (StandIn(jump, "", stale) for jump in self._jumps_to[at])
            is_plain = at - 4 in self._words and self._runs_in(at - 4) == _ANY
            if at - 4 not in self._words or (is_plain and at - 4 in self._leaving):
                return found
            if (outdated := _outdated_by(self._words[at - 4])) is None:
                break
            stale |= outdated
            if is_plain and self._can_probe(at - 4):
                return [*found, StandIn(at - 4, "", stale)]
        return []

    def _beside(self, address: int) -> list[StandIn]:
        """Its own probe, and earlier ones for the other states, which must be settled by then."""
        found, unseen = [StandIn(address)], _ANY & ~self._runs_in(address)
        stale: frozenset[str] = frozenset()
        for at in range(address - 4, address - 4 * _MOST_STEPS, -4):
            if at not in self._words or self._states_from_elsewhere(at + 4) & unseen:
                break
            # If a jump there is taken, this instruction is not reached.
            if (seen := self._runs_in(at) & unseen) and at not in self._leaving:
                if (outdated := _outdated_by(self._words[at])) is None or not self._can_probe(at):
                    break
                stale |= outdated
                found.append(StandIn(at, self._guard(at, unseen), stale))
            if not (unseen := unseen & ~seen):
                return found
        return []

    def _guard(self, at: int, states: int) -> str:
        if not self._runs_in(at) & ~states:
            return ""
        return f"{states:#x} >> (__sp_checked_register({_CPSR_OFFSET}) >> 28 & 15) & 1"

    def _runs_in(self, at: int) -> int:
        return _HOLDS[self._words[at] >> 28]

    def _may_set_flags(self, at: int) -> bool:
        return fits(self._words[at], *_SETS_FLAGS, *_SETS_FLAGS_WITH_REGISTER, *_CALLS)


def _outdated_by(word: int) -> set[str] | None:
    """The registers that it writes, or writes through. None if it may do more than that."""
    base = _NAMES[word >> 16 & 0xF]
    if word >> 28 == 0xF or (fits(word, *_STORES, *_LOADS) and base == "sp" and _moves_base(word)):
        return None
    if fits(word, *_STORES):
        return _FRAME if base in _FRAME else {base}
    written = _registers_written(word)
    return None if written is None or written & {"sp", "pc"} else written


def _moves_base(word: int) -> bool:
    return word & 0x01200000 != 0x01000000


def _registers_written(word: int) -> set[str] | None:
    result, base = _NAMES[word >> 12 & 0xF], _NAMES[word >> 16 & 0xF]
    if fits(word, *_LOADS):
        second = _NAMES[word >> 12 & 0xF | 1] if fits(word, _LOAD_PAIR) else result
        return {result, second, base} if _moves_base(word) else {result, second}
    if fits(word, *_OTHERS_TO_ONE_REGISTER):
        return {result}
    if not fits(word, *_ARITHMETIC) or fits(word, _MISCELLANEOUS):
        return None
    return set() if fits(word, _COMPARISON) else {result}
