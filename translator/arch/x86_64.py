from stapy.arch.architecture import (
    Abi,
    Architecture,
    BpfFacts,
    FloatFacts,
    GoFacts,
    KernelFacts,
    ResultFacts,
    Settings,
    ThreadFlag,
    ThreadLocalFacts,
)
from stapy.arch.qemu_board import Board

_PT_REGS = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs flags rsp ss"
_DWARF = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip"

PC = Board(
    emulator="qemu-system-x86_64",
    emulator_package="qemu-system-x86",
    machine="pc",
    # SMAP and SMEP make a stray use of a user's pointer fault, as it does on real machines.
    processor="qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand,+smap,+smep",
    kernel_arguments=("console=ttyS0", "tsc=reliable", "no_timer_check"),
    virtio_bus="pci",
)


def _top_of_stack(settings: Settings) -> int:
    size = 32768 if settings("CONFIG_KASAN") else 16384
    return size - (16 if settings("CONFIG_X86_FRED") else 0)


X86_64 = Architecture(
    name="x86_64",
    other_names=("amd64", "x86"),
    kbuild_name="x86",
    config_symbol="CONFIG_X86_64",
    debian_name="amd64",
    triplet="x86_64-linux-gnu",
    elf_machine=62,
    word_size=8,
    registers={name: 8 * slot for slot, name in enumerate(_PT_REGS.split())},
    dwarf_registers=tuple(_DWARF.split()),
    stack_pointer="rsp",
    frame_pointer="rbp",
    link_register=None,
    argument_registers=("rdi", "rsi", "rdx", "rcx", "r8", "r9"),
    result_registers=("rax", "rdx"),
    preserved_registers=("rbx", "rbp", "r12", "r13", "r14", "r15"),
    passes_result_address_first=True,
    entry_frame_offset=8,
    return_address_bits=64,
    has_signed_char=True,
    floats=FloatFacts(range(17, 33), 2),
    results=ResultFacts(16, "rdi", address_comes_back=True, splits_by_words=True),
    thread_locals=ThreadLocalFacts(0, 8, (18, 16, 36)),
    go=GoFacts("r14", ("rax", "rbx", "rcx", "rdi", "rsi", "r8", "r9", "r10", "r11")),
    abis=(
        Abi("x86_64", 62, 8, ("rdi", "rsi", "rdx", "r10", "r8", "r9")),
        Abi(
            "i386",
            elf_machine=3,
            word_size=4,
            registers=("rbx", "rcx", "rdx", "rsi", "rdi", "rbp"),
            has_socketcall=True,
            option="CONFIG_IA32_EMULATION",
        ),
    ),
    constants_column=0,
    kernel=KernelFacts(
        user_mode=(17, 3),
        call_number_at=120,
        lowest_address=lambda _: 1 << 63,
        top_of_stack=_top_of_stack,
        registers_size=168,
        breakpoint=bytes.fromhex("cc"),
        compat_task_flag=ThreadFlag("TIF_ADDR32", 29, moved_in=(6, 18)),
        compat_call_flag=ThreadFlag("TS_COMPAT", 1, is_mask=True),
        compat_call_member="thread_info.status",
    ),
    bpf=BpfFacts(
        atomics_are_barriers=True,
        thread_pointer_members=("task_struct.thread", "thread_struct.fsbase"),
    ),
    board=lambda _: PC,
    longjmp_register="rdx",
)
