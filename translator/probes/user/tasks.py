"""What processes and their threads do: begin, end, make system calls, and map files."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from stapy.debuginfo.model.expressions import Argument, ValueExpr
from stapy.debuginfo.model.locations import Computed
from stapy.debuginfo.model.types import Integer
from stapy.debuginfo.scopes.data import Data, Memory, alternatives
from stapy.diagnostics import StapyError
from stapy.probes.binaries import module_scope
from stapy.probes.code.patterns import quoted
from stapy.probes.family import Datum, Match, Parameters, ResolveContext, Scope
from stapy.probes.sites import Selector, TaskSite
from stapy.probes.user.selectors import selectors_for

_LONG = Integer("long", 8, True)
_CALL = ("syscall", *(f"arg{number}" for number in range(1, 7)))
_MAPPING = ("address", "length", "offset", "protection")
# In the order of runtime/module/tasks/task_syscalls.c and task_mappings.c.
_VARIABLES = {
    "syscall": _CALL,
    "syscall.return": (*_CALL, "return"),
    "mmap": _MAPPING,
    "munmap": _MAPPING,
}


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """A site for the event in each choice of processes that the point names."""
    event = ".".join(list(parameters)[1:])
    return [
        Match(
            TaskSite(event, selector),
            f"{_prefix(selector)}.{event}",
            scope=_TaskScope(event, selector, context),
        )
        for selector in selectors_for(parameters["process"], context)
    ]


def _prefix(selector: Selector) -> str:
    if selector.pid:
        return f"process({selector.pid})"
    name = selector.path or selector.build_id
    return f"process({quoted(name)})" if name else "process"


class _TaskScope:
    """The event's own values. Globals and types are those of the program, if one is named."""

    def __init__(self, event: str, selector: Selector, context: ResolveContext) -> None:
        self._event = event
        self._names = _VARIABLES.get(event, ())
        self._program = selector.path or None
        self._context = context

    def variable(self, name: str) -> Datum:
        if name in self._names:
            memory = Memory(True, self._context.target.architecture.word_size, Path())
            return Data(f"${name}", _LONG, Computed(Argument(self._names.index(name)), 64), memory)
        raise StapyError(
            "unknown-variable",
            f"there is no variable '${name}' in process.{self._event}",
            hint=alternatives(f"${name}", [f"${n}" for n in self._names], "the variables here are")
            or f'it has none; read a global of the program with @var("{name}", "PATH")',
        )

    def program_variable(self, name: str, module: str | None) -> Datum:
        return self._scope_of(module).program_variable(name, module)

    def cast(self, pointer: ValueExpr, type_name: str, module: str | None) -> Datum:
        return self._scope_of(module).cast(pointer, type_name, module)

    def enumerator(self, name: str) -> int:
        return self._scope_of(None).enumerator(name)

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        if kind == "return":
            return [name for name in self._names if name == "return"]
        return [name for name in self._names if kind == "parms"]

    def _scope_of(self, module: str | None) -> Scope:
        return module_scope(module or self._program, self._context)
