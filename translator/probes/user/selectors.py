"""The processes that `process`, `process(PID)`, `process("PATH")` and `process("BUILD-ID")` mean.

Nothing is read from the program, so it may be any build, for either word size, or not here at all.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from stapy.debuginfo.model.functions import is_glob
from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile
from stapy.errors import AbsentProgramError, NoProgramError
from stapy.probes.binaries import find_program
from stapy.probes.family import ResolveContext
from stapy.probes.sites import Selector
from stapy.probes.user.by_pid import checked_pid, is_build_id
from stapy.probes.user.objects import matching_paths

_LIBRARY = re.compile(r".*\.so(\.[\d.]+)?")


def selectors_for(name: int | str | None, context: ResolveContext) -> list[Selector]:
    """The selectors for the argument of `process`. Only a wildcard gives more than one."""
    if name is None:
        return [Selector()]
    if isinstance(name, int):
        return [Selector(pid=checked_pid(name))]
    if is_build_id(name):
        return [Selector(build_id=name.lower())]
    try:
        return [_by_path(name, context)]
    except NoProgramError:
        if is_glob(name):
            return _by_wildcard(name, context)
        target = context.target
        if target.is_this_machine or target.sysroot or not name.startswith("/") or "\0" in name:
            raise
    # The runner looks for it on the target.
    return [Selector(path=os.path.normpath(name))]


def _by_path(name: str, context: ResolveContext, *, follows_scripts: bool = True) -> Selector:
    target = context.target
    path, host_path = find_program(name, target.sysroot, follows_scripts=follows_scripts)
    machine = ElfFile(host_path).machine
    if _LIBRARY.fullmatch(os.path.basename(path)):
        raise StapyError(
            "not-a-program",
            f"{path} is a library, and no process runs one as its program",
            hint="name the executable; process.mmap tells when a library is loaded",
        )
    is_for_target = machine in _machines_run_by(context)
    return Selector(path=path, host_path=host_path if is_for_target else None)


def _machines_run_by(context: ResolveContext) -> tuple[int, ...]:
    return tuple(abi.elf_machine for abi in context.target.architecture.abis)


def _by_wildcard(pattern: str, context: ResolveContext) -> list[Selector]:
    """Each file once, however many links lead to it."""
    found: dict[tuple[int, int], Selector] = {}
    for path in matching_paths(pattern, context.target.sysroot):
        try:
            selector = _by_path(path, context, follows_scripts=False)
        except StapyError:
            continue
        if selector.host_path:
            found.setdefault(_identity(selector.host_path), selector)
    if not found:
        raise AbsentProgramError(
            "no-such-program",
            f"no program for the target matches '{pattern}'",
            hint="a wildcard is matched against paths on this machine, or under --sysroot",
        )
    return list(found.values())


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
