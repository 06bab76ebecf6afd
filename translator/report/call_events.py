"""The probe points for the kernel's functions and system calls that `stapy calls` nests."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from stapy.debuginfo.model.functions import is_glob
from stapy.probes.code.patterns import quoted
from stapy.probes.family import ResolveContext
from stapy.probes.kernel import function as kernel_function
from stapy.probes.trace import syscall


def kernel_points(patterns: Sequence[str], context: ResolveContext) -> list[str]:
    """The probe points for the globs of --kernel, which match no function twice."""

    def names_of(pattern: str) -> set[str]:
        parameters = {"kernel": None, "function": pattern, "call": None}
        return {each.function for each in kernel_function.resolve(parameters, context)}

    # A name alone needs no description of the kernel.
    return [
        f"{'kprobe' if _is_name(each) else 'kernel'}.function({quoted(each)})"
        for each in _without_overlap(patterns, names_of)
    ]


def system_call_points(patterns: Sequence[str], context: ResolveContext) -> list[str]:
    """The probe points for the globs of --syscall, which match no system call twice."""

    def names_of(pattern: str) -> set[str]:
        matches = syscall.resolve({"syscall": None, "*": pattern}, context)
        return {each.point.removeprefix("syscall.") for each in matches}

    return [f"syscall.{each}" for each in _without_overlap(patterns, names_of)]


def _is_name(pattern: str) -> bool:
    return not is_glob(pattern) and "@" not in pattern


def _without_overlap(patterns: Iterable[str], names_of: Callable[[str], set[str]]) -> list[str]:
    """What two patterns match would be probed twice, and would seem to call itself."""
    ordered = sorted(dict.fromkeys(patterns), key=_is_name)
    if len(ordered) < 2:
        return ordered
    kept: list[str] = []
    taken: set[str] = set()
    for pattern in ordered:
        names = {pattern} if _is_name(pattern) else names_of(pattern)
        kept += [pattern] if names.isdisjoint(taken) else sorted(names - taken)
        taken |= names
    return kept
