"""C for the operations on globals."""

from __future__ import annotations

from stapy.emit.bpf.code.arithmetic import quotient
from stapy.emit.bpf.code.elements import find, load, statistic, write_key
from stapy.emit.bpf.code.iteration import inserting, write_slice
from stapy.emit.bpf.code.preserving import preserve_before
from stapy.emit.bpf.code.writer import BpfWriter
from stapy.emit.bpf.plan.accesses import writes
from stapy.emit.bpf.plan.fast_paths import key_cache_for
from stapy.emit.bpf.plan.sharing import Shared, map_of
from stapy.emit.c_text import c_number
from stapy.ir import ops
from stapy.ir.histogram import Histogram
from stapy.ir.ops import Constant, Variable
from stapy.ir.types import Type

_NO_SAMPLES = "!element || !element->value[SP_COUNT]"


def write_global_op(out: BpfWriter, op: ops.GlobalOp) -> None:
    """Writes the C of any operation on a global but `Foreach`, as that global is shared."""
    shared = out.unit.shared[op.variable]
    out.include("maps/aggregates.h" if op.variable.type is Type.AGGREGATE else "maps/elements.h")
    if shared.is_copied and writes(op) and not op.wildcards:
        preserve_before(out, op)
    match op:
        case _ if shared.sharing == "WORD":
            _write_word_op(out, op, shared)
        case ops.Store() | ops.Add() | ops.Accumulate():
            _update(out, op, shared)
        case ops.Contains() | ops.Delete() if op.wildcards:
            write_slice(out, op)
        case ops.Delete() if op.keys:
            write_key(out, op)
            _delete(out, shared)
        case ops.Delete():
            find(out, op)
            with out.braces("if (element)"):
                out.line(f"sp_clear(c, element, {shared.element_size});")
        case ops.GlobalOp(result=Variable() as result):
            find(out, op)
            _read(out, op, result, shared)


def _write_word_op(out: BpfWriter, op: ops.GlobalOp, shared: Shared) -> None:
    word = f"sp_word(c, {shared.word})"
    if isinstance(op, ops.Add):
        _add(out, op, word, shared)
    elif op.result:
        out.assign(op.result, "*" + word)
    else:
        out.line(f"*{word} = {out.read(op.operands[0])};")


def _add(out: BpfWriter, op: ops.Add, address: str, shared: Shared) -> None:
    amount = out.read(op.operands[-1])
    if shared.sharing == "BUFFERED" or shared.is_private or shared.is_locked:
        out.line(f"*{address} += {amount};")
    elif op.result:
        out.assign(op.result, f"__sync_fetch_and_add({address}, {amount}) + {amount}")
        return
    else:
        out.line(f"__sync_fetch_and_add({address}, {amount});")
    if op.result:
        out.assign(op.result, "*" + address)


def _update(out: BpfWriter, op: ops.Store | ops.Add | ops.Accumulate, shared: Shared) -> None:
    if op.keys:
        write_key(out, op)
        with inserting(out, shared):
            out.line(f"element = {_insertion(out, shared)};")
            out.leave_on_failure("SP_NEED", "element")
    else:
        find(out, op)

    value = op.operands[-1]
    with out.braces("if (element)"):
        if shared.is_only_stored and not op.keys:
            out.line("element->born_ns = SP_IS_SET;")
        if isinstance(op, ops.Add):
            _add(out, op, "element->value", shared)
        elif isinstance(op, ops.Accumulate):
            _accumulate(out, out.read(value), shared)
        elif value.type is Type.LONG:
            out.line(f"element->value[0] = {out.read(value)};")
        else:
            source = f"sp_at(c, {out.at(value)})"
            out.line(f"sp_copy_text(element->value, {source}, {shared.text_width});")


def _insertion(out: BpfWriter, shared: Shared) -> str:
    if_full = f"{out.unit.reasons.overflow(shared.variable)}, {shared.word}"
    if growth := out.unit.growths.get(shared.variable):
        out.awaits_growth = True
        insertion = f"{growth.name}_insert(c, {if_full})"
    else:
        insertion = f"sp_insert(c, {map_of(shared)}, {int(shared.is_locked)}, {if_full})"
    if out.takes_shortcuts and (cache := key_cache_for(out.unit, shared)):
        return f"SP_INSERT_CACHED(SP_KEY_CACHE{tuple(cache)}, {insertion})"
    return insertion


def _delete(out: BpfWriter, shared: Shared) -> None:
    if growth := out.unit.growths.get(shared.variable):
        out.line(f"{growth.name}_delete(c);")
    else:
        out.line(f"bpf_map_delete_elem({map_of(shared)}, sp_at(c, SP_KEY_AT));")


def _accumulate(out: BpfWriter, sample: str, shared: Shared) -> None:
    out.line(f"s64 sample = {sample};")
    out.line("sp_accumulate(element->value, sample);")
    if shared.variable.keeps_squares:
        out.line("sp_add_moments(element->value, sample);")
    if histogram := shared.variable.histogram:
        out.line(f"++*{_bucket(shared, histogram, _bucket_of_sample(out, histogram))};")


def _bucket(shared: Shared, histogram: Histogram, number: str) -> str:
    return f"sp_bucket(element->value + {shared.buckets_at}, {histogram.buckets}, {number})"


def _bucket_of_sample(out: BpfWriter, histogram: Histogram) -> str:
    low, _, width, buckets = histogram
    if not width:
        return "sp_logarithmic_bucket(sample)"
    span, above_low = (buckets - 2) * width, f"(sample - {c_number(low)})"
    if span < 1 << 63:
        step = quotient(out, above_low, Constant(width))
    else:
        step = f"sp_unsigned_quotient({above_low}, {width}ULL)"
    last = min(span, 1 << 64) - 1
    return f"sp_linear_bucket(sample, {c_number(low)}, {last}ULL, {step}, {buckets})"


def _read(out: BpfWriter, op: ops.GlobalOp, result: Variable, shared: Shared) -> None:
    histogram = op.variable.histogram
    match op:
        case ops.Load():
            load(out, result, shared)
        case ops.Contains():
            out.assign(result, "element != NULL")
        case ops.Extract(extractor="count" | "sum"):
            out.assign(result, f"element ? {statistic(out, op.extractor)} : 0")
        case ops.Extract():
            out.fail_if(_NO_SAMPLES, "EMPTY_AGGREGATE")
            out.assign(result, statistic(out, op.extractor))
        case ops.ReadBucket() if histogram:
            number = out.read(op.operands[-1])
            out.fail_if(_NO_SAMPLES, "EMPTY_AGGREGATE")
            out.fail_if(f"(u64){number} >= {histogram.buckets}", "BAD_BUCKET")
            out.assign(result, "*" + _bucket(shared, histogram, number))
        case ops.ReadHistogram() if histogram:
            counts, shape = f"element->value + {shared.buckets_at}", map(c_number, histogram)
            out.fail_if(_NO_SAMPLES, "EMPTY_AGGREGATE")
            out.line(f"sp_read_histogram(c, {out.at(result)}, {counts}, {', '.join(shape)});")
