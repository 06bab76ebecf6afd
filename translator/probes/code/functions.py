"""`.function`, with `.call`, `.inline`, `.exported` and `.return`."""

from __future__ import annotations

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.transfers import function_with_code_at, transfers_in
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern, is_glob
from stapy.debuginfo.processors.instructions import UndecodableError
from stapy.debuginfo.scoped_names import with_readable_names
from stapy.debuginfo.scopes.scope import FunctionScope, ProgramOpener, ReturnScope
from stapy.diagnostics import AbsentError, Diagnostic, Reporter, StapyError, did_you_mean
from stapy.errors import AbsentFunctionError, InlinedFunctionError
from stapy.probes.binaries import module_opener
from stapy.probes.code.conditional import on_every_pass
from stapy.probes.code.patterns import parse_pattern
from stapy.probes.code.prober import Obstacle, Prober, listed, point_of, probeable
from stapy.probes.family import Match, Parameters, ResolveContext

_NAMES_COMPARED_IN_FULL = 2000


def find_functions(program: Binary, text: str, pattern: FunctionPattern) -> list[FunctionInstance]:
    """The instances of the functions that match. Raises an error if there are none.

    `one|two`, as a listing names merged functions, stands for either.
    """
    names = [pattern.name] if "operator|" in pattern.name else pattern.name.split("|")
    copies = [copy for name in names for copy in program.functions(pattern._replace(name=name))]
    if names[1:]:
        places = {(copy.address, copy.entry, copy.view): copy for copy in copies}
        copies = list(places.values())
    if copies:
        return (
            copies
            if pattern.name.lstrip("*").startswith(("_Z", "_R"))
            else with_readable_names(copies)
        )
    raise no_such_function(program, pattern, text)


def match_functions(
    copies: list[FunctionInstance],
    text: str,
    parameters: Parameters,
    prober: Prober,
    around: ResolveContext,
) -> list[Match]:
    """The sites of those function instances that the point's suffixes ask for."""
    is_named = not is_glob(text.partition("@")[0])
    copies = probeable(
        _of_wanted_kind(copies, parameters, text, around.reporter),
        _refusing_loops(prober, copies) if prober.program.is_kernel else prober,
        around.reporter,
        f"{'copies' if is_named else 'matches'} of '{text}'",
        on_return="return" in parameters,
        needs_own_code=is_named,
    )
    warn_of_merging(copies, around.reporter)
    prober.program.debug_file.release_pages()
    prefix, suffix, opener = (
        f"{prober.prefix}.function",
        suffixes(parameters),
        module_opener(around),
    )
    matches = [
        _match(copy, point_of(prefix, copy, suffix), "return" in parameters, prober, opener)
        for copy in copies
    ]
    return on_every_pass(matches, prober)


def suffixes(parameters: Parameters) -> str:
    """The end of a point as pp() spells it, such as `.return.maxactive(8)`."""
    names = (name for name in ("call", "inline", "exported", "return") if name in parameters)
    limit = f".maxactive({parameters['maxactive']})" if "maxactive" in parameters else ""
    return "".join(f".{name}" for name in names) + limit


def link_address(program: Binary, number: int) -> int:
    """What a number in a probe point means. In a module it counts from the start of .text."""
    text = program.file.section(".text") if program.file.is_relocatable else None
    address = number % (1 << 64) + (text.address if text else 0)
    if not program.file.code_section_at(address):
        raise AbsentError(
            "bad-address",
            f"there is no code at {number % (1 << 64):#x} in {program}",
            hint="give an address as nm or objdump -d shows it for that file",
        )
    return address


def resolve_functions(
    parameters: Parameters, prober: Prober, around: ResolveContext
) -> list[Match]:
    """The sites of `.function`, by a pattern or by an address."""
    program, wanted = prober.program, parameters["function"]
    if isinstance(wanted, int):
        text = f"{wanted % (1 << 64):#x}"
        copies = [function_holding(program, link_address(program, wanted), text)]
        point = f"{prober.prefix}.function({text}){suffixes(parameters)}"
        matches = match_functions(copies, text, parameters, prober, around)
        return [match._replace(point=point) for match in matches]
    pattern = parse_pattern(text := str(wanted))
    if is_glob(pattern.name) and {"call", "exported", "return"} & parameters.keys():
        pattern = pattern._replace(wants_all_inlined=False)
    copies = find_functions(program, text, pattern)
    return match_functions(copies, text, parameters, prober, around)


def function_holding(program: Binary, address: int, text: str) -> FunctionInstance:
    """The out-of-line instance of the function that has `address`. Raises `bad-address`."""
    symbol = program.symbols.function_holding(address)
    if symbol:
        copies = program.functions(FunctionPattern(symbol.source_name))
        called = [copy for copy in copies if not copy.is_inlined]
        # A fragment has no entry of its own.
        if len(called) != 1 or not symbol.is_fragment:
            called = [copy for copy in called if copy.address == symbol.address]
        if called:
            return called[0]
    message = f"no function of {program} is entered at or before {text}"
    raise AbsentError("bad-address", message, hint="name the function, or use .statement")


