"""Which globals the event handlers lock, and where. Each handler must seem to run alone.

Four kinds of global need no lock, since no handler could tell the difference: one that handlers
only read, one that they only add to, an array in which each uses only its own thread's or CPU's
elements, and a number that is all that its handlers share, each in one instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from stapy.emit.bpf.interface import Features
from stapy.emit.bpf.plan.accesses import global_ops, only_adds, uses_in, visits_all, writes
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.bpf.primitives import RECORDS
from stapy.ir import ops
from stapy.ir.locks import lock_late
from stapy.ir.ops import Label, Op, Operand, Variable, walk, written_by
from stapy.ir.primitives import PRIMITIVES
from stapy.ir.program import Global
from stapy.ir.types import Type

# No two handlers that run at once get the same value from one of these, unless it is a tid() of 0.
_OWNERS = ("tid", "cpu", "task_current")


class EventHandler(NamedTuple):
    """The inlined body of a handler that runs as BPF, and its trigger."""

    steps: list[Op]
    trigger: Trigger


class LockIfIdle(ops.Lock):
    """Takes the lock only if its operand, a thread's ID, is 0, which all idle tasks share."""


class Locking:
    """Decides which globals are `locked` and which are `private`, for all the event handlers."""

    def __init__(
        self, handlers: list[EventHandler], exchanged: Collection[Global], features: Features
    ) -> None:
        """`exchanged` has the globals that native handlers share while events fire."""
        self._exchanged = exchanged
        self._features = features
        uses = uses_in(op for each in handlers for op in walk(each.steps))
        changing = {
            variable
            for variable, steps in uses.items()
            if any(map(writes, steps)) and not all(map(only_adds, steps))
        }
        owners = _owners(handlers)
        self.private = {each for each in changing if owners[each] and each not in exchanged}
        """The arrays whose elements no two handlers use at once."""
        self._thread_columns = {
            variable: min(column for column, _ in owners[variable])
            for variable in self.private
            if all(owner == "tid" for _, owner in owners[variable])
        }
        self._contended = changing - self.private
        self.locked = {
            op.variable
            for each in handlers
            if not self._is_one_instruction(each.steps)
            for op in global_ops(each.steps)
            if op.variable in self._contended
        }

    def place_locks(self, handler: EventHandler) -> None:
        """Inserts the lock operations into a handler's steps, as late as is safe."""
        lock_late(handler.steps, self._under_lock(handler.steps, self.locked))
        if not handler.trigger.in_user_space:
            self._place_idle_locks(handler.steps)

    def _is_one_instruction(self, steps: list[Op]) -> bool:
        """Output and what a timer collects would show the order in which handlers ended."""
        if any(_prints(op) for op in walk(steps)):
            return False
        if any(op.variable in self._exchanged for op in global_ops(steps)):
            return False
        return _most_on_a_path(steps, self._instructions) <= 1

    def _instructions(self, op: Op) -> int:
        """How many accesses it makes to contended globals: 0, 1, or 2 for more."""
        if not isinstance(op, ops.GlobalOp) or op.variable not in self._contended:
            return 0
        # ARMv7 moves a long in two halves.
        is_whole = self._features.full_jit and op.variable.type is Type.LONG and not visits_all(op)
        if isinstance(op, ops.Add) and op.result:
            is_whole &= self._features.fetching_atomics
        # An element is inserted as 0 and then changed, and its memory is reused once it is deleted.
        if op.keys and not isinstance(op, ops.Load | ops.Store | ops.Add):
            is_whole = False
        return 1 if is_whole else 2

    def _under_lock(self, steps: list[Op], locked: Collection[Global]) -> set[Op]:
        """The uses of `locked`, and whatever comes before one and could not be taken back.

        So a handler that cannot have the lock has changed nothing.
        """
        found: set[Op] = set()
        at_ends: dict[Label, bool] = {}

        def locks(op: Op) -> bool:
            return isinstance(op, ops.GlobalOp) and op.variable in locked

        def scan(body: list[Op], locks_later: bool) -> bool:
            for op in reversed(body):
                if isinstance(op, ops.Leave):
                    locks_later = at_ends[op.label]
                elif isinstance(op, ops.Block):
                    at_ends[op.label] = locks_later
                elif not isinstance(op, ops.If):
                    locks_later |= any(map(locks, walk([op])))
                if op.bodies():
                    locks_later = max(scan(nested, locks_later) for nested in op.bodies())
                holds_one = any(not found.isdisjoint(nested) for nested in op.bodies())
                if holds_one or locks(op) or (locks_later and self._commits(op)):
                    found.add(op)
            return locks_later

        scan(steps, False)
        return found

    def _commits(self, op: Op) -> bool:
        """Whether it changes something, or settles on which side of a tick the handler is."""
        if isinstance(op, ops.GlobalOp):
            return writes(op) or op.variable in self._exchanged
        return isinstance(op, ops.Invoke) and op.primitive.name in ("exit", "send_signal")

    def _place_idle_locks(self, steps: list[Op]) -> None:
        plain = set(walk(steps))
        lock_late(steps, self._under_lock(steps, self._thread_columns))
        for body in [steps, *(nested for op in walk(steps) for nested in op.bodies())]:
            for position in reversed(range(len(body))):
                if body[position] not in plain:
                    body[position : position + 1] = self._idle_lock_before(body[position + 1])

    def _idle_lock_before(self, op: Op) -> list[Op]:
        if isinstance(op, ops.GlobalOp) and op.variable in self._thread_columns:
            return [LockIfIdle(op.span, None, [op.keys[self._thread_columns[op.variable]]])]
        thread = Variable("%thread", Type.LONG, 0)
        return [
            ops.Invoke(op.span, thread, [], PRIMITIVES["tid"]),
            LockIfIdle(op.span, None, [thread]),
        ]


