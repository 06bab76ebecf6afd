"""The return addresses that are known before a run: those of direct calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.transfers import function_with_code_at, instruction_starts
from stapy.debuginfo.processors.instructions import Branch, UndecodableError


class CallSites:
    """An index of a program's direct calls and jumps, by their targets."""

    def __init__(self, program: Binary) -> None:
        self._program = program
        self._branches: dict[int, list[Branch]] = defaultdict(list)
        """By target. Some come of bytes that only look like one."""
        for section in program.file.sections:
            if section.holds_code_at(section.address):
                code = bytes(program.file.contents(section.name))
                for branch in program.instructions.direct_branches(code, section.address):
                    self._branches[branch.target].append(branch)

    def return_addresses(self, target: int) -> Iterator[int | None]:
        """The addresses after the calls of `target`, and of the functions that jump to it.

        None stands for a call that no instruction follows.
        """
        program, targets = self._program, [target]
        for branch in (each for at in targets for each in self._branches[at]):
            caller = function_with_code_at(program, branch.start)
            if not caller or program.is_thumb(branch.start):
                continue
            with suppress(UndecodableError):
                starts = instruction_starts(program, caller)
                if branch.start in starts and branch.is_call:
                    yield branch.end if branch.end in starts else None
                elif branch.start in starts and caller.address not in targets:
                    targets.append(caller.address)
