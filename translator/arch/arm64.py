from stapy.arch.architecture import (
    Abi,
    Architecture,
    Arrival,
    BpfFacts,
    FloatFacts,
    GoFacts,
    KernelFacts,
    ResultFacts,
    Settings,
    ThreadFlag,
    ThreadLocalFacts,
)
from stapy.arch.arm import ARM
from stapy.arch.qemu_board import Board

_REGISTERS = (*(f"x{number}" for number in range(31)), "sp", "pc")
_IS_32_BIT = ThreadFlag("TIF_32BIT", 22)

CORTEX_A72 = Board(
    emulator="qemu-system-aarch64",
    emulator_package="qemu-system-arm",
    machine="virt",
    processor="cortex-a72",
    # KASLR would turn page-table isolation on, which is very slow to emulate.
    kernel_arguments=("console=ttyAMA0", "kpti=0"),
    virtio_bus="device",
)
NEOVERSE_N1 = CORTEX_A72._replace(processor="neoverse-n1")


def _top_of_stack(settings: Settings) -> int:
    size = 32768 if settings("CONFIG_KASAN") and not settings("CONFIG_KASAN_HW_TAGS") else 16384
    is_one_page = settings("CONFIG_VMAP_STACK") and settings("CONFIG_ARM64_64K_PAGES")
    return 65536 if is_one_page else size


ARM64 = Architecture(
    name="arm64",
    other_names=("aarch64",),
    kbuild_name="arm64",
    config_symbol="CONFIG_ARM64",
    debian_name="arm64",
    triplet="aarch64-linux-gnu",
    elf_machine=183,
    word_size=8,
    registers={name: 8 * slot for slot, name in enumerate(_REGISTERS)},
    dwarf_registers=_REGISTERS,
    stack_pointer="sp",
    frame_pointer="x29",
    link_register="x30",
    argument_registers=_REGISTERS[:8],
    result_registers=("x0", "x1"),
    preserved_registers=_REGISTERS[19:30],
    passes_result_address_first=False,
    entry_frame_offset=0,
    return_address_bits=39,
    has_signed_char=False,
    floats=FloatFacts(range(64, 96), 2),
    results=ResultFacts(16, "x8"),
    thread_locals=ThreadLocalFacts(16, 0, (1030, 1028, 1031)),
    go=GoFacts("x28", _REGISTERS[:16]),
    abis=(
        Abi("arm64", 183, 8, _REGISTERS[:6]),
        ARM.abis[0]._replace(registers=_REGISTERS[:6], option="CONFIG_COMPAT"),
    ),
    constants_column=ARM.constants_column,
    kernel=KernelFacts(
        user_mode=(33, 0),
        call_number_at=280,
        lowest_address=lambda _: 1 << 63,
        top_of_stack=_top_of_stack,
        registers_size=272,
        breakpoint=bytes.fromhex("a00020d4"),
        compat_task_flag=_IS_32_BIT,
        compat_call_flag=_IS_32_BIT,
        page_sizes={f"CONFIG_ARM64_{size}K_PAGES": size << 10 for size in (4, 16, 64)},
        marks_pages_idle=True,
        probes_faulting_instructions=False,
    ),
    bpf=BpfFacts(
        late_features={
            "fetching_atomics": Arrival((5, 18), "BPF_TRACE_KPROBE_MULTI"),
            "map_walks": Arrival((6, 1), "BPF_MAP_TYPE_USER_RINGBUF"),
        },
        watchpoints_hang_atomics=True,
    ),
    board=lambda settings: NEOVERSE_N1 if settings("CONFIG_ARM64_16K_PAGES") else CORTEX_A72,
    compat=ARM,
    tag_bits=8,
    other_link_register="x15",
)
