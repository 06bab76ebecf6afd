"""Sites at instructions whose own probe would fire only if their condition holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.displacing import displaced_at
from stapy.debuginfo.code.transfers import body_of
from stapy.debuginfo.model.expressions import Register, ValueExpr, parts_of
from stapy.debuginfo.model.locations import InRegister, Missing, Place
from stapy.debuginfo.model.types import Type
from stapy.debuginfo.processors.instructions import (
    StandIn,
    Transfer,
    UndecodableError,
)
from stapy.debuginfo.scopes.data import Advice, Data
from stapy.debuginfo.scopes.scope import FunctionScope
from stapy.diagnostics import Diagnostic
from stapy.elf.symbols import FunctionSymbol
from stapy.probes.code.prober import Prober
from stapy.probes.family import Match


def on_every_pass(matches: list[tuple[int, Match]], prober: Prober) -> list[Match]:
    """Moves each match at a conditional instruction to stand-ins that fire whenever it is reached.

    Each match comes with the address of its instruction. One that cannot move gets a warning.
    """
    found, missing = [], []
    for address, match in matches:
        moved = list(_moved(address, match, prober))
        found += moved or [match]
        missing += [] if moved else [f"{match.function} ({address:#x})"]
    if missing:
        more = f" and {len(missing) - 1} more" if missing[1:] else ""
        prober.program.reporter.warn(
            Diagnostic(
                "conditional-instruction",
                f"the probe in {missing[0]}{more} is at a conditional instruction that no other "
                "can stand in for, so it fires only when the condition holds",
                hint="probe a line or an instruction next to it",
            )
        )
    return found


def is_skippable(program: Binary, address: int) -> bool:
    """Whether control can pass over an instruction without firing a probe on it."""
    if not program.architecture.has_thumb or (
        displaced_at(program, address) and not program.is_thumb(address)
    ):
        return False
    function = program.function_around(address) or FunctionSymbol("", address, 0, False, False)
    with suppress(UndecodableError):
        return program.instructions_at(address).is_skippable(body_of(program, function), address)
    return False


def _moved(address: int, match: Match, prober: Prober) -> Iterator[Match]:
    program, scope = prober.program, match.scope
    if not is_skippable(program, address):
        yield match
        return
    # A return probe must be at the very entry.
    stand_ins = [] if match.entry_scope else _stand_ins(address, prober)
    if type(scope) is not FunctionScope and any(each.stale_registers for each in stand_ins):
        return
    for at, guard, stale in stand_ins:
        view = _EarlierScope(scope, stale) if stale and isinstance(scope, FunctionScope) else scope
        yield match._replace(site=prober.site_at(at), scope=view, guard=guard)


def _stand_ins(address: int, prober: Prober) -> list[StandIn]:
    program = prober.program

    def can_probe(at: int) -> bool:
        # kprobes refuse much the same instructions as uprobes.
        is_refused = program.instructions.uprobe_obstacle(program.file.code(at, 4))
        return not is_refused and not prober.obstacle_at(at)

    return stand_ins_for(program, address, can_probe)


def stand_ins_for(program: Binary, address: int, can_probe: Callable[[int], bool]) -> list[StandIn]:
    """The probes that together see each pass over a skippable instruction, or [] if none can."""
    with suppress(UndecodableError):
        if function := program.function_around(address):
            body = body_of(program, function)
            extent = range(function.address, function.address + function.size)
            patched = [each for each in _static_branches(program) if each.address in extent]
            return program.instructions_at(address).stand_ins(body, address, can_probe, patched)
    return []


@lru_cache(maxsize=1)
def _static_branches(program: Binary) -> list[Transfer]:
    from stapy.debuginfo.code.kprobe_blacklist import UnsafeCode

    return UnsafeCode(program).static_branches() if program.is_kernel else []


class _EarlierScope(FunctionScope):
    """The view from an instruction, for a probe that fires before some registers are set."""

    def __init__(self, scope: FunctionScope, stale_registers: frozenset[str]) -> None:
        super().__init__(scope._program, scope._open_program, scope._copy, scope._address)
        self._stale_registers = stale_registers

    def _data(self, text: str, type_: Type, place: Place, advice: Advice | None = None) -> Data:
        if _uses(place, self._stale_registers.__contains__):
            place = Missing("the probe must come before the instruction that computes it")
        return super()._data(text, type_, place, advice)


def _uses(part: object, is_wanted: Callable[[str], bool]) -> bool:
    if isinstance(part, InRegister):
        return is_wanted(part.name)
    if isinstance(part, ValueExpr):
        return any(isinstance(each, Register) and is_wanted(each.name) for each in parts_of(part))
    return isinstance(part, tuple) and any(_uses(each, is_wanted) for each in part)
