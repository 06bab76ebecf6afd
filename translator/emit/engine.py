"""The interface between the emitters and the engines.

A site says where a handler runs, and an engine says how. The emitters write the handlers, and lay
out whatever the engines plan. `engines/registry.py` lists the engines of each backend.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from stapy.diagnostics import Diagnostic
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.program import Placement, Probe, Program
from stapy.probes.sites import UserObject
from stapy.probes.traits import Site
from stapy.targets.target import Target

Served = TypeVar("Served", bound=Site, covariant=True)
Asked = TypeVar("Asked", bound=Site)


class Placed(Generic[Served]):
    """A site of the script, with its probe and its `number` in the C array `sites`."""

    def __init__(self, number: int, probe: Probe, placement: Placement) -> None:
        self.number, self.probe, self.placement = number, probe, placement
        self.site: Served = placement.site  # type: ignore[assignment]


class Subsystem(IntEnum):
    """What an engine's sites are in. That decides where its tables go, and when it is armed."""

    PHASES = auto()
    KERNEL_CODE = auto()
    USER_CODE = auto()
    TASKS = auto()
    SYSTEM_CALLS = auto()
    TRACEPOINTS = auto()
    PACKETS = auto()
    TABLES = auto()
    """Whatever has a `Table` among its traits."""
    COUNTERS = auto()
    FILES = auto()


class EngineTables(Protocol):
    """An engine's own record of what its C tables hold."""

    @property
    def template(self) -> str:
        """The file of templates/ that lays them out. It sees this record as `tables`."""


class Plan(NamedTuple):
    """All that one engine adds to a script."""

    subsystem: Subsystem
    tables: EngineTables | None = None
    families: Sequence[str] = ()
    """The parts of the runtime to arm, in order. Each NAME is a `sp_NAME_family` there."""
    services: Sequence[str] = ()
    """The families that it relies on, which are armed before those of any engine."""
    follows_target: bool = False
    """Whether its native families ask which processes descend from that of -c or -x."""
    rank: int = 0
    """Within a subsystem, lower ones are armed first."""
    headers: Sequence[str] = ()
    """Headers of runtime/, for the top of script.c."""
    files: Mapping[str, str] = {}
    """Further C files, by name. Like script.c, they see no kernel header."""
    manifest: Sequence[tuple[str, str]] = ()
    """Rows for the runner: see runtime/runner/manifest.h."""
    objects: Sequence[UserObject] = ()
    """The files that the runner opens and checks. A template numbers one by `script.objects()`."""
    programs: Sequence[str] = ()
    """Further files that the runner opens, of which any build will do."""
    site_names: Collection[str] = ()
    """Which of "point", "name" and "function" its families read from a `struct sp_site`."""
    styles: Collection[str] = ()
    """The styles of probes/trace/argument_formats.py that its tables refer to."""
    phases: Sequence[tuple[int, str]] = ()
    """The numbers of the sites that run at the start or the end, in order, each with its phase."""
    needs_kernel_bias: bool = False
    """Whether BPF's loader must find the offset that KASLR chose."""
    module_sections: int = 0
    """How many sections of kernel modules BPF's loader finds the addresses of."""


class Engine(ABC, Generic[Asked]):
    """One mechanism for running native handlers. Each script has its own instance."""

    shared_plan: ClassVar[str] = ""
    """Engines with the same name here fill the same tables. Any of them plans the sites of all."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def obstacle(self, site: Asked, target: Target) -> Diagnostic | None:
        """Why it cannot serve a site of a class that it is listed for. This needs no span."""
        return None

    @abstractmethod
    def plan(self, placements: Sequence[Placed[Asked]]) -> Plan:
        """Plans the sites that were given to it: at least one, in the script's order."""

    def invocations(self, probe: Probe, primitive: str) -> Iterator[ops.Invoke]:
        """Every use of a primitive by a probe's handlers, and by the functions that they call."""
        for handler in filter(None, (probe.entry_handler, probe.handler)):
            for op in self._graph.walk_through(handler.body):
                if isinstance(op, ops.Invoke) and op.primitive.name == primitive:
                    yield op

    @cached_property
    def _graph(self) -> CallGraph:
        return CallGraph(self.program)


class Planner(Protocol):
    """What an `Engine` and a `BpfEngine` have in common."""

    shared_plan: ClassVar[str]

    def obstacle(self, site: Any, target: Target) -> Diagnostic | None: ...

    def plan(self, placements: Sequence[Any]) -> Plan: ...


def placed_sites(program: Program) -> list[Placed[Site]]:
    """All the sites of a script, numbered."""
    pairs = ((probe, each) for probe in program.probes for each in probe.placements)
    return [Placed(number, *pair) for number, pair in enumerate(pairs)]


def plans_for(sites: Iterable[Placed[Site]], engines: Mapping[str, Planner]) -> list[Plan]:
    """The plan of each engine that was chosen for one of the sites."""
    served: dict[str, list[Placed[Site]]] = {}
    for each in sites:
        name = each.placement.engine
        served.setdefault(engines[name].shared_plan or name, []).append(each)
    plans = (engines[own[0].placement.engine].plan(own) for own in served.values())
    return sorted(plans, key=lambda plan: (plan.subsystem, plan.rank))


def plans_in(plans: Sequence[Plan], subsystems: Iterable[Subsystem]) -> list[Plan]:
    """The plans of some subsystems, in the order of those."""
    return [plan for each in subsystems for plan in plans if plan.subsystem is each]
