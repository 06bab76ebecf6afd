"""The operands of USDT marks, in the syntax of each architecture."""

from fuzz.translator.promises import MACHINES, check_value_expr
from stapy.debuginfo.model.locations import Missing, read
from stapy.debuginfo.scopes.mark_operands import parse_argument

_SYMBOLS = {"total": {0x4010}, "twice": {0x10, 0x20}, ".LC0": {2**64 - 8}}
_OPERANDS = (
    "-4@%eax;1@%ah;8@%r15;8f@%xmm0;-4@$-5;8@$total+0x10;2@-20(%rbp);8@8+total(%rip);8@%fs:8;"
    "-4@.LC0(,%rdi,4);8@16(%rax, %ecx, 8);%rdx;8@twice;8@x0;-4@wzr;4@[sp, 12];8@[x1, w2, sxtw 3];"
    "8@[x0, #:lo12:total+8];8@[x29], 16;-1@5;8@r2;4@#7;4@[fp, #-8]!;2@[r0, -r1, asr #31];8f@d0"
)


def seeds():
    return _OPERANDS.encode().split(b";")


def check(data):
    text = data.decode(errors="surrogateescape")
    for machine in MACHINES:
        place, size, signed = parse_argument(text, machine, lambda name: _SYMBOLS.get(name, set()))
        if not isinstance(place, Missing):
            check_value_expr(read(place, 0, 8 * size, signed), machine)
