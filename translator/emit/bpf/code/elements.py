"""C that finds an element of a global, as `element`, and reads it."""

from __future__ import annotations

from stapy.emit.bpf.code.writer import BpfWriter
from stapy.emit.bpf.plan.sharing import Shared, half_of, map_of
from stapy.emit.bpf.refusals import require_calls
from stapy.ir import ops
from stapy.ir.ops import Variable
from stapy.ir.types import Type


def lookup(out: BpfWriter, shared: Shared, key_at: object = "SP_KEY_AT") -> str:
    """The C expression that finds an array's element, by the key at `key_at` in the scratch
    area."""
    if growth := out.unit.growths.get(shared.variable):
        return f"{growth.name}_find(c, {key_at})"
    return f"bpf_map_lookup_elem({map_of(shared)}, sp_at(c, {key_at}))"


def write_key(out: BpfWriter, op: ops.GlobalOp, at: object = "SP_KEY_AT") -> None:
    """Writes the C that packs the keys of `op` into the scratch area. Wildcards are skipped."""
    shared = out.unit.shared[op.variable]
    for column, key in enumerate(op.keys):
        place, width = f"{at} + {shared.key_offsets[column]}", shared.key_widths[column]
        if column in op.wildcards:
            continue
        if key.type is Type.LONG:
            out.line(f"SP_LONG({place}) = {out.read(key)};")
            continue
        if out.unit.lengths.of(key) >= width:
            out.fail_if(f"sp_length(c, {out.read(key)}) >= {width}", "LONG_KEY", width - 1)
        out.line(f"sp_set_key(c, {place}, {width}, {out.read(key)});")


def find(out: BpfWriter, op: ops.GlobalOp) -> None:
    """Writes the C that points `element` at what `op` names.

    Only an array's element may be missing, but the verifier does not know that.
    """
    shared = out.unit.shared[op.variable]
    if op.keys:
        write_key(out, op)
        out.line(f"element = {lookup(out, shared)};")
    else:
        out.line(f"element = sp_entry_of({map_of(shared)}, {half_of(shared)});")


def load(out: BpfWriter, result: Variable, shared: Shared) -> None:
    """Writes the C that copies the value of `element` to `result`, or 0 or "" if it is NULL."""
    if result.type is Type.LONG:
        out.assign(result, "element ? *(volatile s64 *)element->value : 0")
        return
    to = f"sp_at(c, {out.at(result)})"
    with out.braces("if (element)"):
        out.line(f"sp_copy_text({to}, element->value, {shared.text_width});")
    with out.braces("else"):
        out.line(f"sp_truncate(c, {out.at(result)}, 0);")


def statistic(out: BpfWriter, extractor: str) -> str:
    """The C expression for one statistic of `element`, which must have samples."""
    if extractor == "avg":
        return "sp_quotient(element->value[SP_SUM], element->value[SP_COUNT])"
    if extractor != "variance":
        return f"element->value[SP_{extractor.upper()}]"
    require_calls(out.features, "work out a variance in an event handler", out.span)
    out.include("maps/variance.h")
    return "sp_variance(c, element->value)"
