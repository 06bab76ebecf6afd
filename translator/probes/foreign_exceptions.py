"""Exceptions that pass through a file which has none of its own, as from a callback of qsort."""

from __future__ import annotations

import re
from contextlib import suppress

from stapy.debuginfo.instructions import HiddenReturnError
from stapy.debuginfo.plt import stubs_in
from stapy.debuginfo.program import Program
from stapy.debuginfo.returns import is_switch
from stapy.debuginfo.symbols import FunctionSymbol
from stapy.debuginfo.transfers import calls_in, transfers_in
from stapy.diagnostics import StapyError
from stapy.probes.family import Surroundings
from stapy.probes.programs import is_library, open_user_object
from stapy.probes.user_objects import Owner
from stapy.probes.user_obstacles import uses_exceptions

_CXX_LIBRARIES = ("libstdc++.", "libc++.", "libc++abi.")
# What the C library and the compiler call for their own needs.
_NEVER_THROWS = re.compile(r"_[^Z].*|mem\w+|str\w+|malloc|calloc|realloc|free")


def runs_beside_exceptions(owner: Owner, surroundings: Surroundings) -> bool:
    """Whether the program that loads a file is known, and it or one of its libraries is C++."""
    from stapy.targets.libraries import LibraryFinder

    is_program = owner.program.file.section(".interp") and not is_library(owner.object)
    known = owner.executable or (owner.object if is_program else None)
    with suppress(StapyError):
        file, program = open_user_object(known.path if known else None, surroundings)
        with program.decoding():
            if uses_exceptions(program):
                return True
        libraries = LibraryFinder(surroundings.target).needs(file.host_path, [])
        return any(each.names[0].name.startswith(_CXX_LIBRARIES) for each in libraries)
    return False


class Callbacks:
    """Finds the functions of a file that can lead to the code of another."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._stubs = stubs_in(program.file, program.architecture)
        self._callees: dict[FunctionSymbol, set[int] | None] = {}

    def may_be_made_by(self, address: int) -> bool:
        seen = set(pending := [address])
        for each in pending:
            if each in self._stubs:
                if not _NEVER_THROWS.fullmatch(self._stubs[each]):
                    return True
            elif function := self._program.function_around(each):
                if function not in self._callees:
                    self._callees[function] = self._find_callees(function)
                if (callees := self._callees[function]) is None:
                    return True
                pending += callees - seen
                seen |= callees
        return False

    def _find_callees(self, function: FunctionSymbol) -> set[int] | None:
        """None if some are not known. A function that never returns is taken to abort."""
        program = self._program
        try:
            transfers = list(transfers_in(program, function))
            calls = [each.target for each in calls_in(program, function)]
        except HiddenReturnError:
            return None
        inside = range(function.address, function.address + function.size)
        exits = [each for each in transfers if each.kind != "jump" or each.number not in inside]
        if not exits:
            return set()
        computed = (each.address for each in exits if each.kind == "computed")
        if None in calls or not all(is_switch(program, at, transfers) for at in computed):
            return None
        return {*filter(None, calls), *(each.number for each in exits if each.kind == "jump")}
