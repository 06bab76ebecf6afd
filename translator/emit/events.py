"""The tables of tracepoints and system calls, and of the styles in which arguments are shown."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from stapy.emit.tables import Numbering
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.program import Probe, Program
from stapy.probes.sites import SyscallSite, TracepointSite
from stapy.probes.styles import Style, style_named
from stapy.probes.syscall_table import Argument, calls
from stapy.targets.architecture import Abi

Run = tuple[int, ...]
"""The numbers of the sites that fire one after another."""


class Dispatch(NamedTuple):
    """For each number of an ABI, where its runs start. The last serves all higher numbers."""

    registers: list[int]
    entries: list[int]
    returns: list[int]


class Names(NamedTuple):
    text: str
    offsets: list[int]


class Events:
    def __init__(self, program: Program, graph: CallGraph, *, has_sites: bool) -> None:
        """The runner of a script for BPF has none of their sites, and needs only the styles."""
        self._program = program
        self._graph = graph
        self._abis = program.architecture.abis
        self.syscalls: dict[int, SyscallSite] = {}
        self.signatures = Numbering[tuple[Argument, ...]]()
        self.signature_of: dict[int, int] = {}
        """Only for the sites whose handlers ask for argstr."""
        self.callbacks = Numbering[tuple[int, ...]]()
        """The sizes of the arguments that each takes."""
        self.callback_of: dict[int, int] = {}
        number = 0
        for probe in program.probes if has_sites else ():
            self._add(probe, number)
            number += len(probe.placements)
        self.runs: dict[Run, int] = {(): 0}
        """Where each starts, when they are laid end to end with a gap after each."""
        self._next_start = 1
        self.dispatches = [self._dispatch(*each) for each in enumerate(self._abis) if self.syscalls]
        self.result_register = program.architecture.registers[
            program.architecture.result_registers[0]
        ]

    def _add(self, probe: Probe, first: int) -> None:
        handlers = filter(None, (probe.entry_handler, probe.handler))
        steps = [op for each in handlers for op in self._graph.walk_through(each.body)]
        wants_argstr = any(_invocations(steps, "syscall_arguments"))
        read = (op.operands[0] for op in _invocations(steps, "event_argument"))
        count = max((int(n.value) + 1 for n in read if isinstance(n, ops.Constant)), default=0)
        for number, (site, *_) in enumerate(probe.placements, first):
            if isinstance(site, TracepointSite):
                self.callback_of[number] = self.callbacks(site.argument_sizes(count))
            elif isinstance(site, SyscallSite):
                self.syscalls[number] = site
                if wants_argstr:
                    shown = (_without_names(each) for each in site.arguments)
                    self.signature_of[number] = self.signatures(tuple(shown))

    def _dispatch(self, place: int, abi: Abi) -> Dispatch:
        own = {n: site for n, site in self.syscalls.items() if site.abi in (place, None)}
        # A call that is waited for in vain would keep its record for ever.
        endless = {call.numbers[abi.name] for call in calls() if not call.returns}
        count = 1 + max(*endless, *(site.number or 0 for site in own.values()))
        entries: list[Run] = [()] * (count + 1)
        returns: list[Run] = [()] * (count + 1)
        for row, site in own.items():
            for number in range(count + 1) if site.number is None else [site.number]:
                if not site.on_return:
                    entries[number] += (row,)
                elif number not in endless:
                    returns[number] += (row,)
        offsets = [self._program.architecture.registers[name] for name in abi.registers]
        return Dispatch(offsets, [*map(self._start_of, entries)], [*map(self._start_of, returns)])

    def _start_of(self, run: Run) -> int:
        if run not in self.runs:
            self.runs[run] = self._next_start
            self._next_start += len(run) + 1
        return self.runs[run]

    @cached_property
    def _steps(self) -> list[ops.Op]:
        return [op for routine in self._program.routines() for op in ops.walk(routine.body)]

    @cached_property
    def styles(self) -> dict[str, Style]:
        chosen = (op.operands[0] for op in _invocations(self._steps, "decode"))
        names = {bytes(each.value).decode() for each in chosen if isinstance(each, ops.Constant)}
        names.update(each.style for signature in self.signatures.items for each in signature)
        return {name: style_named(name, self._program.architecture) for name in sorted(names)}

    @property
    def decodes(self) -> bool:
        return any(_invocations(self._steps, "decode", "syscall_arguments"))

    @property
    def names(self) -> Iterator[Names]:
        """Those of each ABI's calls, if the script asks for any."""
        for abi in self._abis if any(_invocations(self._steps, *_NAME_READERS)) else ():
            known = {c.numbers[abi.name]: c.kernel_name for c in calls() if abi.name in c.numbers}
            names = [known.get(number, "") + "\0" for number in range(max(known) + 1)]
            yield Names("".join(names), [0, *accumulate(map(len, names[:-1]))])


_NAME_READERS = ("syscall_name", "syscall_number")


def _invocations(steps: list[ops.Op], *names: str) -> Iterator[ops.Invoke]:
    return (op for op in steps if isinstance(op, ops.Invoke) and op.primitive.name in names)


def _without_names(argument: Argument) -> Argument:
    return argument._replace(variable="", parameter="", text_variable="")
