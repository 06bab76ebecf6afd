"""Gives each site to the first of a backend's engines that can serve it."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from stapy.diagnostics import Diagnostic, Note
from stapy.emit.engine import Planner
from stapy.engines.registry import EngineRow
from stapy.ir.program import Placement, Program
from stapy.probes.traits import Site
from stapy.targets.target import Target


class Choice:
    """The engine for each site of one script, in one backend."""

    def __init__(
        self,
        program: Program,
        target: Target,
        listed_for: Callable[[Site], list[EngineRow]],
        construct: Callable[[Any], Planner],
    ) -> None:
        """`listed_for` is from the registry, and `construct` makes an engine from its class."""
        self.program, self._target = program, target
        self._listed_for, self._construct = listed_for, construct
        self._candidates: dict[type, list[str]] = {}
        self.engines: dict[str, Planner] = {}
        """Those that have been asked, by name."""
        self._chosen = {
            probe: [self._choose(each.site) for each in probe.placements]
            for probe in program.probes
        }

    def serves(self, site: Site) -> bool:
        """Whether any engine would take a site."""
        return bool(self._choose(site))

    def record(self) -> None:
        """Writes each site's engine into the program, for -p2 and for the emitters."""
        for probe, names in self._chosen.items():
            pairs = zip(probe.placements, names, strict=True)
            probe.placements = [each._replace(engine=name) for each, name in pairs]

    def refusals(self, unlisted: Callable[[Placement], Diagnostic]) -> list[Diagnostic]:
        """An error for each probe that has a site which every engine declines.

        The last engine is the most general, so its reason leads and the others are notes.
        `unlisted` gives the reason where there is no engine to ask.
        """
        refusals = []
        for probe, names in self._chosen.items():
            if "" in names:
                placement = probe.placements[names.index("")]
                *others, last = self._obstacles(placement.site) or [unlisted(placement)]
                notes = (*last.notes, *(Note(each.message) for each in others))
                refusals.append(last._replace(span=probe.handler.span, notes=notes))
        return refusals

    def _choose(self, site: Site) -> str:
        for name in self._candidates_for(site):
            if not self.engines[name].obstacle(site, self._target):
                return name
        return ""

    def _obstacles(self, site: Site) -> list[Diagnostic]:
        engines = (self.engines[name] for name in self._candidates_for(site))
        return [*filter(None, (each.obstacle(site, self._target) for each in engines))]

    def _candidates_for(self, site: Site) -> list[str]:
        if type(site) not in self._candidates:
            listings = self._listed_for(site)
            self._candidates[type(site)] = [each.name for each in listings]
            for name, path, _ in listings:
                if name not in self.engines:
                    module, _, kind = path.partition(":")
                    self.engines[name] = self._construct(getattr(import_module(module), kind))
        return self._candidates[type(site)]
