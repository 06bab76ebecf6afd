"""C for the operators."""

from __future__ import annotations

from stapy.emit.bpf.code.writer import BpfWriter
from stapy.ir import ops
from stapy.ir.analysis import can_fail
from stapy.ir.ops import Constant, Operand
from stapy.ir.types import Type
from stapy.syntax.comparisons import COMPARISONS

_SHIFTS = {"<<": "(u64){} << ({} & 63)", ">>": "{} >> ({} & 63)", ">>>": "(u64){} >> ({} & 63)"}


def arithmetic(out: BpfWriter, op: ops.Arithmetic) -> str:
    """The C expression for `op`. A division that can fail first writes a check of its divisor."""
    left, right = map(out.read, op.operands)
    if op.operands[0].type is Type.STRING:
        if op.operator in ("==", "!="):
            return f"{'!' * (op.operator == '!=')}sp_equal(c, {left}, {right})"
        return f"sp_compare(c, {left}, {right}) {op.operator} 0"
    if op.operator in ("/", "%"):
        if can_fail(op):
            out.fail_if(f"!{right}", "DIVISION_BY_ZERO")
        divided = quotient(out, left, op.operands[1])
        return divided if op.operator == "/" else f"{left} - {divided} * {right}"
    if op.operator in COMPARISONS and left == right:
        return str(int(COMPARISONS[op.operator](0, 0)))  # Compilers warn of a self-comparison.
    return _SHIFTS.get(op.operator, f"{{}} {op.operator} {{}}").format(left, right)


def quotient(out: BpfWriter, dividend: str, divisor: Operand) -> str:
    """The C of a signed division. Where the JIT cannot divide, a constant becomes a multiplier."""
    value = divisor.value if isinstance(divisor, Constant) else 0
    size = abs(value) if isinstance(value, int) else 0
    if size == 1:
        return f"({dividend} * {out.read(divisor)})"
    if out.features.full_jit or not size:
        return f"sp_quotient({dividend}, {out.read(divisor)})"
    shift = (size - 1).bit_length() - 1
    reciprocal = -(-(1 << 64 + shift) // size)
    return f"sp_scaled_quotient({dividend}, {out.read(divisor)}, {reciprocal:#x}ULL, {shift})"
