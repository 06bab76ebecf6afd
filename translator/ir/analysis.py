"""Facts about routines that take the functions they call into account."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from stapy.ir import ops
from stapy.ir.ops import Op, walk
from stapy.ir.program import Access, Function, Global, Program

# A chain of calls that is longer than this could use up a kernel stack, even without recursion.
_MOST_UNCHECKED_CALLS = 8


class CallGraph:
    """The calls among a program's functions, and what a routine does through them."""

    def __init__(self, program: Program) -> None:
        self._callees = {function: called_in(function.body) for function in program.functions}
        self.groups = list(_groups(self._callees))
        """The strongly connected components. Callees come before their callers."""
        self._recursive = {
            function
            for group in self.groups
            for function in group
            if len(group) > 1 or function in self._callees[function]
        }
        self.heights: dict[Function, int] = {}
        """The most functions that a call can have open at once, counting none twice."""
        for group in self.groups:
            below = max((self.heights[each] for each in self.called_from(group)), default=0)
            self.heights.update(dict.fromkeys(group, len(group) + below))
        self._accesses: dict[Function, dict[Global, Access]] = {}

    def called_from(self, group: list[Function]) -> set[Function]:
        """The functions outside `group` that its members call directly."""
        return {callee for each in group for callee in self._callees[each]}.difference(group)

    def is_recursive(self, function: Function) -> bool:
        return function in self._recursive

    def checks_depth(self, function: Function) -> bool:
        """Whether `function` must check its nesting: it is recursive, or starts a long chain."""
        return self.is_recursive(function) or self.heights[function] > _MOST_UNCHECKED_CALLS

    def leading_to(self, is_wanted: Callable[[Op], bool]) -> set[Function]:
        """The functions that have such an operation, or that lead to one that has."""
        found: set[Function] = set()
        for group in self.groups:
            own = (op for function in group for op in walk(function.body))
            if not found.isdisjoint(self.called_from(group)) or any(map(is_wanted, own)):
                found.update(group)
        return found

    def functions_behind(self, body: list[Op]) -> Iterable[Function]:
        """What `body` calls, directly or not."""
        found: dict[Function, None] = {}
        pending = called_in(body)
        while pending:
            if (function := pending.pop()) not in found:
                found[function] = None
                pending += self._callees[function]
        return found

    def walk_through(self, body: list[Op]) -> Iterator[Op]:
        """The operations of `body`, and of every function that it leads to."""
        yield from walk(body)
        for function in self.functions_behind(body):
            yield from walk(function.body)

    def accesses(self, steps: Iterable[Op]) -> dict[Global, Access]:
        """What these operations do to globals, with what they call but not what they contain."""
        if not self._accesses:
            for group in self.groups:
                own = (op for function in group for op in walk(function.body))
                self._accesses.update(dict.fromkeys(group, self._known_accesses(own)))
        return self._known_accesses(steps)

    def _known_accesses(self, steps: Iterable[Op]) -> dict[Global, Access]:
        found: dict[Global, Access] = {}
        for op in steps:
            behind = self._accesses.get(op.function, {}) if isinstance(op, ops.Call) else {}
            for variable, access in (*accesses_of(op), *behind.items()):
                found[variable] = access if found.get(variable, access) is access else Access.WRITE
        return found


def _groups(callees: Mapping[Function, list[Function]]) -> Iterator[list[Function]]:
    """The strongly connected components, by Tarjan's method."""
    unplaced: list[Function] = []
    lowest: dict[Function, int] = {}
    placed = len(callees)

    def visit(function: Function) -> tuple[Function, int, Iterator[Function]]:
        lowest[function] = len(unplaced)
        unplaced.append(function)
        return function, lowest[function], iter(callees[function])

    for root in callees:
        path = [] if root in lowest else [visit(root)]
        while path:
            function, position, remaining = path[-1]
            if callee := next((each for each in remaining if each not in lowest), None):
                path.append(visit(callee))
                continue
            path.pop()
            lowest[function] = min(lowest[each] for each in (function, *callees[function]))
            if lowest[function] == position:
                yield (group := unplaced[position:])
                del unplaced[position:]
                lowest.update(dict.fromkeys(group, placed))


def called_in(body: list[Op]) -> list[Function]:
    """The functions that `body` calls directly, each once."""
    return list({op.function: None for op in walk(body) if isinstance(op, ops.Call)})


def accesses_of(op: Op) -> Iterator[tuple[Global, Access]]:
    """The globals that `op` itself uses, each with the kind of access."""
    match op:
        case ops.Accumulate():
            yield op.variable, Access.ACCUMULATE
        case ops.Store() | ops.Add() | ops.Delete():
            yield op.variable, Access.WRITE
        case ops.GlobalOp():
            yield op.variable, Access.READ
        case ops.Embedded():
            yield from ((variable, Access.READ) for variable in op.code.reads)
            yield from ((variable, Access.WRITE) for variable in op.code.writes)


def can_fail(op: Op) -> bool:
    """Whether `op` itself, whatever it calls or contains, may end the handler early."""
    match op:
        case ops.Arithmetic(operator="/" | "%", operands=[_, divisor]):
            return not isinstance(divisor, ops.Constant) or divisor.value == 0
        case ops.Invoke():
            return op.primitive.can_fail
        case ops.Store() | ops.Add():
            return bool(op.keys)
        case ops.Extract():
            return op.extractor not in ("count", "sum")
    return isinstance(
        op,
        ops.Accumulate | ops.ReadHistogram | ops.ReadBucket | ops.Embedded | ops.Charge | ops.Lock,
    )
