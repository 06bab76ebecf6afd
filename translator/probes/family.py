"""The interface between the elaborator and the probe families.

A family is a module that offers `resolve`, and has its forms listed in `registry.py`. Errors that
it raises need no span: the elaborator places them in the script. `traits.py` says what its sites
must offer.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from stapy.debuginfo.model.expressions import Rendering, ValueExpr
from stapy.diagnostics import Reporter
from stapy.probes.traits import Site
from stapy.targets.target import Target

CALLER_GUARD = "__called_from_target"
"""The context variable that tells whether a `.callee` site was reached from the right function."""

Parameters = Mapping[str, int | str | None]
"""A probe point's components by name: {"kernel": None, "function": "vfs_read"}."""


class Datum(Protocol):
    """A typed piece of the probed program's data. Building on it reads nothing."""

    @property
    def type_name(self) -> str:
        """The type as C spells it, such as `struct file*`."""

    @property
    def type_identity(self) -> Hashable:
        """Equal only for data of one type."""

    @property
    def is_in_user_space(self) -> bool:
        """Whose memory the loads in its value expressions read."""

    def member(self, name: str) -> Datum:
        """`->name`, whether this is a pointer or a struct or union itself."""

    def element(self, index: ValueExpr) -> Datum:
        """`[index]` of an array or through a pointer."""

    def pointer(self) -> Datum:
        """The address of this datum, as `&` gives it."""

    def as_operand(self) -> Datum | None:
        """This pointer after a script has held it, as `Operand(0)`; None if it leads nowhere."""

    def rendering(self, depth: int) -> Rendering:
        """How to print this, as `$$vars` does or, at a depth of 1 or 2, as `$x$` or `$x$$`."""

    def value(self) -> ValueExpr:
        """The datum as a script's long, extended as its type requires.

        A writable datum yields a `Register` or a `Load`, bare or inside one `Bits`, or such
        values `Joined`.
        """


class Scope(Protocol):
    """The variables that can be seen from a site."""

    def variable(self, name: str) -> Datum:
        """`$name`; "return" is the result of a function."""

    def program_variable(self, name: str, module: str | None) -> Datum:
        """`@var("name@file", "module")`."""

    def cast(self, pointer: ValueExpr, type_name: str, module: str | None) -> Datum:
        """`@cast(pointer, "type_name", "module")`; by default in the probed object."""

    def enumerator(self, name: str) -> int:
        """`@enum("name")`."""

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        """The variables that `$$parms`, `$$locals` and `$$return` show, in order."""


@runtime_checkable
class HasTexts(Protocol):
    """A scope in which `$$name` and its like are strings that the site alone decides."""

    @property
    def texts(self) -> Mapping[str, str]:
        """The strings, by what follows the first `$`: {"$name": "sale"}."""


@runtime_checkable
class HasOffers(Protocol):
    """A scope that has variables such as an alias would set."""

    def offers(self) -> Mapping[str, str]:
        """The name of each variable, with the text of its expression."""


class Match(NamedTuple):
    """One site that a probe point stands for."""

    site: Site
    point: str
    """The point with its wildcards resolved, as pp() gives it."""
    function: str = ""
    """The probed function, as ppfunc() gives it."""
    scope: Scope | None = None
    entry_scope: Scope | None = None
    """For a return probe, the scope at the function's first instruction, for `@entry`."""
    guard: str = ""
    """An expression of the script language, which must be true for a hit to count."""


class ResolveContext(NamedTuple):
    """What a family may consult."""

    target: Target
    reporter: Reporter
    command: str | None = None
    """The program that -c runs, or -x names, for a bare `process`."""
    guru_mode: bool = False
    why_no_traps: Callable[[], str] = lambda: "use --runtime=kernel"
    """What to do if the runtime has no traps of its own for 32-bit ARM code. Empty if it has."""
    handlers_can_wait: bool = True
    """Whether a thread can be held in a uprobe while another is placed. Older BPF cannot."""
    has_engine: Callable[[Site], bool] = lambda site: False
    """Whether any engine of the runtime would take a site."""


class Family(Protocol):
    """What the module of a probe family offers."""

    def resolve(self, parameters: Parameters, context: ResolveContext) -> list[Match]:
        """The sites of a point: at least one, or a `StapyError` that says why there is none."""
