"""The parameters that a portable script reads, whose places the loader checks in each kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stapy.debuginfo.model.conventions import argument_places
from stapy.debuginfo.model.locations import Pieces
from stapy.emit.bpf.interface import Attachment, BpfOptions
from stapy.ir import ops
from stapy.ir.analysis import CallGraph
from stapy.ir.program import Probe, Program
from stapy.probes.family import ResolveContext
from stapy.probes.sites import SymbolSite
from stapy.probes.traits import Site


class Parameter(NamedTuple):
    """A struct sp_relied_parameter."""

    attachment: int
    function: str
    name: str
    position: int
    out_of: int


def parameters_read(
    program: Program, attachments: Iterable[Attachment[Site]], options: BpfOptions
) -> Iterator[Parameter]:
    """The parameters whose registers the handlers read. Only a portable script has any."""
    if not options.target.debug_sources.is_portable:
        return
    from stapy.probes.binaries import kernel_without_dwarf

    architecture, graph = options.target.architecture, CallGraph(program)
    btf = kernel_without_dwarf(ResolveContext(options.target, options.reporter)).btf
    for attachment in attachments:
        number, site = attachment.index, attachment.site
        if not isinstance(site, SymbolSite) or not btf:
            continue
        offsets = _registers_read_on_entry(attachment.probe, site, graph)
        if not offsets or not (prototype := btf.prototype(site.symbol)):
            continue
        names = [name for name, _ in prototype.parameters]
        types = [type_ for _, type_ in prototype.parameters]
        for position, place in enumerate(argument_places(types, prototype.result, architecture)):
            first = place.pieces[0].place if isinstance(place, Pieces) else None
            register = getattr(first, "name", architecture.stack_pointer)
            if not offsets.isdisjoint((architecture.registers[register], None)):
                yield Parameter(number, site.symbol, names[position], position, len(names))


def _registers_read_on_entry(probe: Probe, site: SymbolSite, graph: CallGraph) -> set[object]:
    """By their offsets. None stands for any."""
    handler = probe.entry_handler if site.on_return else probe.handler
    return {
        op.operands[0].value if isinstance(op.operands[0], ops.Constant) else None
        for op in (graph.walk_through(handler.body) if handler else ())
        if isinstance(op, ops.Invoke) and op.primitive.name in ("register", "checked_register")
    }
