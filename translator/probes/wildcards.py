"""How a wildcard that stands for several files, modules or points treats those that fail."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from stapy.diagnostics import AbsentError, Diagnostic, Reporter, StapyError
from stapy.errors import AbsentFunctionError, NeedsKernelError

_Part = TypeVar("_Part")
_Found = TypeVar("_Found")


def from_each(
    parts: Collection[_Part],
    find: Callable[[_Part], Iterable[_Found]],
    reporter: Reporter,
    kind: str = "files",
) -> list[_Found]:
    """All that `find` gives for the parts. It is enough that one of them has anything.

    A part that has nothing is passed over. One that is refused or damaged is left out with a
    warning, or is the error if nothing else was found.
    """
    found: list[_Found] = []
    absences: list[StapyError] = []
    refusals: list[StapyError] = []
    for part in parts:
        try:
            found += find(part)
        except NeedsKernelError:
            raise  # The runtime is the wrong one for the script, not just for this part.
        except StapyError as error:
            (absences if isinstance(error, AbsentError) else refusals).append(error)
    if refusals and not found:
        raise refusals[0]
    if absences and not found:
        # A part that has the function, and lacks only its line or label, says the most.
        raise min(absences, key=lambda error: isinstance(error, AbsentFunctionError))
    if refusals:
        first = refusals[0].diagnostic
        message = f"left out {len(refusals)} of the {len(parts)} {kind} that match: {first.message}"
        if kind == "files":
            reporter.warn(Diagnostic("files-left-out", message, hint=first.hint))
        else:
            reporter.warn(Diagnostic("sites-left-out", message, hint=first.hint))
    return found
