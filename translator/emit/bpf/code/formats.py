"""C for the print family. The runner formats what is printed, so only sprintf converts here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from stapy.emit.bpf.code.writer import BpfWriter
from stapy.emit.bpf.refusals import require_calls, too_large, unsupported
from stapy.emit.tables import RecordFormat, type_letters
from stapy.ir import ops
from stapy.ir.formats import Conversion, parse_format
from stapy.ir.ops import Constant, Operand
from stapy.ir.types import Type

MOST_STAGED = (1 << 15) - 1
_RECORD_HEADER = 8
_STRING_OVERHEAD = 5
_MAY_END_THE_STRING = {
    "c": "sp_put_character",
    "b": "sp_put_binary",
    "m": "sp_put_memory",
    "M": "sp_put_hex_dump",
}


def record_size(out: BpfWriter, operands: Sequence[Operand]) -> int:
    """The most bytes that a record of these operands takes, with its header."""
    lengths = out.unit.lengths
    sizes = (8 if x.type is Type.LONG else _STRING_OVERHEAD + lengths.of(x) for x in operands)
    return _RECORD_HEADER + sum(sizes)


def write_format(out: BpfWriter, op: ops.Format) -> None:
    """Writes the C that appends to the result of `op`, or else stages a record for the runner."""
    if op.result:
        _append(out, op, out.at(op.result))
        return
    types = type_letters([each.type for each in op.operands])
    number = out.unit.tables.formats(RecordFormat(op.format, types))
    write_record(out, f"SP_RECORD_FORMAT + {number}", op.operands)


def write_record(out: BpfWriter, kind: str, operands: Sequence[Operand]) -> None:
    """Writes the C that stages a record. Raises `bpf-too-large` if it might never fit."""
    size = record_size(out, operands)
    if size > MOST_STAGED:
        raise too_large(f"this could print more than {MOST_STAGED} bytes at once", out.span)
    out.staged += size
    is_tight = out.checks_room or out.staged > MOST_STAGED
    with out.braces(f"if (SP_CALL(sp_make_room, {size}))" if is_tight else ""):
        out.line("u64 cursor = sp_begin_record(c);")
        for each in operands:
            stage = "sp_stage_number" if each.type is Type.LONG else "sp_stage_string"
            out.line(f"cursor = {stage}(c, cursor, {out.read(each)});")
        out.line(f"sp_end_record(c, cursor, {kind});")


def _append(out: BpfWriter, op: ops.Format, to: str) -> None:
    if b"%H" in op.format.replace(b"%%", b""):
        raise unsupported("draw a histogram into a string in an event handler", op.span, "print it")
    operands = iter(op.operands)
    with ExitStack() as unless_ended:
        for piece in parse_format(op.format):
            if isinstance(piece, bytes):
                text = piece.replace(b"%%", b"%")[: out.unit.lengths.limit]
                out.line(f"sp_append(c, {to}, {out.read(Constant(text))});")
            elif piece.text == b"%s":
                out.line(f"sp_append(c, {to}, {out.read(next(operands))});")
            else:
                out.include("values/dumps.h" if piece.letter in "mM" else "values/format.h")
                if piece.letter == "M":
                    require_calls(out.features, "put a hex dump into a string", op.span)
                how, value = _how(out, piece, operands), out.read(next(operands))
                if put := _MAY_END_THE_STRING.get(piece.letter):
                    unless_ended.enter_context(out.braces(f"if ({put}(c, {to}, {value}, {how}))"))
                elif piece.letter != "s":
                    out.line(f"SP_CALL(sp_put_integer, {to}, {value}, {how});")
                else:
                    out.line(f"sp_put_text(c, {to}, {value}, {how});")
                    if piece.flags == "0":
                        return  # That asks for a NUL after the field.


def _how(out: BpfWriter, piece: Conversion, operands: Iterator[Operand]) -> str:
    def size(is_star: bool, written: int | None, default: str) -> str:
        if is_star:
            return f"sp_field_size({out.read(next(operands))})"
        return default if written is None else str(written)

    width = size(piece.star_width, piece.width, "0")
    precision = size(piece.star_precision, piece.precision, "SP_NO_PRECISION")
    flag = f"'{piece.flags}'" if piece.flags else "0"
    return f"SP_HOW('{piece.letter}', {flag}, {width}, {precision})"
