"""The parts of a kernel that kprobes cannot take."""

from __future__ import annotations

import operator
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.cache import remembered
from stapy.debuginfo.processors.instructions import Transfer

NEEDED_BY_PROBES = "in code that probes themselves run"
MODULE_INIT_CODE = "in a module's init code, which runs only as it is loaded"
_BLACKLISTED = "on the kernel's kprobe blacklist"
_NOINSTR = "in code that must not be instrumented (noinstr)"
_ENTRY_CODE = "in the kernel's entry code"
# The linker marks each with the symbols NAME_start and NAME_end.
_REGIONS = {
    "__noinstr_text": _NOINSTR,
    "__entry_text": _ENTRY_CODE,
    "__irqentry_text": _ENTRY_CODE,
    "__exception_text": _ENTRY_CODE,
    "__kprobes_text": _BLACKLISTED,
    "__idmap_text": "in code that runs with the MMU off",
    "__hyp_text": "in hypervisor code",
    "__hyp_idmap_text": "in hypervisor code",
    "__indirect_thunk": "in a thunk that the kernel rewrites",
    "__static_call_text": "in a thunk that the kernel rewrites",
}
_SECTIONS = {
    ".init.text": "in init code, which is freed after boot",
    ".exit.text": "in exit code, which a running kernel never holds",
}
_MODULE_SECTIONS = {
    ".init.text": MODULE_INIT_CODE,
    ".noinstr.text": _NOINSTR,
    ".kprobes.text": _BLACKLISTED,
    ".static_call.text": _REGIONS["__static_call_text"],
}
# What runs between a hit and its handler, or under a handler, and is not on every kernel's
# blacklist. A probe there traps again before the first trap is over, or feeds on its own hits.
NEEDED_FUNCTIONS = (
    # Taking a trap, and patching code.
    rb"\w*kprobe\w*|\w*kretprobe\w*|\w*rethook\w*|objpool_\w+|text_poke\w*|__text_poke|do_sync_core",
    rb"_*patch_text\w*|patch_(?:un)?map|_*aarch64_insn_\w+|do_undefinstr|call_undef_hook",
    rb"call_(?:break|step)_hook|\w*(?:brk|single_step)_handler|\w*notify_die|\w*notifier_call_chain",
    rb"ftrace_ops_\w+|\w*ftrace_ops_list_func|_*switch_to\w*",
    # Locks, preemption and RCU.
    rb"_+raw_(?:spin|read|write)_\w+|do_raw_\w+|\w*queued_(?:spin|read|write)_\w+",
    rb"preempt_(?:count_|schedule)\w*|__rcu_read_(?:un)?lock|rcu_(?:irq|nmi)_\w+|rcu_is_watching",
    rb"trace_hardirqs_\w+|lock_(?:acquire|release)|debug_smp_processor_id",
    # A debug kernel's checks, and inline helpers that its trap code calls out of line.
    rb"__(?:hwa|a|t|m)san_\w+|_*kasan_check_\w+|__sanitizer_cov_\w+|in_lock_functions",
    rb"lockdep_(?:hardirqs_\w+|lock|unlock)|mark_lock|mark_held_locks|__bfs",
    rb"preempt_count|__preempt_count_\w+|__kern_my_cpu_offset|__percpu_[a-z_]+_\d+",
    rb"arch_local_(?:irq_\w+|save_flags)|arch_irqs_disabled\w*",
    # The clock, careful reads, and waking the runner.
    rb"\w*sched_clock\w*|arch_counter_get_\w+|copy_\w+_nofault\w*|\w*irq_work_\w+",
    rb"fixup_exception|search_\w*(?:extables?|exception_tables?)|cmp_ex_search|ex_handler_\w+",
    rb"_*mem(?:cpy|set|move)(?:_erms|_orig)?|mmiocpy|mmioset",
)
# Tables whose rows start with the address of an instruction that kprobes refuse.
_RESERVED = {
    "__jump_table": "at a static branch, which the kernel rewrites",
    "_static_call_sites": "at a static call, which the kernel rewrites",
    "__bug_table": "at the trap of a BUG or a WARN",
}
_MAY_FAULT = {"__ex_table": "at an instruction that is allowed to fault"}
_ROW_SIZES = (8, 12, 16)
_ROWS_CHECKED = 32


