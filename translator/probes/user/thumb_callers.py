"""The one use of the kernel's return trampoline: for callers that are Thumb code.

No uprobe can sit at such a return address. So a module on ARMv7 lets the trampoline wrap a call of
the C library that runs no other code, in a program that never reads or switches a stack meanwhile.
"""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile
from stapy.elf.symbols import SymbolTable
from stapy.probes.binaries import is_library, open_user_object
from stapy.probes.family import ResolveContext
from stapy.probes.user.objects import Owner

_C_LIBRARY = re.compile(r"lib[cm][.-]|ld-")
_CALLS_BACK_OR_READS_STACK = re.compile(
    r"qsort\w*|[blt]search|[lt]find|tdelete|twalk\w*|tdestroy|n?ftw\d*|fts\d*_\w+|scandir\w*|glob\d*"
    r"|dl\w+|\w*_once|\w*exit|__cxa_\w+|\w*jmp\w*|\w+context|\w*fork|_*clone|backtrace\w*|argp_\w+"
)
# By which a signal handler, or a plug-in, could get at the stack of a call in progress.
_HAZARDS = {"pthread_cancel", "backtrace", "sigaltstack", "swapcontext", "setcontext", "dlopen"}


class Trampolines:
    """Decides which of one file's library calls the return trampoline may wrap."""

    def __init__(self, owner: Owner, context: ResolveContext) -> None:
        self._owner, self._context = owner, context

    def may_wrap(self, callee: str) -> bool:
        if not (self._owner.program.architecture.has_thumb and self._context.has_trampolines):
            return False
        return callee in self._harmless and not _CALLS_BACK_OR_READS_STACK.fullmatch(callee)

    @cached_property
    def _harmless(self) -> set[str]:
        """The C library's functions; or none, if the program is unknown or has a hazard."""
        functions: set[str] = set()
        try:
            paths = self._files_of_process()
        except StapyError:
            return set()
        for name, path in paths.items():
            with (file := ElfFile(path)).decoding():
                symbols = SymbolTable(file, ".dynsym")
                if _C_LIBRARY.match(name):
                    functions |= {each.source_name for each in symbols.functions()}
                elif not _HAZARDS.isdisjoint(symbols.names()):
                    return set()
        return functions

    def _files_of_process(self) -> dict[str, Path]:
        from stapy.targets.shared_libraries import LibraryFinder

        probed, program, _, known = self._owner
        if not known and program.file.section(".interp") and not is_library(probed):
            known = probed
        executable = known or open_user_object(None, self._context)[0]
        libraries = LibraryFinder(self._context.target).needs(executable.host_path, [])
        paths = {each.host_path.name: each.host_path for each in (probed, executable)}
        return paths | {each.names[0].name: each.source for each in libraries}
