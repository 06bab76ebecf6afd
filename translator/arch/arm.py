from stapy.arch.architecture import (
    Abi,
    Architecture,
    BpfFacts,
    FloatFacts,
    GoFacts,
    KernelFacts,
    ResultFacts,
    Settings,
    ThreadLocalFacts,
)
from stapy.arch.qemu_board import Board

_REGISTERS = (*(f"r{number}" for number in range(13)), "sp", "lr", "pc")
_ROOM_FOR_MODULES = 16 << 20

CORTEX_A15 = Board(
    emulator="qemu-system-arm",
    emulator_package="qemu-system-arm",
    machine="virt,highmem=off",
    processor="cortex-a15",
    kernel_arguments=("console=ttyAMA0",),
    virtio_bus="device",
    stops_to_patch=True,
)


def _lowest_address(settings: Settings) -> int:
    return int(settings("CONFIG_PAGE_OFFSET") or "0x80000000", 0) - _ROOM_FOR_MODULES


def _top_of_stack(settings: Settings) -> int:
    return (16384 if settings("CONFIG_KASAN") else 8192) - 8


ARM = Architecture(
    name="arm",
    other_names=("armhf", "armv7", "armv7l", "armv8l"),
    kbuild_name="arm",
    config_symbol="CONFIG_ARM",
    debian_name="armhf",
    triplet="arm-linux-gnueabihf",
    elf_machine=40,
    word_size=4,
    registers={name: 4 * slot for slot, name in enumerate(_REGISTERS)},
    dwarf_registers=_REGISTERS,
    stack_pointer="sp",
    frame_pointer="r11",
    link_register="lr",
    argument_registers=_REGISTERS[:4],
    result_registers=("r0", "r1"),
    preserved_registers=_REGISTERS[4:12],
    passes_result_address_first=True,
    entry_frame_offset=0,
    return_address_bits=32,
    has_signed_char=False,
    floats=FloatFacts(range(256, 288), 1, single_numbers=range(64, 96)),
    results=ResultFacts(4, "r0"),
    thread_locals=ThreadLocalFacts(8, 0, (19, 17, 13)),
    go=GoFacts(),
    abis=(Abi("arm", 40, 4, _REGISTERS[:6], aligns_pairs=True),),
    constants_column=1,
    kernel=KernelFacts(
        user_mode=(16, 0),
        call_number_at=28,
        lowest_address=_lowest_address,
        top_of_stack=_top_of_stack,
        registers_size=72,
        breakpoint=bytes.fromhex("f901f0e7"),
        marks_pages_idle=True,
        has_watchpoints=False,
        has_exception_index=True,
    ),
    bpf=BpfFacts(
        late_features=dict.fromkeys(
            ("typed_task", "fetching_atomics", "map_walks", "packet_hooks", "preempt_disable")
        ),
        has_full_jit=False,
        # 12 registers, or from Linux 5.16 all 16.
        trampoline_pushes=(48, 64),
    ),
    board=lambda _: CORTEX_A15,
    board_options=("ARCH_VIRT",),
    has_thumb=True,
    returns_pop=True,
    # QEMU 7.2 has that fault too: an LDRD that faults halfway has already overwritten its base.
    compiler_flags=("-mfix-cortex-m3-ldrd",),
    floating_point_macro="__ARM_FP",
)