class UnsafeCode:
    """The addresses in a kernel or a module that must not be probed, each with its reason."""

    def __init__(self, kernel: Binary) -> None:
        self._kernel = kernel
        with kernel.decoding():
            anchor, ranges, reserved = remembered(kernel.debug_file, "unsafe code", self._survey)
        self.anchor: int | None = anchor
        """The address of init_task."""
        self._ranges: list[tuple[int, int, str]] = ranges
        self._starts = [start for start, _, _ in ranges]
        self._reserved = {address: why for why, addresses in reserved for address in addresses}

    def reason(self, address: int) -> str | None:
        """Where an instruction is, if that rules out a probe: "in hypervisor code"."""
        index = bisect_right(self._starts, address) - 1
        if index >= 0 and address < self._ranges[index][1]:
            return self._ranges[index][2]
        return self._reserved.get(address)

    def static_branches(self) -> list[Transfer]:
        """The jumps that the kernel writes as it runs. Only 32-bit kernels' rows are read."""
        file, table = self._kernel.file, self._table("__jump_table")
        data = (
            file.code(table.start, len(table) // 12 * 12) if table and file.word_size == 4 else b""
        )
        return [Transfer(at, "jump", target) for at, target in struct.iter_unpack("<II4x", data)]

    def _survey(self) -> tuple[int | None, list[tuple[int, int, str]], list[tuple[str, list[int]]]]:
        tables = (
            _RESERVED
            if self._kernel.architecture.kernel.probes_faulting_instructions
            else _RESERVED | _MAY_FAULT
        )
        reserved = [(why, self._instructions_in(self._table(name))) for name, why in tables.items()]
        return self._marks.get("init_task"), _disjoint(list(self._find_ranges())), reserved

    @cached_property
    def _marks(self) -> dict[str, int]:
        return self._kernel.symbols.addresses(*_REGIONS, "__start_", "__stop_", "init_task")

    def _table(self, name: str) -> range:
        if self._kernel.file.is_relocatable:
            section = self._kernel.file.section(name) or self._kernel.file.section(f".{name[1:]}")
            return range(section.address, section.address + section.size) if section else range(0)
        joint = "_" if name.startswith("__") else ""
        start, stop = (self._marks.get(f"__{end}{joint}{name}", 0) for end in ("start", "stop"))
        return range(start, stop)

    def _find_ranges(self) -> Iterator[tuple[int, int, str]]:
        """Where ranges overlap, the first reason is given."""
        file, symbols, marks = self._kernel.file, self._kernel.symbols, self._marks
        for section in file.sections:
            if section.holds_code_at(section.address) and (why := self._of_section(section.name)):
                yield section.address, section.address + section.size, why
        for name, reason in _REGIONS.items():
            if f"{name}_start" in marks and f"{name}_end" in marks:
                yield marks[f"{name}_start"], marks[f"{name}_end"], reason
        # The kernel also refuses the clones and fragments of a blacklisted function.
        pointers = self._pointers(self._table("_kprobe_blacklist"))
        names = {symbol.source_name for at in pointers for symbol in symbols.functions_at(at)}
        for symbol in symbols.functions_named(names):
            yield symbol.address, symbol.address + max(symbol.size, 1), _BLACKLISTED
        if not file.is_relocatable:
            for symbol in symbols.functions_matching(b"|".join(NEEDED_FUNCTIONS)):
                yield symbol.address, symbol.address + max(symbol.size, 1), NEEDED_BY_PROBES

    def _of_section(self, name: str) -> str | None:
        if self._kernel.file.is_relocatable:
            return _MODULE_SECTIONS.get(name)
        if name == ".text":
            return None
        return _SECTIONS.get(name, f"in {name}, outside the kernel's text")

    def _instructions_in(self, table: range) -> list[int]:
        """Rows vary in size from kernel to kernel, and only the right size leads to code."""
        file = self._kernel.file
        data = file.code(table.start, len(table)) if table else b""
        for size in _ROW_SIZES:
            if len(data) % size:
                continue
            addresses = [field for (field,) in struct.iter_unpack(f"<i{size - 4}x", data)]
            if file.word_size == 4:
                addresses = [field % (1 << 32) for field in addresses]
            else:
                addresses = list(map(operator.add, addresses, table[::size]))
            if all(map(file.code_section_at, addresses[:_ROWS_CHECKED])):
                return addresses
        return []

    def _pointers(self, table: range) -> list[int]:
        file = self._kernel.file
        data, size = file.code(table.start, len(table)) if table else b"", file.word_size
        pointers = [
            int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)
        ]
        if all(pointers):
            return pointers
        # A relocatable kernel fills them in as it boots.
        start, end = table.start, table.stop
        return [addend % (1 << 64) for at, _, _, addend in file.relocations() if start <= at < end]


def _disjoint(ranges: list[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Sections, regions and functions nest, so this leaves out those that lie inside another."""
    kept: list[tuple[int, int, str]] = []
    for start, end, why in sorted(ranges, key=lambda each: (each[0], -each[1])):
        start = max(start, kept[-1][1]) if kept else start
        if start < end:
            kept.append((start, end, why))
    return kept
