"""A whole script, elaborated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.diagnostics import Span
from stapy.ir.histogram import Histogram
from stapy.ir.limits import Limits
from stapy.ir.ops import Locate, Op, Variable, walk
from stapy.ir.types import Type
from stapy.probes.sites import UserObject
from stapy.probes.traits import Site
from stapy.probes.unwind_objects import Images


@dataclass(eq=False)
class Global:
    """A global variable. It is an array if it has `key_types`, and `type` is that of its values."""

    name: str
    span: Span
    type: Type
    key_types: tuple[Type, ...] = ()
    initial: int | bytes | None = None
    capacity: int | None = None
    wraps: bool = False
    histogram: Histogram | None = None
    keeps_squares: bool = False
    short_columns: int = 0
    """A bit for each key that needs only the room of a task's name: see key_sizes.py."""


@dataclass(eq=False)
class Function:
    """A function of the script or of a tapset, with all its overloads in one body."""

    name: str
    span: Span
    parameters: list[Variable]
    result: Variable | None
    body: list[Op] = field(default_factory=list)


class Access(IntEnum):
    """What a handler does to a global."""

    READ = 1
    ACCUMULATE = 2
    WRITE = 3


@dataclass(eq=False)
class Handler:
    """The code that runs when a probe fires."""

    span: Span
    body: list[Op]
    claims: dict[Global, Access] = field(default_factory=dict)
    """The locks that it needs, in the order in which every handler takes them."""


class Placement(NamedTuple):
    """A site, and the names that a script knows it by."""

    site: Site
    point: str
    name: str
    function: str
    engine: str = ""
    """The engine that the backend has chosen. It is empty if every engine has declined."""


@dataclass(eq=False)
class Probe:
    """A handler, and all the sites that can share it."""

    handler: Handler
    placements: list[Placement]
    entry_handler: Handler | None = None
    saved_types: tuple[Type, ...] = ()
    """The types of the `@entry` values, by slot."""


class EmbeddedText(NamedTuple):
    """The C between `%{` and `%}`, and its place in the script."""

    code: str
    span: Span


@dataclass(eq=False)
class EmbeddedFunction:
    """Embedded C that is a function's body or an expression, with the globals that it uses."""

    text: EmbeddedText
    is_expression: bool
    parameters: list[Variable]
    result: Type
    reads: list[Global] = field(default_factory=list)
    writes: list[Global] = field(default_factory=list)

    def is_marked(self, annotation: str) -> bool:
        """Whether the code has the annotation as a comment, such as `/* pure */`."""
        return f"/* {annotation} */" in self.text.code


@dataclass
class Program:
    """The IR of a script, with all that it uses of the tapsets."""

    architecture: Architecture
    globals: list[Global]
    functions: list[Function]
    probes: list[Probe]
    embedded_declarations: list[EmbeddedText]
    unused_globals: list[str]
    """These may still be set when the script is loaded, to no effect."""
    limits: Limits = field(default_factory=dict)
    images: Images | None = None
    """The programs and libraries that it can unwind and name."""

    def handlers(self) -> Iterator[Handler]:
        """Every handler, including those that save `@entry` values."""
        for probe in self.probes:
            if probe.entry_handler:
                yield probe.entry_handler
            yield probe.handler

    def located_objects(self) -> Iterator[UserObject]:
        """The programs and libraries whose variables are read from outside their code."""
        for routine in self.routines():
            yield from (op.object for op in walk(routine.body) if isinstance(op, Locate))

    def routines(self) -> Iterator[Function | Handler]:
        """Every function, and then every handler."""
        yield from self.functions
        yield from self.handlers()
