"""Which functions of a program `stapy calls` follows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.plt import stubs_in
from stapy.diagnostics import Diagnostic, StapyError, did_you_mean
from stapy.elf.symbols import FunctionSymbol
from stapy.probes.code.patterns import parse_pattern
from stapy.probes.code.prober import Obstacle
from stapy.probes.user.uprobe_limits import obstacle_at, probed_instead, refuse_stack_based_go
from stapy.report.call_table import TracedFunction
from stapy.report.names import demangled, printable

# What the toolchain adds to every program, and what is entered without a call.
_PLUMBING = re.compile(
    r"_start|_init|_fini|frame_dummy|(?:de)?register_tm_clones|__do_global_dtors_aux|call_weak_fn"
    r"|__libc_csu_\w+|__libc_start_main|_dl_relocate_static_pie|__cxa_finalize|__gmon_start__"
    r"|__restore_rt|__start_?context|__wrap_main|__x86_\w+_thunk\w*|init_have_lse_atomics"
    r"|__\w+_(?:veneer|from_arm|from_thumb)|__(?:ARM|Thumb|AArch64)\w+Thunk_\w+"
    r"|.*\$(?:plt|pltgot|thunk\d*)|_PROCEDURE_LINKAGE_TABLE_"
)
_GO_RUNTIME = re.compile(r"runtime[./]|internal/|go[.:]|type[.:]|.*\.abi0$")
_NAMES_LISTED = 8
_UNSTRIP = "use a copy that has its symbols, or install its -dbgsym package"


class Wishes(NamedTuple):
    """The user's choice of functions: the globs of --function and --exclude, and --libcalls."""

    patterns: Sequence[str] = ()
    excluded: Sequence[str] = ()
    with_library_calls: bool = False


class Choice(NamedTuple):
    """The functions to follow, by address, and warnings about those that are left out."""

    functions: dict[int, TracedFunction]
    stubs: dict[int, str]
    """The names of all the program's PLT stubs, chosen or not, by address."""
    warnings: list[Diagnostic]


class _Candidate(NamedTuple):
    function: TracedFunction
    names: set[str]
    """All that a pattern may match."""


def choose_functions(program: Binary, wishes: Wishes) -> Choice:
    """Picks the wanted functions that can be probed. Raises an error if there are none."""
    refuse_stack_based_go(program)
    stubs = stubs_in(program.file, program.architecture)
    own = _candidates("user", [each for each in _symbols(program) if each.address not in stubs])
    own = _with_merged_names(program, own)
    imported = [FunctionSymbol(name, at, 0, False, False) for at, name in stubs.items()]
    library = _candidates("library", imported) if wishes.with_library_calls else {}

    chosen = own | library
    if wishes.patterns:
        wanted = {at for each in wishes.patterns for at in _matching(program, chosen, each)}
        wanted |= set(library) if wanted.isdisjoint(library) else set()
        chosen = {at: each for at, each in chosen.items() if at in wanted}
    unwanted = {at for each in wishes.excluded for at in _matching(program, own | library, each)}

    functions, refused = {}, defaultdict(list)
    for address in sorted(chosen.keys() - unwanted):
        function = chosen[address].function
        if address in own and (obstacle := obstacle_at(program, probed_instead(program, address))):
            refused[obstacle].append(function.name)
        else:
            functions[address] = function
    warnings = [_left_out(obstacle, names) for obstacle, names in refused.items()]
    if not functions:
        raise _nothing_to_follow(program, warnings, has_functions=bool(own))
    if wishes.with_library_calls and not library:
        message = f"{program} calls no library through its PLT, so --libcalls adds nothing"
        hint = "static linking and -fno-plt leave no stubs"
        warnings.append(Diagnostic("no-such-stub", message, hint=hint))
    has_names = program.debug_file.section(".symtab") or program.file.section(".gnu_debugdata")
    if not has_names and not program.go.code:
        message = f"{program} is stripped, so only the functions that it exports are shown"
        warnings.append(Diagnostic("stripped-program", message, hint=_UNSTRIP))
    return Choice(functions, stubs, warnings)


