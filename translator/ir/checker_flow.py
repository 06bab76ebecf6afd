"""The IR checker's rules for the paths through a routine.

On every path, a temporary is assigned before it is read and no other takes its slot meanwhile, a
handler has its locks before it uses a claimed global, and an iteration of a loop is charged. One
forward walk proves all three. What is certain at a point is a set of facts, held as bits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import reduce
from operator import or_

from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.ops import Label, Op, Variable, walk, written_by
from stapy.ir.program import Function, Handler
from stapy.ir.types import Type

_LOCKED = 1
# Where no path leads, every fact holds.
_UNREACHABLE = -1


def flow_violations(routine: Function | Handler, graph: CallGraph) -> list[tuple[Op, str]]:
    """The operations that some path reaches in a wrong state, each with what is wrong."""
    checker = _FlowChecker(routine, graph)
    checker.after_body(routine.body, 0)
    return checker.violations


def _storage(variable: Variable) -> Hashable:
    """Temporaries with the same slot share a buffer. Longs need none."""
    is_shared = variable.slot is not None and variable.type is not Type.LONG
    return (variable.slot, variable.type) if is_shared else variable


def _temporaries_set_by(op: Op) -> list[Variable]:
    return [each for each in written_by(op) if each.slot is not None]


class _FlowChecker:
    def __init__(self, routine: Function | Handler, graph: CallGraph) -> None:
        self.violations: list[tuple[Op, str]] = []
        self._graph = graph
        self._parameters = set(routine.parameters if isinstance(routine, Function) else ())
        self._claims = routine.claims if isinstance(routine, Handler) else {}
        self._numbers: dict[Variable | Op, int] = {}
        self._overwritten = self._overwritten_in(routine.body)
        self._exits: dict[Label, int] = {}
        """For each open block, the facts that hold wherever it has been left."""
        self._labels: set[Label] = set()
        self._open_loops = 0

    def _fact(self, subject: Variable | Op) -> int:
        """That a temporary has its value, or that a loop's iteration has been charged."""
        return 2 << self._numbers.setdefault(subject, len(self._numbers))

    def _overwritten_in(self, body: list[Op]) -> dict[Op, int]:
        """The temporaries whose buffers each operation, with all that it contains, may reuse."""
        steps = list(walk(body))
        sharers: dict[Hashable, int] = defaultdict(int)
        for variable in (each for op in steps for each in _temporaries_set_by(op)):
            sharers[_storage(variable)] |= self._fact(variable)
        found: dict[Op, int] = {}
        for op in reversed(steps):
            own = (sharers[_storage(each)] ^ self._fact(each) for each in _temporaries_set_by(op))
            nested = (found[each] for inner in op.bodies() for each in inner)
            found[op] = reduce(or_, (*own, *nested), 0)
        return found

    def after_body(self, body: list[Op], facts: int) -> int:
        for op in body:
            self._check_uses(op, facts)
            after = self._after(op, facts)
            facts = _UNREACHABLE if facts == _UNREACHABLE else after
        return facts

    def _check_uses(self, op: Op, facts: int) -> None:
        read = [each for each in op.operands if isinstance(each, Variable)]
        problems = [
            f"it assigns to the parameter {each.name}"
            for each in written_by(op)
            if each in self._parameters
        ]
        if op.result and op.result.type is not Type.LONG and not isinstance(op, ops.Copy):
            buffer = _storage(op.result)
            problems += (f"its result overwrites {x.name}" for x in read if _storage(x) == buffer)
        if op.result and isinstance(op, ops.Append | ops.Format):
            read.append(op.result)
        problems += (
            f"{each.name} may be unassigned or overwritten here"
            for each in read
            if each.slot is not None and not facts & self._fact(each)
        )
        if self._claims and not facts & _LOCKED:
            used = (each for each in self._graph.accesses([op]) if each in self._claims)
            problems += (f"it may use {each.name} without its lock" for each in used)
        if isinstance(op, ops.Lock) and not self._claims:
            problems.append("the routine claims no lock")
        self.violations += ((op, each) for each in problems)

    def _after(self, op: Op, facts: int) -> int:
        match op:
            case ops.If():
                return self.after_body(op.then, facts) & self.after_body(op.otherwise, facts)
            case ops.Block():
                return self._after_block(op, facts)
            case ops.Leave():
                self._leave(op, op.label, facts)
                return _UNREACHABLE
            case ops.Loop() | ops.Foreach():
                return self._after_loop(op, facts)
            case ops.Try():
                caught = self._assigned(op, facts)
                return self.after_body(op.body, facts) & self.after_body(op.handler, caught)
            case ops.Embedded(on_next=Label() as label):
                self._leave(op, label, facts)
            case ops.Charge():
                return facts | self._open_loops
            case ops.Lock():
                return facts | _LOCKED
        return self._assigned(op, facts)

    def _after_block(self, block: ops.Block, facts: int) -> int:
        if block.label in self._labels:
            self.violations.append((block, "another block has the same label"))
        self._labels.add(block.label)
        self._exits[block.label] = _UNREACHABLE
        return self.after_body(block.body, facts) & self._exits.pop(block.label, _UNREACHABLE)

    def _leave(self, op: Op, label: Label, facts: int) -> None:
        if label in self._exits:
            self._exits[label] &= facts
        else:
            self.violations.append((op, "it leaves a block that is not around it"))

    def _after_loop(self, loop: ops.Loop | ops.Foreach, facts: int) -> int:
        charged = self._fact(loop)
        self._open_loops ^= charged
        at_end = self.after_body(loop.body, self._assigned(loop, facts))
        self._open_loops ^= charged
        if not at_end & charged:
            self.violations.append((loop, "an iteration may escape being charged to MAXACTION"))
        return facts & ~self._overwritten[loop] if isinstance(loop, ops.Foreach) else _UNREACHABLE

    def _assigned(self, op: Op, facts: int) -> int:
        """What holds once `op` has set its variables, however much of its bodies has run."""
        assigned = map(self._fact, _temporaries_set_by(op))
        return reduce(or_, assigned, facts & ~self._overwritten[op])
