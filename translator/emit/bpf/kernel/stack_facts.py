"""The constants about the target's kernel that backtraces in BPF are compiled with."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from stapy.arch.architecture import Settings
from stapy.debuginfo.scopes.core_relocations import not_portable
from stapy.diagnostics import Span, StapyError
from stapy.emit.bpf.kernel.features import may_have_exception_index, setting_of
from stapy.emit.bpf.kernel.members import member_offset, size_of

if TYPE_CHECKING:
    from stapy.emit.bpf.plan.unit import BpfUnit
Facts = dict[str, int | str]

_AREA = ("start", "end", "mm", "flags", "file", "pgoff", "private_data")
_MAPPINGS = (
    *(f"vm_area_struct.vm_{member}" for member in _AREA),
    *("task_struct.mm", "file.f_inode", "file.f_path", "path.dentry", "dentry.d_name", "qstr.name"),
)
_RED_BLACK_TREE = (
    *("mm_struct.mm_rb", "mm_struct.mmap"),
    *(f"vm_area_struct.vm_{member}" for member in ("rb", "next", "prev")),
)
_MAPLE_TREE = (
    "mm_struct.mm_mt",
    "maple_tree.ma_root",
    "maple_range_64.slot",
    "maple_arange_64.slot",
)
_RETURN_PROBES = (
    *("task_struct.utask", "uprobe_task.return_instances"),
    *(f"return_instance.{member}" for member in ("stack", "orig_ret_vaddr", "next")),
)
_REPLACED_RETURNS = (
    "task_struct.kretprobe_instances",
    *(f"kretprobe_instance.{member}" for member in ("llist", "ret_addr", "rph")),
)
_TREE_WALK_SIZE = 600


def kernel_stack_facts(unit: BpfUnit, span: Span) -> Facts:
    """The constants for walking the kernel's stack, by their names after SP_."""
    architecture, settings = unit.options.target.architecture, _settings(unit)
    facts: Facts = {
        "KERNEL_MACHINE": f"SP_MACHINE_{architecture.name.upper()}",
        "LOWEST_KERNEL_ADDRESS": f"{architecture.kernel.lowest_address(settings):#x}ULL",
        "MAY_HAVE_EXCEPTION_INDEX": int(may_have_exception_index(unit.options.target)),
    }
    if facts["MAY_HAVE_EXCEPTION_INDEX"] and not unit.options.target.debug_sources.is_portable:
        with suppress(StapyError):
            facts |= _offsets(_REPLACED_RETURNS, unit, span)
    if architecture.link_register:
        has_frames = settings("CONFIG_UNWINDER_FRAME_POINTER")
        facts["HAS_GCC_FRAMES"] = int(bool(has_frames and not settings("CONFIG_CC_IS_CLANG")))
        facts["LINK_REGISTER_AT"] = architecture.registers[architecture.link_register]
        facts["FRAME_POINTER_AT"] = architecture.registers[architecture.frame_pointer]
    return facts


def mapping_facts(unit: BpfUnit, span: Span) -> Facts:
    """The offsets for searching a process's mappings, in a red-black or a maple tree."""
    target = unit.options.target
    if target.debug_sources.is_portable:
        raise not_portable("each kernel keeps a process's mappings in its own way").at(span)
    unit.space.reserve("TREE_WALK", _TREE_WALK_SIZE)
    page_size = target.architecture.kernel.page_size(_settings(unit)) or 4096
    facts = _offsets(_MAPPINGS, unit, span) | {"PAGE_SHIFT": page_size.bit_length() - 1}
    facts["TREE_WALK_SIZE"] = _TREE_WALK_SIZE
    with suppress(StapyError):
        return facts | _offsets(_RED_BLACK_TREE, unit, span)
    return facts | _offsets(_MAPLE_TREE, unit, span)


def mode_facts(unit: BpfUnit) -> Facts:
    """The constants that tell from saved registers whether they are those of user mode."""
    architecture = unit.options.target.architecture
    word, mode = architecture.kernel.user_mode
    return {"USER_MODE_AT": word * architecture.word_size, "USER_MODE": mode}


def user_stack_facts(unit: BpfUnit, span: Span) -> Facts:
    """The constants for finding a task's user registers, and for unwinding from them."""
    target = unit.options.target
    kernel, linux, user = target.architecture, target.architecture.kernel, target.user_architecture
    # An arm64 kernel keeps those of a 32-bit process in its first words.
    names = kernel.dwarf_registers[: len(user.dwarf_registers) - 1]
    counter = kernel.registers[kernel.dwarf_registers[-1]]
    mode_word, _ = linux.user_mode
    last = max(*kernel.registers.values(), mode_word * kernel.word_size)
    features = unit.options.features
    facts: Facts = {
        "HAS_TASK_PT_REGS": int(features.has_types and features.typed_task and features.cookies),
        **_offsets(
            ("task_struct.stack", "mm_struct.start_code", "mm_struct.start_stack"), unit, span
        ),
        "USER_MACHINE": f"SP_MACHINE_{user.name.upper()}",
        "USER_REGISTERS": ", ".join(str(kernel.registers[name]) for name in names),
        "USER_REGISTERS_AT": linux.top_of_stack(_settings(unit)) - size_of("pt_regs", unit, span),
        "USER_REGISTERS_SIZE": last + kernel.word_size,
        "USER_PC_AT": counter,
        **mode_facts(unit),
    }
    with suppress(StapyError):
        facts |= _offsets(_RETURN_PROBES, unit, span)
    return facts


def _offsets(members: tuple[str, ...], unit: BpfUnit, span: Span) -> Facts:
    return {each.replace(".", "_").upper(): member_offset(each, unit, span) for each in members}


def _settings(unit: BpfUnit) -> Settings:
    return partial(setting_of, unit.options.target.kernel)
