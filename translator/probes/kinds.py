"""The kinds of probe that `stapy target check` lists, with what each needs of a kernel."""

from typing import NamedTuple


class Kind(NamedTuple):
    """A kind of probe, with the kernel options that it needs in a module and with BPF."""

    name: str
    for_module: tuple[str, ...]
    for_bpf: tuple[str, ...]
    exports: tuple[str, ...] = ()
    """The chief of those that a module calls. A build checks them all."""


_TRACEPOINTS, _TRACEPOINT_EXPORTS = ("TRACEPOINTS",), ("tracepoint_probe_register",)
_SYSTEM_CALLS = ("TRACEPOINTS", "HAVE_SYSCALL_TRACEPOINTS")

TIMER = Kind("begin, end, timer", (), ())
KPROBE = Kind("kernel.function", ("KPROBES",), ("KPROBES", "KPROBE_EVENTS"), ("register_kprobe",))
KRETPROBE = Kind(
    "kernel.function.return",
    ("KPROBES", "KRETPROBES"),
    ("KPROBES", "KRETPROBES", "KPROBE_EVENTS"),
    ("register_kretprobe",),
)
TRACEPOINT = Kind("kernel.trace", _TRACEPOINTS, _TRACEPOINTS, _TRACEPOINT_EXPORTS)
SYSCALL = Kind("syscall", _SYSTEM_CALLS, _SYSTEM_CALLS, _TRACEPOINT_EXPORTS)
TASK = Kind("process.begin, .end", _TRACEPOINTS, _TRACEPOINTS, _TRACEPOINT_EXPORTS)
UPROBE = Kind(
    "process.function, .mark",
    ("UPROBES", *_TRACEPOINTS),
    ("UPROBES", "UPROBE_EVENTS"),
    ("uprobe_register", *_TRACEPOINT_EXPORTS),
)
SAMPLE = Kind(
    "timer.profile, perf", ("PERF_EVENTS",), ("PERF_EVENTS",), ("perf_event_create_kernel_counter",)
)
WATCHPOINT = Kind(
    "kernel.data",
    ("HAVE_HW_BREAKPOINT",),
    ("HAVE_HW_BREAKPOINT",),
    ("perf_event_create_kernel_counter",),
)
PACKET = Kind(
    "netfilter",
    ("NETFILTER",),
    ("NETFILTER", "NETFILTER_BPF_LINK", "DEBUG_INFO_BTF"),
    ("nf_register_net_hooks",),
)
COMMON_KINDS = (TIMER, KPROBE, KRETPROBE, TRACEPOINT, SYSCALL, TASK, UPROBE, SAMPLE)
KINDS = (*COMMON_KINDS, WATCHPOINT, PACKET)


def kind_written_as(names: list[str]) -> Kind:
    """The kind of a probe point that has no sites, guessed from the names of its components."""
    if not {"function", "statement", "mark", "plt"}.isdisjoint(names):
        if names[0] == "process":
            return UPROBE
        if names[0] in ("kernel", "module", "kprobe"):
            return KRETPROBE if "return" in names else KPROBE
    return TRACEPOINT if names[:2] == ["kernel", "trace"] else TIMER
