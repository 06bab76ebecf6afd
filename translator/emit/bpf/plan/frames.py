"""Where a handler's variables live: a few longs in registers, and the rest in the scratch area."""

from __future__ import annotations

from collections import Counter

from stapy.emit.bpf.plan.scratch_layout import FRAME_AT, text_size
from stapy.emit.bpf.plan.string_bounds import Lengths
from stapy.ir import ops
from stapy.ir.ops import Op, Variable, walk, written_by
from stapy.ir.types import Type
from stapy.syntax.comparisons import COMPARISONS

_MOST_IN_REGISTERS = 4


class BpfFrame:
    """Allocates the variables of one inlined body. `offsets` has those in the scratch area."""

    def __init__(self, body: list[Op], lengths: Lengths) -> None:
        self.end = FRAME_AT
        self.offsets: dict[Variable, int] = {}
        self.in_registers: list[Variable] = []
        self.pinned: set[Variable] = set()
        """Those in registers that are not just the condition of a branch."""
        self._steps = list(walk(body))
        self._loops = [
            range(position, position + 1 + sum(1 for _ in walk(op.body)))
            for position, op in enumerate(self._steps)
            if isinstance(op, ops.Loop | ops.Foreach)
        ]
        self._lives = self._find_lives()
        self._choose_registers()

        in_registers = set(self.in_registers)
        in_scratch = [each for each in self._lives if each not in in_registers]
        self._place({each: 8 for each in in_scratch if each.type is Type.LONG})
        self._place(
            {each: text_size(lengths.of(each)) for each in in_scratch if each.type is not Type.LONG}
        )

    def reserve(self, size: int) -> int:
        """Takes `size` more bytes of the frame, and returns their offset."""
        self.end += size
        return self.end - size

    def _find_lives(self) -> dict[Variable, range]:
        lives: dict[Variable, range] = {}
        for position, op in enumerate(self._steps):
            for each in (*op.operands, *written_by(op)):
                if isinstance(each, Variable):
                    first = lives[each].start if each in lives else position
                    lives[each] = range(first, position + 1)
        return lives

    def _choose_registers(self) -> None:
        """An iteration forgets them. And paths that differ in them are verified apart."""
        writes = Counter(each for op in self._steps for each in written_by(op))
        ends: list[int] = []
        for variable, life in self._lives.items():
            if variable.type is not Type.LONG or variable.slot is None or writes[variable] != 1:
                continue
            op = self._steps[life.start]
            is_truth = isinstance(op, ops.Arithmetic) and op.operator in COMPARISONS
            if is_truth and not isinstance(self._steps[life[-1]], ops.If):
                continue
            ends = [end for end in ends if end > life.start]
            if len(ends) < _MOST_IN_REGISTERS and not any(x.start in life for x in self._loops):
                ends.append(life[-1])
                self.in_registers.append(variable)
                if not isinstance(self._steps[life[-1]], ops.If):
                    self.pinned.add(variable)

    def _place(self, sizes: dict[Variable, int]) -> None:
        """Variables of one size share a place if their lives do not meet."""
        places: list[tuple[int, int, int]] = []
        for variable in sorted(sizes, key=lambda each: self._whole_life(each).start):
            life, size = self._whole_life(variable), sizes[variable]
            free = next((x for x in places if x[1] == size and x[2] <= life.start), None)
            if free:
                places.remove(free)
            self.offsets[variable] = free[0] if free else self.reserve(size)
            places.append((self.offsets[variable], size, life.stop))

    def _whole_life(self, variable: Variable) -> range:
        """What is used both inside and outside a loop lives through all of it."""
        life = self._lives[variable]
        crossed = [x for x in self._loops if (life.start in x[1:]) != (life[-1] in x[1:])]
        return range(min(x.start for x in (life, *crossed)), max(x.stop for x in (life, *crossed)))