def _match(
    copy: FunctionInstance, point: str, on_return: bool, prober: Prober, opener: ProgramOpener
) -> tuple[int, Match]:
    view = (prober.program, opener, copy)
    if not on_return:
        address = copy.body_address
        scope = FunctionScope(*view, address)
        return address, Match(prober.site_at(address), point, copy.full_name, scope)
    scopes = ReturnScope(*view, copy.address), FunctionScope(*view, copy.address)
    return copy.address, Match(prober.site_at(copy.address), point, copy.full_name, *scopes)


def _of_wanted_kind(
    copies: list[FunctionInstance], parameters: Parameters, text: str, reporter: Reporter
) -> list[FunctionInstance]:
    inlined = [copy for copy in copies if copy.is_inlined]
    called = [copy for copy in copies if not copy.is_inlined]
    if "inline" in parameters:
        if inlined:
            return inlined
        raise AbsentFunctionError(
            "no-such-function", f"'{text}' is never inlined", hint="leave out .inline"
        )
    if "exported" in parameters:
        if exported := [copy for copy in called if copy.is_external]:
            return exported
        message = f"'{text}' matches no function that other source files can call"
        raise AbsentFunctionError("no-such-function", message, hint="leave out .exported")
    if "call" not in parameters and "return" not in parameters:
        return copies
    if not called:
        raise InlinedFunctionError(
            "inlined-function",
            f"'{text}' is inlined wherever it is used, so it has no call or return to probe",
            hint="probe it without .call or .return, or build it with __attribute__((noinline))",
        )
    if "return" in parameters and inlined:
        places = ", in 1 place" if len(inlined) == 1 else f", in {len(inlined)} places"
        if is_glob(text.partition("@")[0]):
            places = ""  # They have not all been sought.
        reporter.warn(
            Diagnostic(
                "inlined-return",
                f"the return probe misses the inlined calls of {listed(inlined)}{places}",
                hint="to pair entries with returns, put .call on the entry probe",
            )
        )
    return called


def _refusing_loops(prober: Prober, copies: list[FunctionInstance]) -> Prober:
    """No instruction of a function that opens with a loop runs just once for each call."""
    heads = {copy.address for copy in copies if _opens_with_loop(copy, prober.program)}
    loop = Obstacle(
        "entry-in-loop",
        "code that opens with a loop, so a probe would fire for each round",
        "probe its callers, or build it with CONFIG_FUNCTION_TRACER; .statement counts the rounds",
    )
    return prober._replace(
        obstacle_at=lambda at: prober.obstacle_at(at) or (loop if at in heads else None)
    )


def _opens_with_loop(copy: FunctionInstance, program: Binary) -> bool:
    code = program.file.code(copy.address, copy.size) if copy.size else b""
    if not program.instructions_at(copy.address).opens_with_loop(code):
        return False
    function = function_with_code_at(program, copy.address)
    try:
        return not function or any(
            each.kind == "jump" and each.number == copy.address
            for each in transfers_in(program, function)
        )
    except UndecodableError:
        return True


def warn_of_merging(copies: list[FunctionInstance], reporter: Reporter) -> None:
    """Warns if the compiler or the linker has merged any of these functions with another."""
    if names := sorted({copy.merged_name for copy in copies if "|" in copy.merged_name}):
        more = f", and {len(names) - 1} more sets like it" if names[1:] else ""
        reporter.warn(
            Diagnostic(
                "merged-function",
                "identical functions were merged, so their calls are reported together, "
                f"as {names[0][:200]}{more}",
                hint="build it with -fno-ipa-icf, and link it without --icf",
            )
        )


def no_such_function(program: Binary, pattern: FunctionPattern, text: str) -> StapyError:
    """The error for a pattern that matches nothing, with a hint at near names or other files."""
    hint = ""
    if pattern.file and not is_glob(pattern.name):
        elsewhere = program.functions(FunctionPattern(pattern.name))
        places = sorted({f"{copy.file}:{copy.line}" for copy in elsewhere if copy.file})
        hint = f"it is defined at {', '.join(places[:4])}" if places else ""
    hint = hint or _near_names(pattern.name.strip("*"), program.function_names())
    if not program.has_dwarf:
        hint += " without debug information, static and inlined functions may not be found"
    return AbsentFunctionError(
        "no-such-function",
        f"no function in {program} matches '{text}'",
        hint=hint.strip() or "check the name and the file, or try a wildcard",
    )


def _near_names(name: str, known: set[str]) -> str:
    if len(known) > _NAMES_COMPARED_IN_FULL:
        # Two slips of the hand leave one third of a name as it was.
        third = max(len(name) // 3, 1)
        parts = name[:third], name[third:-third], name[-third:]
        known = {
            other
            for other in known
            if abs(len(other) - len(name)) <= 4 and any(part in other for part in parts)
        }
    return did_you_mean(name, known)
