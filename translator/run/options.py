"""What can be chosen about a guest."""

from pathlib import Path
from typing import NamedTuple


class Share(NamedTuple):
    """A directory of the host that the guest may read. It must not change while the guest runs."""

    host: Path
    guest: Path


class GuestOptions(NamedTuple):
    """A guest's hardware, kernel arguments and shares, and its time limits in seconds."""

    cpus: int = 2
    qemu_arguments: tuple[str, ...] = ()
    kernel_arguments: tuple[str, ...] = ()
    memory_megabytes: int = 512
    """More is added if the guest starts with large files."""
    boot_time_limit: float = 180
    time_limit: float | None = None
    """The seconds that a command may take, where its caller sets no other limit."""
    shares: tuple[Share, ...] = ()
    modules: tuple[str, ...] = ()
    """Modules of the target's kernel to load at boot, with those that they need."""
    use_snapshot: bool = True
    """Resume the state that an earlier, identical boot reached. Its KASLR offset comes with it."""
    parallel: bool = False
    """Emulate each processor in a thread of its own. QEMU can then miss a change to code that
    another processor is running, so a probe placed there may stay silent or hang the guest."""
