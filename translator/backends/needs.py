"""Holds what a runtime, or a kind of probe in it, needs of a kernel against a target."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from stapy.backends.backend import Backend
from stapy.diagnostics import Diagnostic
from stapy.errors import MissingHeadersError
from stapy.probes.kinds import UPROBE, WATCHPOINT, Kind
from stapy.targets.target import Target

# What to choose for the options that have no prompt of their own.
_CHOSEN_THROUGH = {
    "KRETPROBES": "CONFIG_KPROBES=y",
    "UPROBES": "CONFIG_UPROBE_EVENTS=y",
    "TRACEPOINTS": "CONFIG_FTRACE=y and CONFIG_ENABLE_DEFAULT_TRACERS=y",
    "BPF_EVENTS": "CONFIG_BPF_SYSCALL=y, CONFIG_PERF_EVENTS=y and CONFIG_KPROBE_EVENTS=y",
    "HAVE_HW_BREAKPOINT": "CONFIG_PERF_EVENTS=y",
    "NETFILTER_BPF_LINK": "CONFIG_NETFILTER=y and CONFIG_BPF_SYSCALL=y",
}


def options_for(backend: Backend[Any], kind: Kind | None = None) -> list[str]:
    """The kernel options that a kind of probe needs or, without a kind, the runtime itself."""
    names = backend.options_for(kind) if kind else backend.kernel_options
    return [f"CONFIG_{name}" for name in names]


def config_of(target: Target) -> Mapping[str, str] | None:
    """The kernel's configuration, if it is known."""
    try:
        return target.kernel.config
    except MissingHeadersError:
        return None


def missing_options(
    config: Mapping[str, str], backend: Backend[Any], kind: Kind | None = None
) -> Iterator[Diagnostic]:
    """An error for each of the `options_for` that the configuration lacks."""
    for option in options_for(backend, kind):
        if option not in config:
            message = f"{kind.name if kind else f'the {backend.name} runtime'} needs {option}"
            choice = _CHOSEN_THROUGH.get(option.removeprefix("CONFIG_"), f"{option}=y")
            yield Diagnostic("missing-option", message, hint=f"build the kernel with {choice}")


def why_no_traps(target: Target) -> str:
    """What to change so that a module can place its own traps in 32-bit ARM code, if anything."""
    if (config := config_of(target)) is None:
        return ""
    if "CONFIG_KPROBES" not in config:
        return "build the kernel with CONFIG_KPROBES=y"
    # The function on which they are caught may have been inlined.
    if "CONFIG_LTO_CLANG" in config:
        return "build the kernel without CONFIG_LTO_CLANG"
    is_older = "CONFIG_ARM" in config and "CONFIG_CPU_V7" not in config
    return "use an ARMv7 kernel" if is_older else ""


def lacks_of_processor(target: Target, kind: Kind) -> list[str]:
    """What keeps the kernel itself from serving a kind of probe on this architecture."""
    if kind is UPROBE and target.user_architecture is not target.architecture:
        return ["64-bit programs (the uprobes of an arm64 kernel cannot take 32-bit ones)"]
    if kind is WATCHPOINT and not target.architecture.kernel.has_watchpoints:
        return ["a 64-bit kernel"]
    return []
