"""What every site says about itself, so that no pass has to know its family."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from stapy.probes.kinds import Kind

if TYPE_CHECKING:
    from stapy.probes.sites import UserObject

    Cell = bool | int | str | UserObject | None | tuple["Cell", ...]
    """A member of a C struct. A file becomes its number among those probed, plus one; None is 0."""


class Table(NamedTuple):
    """Has generated code fill `sp_FAMILY_sites` and `sp_FAMILY_site_count`, from each `row()`.

    The run then arms `sp_FAMILY_family`. Any file of the runtime may define that.
    """

    family: str
    header: str
    """Declares those three, and `struct sp_FAMILY_site`, which starts with the `sp_site *`."""
    bpf_program: str = ""
    """The type of program, as libbpf names it, if runtime/loader/ has the family too."""
    rank: int = 0
    """Lower ones are armed first."""


class Traits(NamedTuple):
    """The facts about a site that the passes and the emitters read in place of its class."""

    kind: Kind
    table: Table | None = None
    """None if it is listed for an engine that lays out its table."""
    is_event: bool = True
    """If not, it waits for the clock or the user. With BPF its handler then runs in the runner."""
    needs_kernel: bool = True
    runs_alone: bool = False
    """No other handler runs meanwhile."""
    is_retried: bool = False
    """A hit that cannot have its locks comes again, rather than being skipped."""
    may_sleep: bool = False
    """On some kernels it can wait for a page, and then restart its handler: see ir/prefetch.py."""
    has_hits: bool = True
    space: Literal["", "kernel", "user", "any"] = ""
    """Whose instruction a hit is at, if that means anything."""
    is_address: bool = False
    """It fits only one build of the kernel."""
    base: Literal["", "kernel", "module"] = ""
    """The part of the kernel whose place in memory must be added to its address."""
    is_by_name: bool = False
    """The running kernel looks its function up."""
    is_piece: bool = False
    """It stands for a call of a function's `.part`, whose arguments are not the function's."""
    is_timer: bool = False
    """It never fires twice at once. In a module it interrupts some task."""
    counter: str | None = None
    """The name by which `@perf` reads it."""
    file: str = ""
    """The path of the script's own file whose reads or writes it serves."""
    reads_keys: bool = False
    silence: str = ""
    """A likely reason, should it never fire."""


class Site(Protocol):
    """A place or a moment at which a handler runs. It is hashable."""

    @property
    def traits(self) -> Traits: ...

    def describe(self) -> str:
        """A few words about the site, for -p2."""


class TabledSite(Site, Protocol):
    """A site that fills its own row of the `Table` in its traits."""

    def row(self, point: str, name: str) -> tuple[Cell, ...]:
        """The members that follow the `sp_site *`. The arguments are pp() and pn()."""
