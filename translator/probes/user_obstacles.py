"""Where a uprobe would never fire, or would harm the program. The kernel accepts all of these."""

from __future__ import annotations

import re
from collections.abc import Callable

from stapy.debuginfo.instructions import LONGEST_INSTRUCTION
from stapy.debuginfo.program import Program
from stapy.diagnostics import Diagnostic, Reporter, StapyError
from stapy.probes.family import Match
from stapy.probes.prober import Obstacle
from stapy.probes.sites import UserSite

THUMB = Obstacle(
    "thumb-code",
    "Thumb code, which the kernel's uprobes cannot take",
    "build the code that you probe with -marm",
)

# A return probe replaces a call's return address with that of a trampoline, good for one return.
_UNSAFE_RETURN, _PROBE_ENTRY = "unsafe-return", "probe its entry, or the function that calls it"
_NOT_CALLED = Obstacle(
    _UNSAFE_RETURN,
    "entered without a call, so a return probe would damage the stack",
    "probe it without .return",
)
_RETURN_OBSTACLES = {
    r"_*(?:sig)?setjmp|_*(?:get|swap)context": Obstacle(
        _UNSAFE_RETURN,
        "able to return twice, which a return probe would turn into a crash",
        _PROBE_ENTRY,
    ),
    r"__cxa_(?:re)?throw|_ZSt\d+__throw\w*|_Unwind_(?:RaiseException|Resume\w*|ForcedUnwind)": (
        Obstacle(
            _UNSAFE_RETURN,
            "the start of an exception, which could not get past a return probe",
            "probe it without .return",
        )
    ),
    r"_start|_dl_start_user|_dl_runtime_(?:resolve|profile)\w*|__restore_rt|__start_?context": (
        _NOT_CALLED
    ),
}
_READERS_OF_CALLER = ("dlopen", "dlmopen", "dlsym", "dlvsym")


def obstacle_at(program: Program, address: int) -> Obstacle | None:
    if program.symbols.is_thumb(address):
        return THUMB
    code = program.file.code(address, LONGEST_INSTRUCTION)
    if instruction := program.instructions.uprobe_obstacle(code):
        return Obstacle(
            "unprobeable-instruction",
            f"entered at {instruction}, which the kernel's uprobes cannot take",
            "build it with -fpatchable-function-entry=1, or probe a function that calls it",
        )
    return None


def probed_instead(program: Program, address: int) -> int:
    """`address`, or a later one at which a handler sees the same."""
    if obstacle_at(program, address) in (None, THUMB):
        return address
    if not (function := program.symbols.function_holding(address)):
        return address
    code = program.file.code(function.address, function.size)
    return address + program.instructions.entry_detour(code, address - function.address)


def return_obstacle_at(program: Program, address: int) -> Obstacle | None:
    names = (symbol.source_name for symbol in program.symbols.functions_at(address))
    # A library's entry point means nothing, and old linkers put it at the first function.
    is_entry = address == program.file.entry and program.file.section(".interp") is not None
    by_name = next(filter(None, map(return_obstacle_of, names)), None)
    return _NOT_CALLED if is_entry else by_name


def return_obstacle_of(name: str) -> Obstacle | None:
    return next(
        (why for names, why in _RETURN_OBSTACLES.items() if re.fullmatch(names, name)), None
    )


def uses_exceptions(program: Program) -> bool:
    return _mentions(program, b"__gxx_personality_v0", b"rust_eh_personality")


def uses_longjmp(program: Program) -> bool:
    return _mentions(program, b"longjmp")


def _mentions(program: Program, *names: bytes) -> bool:
    tables = (program.file, ".dynstr"), (program.debug_file, ".strtab")
    return any(next(file.search(table, [*names]), None) is not None for file, table in tables)


def is_go(program: Program) -> bool:
    return bool(program.file.section(".go.buildinfo") or program.file.section(".gopclntab"))


def refuse_go(program: Program) -> None:
    if is_go(program):
        raise StapyError(
            _UNSAFE_RETURN,
            f"{program} is a Go program, which crashes if it moves a stack under a return probe",
            hint="probe the lines of the function's return statements with .statement",
        )


def warn_of_trampolines(
    program: Program,
    matches: list[Match],
    reporter: Reporter,
    is_crossed: Callable[[int], bool] | None = None,
) -> None:
    """The kernel's return probes mislead whatever looks at return addresses.

    `is_crossed` tells the functions through which another file's exception may pass.
    """
    sites = [(m.function, m.site) for m in matches if isinstance(m.site, UserSite)]
    trampolines = [(name, site.address) for name, site in sites if site.exits is None]
    names = sorted({name for name, _ in trampolines})
    if is_crossed:
        crossed = sorted({name for name, address in trampolines if is_crossed(address)})
    else:
        crossed = names if names and uses_exceptions(program) else []
    if crossed:
        others = f" and {len(crossed) - 1} more" * (len(crossed) > 1)
        message = (
            f"the return instructions of {crossed[0]}{others} cannot be probed, so an "
            "exception that leaves such a call is not caught, and ends the program"
        )
        hint = "probe a function that makes no tail call, or build with -fno-optimize-sibling-calls"
        reporter.warn(Diagnostic("return-and-exceptions", message, hint=hint))
    if readers := [name for name in names if name in _READERS_OF_CALLER]:
        message = (
            f"a return probe hides the caller from {' and '.join(readers)}, so that RTLD_NEXT "
            "and a library's own run path do not work"
        )
        reporter.warn(Diagnostic("return-hides-caller", message, hint=_PROBE_ENTRY))
