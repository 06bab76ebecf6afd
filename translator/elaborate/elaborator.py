"""Pass 2 from end to end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from stapy.diagnostics import ErrorList, StapyError
from stapy.elaborate import lower
from stapy.elaborate.binding import Binder, Binding
from stapy.elaborate.infer import Inference
from stapy.elaborate.library import Library, home_of
from stapy.elaborate.lower_expressions import Unit, type_of
from stapy.elaborate.offers import names_assigned_in, with_offers
from stapy.elaborate.points import Expansion, PointExpander
from stapy.elaborate.resolve import Policy, Resolver
from stapy.elaborate.summary import summary_of
from stapy.elaborate.symbols import Routine
from stapy.elaborate.tables import Tables
from stapy.elaborate.unify import TypeCell
from stapy.elaborate.warnings import unused_declarations, warnings_about
from stapy.ir.program import EmbeddedText, Placement, Probe, Program
from stapy.probes.family import ResolveContext
from stapy.syntax import ast


class Settings(NamedTuple):
    """The options that change elaboration. `max_string` is MAXSTRINGLEN."""

    max_string: int
    has_kernel: bool = True
    """If not, a probe that needs one is refused before any debug information is sought."""
    skip_bad_variables: bool = False


class _ResolvedProbe(NamedTuple):
    routine: Routine
    saved: list[tuple[ast.Expression, TypeCell]]
    placements: list[Placement]


def elaborate(
    library: Library, context: ResolveContext, settings: Settings, errors: ErrorList
) -> Program:
    """The program that the scripts which were added to `library` make.

    It lacks each point, statement and probe that has put an error in `errors`, and is then fit
    only for more checks. If too little is left for those, the errors are raised.
    """
    try:
        return _Elaborator(library, context, settings, errors).run()
    except StapyError as error:
        errors.add(error)
        raise errors.as_one() from None


class _Elaborator:
    def __init__(
        self, library: Library, context: ResolveContext, settings: Settings, errors: ErrorList
    ) -> None:
        self._library = library
        self._errors = errors
        self._reporter = context.reporter
        self._expander = PointExpander(library, context, has_kernel=settings.has_kernel)
        self._tables = Tables(library, Binder(library, context), errors)
        architecture = context.target.architecture
        self._policy = Policy(
            self._reporter, context.guru_mode, settings.skip_bad_variables, architecture
        )
        self._unit = Unit(architecture, settings.max_string)
        self._inference = Inference(errors)

    def run(self) -> Program:
        probes = [each for written in self._written_probes() for each in self._resolve(written)]
        if not probes or not all(each.overloads for each in self._tables.functions.values()):
            self._errors.raise_all()
        if not probes:
            hint = 'add one, such as: probe begin { println("hello") exit() }'
            raise StapyError("no-probes", "the script has no probe that can fire", hint=hint)

        for symbol in self._tables.globals.values():
            self._inference.declaration(symbol)
        for function in self._tables.functions.values():
            self._inference.function(function)
        self._infer(probes)
        if self._errors:
            # What was left out would make names look unused.
            return self._lower(probes)

        overloads = (each for f in self._tables.functions.values() for each in f.overloads)
        for warning in warnings_about(self._tables, [*(p.routine for p in probes), *overloads]):
            self._reporter.warn(warning)

        summaries = list(self._resolve(self._summaries()))
        self._infer(summaries)
        return self._lower(probes + summaries)

    def _written_probes(self) -> Iterator[list[ast.Probe]]:
        """The scripts' probes, and then those of each tapset that has come into use meanwhile."""
        done = 0
        while files := list(self._library.used.values())[done:]:
            done += len(files)
            yield [each for f in files for each in f.declarations if isinstance(each, ast.Probe)]

    def _summaries(self) -> list[ast.Probe]:
        return [
            summary_of(symbol)
            for symbol in self._tables.globals.values()
            if symbol.is_written and not symbol.is_read
            if not home_of(symbol.declaration).is_library
        ]

    def _resolve(self, probes: list[ast.Probe]) -> Iterator[_ResolvedProbe]:
        binder, announced = self._tables.binder, []
        for written in probes:
            for expansion, probe in self._expand(written):
                parts: list[ast.Node] = [*expansion.prologues, probe.body, *expansion.epilogues]
                handler = binder.announce([*expansion.conditions, *parts], expansion.matches)
                announced.append((probe, expansion, handler))
        for probe, expansion, handler in announced:
            with self._errors.collecting():
                for binding in binder.bind_announced(handler):
                    yield self._resolve_handler(probe, expansion, binding)

    def _expand(self, probe: ast.Probe) -> Iterator[tuple[Expansion, ast.Probe]]:
        for whole in self._expander.expand(probe.points, self._errors):
            for expansion, body in with_offers(whole, probe.body, self._library):
                yield expansion, replace(probe, body=body)

    def _resolve_handler(
        self, probe: ast.Probe, expansion: Expansion, binding: Binding
    ) -> _ResolvedProbe:
        resolver = Resolver(self._tables, self._policy, binding)
        resolver.written_by_user = names_assigned_in(probe.body)
        if binding.is_return:
            resolver.entry = Resolver(self._tables, self._policy, binding, at_entry=True)

        guards = [resolver.statement(_guard(condition)) for condition in expansion.conditions]
        _refuse_locals_in_conditions(resolver)
        blocks = (*expansion.prologues, probe.body, *expansion.epilogues)
        body = ast.Block(probe.span, [*guards, *map(resolver.statement, blocks)])
        offered = set().union(*map(names_assigned_in, (*expansion.prologues, *expansion.epilogues)))
        routine = Routine(probe.span, [], resolver.locals, body, frozenset(offered))

        for local in resolver.entry.locals.values() if resolver.entry else ():
            if not local.is_written:
                message = f"'{local.name}' has no value yet when the function is entered"
                hint = "use only context variables, globals and functions inside @entry()"
                raise StapyError("local-in-entry", message, local.span, hint)
        placements = [
            Placement(match.site, match.point, expansion.name or match.point, match.function)
            for match in binding.matches
        ]
        return _ResolvedProbe(routine, resolver.saved, placements)

    def _infer(self, probes: list[_ResolvedProbe]) -> None:
        for probe in probes:
            for expression, cell in probe.saved:
                self._inference.same(cell, expression)
            self._inference.routine(probe.routine)
        self._inference.finish()

    def _lower(self, probes: list[_ResolvedProbe]) -> Program:
        unit, tables = self._unit, self._tables
        for symbol in tables.globals.values():
            unit.globals[symbol] = lower.declare_global(symbol, unit.max_string)
        for function in tables.functions.values():
            unit.functions[function] = lower.declare_function(function)
        for function in tables.functions.values():
            with self._errors.collecting():
                lower.lower_function(unit, function)
        lowered = []
        for probe in probes:
            with self._errors.collecting():
                lowered.append(self._lower_probe(probe))
        return Program(
            unit.architecture,
            list(unit.globals.values()),
            list(unit.functions.values()),
            lowered,
            [
                EmbeddedText(each.code, each.span)
                for file in reversed(self._library.used.values())
                for each in file.declarations
                if isinstance(each, ast.EmbeddedCode)
            ],
            [each.name for each in unused_declarations(tables) if isinstance(each, ast.Global)],
        )

    def _lower_probe(self, resolved: _ResolvedProbe) -> Probe:
        probe = Probe(lower.lower_handler(self._unit, resolved.routine), resolved.placements)
        if resolved.saved:
            expressions = [expression for expression, _ in resolved.saved]
            probe.entry_handler = lower.lower_entry_handler(
                self._unit, probe.handler.span, expressions
            )
            probe.saved_types = tuple(type_of(cell) for _, cell in resolved.saved)
        return probe


def _guard(condition: ast.Expression) -> ast.Statement:
    span = condition.span
    return ast.If(span, condition, ast.Block(span, []), ast.Jump(span, "next"))


def _refuse_locals_in_conditions(resolver: Resolver) -> None:
    for local in resolver.locals.values():
        message = f"'{local.name}' is used in a probe's condition, so it must be a global"
        raise StapyError("not-global", message, local.span, f"declare it: global {local.name}")
