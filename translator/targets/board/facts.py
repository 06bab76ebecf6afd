"""What a running board says about itself."""

from __future__ import annotations

import atexit
import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stapy.arch import byte_order
from stapy.arch.architecture import Architecture
from stapy.arch.architectures import ARCHITECTURES
from stapy.arch.arm64 import ARM64
from stapy.diagnostics import StapyError
from stapy.elf.file import build_id_in_notes
from stapy.support import store
from stapy.support.compression import decompress
from stapy.support.damage import DamageError
from stapy.support.temporary import Scratch
from stapy.targets.board.ssh import Destination, Shell
from stapy.targets.kernel.tree import parse_config

SWITCH_FILES = (
    "/proc/cmdline",
    "/proc/sys/kernel/modules_disabled",
    "/sys/module/module/parameters/sig_enforce",
    "/sys/kernel/security/lockdown",
)

_BTF = "/sys/kernel/btf/vmlinux"
_BTF_MAGIC = b"\x9f\xeb"
_AT_PAGESZ = 6
_MAX_CONFIG = 16 << 20


class BoardFacts(NamedTuple):
    """The architecture, kernel identity and security settings that were read from a board."""

    destination: Destination
    architecture: Architecture
    user_architecture: Architecture
    """The architecture that its shell was built for."""
    release: str
    version: str
    """As `uname -v` prints it."""
    build_id: bytes | None
    page_size: int
    switches: Mapping[str, str]
    """The text of each of the `SWITCH_FILES` that it has. These may change from boot to boot."""
    config_text: str | None = None
    """None if the board keeps no copy of its kernel's configuration."""
    btf: Path | None = None
    """A copy of the kernel's raw BTF, in the cache if that can be written."""

    @property
    def config(self) -> Mapping[str, str]:
        """The options that are set, as in `Kernel.config`; empty if they are not known."""
        return parse_config(self.config_text or "")


def read_board(destination: Destination | str) -> BoardFacts:
    """Connects through ssh, and reads all of a board's facts, with its configuration and BTF."""
    with Shell(destination) as shell:
        return with_kernel_files(identify(shell), shell)


def identify(shell: Shell) -> BoardFacts:
    """Reads a board's facts, except for the configuration and the BTF, which are large."""
    names = os.fsdecode(shell.run("uname -s; uname -m; uname -r; uname -v").output).splitlines()
    header = shell.run("dd if=/proc/$$/exe bs=20 count=1 2>/dev/null").output
    if len(names) != 4 or names[0] != "Linux" or not header.startswith(b"\x7fELF"):
        raise StapyError(
            "unusable-board",
            f"{shell.destination} does not answer as Linux does",
            hint="it needs uname, cat and dd, and /proc and /sys mounted",
        )
    architecture, user_architecture = _architectures(shell.destination, names[1], header)
    switches = {path: shell.read(path) for path in SWITCH_FILES}
    return BoardFacts(
        shell.destination,
        architecture,
        user_architecture,
        names[2],
        names[3],
        build_id_in_notes(shell.read("/sys/kernel/notes") or b""),
        _page_size(shell, user_architecture),
        {path: os.fsdecode(text).strip() for path, text in switches.items() if text is not None},
    )


def with_kernel_files(facts: BoardFacts, shell: Shell) -> BoardFacts:
    """Returns `facts` with the kernel's configuration and BTF, if the board has them."""
    return facts._replace(config_text=_config_text(shell, facts.release), btf=_btf(shell, facts))


def _architectures(
    destination: Destination, machine: str, shell_header: bytes
) -> tuple[Architecture, Architecture]:
    by_name = {name: each for each in ARCHITECTURES for name in (each.name, *each.other_names)}
    by_name["armv8l"] = ARM64  # What an arm64 kernel calls itself under `linux32`.
    by_header = {
        struct.pack("<BBH", each.word_size // 4, 1, each.elf_machine): each
        for each in ARCHITECTURES
    }
    kernel, user = by_name.get(machine), by_header.get(shell_header[4:6] + shell_header[18:20])
    if shell_header[5:6] == b"\2":
        raise byte_order.big_endian(f"{destination} ({machine})")
    if not kernel:
        raise StapyError(
            "unknown-architecture",
            f"{destination} is {machine!r}, which stapy cannot build for",
            hint="stapy builds for little-endian x86_64, arm64 and ARMv7",
        )
    # Whatever else the shell is built for, a static program of the kernel's own kind runs.
    return kernel, user or kernel


def _page_size(shell: Shell, architecture: Architecture) -> int:
    vector = shell.run("cat /proc/$$/auxv").output
    entry = struct.Struct("<QQ" if architecture.word_size == 8 else "<II")
    entries = dict(entry.iter_unpack(vector[: len(vector) // entry.size * entry.size]))
    return int(entries.get(_AT_PAGESZ, 4096))


def _config_text(shell: Shell, release: str) -> str | None:
    if packed := shell.read("/proc/config.gz"):
        with suppress(DamageError):
            return os.fsdecode(decompress("gzip", packed, _MAX_CONFIG))
    places = (f"/boot/config-{release}", f"/lib/modules/{release}/config")
    return next((os.fsdecode(text) for text in map(shell.read, places) if text), None)


def _btf(shell: Shell, facts: BoardFacts) -> Path | None:
    if shell.run(f"[ -r {_BTF} ]").status:
        return None
    # Apart from the BTF of boot images: what a board claims must not reach other targets' builds.
    if facts.build_id and (known := store.BTF.find(f"boards/{facts.build_id.hex()}.btf")):
        return known
    btf = shell.read(_BTF)
    if not btf or not btf.startswith(_BTF_MAGIC):
        return None
    import hashlib

    name = f"{(facts.build_id or hashlib.sha256(btf).digest()).hex()}.btf"
    try:
        return store.BTF.put(f"boards/{name}", btf)
    except OSError:
        scratch = Scratch()
        atexit.register(scratch.remove)
        (scratch.path / name).write_bytes(btf)
        return scratch.path / name
