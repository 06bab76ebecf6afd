"""Numbers the things that generated code and the manifest refer to."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

from stapy.diagnostics import Span
from stapy.emit.c_text import c_name, file_name
from stapy.emit.probe_names import ProbeNames
from stapy.ir import ops
from stapy.ir.analysis import CallGraph, can_fail
from stapy.ir.program import EmbeddedFunction, Function, Global, Program
from stapy.ir.regex import Regex
from stapy.ir.types import Type
from stapy.probes.sites import UserObject

_LONGEST_EXCERPT = 100

Item = TypeVar("Item", bound=Hashable)


class Numbering(Generic[Item]):
    """Gives items numbers from 0, in the order in which they are first seen."""

    def __init__(self) -> None:
        self.items: dict[Item, int] = {}

    def __call__(self, item: Item) -> int:
        return self.items.setdefault(item, len(self.items))


class RecordFormat(NamedTuple):
    """A format that the runner applies, with the `type_letters` of its values."""

    format: bytes
    types: str


def type_letters(types: tuple[Type, ...] | list[Type]) -> str:
    """A letter for each value of a record: `n` for a long, and `s` for any other."""
    return "".join("n" if each is Type.LONG else "s" for each in types)


class Tables:
    """The names, numberings and headers that all the routines of a script share and add to."""

    def __init__(self, program: Program, max_string: int) -> None:
        self.max_string = max_string
        self.graph = CallGraph(program)
        self.locations = Numbering[str]()
        self.formats = Numbering[RecordFormat]()
        self.probe_names = ProbeNames(program, self.graph)
        self.regexes = Numbering[Regex]()
        self.orders = Numbering[ops.Foreach]()
        self.embedded = Numbering[EmbeddedFunction]()
        self.objects = Numbering[UserObject]()
        self.formats_blobs = False
        """Whether a blob is formatted into a string, and not by the runner."""
        self.headers: set[str] = set()
        self.primitives: set[str] = set()
        self._names: dict[Global | Function, str] = {
            **{each: c_name("global", i, each.name) for i, each in enumerate(program.globals)},
            **{each: c_name("function", i, each.name) for i, each in enumerate(program.functions)},
        }
        self._failing = self.graph.leading_to(
            lambda op: (
                can_fail(op) or (isinstance(op, ops.Call) and self.graph.checks_depth(op.function))
            )
        )

    def name(self, of: Global | Function) -> str:
        return self._names[of]

    def lock(self, variable: Global) -> str:
        return "lock_" + self._names[variable]

    def call_can_fail(self, function: Function) -> bool:
        return function in self._failing or self.graph.checks_depth(function)

    def location(self, span: Span) -> int:
        """The number of a place in the script, from 1, as the manifest numbers them."""
        source = span.source
        start = max(0, span.column - 1 - _LONGEST_EXCERPT // 2)
        excerpt = source.line(span.line)[start : start + _LONGEST_EXCERPT].strip()
        excerpt = "".join(each if each.isprintable() else " " for each in excerpt)
        return 1 + self.locations(f"  at {file_name(source)}:{span.line}:{span.column}: {excerpt}")
