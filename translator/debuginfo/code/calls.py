"""The functions that a function calls directly."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from stapy.debuginfo.dwarf import functions as dwarf_functions
from stapy.debuginfo.dwarf.inline_entries import repeated_entries
from stapy.debuginfo.dwarf.raw_units import Tag
from stapy.debuginfo.dwarf.statements import frame_holding
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.debuginfo.processors.instructions import Branch

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

_PROFILING_HOOKS = ("__fentry__", "mcount", "_mcount", "__gnu_mcount_nc")


class Call(NamedTuple):
    """A direct call, a tail call or an inlined call, with its instruction if it has one."""

    callee: FunctionInstance
    kind: Literal["inlined", "call", "jump"]
    is_fragment: bool
    """Whether the callee is only a piece that was split off a function."""
    branch: Branch | None = None


def calls_of(program: Binary, caller: FunctionInstance) -> Iterator[Call]:
    """Yields the calls that `caller` itself makes, and not those of the functions inlined in it."""
    if caller.entry is None:
        return
    code = program.unit_code(caller.entry)
    inlined = [
        c for c in code.within(caller.entry)[1:] if code.caller_of(c.entry or 0) == caller.entry
    ]
    theirs = [part for copy in inlined for part in code.entry(copy.entry or 0).ranges()]
    for copy in inlined:
        yield Call(copy, "inlined", code.is_rejoined_fragment(copy))
    whole = [c for c in code.within(caller.frame_entry or 0) if not code.is_rejoined_fragment(c)]
    entries = {copy.entry for copy in inlined}
    for copy in repeated_entries(code, whole if inlined else []):
        owners = {copy.entry} if copy.entry else {c.entry for c in whole if c.name == copy.name}
        if owners <= entries:
            yield Call(copy, "inlined", is_fragment=False)

    jumps = _tail_call_marks(program, caller.entry)
    branches = [
        branch
        for part in code.entry(caller.entry).ranges()
        if part
        for branch in program.instructions_at(part.start).direct_branches(
            program.file.code(part.start, len(part)), part.start
        )
        if branch.is_call or ("start", branch.start) in jumps or ("end", branch.end) in jumps
        if branch.target != branch.end or not program.file.is_relocatable
        if program.symbols.functions_at(branch.target)
        if not any(branch.start in other for other in theirs)
    ]
    described = dwarf_functions.starting_at(program, {branch.target for branch in branches})
    for branch in branches:
        symbol = program.symbols.functions_at(branch.target)[0]
        callee = described.get(branch.target)
        if symbol.is_fragment:
            callee = frame_holding(program, symbol.address + program.entry_padding(symbol.address))
        callee = callee or FunctionInstance(symbol.source_name, symbol.address, symbol.address)
        if symbol.name not in _PROFILING_HOOKS:
            yield Call(callee, "call" if branch.is_call else "jump", symbol.is_fragment, branch)


def _tail_call_marks(program: Binary, entry: int) -> set[tuple[str, int]]:
    """Where the jumps that are calls start or end: compilers give one or the other."""
    code, marks = program.unit_code(entry), set()
    tags = {int(Tag.CALL_SITE), int(Tag.GNU_CALL_SITE)}
    # clang lists the calls of inlined functions with those of the function around them.
    scopes = {int(Tag.LEXICAL_BLOCK), int(Tag.INLINED_SUBROUTINE)}
    for found in code.unit.find(tags, scopes, under=code.within(entry)[0].frame_entry):
        site = code.entry(found.offset)
        if site.get("call_tail_call") or site.get("GNU_tail_call"):
            marks.add(("start", site.get("call_pc")))
            marks.add(("end", site.get("call_return_pc") or site.get("low_pc")))
    return marks
