"""The files that `process("PATH")` and `.library("GLOB")` stand for, and how each is probed."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.displacing import displaced_at
from stapy.debuginfo.model.functions import is_glob
from stapy.diagnostics import AbsentError, StapyError, did_you_mean
from stapy.errors import AbsentProgramError, NotElfError
from stapy.probes.binaries import open_user_object
from stapy.probes.code.patterns import quoted
from stapy.probes.code.prober import Obstacle, Prober
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.sites import UserObject, UserSite
from stapy.probes.user.uprobe_limits import obstacle_at
from stapy.probes.wildcards import from_each
from stapy.support.inputs import passing_over
from stapy.targets.board.lazy_sysroot import mirror_at

_MAX_FILES = 1000

_Opened = tuple[UserObject, Binary]


class Owner(NamedTuple):
    """One file that a probe point names."""

    object: UserObject
    program: Binary
    prefix: str
    """The point up to there."""
    executable: UserObject | None = None

    def prober(self, obstacle_for: Callable[[int], Obstacle | None], on_return: bool) -> Prober:
        site_at = partial(self.site_at, on_return=on_return)
        return Prober(self.program, self.prefix, obstacle_for, site_at)

    def site_at(self, address: int, *, on_return: bool = False) -> UserSite:
        return UserSite(
            self.object,
            address,
            self.program.file.file_offset(address),
            on_return,
            executable=self.executable,
            why_no_uprobe=obstacle_at(self.program, address),
            displaced=displaced_at(self.program, address),
        )


def resolve_in_each(
    resolve: Callable[[Owner, Parameters, ResolveContext], list[Match]],
    parameters: Parameters,
    context: ResolveContext,
) -> list[Match]:
    """The sites in all the files of a point. It is enough that one of them has any."""

    def sites_in(owner: Owner) -> list[Match]:
        with owner.program.decoding():
            return resolve(owner, parameters, context)

    owners = _owners(parameters, context)
    try:
        return from_each(owners, sites_in, context.reporter)
    except AbsentError as error:
        if len(owners) == 1:
            raise
        others = f"; nor in the other {len(owners) - 1} of the files that match"
        raise error.changed(message=error.diagnostic.message + others) from None


def open_user_objects(name: str | None, context: ResolveContext) -> list[_Opened]:
    """The files that `process("name")` means; None stands for the program of -c or -x."""
    try:
        return [open_user_object(name, context)]
    except AbsentError:
        if name is None or not is_glob(name):
            raise
    sysroot = context.target.sysroot
    with passing_over(paths := matching_paths(name, sysroot)):
        if opened := _open_all(paths, context):
            return opened
    raise AbsentProgramError(
        "no-such-program",
        f"no program or library matches '{name}'" + (f" under {sysroot}" if sysroot else ""),
        hint="a wildcard is matched against paths, and is not looked up in $PATH",
    )


def matching_paths(name: str, sysroot: Path | None) -> list[str]:
    """The target's paths that match a glob, sorted. Raises `too-many-files` above 1000."""
    pattern = os.path.abspath(name) if "\0" not in name else ""
    if mirror := mirror_at(sysroot):
        paths = mirror.matching(name)
    else:
        inside = glob.glob(pattern.lstrip("/"), root_dir=sysroot) if sysroot else []
        paths = [f"/{path}" for path in inside] or glob.glob(pattern)
    if len(paths) > _MAX_FILES:
        message = f"'{name}' matches {len(paths)} files, and the limit is {_MAX_FILES}"
        raise StapyError("too-many-files", message, hint="narrow the wildcard")
    return sorted(paths)


def _owners(parameters: Parameters, context: ResolveContext) -> list[Owner]:
    name, library = parameters["process"], parameters.get("library")
    programs = open_user_objects(None if name is None else str(name), context)
    owners = [Owner(*each, f"process({quoted(each[0].path)})") for each in programs]
    if library is None:
        return owners

    def libraries_of(owner: Owner) -> list[Owner]:
        return [
            Owner(*each, f"{owner.prefix}.library({quoted(each[0].path)})", owner.object)
            for each in open_libraries(owner.object, str(library), context)
        ]

    return from_each(owners, libraries_of, context.reporter)


def open_libraries(executable: UserObject, pattern: str, context: ResolveContext) -> list[_Opened]:
    """A path is taken as it is, for dlopen. A name is sought among those that are linked in."""
    if "/" in pattern and not is_glob(pattern):
        return [open_user_object(pattern, context)]
    from stapy.targets.shared_libraries import LibraryFinder

    needed = list(LibraryFinder(context.target).needs(executable.host_path, []))
    paths = [
        str(library.names[0])
        for library in needed
        if any(_is_named(str(path), pattern) for path in (*library.names, library.source))
    ]
    if paths:
        return _open_all(paths, context)
    if "/" in pattern:
        return open_user_objects(pattern, context)
    names = [library.names[0].name for library in needed]
    linked = f"it is linked with {', '.join(names)}" if names else "it is linked statically"
    raise AbsentError(
        "no-such-library",
        f"{executable.path} needs no library that matches '{pattern}'",
        hint=f"{did_you_mean(pattern, names)} {linked}; name one that it opens later by its "
        "path".strip(),
    )


def _is_named(path: str, pattern: str) -> bool:
    """`libc` and `libc.so` name libc.so.6 too."""
    subject = path if "/" in pattern else os.path.basename(path)
    return any(fnmatchcase(subject, pattern + ending) for ending in ("", ".*"))


def _open_all(paths: list[str], context: ResolveContext) -> list[_Opened]:
    """Each file once, however many links lead to it. What is no program is passed over."""

    def open_one(path: str) -> list[_Opened]:
        try:
            return [open_user_object(path, context, follows_scripts=False)]
        except (AbsentError, NotElfError):
            return []

    opened: dict[tuple[int, int], _Opened] = {}
    for found in from_each(paths, open_one, context.reporter):
        status = found[0].host_path.stat()
        opened.setdefault((status.st_dev, status.st_ino), found)
    return list(opened.values())
