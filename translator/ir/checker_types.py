"""The IR checker's rules for one operation: the types of its operands and of its result."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from stapy.ir import ops
from stapy.ir.fold import ARITHMETIC
from stapy.ir.ops import Constant, Op
from stapy.ir.types import Type, wrap
from stapy.syntax.comparisons import COMPARISONS

_CONVERSION = re.compile(rb"%%|%([^a-zA-Z]*)([a-zA-Z])")
_CONVERTED = {b"s": Type.STRING, b"m": Type.BLOB, b"M": Type.BLOB, b"H": Type.BLOB}
_OF_AGGREGATES = ops.Accumulate | ops.Extract | ops.ReadHistogram | ops.ReadBucket

Signature = tuple[Sequence[Type], Type]
"""The types of the operands, and that of the result."""


def type_violations(op: Op) -> Iterator[str]:
    """Describes what is wrong with `op` alone, whatever stands around it."""
    given = [each.type for each in op.operands]
    result = op.result.type if op.result else Type.VOID
    parameters, expected = _signature(op, given[0] if given else Type.VOID, result)
    if given != list(parameters):
        yield f"it takes ({_listed(parameters)}), but is given ({_listed(given)})"
    if result is not expected:
        yield f"its result must be {expected}, but is {result}"
    for value in (each.value for each in op.operands if isinstance(each, Constant)):
        if isinstance(value, bytes) and b"\0" in value:
            yield "a string cannot contain a NUL"
        elif isinstance(value, int) and (isinstance(value, bool) or wrap(value) != value):
            yield f"{value} is not a signed 64-bit number"
    match op:
        case ops.Arithmetic() if op.operator not in ARITHMETIC and op.operator not in COMPARISONS:
            yield f"there is no operator {op.operator}"
        case ops.GlobalOp():
            yield from _misuses_of_global(op)


def _listed(types: Iterable[Type]) -> str:
    return ", ".join(map(str, types))


def _signature(op: Op, first: Type, result: Type) -> Signature:
    """Where an operation serves several types, its `first` operand or its `result` chooses."""
    match op:
        case ops.Copy():
            return [_scalar(result)], _scalar(result)
        case ops.Arithmetic():
            return 2 * [_scalar(first) if op.operator in COMPARISONS else Type.LONG], Type.LONG
        case ops.Append():
            return [Type.STRING], Type.STRING
        case ops.Format():
            return list(_format_types(op.format)), Type.STRING if op.result else Type.VOID
        case ops.Match():
            return [Type.STRING], Type.LONG
        case ops.Locate():
            return [], op.primitive.result
        case ops.Invoke():
            return op.primitive.parameters, op.primitive.result
        case ops.Call(function=function):
            returned = function.result.type if function.result else Type.VOID
            return [each.type for each in function.parameters], returned
        case ops.Embedded():
            return [each.type for each in op.code.parameters], op.code.result
        case ops.Unavailable() | ops.Recall():
            return [], _scalar(result)
        case ops.Save():
            return [_scalar(first)], Type.VOID
        case ops.GlobalOp():
            others, returned = _signature_after_keys(op)
            # A wildcard's operand is a 0, whatever its column holds.
            columns = enumerate(op.variable.key_types)
            keys = (Type.LONG if column in op.wildcards else of for column, of in columns)
            return [*keys, *others], returned
        case ops.If():
            return [Type.LONG], Type.VOID
        case ops.Try():
            return [], Type.STRING if op.result else Type.VOID
    return [], Type.VOID


def _scalar(of: Type) -> Type:
    return Type.STRING if of is Type.STRING else Type.LONG


def _format_types(format: bytes) -> Iterator[Type]:
    for modifiers, letter in _CONVERSION.findall(format):
        if letter:
            yield from modifiers.count(b"*") * [Type.LONG]
            yield _CONVERTED.get(letter, Type.LONG)


def _signature_after_keys(op: ops.GlobalOp) -> Signature:
    match op:
        case ops.Load():
            return [], op.variable.type
        case ops.Store():
            return [op.variable.type], Type.VOID
        case ops.Add() | ops.ReadBucket():
            return [Type.LONG], Type.LONG
        case ops.Accumulate() | ops.Foreach():
            return [Type.LONG], Type.VOID
        case ops.Contains() | ops.Extract():
            return [], Type.LONG
        case ops.ReadHistogram():
            return [], Type.BLOB
    return [], Type.VOID


def _misuses_of_global(op: ops.GlobalOp) -> Iterator[str]:
    variable = op.variable
    name, columns = variable.name, range(len(variable.key_types))
    if isinstance(op, _OF_AGGREGATES) and variable.type is not Type.AGGREGATE:
        yield f"{name} is not an aggregate"
    if isinstance(op, ops.Load | ops.Store) and variable.type is Type.AGGREGATE:
        yield f"{name} is an aggregate"
    if isinstance(op, ops.Add) and variable.type is not Type.LONG:
        yield f"{name} does not hold longs"
    if isinstance(op, ops.Contains | ops.Foreach) and not columns:
        yield f"{name} is not an array"
    if isinstance(op, ops.ReadHistogram | ops.ReadBucket) and not variable.histogram:
        yield f"{name} keeps no histogram"
    if isinstance(op, ops.Extract) and op.extractor == "variance" and not variable.keeps_squares:
        yield f"{name} keeps no squares"
    takes_slice = isinstance(op, ops.Contains | ops.Delete | ops.Foreach)
    if not op.wildcards.issubset(columns if takes_slice else ()):
        yield "it cannot have that wildcard"
    if isinstance(op, ops.Foreach):
        if tuple(each.type for each in op.key_variables) != variable.key_types:
            yield f"the keys of {name} are ({_listed(variable.key_types)})"
        if op.value_variable and op.value_variable.type is not _scalar(variable.type):
            yield f"the values of {name} are of type {variable.type}"
        if op.order and op.order.column not in (None, *columns):
            yield f"{name} has no such key to sort by"
