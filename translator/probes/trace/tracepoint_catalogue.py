"""Which tracepoints a kernel has. Nothing is downloaded to find out.

The headers declare the common ones, and those that modules share. The others are read from the
kernel's image when the headers do not settle a pattern, or from a module that it points to.
"""

from __future__ import annotations

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from stapy.build.trace_headers import Declared, TraceHeaders
from stapy.debuginfo.cache import remembered
from stapy.debuginfo.model.functions import is_glob
from stapy.debuginfo.trace_events import systems_in_module
from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile
from stapy.probes.binaries import has_dwarf_at_hand, kernel_without_dwarf, open_kernel
from stapy.probes.family import ResolveContext
from stapy.probes.trace.tracepoint_image import systems_in_image

_SYMBOL = "__tracepoint_"


class Tracepoint(NamedTuple):
    """A tracepoint's name and system, and whether the image or a module has it."""

    name: str
    system: str
    """Empty if nothing tells."""
    is_built_in: bool
    """False too if nothing tells."""
    module: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.system}:{self.name}" if self.system else self.name


class Catalogue:
    """The tracepoints of one kernel. Each source is read only when it is needed."""

    def __init__(self, context: ResolveContext) -> None:
        self._context = context
        self._kernel = context.target.kernel
        self.release = self._kernel.release

    @cached_property
    def known(self) -> dict[str, Tracepoint]:
        """The tracepoints of the headers and of the image, by name."""
        systems = dict.fromkeys(self._built_in, "")
        systems.update((name, each.system) for name, each in self.declared.items())
        systems.update(self._in_image)
        built_in = {*self._built_in, *self._in_image}
        return {name: Tracepoint(name, systems[name], name in built_in) for name in systems}

    @property
    def has_only_headers(self) -> bool:
        """Whether only headers are known, which miss tracepoints declared beside their code."""
        return not self._built_in and not self._in_image

    def matching(self, system: str, event: str) -> list[Tracepoint]:
        """The tracepoints that match the glob `event`. The system only suggests where to look."""
        if event in self.declared:
            found = {event: Tracepoint(event, self.declared[event].system, event in self._built_in)}
        else:
            found = {name: each for name, each in self.known.items() if fnmatchcase(name, event)}
        if event not in self._built_in:
            modules = (*self._modules_suggested_by(system, event), *self._modules_like(system))
            for module in dict.fromkeys(modules):
                found.update((t.name, t) for t in self._in(module) if fnmatchcase(t.name, event))
        return sorted(found.values())

    def module_of(self, tracepoint: Tracepoint) -> str:
        """The name of the module that has a tracepoint, or "" if none is found."""
        if tracepoint.module or tracepoint.is_built_in:
            return tracepoint.module
        modules = self._modules_suggested_by(tracepoint.system, tracepoint.name)
        having = (m for m in modules if any(t.name == tracepoint.name for t in self._in(m)))
        return next(having, "")

    def options_behind(self, event: str) -> list[str]:
        return self._headers.options_behind(event) if self._headers else []

    @cached_property
    def declared(self) -> dict[str, Declared]:
        return self._headers.declared if self._headers else {}

    @cached_property
    def _headers(self) -> TraceHeaders | None:
        try:
            return TraceHeaders(self._context.target, self._context.reporter)
        except StapyError:
            if self._built_in:
                return None
            raise

    @cached_property
    def _built_in(self) -> set[str]:
        btf = kernel_without_dwarf(self._context).btf
        if btf and (names := btf.names_after("btf_trace_", "__traceiter_")):
            return names
        if not has_dwarf_at_hand(self._context):
            return set()
        kernel = open_kernel(self._context)
        with kernel.decoding():
            symbols = remembered(
                kernel.file, "tracepoints", lambda: list(kernel.symbols.addresses(_SYMBOL))
            )
        tails = (each.removeprefix(_SYMBOL) for each in symbols)
        return {name for name in tails if not name.startswith("ptr_")}

    @cached_property
    def _in_image(self) -> dict[str, str]:
        return systems_in_image(self._context)

    def _modules_like(self, system: str) -> list[str]:
        """A system need not have its module's name: nfs4 is in nfsv4, and hda in snd_hda_core."""
        if is_glob(system) or any(each.system == system for each in self.declared.values()):
            return []
        if system in self._in_image.values():
            return []
        with suppress(StapyError):
            return [each for each in self._kernel.module_names if f"_{system[:3]}" in f"_{each}"]
        return []

    def _modules_suggested_by(self, system: str, event: str) -> list[str]:
        """There are too many to read them all, so only those that are named like it."""
        words = re.split(r"[*?\[]", event)[0].split("_")
        stems = {system.replace("-", "_"), *("_".join(words[: n + 1]) for n in range(len(words)))}
        likely = {stem + ending for stem in stems for ending in ("", "_mod", "_core")}
        with suppress(StapyError):
            return sorted(likely.intersection(self._kernel.module_names))
        return []

    def _in(self, module: str) -> list[Tracepoint]:
        file = ElfFile(self._kernel.module_file(module))
        with file.decoding():
            text = bytes(file.contents("__tracepoints_strings")).decode("latin-1")
            systems = {name: each.system for name, each in self.declared.items()}
            systems.update(systems_in_module(file))
        return [
            Tracepoint(name, systems.get(name, module), False, module)
            for name in re.findall(r"\w+", text)
            if name not in self._built_in
        ]


_latest: dict[object, Catalogue] = {}


def catalogue_of(context: ResolveContext) -> Catalogue:
    """The catalogue of the target's kernel, which all the probes of a script share."""
    if (kernel := kernel_without_dwarf(context)) not in _latest:
        _latest.clear()
        _latest[kernel] = Catalogue(context)
    return _latest[kernel]
