"""The library that the kernel maps into every process. It exists as no file of its own."""

from __future__ import annotations

import mmap
import os
import re
from contextlib import suppress
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.elf.header import read_header
from stapy.support import store
from stapy.targets.kernel.boot_images import decompress_kernel, embedded_programs
from stapy.targets.target import Target


def find_vdso(target: Target) -> Path | None:
    """Returns a cached copy of the vDSO of the target's programs, or None if none is found."""
    with suppress(OSError, StapyError):
        if not (build_id := target.kernel.build_id):
            return None
        name = f"{build_id.hex()}-{target.user_architecture.name}.so"
        path = store.VDSO.file(name, lambda: _library_of(target))
        return path if path.stat().st_size else None
    return None


def _library_of(target: Target) -> bytes:
    """The one for the target's programs, or nothing."""
    wanted = target.user_architecture
    for library in _candidates(target):
        header = read_header(library)
        if (header.word_size, header.machine) == (wanted.word_size, wanted.elf_machine):
            return library
    return b""


def _candidates(target: Target) -> list[bytes]:
    if target.is_this_machine and target.kernel.release == os.uname().release:
        return _own()
    if target.machine:
        return _inside(decompress_kernel(target.machine.boot_image.read_bytes()))
    with target.kernel.vmlinux.open("rb") as file:
        return _inside(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _inside(kernel: bytes | mmap.mmap) -> list[bytes]:
    programs = (kernel[extent.start : extent.stop] for extent in embedded_programs(kernel))
    return [each for each in programs if b"linux-vdso.so.1\0" in each]


def _own() -> list[bytes]:
    found = re.search(rb"(?m)^(\w+)-(\w+) .*\[vdso\]$", Path("/proc/self/maps").read_bytes())
    if not found:
        return []
    start, end = (int(each, 16) for each in found.groups())
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        return [os.pread(memory.fileno(), end - start, start)]
