"""The tables of the styles in which arguments are shown, and of the names of system calls."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from stapy.ir import ops
from stapy.ir.program import Program
from stapy.probes.trace.argument_formats import Style, style_named
from stapy.probes.trace.syscall_table import calls


class Names(NamedTuple):
    """The names of one ABI's system calls, each ended by a NUL, and their offsets by number."""

    text: str
    offsets: list[int]


class Events:
    """What handlers need to show events, whichever engines deliver them."""

    def __init__(self, program: Program, more_styles: Collection[str]) -> None:
        self._program, self._more_styles = program, more_styles
        self._abis = program.architecture.abis
        self._steps = [op for routine in program.routines() for op in ops.walk(routine.body)]

    @cached_property
    def styles(self) -> dict[str, Style]:
        chosen = (op.operands[0] for op in _invocations(self._steps, "decode"))
        names = {bytes(each.value).decode() for each in chosen if isinstance(each, ops.Constant)}
        names.update(self._more_styles)
        return {name: style_named(name, self._program.architecture) for name in sorted(names)}

    @property
    def decodes(self) -> bool:
        return any(_invocations(self._steps, "decode", "syscall_arguments"))

    @property
    def names(self) -> Iterator[Names]:
        """The names of each ABI's calls, if the script asks for any."""
        for abi in self._abis if any(_invocations(self._steps, *_NAME_READERS)) else ():
            known = {c.numbers[abi.name]: c.kernel_name for c in calls() if abi.name in c.numbers}
            names = [known.get(number, "") + "\0" for number in range(max(known) + 1)]
            yield Names("".join(names), [0, *accumulate(map(len, names[:-1]))])


_NAME_READERS = ("syscall_name", "syscall_number")


def _invocations(steps: list[ops.Op], *names: str) -> Iterator[ops.Invoke]:
    return (op for op in steps if isinstance(op, ops.Invoke) and op.primitive.name in names)
