"""C for the operations on globals."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from stapy.emit.writer import Writer
from stapy.ir import ops
from stapy.ir.program import Function, Global
from stapy.ir.types import Type


def is_map(variable: Global) -> bool:
    """Whether the runtime keeps a global in a map, as it does arrays and all aggregates."""
    return bool(variable.key_types) or variable.type is Type.AGGREGATE


def write_global_op(out: Writer, op: ops.GlobalOp) -> None:
    """Writes the C of any operation on a global but `Foreach`."""
    table = "&" + out.tables.name(op.variable)
    match op:
        case ops.Load(result=ops.Variable() as result):
            value = f"sp_value_of({table}, {_found(out, op)})" if op.keys else f"(void *){table}"
            out.load(result, value)
        case ops.Store() | ops.Add():
            _update(out, op)
        case ops.Accumulate():
            _accumulate(out, op)
        case ops.Contains(result=ops.Variable() as result) if op.wildcards:
            out.assign(result, f"sp_map_find_slice({_slice(out, op)}) != NULL")
        case ops.Contains(result=ops.Variable() as result):
            out.assign(result, f"{_found(out, op)} != NULL")
        case ops.Delete() if op.wildcards:
            out.line(f"sp_map_delete_slice({_slice(out, op)});")
        case ops.Delete():
            out.line(f"sp_map_delete({table}, {out.values(op.keys)});")
        case ops.Extract():
            out.call(op.result, "sp_extract", table, _found(out, op), "SP_" + op.extractor.upper())
        case ops.ReadBucket():
            out.call(op.result, "sp_read_bucket", table, _found(out, op), out.read(op.operands[-1]))
        case ops.ReadHistogram():
            out.call(op.result, "sp_read_histogram", table, _found(out, op))


def _search(out: Writer, op: ops.GlobalOp, function: str, *context: str) -> str:
    """A call that yields an element's entry. A lone key has a faster function of its own."""
    if len(op.keys) != 1:
        keys = out.values(op.keys)
    elif op.keys[0].type is Type.LONG:
        function, keys = f"{function}_by_number", out.read(op.keys[0])
    else:
        function, keys = f"{function}_by_string", f"SP_PARTS({out.read(op.keys[0])})"
    return f"{function}({', '.join([*context, '&' + out.tables.name(op.variable), keys])})"


def _found(out: Writer, op: ops.GlobalOp) -> str:
    return _search(out, op, "sp_map_find")


def _insert(out: Writer, op: ops.GlobalOp) -> None:
    out.line(f"entry = {_search(out, op, 'sp_map_insert', 'c')};")
    out.check(op.span)


def _slice(out: Writer, op: ops.GlobalOp) -> str:
    return f"&{out.tables.name(op.variable)}, {out.values(op.keys)}, {_given(op)}"


def _given(op: ops.GlobalOp) -> int:
    return sum(1 << column for column in range(len(op.keys)) if column not in op.wildcards)


def _update(out: Writer, op: ops.Store | ops.Add) -> None:
    if op.keys:
        _insert(out, op)
    address = "entry->value" if op.keys else f"(void *)&{out.tables.name(op.variable)}"
    if op.result:
        out.assign(op.result, f"*(s64 *){address} += {out.read(op.operands[-1])}")
    else:
        out.store(address, op.operands[-1])


def _accumulate(out: Writer, op: ops.Accumulate) -> None:
    table, sample = "&" + out.tables.name(op.variable), out.read(op.operands[-1])
    _insert(out, op)
    out.line(f"share = sp_accumulate(c, {table}, entry, {sample});")
    if op.variable.keeps_squares:
        out.line(f"sp_add_moments(share, {sample});")
    if op.variable.histogram:
        out.line(f"sp_add_to_bucket({table}, share, {sample});")


@contextmanager
def foreach(out: Writer, loop: ops.Foreach, number: int) -> Iterator[None]:
    """Writes the loop around what is written inside the `with`."""
    table, entry, left = "&" + out.tables.name(loop.variable), f"entry{number}", f"left{number}"
    with out.braces(""):
        out.line(f"s64 {left} = {out.read(loop.operands[-1])};")
        if loop.order:
            wanted = left if _may_sort_in_part(out, loop) else "SP_NO_LIMIT"
            heading = f"sp_for_each_sorted({entry}, &orders[{out.tables.orders(loop)}], {wanted})"
        else:
            heading = f"sp_for_each_entry({entry}, {table})"
        with out.braces(heading):
            if given := _given(loop):
                keys = out.values(loop.keys)
                out.line(f"if (!sp_map_matches({table}, {entry}, {keys}, {given}))")
                out.line("\tcontinue;")
            out.line(f"if ({left}-- <= 0)")
            out.line("\tbreak;")
            for column, key in enumerate(loop.key_variables):
                out.load(key, f"sp_key_at({table}, {entry}, {column})")
            if loop.value_variable:
                out.load(loop.value_variable, f"{entry}->value")
            yield


def _may_sort_in_part(out: Writer, loop: ops.Foreach) -> bool:
    """A slice may skip any number of elements, and recursion may re-enter with a lower limit."""
    is_recursive = isinstance(out.routine, Function) and out.tables.graph.is_recursive(out.routine)
    return not _given(loop) and not is_recursive
