"""A built-in target's directory, and its manifest.

It is laid out like the root of a Debian machine that has the kernel's packages installed, and
holds no absolute path, so that it can be moved or shared.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

MANIFEST = "stapy-target.json"
BUSYBOX = "bin/busybox"
MODULES = "modules.zip"
PACKAGES = "packages"
LAYOUT = 1
"""Raised when what is kept of a target changes, so that older directories are fetched anew."""


class TargetManifest(NamedTuple):
    """Which kernel a fetched target holds. Its paths are relative to the target's directory."""

    layout: int
    release: str
    version: str
    """The version of the kernel's Debian packages."""
    build_id: str
    debug_package: dict[str, Any]
    """The signed index's entry for it, so that it can be verified whenever it is wanted."""

    @property
    def tree(self) -> str:
        return f"usr/src/linux-headers-{self.release}"

    @property
    def boot_image(self) -> str:
        return f"boot/vmlinuz-{self.release}"

    @property
    def vmlinux(self) -> str:
        return f"usr/lib/debug/boot/vmlinux-{self.release}"

    def debug_module(self, name: str) -> str:
        return f"usr/lib/debug/lib/modules/{self.release}/{name}.ko"


def read_manifest(root: Path) -> TargetManifest | None:
    """Returns the manifest in `root`, or None if it is missing, damaged or of another layout."""
    import json

    try:
        manifest = TargetManifest(**json.loads((root / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return manifest if manifest.layout == LAYOUT else None
