"""Where builds and distributions put a kernel's headers, images and modules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from stapy.arch.architecture import Architecture

# Each is under a root file system, with {} for the release.
MODULES = ("lib/modules/{}", "usr/lib/modules/{}")
BOOT_IMAGES = (
    "boot/vmlinuz-{}",
    "lib/modules/{}/vmlinuz",
    "usr/lib/modules/{}/vmlinuz",
    "boot/Image-{}",
    "boot/zImage-{}",
    "boot/bzImage-{}",
)
VMLINUXES = (
    "usr/lib/debug/boot/vmlinux-{}",
    "usr/lib/debug/lib/modules/{}/vmlinux",
    "usr/lib/debug/usr/lib/modules/{}/vmlinux",
    "usr/lib/debug/boot/vmlinux-{}.debug",
    "usr/lib/debug/vmlinux-{}",
    "boot/vmlinux-{}",
    "boot/.debug/vmlinux-{}",
    "lib/modules/{}/vmlinux",
)
# ARMv7 has an Image too, which is not made to be booted as it is.
IMAGE_NAMES = ("zImage", "Image", "bzImage", "Image.gz")

_MODULE_FILE = re.compile(r".+\.ko(\.(gz|xz|zst|debug))?")


def under(roots: Iterable[Path], patterns: Sequence[str], release: str) -> list[Path]:
    """Returns each pattern under each root, with the release filled in. They need not exist."""
    return [root / pattern.format(release) for root in roots for pattern in patterns]


def built_images(tree: Path, architecture: Architecture) -> list[Path]:
    """Returns the paths at which a build in `tree` may have left a boot image."""
    return [tree / "arch" / architecture.kbuild_name / "boot" / name for name in IMAGE_NAMES]


def installed_tree(release: str, roots: Iterable[Path]) -> Path | None:
    """The first lib/modules/RELEASE/build under these roots."""
    for root in roots:
        for modules in under([root], MODULES, release):
            tree = modules / "build"
            if os.path.islink(tree) and (destination := tree.readlink()).is_absolute():
                # A board's link means a place on the board, or else where it was built.
                rebased = root / destination.relative_to("/")
                tree = rebased if os.path.isdir(rebased) else destination
            if os.path.isdir(tree):
                return tree.resolve()
    return None


def installation_root(tree: Path) -> Path | None:
    """ROOT, for headers that are installed or unpacked as ROOT/usr/src/NAME."""
    return tree.parents[2] if tree.parts[-3:-1] == ("usr", "src") else None


def modules_under(directories: Iterable[Path]) -> dict[str, list[Path]]:
    """Returns the module files under some directories, by module name.

    As for depmod, one in updates/ comes before the kernel's own.
    """
    found: dict[str, list[Path]] = {}
    for directory in dict.fromkeys(map(os.path.realpath, directories)):
        for parent, subdirectories, names in os.walk(directory):
            subdirectories.sort(key=lambda name: (name != "updates", name))
            for name in filter(_MODULE_FILE.fullmatch, names):
                found.setdefault(module_name(name), []).append(Path(parent, name))
    return found


def module_name(path: str) -> str:
    """Returns the kernel's name for the module at `path`: no suffixes, and _ for -."""
    return os.path.basename(path).partition(".")[0].replace("-", "_")
