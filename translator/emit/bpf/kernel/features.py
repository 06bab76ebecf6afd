"""What a target's BPF has: by its headers or, where there are none, by its release."""

from __future__ import annotations

import re
from contextlib import suppress

from stapy.arch.architecture import Arrival
from stapy.diagnostics import StapyError
from stapy.emit.bpf.interface import Features
from stapy.targets.target import Kernel, Target

Level = tuple[int, int]

OLDEST_LEVEL = (4, 19)
PORTABLE_LEVEL = (5, 10)


_ARRIVALS = {
    "semaphores": Arrival((4, 20), "BPF_MAP_TYPE_QUEUE"),
    "global_data": Arrival((5, 5), "BPF_F_MMAPABLE"),
    "split_reads": Arrival((5, 5), "probe_read_kernel_str"),
    "subprograms": Arrival((5, 6), "jiffies64"),
    "ring_buffer": Arrival((5, 8), "BPF_MAP_TYPE_RINGBUF"),
    "sized_inner_maps": Arrival((5, 10), "BPF_F_INNER_MAP"),
    "wide_keys": Arrival((5, 11), "BPF_MAP_TYPE_TASK_STORAGE"),
    "typed_task": Arrival((5, 11), "get_current_task_btf"),
    "fetching_atomics": Arrival((5, 12), "BPF_CMPXCHG"),
    "map_walks": Arrival((5, 13), "for_each_map_elem"),
    "cookies": Arrival((5, 15), "get_attach_cookie"),
    "return_stacks": Arrival((5, 16), "BPF_MAP_TYPE_BLOOM_FILTER"),
    "sleepable_uprobes": Arrival((6, 0), "BPF_LSM_CGROUP"),
    "packet_hooks": Arrival((6, 4), "BPF_PROG_TYPE_NETFILTER"),
    "kprobe_misses": Arrival((6, 7), "BPF_CGROUP_UNIX_CONNECT"),
    "preempt_disable": Arrival((6, 15), "BPF_LOAD_ACQ"),
    "sleepable_syscalls": Arrival((7, 2), "BPF_TRACE_FENTRY_MULTI"),
}


def features_of(target: Target, most: Level | None = None) -> Features:
    """The BPF features of the target's kernel. `most` leaves out what came after that release."""
    kernel, facts = target.kernel, target.architecture.bpf
    header = kernel_header(kernel, "include/uapi/linux/bpf.h")
    level = level_of(kernel.release)

    def has(arrival: Arrival | None) -> bool:
        if not arrival or (most and arrival.level > most):
            return False
        return arrival.marker in header if header else arrival.level <= level

    arrivals = {**_ARRIVALS, **facts.late_features}
    return Features(
        **{name: has(arrival) for name, arrival in arrivals.items()},
        has_types=bool(setting_of(kernel, "CONFIG_DEBUG_INFO_BTF")),
        full_jit=facts.has_full_jit,
        interpreter=not facts.has_full_jit and not setting_of(kernel, "CONFIG_BPF_JIT_ALWAYS_ON"),
    )


def may_have_exception_index(target: Target) -> bool:
    """Whether the kernel may unwind by an exception index, which the runner then looks for."""
    has_frames = setting_of(target.kernel, "CONFIG_UNWINDER_FRAME_POINTER")
    return target.architecture.kernel.has_exception_index and not has_frames


def level_of(release: str) -> Level:
    """The major and minor numbers of a release, or the oldest supported if it has none."""
    numbers = re.match(r"(\d{1,4})\.(\d{1,4})", release)
    return (int(numbers[1]), int(numbers[2])) if numbers else OLDEST_LEVEL


def setting_of(kernel: Kernel, name: str) -> str | None:
    """The value of a kernel option, or None if it is unset or unknown, as BPF needs no headers."""
    try:
        return kernel.config.get(name)
    except StapyError:
        from stapy.targets.kernel.from_board import ObservedKernel

        return kernel.evident_config.get(name) if isinstance(kernel, ObservedKernel) else None


def kernel_header(kernel: Kernel, path: str) -> str:
    """The text of one of the kernel's headers, or "" if it has none.

    A tree's sources are in it, behind its link `source`, or where its Makefile leads.
    """
    with suppress(StapyError, OSError):
        tree = kernel.tree
        led_to = re.findall(r"(?m)^include .*/([^/\s]+)/Makefile$", (tree / "Makefile").read_text())
        for sources in (tree, tree / "source", *(tree.parent / name for name in led_to)):
            if (header := sources / path).exists():
                return header.read_text("latin-1")
    return ""
