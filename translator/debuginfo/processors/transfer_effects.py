"""The effects of loads, stores and sums, which capstone writes alike for ARM and arm64.

`followed` gives the numbers of the registers that matter, by name.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from stapy.debuginfo.processors.steps import Effect, Effects

_ACCESS = re.compile(r"(.*?)(?:, )?\[(\w+)(?:, #(-?\w+)|([,:][^\]]*))?\](!|, #(-?\w+)|, .*)?$")
_SUM = re.compile(r"(\w+), (?:(\w+), )?#(-?\w+)(, lsl #12)?")


def accesses(operands: str, written: int, word_size: int, followed: Mapping[str, int]) -> Effects:
    """Of an instruction with an operand in memory, which writes its first `written` operands.

    `word_size` is 0 unless it simply moves whole registers.
    """
    if not (parts := _ACCESS.match(operands)):
        return overwritten(operands, written, followed)
    names, base_name, offset, index, update, step = parts.groups()
    base, distance = followed.get(base_name), int(offset or "0", 0)
    if word_size and not index:
        registers = [followed.get(name) for name in names.split(", ")]
        effects = words_moved(registers, base, distance, word_size, is_load=bool(written))
    else:
        effects = overwritten(names, written, followed)
    if update and base is not None:
        is_known = step or (update == "!" and offset)
        effects += (
            Effect("copy", base, base if is_known else None, int(step or offset or "0", 0)),
        )
    return effects


def words_moved(
    registers: Sequence[int | None], base: int | None, offset: int, size: int, *, is_load: bool
) -> Effects:
    """Of loading or storing registers at consecutive words."""
    effects = (
        Effect("load" if is_load else "store", register, base, offset + size * index)
        for index, register in enumerate(registers)
        if register is not None and (is_load or base is not None)
    )
    return tuple(sorted(effects, key=lambda effect: effect.register == base))


def arithmetic(mnemonic: str, operands: str, followed: Mapping[str, int]) -> Effects:
    """Of a move between registers, or of adding a constant. Anything else gives none."""
    result, _, source = operands.partition(", ")
    if result not in followed:
        return ()
    if mnemonic in ("mov", "movs"):
        return (Effect("copy", followed[result], followed.get(source)),)
    if re.fullmatch("(add|sub)[sw]?", mnemonic) and (parts := _SUM.fullmatch(operands)):
        amount = int(parts[3], 0) << 12 * bool(parts[4])
        base = followed.get(parts[2] or result)
        return (Effect("copy", followed[result], base, -amount if "sub" in mnemonic else amount),)
    return ()


def overwritten(operands: str, count: int, followed: Mapping[str, int]) -> Effects:
    """Of writing something that is not followed into the first `count` operands."""
    names = operands.split(", ")[:count]
    return tuple(Effect("copy", followed[name]) for name in names if name in followed)
