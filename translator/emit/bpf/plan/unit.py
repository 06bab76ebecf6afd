"""The state that the handlers of one BPF object share."""

from __future__ import annotations

from dataclasses import dataclass, field

from stapy.emit.bpf.interface import BpfOptions
from stapy.emit.bpf.kernel.relocations import Relocations
from stapy.emit.bpf.plan.error_messages import Reasons
from stapy.emit.bpf.plan.fast_paths import KeyCache
from stapy.emit.bpf.plan.growth import Growths
from stapy.emit.bpf.plan.scratch_layout import Space
from stapy.emit.bpf.plan.sharing import Shared
from stapy.emit.bpf.plan.string_bounds import Lengths
from stapy.emit.tables import Numbering, Tables
from stapy.ir.program import Global
from stapy.ir.regex import Regex


@dataclass
class BpfUnit:
    """What the handlers of one object share while they are written."""

    options: BpfOptions
    tables: Tables
    lengths: Lengths
    shared: dict[Global, Shared]
    growths: Growths
    space: Space = field(default_factory=Space)
    reasons: Reasons = field(default_factory=Reasons)
    relocations: Relocations = field(default_factory=Relocations)
    headers: set[str] = field(default_factory=set)
    primitives: set[str] = field(default_factory=set)
    regexes: set[Regex] = field(default_factory=set)
    visitors: Numbering[tuple[Global, tuple[str, ...], bool]] = field(default_factory=Numbering)
    """The callbacks of walks: the array, the lines, and whether its key index is walked."""
    constants: dict[str, int | str] = field(default_factory=dict)
    """More for the headers, by their names after SP_."""
    dispatch: bytearray = field(default_factory=bytearray)
    """The map sp_dispatch."""
    styles: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For showing arguments: the function of each, and its place among the literals."""
    key_caches: dict[Global, KeyCache] = field(default_factory=dict)
    saved_sizes: list[int] = field(default_factory=list)
    """Those of the records that last from the entry of a call to its return."""
    records_user_calls: bool = False
    names_addresses: bool = False
    """Something takes a backtrace or names an address, for which the loader has tables."""
    names_kernel: bool = False
    explains_errors: bool = False
    keeps_groups: bool = False
    """Something asks for the groups of a match."""