def _symbols(program: Binary) -> list[FunctionSymbol]:
    return [
        symbol
        for symbol in program.symbols.functions()
        # mold gives its mapping symbols, such as $d, the type of functions.
        if not (symbol.is_cold or symbol.is_indirect or symbol.name.startswith("$"))
        if program.file.code_section_at(symbol.address)
        if not program.go.code or _is_for_goroutines(program, symbol)
    ]


def _is_for_goroutines(program: Binary, symbol: FunctionSymbol) -> bool:
    """Go's runtime, its assembly and any C code also run on stacks that are no goroutine's."""
    return program.go.is_compiled(symbol.address) and not _GO_RUNTIME.match(symbol.name)


def _candidates(kind: str, symbols: list[FunctionSymbol]) -> dict[int, _Candidate]:
    """Code with several names is shown by the plainest."""
    plumbing = {each.address for each in symbols if _PLUMBING.fullmatch(each.name)}
    names = {each: each.name.partition("@")[0] for each in symbols if each.address not in plumbing}
    readable = demangled(names.values())
    found: dict[int, _Candidate] = {}
    for symbol in sorted(names, key=lambda s: (s.name.startswith("__"), s.is_local, len(s.name))):
        name = readable.get(names[symbol]) or printable(names[symbol])
        candidate = _Candidate(TracedFunction(name, kind, symbol.address), set())
        known = found.setdefault(symbol.address, candidate).names
        known |= {name, name.partition(".")[0], symbol.name, symbol.source_name}
    return found


def _with_merged_names(program: Binary, own: dict[int, _Candidate]) -> dict[int, _Candidate]:
    """Code that several identical functions enter is shown under all their names."""
    symbols = defaultdict(set)
    for duplicate in program.merging.duplicates_among(own):
        if (
            duplicate.is_confused
            and not duplicate.original.is_inlined
            and (at := duplicate.original.address) in own
        ):
            symbols[at].add(
                duplicate.symbol.name.partition("@")[0] if duplicate.symbol else duplicate.name
            )
            if not duplicate.symbol or duplicate.symbol.address != at:
                symbols[at].add(duplicate.original.symbol)
    readable = demangled(name for names in symbols.values() for name in names)
    merged = dict(own)
    for address, names in symbols.items():
        shown = {readable.get(name) or printable(name) for name in names}
        function, known = own[address]
        merged[address] = _Candidate(
            function._replace(name="|".join(sorted(shown))), known | names | shown
        )
    return merged


def _matching(program: Binary, candidates: dict[int, _Candidate], pattern: str) -> set[int]:
    if "@" in pattern:
        copies = program.functions(parse_pattern(pattern))
        found = {copy.address for copy in copies if not copy.is_inlined} & candidates.keys()
    else:
        found = {
            address
            for address, (_, names) in candidates.items()
            if pattern in names or any(fnmatchcase(name, pattern) for name in names)
        }
    if found:
        return found
    near = did_you_mean(pattern, (each.function.name for each in candidates.values()))
    raise StapyError(
        "no-such-function",
        f"no function that {program} calls matches '{pattern}'",
        hint=near or "an inlined function is not called, and one of a library needs --libcalls",
    )


def _left_out(obstacle: Obstacle, names: list[str]) -> Diagnostic:
    listed = ", ".join(sorted(names)[:_NAMES_LISTED])
    if len(names) > _NAMES_LISTED:
        listed += f" and {len(names) - _NAMES_LISTED} more"
    message = f"left out for being {obstacle.predicate}: {listed}"
    return Diagnostic(obstacle.code, message, hint=obstacle.hint)


def _nothing_to_follow(
    program: Binary, warnings: list[Diagnostic], *, has_functions: bool
) -> StapyError:
    if warnings:
        code, message, _, hint, _ = warnings[0]
        return StapyError(code, f"no function of {program} can be probed; {message}", hint=hint)
    if has_functions:
        message = "--exclude leaves no function to follow"
        return StapyError("no-such-function", message, hint="exclude fewer")
    message = f"{program} has no symbols for its functions"
    return StapyError("no-such-function", message, hint=f"{_UNSTRIP}; --libcalls needs none")
