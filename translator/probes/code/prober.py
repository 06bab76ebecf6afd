"""What the families that probe code have in common: the kernel's, modules' and processes'."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.diagnostics import Diagnostic, Reporter, StapyError, internal_fault
from stapy.probes.code.patterns import quoted
from stapy.probes.traits import Site
from stapy.support.damage import DamageError, UnsupportedError

_POINTS_SHARED = 1 << 14


class Obstacle(NamedTuple):
    """Why an instruction cannot be probed."""

    code: str
    predicate: str
    """Follows a function's name and "is"."""
    hint: str
    warning_code: str = "sites-left-out"
    """For the warning that counts the sites which a wildcard has left out for it."""

    def diagnostic(self, subject: str) -> Diagnostic:
        """The error for a function, or another `subject`, that has this obstacle."""
        message = f"cannot probe {subject}: it is {self.predicate}"
        return Diagnostic(self.code, message, hint=self.hint)


class Prober(NamedTuple):
    """How one family probes the code of one program."""

    program: Binary
    prefix: str
    """The probe point up to `.function` or `.statement`."""
    obstacle_at: Callable[[int], Obstacle | None]
    site_at: Callable[[int], Site]
    site_at_jump: Callable[[int], Site] | None = None
    """For one that must fire only if a jump is taken, where `site_at` would fire regardless."""


_INDIRECT = Obstacle(
    "indirect-function",
    "an IFUNC, which only chooses the code that calls will reach",
    "probe the implementations that it chooses from, as with a wildcard",
)


def probeable(
    copies: list[FunctionInstance],
    prober: Prober,
    reporter: Reporter,
    subject: str,
    *,
    on_return: bool = False,
    needs_own_code: bool = False,
) -> list[FunctionInstance]:
    """Leaves out, and counts, the instances that cannot be probed, unless that leaves none.

    With `needs_own_code`, a function's inlined instances alone are no answer either.
    """
    usable, refused = [], []
    for copy in copies:
        address = copy.address if on_return else copy.body_address
        if obstacle := _INDIRECT if copy.is_indirect else _obstacle_at(prober, address):
            refused.append((copy, obstacle))
        else:
            usable.append(copy)
    own_code = [(copy, obstacle) for copy, obstacle in refused if not copy.is_inlined]
    if not usable or (needs_own_code and own_code and all(copy.is_inlined for copy in usable)):
        copy, obstacle = (own_code or refused)[0]
        what = copy.name if copy.view is None else f"{copy.name} at line {copy.line}"
        raise StapyError(*obstacle.diagnostic(what))
    for obstacle, count in Counter(obstacle for _, obstacle in refused).items():
        message = f"left out {count} of the {len(copies)} {subject} for being {obstacle.predicate}"
        reporter.warn(Diagnostic(obstacle.warning_code, message, hint=obstacle.hint))
    return usable


def _obstacle_at(prober: Prober, address: int) -> Obstacle | None:
    """A function that cannot be analysed must not keep the others from being probed."""
    try:
        return prober.obstacle_at(address)
    except (StapyError, DamageError, UnsupportedError, OSError):
        raise  # These concern the whole file or the target.
    except Exception as error:
        fault = internal_fault(error)
        return Obstacle(fault.code, f"code on which {fault.message}", fault.hint, fault.code)


def source_of(copy: FunctionInstance) -> str:
    """`"NAME@FILE:LINE"` in quotes, as a probe point names a function instance."""
    return quoted(f"{copy.full_name}@{copy.file}:{copy.line}" if copy.file else copy.full_name)


def point_of(prefix: str, copy: FunctionInstance, suffix: str = "") -> str:
    """Spells `prefix("name@file:line")suffix`. A function's inlined instances share one string."""
    return _point(prefix, copy.full_name, copy.file, copy.line, suffix)


@lru_cache(_POINTS_SHARED)
def _point(prefix: str, name: str, file: str, line: int, suffix: str) -> str:
    return f"{prefix}({source_of(FunctionInstance(name, 0, 0, file=file, line=line))}){suffix}"


def listed(copies: Iterable[FunctionInstance]) -> str:
    """The first three names of these functions and a count of the rest, for a message."""
    names = sorted({copy.name for copy in copies})
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
