"""How a timer, procfs or input handler takes its place among the event handlers.

It runs in the runner, which can be preempted, so event handlers cannot wait for it. Instead each
global that they share with it has two halves, and one write to the gate switches the halves of all
of them. That is the moment at which the handler seems to run: see enum sp_bpf_exchange_kind.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from stapy.emit.bpf.plan.accesses import (
    Uses,
    global_ops,
    only_adds,
    only_stores,
    reads,
    uses_in,
    writes,
)
from stapy.emit.bpf.plan.net_effects import Effect, is_guarded, net_effect
from stapy.emit.bpf.refusals import refusal
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.locks import lock_late, steps_under_lock
from stapy.ir.ops import Constant, Op, walk
from stapy.ir.program import Global, Handler, Program

# Those of SP_VIEW_HALF and SP_VIEW_ODD_TICK come first. ARMv7 reads only 32 at once.
_FIRST_BIT, _MOST_GROUPS = 2, 14


class Exchange(NamedTuple):
    """A struct sp_bpf_exchange, without its site."""

    variable: Global
    kind: Literal["GUARD", "COLLECT", "COPY", "RESET", "ADVANCE", "PUBLISH"]
    number: int
    blame: ops.GlobalOp


class Exchanges:
    """Plans how each native handler takes the globals that it shares with event handlers.

    Raises `bpf-not-atomic` if no kind of exchange would keep the handler atomic.
    """

    def __init__(self, program: Program, graph: CallGraph, bodies: list[list[Op]]) -> None:
        """`bodies` are those of the event handlers."""
        self._graph = graph
        self._bodies = bodies
        self._event_uses = uses_in(op for body in bodies for op in walk(body))
        self._all_uses = uses_in(op for each in program.routines() for op in walk(each.body))
        self.by_site: dict[int, list[Exchange]] = {}
        sites = ((probe, each.site) for probe in program.probes for each in probe.placements)
        for number, (probe, site) in enumerate(sites):
            if not site.traits.is_event and not site.traits.runs_alone:
                self.by_site[number] = self._plan(probe.handler)
        self.kinds: dict[Global, dict[int, str]] = {}
        """For each global that is exchanged, how each site does that."""
        for number, exchanges in self.by_site.items():
            for each in exchanges:
                self.kinds.setdefault(each.variable, {})[number] = each.kind
        self.view_bits = self._assign_bits()
        """For all but those that event handlers only add to, which share SP_VIEW_HALF."""

    def _plan(self, handler: Handler) -> list[Exchange]:
        body = handler.body
        uses = uses_in(self._graph.walk_through(body))
        uses = {each: steps for each, steps in uses.items() if self._conflicts(each, steps)}
        _lock_late(handler, uses, self._graph)
        guard = next((each for each in uses if self._is_guard(each, body, uses)), None)
        plan = [
            self._exchange(variable, steps, net_effect(body, variable, self._graph, guard))
            for variable, steps in uses.items()
        ]
        plan = [x._replace(kind="GUARD") if x.variable is guard else x for x in plan]
        if any(each.kind == "PUBLISH" for each in plan):
            # What it changes must all appear at once.
            plan = [x._replace(kind="PUBLISH") if self._can_wait(x, uses) else x for x in plan]
            self._check_order(plan)
        return plan

    def _conflicts(self, variable: Global, steps: list[ops.GlobalOp]) -> bool:
        if variable not in self._event_uses:
            return False
        every = [*steps, *self._event_uses[variable]]
        return any(map(writes, every)) and not all(map(only_adds, every))

    def _is_guard(self, variable: Global, body: list[Op], uses: Uses) -> bool:
        """As `n` is in `if (n == 0) next`, if event handlers can only raise it."""
        if variable.key_types or not self._is_only_added_to(variable):
            return False
        if any(map(_may_go_below_zero, self._all_uses[variable])):
            return False
        others = [each for each in uses if not self._is_only_added_to(each)]
        return bool(others) and all(is_guarded(body, x, self._graph, variable) for x in others)

    def _is_only_added_to(self, variable: Global) -> bool:
        return all(map(only_adds, self._event_uses[variable]))

    def _exchange(self, variable: Global, steps: list[ops.GlobalOp], effect: Effect) -> Exchange:
        in_events = self._event_uses[variable]
        events_write = any(map(writes, in_events))
        blame = next(filter(writes, steps), steps[0])
        kind, number = effect
        if self._is_only_added_to(variable) or all(map(only_stores, in_events)):
            return Exchange(variable, "COLLECT", 0, blame)
        if kind == "sets":
            return Exchange(variable, "RESET", number, blame)
        if kind == "adds" and not events_write:
            return Exchange(variable, "ADVANCE", number, blame)
        if kind == "adds" and not number:
            return Exchange(variable, "COPY", 0, blame)
        if not events_write or (kind == "replaces" and not any(map(_reads_old, steps))):
            return Exchange(variable, "PUBLISH", 0, blame)
        raise refusal(
            "bpf-not-atomic",
            f"BPF cannot keep this handler atomic: event handlers change '{variable.name}' while "
            "it runs, and it does more than read it or reset it",
            blame.span,
            "always delete all of it or set it to a constant here, or only add to it in events",
        )

    def _can_wait(self, exchange: Exchange, uses: Uses) -> bool:
        """Whether the handler needs nothing of what event handlers have put there."""
        variable = exchange.variable
        if not any(map(writes, self._event_uses[variable])):
            return True
        return exchange.kind == "RESET" and not any(map(_reads_old, uses[variable]))

    def _check_order(self, plan: list[Exchange]) -> None:
        """No event may come after what the handler took, and yet before what it publishes."""
        taken = [each.variable for each in plan if each.kind != "PUBLISH"]
        for each in (each for each in plan if each.kind == "PUBLISH"):
            if source := next((x for x in taken if each.variable in self._used_after(x)), None):
                raise refusal(
                    "bpf-not-atomic",
                    f"BPF cannot keep this handler atomic: event handlers would use the old "
                    f"'{each.variable.name}' after it has taken '{source.name}' from them",
                    each.blame.span,
                    "make this change in a probe of its own",
                )

    def _used_after(self, variable: Global) -> set[Global]:
        """What the handlers that use it use, and those that read what these have changed."""
        found: set[Global] = set()
        changed: set[Global] = set()
        others = [global_ops(body) for body in self._bodies]

        def follows(op: ops.GlobalOp) -> bool:
            return op.variable is variable or (op.variable in changed and reads(op))

        while steps := next((each for each in others if any(map(follows, each))), None):
            others.remove(steps)
            found.update(op.variable for op in steps)
            changed.update(op.variable for op in steps if writes(op))
        return found

    def _assign_bits(self) -> dict[Global, int]:
        """Globals whose halves are always switched together share a pair of bits."""
        groups: dict[object, int] = {}
        bits = {}
        for variable, kinds in self.kinds.items():
            if self._is_only_added_to(variable):
                continue
            moments = {site: x if x in ("COPY", "PUBLISH") else "" for site, x in kinds.items()}
            group = groups.setdefault(tuple(moments.items()), len(groups))
            if group == _MOST_GROUPS:
                raise refusal(
                    "bpf-too-large",
                    "BPF cannot share globals with so many different timers and files",
                    variable.span,
                    "merge some of those probes",
                )
            bits[variable] = 1 << (_FIRST_BIT + 2 * group)
        return bits


def _may_go_below_zero(op: ops.GlobalOp) -> bool:
    match op:
        case (
            ops.Store(operands=[Constant(int(number))]) | ops.Add(operands=[Constant(int(number))])
        ):
            return min(number, int(op.variable.initial or 0)) < 0
    return isinstance(op, ops.Store | ops.Add)


def _reads_old(op: ops.GlobalOp) -> bool:
    return isinstance(op, ops.Add | ops.Accumulate) or reads(op)


def _lock_late(handler: Handler, shared: Uses, graph: CallGraph) -> None:
    """The runner is never turned away, so a tick that uses none of `shared` need not exchange."""
    body = handler.body
    handler.claims = {each: handler.claims[each] for each in shared}
    for each in [body, *(nested for op in walk(body) for nested in op.bodies())]:
        each[:] = [op for op in each if not isinstance(op, ops.Lock)]
    lock_late(body, steps_under_lock(body, shared.keys(), graph))
