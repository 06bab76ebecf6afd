"""The primitives of ir/primitives.py that BPF has. One with no row here is refused."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

_NO_BOUND = 1 << 32


class Binding(NamedTuple):
    """How one primitive is written in BPF C, and what it needs."""

    header: str = "handler.h"
    """In runtime/bpf/."""
    text: str = ""
    """Its C, from {0}, {1}..., and {to} for a string result. By default a call of sp_NAME().

    A long is an s64, a string is a struct sp_string, and `to` is an offset in the scratch area `c`.
    """
    longest: Callable[[list[int]], int] = lambda _: _NO_BOUND
    """The longest result, from the longest of each string and the highest of each long."""
    needs_calls: str = ""
    """If it has a loop: what it does, as in "BPF cannot ..."."""
    members: tuple[str, ...] = ()
    """Kernel members, as STRUCT.MEMBER, whose offsets follow the arguments."""
    before: str = ""
    """A statement for the start of the program, the only place where `context` can be used."""


def _word(name: str) -> Binding:
    return Binding(text=f"*sp_word(c, SP_WORD_{name})")


def _task_id(*members: str) -> Binding:
    return Binding("tasks/task.h", "sp_task_id(c, {0}, {1})", members=members)


KEEP_CONTEXT = "c->context = (u64)context;"
_TASK_NAME = 15

# These only send their arguments to the runner.
RECORDS = {
    "warn": "SP_RECORD_WARNING",
    "run_command": "SP_RECORD_COMMAND",
    "switch_output": "SP_RECORD_SWITCH",
}

BINDINGS = {
    "error": Binding(),
    **dict.fromkeys(RECORDS, Binding()),
    "send_signal": Binding("events/signals.h"),
    "exit": Binding(),
    "abort": Binding(),
    "target": _word("TARGET"),
    "runner_pid": _word("RUNNER"),
    "kernel_anchor": _word("KERNEL_ANCHOR"),
    "probe_point": Binding("sites.h", "SP_SITE_NAME({to}, point)"),
    "probe_name": Binding("sites.h", "SP_SITE_NAME({to}, name)"),
    "probe_function": Binding("sites.h", "SP_SITE_NAME({to}, function)"),
    "relocate": Binding(text="sp_kernel_word({0} + c->load_bias)"),
    "register": Binding(before=KEEP_CONTEXT),
    "checked_register": Binding(text="sp_register(c, {0})", before=KEEP_CONTEXT),
    "in_user_space": Binding(
        "events/samples.h", "sp_sample_is_in_user_space(c)", before=KEEP_CONTEXT
    ),
    "read_counter": Binding("events/counters.h"),
    "execname": Binding("tasks/task.h", longest=lambda _: _TASK_NAME),
    "pexecname": Binding(
        "tasks/task.h",
        longest=lambda _: _TASK_NAME,
        members=("task_struct.real_parent", "task_struct.comm"),
    ),
    "pid": Binding(text="bpf_get_current_pid_tgid() >> 32"),
    "tid": Binding(text="(u32)bpf_get_current_pid_tgid()"),
    "ppid": _task_id("task_struct.real_parent", "task_struct.tgid"),
    "uid": Binding(text="(u32)bpf_get_current_uid_gid()"),
    "gid": Binding(text="bpf_get_current_uid_gid() >> 32"),
    "euid": _task_id("task_struct.cred", "cred.euid"),
    "egid": _task_id("task_struct.cred", "cred.egid"),
    "cpu": Binding(text="c->cpu"),
    "task_current": Binding("tasks/task.h"),
    "thread_pointer": Binding("tasks/task.h", "sp_member_word(c, bpf_get_current_task() + {0})"),
    "any_task": Binding("tasks/task.h", "sp_task_current(c)"),
    "user_word_size": Binding("tasks/task.h", "sp_word_size_of(bpf_get_current_task())"),
    "wall_clock_ns": Binding(text="bpf_ktime_get_ns() + *sp_word(c, SP_WORD_WALL_CLOCK)"),
    "monotonic_clock_ns": Binding(text="bpf_ktime_get_ns()"),
    "jiffies": Binding(text="sp_kernel_word(bpf_jiffies64())"),
    "random": Binding(text="bpf_get_prandom_u32() << 32 ^ bpf_get_prandom_u32()"),
    "may_restart": Binding(text="c->may_restart"),
    "end_prefetch": Binding("values/page_faults.h"),
    "retract_stand_in": Binding(text="c->counts.stand_ins--"),
    "read_kernel": Binding("values/memory.h"),
    "read_user": Binding("values/memory.h"),
    "kernel_string": Binding("values/memory.h", longest=lambda bounds: bounds[1]),
    "user_string": Binding("values/memory.h", longest=lambda bounds: bounds[1]),
    "kernel_bytes": Binding("values/memory.h"),
    "user_bytes": Binding("values/memory.h"),
    "quoted_bytes": Binding("values/quote.h", needs_calls="quote bytes"),
    "wide_string": Binding("values/wide.h", needs_calls="read UTF-16 or UTF-32"),
    "printable": Binding("values/quote.h", needs_calls="quote a string"),
    "string_length": Binding(text="sp_length(c, {0})"),
    "character_at": Binding("values/text.h"),
    "substring": Binding("values/text.h", longest=lambda bounds: min(bounds[0], bounds[2])),
    "find": Binding("values/search.h", needs_calls="search for a string that is not a literal"),
    "replace": Binding("values/search.h", needs_calls="replace parts of a string"),
    "parse_integer": Binding("values/parse.h", needs_calls="parse a number"),
    "next_token": Binding("values/tokens.h", needs_calls="split a string"),
    "match_group": Binding("values/regex.h", needs_calls="match a regular expression"),
    "match_group_count": Binding("values/regex.h", needs_calls="match a regular expression"),
    "errno_name": Binding("values/errno_names.h", longest=lambda _: len("ERESTART_RESTARTBLOCK")),
    "event_argument": Binding("events/arguments.h", "SP_ARGUMENT({0})"),
    "syscall_abi": Binding("events/arguments.h", "sp_current_abi({0})"),
    "syscall_name": Binding("events/syscall_names.h", longest=lambda _: 31),
    "syscall_arguments": Binding("events/decode.h", needs_calls="decode a system call's arguments"),
    "decode": Binding(
        "events/decode.h",
        "sp_decode_with(c, {to}, {0}, {1}, {2})",
        needs_calls="decode an argument",
    ),
    "in_target_set": Binding("tasks/target_set.h"),
    "seconds_east": _word("SECONDS_EAST"),
    "zone_name": Binding("values/text.h", longest=lambda _: 7),
}

KEPT_EXECNAME = Binding(
    "tasks/task.h", "sp_kept_execname(c, {to})", before="c->knows_task_name = false;"
)

# The feature that a primitive needs, and the release that brought it.
NEEDS = {
    "send_signal": ("split_reads", "Linux 5.5"),
    "jiffies": ("subprograms", "Linux 5.6"),
    "errno_name": ("global_data", "Linux 5.5"),
}

# As in "BPF cannot ...".
IMPOSSIBLE = {
    "kernel_line": "find the kernel's source lines in an event handler",
    "print_kernel_lines": "find the kernel's source lines in an event handler",
    "real_return": "tell who has called a kernel function that has another return probe",
    "set_register": "change a register",
    "set_event_argument": "change a system call's arguments or its result",
    "syscall_number": "look a system call up by its name in an event handler",
    "write_kernel": "write to the kernel's memory",
    "write_user": "write to a process's memory",
    "write_string": "write to memory",
    "float_register": "read a floating-point register",
    "busy_wait": "wait",
    "panic": "stop the machine",
    **dict.fromkeys(("log_in_kernel", "log_stack", "log_in_ftrace"), "write to the kernel's logs"),
    **dict.fromkeys(("stack_size", "stack_used"), "measure the kernel's stack"),
    "node_of": "find the page at an address",
    "load_average": "read the load average in an event handler",
    "module_name": "name a module, as it has none",
    "cycles": "read the cycle counter",
}
