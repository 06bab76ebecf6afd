"""`.statement`, by line or by address, and `.function(...).label`."""

from __future__ import annotations

from collections import defaultdict
from fnmatch import fnmatchcase

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.dwarf.statements import frame_holding, labels, with_fragments
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern, is_glob
from stapy.debuginfo.scopes.scope import FunctionScope
from stapy.diagnostics import AbsentError, Diagnostic, Reporter, StapyError, did_you_mean
from stapy.probes.binaries import module_opener
from stapy.probes.code.conditional import on_every_pass
from stapy.probes.code.functions import find_functions, link_address, warn_of_merging
from stapy.probes.code.patterns import parse_pattern, quoted
from stapy.probes.code.prober import Prober, listed, point_of, probeable
from stapy.probes.family import Match, Parameters, ResolveContext

_LINES_SUGGESTED = 8

_Places = dict[FunctionInstance, str]
"""Each with its probe point."""


def resolve_statements(
    parameters: Parameters, prober: Prober, around: ResolveContext
) -> list[Match]:
    """The sites of `.statement` and of `.label`. Only an address can do without DWARF."""
    program, wanted = prober.program, parameters.get("statement", parameters.get("function"))
    if isinstance(wanted, int):
        text = f"{wanted % (1 << 64):#x}"
        place = _at_address(program, link_address(program, wanted), text, around.guru_mode)
        places = {place: f"{prober.prefix}.statement({text})"}
    elif not program.has_dwarf:
        raise program.missing_dwarf(".label" if "label" in parameters else ".statement")
    elif "label" in parameters:
        places = _labels(prober, text := str(wanted), str(parameters["label"]))
    else:
        suffix = ".nearest" if "nearest" in parameters else ""
        found = _statements(program, text := str(wanted), bool(suffix), around.reporter)
        found = program.merging.named(found)
        warn_of_merging(found, around.reporter)
        places = {each: point_of(f"{prober.prefix}.statement", each, suffix) for each in found}

    opener = module_opener(around)
    matches = []
    for place in probeable(list(places), prober, around.reporter, f"sites of '{text}'"):
        at = place.body_address
        scope = FunctionScope(program, opener, place, at)
        matches.append((at, Match(prober.site_at(at), places[place], place.full_name, scope)))
    return on_every_pass(matches, prober)


def _statements(
    program: Binary, text: str, nearest: bool, reporter: Reporter
) -> list[FunctionInstance]:
    pattern = parse_pattern(text)
    # A function that is named has its lines listed in the error, if the wanted ones are elsewhere.
    is_chosen_by_line = is_glob(pattern.name) and not pattern.is_relative
    copies = find_functions(
        program, text, pattern._replace(lines=pattern.lines * is_chosen_by_line)
    )
    if not pattern.lines:
        return copies

    heads: dict[tuple[str, str, int], FunctionInstance] = {}
    available: dict[FunctionInstance, list[FunctionInstance]] = defaultdict(list)
    guessed: dict[FunctionInstance, list[FunctionInstance]] = defaultdict(list)
    for copy in with_fragments(program, copies):
        head = heads.setdefault((copy.name, copy.file, copy.line), copy)
        available[head] += program.statements(copy)
        # The optimiser loses the starts of some statements. A guess is better than a silent miss.
        guessed[head] += program.frame_statements(copy.frame_entry).unmarked(copy.entry)
    chosen = []
    for head, statements in available.items():
        known = {each.line for each in statements + ([] if nearest else guessed[head])}
        lines = _chosen_lines(known, pattern.lines_of(head), nearest)
        chosen += [each for each in statements + guessed[head] if each.line in lines]
    if not chosen:
        raise _no_statement(text, pattern, available)
    _warn_of_guesses(program, chosen, reporter)
    return sorted(chosen, key=lambda each: (each.body_address, each.view, each.line))


def _chosen_lines(available: set[int], wanted: list[range], nearest: bool) -> set[int]:
    lines = {line for line in available if any(line in part for part in wanted)}
    if nearest and available:
        for end in {end for part in wanted for end in (part[0], part[-1])}:
            lines.add(min((abs(line - end), -line, line) for line in available)[2])
    return lines


def _no_statement(
    text: str, pattern: FunctionPattern, available: dict[FunctionInstance, list[FunctionInstance]]
) -> StapyError:
    distances = {
        statement.line: abs(statement.line - pattern.lines_of(head)[0].start)
        for head, statements in available.items()
        for statement in statements
    }
    near = sorted(sorted(distances, key=distances.__getitem__)[:_LINES_SUGGESTED])
    hint = f"try line {', '.join(map(str, near))}, or add .nearest"
    return AbsentError(
        "no-such-statement",
        f"no statement starts at '{text}'",
        hint=hint if near else "the function has no line table; probe it with .function",
    )


def _warn_of_guesses(
    program: Binary, statements: list[FunctionInstance], reporter: Reporter
) -> None:
    inexact = [s for s in statements if program.frame_statements(s.frame_entry).is_inexact(s)]
    if inexact:
        lines = ", ".join(map(str, sorted({each.line for each in inexact})[:_LINES_SUGGESTED]))
        reporter.warn(
            Diagnostic(
                "inexact-statement",
                f"the compiler has not marked where line {lines} of {listed(inexact)} starts, so "
                "its first instruction is probed, which may run more or less often than the line",
                hint="add .nearest, probe another line, or build it with -O0",
            )
        )


def _at_address(program: Binary, address: int, text: str, is_trusted: bool) -> FunctionInstance:
    """A probe inside an instruction, or on data among the code, would corrupt the program."""
    frame = frame_holding(program, address) if program.has_dwarf else None
    if frame and (place := program.frame_statements(frame.entry).at_address(address)):
        return place
    symbol = program.symbols.function_holding(address)
    if is_trusted or (symbol and symbol.address == address):
        function = (
            FunctionInstance(symbol.source_name, symbol.address, 0, symbol=symbol.name)
            if symbol
            else None
        )
        return (frame or function or FunctionInstance(text, 0, 0))._replace(body_address=address)
    raise StapyError(
        "bad-address",
        f"no statement or function of {program} starts at {text}",
        hint="list the addresses with objdump --dwarf=decodedline; with -g, any is taken on trust",
    )


def _labels(prober: Prober, text: str, glob: str) -> _Places:
    program = prober.program
    copies = with_fragments(program, find_functions(program, text, parse_pattern(text)))
    known = [
        found for copy in program.merging.named(list(copies)) for found in labels(program, copy)
    ]
    places = {
        place: point_of(f"{prober.prefix}.function", place, f".label({quoted(name)})")
        for name, place in known
        if fnmatchcase(name, glob)
    }
    if places:
        return places
    names = sorted({name for name, _ in known})
    hint = f"its labels are {', '.join(names[:20])}" if names else "probe a line with .statement"
    raise AbsentError(
        "no-such-label",
        f"'{text}' has no label '{glob}' that the compiler has kept",
        hint=did_you_mean(glob, names) or hint,
    )
