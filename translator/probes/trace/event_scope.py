"""The view from an event that has arguments, but no place in a function."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Literal

from stapy.debuginfo.model.expressions import ValueExpr
from stapy.debuginfo.scopes.data import alternatives
from stapy.diagnostics import StapyError
from stapy.probes.family import Datum, ResolveContext, Scope


class EventScope(ABC):
    """The base of the scopes of events. The kernel's types are opened only on demand."""

    def __init__(self, title: str, context: ResolveContext) -> None:
        self._title = title
        self._context = context

    @abstractmethod
    def _argument(self, name: str) -> Datum | None: ...

    @abstractmethod
    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]: ...

    def variable(self, name: str) -> Datum:
        if found := self._argument(name):
            return found
        known = [f"${each}" for kind in ("parms", "return") for each in self.names(kind)]
        raise StapyError(
            "unknown-variable",
            f"there is no variable '${name}' in {self._title}",
            hint=alternatives(f"${name}", known, "the variables here are") or "it has none",
        )

    def program_variable(self, name: str, module: str | None) -> Datum:
        return self._scope_of(module).program_variable(name, module)

    def cast(self, pointer: ValueExpr, type_name: str, module: str | None) -> Datum:
        return self._scope_of(module).cast(pointer, type_name, module)

    def enumerator(self, name: str) -> int:
        return self._scope_of(None).enumerator(name)

    def _scope_of(self, module: str | None) -> Scope:
        from stapy.probes.binaries import btf_scope, module_scope

        if module in (None, "kernel") and (quicker := btf_scope(self._context)):
            return quicker
        return module_scope(module, self._context)
