"""The operations of a routine: three-address steps, nested in structured control flow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from stapy.diagnostics import Diagnostic, Span
from stapy.ir.primitives import Primitive
from stapy.ir.types import Type

if TYPE_CHECKING:
    from stapy.ir.program import EmbeddedFunction, Function, Global
    from stapy.ir.regex import Regex
    from stapy.probes.sites import UserObject


class Constant(NamedTuple):
    """A long or a string that is known at translation."""

    value: int | bytes

    @property
    def type(self) -> Type:
        return Type.LONG if isinstance(self.value, int) else Type.STRING


@dataclass(eq=False)
class Variable:
    """A parameter, a local, a result or a temporary. All but parameters start as 0 or ""."""

    name: str
    type: Type
    slot: int | None = None
    """Only for temporaries. Those with the same slot are never live at the same time."""


Operand = Constant | Variable


def zero(of: Type) -> Constant:
    """The value with which a variable of this type starts: 0 or ""."""
    return Constant(b"" if of is Type.STRING else 0)


class Label:
    """The end of a `Block`."""


@dataclass(eq=False)
class Op:
    """One operation. It reads `operands`, and assigns to `result` if it has one."""

    span: Span
    result: Variable | None
    operands: list[Operand]

    def bodies(self) -> tuple[list[Op], ...]:
        """The lists of operations that are nested in this one."""
        return ()


def walk(body: list[Op]) -> Iterator[Op]:
    """Every operation in `body`, at any depth, in order."""
    pending = body[::-1]
    while pending:
        yield (op := pending.pop())
        for nested in reversed(op.bodies()):
            pending += nested[::-1]


def written_by(op: Op) -> list[Variable]:
    """The variables to which `op` itself assigns."""
    written = [op.result]
    if isinstance(op, Foreach):
        written += [*op.key_variables, op.value_variable]
    return [variable for variable in written if variable]


# Values


class Copy(Op):
    """Assigns its operand to its result."""


@dataclass(eq=False)
class Arithmetic(Op):
    """An operator on two longs, or a comparison of two strings."""

    operator: str


class Append(Op):
    """Adds its operand to the end of its result."""


@dataclass(eq=False)
class Format(Op):
    """Prints its operands or, if it has a result, adds them to the end of that."""

    format: bytes


@dataclass(eq=False)
class Match(Op):
    """Yields whether its operand matches `regex`, and keeps the groups for matched()."""

    regex: Regex


@dataclass(eq=False)
class Invoke(Op):
    """Calls a primitive of the runtime."""

    primitive: Primitive


@dataclass(eq=False)
class Locate(Invoke):
    """Finds an object in the current process. The primitive is given the object's number."""

    object: UserObject


@dataclass(eq=False)
class Call(Op):
    """Calls a function of the script or of a tapset."""

    function: Function


@dataclass(eq=False)
class Embedded(Op):
    """Runs embedded C, with its operands as the arguments."""

    code: EmbeddedFunction
    on_next: Label | None = None
    """Where STAP_NEXT goes."""


@dataclass(eq=False)
class Unavailable(Op):
    """A value that cannot be had. It is an error only if it survives the removal of dead code."""

    reason: Diagnostic


@dataclass(eq=False)
class Save(Op):
    """Keeps an `@entry` value for the return of this call."""

    slot: int


@dataclass(eq=False)
class Recall(Op):
    """Yields the `@entry` value that `Save` kept in `slot`."""

    slot: int


# Globals


@dataclass(eq=False)
class GlobalOp(Op):
    """An operation on a global. Its operands start with the keys, of which a scalar has none."""

    variable: Global
    wildcards: frozenset[int] = field(default=frozenset(), kw_only=True)
    """In a slice, the columns whose keys are ignored."""

    @property
    def keys(self) -> list[Operand]:
        return self.operands[: len(self.variable.key_types)]


class Load(GlobalOp):
    """Yields a scalar or an element. A missing element reads as 0 or ""."""


class Store(GlobalOp):
    """Assigns its last operand to a scalar or an element."""


class Add(GlobalOp):
    """Adds its last operand, and yields the sum."""


class Accumulate(GlobalOp):
    """Adds its last operand to an aggregate as a sample, as `<<<` does."""


class Contains(GlobalOp):
    """Yields whether the array has the element, or any element of the slice."""


class Delete(GlobalOp):
    """Removes an element or a slice from an array, or empties a scalar aggregate."""


@dataclass(eq=False)
class Extract(GlobalOp):
    """Yields one statistic of an aggregate, such as its `count` or `avg`."""

    extractor: str


class ReadHistogram(GlobalOp):
    """Yields the histogram of an aggregate, as a blob for a `Format` to print."""


class ReadBucket(GlobalOp):
    """Yields the count in one bucket of a histogram. The last operand is the bucket's number."""


class Order(NamedTuple):
    """How a `Foreach` sorts. A positive `direction` ascends, and `extractor` ranks aggregates."""

    column: int | None
    """None sorts by value."""
    direction: int
    extractor: str


@dataclass(eq=False)
class Foreach(GlobalOp):
    """Visits the elements of a slice. The last operand is the most that it visits."""

    order: Order | None
    key_variables: list[Variable]
    value_variable: Variable | None
    body: list[Op]

    def bodies(self) -> tuple[list[Op], ...]:
        return (self.body,)


# Control


@dataclass(eq=False)
class If(Op):
    """Runs `then` if its operand is not 0, and `otherwise` if it is."""

    then: list[Op]
    otherwise: list[Op]

    def bodies(self) -> tuple[list[Op], ...]:
        return self.then, self.otherwise


@dataclass(eq=False)
class Loop(Op):
    """Repeats until something leaves a block around it."""

    body: list[Op]

    def bodies(self) -> tuple[list[Op], ...]:
        return (self.body,)


@dataclass(eq=False)
class Block(Op):
    """Runs `body`, which a `Leave` of its label ends early."""

    label: Label
    body: list[Op]

    def bodies(self) -> tuple[list[Op], ...]:
        return (self.body,)


@dataclass(eq=False)
class Leave(Op):
    """Jumps to the end of the enclosing `Block` that has this label."""

    label: Label


@dataclass(eq=False)
class Try(Op):
    """Runs `body`, and `handler` if that fails. Its result, if any, gets the error's message."""

    body: list[Op]
    handler: list[Op]

    def bodies(self) -> tuple[list[Op], ...]:
        return self.body, self.handler


@dataclass(eq=False)
class Charge(Op):
    """Counts statements against MAXACTION."""

    actions: int
    is_for_an_iteration: bool = False
    """It stands for one iteration of a loop, and not for the statement that follows it."""


class Lock(Op):
    """Takes the handler's locks, unless it already has them."""
