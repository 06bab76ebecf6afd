"""The hardware that QEMU emulates for a target."""

from typing import NamedTuple


class Board(NamedTuple):
    """A QEMU program, machine and CPU model, with what a kernel needs to boot on them."""

    emulator: str
    emulator_package: str
    machine: str
    processor: str
    kernel_arguments: tuple[str, ...]
    """Those that name its console, and that spare it needless work at boot."""
    virtio_bus: str
    """How QEMU's names for virtio devices end: `pci`, or `device` for memory-mapped ones."""
    stops_to_patch: bool = False
    """Its kernel stops all the other processors whenever it changes its own code."""
