"""The interface of the engines whose sites run BPF programs. See ../engine.py."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic

from stapy.diagnostics import Diagnostic
from stapy.emit.bpf.code.programs import Group
from stapy.emit.bpf.interface import Attachment, BpfOptions
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.engine import Asked, Plan
from stapy.ir.program import Program
from stapy.targets.target import Target


class BpfEngine(ABC, Generic[Asked]):
    """One way of attaching BPF programs. Each script has its own instance."""

    shared_plan: ClassVar[str] = ""
    group: ClassVar[type[Group]] = Group
    """What writes the programs of a probe's sites."""

    def __init__(self, program: Program, options: BpfOptions) -> None:
        self.program, self.options = program, options

    def obstacle(self, site: Asked, target: Target) -> Diagnostic | None:
        """Why it cannot serve a site of a class that it is listed for. This needs no span."""
        return None

    @abstractmethod
    def trigger(self, site: Asked) -> Trigger:
        """The kind of program that a site runs."""

    @abstractmethod
    def plan(self, placements: Sequence[Attachment[Asked]]) -> Plan:
        """The loader's part, once the programs of its sites have been written."""
