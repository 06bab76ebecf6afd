"""Which programs and libraries a script can unwind and name: those it probes, -d and --ldd."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stapy.diagnostics import Diagnostic, StapyError
from stapy.probes.family import ResolveContext
from stapy.probes.sites import UserObject

# Every script has its `Images`, but few need the readers of debug information.
if TYPE_CHECKING:
    from stapy.debuginfo.unwind.runtime_tables import Image, Part


class Images:
    """Finds the files that backtraces may pass through, and makes their tables for the runtime."""

    def __init__(
        self,
        context: ResolveContext,
        names: Sequence[str],
        with_libraries: bool,
        command: Callable[[], str | None],
        process: int | None,
    ) -> None:
        """`names` are those of -d. `command` gives the program of -c or -x, and `process` is -x."""
        target = context.target
        # Either runtime can unwind a 32-bit program under an arm64 kernel.
        user_target = target._replace(architecture=target.user_architecture)
        self._target = target
        self._context = context._replace(target=user_target)
        self._with_libraries = with_libraries
        self._command, self._process = command, process
        self.named = [self._open(name) for name in names if not _is_kernel_code(name, context)]

    def add_to(self, probed: Iterable[UserObject], followed: Iterable[str]) -> list[UserObject]:
        """The further files to describe, besides those that are `probed`.

        `followed` are the programs whose processes have probes, as `process("ls").begin` has.
        """
        known = {each.host_path: each for each in probed}
        count = len(known)
        for each in (*self.named, *self._open_if_possible([*followed, self._command()])):
            known.setdefault(each.host_path, each)
        if self._with_libraries:
            libraries = [found for each in known.values() for found in self._libraries_of(each)]
            for each in (*libraries, *self._open_if_possible(self._mapped_files())):
                known.setdefault(each.host_path, each)
        return list(known.values())[count:]

    def image(self, user_object: UserObject, parts: Collection[Part]) -> Image:
        from stapy.debuginfo.unwind.runtime_tables import image_of
        from stapy.probes.binaries import open_user_object

        return image_of(open_user_object(str(user_object.host_path), self._context)[1], parts)

    def vdso_image(self, parts: Collection[Part]) -> Image | None:
        from stapy.debuginfo.binary import Binary
        from stapy.debuginfo.unwind.runtime_tables import image_of
        from stapy.elf.file import ElfFile
        from stapy.targets.kernel.vdso import find_vdso

        if not parts or not (path := find_vdso(self._target)):
            return None
        architecture, reporter = self._target.user_architecture, self._context.reporter
        return image_of(Binary(ElfFile(path), architecture, reporter), parts)

    def kernel_lines(self) -> tuple[Image, int]:
        """The kernel's line table, and the address of init_task, by which it is relocated."""
        from stapy.debuginfo.cache import remembered
        from stapy.debuginfo.unwind.runtime_tables import kernel_lines_of
        from stapy.probes.binaries import open_kernel

        kernel = open_kernel(self._context._replace(target=self._target))
        with kernel.decoding():
            anchor = remembered(
                kernel.debug_file, "anchor", lambda: kernel.symbols.addresses("init_task")
            )
            return kernel_lines_of(kernel), anchor["init_task"]

    @property
    def machine(self) -> str:
        return self._target.user_architecture.name

    def _open(self, name: str) -> UserObject:
        from stapy.probes.binaries import open_user_object

        return open_user_object(name, self._context)[0]

    def _open_if_possible(self, names: Iterable[str | None]) -> Iterator[UserObject]:
        """A command may be a script, or a program that only the target has."""
        for name in filter(None, names):
            with suppress(StapyError):
                yield self._open(name)

    def _libraries_of(self, user_object: UserObject) -> Iterator[UserObject]:
        from stapy.targets.shared_libraries import LibraryFinder

        companions = [each.host_path for each in self.named]
        try:
            for source, names in LibraryFinder(self._target).needs(
                user_object.host_path, companions
            ):
                yield self._open(str(source))._replace(path=str(names[0]))
        except StapyError as error:
            message = f"--ldd stopped short: {error.diagnostic.message}"
            hint = "give the target's files with --sysroot, or name the libraries with -d"
            self._context.reporter.warn(Diagnostic("missing-library", message, hint=hint))

    def _mapped_files(self) -> list[str]:
        """A running process may have opened more than it was linked with."""
        with suppress(OSError):
            if self._process and self._target.is_this_machine:
                maps = os.fsdecode(Path(f"/proc/{self._process}/maps").read_bytes())
                return re.findall(r"(?m)^\S+ ..x. \S+ \S+ \S+ +(/.*)$", maps)
        return []


def _is_kernel_code(name: str, context: ResolveContext) -> bool:
    """The kernel unwinds and names that by itself, so -d has only to be right."""
    from stapy.probes.binaries import open_modules

    if name != "kernel" and (name.endswith(".ko") or not ("/" in name or os.path.isfile(name))):
        open_modules(name, context, with_dwarf=False)
        return True
    return name == "kernel"
