"""What each runtime, and each kind of probe in it, needs of a kernel when it runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from stapy.build.exports import Exports
from stapy.diagnostics import Diagnostic, StapyError
from stapy.emit.bpf.features import OLDEST_LEVEL, features_of, level_of
from stapy.errors import MissingHeadersError
from stapy.probes.kinds import PACKET, TRACEPOINT, UPROBE, WATCHPOINT, Kind
from stapy.targets.target import Target

RUNTIMES = ("user", "kernel", "bpf")

_RUNNER = ("EVENTFD", "FUTEX")
_OF_RUNTIMES = {
    "user": _RUNNER,
    "kernel": ("MODULES", "PROC_FS", "SYSFS", *_RUNNER),
    "bpf": ("BPF_SYSCALL", "BPF_EVENTS", "PERF_EVENTS", "PROC_FS", "SYSFS", *_RUNNER),
}
# What to choose for the options that have no prompt of their own.
_CHOSEN_THROUGH = {
    "KRETPROBES": "CONFIG_KPROBES=y",
    "UPROBES": "CONFIG_UPROBE_EVENTS=y",
    "TRACEPOINTS": "CONFIG_FTRACE=y and CONFIG_ENABLE_DEFAULT_TRACERS=y",
    "BPF_EVENTS": "CONFIG_BPF_SYSCALL=y, CONFIG_PERF_EVENTS=y and CONFIG_KPROBE_EVENTS=y",
    "HAVE_HW_BREAKPOINT": "CONFIG_PERF_EVENTS=y",
    "NETFILTER_BPF_LINK": "CONFIG_NETFILTER=y and CONFIG_BPF_SYSCALL=y",
}


def options_for(runtime: str, kind: Kind | None = None) -> list[str]:
    """Without a kind, those of the runtime itself."""
    return [f"CONFIG_{name}" for name in (kind.options(runtime) if kind else _OF_RUNTIMES[runtime])]


def config_of(target: Target) -> Mapping[str, str] | None:
    try:
        return target.kernel.config
    except MissingHeadersError:
        return None


def missing_options(
    config: Mapping[str, str], runtime: str, kind: Kind | None = None
) -> Iterator[tuple[str, Diagnostic]]:
    for option in options_for(runtime, kind):
        if option not in config:
            message = f"{kind.name if kind else f'the {runtime} runtime'} needs {option}"
            choice = _CHOSEN_THROUGH.get(option.removeprefix("CONFIG_"), f"{option}=y")
            hint = f"build the kernel with {choice}"
            yield option, Diagnostic("missing-option", message, hint=hint)


def checks_callbacks(target: Target) -> bool:
    """A module's callback for kernel.trace does not have the tracepoint's own type."""
    return not {"CONFIG_CFI_CLANG", "CONFIG_CFI"}.isdisjoint(config_of(target) or ())


def other_lacks(target: Target, runtime: str, kind: Kind) -> list[str]:
    """What is not a matter of options, each in a few words."""
    lacks = []
    if runtime == "kernel" and kind is TRACEPOINT and checks_callbacks(target):
        lacks.append("a kernel without CFI")
    if kind is UPROBE and target.user_architecture is not target.architecture:
        lacks.append("64-bit programs (an arm64 kernel cannot probe 32-bit ones)")
    if kind is WATCHPOINT and not target.architecture.kernel.has_watchpoints:
        lacks.append("a 64-bit kernel")
    if kind is PACKET and runtime == "bpf" and not features_of(target).packet_hooks:
        lacks.append("a 64-bit Linux 6.4")
    if runtime == "kernel" and not any(missing_options(config_of(target) or {}, runtime, kind)):
        with suppress(StapyError):
            exports = Exports(target.kernel)
            lacks += (f"the export {name}" for name in kind.exports if not exports.find(name))
    return lacks


def is_too_old_for_bpf(target: Target) -> bool:
    return level_of(target.kernel.release) < OLDEST_LEVEL
