"""`process(PID)` and `process("BUILD-ID")` before a probe on code, which needs a file."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stapy.diagnostics import StapyError
from stapy.errors import AbsentProgramError, NoProcessError
from stapy.probes.family import Family, Match, Parameters, ResolveContext
from stapy.probes.sites import UserSite
from stapy.targets.board.lazy_sysroot import mirror_at
from stapy.targets.namespaces import executable_of, root_of

_HIGHEST_PID = (1 << 22) - 1


class ByIdentity(NamedTuple):
    """Lets a family that knows only paths take the other ways to name a process."""

    family: Family

    def resolve(self, parameters: Parameters, context: ResolveContext) -> list[Match]:
        name = parameters["process"]
        if isinstance(name, str) and is_build_id(name):
            parameters = {**parameters, "process": _file_built_as(name.lower(), context)}
        if not isinstance(name, int):
            return self.family.resolve(parameters, context)
        parameters = {**parameters, "process": _program_of(checked_pid(name), context)}
        target = context.target
        if root := root_of(name) if target.is_this_machine else None:
            context = context._replace(target=target._replace(sysroot=root))
        matches = self.family.resolve(parameters, context)
        return [_only_in(name, root, each) for each in matches]


def checked_pid(number: int) -> int:
    """Returns `number`, or raises `bad-pid` if no process can have it as its ID."""
    if not 1 <= number <= _HIGHEST_PID:
        message = f"no process can have the ID {number}"
        raise StapyError("bad-pid", message, hint=f"give a number from 1 to {_HIGHEST_PID}")
    return number


def is_build_id(name: str) -> bool:
    """Whether `name` looks like a build-id: 8 to 64 bytes in hexadecimal."""
    return re.fullmatch(r"([0-9a-fA-F]{2}){8,64}", name) is not None


def _only_in(pid: int, root: Path | None, match: Match) -> Match:
    """The runner reaches the files of a process with another root through /proc."""
    site = match.site
    assert isinstance(site, UserSite)
    if root:
        file = site.object._replace(path=str(site.object.host_path))
        site = site._replace(object=file, executable=None)
    return match._replace(site=site._replace(pid=pid))


def _program_of(pid: int, context: ResolveContext) -> str:
    target = context.target
    if target.is_this_machine and (program := executable_of(pid)):
        return program
    if mirror := mirror_at(target.sysroot):
        return mirror.executable_of(pid)
    if target.sysroot:
        with suppress(OSError):
            return os.readlink(target.sysroot / f"proc/{pid}/exe")
    if target.is_this_machine:
        message = f"there is no process {pid}, or only root may see which program it runs"
        raise NoProcessError("no-process", message, hint="give the ID of a running process")
    raise NoProcessError(
        "no-process",
        f"cannot tell from here which program process {pid} runs on {target.name}",
        hint='write process("PATH"), and run the script with -x PID',
    )


def _file_built_as(build_id: str, context: ResolveContext) -> str:
    """The program of -c or -x, or the file that the distribution has linked under that name."""
    from stapy.elf.file import ElfFile
    from stapy.probes.binaries import find_program

    link = f".build-id/{build_id[:2]}/{build_id[2:]}"
    for name in filter(None, (context.command, f"/usr/lib/{link}", f"/usr/lib/debug/{link}")):
        with suppress(StapyError):
            path, host_path = find_program(name, context.target.sysroot)
            file = ElfFile(host_path)
            with file.decoding():
                if file.build_id == bytes.fromhex(build_id):
                    return path
    raise AbsentProgramError(
        "no-such-program",
        f"cannot find a file with the build-id {build_id}",
        hint=f"name it by its path, run it with -c, or link it as /usr/lib/{link}",
    )
