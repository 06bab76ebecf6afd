"""Which processes a BPF handler is for, and what the object needs in order to tell."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from stapy.diagnostics import Span, StapyError
from stapy.emit.bpf.kernel.preemption import can_preempt_tracepoints
from stapy.emit.bpf.primitives import Binding
from stapy.emit.tables import Numbering
from stapy.ir.ops import Constant, Invoke, walk
from stapy.ir.program import Program

if TYPE_CHECKING:
    from stapy.emit.bpf.plan.unit import BpfUnit

_TARGET_QUERIES = frozenset({"in_target_set", "next_in_target_set", "parent_of"})

_FOR_FORKS = ("task_struct.pid", "task_struct.tgid")
_FOR_EXITS = ("task_struct.signal", "signal_struct.live")
_FOR_EXECUTABLES = (
    *("task_struct.mm", "mm_struct.exe_file", "file.f_inode"),
    *("task_struct.files", "files_struct.fdt", "fdtable.fd"),
)
_FOR_EVENTS = (
    *("task_struct.mm", "task_struct.flags", "task_struct.group_leader", "task_struct.tasks"),
    *("task_struct.thread_node", "signal_struct.thread_head"),
)


class TaskFilter(NamedTuple):
    """The processes in which a handler runs. With nothing set, it is all that are traced."""

    pid: int = 0
    executable: str = ""
    event: str = ""
    """For the task finder: BEGIN, END, THREAD_BEGIN or THREAD_END."""
    site: int = 0
    """Tells the finder's sites apart: a program is attached to a tracepoint only once."""


class Following(NamedTuple):
    """What the loader must know: a struct sp_following."""

    sees_forks: bool
    sees_exits: bool
    pids: list[int]
    executables: list[str]


def first_target_query(program: Program) -> Span | None:
    """The place of the script's first question about the target set, if it has one."""
    steps = (op for routine in program.routines() for op in walk(routine.body))
    queries = (x for x in steps if isinstance(x, Invoke) and x.primitive.name in _TARGET_QUERIES)
    return next((each.span for each in queries), None)


class Follower:
    """Writes the tests of the task filters, and provides the tracking that they rely on."""

    def __init__(self, filters: Iterable[tuple[TaskFilter, Span]]) -> None:
        self._filters = dict(filters)
        self._executables = Numbering[str]()
        for task_filter in self._filters:
            if task_filter.executable:
                self._executables(task_filter.executable)
        self.following: Following | None = None

    def condition(self, task_filter: TaskFilter) -> str:
        """The C that tells whether an event passes `task_filter`."""
        tests, process, program = [], "sp_this_process()", "sp_executable_of(sp_this_task())"
        if event := task_filter.event:
            tests.append(f"SP_NEWS(events) & 1 << SP_TASK_{event}")
            process, program = "SP_NEWS(process)", f"SP_NEWS(executables[{int('END' in event)}])"
        if task_filter.pid:
            tests.append(f"sp_is_named({process}, {task_filter.pid})")
        else:
            tests.append(f"sp_is_traced(c, {process})")
        if task_filter.executable:
            tests.append(
                f"sp_is_executable({program}, {self._executables(task_filter.executable)})"
            )
        return " && ".join(tests)

    def provide(self, unit: BpfUnit, asked_at: Span | None) -> None:
        """Adds the headers and their constants. A script may ask about the target set."""
        span = asked_at or next(iter(self._filters.values()), None)
        if span is None:
            return
        events = {task_filter.event for task_filter in self._filters} - {""}
        pids = sorted({task_filter.pid for task_filter in self._filters} - {0})
        sees_exits = "in_target_set" in unit.primitives
        needs = {
            "tasks/target_set.h": (*_FOR_FORKS, *(_FOR_EXITS if sees_exits else ())),
            "tasks/executables.h": _FOR_EXECUTABLES if self._executables.items else (),
            "tasks/task_finder.h": (*_FOR_EXITS, *_FOR_EVENTS) if events else (),
        }
        unit.headers.update(header for header, members in needs.items() if members)
        try:
            offsets = _offsets([each for members in needs.values() for each in members], unit, span)
        except StapyError:
            # Probes on code can do without the kernel's types, unless they are run with a target.
            if asked_at or set(self._filters) != {TaskFilter()}:
                raise
            offsets = {}
        self.following = Following(bool(offsets), sees_exits, pids, [*self._executables.items])
        unit.constants |= {
            **offsets,
            "CAN_PREEMPT_TRACEPOINTS": int(can_preempt_tracepoints(unit.options)),
            "EXECUTABLE_COUNT": len(self._executables.items),
            "FOLLOWS_THREADS": int(any("THREAD" in event for event in events)),
        }


def _offsets(members: list[str], unit: BpfUnit, span: Span) -> dict[str, str]:
    from stapy.emit.bpf.kernel.members import member_offset

    return {"AT_" + x.upper().replace(".", "_"): member_offset(x, unit, span) for x in members}


def looks_into_process(op: Invoke) -> bool:
    """Whether `op` reads the memory, the mappings or the stack of the current process."""
    name = op.primitive.name
    if name in ("quoted_bytes", "wide_string"):
        return op.operands[0] != Constant(0)
    return "user" in name.split("_") and name not in ("user_word_size", "in_user_space")


def subject_binding(name: str, event: str) -> Binding | None:
    """The binding of a primitive for an event's task, which need not be the current one."""
    return task_binding(name, f"sp_subject(SP_TASK_{event})", "tasks/task_finder.h")


def task_binding(name: str, task: str, header: str) -> Binding | None:
    """A primitive as a reading of the members of `task`, which is C that needs `header`."""
    pointed_to = f"sp_fetch({task} + {{0}}, SP_WORD_SIZE) + {{1}}"
    own_id, other_id = f"sp_fetch({task} + {{0}}, 4)", f"sp_fetch({pointed_to}, 4)"
    text = "sp_assign_c_string(c, {to}, (const void *)(%s), SP_TASK_NAME_SIZE)"
    rows = {
        "task_current": (task,),
        "pid": (own_id, "task_struct.tgid"),
        "tid": (own_id, "task_struct.pid"),
        "ppid": (other_id, "task_struct.real_parent", "task_struct.tgid"),
        **{x: (other_id, "task_struct.cred", f"cred.{x}") for x in ("uid", "gid", "euid", "egid")},
        "execname": (text % f"{task} + {{0}}", "task_struct.comm"),
        "pexecname": (text % pointed_to, "task_struct.real_parent", "task_struct.comm"),
        "user_word_size": (f"sp_word_size_of({task})",),
    }
    return Binding(header, rows[name][0], members=rows[name][1:]) if name in rows else None
