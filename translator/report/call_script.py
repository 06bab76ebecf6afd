"""The script that `stapy calls` runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.goroutines import goroutine_id_offset
from stapy.diagnostics import Diagnostic, Note, StapyError
from stapy.errors import NoProcessError, NoProgramError, NotElfError
from stapy.probes.binaries import is_library, module_opener, open_user_object
from stapy.probes.code.patterns import quoted
from stapy.probes.family import ResolveContext
from stapy.probes.user.objects import open_libraries
from stapy.report.call_choice import Choice, Wishes, choose_functions
from stapy.report.call_events import kernel_points, system_call_points
from stapy.report.call_sites import SitePlanner
from stapy.report.call_table import (
    END_OF_TABLE,
    FILE_SPACING,
    FIRST_LINES,
    STUB_RETURN,
    CallTable,
    HitRole,
)
from stapy.report.call_values import Arguments, Signature, signature_of
from stapy.report.templates import render

_MOST_FUNCTIONS, _MOST_SITES = 10_000, 30_000


class CallRequest(NamedTuple):
    """What `stapy calls` is to follow and show. A `depth` of 0 sets no limit."""

    wishes: Wishes
    program: str | None = None
    """By default that of -c or -x."""
    shows_values: bool = False
    kernel_functions: Sequence[str] = ()
    system_calls: Sequence[str] = ()
    depth: int = 0
    least_ns: int = 0


def calls_script(request: CallRequest, context: ResolveContext) -> str:
    """Writes the script that traces the calls of `request`."""
    try:
        return _script(request, context)
    except StapyError as error:
        if request.program is None and _is_not_a_program(context):
            hint = "name the program whose calls you want with --program PATH"
            if not context.command:
                message = "cannot tell which program to follow"
                raise NoProcessError("no-process", message, hint=hint) from None
            note = Note(f"if '{context.command}' only starts another program, {hint}")
            error.diagnostic = error.diagnostic._replace(notes=(*error.diagnostic.notes, note))
        raise


def _is_not_a_program(context: ResolveContext) -> bool:
    """As when the command is a script, or starts with a word of the shell."""
    try:
        open_user_object(None, context, follows_scripts=False)
    except StapyError as error:
        return isinstance(error, NoProcessError | NoProgramError | NotElfError)
    return False


class _Probes(NamedTuple):
    """The probes on one file, with its own addresses."""

    point: str
    base: int
    code_end: int
    plain: list[int]
    strings: list[int]
    """The sites at which a result is a string."""
    stub_returns: dict[bool, list[str]]
    """The stubs whose returns are probed, by whether their results are strings."""
    arguments: list[Arguments]

    @property
    def reads_strings(self) -> bool:
        has_argument = any("%s" in each.format for each in self.arguments)
        return bool(self.strings or True in self.stub_returns or has_argument)


def _script(request: CallRequest, context: ResolveContext) -> str:
    file, program = open_user_object(request.program, context)
    # The script finds where the file is mapped from where the process's own code ends.
    if is_library(file):
        message = f"{program} is a library, and not a program"
        hint = "name the program that uses it, and add --library"
        raise StapyError("unsupported-program", message, hint=hint)
    files = {"process(@PROGRAM)": program}
    for name in request.wishes.libraries:
        for each, library in open_libraries(file, name, context):
            files[f"process(@PROGRAM).library({quoted(each.path)})"] = library
    machine = program.architecture
    table = CallTable(file.path, machine.entry_frame_offset, request.depth, request.least_ns)
    with program.decoding():
        choices = choose_functions(list(files.values()), request.wishes)
    _check_count(sum(len(each.functions) for each in choices), _MOST_FUNCTIONS, "functions")
    probes, is_any_described = [], False
    for number, ((point, binary), choice) in enumerate(zip(files.items(), choices, strict=True)):
        own, base = CallTable() if number else table, number * FILE_SPACING
        own.functions = choice.functions
        with binary.decoding():
            (planner := SitePlanner(binary, own, choice)).plan()
            _check_count(len(table.sites) + len(own.sites) * bool(number), _MOST_SITES, "probes")
            signatures = _add_values(binary, own, choice, context) if request.shows_values else []
        is_any_described |= bool(signatures)
        arguments = {x.arguments.address: x.arguments for x in signatures if x.arguments}
        probes.append(
            _probes_of(point, base, binary, own, planner.callees, choice.stubs, arguments)
        )
        if number:
            table.add_library(own, base)
    warnings = [warning for each in choices for warning in each.warnings]
    if request.shows_values and not is_any_described:
        message = f"nothing describes the chosen functions of {program}, so they show no values"
        hint = "build it with -g, or declare them in a header for --prototypes"
        warnings.append(Diagnostic("no-debuginfo", message, hint=hint))
    for warning in warnings:
        context.reporter.warn(warning)
    table.left_out = [each.message for each in warnings if each.message.startswith("left out")]
    return render(
        "calls.stp.j2",
        path=file.path,
        go=_goroutines(program, request),
        header=[FIRST_LINES[-1].decode().strip(), *table.lines(), END_OF_TABLE.decode().strip()],
        is_movable=file.kind == "dynamic",
        files=probes,
        registers=_register_numbers(machine, context.target.architecture),
        word_size=machine.word_size,
        stub_return=STUB_RETURN,
        without_mode=" & ~1" * machine.has_thumb,
        shows_values=request.shows_values,
        kernel=kernel_points(request.kernel_functions, context),
        system_calls=system_call_points(request.system_calls, context),
    )


def _probes_of(
    point: str,
    base: int,
    program: Binary,
    table: CallTable,
    callees: dict[int, int],
    stubs: dict[int, str],
    arguments: dict[int, Arguments],
) -> _Probes:
    strings = _sites_with_strings(table, callees) - arguments.keys()
    returning = {
        at + STUB_RETURN: name for at, name in stubs.items() if at + STUB_RETURN in table.sites
    }
    stub_returns: dict[bool, list[str]] = {}
    for address, name in returning.items():
        stub_returns.setdefault(address in strings, []).append(name)
    return _Probes(
        point,
        base,
        max(each.address + each.file_size for each in program.file.segments if each.is_code),
        sorted(table.sites.keys() - arguments.keys() - strings - returning.keys()),
        sorted(strings - returning.keys()),
        stub_returns,
        list({each.point: each for each in arguments.values()}.values()),
    )


def _goroutines(program: Binary, request: CallRequest) -> tuple[int, int, int] | None:
    """The goroutine's register, the offset of its ID, and the function in which it ends."""
    if not program.go.code:
        return None
    if request.kernel_functions or request.system_calls:
        message = (
            f"the goroutines of {program} change threads, so the kernel's calls cannot be nested"
        )
        raise StapyError("unsupported-program", message, hint="leave out --kernel and --syscall")
    machine = program.architecture
    with program.decoding():
        if (offset := goroutine_id_offset(program)) is None:
            raise program.missing_dwarf(f"following Go 1.{program.go.version}")
        ends = (
            x for x in program.go.functions if x.name == "runtime.goexit1" and not x.is_assembly
        )
        return (
            machine.dwarf_registers.index(machine.go.goroutine),
            offset,
            min(x.address for x in ends),
        )


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        message = f"that would take {count} {what}, and the limit is {limit}"
        raise StapyError("too-many-sites", message, hint="choose some with --function or --exclude")


