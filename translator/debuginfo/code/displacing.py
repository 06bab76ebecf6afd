"""Which instructions of a program can make way for a trap, or for one of the kernel's uprobes."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.processors.instructions import LONGEST_INSTRUCTION

if TYPE_CHECKING:
    from stapy.debuginfo.processors.relocation import Relocated


def displaced_at(program: Binary, address: int) -> Relocated | None:
    """What runs in place of an instruction that has a trap, or None if it can have none."""
    if program.takes_traps:
        from stapy.debuginfo.code.trap_places import UnmovableError, relocated_at

        with suppress(UnmovableError):
            return relocated_at(program, address)
    return None


def can_probe(program: Binary, address: int) -> bool:
    """Whether a trap or a uprobe can go there."""
    if displaced_at(program, address):
        return True
    code = program.file.code(address, LONGEST_INSTRUCTION)
    return program.takes_uprobes and not program.instructions_at(address).uprobe_obstacle(code)
