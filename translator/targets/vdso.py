"""The library that the kernel maps into every process. It exists as no file of its own."""

from __future__ import annotations

import mmap
import os
import re
from contextlib import suppress
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.drafts import replace_file
from stapy.elf.header import read_header
from stapy.paths import cache_directory
from stapy.targets.images import decompress_kernel, embedded_programs
from stapy.targets.target import Target


def find_vdso(target: Target) -> Path | None:
    """A copy, taken from the kernel's image the first time. None if none can be had."""
    architecture = target.user_architecture
    with suppress(OSError, StapyError):
        if not (build_id := target.kernel.build_id):
            return None
        path = cache_directory() / "vdso" / f"{build_id.hex()}-{architecture.name}.so"
        if not path.exists():
            kind = (architecture.word_size, architecture.elf_machine)
            copies = (each for each in _candidates(target) if _kind_of(each) == kind)
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, next(copies, b""))
        return path if path.stat().st_size else None
    return None


def _kind_of(library: bytes) -> tuple[int, int]:
    header = read_header(library)
    return header.word_size, header.machine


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
