"""Lets a call make its string where that is wanted, and not in a temporary to be copied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from stapy.emit.tables import Tables
from stapy.ir import ops
from stapy.ir.analysis import can_fail
from stapy.ir.ops import Op, walk
from stapy.ir.program import Function, Handler
from stapy.ir.types import Type


class Copies:
    """Elides the copies of string results in one routine."""

    def __init__(self, routine: Function | Handler, tables: Tables) -> None:
        self._body = routine.body
        self._tables = tables
        self._result = routine.result if isinstance(routine, Function) else None
        self._reads = Counter(each for op in walk(routine.body) for each in op.operands)

    def spared(self, body: list[Op], *, is_tried: bool) -> Iterator[Op]:
        """`body`, with each such call and the copy after it made one."""
        position = 0
        while position < len(body):
            op, following = body[position], body[position + 1 : position + 2]
            if following and self._can_join(op, following[0], is_tried):
                op = replace(op, result=following[0].result)
                position += 1
            yield op
            position += 1

    def sets_result_first(self) -> bool:
        """Whether a function fills its result before anything can end it."""
        body = self._body
        while body and isinstance(body[0], ops.Block):
            body = body[0].body
        first = next(self.spared(body, is_tried=False), None)
        return isinstance(first, ops.Invoke) and first.result is self._result

    def _can_join(self, call: Op, copy: Op, is_tried: bool) -> bool:
        made = call.result
        if not (isinstance(call, ops.Invoke | ops.Call) and isinstance(copy, ops.Copy)):
            return False
        if not made or made.type is not Type.STRING or made.slot is None:
            return False
        if copy.operands != [made] or self._reads[made] > 1 or copy.result in call.operands:
            return False
        # Temporaries share their room, so this one may lie where an argument does.
        if copy.result is None or copy.result.slot is not None:
            return False
        # A call that fails may leave half a string, which no `catch` must see.
        return not self._can_fail(call) or (copy.result is self._result and not is_tried)

    def _can_fail(self, call: ops.Invoke | ops.Call) -> bool:
        if isinstance(call, ops.Call):
            return self._tables.call_can_fail(call.function)
        return can_fail(call)
