"""What the native handlers of a script for BPF cannot do, and what --portable rules out."""

from __future__ import annotations

from collections.abc import Iterator

from stapy.debuginfo.scopes.core_relocations import not_portable
from stapy.diagnostics import Span
from stapy.emit.bpf.interface import BpfOptions
from stapy.emit.bpf.kernel.features import setting_of
from stapy.emit.bpf.refusals import refusal
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.checks import ABOUT_THE_CURRENT_TASK
from stapy.ir.ops import Op, walk
from stapy.ir.program import Probe, Program

_ABOUT_THE_TASK = {"task_current", "user_word_size", "read_user", "user_string", "user_bytes"}
_ABOUT_THE_STACK = {"user_address", "user_frame", "user_addresses", "user_trace", "kernel_frame"}
_ABOUT_THE_STACK |= {"kernel_addresses", "kernel_trace", "print_kernel_trace", "print_user_trace"}
_ABOUT_THE_STACK |= {
    "print_kernel_lines",
    "print_user_lines",
    "print_user_trace_from",
    "print_user_lines_from",
}
_ABOUT_THE_TASK |= _ABOUT_THE_STACK
# The primitives that need a kernel, and that runtime/loader/ has.
_IN_THE_LOADER = _ABOUT_THE_TASK | {
    *("read_kernel", "kernel_string", "kernel_bytes", "quoted_bytes", "wide_string"),
    *("kernel_anchor", "any_task", "jiffies", "hz", "kernel_address", "returning_from"),
    *(
        "kernel_line",
        "kernel_name",
        "kernel_names",
        "print_kernel_names",
        "kernel_function_here",
        "function_here",
    ),
    *("user_name", "user_line", "user_names", "print_user_names", "user_function_here"),
    *("syscall_abi", "syscall_name", "syscall_number", "decode"),
    *("in_target_set", "next_in_target_set", "parent_of"),
}


def native_steps(program: Program, graph: CallGraph) -> Iterator[tuple[tuple[Probe, Span], Op]]:
    """The operations that run in the runner, each with its probe and the place to blame."""
    for probe in program.probes:
        if any(not each.site.traits.is_event for each in probe.placements):
            yield from (((probe, span), op) for span, op in _steps(probe.handler.body, graph))


def _steps(body: list[Op], graph: CallGraph) -> Iterator[tuple[Span, Op]]:
    """What a tapset's function does is blamed on the script's call of it."""
    pending: list[tuple[list[Op], Span | None]] = [(body, None)]
    seen = set()
    for steps, caller in pending:
        for op in walk(steps):
            span = caller if caller and op.span.source.is_library else op.span
            yield span, op
            if isinstance(op, ops.Call) and op.function not in seen:
                seen.add(op.function)
                pending.append((op.function.body, span))


def check_native_handlers(program: Program, graph: CallGraph, options: BpfOptions) -> None:
    """Raises `bpf-native-handler` if a handler that runs in the runner needs what it lacks."""
    for (probe, span), op in native_steps(program, graph):
        if isinstance(op, ops.Invoke) and (reason := _why_not(op, probe, options)):
            raise refusal("bpf-native-handler", reason, span)


def _why_not(op: ops.Invoke, probe: Probe, options: BpfOptions) -> str | None:
    name = op.primitive.name
    is_about_the_task = name in _ABOUT_THE_TASK or name in ABOUT_THE_CURRENT_TASK
    if is_about_the_task and any(each.site.traits.is_timer for each in probe.placements):
        return "with BPF a timer runs in the runner, so it interrupts no task to ask about"
    if is_about_the_task and any(each.site.traits.file for each in probe.placements):
        return "with BPF a procfs probe runs in the runner, and not in the task that uses the file"
    if name == "member_fact":
        return "with --portable, only event handlers can read the members of the kernel's types"
    if name == "jiffies" and not options.features.calls:
        return "this target's BPF cannot read jiffies"
    if name == "hz" and not setting_of(options.target.kernel, "CONFIG_HZ"):
        return "the kernel's tick rate is not known without its configuration"
    if name.startswith("write_"):
        return "BPF cannot write to memory"
    if op.primitive.needs_kernel and name not in _IN_THE_LOADER:
        return (
            "with BPF, begin, end, error and timer handlers run in the runner, which cannot do this"
        )
    return None


def check_portability(program: Program, graph: CallGraph) -> None:
    """Raises an error if the script relies on an address or the tick rate of one kernel."""
    for probe in program.probes:
        for each in probe.placements:
            if each.site.traits.is_address:
                raise not_portable(f"{each.point} is an address").at(probe.handler.span)
    for handler in program.handlers():
        for span, op in _steps(handler.body, graph):
            if isinstance(op, ops.Invoke) and op.primitive.name == "hz":
                raise not_portable("the tick rate may differ").at(span)
            if isinstance(op, ops.Invoke) and op.primitive.name == "kernel_anchor":
                raise not_portable("a variable's address will differ").at(span)
