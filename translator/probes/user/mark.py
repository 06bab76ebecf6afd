"""`process("PATH").provider("NAME").mark("NAME")`: USDT."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from stapy.debuginfo import cpython
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.debuginfo.processors import thumb_instructions
from stapy.debuginfo.scopes.mark_scope import MarkScope
from stapy.diagnostics import AbsentError, did_you_mean
from stapy.elf.usdt_notes import Mark, marks_in
from stapy.probes.binaries import module_opener
from stapy.probes.code.patterns import quoted
from stapy.probes.code.prober import Obstacle, Prober, probeable
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.sites import UserSite
from stapy.probes.user.objects import Owner, resolve_in_each
from stapy.probes.user.semaphores import SemaphorePlanner
from stapy.probes.user.uprobe_limits import thumb_obstacle, unless_served

_NAMES_LISTED = 20
_MISPLACED = Obstacle(
    "misplaced-mark",
    "not at a nop, so its note does not fit the code",
    "link the file again; a tool that rewrites its code must also update .note.stapsdt",
)


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The site of each matching mark, with its semaphore, in each file of the point."""
    return resolve_in_each(resolve_in, parameters, context)


def resolve_in(
    owner: Owner,
    parameters: Parameters,
    context: ResolveContext,
    scope: type[MarkScope] = MarkScope,
) -> list[Match]:
    """The same for one file."""
    program = owner.program
    marks = _wanted(program, parameters)

    def site_at(address: int) -> UserSite:
        site, is_thumb = owner.site_at(address), _is_thumb(program, address)
        if program.takes_traps and _is_nop(program, address):
            from stapy.debuginfo.processors.relocation import relocated

            nop = relocated(program.file.code(address, 4), address, is_thumb=is_thumb)
            return site._replace(why_no_uprobe=None, displaced=nop)
        obstacle = thumb_obstacle(program)
        obstacle = obstacle._replace(predicate=f"in {obstacle.predicate}")
        return site._replace(why_no_uprobe=obstacle if is_thumb else None, displaced=None)

    def obstacle_at(address: int) -> Obstacle | None:
        return unless_served(site_at(address), context) if _is_nop(program, address) else _MISPLACED

    prober = Prober(program, owner.prefix, obstacle_at, site_at)
    places = [
        FunctionInstance(f"the mark {mark.name}", mark.address, mark.address) for mark in marks
    ]
    subject = f"marks that match '{parameters['mark']}'"
    usable = {place.address for place in probeable(places, prober, context.reporter, subject)}

    semaphores, opener = SemaphorePlanner(program, context.target), module_opener(context)
    matches = [
        Match(
            site_at(mark.address)._replace(semaphore=semaphores.of(mark)),
            owner.prefix
            + f".provider({quoted(mark.provider)})" * ("provider" in parameters)
            + f".mark({quoted(mark.name)})",
            scope=scope(program, opener, mark),
        )
        for mark in marks
        if mark.address in usable
    ]
    if matches and (needed := _python_line_mark(program, marks)):
        # Its own site would be hit at every line, so a place that is never reached raises it.
        (exit_,) = program.symbols.functions_named({"Py_ExitStatusException"})
        site = owner.site_at(exit_.address)
        site = site._replace(semaphore=semaphores.of(needed._replace(address=exit_.address)))
        matches.append(matches[0]._replace(site=site, guard="0"))
    return matches


def _python_line_mark(program: Binary, wanted: list[Mark]) -> Mark | None:
    """CPython 3.11 passes the mark function__entry only while the semaphore of `line` is raised."""
    names = {mark.name for mark in wanted if mark.provider == "python"}
    if "function__entry" not in names or "line" in names or not cpython.version_of(program):
        return None
    return next((mark for mark in marks_in(program.file) if mark.name == "line"), None)


def _wanted(program: Binary, parameters: Parameters) -> list[Mark]:
    name, provider = str(parameters["mark"]), str(parameters.get("provider", "*"))
    marks = marks_in(program.file)
    offered = [mark for mark in marks if fnmatchcase(mark.provider, provider)]
    # DTrace writes function-entry for function__entry.
    spellings = (name, re.sub(r"(\[.*?\])|-", lambda match: match[1] or "__", name))
    if found := [m for m in offered if any(fnmatchcase(m.name, each) for each in spellings)]:
        return found
    if not marks:
        message = f"{program} has no marks"
        hint = "they come from <sys/sdt.h>; many packages need --enable-dtrace or the like"
    elif not offered:
        message = f"{program} has no marks of a provider that matches '{provider}'"
        hint = _alternatives(provider, {mark.provider for mark in marks}, "providers")
    else:
        message = f"no mark in {program} matches '{name}'"
        hint = _alternatives(name, {mark.name for mark in offered}, "marks")
    raise AbsentError("no-such-mark", message, hint=hint)


def _alternatives(wanted: str, known: set[str], what: str) -> str:
    listed = ", ".join(sorted(known)[:_NAMES_LISTED]) + ", ..." * (len(known) > _NAMES_LISTED)
    return did_you_mean(wanted, known) or f"its {what} are {listed}"


def _is_thumb(program: Binary, address: int) -> bool:
    """The nop itself shows the instruction set, even where the mapping symbols are stripped."""
    code = program.file.code(address, 4)
    return program.architecture.has_thumb and bool(re.match(thumb_instructions().nop, code))


def _is_nop(program: Binary, address: int) -> bool:
    code = program.file.code(address, 4)
    return bool(re.match(program.instructions.nop, code)) or _is_thumb(program, address)
