"""How a handler tells a 32-bit task or call on a 64-bit kernel."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from stapy.arch.architecture import ThreadFlag
from stapy.diagnostics import Span
from stapy.emit.bpf.kernel.features import kernel_header, level_of
from stapy.emit.bpf.refusals import unsupported
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.emit.bpf.plan.unit import BpfUnit


def bit_of(flag: ThreadFlag, target: Target) -> int | None:
    """The number of a flag's bit, or None if it has moved and nothing says where it now is."""
    if target.debug_sources.is_portable:
        return None if flag.moved_in else flag.first_bit
    path = f"arch/{target.architecture.kbuild_name}/include/asm/thread_info.h"
    definition = rf"(?m)^#\s*define\s+{flag.name}\s+(0x[0-9a-fA-F]+|\d+)\b"
    if found := re.search(definition, kernel_header(target.kernel, path)):
        return int(found[1], 0).bit_length() - 1 if flag.is_mask else int(found[1], 0)
    has_moved = flag.moved_in and level_of(target.kernel.release) >= flag.moved_in
    return None if has_moved else flag.first_bit


def word_size_constants(unit: BpfUnit, span: Span, *, has_exited: bool) -> dict[str, int | str]:
    """The constants of sp_word_size_of(): a flag, or else where the address space's size is."""
    target = unit.options.target
    if not (flag := target.architecture.kernel.compat_task_flag):
        return {}
    if (bit := bit_of(flag, target)) is not None:
        return {"COMPAT_TASK_FLAG": bit}
    if has_exited:
        what = f"tell the word size of a task that has ended without this kernel's {flag.name}"
        raise unsupported(what, span, "build for one kernel, with its headers")
    from stapy.emit.bpf.kernel.members import member_offset

    return {
        "ADDRESS_SPACE_AT": member_offset("task_struct.mm", unit, span),
        "ADDRESS_SPACE_SIZE_AT": member_offset("mm_struct.task_size", unit, span),
    }
