"""The backends, in the order in which --runtime=auto tries them."""

from __future__ import annotations

from typing import Any

from stapy.backends.backend import Backend
from stapy.backends.bpf import BpfBackend
from stapy.backends.module import ModuleBackend
from stapy.backends.user import UserBackend
from stapy.options.records import CompileOptions

BackendClass = type[Backend[Any]]

_ORDER: tuple[BackendClass, ...] = (UserBackend, ModuleBackend, BpfBackend)
BACKENDS = {each.name: each for each in _ORDER}


def candidates(options: CompileOptions) -> list[BackendClass]:
    """The backends that the options leave to choose from, the preferred one first."""
    if options.is_for_bpf:
        return [BpfBackend]
    return list(_ORDER) if options.runtime == "auto" else [BACKENDS[options.runtime]]


def first_guess(options: CompileOptions) -> BackendClass:
    """The backend for which a script is elaborated, before it is known what the script needs."""
    first, *others = candidates(options)
    return ModuleBackend if others else first