def _prints(op: Op) -> bool:
    if isinstance(op, ops.Invoke):
        return op.primitive.name.startswith("print_") or op.primitive.name in RECORDS
    return isinstance(op, ops.Format) and not op.result


def _most_on_a_path(body: list[Op], count: Callable[[Op], int]) -> int:
    total = 0
    for op in body:
        nested = [_most_on_a_path(each, count) for each in op.bodies()]
        iterations = 2 if isinstance(op, ops.Loop | ops.Foreach) else 1
        total += count(op) + (max(nested) if isinstance(op, ops.If) else iterations * sum(nested))
    return total


def _owners(handlers: list[EventHandler]) -> dict[Global, set[tuple[int, str]]]:
    """For each global, the columns whose key is always the same one of _OWNERS."""
    owners: dict[Global, set[tuple[int, str]]] = {}
    for steps, trigger in handlers:
        # The subject of a task's event need not be the current task.
        is_elsewhere = trigger.task_filter and trigger.task_filter.event
        holders = {} if is_elsewhere else {owner: _holders(steps, owner) for owner in _OWNERS}
        for op in global_ops(steps):
            own = {
                (column, owner)
                for column, key in enumerate([] if visits_all(op) else op.keys)
                for owner in holders
                if key in holders[owner]
            }
            owners[op.variable] = owners.get(op.variable, own) & own
    return owners


def _holders(steps: list[Op], primitive: str) -> set[Operand]:
    """The variables that only ever hold the result of that primitive."""
    holders: set[Operand] = {each for op in walk(steps) for each in written_by(op)}

    def yields_it(op: Op) -> bool:
        if isinstance(op, ops.Invoke):
            return op.primitive.name == primitive
        return isinstance(op, ops.Copy) and op.operands[0] in holders

    while others := holders.intersection(
        each for op in walk(steps) if not yields_it(op) for each in written_by(op)
    ):
        holders -= others
    return holders
