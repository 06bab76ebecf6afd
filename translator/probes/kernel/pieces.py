"""The calls that go straight to a `.part`, where there is no DWARF to tell of them.

gcc may split a function, inline its head in the callers, and keep the rest as a piece. If the
function's own code goes on in the piece too, a probe there would count those calls twice, so the
other branches to it are probed instead. core/sites/copies.c does the same in a running kernel.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.cache import remembered
from stapy.debuginfo.code.transfers import instruction_starts
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern
from stapy.debuginfo.processors.instructions import UndecodableError
from stapy.debuginfo.scopes.scope import FunctionScope, ReturnScope
from stapy.diagnostics import Diagnostic
from stapy.elf.symbols import FunctionSymbol
from stapy.probes.binaries import module_opener
from stapy.probes.code.functions import match_functions, no_such_function, suffixes
from stapy.probes.code.prober import Prober, point_of
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.sites import KernelSite, ModuleSite


def match_symbols(
    glob: str, parameters: Parameters, prober: Prober, around: ResolveContext
) -> list[Match]:
    """The sites of the matching functions of a kernel or a module, by its symbol table alone."""
    pattern = FunctionPattern(glob)
    copies = prober.program.symbol_functions(pattern)
    whole = match_functions(copies, glob, parameters, prober, around) if copies else []
    if matches := whole + _match_pieces(glob, parameters, prober, around):
        return matches
    raise no_such_function(prober.program, pattern, glob)


def _match_pieces(
    glob: str, parameters: Parameters, prober: Prober, around: ResolveContext
) -> list[Match]:
    program, pattern, on_return = prober.program, FunctionPattern(glob), "return" in parameters
    with program.decoding():
        symbols = program.symbols.functions(containing=pattern.literal)
        pieces = [s for s in symbols if _is_piece(s) and pattern.matches_name(s.source_name)]
        callers = _callers_of_shared_pieces(program) if pieces else {}
    matches, missed = [], []
    for piece in pieces:
        addresses = callers.get(piece.address, [piece.address])
        if on_return and piece.address in callers:
            missed += [piece.source_name] * len(addresses)
            continue
        copy = FunctionInstance(piece.source_name, piece.address, piece.address, symbol=piece.name)
        point = point_of(f"{prober.prefix}.function", copy, suffixes(parameters))
        view = (program, module_opener(around), copy, piece.address)
        before = FunctionScope(*view)
        scopes = (ReturnScope(*view), before) if on_return else (before, None)
        for site in (prober.site_at(at) for at in addresses if not prober.obstacle_at(at)):
            assert isinstance(site, KernelSite | ModuleSite)
            matches.append(Match(site._replace(is_piece=True), point, copy.name, *scopes))
    if missed:
        more = " and of other functions" if len(set(missed)) > 1 else ""
        message = f"the return probe misses the calls of {missed[0]}{more} that are partly inlined"
        hint = "to pair entries with returns, probe a caller"
        around.reporter.warn(Diagnostic("inlined-return", message, hint=hint))
    return matches


def _is_piece(symbol: FunctionSymbol) -> bool:
    return symbol.is_fragment and not symbol.is_cold


def _callers_of_shared_pieces(program: Binary) -> dict[int, list[int]]:
    """For each piece that its own function goes on in, the branches to it in other functions."""
    return dict(remembered(program.file, "callers of pieces", lambda: _find_callers(program)))


def _find_callers(program: Binary) -> list[tuple[int, list[int]]]:
    symbols = program.symbols
    pieces = {
        each.address: each for each in symbols.functions(containing=".part") if _is_piece(each)
    }
    outside: dict[int, list[int]] = defaultdict(list)
    shared = set()
    for section in program.file.sections:
        if not section.holds_code_at(section.address):
            continue
        code = bytes(program.file.contents(section.name))
        for at, _, target, _ in program.instructions.direct_branches(code, section.address):
            if target not in pieces or not (caller := symbols.function_holding(at)):
                continue
            with suppress(UndecodableError):
                if caller.address == target or at not in instruction_starts(program, caller):
                    continue
            if caller.source_name == pieces[target].source_name:
                shared.add(target)
            else:
                outside[target].append(at)
    return [(piece, outside[piece]) for piece in sorted(shared)]
