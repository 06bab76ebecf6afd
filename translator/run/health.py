"""Judging a guest's kernel by its log and its modules."""

import re
from collections.abc import Iterable

from stapy.diagnostics import StapyError

_WARNING_LEVEL = 4
_SHOWN_LINES = 60

_HARMLESS = re.compile(
    "|".join(
        (
            # Any module of ours causes these.
            r"loading out-of-tree module taints kernel",
            r"module verification failed: signature and/or required key missing",
            r"^Disabling lock debugging due to kernel taint",
            # Debian's kernels say this once, when a BPF run must hold back a changing file.
            r"Using fanotify permission checks may lead to deadlock",
            # The runner reports this itself.
            r"^trace_kprobe: Could not probe notrace function",
            # This only counts messages like those before it, which are judged themselves.
            r"^\w+: \d+ callbacks suppressed$",
            # A busy host causes these, by leaving the guest's processors waiting.
            r"^hrtimer: interrupt took \d+ ns",
            r"^sched: (RT throttling activated|DL replenish lagged)",
            r"^clocksource: ",
            # These are about a program, not the kernel.
            r"started with executable stack",
            r"^random: ",
        )
    )
)


def alarming_lines(records: bytes) -> list[str]:
    """The warnings and worse among records read from /dev/kmsg."""
    parsed = re.findall(r"^(\d+),[^;]*;(.*)", records.decode(errors="replace"), re.MULTILINE)
    return [
        text
        for priority, text in parsed
        if int(priority) % 8 <= _WARNING_LEVEL and not _HARMLESS.search(text)
    ]


def module_names(proc_modules: bytes) -> set[str]:
    """The names of the modules in the text of /proc/modules."""
    return {line.split()[0] for line in proc_modules.decode(errors="replace").splitlines()}


def unclean(log_lines: list[str], modules: Iterable[str]) -> StapyError:
    """The `guest-unclean` error for these kernel warnings and leftover modules."""
    faults = []
    if names := ", ".join(sorted(modules)):
        faults.append(f"a module was left loaded in the guest: {names}")
    if log_lines:
        shown = log_lines[:_SHOWN_LINES]
        if hidden := len(log_lines) - len(shown):
            shown.append(f"... and {hidden} more lines")
        faults.append("\n  ".join(["the guest's kernel logged a warning:", *shown]))
    return StapyError(
        "guest-unclean",
        "\n".join(faults),
        hint="unless the command or the script's embedded C did this, it is a bug in stapy: "
        "report it, and do not run the script on a machine that matters",
    )
