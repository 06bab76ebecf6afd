"""Disassembles Thumb code in the words that ARM-state code has, so that one reader serves both."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stapy.debuginfo.processors.instructions import FunctionCode, UndecodableError

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

_SUM_OR_MOVE = re.compile(r"(add|sub|mov)[sw]?(eq|ne|[cv][sc]|h[si]|l[oset]|mi|pl|g[et])?")


def thumb_listing(program: Binary, part: range) -> Iterator[tuple[int, int, str, str]]:
    """The address, size, mnemonic and operands of each instruction, if the code can be decoded."""
    from stapy.debuginfo.processors.thumb import disassembler
    from stapy.debuginfo.processors.thumb_flow import instructions_in

    code = program.file.code(part.start, len(part))
    try:
        found = instructions_in(FunctionCode(part.start, code, program.symbols, program.file))
    except UndecodableError:
        return
    # Each stretch between constants is read whole, since an `it` changes what follows it.
    ends = {each.end for each in found.values()}
    for start, end in zip(sorted(found.keys() - ends), sorted(ends - found.keys()), strict=True):
        stretch = code[start - part.start : end - part.start]
        for address, size, mnemonic, operands in disassembler().disasm_lite(stretch, start):
            yield address, size, *_as_in_arm_state(mnemonic.removesuffix(".w"), operands)


def _as_in_arm_state(mnemonic: str, operands: str) -> tuple[str, str]:
    if not (parts := _SUM_OR_MOVE.fullmatch(mnemonic)) or mnemonic == "movw":
        return mnemonic, operands
    if parts[1] != "mov" and operands.count(",") == 1:
        operands = f"{operands.partition(',')[0]}, {operands}"
    return parts[1] + (parts[2] or ""), operands
