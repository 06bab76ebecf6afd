"""Removes what cannot affect the output. As in stap, an unused value cannot fail either."""

from __future__ import annotations

from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.ops import Op, Variable, walk, written_by
from stapy.ir.program import Handler, Probe, Program


def remove_dead_code(program: Program) -> None:
    """Removes the operations, `@entry` values and functions on which no effect depends."""
    effects = Effects(program)
    for function in program.functions:
        _Sweeper(function.body, effects, function.result).sweep(function.body)
    for probe in program.probes:
        _Sweeper(probe.handler.body, effects, None).sweep(probe.handler.body)
        if entry := probe.entry_handler:
            _drop_unused_saves(probe, entry)
            _Sweeper(entry.body, effects, None).sweep(entry.body)
            if not any(map(effects.acts, walk(entry.body))):
                probe.entry_handler = None
    remove_unused_functions(program)


def _drop_unused_saves(probe: Probe, entry: Handler) -> None:
    recalls = [op for op in walk(probe.handler.body) if isinstance(op, ops.Recall)]
    slots = {old: new for new, old in enumerate(sorted({op.slot for op in recalls}))}
    entry.body[:] = [op for op in entry.body if not isinstance(op, ops.Save) or op.slot in slots]
    for op in (*recalls, *entry.body):
        if isinstance(op, ops.Save | ops.Recall):
            op.slot = slots[op.slot]
    probe.saved_types = tuple(probe.saved_types[old] for old in slots)


def remove_unused_functions(program: Program) -> None:
    """Removes the functions that no handler calls, directly or not."""
    steps = [op for handler in program.handlers() for op in handler.body]
    used = set(CallGraph(program).functions_behind(steps))
    program.functions = [function for function in program.functions if function in used]


class Effects:
    """Tells which operations matter even if nothing uses their result."""

    def __init__(self, program: Program) -> None:
        self._acting = CallGraph(program).leading_to(_acts_by_itself)

    def acts(self, op: Op) -> bool:
        return op.function in self._acting if isinstance(op, ops.Call) else _acts_by_itself(op)


def _acts_by_itself(op: Op) -> bool:
    match op:
        case ops.Invoke():
            return op.primitive.has_effect
        case ops.Embedded():
            return not op.code.is_marked("pure") or "STAP_NEXT" in op.code.text.code
        case ops.Format():
            return op.result is None
    return isinstance(
        op, ops.Store | ops.Add | ops.Accumulate | ops.Delete | ops.Save | ops.Match | ops.Loop
    )


class _Sweeper:
    """Marks the operations that a routine needs, starting from those that act."""

    def __init__(self, body: list[Op], effects: Effects, result: Variable | None) -> None:
        self._parents: dict[Op, Op | None] = dict.fromkeys(body)
        self._writers: dict[Variable, list[Op]] = {}
        for op in walk(body):
            self._parents.update((child, op) for nested in op.bodies() for child in nested)
            for variable in written_by(op):
                self._writers.setdefault(variable, []).append(op)

        self._needed: set[Op] = set()
        self._read: set[Variable] = set()
        roots = [op for op in walk(body) if effects.acts(op) or isinstance(op, ops.Leave)]
        self._mark(roots + self._note_read(result) + self._guarded_by_handlers(body))

    def _guarded_by_handlers(self, body: list[Op]) -> list[Op]:
        """What is tried for the sake of its `catch`, such as a read that tests a pointer."""
        guarded: set[Op] = set()
        for op in walk(body):
            if op in guarded:
                guarded.update(*op.bodies())
            elif isinstance(op, ops.Try) and op.handler:
                guarded.update(op.body)
        return [op for op in guarded if not isinstance(op, ops.Charge | ops.Copy)]

    def _note_read(self, operand: ops.Operand | None) -> list[Op]:
        if not isinstance(operand, Variable) or operand in self._read:
            return []
        self._read.add(operand)
        return self._writers.get(operand, [])

    def _mark(self, pending: list[Op]) -> None:
        while pending:
            op = pending.pop()
            if op in self._needed:
                continue
            self._needed.add(op)
            if parent := self._parents[op]:
                pending.append(parent)
            for operand in op.operands:
                pending += self._note_read(operand)

    def sweep(self, body: list[Op]) -> None:
        kept: list[Op] = []
        for op in body:
            if op in self._needed:
                kept.append(op)
                for nested in op.bodies():
                    self.sweep(nested)
            elif isinstance(op, ops.Charge):
                kept.append(op)
            if isinstance(op, ops.Leave):
                break
        body[:] = kept
