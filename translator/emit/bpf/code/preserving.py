"""C that saves what a handler changes while the runner copies it: see bpf/maps/preserve.h."""

from __future__ import annotations

from stapy.emit.bpf.code.elements import find
from stapy.emit.bpf.code.writer import BpfWriter
from stapy.emit.bpf.plan.sharing import Shared, half_of, map_of
from stapy.ir import ops


def preserve_before(out: BpfWriter, op: ops.GlobalOp) -> None:
    """Writes the C that saves the scalar or the one element that `op` is about to change."""
    shared = out.unit.shared[op.variable]
    out.include("maps/preserve.h")
    with out.braces(f"if (sp_is_being_copied(c, {shared.view_bit}))"):
        if op.keys:
            find(out, op)
            out.line(_preservation(out, shared, "sp_at(c, SP_KEY_AT)"))
        else:
            arguments = f"{map_of(shared)}, {half_of(shared)}, {shared.element_size}"
            out.line(f"sp_preserve_scalar({arguments});")


def preservation(out: BpfWriter, shared: Shared, key: str) -> list[str]:
    """The lines to put before the removal of `element`, whose key is at the address `key`."""
    if not shared.is_copied:
        return []
    out.include("maps/preserve.h")
    return [
        f"if (sp_is_being_copied(c, {shared.view_bit}))",
        "\t" + _preservation(out, shared, key),
    ]


def _preservation(out: BpfWriter, shared: Shared, key: str) -> str:
    first = f"sp_preserve(c, {map_of(shared, is_idle=True)}, {key}, element)"
    if growth := out.unit.growths.get(shared.variable):
        return f"if (!{first}) sp_preserve_in_extensions({growth.name}_hash, {key}, element);"
    return first + ";"
