"""Where the returns of a program's functions are probed.

The kernel's own return probe replaces the return address, which derails whatever reads or switches
stacks. So these sit on return instructions. A call that jumps to code whose returns are unknown is
seen at its return address instead, which the runtime probes on first sight.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.plt import stubs_in
from stapy.debuginfo.code.returns import Exit, ExitFinder
from stapy.debuginfo.goroutines import runs_in_goroutine
from stapy.diagnostics import StapyError, internal_fault
from stapy.elf.symbols import FunctionSymbol, SymbolTable
from stapy.probes.binaries import open_user_object
from stapy.probes.family import Match, ResolveContext
from stapy.probes.sites import Companion, Role
from stapy.probes.user.call_sites import CallSites
from stapy.probes.user.companions import companion_at, user_site_of, with_companions
from stapy.probes.user.objects import Owner
from stapy.probes.user.uprobe_limits import obstacle_at
from stapy.support.damage import DamageError, UnsupportedError

# Each site has its own probes on the returns that it shares, and all of them run at each hit.
_MOST_SHARERS = 8
_UNWINDS = (
    r"__cxa_(?:begin_catch|throw|rethrow)|_Unwind_(?:RaiseException|Resume)"
    r"|_*(?:sig)?longjmp(?:_chk)?|rust_panic"
)
_NEVER_RETURNS = re.compile(
    r"_?exit|_Exit|quick_exit|abort|v?errx?|pthread_exit|__assert\w*|__(?:stack_chk|fortify)_fail"
    r"|_*(?:sig)?longjmp(?:_chk)?|__cxa_(?:re)?throw\w*|_ZSt\d+__throw\w*|_ZSt9terminatev"
    r"|_Unwind_Resume|__libc_start_main"
)

# They go to a landing pad by the same instruction by which they return.
_RETURNS_TO_A_CATCH = re.compile(r"_Unwind_(?:RaiseException|Resume\w*|ForcedUnwind)")
_NOT_CALLED = re.compile(
    r"_start|_dl_start_user|_dl_runtime_(?:resolve|profile)\w*|__start_?context|thread_start"
    r"|__restore_rt|__default_(?:rt_)?sa_restorer"
)


class ReturnPlanner:
    """Gives the return sites of one point, in one file, their companions."""

    def __init__(self, owner: Owner, context: ResolveContext) -> None:
        self._owner, self._program = owner, owner.program
        self._finder = ExitFinder(owner.program)
        self._context = context
        self._crowded: set[FunctionSymbol] = set()
        self._only_jumps_out = cache(self._find_if_only_jumps_out)

    def for_functions(self, matches: list[Match]) -> list[Match]:
        """Adds to each match the uprobes on the ways out of its function."""
        functions = {at: self._finder.function_at(at) for at in map(_address_of, matches)}
        self._crowded = self._crowded_by(filter(None, functions.values()))
        plans = {at: self._plan_or_fall_back(at, each) for at, each in functions.items()}
        return self._completed(matches, plans)

    def for_stubs(self, matches: list[Match]) -> list[Match]:
        """Adds to each match the uprobes that catch the return of a call through its stub."""
        plans = {
            at: []
            if _NEVER_RETURNS.fullmatch(self.stubs[at])
            else [self._companion(Role.JUMP_OUT, at)]
            for at in map(_address_of, matches)
        }
        return self._completed(matches, plans)

    @cached_property
    def stubs(self) -> dict[int, str]:
        return stubs_in(self._program.file, self._program.architecture)

    @cached_property
    def call_sites(self) -> CallSites:
        return CallSites(self._program)

    def _crowded_by(self, functions: Iterable[FunctionSymbol]) -> set[FunctionSymbol]:
        """The targets of so many tail calls that their return addresses are cheaper to probe."""
        if not self._context.handlers_can_wait or self._program.why_no_traps:
            return set()
        sharers: Counter[FunctionSymbol] = Counter()

        def count(callee: FunctionSymbol) -> bool:
            sharers[callee] += 1
            return True

        for function in functions:
            self._finder.exits_of(function, count)
        return {callee for callee, number in sharers.items() if number > _MOST_SHARERS}

    def _plan_or_fall_back(self, entry: int, function: FunctionSymbol | None) -> list[Companion]:
        """The return address serves any function, even one on which our analysis fails."""
        try:
            return self._plan(entry, function)
        except (StapyError, DamageError, UnsupportedError, OSError):
            raise  # These concern the whole file or the target.
        except Exception as error:
            self._context.reporter.warn(internal_fault(error))
            return [self._companion(Role.JUMP_OUT, entry)]

    def _plan(self, entry: int, function: FunctionSymbol | None) -> list[Companion]:
        symbols = self._program.symbols.functions_at(entry)
        if any(_NOT_CALLED.fullmatch(each.source_name) for each in symbols):
            return []
        is_go = runs_in_goroutine(self._program, entry)
        is_followed = (lambda _: True) if is_go else self._is_followed
        exits = self._finder.exits_of(function, is_followed) if function else None
        # The entry then stands for all the ways out, which saves a trap.
        if function is None or exits is None or self._only_jumps_out(function):
            return [self._companion(Role.JUMP_OUT, entry)]
        is_shared = bool(
            self._finder.has_side_entrance(function)
            or self._program.thunks_to(entry)
            or _RETURNS_TO_A_CATCH.fullmatch(function.source_name)
        )
        return [self._exit(each, is_shared) for each in exits]

    def _is_followed(self, callee: FunctionSymbol) -> bool:
        """A call must be announced before the one that it jumps to, or it would end first."""
        return callee not in self._crowded and not self._only_jumps_out(callee)

    def _find_if_only_jumps_out(self, function: FunctionSymbol) -> bool:
        exits = self._finder.exits_of(function, lambda each: each not in self._crowded)
        return bool(exits) and all(self._exit(x, False).role is Role.JUMP_OUT for x in exits or ())

    def _exit(self, way: Exit, is_shared: bool) -> Companion:
        if way.kind == "jump":
            return self._companion(Role.JUMP_OUT, way.address)._replace(tail_calls=way.tail_calls)
        role = Role.SHARED_RETURN if way.tail_calls or is_shared else Role.RETURN
        return self._companion(role, way.address)._replace(
            popped=way.popped, tail_calls=way.tail_calls
        )

    def _completed(self, matches: list[Match], plans: dict[int, list[Companion]]) -> list[Match]:
        leaving = {
            entry
            for entry, plan in plans.items()
            if any(each.role is Role.JUMP_OUT for each in plan)
        }
        for entry in leaving:
            plans[entry] += self._unwinders
        if leaving and not self._context.handlers_can_wait:
            for entry, companion in self._known_return_addresses(leaving):
                plans[entry].append(companion)
        return [with_companions(each, plans[_address_of(each)]) for each in matches]

    def _known_return_addresses(self, entries: set[int]) -> Iterator[tuple[int, Companion]]:
        """In this file and, if it is a library, in the program that the script runs."""
        program = self._program
        for entry in entries:
            yield from ((entry, each) for each in _after_calls(program, self.call_sites, entry))
        known = self._owner.executable
        try:
            file, caller = open_user_object(known.path if known else None, self._context)
        except StapyError:
            return
        exported = SymbolTable(program.file, ".dynsym").functions()
        names = {each.source_name: each.address for each in exported if each.address in entries}
        stubs = stubs_in(caller.file, caller.architecture) if names else {}
        if wanted := {at: names[name] for at, name in stubs.items() if name in names}:
            call_sites = CallSites(caller)
            for stub, entry in wanted.items():
                for each in _after_calls(caller, call_sites, stub):
                    yield entry, each._replace(object=file)

    @cached_property
    def _unwinders(self) -> list[Companion]:
        """Where a thread starts to abandon calls, whose records must then not be trusted."""
        program = self._program
        places = {at for at, name in self.stubs.items() if re.fullmatch(_UNWINDS, name)}
        places |= {each.address for each in program.symbols.functions_matching(_UNWINDS.encode())}
        usable = (at for at in sorted(places) if not obstacle_at(program, at))
        return [self._companion(Role.UNWIND, at) for at in usable]

    def _companion(self, role: Role, address: int) -> Companion:
        return companion_at(self._program, role, address)


def _after_calls(program: Binary, call_sites: CallSites, target: int) -> list[Companion]:
    addresses = filter(None, call_sites.return_addresses(target))
    usable = (at for at in addresses if not obstacle_at(program, at))
    return [companion_at(program, Role.RETURN_ADDRESS, at) for at in usable]


def _address_of(match: Match) -> int:
    return user_site_of(match).address
