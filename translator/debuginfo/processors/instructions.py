"""What stapy must know about a processor's machine code. `processors/` has one for each."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from stapy.debuginfo.processors.operand_syntax import OperandSyntax
    from stapy.debuginfo.processors.unwind_rules import Registers
    from stapy.elf.file import ElfFile
    from stapy.elf.symbols import SymbolTable

LONGEST_INSTRUCTION = 15

Stubs = Iterator[tuple[int, int]]
"""The address of each stub of a PLT, and that of its slot."""


class FunctionCode(NamedTuple):
    """The address and the bytes of a whole function, with the file that it is in."""

    address: int
    code: bytes
    symbols: SymbolTable
    file: ElfFile


class Branch(NamedTuple):
    """A direct call or jump: the extent of its instruction, and the address that it goes to."""

    start: int
    end: int
    target: int
    is_call: bool


class Transfer(NamedTuple):
    """A way, other than a call, in which control passes on from the instruction at `address`."""

    address: int
    kind: Literal["return", "jump", "computed", "onward", "table", "case"]
    """The last instruction runs "onward" if nothing stops it. A "table" may hold "case"s."""
    number: int = 0
    """The target or the table; for a return, a mask of the registers that it pops."""


class CallInstruction(NamedTuple):
    """A call in machine code, known by the address that it returns to."""

    return_address: int
    target: int | None
    """None for a call through a pointer."""


class SlotTransfer(NamedTuple):
    """A call or a jump through a word of the GOT, as -fno-plt makes them."""

    address: int
    slot: int
    return_address: int
    """0 for a jump."""


class StandIn(NamedTuple):
    """One of the probes that together fire once for each pass over an instruction."""

    address: int
    guard: str = ""
    """An expression of the script language, which must be true for a hit to count."""
    stale_registers: frozenset[str] = frozenset()
    """Those that change on the way from here to that instruction, or whose memory does."""


class UndecodableError(Exception):
    """A function's instructions cannot all be found, or told from its data."""


class InstructionSet(ABC):
    """Decodes one processor's machine code, as far as placing probes and unwinding need."""

    padding: bytes
    """Matches what tracing and control-flow protection put at the start of a function."""
    nop: bytes
    """Matches the instruction at a mark."""
    operand_syntax: type[OperandSyntax]
    unwinding: Registers
    knows_switches = False
    """Whether `transfers` leaves out the jump of every switch. If not, the frame may tell."""

    def entry_padding(self, code: bytes, address: int, is_fentry: Callable[[int], bool]) -> int:
        """How many of a function's first bytes move neither the stack pointer nor an argument."""
        padding = re.match(self.padding, code)
        return padding.end() if padding else 0

    def may_jump_to_start(self, code: bytes) -> bool:
        """Whether `code` may loop back to its own first instruction. It errs towards yes."""
        return 0 in self.jump_targets(code)

    def opens_with_loop(self, code: bytes) -> bool:
        """Whether a function seems to come back to its first instruction within one call."""
        return self.may_jump_to_start(code)

    @abstractmethod
    def jump_targets(self, code: bytes) -> Iterator[int]:
        """Yields the targets of jumps, as offsets into `code`.

        Some may come of bytes that only look like a jump.
        """

    @abstractmethod
    def direct_branches(self, code: bytes, address: int) -> Iterator[Branch]:
        """The calls and the plain jumps. Here too, some may only look like one."""

    @abstractmethod
    def stubs(self, code: bytes, address: int) -> Stubs: ...

    @abstractmethod
    def uprobe_obstacle(self, code: bytes) -> str | None:
        """What the instruction that `code` starts with is, if the kernel cannot probe it.

        The kernel decodes one only once a process maps the file, and then drops its own error.
        So a probe there would never fire.
        """

    def entry_detour(self, function: bytes, start: int) -> int:
        """How far a probe near the entry can move, to get past floating-point instructions.

        0 unless the instruction there can be probed, and runs just when the one at `start` does.
        """
        return 0

    @abstractmethod
    def starts(self, body: FunctionCode) -> list[int]:
        """The addresses of its instructions. This and the next two may raise UndecodableError."""

    @abstractmethod
    def transfers(self, body: FunctionCode) -> Iterator[Transfer]:
        """Yields a function's jumps and returns, but not its calls."""

    def cases(self, file: ElfFile, table: int) -> Iterator[int]:
        """Where the entries of a jump table lead, and then whatever follows them would."""
        return iter(())

    @abstractmethod
    def calls(self, body: FunctionCode) -> Iterator[CallInstruction]: ...

    @abstractmethod
    def is_taken_if_probed(self, jump: bytes) -> bool:
        """Whether a hit on the jump that these four bytes start shows that it is taken."""

    def is_skippable(self, body: FunctionCode, address: int) -> bool:
        """Whether control can pass over an instruction without firing a probe on it."""
        return False

    def stand_ins(
        self,
        body: FunctionCode,
        address: int,
        can_probe: Callable[[int], bool],
        patched: list[Transfer],
    ) -> list[StandIn]:
        """Returns the probes that replace one on a skippable instruction, or [] if none can.

        `patched` are the jumps that the kernel may write into the function as it runs.
        """
        return []

    def slot_transfers(self, body: FunctionCode) -> Iterator[SlotTransfer]:
        """Those of a function that go through a word at a known address."""
        return iter(())

    def is_jump_through_slot(self, code: bytes) -> bool:
        """Whether a computed jump surely goes to another file, as a stub's does."""
        return False
