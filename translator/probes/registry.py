"""Every form of probe point, and the module that resolves it."""

from __future__ import annotations

from importlib import import_module
from itertools import product
from typing import NamedTuple, cast

from stapy.probes.family import CALLER_GUARD, Family

_TIME_UNITS = ("s", "sec", "ms", "msec", "us", "usec", "ns", "nsec")
_CODE = (
    *(f".function(string){suffix}" for suffix in ("", ".call", ".inline", ".exported", ".return")),
    *(f".function(number){suffix}" for suffix in ("", ".call", ".return")),
    *(f".function(string).callee(string){suffix}" for suffix in ("", ".call", ".return")),
    *(f".function(string).{suffix}" for suffix in ("label(string)", "callees", "callees(number)")),
    *(".statement(string)", ".statement(string).nearest", ".statement(number)"),
)
_LIBRARY = ("", ".library(string)")
_USER_OWNERS = ("process", "process(string)", "process(number)")
_PERF_EVENT = "perf.type(number).config(number)"
_PERF_PROCESS = ("", ".process", ".process(string)")
_LIMITED_RETURN = ".return.maxactive(number)"

# Each entry is a sequence of choices. A family is imported only when a script uses it.
_FAMILIES: dict[str, list[tuple[tuple[str, ...], ...]]] = {
    "other.phases": [
        (("begin", "end", "error"), ("", "(number)")),
        (("never",),),
    ],
    "other.timers": [
        (("timer.",), (*_TIME_UNITS, "jiffies"), ("(number)",), ("", ".randomize(number)")),
        (("timer.hz(number)",),),
    ],
    "other.perf": [
        (("timer.profile",), ("", ".tick", ".freq.hz(number)")),
        ((_PERF_EVENT,), ("", ".sample(number)", ".hz(number)"), _PERF_PROCESS),
        ((_PERF_EVENT,), _PERF_PROCESS, (".counter(string)",)),
    ],
    "other.watchpoints": [
        (("kernel.data",), ("(string)", "(number)", "(number).length(number)"), (".write", ".rw")),
    ],
    "other.procfs": [
        (
            ("procfs", "procfs(string)"),
            ("", ".umask(number)"),
            (".read", ".read.maxsize(number)", ".write"),
        ),
    ],
    "other.input": [
        (("__input.char", "__input.line"),),
    ],
    "other.netfilter": [
        (
            ("netfilter.hook(string).pf(string)", "netfilter.pf(string).hook(string)"),
            ("", ".priority(string)"),
        ),
    ],
    "kernel.function": [
        (("kernel",), (*_CODE, ".function(string)" + _LIMITED_RETURN)),
        (("kernel.statement(number).absolute", "kprobe.statement(number).absolute"),),
    ],
    "kernel.module_function": [
        (("module(string)",), (*_CODE, ".function(string)" + _LIMITED_RETURN)),
    ],
    "kernel.kprobe_function": [
        (
            ("kprobe", "kprobe.module(string)"),
            (".function(string)",),
            ("", ".call", ".return", _LIMITED_RETURN),
        ),
    ],
    "trace.tracepoint": [(("kernel.trace(string)",),)],
    "trace.syscall": [
        (("syscall.*", "nd_syscall.*", "tp_syscall.*", "syscall_any"), ("", ".return")),
    ],
    "user.function": [
        (_USER_OWNERS, _LIBRARY, _CODE),
    ],
    "user.instruction": [
        (
            _USER_OWNERS,
            _LIBRARY,
            (".instruction(number)", ".instruction(string)"),
            ("", ".executed"),
        ),
    ],
    "user.mark": [
        (_USER_OWNERS, _LIBRARY, ("", ".provider(string)"), (".mark(string)",)),
    ],
    "user.python": [
        (("python3.module(string).function(string)",), ("", ".call", ".return")),
    ],
    "user.plt": [
        (_USER_OWNERS, _LIBRARY, (".plt", ".plt(string)"), ("", ".return")),
    ],
    "user.tasks": [
        (_USER_OWNERS, ("", ".thread"), (".begin", ".end")),
        (_USER_OWNERS, (".syscall", ".syscall.return", ".mmap", ".munmap")),
    ],
}


class Form(NamedTuple):
    """One shape of probe point, and the module of this package that resolves it."""

    components: tuple[str, ...]
    """Each is a name, followed by `(number)` or `(string)` if it takes an argument.

    `*` stands for any name, which the family gets as the parameter "*".
    """
    module: str

    def __str__(self) -> str:
        return ".".join(self.components)

    @property
    def needs_kernel(self) -> bool:
        return self.module not in ("other.phases", "other.timers", "other.input")

    @property
    def guard(self) -> str | None:
        """A context variable that must be true, on entry, for a hit to count."""
        return CALLER_GUARD if any(each.startswith("callee") for each in self.components) else None

    @property
    def family(self) -> Family:
        family = cast(Family, import_module(f"stapy.probes.{self.module}"))
        if not self.module.startswith("user.") or self.module in ("user.tasks", "user.python"):
            return family
        from stapy.probes.user.by_pid import ByIdentity

        return ByIdentity(family)


FORMS = [
    Form(tuple("".join(parts).split(".")), module)
    for module, entries in _FAMILIES.items()
    for choices in entries
    for parts in product(*choices)
]
