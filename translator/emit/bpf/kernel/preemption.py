"""Which BPF programs may lose their CPU before they finish."""

from stapy.emit.bpf.interface import BpfOptions
from stapy.emit.bpf.kernel.features import level_of, setting_of

_PREEMPTIBLE_UPROBES = (6, 0)
_PREEMPTIBLE_TRACEPOINTS = (6, 13)
"""Those of system calls came first. By 7.3, the kernel turns preemption off for none."""


def can_preempt_uprobes(options: BpfOptions) -> bool:
    """Whether a uprobe's program must allow for being preempted.

    It takes an atomic to allow for that, which costs ARMv7 its JIT.
    """
    features = options.features
    if features.full_jit:
        return True
    kernel = options.target.kernel
    is_preemptible = level_of(kernel.release) >= _PREEMPTIBLE_UPROBES
    return features.atomic_add and is_preemptible and bool(setting_of(kernel, "CONFIG_PREEMPTION"))


def can_preempt_tracepoints(options: BpfOptions) -> bool:
    """Whether a tracepoint's program must allow for being preempted, as from Linux 6.13."""
    is_late_enough = level_of(options.target.kernel.release) >= _PREEMPTIBLE_TRACEPOINTS
    return is_late_enough and can_preempt_uprobes(options)
