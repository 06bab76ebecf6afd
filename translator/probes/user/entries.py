"""The jumps that reach a function's probe without a call: from loops and merged functions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.transfers import function_with_code_at, instruction_starts, transfers_in
from stapy.debuginfo.processors.instructions import UndecodableError
from stapy.debuginfo.scopes.scope import FunctionScope
from stapy.elf.symbols import FunctionSymbol
from stapy.probes.family import Match
from stapy.probes.sites import Role
from stapy.probes.user.companions import companion_at, user_site_of, with_companions
from stapy.probes.user.uprobe_limits import obstacle_at


def once_for_each_call(match: Match, program: Binary) -> Match:
    """Adds companions at the jumps back to a function's probe, so that only calls count.

    The site is at the function's start, or just after the prologue. An inlined one is left alone.
    """
    address = user_site_of(match).address
    assert isinstance(match.scope, FunctionScope)
    if match.scope.is_inlined or not (function := function_with_code_at(program, address)):
        return match
    places = [(Role.REENTRY, jump) for jump in program.thunks_to(address)]
    with suppress(UndecodableError):
        places += _loops(program, function, address)
    return with_companions(match, [companion_at(program, *each) for each in places])


def _loops(program: Binary, function: FunctionSymbol, head: int) -> Iterator[tuple[Role, int]]:
    instructions = program.instructions_at(head)
    code = program.file.code(function.address, function.size)
    if head - function.address not in instructions.jump_targets(code):
        return
    for at, kind, target in transfers_in(program, function):
        if kind != "jump" or target != head or at < head:
            continue
        yield Role.REENTRY, at
        if not instructions.is_taken_if_probed(program.file.code(at, 4)):
            later = (each for each in instruction_starts(program, function) if each > at)
            usable = (each for each in later if not obstacle_at(program, each))
            yield from ((Role.NO_REENTRY, each) for each in islice(usable, 1))
