"""Which functions of a program `stapy calls` follows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.plt import slot_calls_in, stubs_in
from stapy.debuginfo.processors.instructions import SlotTransfer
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
    """The user's choice of functions: --function, --exclude, --libcalls and --library."""

    patterns: Sequence[str] = ()
    excluded: Sequence[str] = ()
    with_library_calls: bool = False
    libraries: Sequence[str] = ()


class Choice(NamedTuple):
    """The functions to follow, by address, and warnings about those that are left out."""

    functions: dict[int, TracedFunction]
    stubs: dict[int, str]
    """The names of all the program's PLT stubs, chosen or not, by address."""
    slot_calls: dict[SlotTransfer, str]
    """The calls that need no stub. The address of such a function is that of its slot."""
    warnings: list[Diagnostic]


class _Candidate(NamedTuple):
    function: TracedFunction
    names: set[str]
    """All that a pattern may match."""


def choose_functions(files: Sequence[Binary], wishes: Wishes) -> list[Choice]:
    """Picks the wanted functions that can be probed, in a program and in some of its libraries.

    Raises an error if there are none.
    """
    program = files[0]
    refuse_stack_based_go(program)
    stubs = [stubs_in(each.file, each.architecture) for each in files]
    own = [_own_candidates(*each) for each in zip(files, stubs, strict=True)]
    slot_calls = slot_calls_in(program) if wishes.with_library_calls else {}
    imports = stubs[0] | {each.slot: name for each, name in slot_calls.items()}
    # A function of a library that is followed is seen from the inside.
    inside = {name for each in own[1:] for _, names in each.values() for name in names}
    imported = [
        FunctionSymbol(x, at, 0, False, False) for at, x in imports.items() if x not in inside
    ]
    library = _candidates("library", imported) if wishes.with_library_calls else {}
    candidates = [own[0] | library, *own[1:]]

    chosen = (
        _matching(files, candidates, wishes.patterns)
        if wishes.patterns
        else list(map(set, candidates))
    )
    chosen[0] |= set(library) if chosen[0].isdisjoint(library) else set()
    unwanted = _matching(files, candidates, wishes.excluded)
    choices = [
        _probeable(
            file, {at: candidates[n][at].function for at in chosen[n] - unwanted[n]}, stubs[n]
        )
        for n, file in enumerate(files)
    ]
    if not any(each.functions for each in choices):
        warnings = [warning for each in choices for warning in each.warnings]
        raise _nothing_to_follow(program, warnings, has_functions=any(own))
    for file, choice in zip(files, choices, strict=True):
        has_names = file.debug_file.section(".symtab") or file.file.section(".gnu_debugdata")
        if not has_names and not file.go.code:
            message = f"{file} is stripped, so only the functions that it exports are shown"
            choice.warnings.append(Diagnostic("stripped-program", message, hint=_UNSTRIP))
    if wishes.with_library_calls and not imports:
        message = f"{program} calls no library, so --libcalls adds nothing"
        hint = "a program that is linked statically has those functions as its own"
        choices[0].warnings.append(Diagnostic("no-such-stub", message, hint=hint))
    choices[0].slot_calls.update(slot_calls)
    return choices


def _probeable(program: Binary, chosen: dict[int, TracedFunction], stubs: dict[int, str]) -> Choice:
    functions, refused = {}, defaultdict(list)
    for address, function in sorted(chosen.items()):
        is_own = function.kind != "library"
        if is_own and (obstacle := obstacle_at(program, probed_instead(program, address))):
            refused[obstacle].append(function.name)
        else:
            functions[address] = function
    return Choice(functions, stubs, {}, [_left_out(*each) for each in refused.items()])


def _own_candidates(program: Binary, stubs: dict[int, str]) -> dict[int, _Candidate]:
    with program.decoding():
        own = _candidates("user", [each for each in _symbols(program) if each.address not in stubs])
        return _with_merged_names(program, own)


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


def _matching(
    files: Sequence[Binary], candidates: list[dict[int, _Candidate]], patterns: Sequence[str]
) -> list[set[int]]:
    """The addresses in each file. Every pattern must match in one of them."""
    addresses: list[set[int]] = [set() for _ in files]
    for pattern in patterns:
        found = [
            _matching_in(*each, pattern, len(files) > 1)
            for each in zip(files, candidates, strict=True)
        ]
        if not any(found):
            near = did_you_mean(
                pattern, (x.function.name for each in candidates for x in each.values())
            )
            others = "one of a library needs --libcalls or --library"
            raise StapyError(
                "no-such-function",
                f"no function that {files[0]} calls matches '{pattern}'",
                hint=near or f"an inlined function is not called, and {others}",
            )
        addresses = list(map(set.union, addresses, found))
    return addresses


def _matching_in(
    program: Binary, candidates: dict[int, _Candidate], pattern: str, has_others: bool
) -> set[int]:
    if "@" not in pattern:
        return {
            address
            for address, (_, names) in candidates.items()
            if pattern in names or any(fnmatchcase(name, pattern) for name in names)
        }
    copies = (
        [] if has_others and not program.has_dwarf else program.functions(parse_pattern(pattern))
    )
    return {copy.address for copy in copies if not copy.is_inlined} & candidates.keys()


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
