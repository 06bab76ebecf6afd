"""Follows machine code from one instruction, and checks that its frame adds up on every path.

The hard part is a call that never returns: data follows it, or another function. So what follows
each call is taken on trust, and is dropped again if it leads to a contradiction.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

from stapy.debuginfo.processors.steps import Control, Step, StepDecoder
from stapy.debuginfo.unwind.frames import Frame, Frames

_MOST_ATTEMPTS = 6
_STEPS_FOR_EACH_BYTE = 4
"""Far more than compiled code needs. It bounds the time that anything else can take."""
_STACK_ALIGNMENT = 16


class Code:
    """One section, and all that the accepted walks have found in it."""

    def __init__(self, decoder: StepDecoder, frames: Frames, is_described: bytearray) -> None:
        self.decoder, self.frames = decoder, frames
        self.base, self.size = decoder.section.address, len(decoder.section.code)
        self.mask = -decoder.alignment | -2 | decoder.alignment & 1
        """Clears the bit that marks Thumb code."""
        self.is_described = is_described
        """A flag for each byte that has call frame information, and likewise below."""
        self.is_data = bytearray(self.size)
        self.is_entry = bytearray(self.size)
        self.never_return: set[int] = set()
        """The functions whose names say so."""
        self.known: dict[int, tuple[Step, Frame]] = {}
        """Each step by its end, with the frame before it."""
        self.budget = _STEPS_FOR_EACH_BYTE * self.size
        self._steps: dict[int, Step] = {}

    def step_at(self, address: int) -> Step:
        steps = self._steps
        if address not in steps:
            for step in self.decoder.steps(address):
                if steps.setdefault(step.start, step) is not step:
                    break
        return steps[address]

    def has(self, flags: bytearray, step: Step) -> bool:
        """Whether any byte of a step is flagged."""
        return (
            flags.find(1, (step.start & self.mask) - self.base, (step.end & self.mask) - self.base)
            >= 0
        )

    def is_elsewhere(self, address: int) -> bool:
        offset = address - self.base
        return not 0 <= offset < self.size or bool(self.is_described[offset])


@dataclass
class _Guess:
    """That a call returns. It depends on the guess that led to the call."""

    address: int
    parent: _Guess | None
    height: int | None
    number: int = 0
    """Guesses are numbered as they are followed."""
    is_confirmed: bool = False


class Walk:
    """One attempt to follow code from `start`, with `frame` there.

    Unless it `is_sure` of those two, it takes for a contradiction what only `clone` would do.
    """

    def __init__(
        self, code: Code, start: int, frame: Frame, dead_ends: Container[int], *, is_sure: bool
    ) -> None:
        self._code, self._dead_ends, self._is_sure = code, dead_ends, is_sure
        self.visits: dict[int, tuple[Step, Frame, int]] = {}
        """Each step by its end, with the frame before it, and the number of its guess."""
        self.data: set[int] = set()
        """The address of each halfword of a constant or a table."""
        self.callees: set[int] = set()
        self.dispatches: list[tuple[int, Frame]] = []
        """The jumps through pointers that stay in the function, as those of a switch do."""
        self.wrong_guesses: set[int] = set()
        self.is_wrong = False
        self.saves_and_calls = False
        """Whether it makes a call, having saved its return address as a function does."""
        self._root = _Guess(start, None, None)
        self._pending = [(start, frame, self._root)]
        self._after_calls: list[tuple[Frame, _Guess]] = []
        self._run()

    @property
    def is_confirmed(self) -> bool:
        """Whether some path ends in a return, or in code whose frame is known."""
        return self._root.is_confirmed

    @classmethod
    def settled(cls, code: Code, start: int, frame: Frame, *, is_sure: bool) -> Walk | None:
        """A walk without contradictions, if dropping some guesses gives one."""
        dead_ends: set[int] = set()
        for _ in range(_MOST_ATTEMPTS):
            if code.budget <= 0:
                break
            walk = cls(code, start, frame, dead_ends, is_sure=is_sure)
            code.budget -= len(walk.visits)
            if walk.is_wrong or not walk.wrong_guesses:
                return None if walk.is_wrong else walk
            dead_ends |= walk.wrong_guesses
        return None

    def _run(self) -> None:
        self._suspects: list[_Guess] = []
        followed = []
        # Jumps come first, since they reveal the constants and the code that may follow a call.
        while not self.is_wrong:
            while self._pending and not self.is_wrong:
                self._follow(*self._pending.pop())
            if not self._after_calls:
                break
            frame, guess = self._after_calls.pop()
            if self._may_return_to(guess.address, frame):
                followed.append(guess)
                guess.number = len(followed)
                self._pending.append((guess.address, frame, guess))
        if late := {x.address for x in followed if self._has_data(self._code.step_at(x.address))}:
            self.wrong_guesses = late
            return
        for guess in self._suspects:
            while guess.parent and guess.parent is not self._root and not guess.parent.is_confirmed:
                guess = guess.parent
            self.is_wrong |= guess.is_confirmed
            self.wrong_guesses.add(guess.address)

    def _may_return_to(self, address: int, frame: Frame) -> bool:
        code = self._code
        if address in self._dead_ends or code.is_elsewhere(address):
            return False
        if code.has(code.is_entry, step := code.step_at(address)) or code.decoder.is_padding(
            address
        ):
            return False
        other = self.visits.get(step.end) or code.known.get(step.end)
        return not self._has_data(step) and bool(not other or other[1].merged(frame))

    def _has_data(self, step: Step) -> bool:
        code = self._code
        extent = range(step.start & code.mask, step.end & code.mask, 2)
        return not self.data.isdisjoint(extent) or code.has(code.is_data, step)

    def _follow(self, address: int, frame: Frame, guess: _Guess) -> None:
        """Goes straight on from an address, and leaves the other ways for later."""
        code, visits = self._code, self.visits
        if code.is_elsewhere(address):
            return self._confirm(guess) if frame.is_bare else None
        if code.is_entry[(address & code.mask) - code.base] and address != self._root.address:
            return self._confirm(guess) if frame.is_bare else self._contradict(guess)
        while True:
            step = code.step_at(address)
            start, end, control, effects, targets, condition, data = step
            if known := code.known.get(end):
                if start < known[0].start:
                    visits[end] = step, known[1], 0
                return self._join_known(known[1], frame, guess)
            number = guess.number
            if visit := visits.get(end):
                earlier, before, number = visit
                if not (merged := before.merged(frame)):
                    return self._contradict(guess)
                self._confirm(guess, later_than=number)
                if start < earlier.start:
                    visits[end] = step, before, number
                if merged is before:
                    return None
                frame, step = merged, min(step, earlier)
            visits[end] = step, frame, number
            for each in data:
                self.data.update(range(each.start & ~1, each.stop, 2))

            after = frame.after(effects) if effects else frame
            if not after or control is Control.INVALID:
                return self._contradict(guess, is_plain=True)
            if effects and after.breaks_convention and not (self._is_sure and not guess.parent):
                return self._contradict(guess)
            if control is Control.NEXT:
                if condition:
                    end, after = self._pass_conditional(step, frame, after, guess)
                frame = after
            elif control is Control.JUMP:
                self._pending += [(target, after, guess) for target in targets]
            elif control is Control.EXIT:
                self._exit(step, frame, after, guess)
            elif control is Control.CALL:
                self._call(step, frame, guess)
            if control is not Control.NEXT and not condition:
                return None
            address = end

    def _pass_conditional(
        self, step: Step, skipped: Frame, taken: Frame, guess: _Guess
    ) -> tuple[int, Frame]:
        """Where a row of steps with one condition ends, and the frame there."""
        code, first = self._code, step
        while taken.rule != skipped.rule:
            following = code.step_at(step.end)
            after = taken.after(following.effects)
            if following.condition != first.condition or not after:
                break
            step = following
            if step.control is Control.EXIT:
                self._exit(step, taken, after, guess)
                return step.end, skipped
            if step.control is Control.JUMP:
                self._pending += [(target, after, guess) for target in step.targets]
                return step.end, skipped
            if step.control is not Control.NEXT:
                break
            taken = after
        return step.end, skipped.merged(taken) or code.frames.frame({}, {}, {})

    def _exit(self, step: Step, before: Frame, after: Frame, guess: _Guess) -> None:
        if after.returns:
            return self._contradict(guess) if after.height else self._confirm(guess)
        uses_link = any(each.base == self._code.frames.link for each in step.effects)
        is_like_return = uses_link or after.height != before.height
        if is_like_return and after.height:
            return self._contradict(guess)
        if not before.is_bare:
            self.dispatches.append((step.end, before))
        return None

    def _call(self, step: Step, frame: Frame, guess: _Guess) -> None:
        is_x86 = self._code.frames.registers.link is None
        # A function that has been run into has its stack out of step with the last one's.
        moved = frame.height - guess.height if frame.height and guess.height else 0
        if is_x86 and moved % _STACK_ALIGNMENT:
            return self._contradict(guess, is_plain=True)
        if not frame.has_saved_return_address:
            if not self._is_sure:
                return self._contradict(guess)
        elif not frame.is_bare and not (is_x86 and (frame.height or 0) % _STACK_ALIGNMENT):
            self.saves_and_calls = True
        self.callees.update(step.targets)
        if self._code.never_return.isdisjoint(step.targets):
            self._after_calls.append((frame.after_call, _Guess(step.end, guess, frame.height)))
        return None

    def _join_known(self, known: Frame, frame: Frame, guess: _Guess) -> None:
        merged = known.merged(frame)
        loses_register = merged and merged.breaks_convention and not known.breaks_convention
        if not merged or merged.rule.cfa != known.rule.cfa or loses_register:
            self._contradict(guess)
        elif merged.rule.return_address == known.rule.return_address:
            self._confirm(guess)

    def _confirm(self, guess: _Guess | None, later_than: int = -1) -> None:
        """Arriving in code that an earlier guess has led to confirms only those made since."""
        while guess and guess.number > later_than and not guess.is_confirmed:
            guess.is_confirmed = True
            guess = guess.parent

    def _contradict(self, guess: _Guess, *, is_plain: bool = False) -> None:
        """A plain contradiction shows at once, so only the last guess can have caused it."""
        if guess is self._root:
            self.is_wrong = True
        elif is_plain:
            self.wrong_guesses.add(guess.address)
        else:
            self._suspects.append(guess)
