"""The events of the kernel's image and their systems, from a file that is already here."""

from __future__ import annotations

import json
from pathlib import Path

from stapy.build.cache import Cache, digest, explained_file_errors
from stapy.debuginfo.trace_events import systems_in_kernel
from stapy.probes.binaries import has_dwarf_at_hand, open_kernel
from stapy.probes.family import ResolveContext
from stapy.support.code_version import code_version
from stapy.targets.kernel import boot_images

_LARGEST_IMAGE = 1 << 29


def systems_in_image(context: ResolveContext) -> dict[str, str]:
    """The system of each event, by the event's name. Empty without a boot image or a vmlinux."""
    target = context.target
    boot_image = target.kernel.boot_image
    if not boot_image and not has_dwarf_at_hand(context):
        return {}
    path = boot_image or open_kernel(context).file.path

    def fill(directory: Path) -> None:
        image = _unpacked(path) if boot_image else _loaded(context)
        systems = systems_in_kernel(image, target.architecture.word_size)
        (directory / "systems.json").write_text(json.dumps(systems))

    with explained_file_errors():
        status = path.stat()
        key = digest(str(path), status.st_size, status.st_ctime_ns, code_version())
        entry = Cache(context.reporter).entry(f"systems-{key}", fill)
        return dict(json.loads((entry / "systems.json").read_bytes()))


def _unpacked(boot_image: Path) -> bytes:
    """Empty if only root may read it."""
    try:
        return boot_images.decompress_kernel(boot_image.read_bytes())
    except PermissionError:
        return b""


def _loaded(context: ResolveContext) -> bytes:
    """The kernel's code and data, each at its distance from the start."""
    file, image = open_kernel(context).file, bytearray()
    with file.decoding():
        sections = [each for each in file.sections if each.is_loaded and each.address]
        start = next((each.address for each in sections if each.name.endswith(".text")), 0)
        for each in sorted(sections, key=lambda each: each.address):
            if len(image) <= each.address - start < _LARGEST_IMAGE and each.name != ".bss":
                image += bytes(each.address - start - len(image))
                image += file.contents(each.name)
    return bytes(image)
