"""Recognising what is big-endian, for which stapy does not build."""

import os
import re
from contextlib import suppress

from stapy.diagnostics import StapyError

_PROCESSOR = r"(aarch64|arm64)_?(be|eb)|armeb\w*|armv\d\w*b|s390x?|(ppc|powerpc)(64)?"


def big_endian(subject: str) -> StapyError:
    """Returns the error that refuses `subject` for being big-endian."""
    return StapyError(
        "unknown-architecture",
        f"{subject} is big-endian, which stapy does not support",
        hint="stapy builds for little-endian x86_64, arm64 and ARMv7",
    )


def check_processor(name: str, subject: str) -> None:
    """Raises an error if `name` is that of a big-endian processor.

    `name` is what `uname -m` prints, or the first word of a toolchain's prefix.
    """
    if re.fullmatch(_PROCESSOR, name):
        raise big_endian(subject)


def check_toolchain(prefix: str) -> None:
    """Raises an error if a toolchain's prefix names a big-endian processor."""
    check_processor(os.path.basename(prefix).partition("-")[0], f"the toolchain {prefix}")


def check_config(text: str, subject: str) -> None:
    """Raises an error if the text of a .config describes a big-endian kernel."""
    if "\nCONFIG_CPU_BIG_ENDIAN=y" in f"\n{text}":
        raise big_endian(subject)


def check_file(path: str) -> None:
    """Raises an error if a vmlinux, raw BTF or boot image is big-endian.

    Other faults are for whoever reads the file to report.
    """
    if not os.path.isfile(path):
        return
    with suppress(OSError), open(path, "rb") as file:
        header = file.read(64)
        is_elf, is_btf = header[:4] == b"\x7fELF", header[:2] == b"\xeb\x9f"
        is_image, is_zimage = header[56:60] == b"ARMd", header[36:40] == b"\x18\x28\x6f\x01"
        if (
            is_btf
            or (is_elf and header[5:6] == b"\2")
            or (is_image and header[24] & 1)
            or (is_zimage and header[48:52] == b"\4\3\2\1")
        ):
            raise big_endian(path)
