"""Compiles BPF C."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Callable
from pathlib import Path

from stapy.build import tools
from stapy.build.cache import digest, stamp
from stapy.build.errors import internal_error
from stapy.diagnostics import StapyError

# The verifier and CO-RE need the BTF that comes with -g.
_FLAGS = ("--target=bpfel", "-O2", "-g", "-ffreestanding", "-nostdlibinc", "-fno-stack-protector")
_TABLE_OFFSET_AT = 40
_FILE_HEADER = struct.Struct(f"<{_TABLE_OFFSET_AT}xQ12xHH")
_SECTION_HEADER = struct.Struct("<II16sQQ24s")
_SHT_NOBITS = 8

Explainer = Callable[[str], StapyError | None]
"""From what clang said, the error to raise if the script is at fault."""


class Clang:
    """The newest installed clang, with the flags that compile for BPF."""

    def __init__(self, runtime: Path, flags: tuple[str, ...]) -> None:
        self.path = newest_clang()
        self.flags = [*_FLAGS, *tools.LANGUAGE_FLAGS, *flags]
        self._runtime = runtime.absolute()
        self.key = digest(stamp(self.path), self.flags, tools.warning_flags())

    def compile(self, source: str, output: str, directory: Path, explain: Explainer) -> None:
        """Compiles `source` in `directory` to an object that has BTF and no DWARF."""
        # Without these the object would name the cache's directories, and differ each time.
        paths = ["-fdebug-compilation-dir=.", f"-ffile-prefix-map={self._runtime}=runtime"]
        flags = [*self.flags, *tools.warning_flags(), *paths, f"-I{self._runtime}"]
        try:
            tools.run([self.path, *flags, "-c", source, "-o", output], directory)
        except tools.ToolFailure as failure:
            if re.search("No available targets|unknown target triple", failure.output):
                raise _missing(f"{self.path} was built without support for BPF") from None
            raise explain(failure.output) or internal_error(failure, source) from None
        (directory / output).write_bytes(_without_dwarf((directory / output).read_bytes()))


def _without_dwarf(image: bytes) -> bytes:
    """It can be most of an object. Its sections are left empty, so that no number changes."""
    table_at, count, names_number = _FILE_HEADER.unpack_from(image)
    table = image[table_at:][: count * _SECTION_HEADER.size]
    sections = list(_SECTION_HEADER.iter_unpack(table))
    names = image[sections[names_number][3] :]
    kept, headers = bytearray(image[: _FILE_HEADER.size]), bytearray()
    for name, kind, middle, offset, size, rest in sections:
        size *= not names.startswith((b".debug_", b".rel.debug_"), name)
        headers += _SECTION_HEADER.pack(name, kind, middle, len(kept) if kind else 0, size, rest)
        kept += image[offset : offset + size] if kind != _SHT_NOBITS else b""
        kept += bytes(-len(kept) % 8)
    struct.pack_into("<Q", kept, _TABLE_OFFSET_AT, len(kept))
    return bytes(kept + headers)


def newest_clang() -> Path:
    """Returns the newest `clang` or `clang-N` on PATH, or raises `missing-clang`.

    Between equals, the first is taken.
    """
    found = [
        path.absolute()
        for directory in os.get_exec_path()
        for path in sorted(Path(directory).glob("clang*"))
        if re.fullmatch(r"clang(-\d+)?", path.name) and os.access(path, os.X_OK)
    ]
    if not found:
        raise _missing("BPF is compiled by clang, which was not found")
    return found[0] if len(found) == 1 else max(found, key=_version_of)


def _version_of(clang: Path) -> int:
    """Starting clang is slow, so its name or the place that it links to is tried first."""
    for path in (clang, clang.resolve()):
        if named := re.search(r"/clang-(\d+)$|/llvm-?(\d+)/bin/clang$", str(path)):
            return int(named[1] or named[2])
    try:
        said = re.match(r"\d+", tools.run([clang, "-dumpversion"], clang.parent).stdout)
    except (tools.ToolFailure, StapyError):
        return 0
    return int(said[0]) if said else 0


def _missing(message: str) -> StapyError:
    hint = "install it (on Debian: apt install clang-19), or use --runtime=kernel"
    return StapyError("missing-clang", message, hint=hint)
