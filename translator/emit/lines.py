"""Indented lines of C, and the control flow that every back end spells alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stapy.emit.c_text import c_name
from stapy.emit.tables import Numbering
from stapy.ir import ops
from stapy.ir.ops import Op, Operand

_DEEPEST_INDENT = 16


class Lines(ABC):
    """The base of the C writers. A step that fails jumps to `failure_label`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.failure_label = "out"
        self.labels = Numbering[object]()
        self._depth = 1

    @abstractmethod
    def read(self, operand: Operand) -> str: ...

    def line(self, text: str) -> None:
        self.lines.append("\t" * min(self._depth, _DEEPEST_INDENT) + text)

    def label_for(self, kind: str, of: object) -> str:
        """The C label of a kind, such as `end`, that belongs to the object `of`."""
        return c_name(kind, self.labels(of))

    def label(self, name: str) -> None:
        self.lines.append(f"{name}: sp_unused;")

    @contextmanager
    def braces(self, heading: str) -> Iterator[None]:
        self.line(f"{heading} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def branch(self, op: ops.If | ops.Block | ops.Leave, write: Callable[[list[Op]], None]) -> None:
        """Writes an `If`, a `Block` or a `Leave`, and calls `write` for each nested body."""
        match op:
            case ops.If():
                with self.braces(f"if ({self.read(op.operands[0])})"):
                    write(op.then)
                if op.otherwise:
                    with self.braces("else"):
                        write(op.otherwise)
            case ops.Block():
                write(op.body)
                self.label(self.label_for("end", op.label))
            case ops.Leave():
                self.line(f"goto {self.label_for('end', op.label)};")
