"""Compiles headers for a target, so that its own compiler lays their types out, in DWARF."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from stapy.build import tools
from stapy.build.cache import Cache, digest, explained_file_errors, stamp
from stapy.build.errors import excerpt
from stapy.build.kbuild import Kbuild
from stapy.build.kbuild_commands import KbuildCommands
from stapy.diagnostics import Reporter, StapyError
from stapy.errors import BadHeaderError
from stapy.support.inputs import note_inputs
from stapy.targets.target import Target

OBJECT, PREPROCESSED = "types.o", "types.i"

_DEBUG_FLAGS = ("-g2", "-gdwarf-4", "-gno-split-dwarf", "-fno-eliminate-unused-debug-types", "-w")
# Many of the kernel's headers take these for granted.
_KERNEL_PRELUDE = ("linux/types.h", "linux/kernel.h", "linux/sched.h")
_SOMETHING_TO_DESCRIBE = "int stapy_types = 1;\n"


def compile_user_headers(target: Target, headers: Sequence[str], reporter: Reporter) -> Path:
    """Compiles user-space headers, and returns a cache directory with OBJECT and PREPROCESSED."""
    prefix = target.user_cross_compile
    command = [str(tools.find_compiler(f"{prefix}gcc", prefix)), "-xc"]
    if target.sysroot and (target.sysroot / "usr/include").is_dir():
        command.append(f"--sysroot={target.sysroot}")
    else:
        command += [flag for flag in target.user_flags if flag.startswith("--sysroot")]
    abi = [flag for flag in target.user_flags if not flag.startswith("--sysroot")]
    note_inputs(*filter(os.path.isfile, headers))
    includes = [word for header in headers for word in ("-include", _local(header))]

    def preprocess() -> bytes:
        # Any of the files that they include may have changed, and only this can tell.
        run = [*command, *abi, "-D_GNU_SOURCE", "-E", "-P", *includes, os.devnull]
        return os.fsencode(tools.run(run, Path("/")).stdout)

    def fill(directory: Path) -> None:
        (directory / PREPROCESSED).write_bytes(text + _SOMETHING_TO_DESCRIBE.encode())
        tools.run([command[0], *abi, *_DEBUG_FLAGS, "-c", PREPROCESSED, "-o", OBJECT], directory)

    with explained_file_errors():
        try:
            text = preprocess()
            return Cache(reporter).entry(
                f"types-{digest(stamp(Path(command[0])), abi, text)}", fill
            )
        except tools.ToolFailure as failure:
            raise _refused(headers, failure) from None


class KernelHeaders:
    """Searches a kernel's headers for types, and compiles them with kbuild's flags."""

    def __init__(self, target: Target, reporter: Reporter) -> None:
        self._kbuild = Kbuild(target, target.debug_sources.make_arguments)
        self._cache = Cache(reporter)
        self._reporter = reporter

    def compile(self, headers: Sequence[str]) -> Path:
        """An object file with the types of `headers`."""
        names = [*_KERNEL_PRELUDE, *map(_local, headers)]
        text = "".join(f"#include <{name}>\n" for name in names) + _SOMETHING_TO_DESCRIBE
        flags = list(_DEBUG_FLAGS)
        if {"CONFIG_DEBUG_INFO_REDUCED", "CONFIG_CC_IS_GCC"} <= self._kbuild.kernel.config.keys():
            flags.append("-femit-struct-debug-detailed=any")

        def fill(directory: Path) -> None:
            self._reporter.progress(f"compiling {', '.join(headers[:3])} for its types")
            # The kernel's own headers change only with its build.
            commands, has_users = self._commands, any(map(os.path.isabs, names))
            compile = commands.compile_users_c if has_users else commands.compile
            (directory / "types.c").write_bytes(os.fsencode(text))
            try:
                compile(directory / "types.c", directory / OBJECT, flags, "stapy")
            except tools.ToolFailure as failure:
                raise _refused(headers, failure) from None

        return self._entry(digest(text, flags), fill) / OBJECT

    def defining(self, keyword: str, name: str) -> list[str]:
        """The headers that seem to define a struct, a union or an enum."""
        keywords = keyword or "struct|union|enum"
        pattern = re.compile(os.fsencode(rf"(?m)^(?:{keywords})\s+{re.escape(name)}\s*\{{"))

        def fill(directory: Path) -> None:
            found = []
            for root in self._commands.include_path:
                for path in sorted(root.rglob("*.h")):
                    header = str(path.relative_to(root))
                    if header.startswith(("config/", "generated/", "uapi/", "asm-generic/")):
                        continue
                    if needle in (text := path.read_bytes()) and pattern.search(text):
                        found.append(header)
            (directory / "headers.txt").write_text("\n".join(dict.fromkeys(found)))

        needle = os.fsencode(name)
        return (self._entry(digest(keyword, name), fill) / "headers.txt").read_text().split()

    def _entry(self, key: str, fill: Callable[[Path], None]) -> Path:
        with explained_file_errors():
            return self._cache.entry(f"types-{digest(self._kbuild.key, key)}", fill)

    @cached_property
    def _commands(self) -> KbuildCommands:
        return KbuildCommands.of(self._kbuild, self._cache, self._reporter)


def _local(header: str) -> str:
    """A header in the working directory comes before one on the compiler's path."""
    return os.path.abspath(header) if os.path.isfile(header) else header


def _refused(headers: Sequence[str], failure: tools.ToolFailure) -> StapyError:
    return BadHeaderError(
        "bad-header",
        f"cannot compile {', '.join(headers)} for the target:\n{excerpt(failure.output)}",
        hint="check the name, and put any header that it needs before it: <first.h><second.h>",
    )
