"""Descriptions that give types but no locations: BTF, and C declarations."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.model.types import Type


class Prototype(NamedTuple):
    """The names and types of a function's parameters, and the type of its result."""

    parameters: tuple[tuple[str, Type], ...]
    """In order. One without a name has ""."""
    result: Type
    is_certain: bool = True
    """False if the compiler may have changed how this function is called."""


class Declarations(Protocol):
    """A source of types by name. Each method returns None for a name that it does not know."""

    @property
    def path(self) -> Path:
        """The file that the declarations come from, for messages."""

    def named(self, keyword: str, name: str) -> Type | None:
        """`struct name` and its like or, with no keyword, any type of that name."""

    def prototype(self, function: str) -> Prototype | None: ...

    def variable(self, name: str) -> Type | None:
        """The type of a global, whose address the symbol table gives."""

    def enumerator(self, name: str) -> int | None: ...


class DeclaredProgram(Binary):
    """A program with something to fall back on where its DWARF is silent."""

    declarations: Sequence[Declarations] = ()


def declarations_of(program: Binary) -> Sequence[Declarations]:
    """Returns the BTF and headers that a binary falls back on; none for a plain `Binary`."""
    return program.declarations if isinstance(program, DeclaredProgram) else ()
