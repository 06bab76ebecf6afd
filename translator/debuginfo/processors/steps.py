"""Machine code, reduced to what it does with control and with the registers that unwinding uses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum, auto
from typing import Literal, NamedTuple

from stapy.debuginfo.processors.instructions import FunctionCode

DESTINATION = -1
"""As a register: where a return or a computed jump goes."""
CONDITIONAL = -1
"""A condition that no other step shares."""


class Effect(NamedTuple):
    """A copy is `register = base + offset`. A load or a store moves the word at that address."""

    kind: Literal["copy", "load", "store"]
    register: int
    base: int | None = None
    """None for a value that is not followed."""
    offset: int = 0


Effects = tuple[Effect, ...]
"""They happen one after another."""


class Control(Enum):
    """Where an instruction sends control, if its condition holds."""

    NEXT = auto()
    JUMP = auto()
    CALL = auto()
    EXIT = auto()
    """To DESTINATION: a return, or a jump through a pointer."""
    STOP = auto()
    INVALID = auto()


class Step(NamedTuple):
    """One instruction that matters, with those before it that do not.

    Every address has bit 0 set in Thumb code, except those of `data`.
    """

    start: int
    end: int
    control: Control
    effects: Effects = ()
    targets: tuple[int, ...] = ()
    condition: int = 0
    """0 if it always runs. Steps in a row that have the same number run together or not at all."""
    data: tuple[range, ...] = ()
    """Constants and tables among the code, which it reads."""

    @property
    def is_final(self) -> bool:
        """Whether the next instruction may be data, for all that this step tells."""
        return self.control is not Control.NEXT and not self.condition


class StepDecoder(ABC):
    """Decodes the steps of one section."""

    scratch: tuple[int, ...] = ()
    """Registers that prologues keep the stack pointer or the return address in for a moment."""
    alignment = 1

    def __init__(self, section: FunctionCode) -> None:
        self.section = section

    @abstractmethod
    def steps(self, address: int) -> Iterator[Step]:
        """Yields the steps from an address on, up to a final one."""

    def entries(self, address: int) -> tuple[int, ...]:
        """The address as that of each instruction set, the likeliest first."""
        return (address,)

    def is_padding(self, address: int) -> bool:
        """Whether what follows a call looks like the gap before another function."""
        return False
