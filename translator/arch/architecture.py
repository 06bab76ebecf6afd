"""What stapy must know about a processor, apart from its machine code.

Each has a module of its own beside `x86_64.py`, and no pass asks for one by name: it asks for a
fact that is declared here. docs/architecture.md lists the steps of a port.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from stapy.arch.qemu_board import Board

Settings = Callable[[str], str | None]
"""The value of a kernel's option, by its full name; None if it is not set, or not known."""


class Abi(NamedTuple):
    """One way in which programs make system calls."""

    name: str
    """The name of its column in probes/trace/syscalls.txt."""
    elf_machine: int
    word_size: int
    registers: tuple[str, ...]
    """The registers that hold the arguments, as the kernel's processor names them."""
    aligns_pairs: bool = False
    """Whether a 64-bit argument starts at an even register."""
    has_socketcall: bool = False
    option: str = ""
    """The kernel's option that brings it, unless it is the native one."""


class ThreadFlag(NamedTuple):
    """A macro of asm/thread_info.h. Types do not have these, so the rest serves without headers."""

    name: str
    first_bit: int
    moved_in: tuple[int, int] | None = None
    """The first release that has another bit for it."""
    is_mask: bool = False


class KernelFacts(NamedTuple):
    """How Linux differs on the processor."""

    user_mode: tuple[int, int]
    """The word of `struct pt_regs` that has the mode, and its low 4 bits in user space."""
    call_number_at: int
    """Where `struct pt_regs` keeps the number of a system call."""
    lowest_address: Callable[[Settings], int]
    top_of_stack: Callable[[Settings], int]
    """From the start of a task's kernel stack to the end of its user registers."""
    registers_size: int
    """How many bytes of `struct pt_regs` a script can read."""
    breakpoint: bytes
    """What a uprobe puts in place of an instruction."""
    compat_task_flag: ThreadFlag | None = None
    """The bit of a thread's flags that marks a 32-bit process."""
    compat_call_flag: ThreadFlag | None = None
    """The bit that marks a 32-bit call, in those flags or else in `compat_call_member`."""
    compat_call_member: str = ""
    page_sizes: Mapping[str, int] = {}
    """By the option that chooses each. Without a choice, pages have 4 KB."""
    marks_pages_idle: bool = False
    """Whether a resident page can fault, merely to record that it is in use."""
    probes_faulting_instructions: bool = True
    has_watchpoints: bool = True
    has_exception_index: bool = False
    """Whether a kernel without frame pointers unwinds by .ARM.exidx."""

    def page_size(self, settings: Settings) -> int | None:
        """Returns the page size in bytes that the kernel's options choose, or None if none does."""
        return next((size for option, size in self.page_sizes.items() if settings(option)), None)


class Arrival(NamedTuple):
    """When BPF gained a feature."""

    level: tuple[int, int]
    marker: str
    """A word that came into the kernel's uapi/linux/bpf.h with that release."""


class BpfFacts(NamedTuple):
    """How BPF differs on the processor."""

    late_features: Mapping[str, Arrival | None] = {}
    """Those of emit/bpf/kernel/features.py that this processor's JIT gained later, or never."""
    has_full_jit: bool = True
    atomics_are_barriers: bool = False
    """Whether every atomic operation is a memory barrier, even one that fetches nothing."""
    watchpoints_hang_atomics: bool = False
    thread_pointer_members: tuple[str, ...] = ()
    """Their offsets in a task add up to that of its thread pointer, if that is always current."""
    trampoline_pushes: tuple[int, ...] = ()
    """The bytes that a return probe's trampoline may push, if it records no stack pointer."""


class FloatFacts(NamedTuple):
    """The floating-point registers, of which scripts see only the low 64 bits."""

    dwarf_numbers: range
    words_in_each: int
    """How many 64-bit words one of them has."""
    single_numbers: range = range(0)
    """Those of a second set of names, for the halves of the words."""


