"""Finds the keys that are only ever names of tasks, and so need a fraction of MAXSTRINGLEN."""

from __future__ import annotations

from collections import defaultdict

from stapy.ir import ops
from stapy.ir.ops import Constant, Op, Operand, Variable, walk
from stapy.ir.program import Global, Program
from stapy.ir.types import Type

_SHORT_KEY_SIZE = 16  # SP_SHORT_KEY_SIZE
_TASK_NAMES = ("execname", "pexecname")


def shorten_keys(program: Program) -> None:
    """Sets the `short_columns` of each array."""
    for variable, columns in _short_columns(program).items():
        variable.short_columns = columns


def _short_columns(program: Program) -> dict[Global, int]:
    """For each array, a bit for each column of strings that only ever gets short ones."""
    columns = {
        variable: sum(1 << at for at, each in enumerate(variable.key_types) if each is Type.STRING)
        for variable in program.globals
    }
    if not any(columns.values()):
        return columns
    steps = [op for routine in program.routines() for op in walk(routine.body)]
    unbounded = _unbounded_strings(program, steps)
    for op in steps:
        if isinstance(op, ops.Store | ops.Add | ops.Accumulate):
            for column, key in enumerate(op.keys):
                if key in unbounded or _is_long_constant(key):
                    columns[op.variable] &= ~(1 << column)
    return columns


def _is_long_constant(operand: Operand) -> bool:
    value = operand.value if isinstance(operand, Constant) else None
    return isinstance(value, bytes) and len(value) >= _SHORT_KEY_SIZE


def _unbounded_strings(program: Program, steps: list[Op]) -> set[Operand]:
    """All variables but those that get nothing except short constants and names of tasks."""
    pending: list[Operand] = [each for one in program.functions for each in one.parameters]
    copies: dict[Operand | None, list[Variable]] = defaultdict(list)
    for op in steps:
        if isinstance(op, ops.Foreach):
            pending += filter(None, (*op.key_variables, op.value_variable))
        elif isinstance(op, ops.Embedded):
            pending += op.operands
        if not op.result or op.result.type is Type.LONG:
            continue
        if isinstance(op, ops.Copy) and not _is_long_constant(op.operands[0]):
            copies[op.operands[0]].append(op.result)
        elif isinstance(op, ops.Call):
            copies[op.function.result].append(op.result)
        elif not (isinstance(op, ops.Invoke) and op.primitive.name in _TASK_NAMES):
            pending.append(op.result)

    found: set[Operand] = set()
    while pending:
        if (variable := pending.pop()) not in found:
            found.add(variable)
            pending += copies[variable]
    return found
