"""The functions that the runtime implements in C. Tapsets call `name` as `__sp_name`.

The C function is `sp_name`, declared in `header`. It takes the context, then the buffer to fill
if it returns a string, then its arguments as `s64` and `struct sp_str`. That buffer is never one
of the arguments. It reports an error with `sp_fail()`.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from stapy.ir.types import Type

TAPSET_PREFIX = "__sp_"


class Topic(Enum):
    """The groups of primitives for which the emitters provide tables."""

    EVENTS = auto()
    BACKTRACES = auto()
    KERNEL_LINES = auto()


class Primitive(NamedTuple):
    """The signature of one function of the runtime, and what the passes must know of it."""

    name: str
    parameters: tuple[Type, ...]
    result: Type
    header: str
    can_fail: bool
    has_effect: bool
    """If so, a call stays even if its result is not used."""
    needs_kernel: bool
    family: str | None
    """What the runtime must arm for it."""
    topic: Topic | None


class MemberFact(IntEnum):
    """What `member_fact` can say of a member of the running kernel, as CO-RE numbers it."""

    OFFSET = 0
    SIZE = 1
    IS_SIGNED = 3
    LEFT_SHIFT = 4
    RIGHT_SHIFT = 5


_FAMILIES = {"mappings": "mapping", "targets": "target_set", "signals": "signal"}
_TOPICS = {
    "core/syscalls/events.h": Topic.EVENTS,
    "core/stacks/backtrace.h": Topic.BACKTRACES,
    "core/stacks/kernel_lines.h": Topic.KERNEL_LINES,
}

# A row is the signature, then any of `fails`, `effect` and `kernel`, and one of `_FAMILIES`.
_TABLE = {
    "core/handler.h": """
        error(string) fails effect
        warn(string) effect
        exit() effect
        abort() fails effect
        target() long
        runner_pid() long
        probe_point() string
        probe_name() string
        probe_function() string
        is_return() long
        relocate(long) long
        event_argument(long) long
        register(long) long
        set_register(long, long) effect
    """,
    "core/memory/registers.h": """
        checked_register(long) long fails
        has_registers() long
        in_user_space() long
        real_return(long, long, long, string) long kernel
    """,
    "core/system.h": """
        execname() string
        pid() long
        tid() long
        ppid() long
        pexecname() string
        uid() long
        euid() long
        gid() long
        egid() long
        cpu() long
        task_current() long kernel
        any_task() long kernel
        user_word_size() long kernel
        wall_clock_ns() long
        monotonic_clock_ns() long
        jiffies() long kernel
        hz() long kernel
        cycles() long
        load_average(long) long
        random() long effect
    """,
    "core/memory/memory.h": """
        read_kernel(long, long) long fails kernel
        read_user(long, long) long fails kernel
        write_kernel(long, long, long) fails effect kernel
        write_user(long, long, long) fails effect kernel
        kernel_string(long, long) string fails kernel
        user_string(long, long) string fails kernel
        kernel_bytes(long, long) blob fails kernel
        user_bytes(long, long) blob fails kernel
        may_restart() long kernel
        end_prefetch() effect kernel
        retract_stand_in() effect kernel
    """,
    "core/memory/memory_text.h": """
        quoted_bytes(long, long, long, long) string fails kernel
        wide_string(long, long, long) string fails kernel
        write_string(long, long, string) fails effect kernel
    """,
    "core/values/text.h": """
        string_length(string) long
        character_at(string, long) long fails
        substring(string, long, long) string
        find(string, string) long
        replace(string, string, string) string
        parse_integer(string, long) long
        next_token(string, string) string effect
    """,
    "core/values/quote.h": """
        printable(string, long, long) string
    """,
    "core/values/regex.h": """
        match_group(long) string fails
        match_group_count() long fails
    """,
    "core/request.h": """
        value() string
        set_value(string) effect
        append_value(string) effect
        append_utf8_value(string) effect
        append_quoted_value(string, long) effect
    """,
    "module/counters.h": """
        perf_counter(string) long fails kernel
        read_counter(long) long fails kernel
    """,
    "module/events/packet.h": """
        packet_address(long) long kernel
        packet_number(long, long) long fails kernel
        packet_hex() string kernel
        packet_quoted() string kernel
    """,
    "core/values/errno_names.h": """
        errno_name(long) string
    """,
    "module/anchor.h": """
        kernel_anchor() long kernel
    """,
    "module/memory/mappings.h": """
        object_bias(long) long fails kernel mappings
    """,
    "core/target_queries.h": """
        in_target_set(long) long kernel targets
        next_in_target_set(long) long kernel targets
        parent_of(long) long kernel
    """,
    "core/syscalls/events.h": """
        in_system_call() long
        set_event_argument(long, long) fails effect kernel
        syscall_arguments() string kernel
        syscall_abi() long kernel
        syscall_name(long, long) string kernel
        syscall_number(string, long) long kernel
        decode(string, long, long) string kernel
    """,
    "core/stacks/backtrace.h": """
        kernel_address() long kernel
        kernel_frame(long) long kernel
        kernel_addresses(long) string kernel
        kernel_trace(long) string kernel
        print_kernel_trace(long) long effect kernel
        task_addresses(long) string fails kernel
        returning_from() long kernel
        kernel_function_here(string) string kernel
        kernel_name(long, long) string kernel
        kernel_names(string, long) string kernel
        print_kernel_names(string) effect kernel
        user_address() long kernel mappings
        user_frame(long) long kernel mappings
        user_addresses(long) string kernel mappings
        user_trace(long) string kernel mappings
        print_user_trace(long) long effect kernel mappings
        print_user_trace_from(long, long, long, long) long effect kernel mappings
        print_user_lines(long) long effect kernel mappings
        print_user_lines_from(long, long, long, long) long effect kernel mappings
        print_user_sample() string effect kernel mappings
        user_register(long) long kernel mappings
        user_function_here(string) string kernel mappings
        function_here(string) string kernel mappings
        user_name(long, long) string kernel mappings
        user_line(long, long) string kernel mappings
        user_names(string, long) string kernel mappings
        print_user_names(string) effect kernel mappings
    """,
    "bpf/members.h": """
        member_fact(string, long) long kernel
    """,
    "core/commands.h": """
        run_command(string) effect
        switch_output() effect
    """,
    "module/memory/thread_registers.h": """
        thread_pointer() long kernel
        float_register(long) long fails kernel
    """,
    "module/machine.h": """
        module_name() string kernel
        stack_size() long kernel
        stack_used() long kernel
        node_of(long) long kernel
    """,
    "module/memory/guru.h": """
        busy_wait(long) fails effect kernel
        panic(string) effect kernel
        log_in_kernel(long, string) fails effect kernel
        log_stack() effect kernel
        log_in_ftrace(string) effect kernel
        send_signal(long) fails effect kernel signals
    """,
    "core/stacks/kernel_lines.h": """
        kernel_line(long, long, long) string kernel
        print_kernel_lines(long, long) long effect kernel
    """,
    "core/values/timezone.h": """
        seconds_east() long
        zone_name() string
    """,
}


def _parse(header: str, row: str) -> Primitive:
    name, _, rest = row.strip().partition("(")
    parameters, _, rest = rest.partition(")")
    words = rest.split()
    has_result = bool(words) and words[0] in ("long", "string", "blob")
    return Primitive(
        name,
        tuple(Type(word.strip()) for word in parameters.split(",") if word),
        Type(words[0]) if has_result else Type.VOID,
        header,
        can_fail="fails" in words,
        has_effect="effect" in words,
        needs_kernel="kernel" in words,
        family=next((_FAMILIES[word] for word in words if word in _FAMILIES), None),
        topic=_TOPICS.get(header),
    )


PRIMITIVES = {
    primitive.name: primitive
    for header, rows in _TABLE.items()
    for primitive in (_parse(header, row) for row in rows.strip().splitlines())
}


def topics_of(names: Iterable[str]) -> set[Topic | None]:
    """The topics of the primitives that have these names."""
    return {PRIMITIVES[name].topic for name in names}
