"""Decides who raises a mark's semaphore: the kernel, as it places the probe, or the module."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

from stapy.debuginfo.binary import Binary
from stapy.diagnostics import StapyError
from stapy.elf.loading import counter_hazard, first_code
from stapy.elf.usdt_notes import Mark
from stapy.probes.sites import Semaphore
from stapy.probes.user.uprobe_limits import obstacle_at
from stapy.targets.target import Target

_SIZE = 2


class SemaphorePlanner:
    """Plans the raising of the semaphores of one file's marks."""

    def __init__(self, program: Binary, target: Target) -> None:
        self._program = program
        self._target = target

    def of(self, mark: Mark) -> Semaphore | None:
        """The semaphore of a mark, or None. Raises `bad-semaphore` if it cannot be raised."""
        if not mark.semaphore:
            return None
        file, subject = self._program.file, f"the semaphore of the mark {mark.name}"
        writable = (segment for segment in file.segments if segment.is_writable)
        if not any(0 <= mark.semaphore - s.address <= s.file_size - _SIZE for s in writable):
            raise StapyError(
                "bad-semaphore",
                f"{subject} is not among the initialised, writable data of {self._program}",
                hint='define it with __attribute__((section(".probes")))',
            )
        if "uprobe-counter" in self._target.debug_sources.ignored:
            hazard = "--without rules out the kernel's counter"
        else:
            hazard = counter_hazard(file, mark.address, mark.semaphore, self._page_size)
        if hazard and not self._starters and not self._program.takes_traps:
            raise StapyError(
                "bad-semaphore",
                f"cannot raise {subject}: {hazard}, and {self._program} runs no code that can be "
                "probed as it is loaded",
                hint="link it with the usual start files, or with GNU ld",
            )
        return Semaphore(mark.semaphore, file.file_offset(mark.semaphore), hazard, self._starters)

    @cached_property
    def _starters(self) -> tuple[tuple[int, int], ...]:
        program = self._program
        if program.takes_traps:
            return ()  # A kernel that allows traps also lets a module see each load.
        return tuple(
            (address, program.file.file_offset(address))
            for address in first_code(program.file)
            if not (program.architecture.has_thumb and address % 4)
            and not obstacle_at(program, address)
        )

    @cached_property
    def _page_size(self) -> int:
        """The largest that is possible, if the kernel's is not known."""
        facts = self._target.architecture.kernel
        with suppress(StapyError):
            if size := facts.page_size(lambda option: self._target.kernel.config.get(option)):
                return size
        return max(facts.page_sizes.values(), default=4096)
