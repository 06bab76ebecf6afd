"""The events of the kernel's image and their systems, from a file that is already here."""

from __future__ import annotations

import json
from pathlib import Path

from stapy.build.cache import Cache, digest, explained_file_errors
from stapy.debuginfo.trace_events import systems_in_kernel
from stapy.probes.binaries import has_dwarf_at_hand, open_kernel
from stapy.probes.family import Surroundings
from stapy.support.code_version import code_version
from stapy.targets.kernel import boot_images

_LARGEST_IMAGE = 1 << 29


def systems_in_image(surroundings: Surroundings) -> dict[str, str]:
    """By the events' names. Empty if there is neither a boot image nor a vmlinux."""
    target = surroundings.target
    boot_image = target.kernel.boot_image
    if not boot_image and not has_dwarf_at_hand(surroundings):
        return {}
    path = boot_image or open_kernel(surroundings).file.path

    def fill(directory: Path) -> None:
        image = _unpacked(path) if boot_image else _loaded(surroundings)
        systems = systems_in_kernel(image, target.architecture.word_size)
        (directory / "systems.json").write_text(json.dumps(systems))

    with explained_file_errors():
        status = path.stat()
        key = digest(str(path), status.st_size, status.st_ctime_ns, code_version())
        entry = Cache(surroundings.reporter).entry(f"systems-{key}", fill)
        return dict(json.loads((entry / "systems.json").read_bytes()))


def _unpacked(boot_image: Path) -> bytes:
    """Empty if only root may read it."""
    try:
        return boot_images.decompress_kernel(boot_image.read_bytes())
    except PermissionError:
        return b""


def _loaded(surroundings: Surroundings) -> bytes:
    """The kernel's code and data, each at its distance from the start."""
    file, image = open_kernel(surroundings).file, bytearray()
    with file.decoding():
        sections = [each for each in file.sections if each.is_loaded and each.address]
        start = next((each.address for each in sections if each.name.endswith(".text")), 0)
        for each in sorted(sections, key=lambda each: each.address):
            if len(image) <= each.address - start < _LARGEST_IMAGE and each.name != ".bss":
                image += bytes(each.address - start - len(image))
                image += file.contents(each.name)
    return bytes(image)
