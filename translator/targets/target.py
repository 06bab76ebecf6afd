"""A target: the kernel, the userland and the toolchain that a script is built for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from stapy.arch.architecture import Architecture
from stapy.arch.qemu_board import Board


class Kernel(Protocol):
    """One build of the kernel.

    Every member is found on first use, which may download it, and raises a `StapyError` with the
    next step if it cannot be had. So a script pays only for what it needs.
    """

    @property
    def release(self) -> str:
        """The kernel's release, as `uname -r` prints it."""

    @property
    def config(self) -> Mapping[str, str]:
        """The options that are set, by their full names, with strings unquoted."""

    @property
    def tree(self) -> Path:
        """A built tree, or its headers, in which `make M=...` works."""

    @property
    def make_arguments(self) -> tuple[str, ...]:
        """What that `make` needs besides ARCH, CROSS_COMPILE and CC."""

    @property
    def build_id(self) -> bytes | None:
        """The GNU build-id, or None if there is no vmlinux or boot image to take it from."""

    @property
    def boot_image(self) -> Path | None:
        """The kernel as it is booted, if that is here."""

    @property
    def vmlinux(self) -> Path:
        """The kernel's ELF file, with DWARF."""

    @property
    def needs_download_for_vmlinux(self) -> bool: ...

    @property
    def btf(self) -> Path | None:
        """A file of raw BTF, or an ELF file with a .BTF section."""

    @property
    def module_names(self) -> Sequence[str]:
        """Its loadable modules, in order, spelled with _ for -."""

    def module_file(self, name: str) -> Path:
        """The file that is loaded for one of `module_names`. It may be stripped or compressed."""

    def module_debug_paths(self, names: Sequence[str]) -> Mapping[str, Sequence[Path]]:
        """For each of some modules, the files that may hold its DWARF."""


class Machine(Protocol):
    """How QEMU boots a target. As with `Kernel`, the first use of a file may download it."""

    @property
    def board(self) -> Board: ...

    @property
    def boot_image(self) -> Path: ...

    @property
    def busybox(self) -> Path:
        """A static BusyBox for the target's userland."""

    def modules(self, names: Iterable[str]) -> dict[str, bytes]:
        """The named modules and those they need, in loading order, less any that are built in."""


class DebugSources(NamedTuple):
    """What the user has said about where types come from."""

    ignored: frozenset[str] = frozenset()
    """What --without rules out: the kernel's `dwarf`, `btf` or `uprobe-counter`."""
    prototypes: tuple[Path, ...] = ()
    make_arguments: tuple[str, ...] = ()
    """-B, for compiling the kernel's headers."""
    is_portable: bool = False
    """The members of the kernel's types are to be found when the script is loaded."""


class Target(NamedTuple):
    """The machine that a script is built for: its kernel, its userland and their toolchains."""

    name: str
    architecture: Architecture
    user_architecture: Architecture
    """The architecture of its programs and the runner: ARM under some arm64 kernels."""
    kernel: Kernel
    cross_compile: str
    """The prefix of the tools that build for the kernel; empty for the host's own."""
    user_cross_compile: str
    sysroot: Path | None = None
    machine: Machine | None = None
    is_this_machine: bool = False
    debug_sources: DebugSources = DebugSources()
    user_flags: tuple[str, ...] = ()
    """What the compiler of its programs must be told: an SDK's processor and sysroot."""
    signing_key: str | None = None
    """The key that signs its modules: a file, or a PKCS#11 URI."""
    signing_certificate: str | None = None