def _add_values(
    program: Binary, table: CallTable, choice: Choice, context: ResolveContext
) -> list[Signature]:
    found, slots = [], {each.slot: name for each, name in choice.slot_calls.items()}
    for address, function in table.functions.items():
        name = choice.stubs.get(address) or slots.get(address)
        if not (signature := signature_of(program, module_opener(context), address, name)):
            continue
        # Before a call instruction, the arguments are not all where a prototype has them.
        found.append(signature._replace(arguments=None) if address in slots else signature)
        table.functions[address] = function._replace(result=signature.result)
        if arguments := found[-1].arguments:
            table.add_role(arguments.address, HitRole.ARGUMENTS, address)
    return found


def _sites_with_strings(table: CallTable, callees: dict[int, int]) -> set[int]:
    """Those at which the result of a call is known to be a string."""
    returning = {at for at, function in table.functions.items() if function.result[0] == "s"}
    return {
        address
        for address, site in table.sites.items()
        if callees.get(address) in returning
        or (HitRole.RETURN in site.roles and site.function in returning)
    }


def _register_numbers(machine: Architecture, kernel: Architecture) -> tuple[int, int, int | None]:
    """Those of the program counter, the stack pointer and the link register."""
    names, link = machine.dwarf_registers, machine.link_register
    counter = len(kernel.dwarf_registers) - 1
    return counter, names.index(machine.stack_pointer), names.index(link) if link else None
