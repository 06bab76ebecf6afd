"""Whether and how handlers can read the idle pages of a process: see bpf/values/idle_pages.h."""

from __future__ import annotations

from collections.abc import Set
from typing import TYPE_CHECKING

from stapy.diagnostics import Span, StapyError
from stapy.emit.bpf.kernel.features import setting_of
from stapy.targets.target import Target

if TYPE_CHECKING:
    from stapy.emit.bpf.plan.unit import BpfUnit
_READERS = {"read_user", "user_string", "user_bytes", "quoted_bytes", "wide_string"}
_READERS |= {"decode", "syscall_arguments"}
_READERS |= {"user_frame", "user_addresses", "user_trace", "print_user_trace", "print_user_lines"}


def meets_idle_pages(target: Target, primitives: Set[str]) -> bool:
    """Whether these primitives read user memory, on a kernel that marks pages idle."""
    return target.architecture.kernel.marks_pages_idle and not primitives.isdisjoint(_READERS)


def idle_page_constants(unit: BpfUnit, span: Span) -> dict[str, str]:
    """The offsets that lead from a task to its page tables, if handlers need them.

    It is empty if the tables cannot be found. Reading an idle page is then a script error.
    """
    target = unit.options.target
    if not meets_idle_pages(target, unit.primitives) or setting_of(
        target.kernel, "CONFIG_ARM_LPAE"
    ):
        return {}
    from stapy.emit.bpf.kernel.members import member_offset

    try:
        members = {"MM_AT": "task_struct.mm", "PGD_AT": "mm_struct.pgd"}
        return {name: member_offset(path, unit, span) for name, path in members.items()}
    except StapyError:
        return {}