class ResultFacts(NamedTuple):
    """How a C function returns a struct."""

    largest_in_registers: int
    address_register: str
    """Where the caller says that a larger one is to go."""
    address_comes_back: bool = False
    """Whether the function returns that address too."""
    splits_by_words: bool = False
    """Whether each word goes to the kind of register that suits its members. If not, only a struct
    of up to four floats of one size goes to floating-point registers."""


class ThreadLocalFacts(NamedTuple):
    """Where thread-local variables are, from the thread pointer."""

    control_block_size: int
    """The executable's come after that. If it is 0, they end at the pointer."""
    vector_at: int
    relocations: tuple[int, int, int]
    """For a variable's offset, for its library's number, and for a descriptor."""


class GoFacts(NamedTuple):
    """The registers of Go's calling convention. Both are empty if it passes all on the stack."""

    goroutine: str = ""
    registers: tuple[str, ...] = ()


class Architecture(NamedTuple):
    """A processor: its names, registers and calling convention, and how Linux differs on it."""

    name: str
    """As scripts test it with `%( arch == ... %)`."""
    other_names: tuple[str, ...]
    """What `uname -m`, Debian and users call it."""
    kbuild_name: str
    """The value of ARCH= for kbuild."""
    config_symbol: str
    """The option that is set in the .config of a kernel for it."""
    debian_name: str
    triplet: str
    elf_machine: int
    word_size: int
    """The bytes in a pointer. Every supported processor is little-endian."""

    registers: Mapping[str, int]
    """The byte offset of each register in the kernel's `struct pt_regs`."""
    dwarf_registers: tuple[str, ...]
    """Register names by DWARF number. The last is the program counter."""
    stack_pointer: str
    frame_pointer: str
    link_register: str | None
    """None if a call pushes the return address."""
    argument_registers: tuple[str, ...]
    result_registers: tuple[str, ...]
    """Where a function returns an integer, low word first."""
    preserved_registers: tuple[str, ...]
    """Those that a call leaves as they were."""
    passes_result_address_first: bool
    """Whether room for a large result takes the place of the first argument."""
    entry_frame_offset: int
    """The canonical frame address minus the stack pointer, at a function's first instruction."""
    return_address_bits: int
    """The low bits of a return address that are the address. Those above may hold a signature."""
    has_signed_char: bool
    floats: FloatFacts
    results: ResultFacts
    thread_locals: ThreadLocalFacts
    go: GoFacts

    abis: tuple[Abi, ...]
    """The native one comes first."""
    constants_column: int
    """Which of a constant's values in probes/trace/constants.txt is its own."""
    kernel: KernelFacts
    bpf: BpfFacts

    board: Callable[[Settings], Board]
    """The one that usually boots a kernel with such options."""
    board_options: tuple[str, ...] = ()
    """What a kernel needs for that board alone, without CONFIG_."""

    compat: Architecture | None = None
    """A 32-bit one whose programs its kernel can run. Its registers come first in pt_regs."""
    has_thumb: bool = False
    """Whether programs mix in a second instruction set, which uprobes cannot take."""
    tag_bits: int = 0
    """The high bits of a program's pointer that the processor ignores."""
    returns_pop: bool = False
    """Whether a return instruction can also restore registers from the stack."""
    other_link_register: str | None = None
    """One that the C library's assembly also returns through."""
    longjmp_register: str | None = None
    """Where glibc's longjmp leaves the address that it went to, if not in the link register."""
    compiler_flags: tuple[str, ...] = ()
    """For the programs that stapy builds."""
    floating_point_macro: str = ""
    """What the compiler defines if it may use floating point, where that is optional."""

    def offset_of(self, register: str) -> int:
        """Where `struct pt_regs` has one of its own registers, or one of a `compat` program's."""
        if register in self.registers or not self.compat:
            return self.registers[register]
        return self.word_size * self.compat.dwarf_registers.index(register)

    def runs(self, programs: Architecture) -> bool:
        """Whether a kernel for this processor can run programs built for `programs`."""
        return programs is self or programs is self.compat
