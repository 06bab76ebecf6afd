"""Finds a kernel's BTF, which is part of its memory image."""

from __future__ import annotations

import re
import struct
from pathlib import Path

from stapy.support import store
from stapy.targets.kernel import boot_images

# The magic number, version 1, a header of 24 bytes, and the types straight after it.
_HEADER = re.compile(b"\x9f\xeb\x01\0\x18\0\0\0\0\0\0\0")


def btf_of_boot_image(image: Path, build_id: bytes | None) -> Path | None:
    """A cached copy of the BTF in a boot image, unless that is from another build."""
    try:
        status = image.stat()
        identity = build_id.hex() if build_id else f"{status.st_ino}-{status.st_ctime_ns}"
        if path := store.BTF.find(name := f"{identity}.btf"):
            return path
        kernel = boot_images.decompress_kernel(image.read_bytes())
    except OSError:
        return None
    if build_id and boot_images.build_id_in_kernel(kernel) != build_id:
        return None
    if not (btf := _largest_btf(kernel)):
        return None
    return store.BTF.put(name, btf)


def _largest_btf(kernel: bytes) -> bytes:
    """BPF programs that are built into the kernel bring small ones of their own."""
    found = b""
    for header in _HEADER.finditer(kernel, 0, len(kernel) - 12):
        types_size, strings_at, strings_size = struct.unpack_from("<III", kernel, header.end())
        size = 24 + strings_at + strings_size
        if types_size == strings_at and len(found) < size <= len(kernel) - header.start():
            found = kernel[header.start() : header.start() + size]
    return found
