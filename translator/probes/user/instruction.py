"""`process("PATH").instruction(ADDRESS)`: any instruction that decoding its function confirms."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.plt import stubs_in
from stapy.debuginfo.code.transfers import instruction_starts
from stapy.debuginfo.processors.instructions import UndecodableError
from stapy.debuginfo.scopes.scope import ProgramScope
from stapy.diagnostics import StapyError
from stapy.probes.binaries import module_opener
from stapy.probes.code.conditional import is_skippable, on_every_pass, stand_ins_for
from stapy.probes.code.functions import link_address
from stapy.probes.code.prober import Prober
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.user.objects import Owner, resolve_in_each
from stapy.probes.user.uprobe_limits import obstacle_at


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """A site for each given address. Raises `bad-address` unless an instruction starts there."""
    return resolve_in_each(_resolve_in, parameters, context)


def _resolve_in(owner: Owner, parameters: Parameters, context: ResolveContext) -> list[Match]:
    program, matches = owner.program, []
    stubs = stubs_in(program.file, program.architecture)
    scope = ProgramScope(program, module_opener(context))
    suffix = ".executed" if "executed" in parameters else ""
    for number in _numbers(parameters["instruction"]):
        address = link_address(program, number)
        name = stubs.get(address) or _function_with_instruction_at(program, address)
        if address not in stubs:
            _check(program, address, if_executed=bool(suffix))
        point = f"{owner.prefix}.instruction({address:#x}){suffix}"
        site = owner.site_at(address)._replace(if_executed=bool(suffix))
        matches.append((address, Match(site, point, name, scope)))
    if suffix:
        return [match for _, match in matches]
    prober = Prober(program, owner.prefix, partial(obstacle_at, program), owner.site_at)
    return on_every_pass(matches, prober)


def _numbers(given: int | str | None) -> list[int]:
    """The sites of one point share a handler, so a string may list thousands."""
    if isinstance(given, int):
        return [given]
    words = (given or "").split() or [""]
    for word in words:
        if not re.fullmatch(r"0x[0-9a-fA-F]{1,16}", word):
            hint = 'list them with spaces, as in "0x1130 0x1138"'
            raise StapyError("bad-address", f"'{word[:100]}' is not an address", hint=hint)
    return sorted({int(word, 16) for word in words})


def _function_with_instruction_at(program: Binary, address: int) -> str:
    """A probe inside an instruction, or on data among the code, would corrupt the program."""
    function = program.function_around(address)
    with suppress(UndecodableError):
        if function and (
            address == function.address or address in instruction_starts(program, function)
        ):
            return function.source_name
    raise StapyError(
        "bad-address",
        f"no instruction of {program} is known to start at {address:#x}",
        hint="give an address that objdump -d shows, in a function with a symbol or unwind data",
    )


def _check(program: Binary, address: int, *, if_executed: bool) -> None:
    if program.takes_traps and not if_executed and is_skippable(program, address):
        ((start, _, stale),) = stand_ins_for(program, address, lambda _: True)
        if stale:
            message = (
                f"cannot probe {address:#x}: earlier instructions of its IT block set registers"
            )
            hint = f"probe {start:#x}, which starts the block and is reached just as often"
            raise StapyError("unprobeable-instruction", message, hint=hint)
    elif obstacle := obstacle_at(program, address):
        message = f"cannot probe {address:#x}: the code there is {obstacle.predicate}"
        raise StapyError(obstacle.code, message, hint=obstacle.hint)
