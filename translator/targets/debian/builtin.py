"""The built-in targets: Debian's kernels, each with a machine that QEMU emulates."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.arch.arm import ARM, CORTEX_A15
from stapy.arch.arm64 import ARM64, CORTEX_A72, NEOVERSE_N1
from stapy.arch.qemu_board import Board
from stapy.arch.x86_64 import PC, X86_64
from stapy.diagnostics import StapyError, did_you_mean
from stapy.targets.names import added_names

BACKPORTS = "trixie-backports"
"""This suite has only kernels and the like, so other packages come from trixie."""
_SERIES = {"bullseye": "5.10", "bookworm": "6.1", "trixie": "6.12", BACKPORTS: "7"}


class BuiltinTarget(NamedTuple):
    """A Debian suite and kernel flavour, with the QEMU board that boots it."""

    name: str
    summary: str
    suite: str
    flavour: str
    """What follows `linux-image-` in the name of the metapackage."""
    architecture: Architecture
    user_architecture: Architecture
    board: Board
    kbuild_suite: str = ""
    """Where kbuild's programs come from, if not from `suite`."""
    version: str = ""
    """The version of the kernel's packages, if the target is locked to one."""

    @property
    def full_name(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name

    @property
    def user_suite(self) -> str:
        return self.suite.removesuffix("-backports")

    @property
    def kbuild_needs_own_libc(self) -> bool:
        """Debian 13's programs need a newer C library than a host with Debian 12 has."""
        return self.user_suite == "trixie" and not self.kbuild_suite

    @property
    def series(self) -> str:
        return _SERIES[self.suite]

    def follows(self, release: str) -> bool:
        """Whether a kernel release, such as 6.1.0-18-amd64, is in this target's series."""
        return f"{release}.".startswith(f"{self.series}.")


BUILTIN_TARGETS = (
    BuiltinTarget("debian12-amd64", "Linux 6.1: servers", "bookworm", "amd64", X86_64, X86_64, PC),
    BuiltinTarget(
        "debian12-arm64",
        "Linux 6.1: current boards",
        "bookworm",
        "arm64",
        ARM64,
        ARM64,
        CORTEX_A72,
    ),
    BuiltinTarget(
        "debian11-armhf",
        "Linux 5.10 without BTF: i.MX6-class boards",
        "bullseye",
        "armmp",
        ARM,
        ARM,
        CORTEX_A15,
    ),
    BuiltinTarget(
        "debian13-arm64-16k",
        "Linux 6.12 with 16K pages: Apple silicon, Raspberry Pi 5",
        "trixie",
        "arm64-16k",
        ARM64,
        ARM64,
        NEOVERSE_N1,
        kbuild_suite="bookworm-security",
    ),
    BuiltinTarget(
        "debian11-arm64-armhf",
        "Linux 5.10 under 32-bit programs: Chromebooks, Raspberry Pi OS",
        "bullseye",
        "arm64",
        ARM64,
        ARM,
        CORTEX_A72,
    ),
    BuiltinTarget(
        "debian11-amd64", "Linux 5.10: older servers", "bullseye", "amd64", X86_64, X86_64, PC
    ),
    BuiltinTarget(
        "debian13-backports-arm64",
        "Linux 7: the newest kernel that Debian 13 offers",
        BACKPORTS,
        "arm64",
        ARM64,
        ARM64,
        CORTEX_A72,
    ),
    BuiltinTarget(
        "debian13-amd64", "Linux 6.12: current servers", "trixie", "amd64", X86_64, X86_64, PC
    ),
    BuiltinTarget(
        "debian13-backports-amd64",
        "Linux 7 with indirect branch tracking: new servers",
        BACKPORTS,
        "amd64",
        X86_64,
        X86_64,
        PC,
    ),
    BuiltinTarget(
        "debian13-armhf",
        "Linux 6.12 with the ARM unwinder: current 32-bit boards",
        "trixie",
        "armmp",
        ARM,
        ARM,
        CORTEX_A15,
    ),
)


def kbuild_suite_of(series: str) -> str | None:
    """Where the kbuild programs for a series of kernels, such as 6.1, come from."""
    suites = (each.kbuild_suite or each.suite for each in BUILTIN_TARGETS if each.follows(series))
    return next(suites, None)


def usual_board(architecture: Architecture, config: Mapping[str, str]) -> Board:
    """Returns the QEMU board for a kernel's options, with PCI if it lacks virtio-mmio."""
    board = architecture.board(config.get)
    has_only_pci = "CONFIG_VIRTIO_PCI" in config and "CONFIG_VIRTIO_MMIO" not in config
    return board._replace(virtio_bus="pci") if has_only_pci else board


def builtin_target_named(name: str) -> BuiltinTarget:
    """Returns the target for NAME or NAME@VERSION. Raises for an unknown name or a bad version."""
    name, is_locked, version = name.partition("@")
    for target in BUILTIN_TARGETS:
        if target.name != name:
            continue
        if is_locked and not re.fullmatch(r"[0-9][A-Za-z0-9.+~-]{0,80}", version):
            raise StapyError(
                "bad-target-version",
                f"'{version}' is not the version of a Debian package",
                hint=f"`stapy target show {name}` gives its package version, such as 6.1.176-1",
            )
        return target._replace(version=version)
    raise StapyError(
        "unknown-target",
        f"there is no target named '{name}'",
        hint=did_you_mean(name, [*(target.name for target in BUILTIN_TARGETS), *added_names()])
        or "`stapy target list` shows the targets",
    )
