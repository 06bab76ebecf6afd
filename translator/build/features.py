"""How kernels differ, judged by what their headers and exports hold and never by version."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stapy.build.exports import Exports

HEADER = "features.h"


class Declares(NamedTuple):
    """A feature test that holds if a kernel header matches a pattern."""

    header: str
    pattern: str
    """A regular expression, matched after comments are dropped and blanks become one space."""


class Exported(NamedTuple):
    """A feature test that holds if the kernel exports a symbol."""

    symbol: str


FEATURES: dict[str, Declares | Exported] = {
    "SP_HAVE_PROC_OPS": Declares("linux/proc_fs.h", r"struct proc_ops \{"),
    "SP_HAVE_HRTIMER_SETUP": Declares("linux/hrtimer.h", r"\bhrtimer_setup\("),
    "SP_HAVE_GET_KRETPROBE": Declares("linux/kprobes.h", r"\bget_kretprobe\("),
    "SP_HAVE_OBJECT_POOLS": Declares("linux/kprobes.h", r"<linux/objpool\.h>"),
    "SP_HAVE_KPROBE_FAULT_HANDLER": Declares("linux/kprobes.h", r"\bkprobe_fault_handler_t\b"),
    "SP_HAVE_UPROBE_HANDLE": Declares("linux/uprobes.h", r"struct uprobe \* ?uprobe_register\("),
    "SP_HAVE_UPROBE_FILTER_CONTEXT": Declares(
        "linux/uprobes.h", r"\(\*filter\)\([^)]*enum uprobe_filter_ctx"
    ),
    "SP_HAVE_UPROBE_COOKIE": Declares("linux/uprobes.h", r"\(\*handler\)\([^)]*__u64 \*"),
    "SP_HAVE_UPROBE_COUNTER": Declares("linux/uprobes.h", r"\bloff_t ref_ctr_offset\b"),
    "SP_HAVE_REMOTE_PAGES_TASK": Declares("linux/mm.h", r"\bget_user_pages_remote\(struct task_"),
    "SP_HAVE_REMOTE_PAGES_AREAS": Declares("linux/mm.h", r"\bget_user_pages_remote\([^)]*\bvmas"),
    "SP_HAVE_EXIT_GROUP_DEAD": Declares("trace/events/sched.h", r"\bbool group_dead\b"),
    "SP_HAVE_SWITCH_STATE": Declares("trace/events/sched.h", r"\bunsigned int prev_state\b"),
    "SP_HAVE_MAPLE_TREE": Declares("linux/mm_types.h", r"struct maple_tree mm_mt;"),
    "SP_HAVE_FILE_USER_PATH": Declares("linux/fs.h", r"\bfile_user_path\("),
    "SP_HAVE_INODE_GET_CTIME": Declares("linux/fs.h", r"\binode_get_ctime\("),
    "SP_HAVE_KTHREAD_USE_MM": Exported("kthread_use_mm"),
    "SP_HAVE_BOOLEAN_STACK_WALK": Declares("asm/stacktrace.h", r"walk_stackframe\([^)]*bool \("),
    "SP_HAVE_FTRACE_REGS": Declares("linux/ftrace.h", r"\bftrace_get_regs\("),
    "SP_HAVE_FTRACE_FILTER_IPS": Exported("ftrace_set_filter_ips"),
    "SP_HAVE_PDE_DATA": Declares("linux/proc_fs.h", r"\bpde_data\("),
    "SP_HAVE_BORROWED_OVERFLOW_HANDLER": Declares(
        "linux/perf_event.h", r"\buses_default_overflow_handler\("
    ),
    "SP_HAVE_HEX_HEADER": Declares("linux/hex.h", r"\bbin2hex\("),
    "SP_HAVE_ARGUMENT_IN_ORIG_X0": Declares("asm/syscall_wrapper.h", r"regs->orig_x0\b"),
    "SP_HAVE_UNSIZED_TRACE_PUTS": Declares("linux/trace_printk.h", r"__trace_puts\([^)]*\*str\);"),
    "SP_HAVE_DEFAULT_WORKQUEUE": Exported("system_dfl_wq"),
    "SP_HAVE_FAULTABLE_TRACEPOINTS": Declares("linux/tracepoint.h", r"\btracepoint_is_faultable\("),
    "SP_HAVE_VMA_FLAGS_TYPE": Declares("linux/shmem_fs.h", r"\bshmem_file_setup\([^)]*vma_flags_t"),
    "SP_HAVE_CACHES_CLEAN_INVAL": Exported("caches_clean_inval_pou"),
    "SP_HAVE_FPSTATE": Declares("asm/fpu/types.h", r"struct fpstate \{"),
    "SP_HAVE_TASK_FPU": Declares("asm/processor.h", r"\bx86_task_fpu\("),
    "SP_HAVE_COPY_NOFAULT": Exported("copy_from_kernel_nofault"),
}


def features_header(include_path: Sequence[Path], exports: Exports) -> bytes:
    """Returns the text of features.h, which defines each of `FEATURES` as 0 or 1."""

    def is_present(feature: Declares | Exported) -> bool:
        if isinstance(feature, Exported):
            return exports.find(feature.symbol) is not None
        return re.search(feature.pattern, _declarations(feature.header, include_path)) is not None

    lines = [
        "/* What the target's kernel has, from its headers and Module.symvers. */",
        "#pragma once",
        *(f"#define {name} {int(is_present(feature))}" for name, feature in FEATURES.items()),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _declarations(header: str, include_path: Sequence[Path]) -> str:
    for directory in include_path:
        if (directory / header).exists():
            text = (directory / header).read_text("latin-1")
            return " ".join(re.sub(r"(?s)/\*.*?\*/|//[^\n]*", " ", text).split())
    return ""
