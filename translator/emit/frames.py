"""Where variables live. Strings are in per-CPU frames, because a kernel stack has no room."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from stapy.ir import ops
from stapy.ir.analysis import CallGraph, called_in
from stapy.ir.ops import Op, Variable, walk
from stapy.ir.program import Function, Handler
from stapy.ir.types import Type

_BLOB_SIZE = 1088  # SP_BLOB_SIZE
_LEGACY_CONTEXT_SIZE = 64  # struct sp_legacy_context, without its buffer
_MOST_LONGS_ON_THE_STACK = 32
_MOST_TEMPORARIES_ON_THE_STACK = 16
_MOST_UNFENCED_VALUES = 256
_MOST_BUFFER_POINTERS = 16
_MOST_C_PARAMETERS = 8
_PARAMETER_SIZE = 16  # struct sp_str


def buffer_size(capacity: int) -> int:
    """The size of a struct sp_buffer, with room to keep what follows it aligned."""
    return (4 + capacity + 7) // 8 * 8


def parameters_in_frame(routine: Function | Handler) -> dict[Variable, int]:
    """The offsets of the last parameters of a long list, which the caller puts in the frame."""
    excess = routine.parameters[_MOST_C_PARAMETERS:] if isinstance(routine, Function) else ()
    return {each: position * _PARAMETER_SIZE for position, each in enumerate(excess)}


class Frame:
    """The layout of one routine's per-CPU frame. A variable without an offset is a C local."""

    def __init__(self, routine: Function | Handler, max_string: int) -> None:
        given = {*routine.parameters, routine.result} if isinstance(routine, Function) else set()
        self.variables = [each for each in _variables_in(routine.body) if each not in given]
        self.offsets: dict[Variable, int] = {}
        self.parameters = parameters_in_frame(routine)
        self.size = len(self.parameters) * _PARAMETER_SIZE

        longs = [each for each in self.variables if each.type is Type.LONG and each.slot is None]
        for variable in (*longs[_MOST_LONGS_ON_THE_STACK:], *_excess_temporaries(routine.body)):
            self.offsets[variable] = self._reserve(8)
        self.is_crowded = bool(self.offsets) or len(self.variables) > _MOST_UNFENCED_VALUES
        """Whether the compiler could keep more longs than the stack should hold."""

        shared: dict[tuple[int, Type], int] = {}
        for variable in self.variables:
            if variable.type is Type.LONG:
                continue
            size = buffer_size(_BLOB_SIZE if variable.type is Type.BLOB else max_string)
            if variable.slot is None:
                self.offsets[variable] = self._reserve(size)
            else:
                if (variable.slot, variable.type) not in shared:
                    shared[variable.slot, variable.type] = self._reserve(size)
                self.offsets[variable] = shared[variable.slot, variable.type]

        buffers = sorted({at for each, at in self.offsets.items() if each.type is not Type.LONG})
        self.far_buffers = set(buffers[_MOST_BUFFER_POINTERS:])
        """The offsets of those that get no pointer, which would take a place on the stack."""

        self.embedded_offset = self.size
        if any(isinstance(op, ops.Embedded) for op in walk(routine.body)):
            self._reserve(_LEGACY_CONTEXT_SIZE + buffer_size(max_string))

    def _reserve(self, size: int) -> int:
        self.size += size
        return self.size - size


def _variables_in(body: list[Op]) -> Iterator[Variable]:
    found: dict[object, None] = {}
    for op in walk(body):
        found.update(dict.fromkeys([op.result, *op.operands]))
        if isinstance(op, ops.Foreach):
            found.update(dict.fromkeys([*op.key_variables, op.value_variable]))
    return (each for each in found if isinstance(each, Variable))


def _excess_temporaries(body: list[Op]) -> Iterator[Variable]:
    """The long temporaries that are set while as many as the stack should hold are in use."""
    last_readers = {operand: op for op in walk(body) for operand in op.operands}
    seen: set[Variable] = set()
    live: set[ops.Operand] = set()
    for op in walk(body):
        live.difference_update(each for each in op.operands if last_readers[each] is op)
        new = op.result
        if not new or new.type is not Type.LONG or new.slot is None or new in seen:
            continue
        seen.add(new)
        if len(live) == _MOST_TEMPORARIES_ON_THE_STACK:
            yield new
        elif new in last_readers:
            live.add(new)


class Depth:
    """How deep a script's calls can go."""

    def __init__(self, frames: Mapping[Function | Handler, Frame], graph: CallGraph) -> None:
        space: dict[Function, int] = {}
        self.space_per_recursion = 0
        for group in graph.groups:
            own = max(frames[each].size for each in group)
            if graph.is_recursive(group[0]):
                own, self.space_per_recursion = 0, max(own, self.space_per_recursion)
            below = max((space[each] for each in graph.called_from(group)), default=0)
            space.update(dict.fromkeys(group, own + below))

        self.space = max(
            frame.size + max((space[each] for each in called_in(routine.body)), default=0)
            for routine, frame in frames.items()
            if isinstance(routine, Handler)
        )
        """The bytes of the deepest chain of frames, not counting those of recursive functions."""
        self.calls = 1 + max(graph.heights.values(), default=0)
