"""The probe points that a pattern stands for, and the variables that each one offers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from stapy.diagnostics import DamagedFileError, Diagnostic, ErrorList, Reporter, StapyError
from stapy.elaborate.library import Library
from stapy.elaborate.offers import with_all_offers
from stapy.elaborate.points import Expansion, PointExpander
from stapy.errors import BadHeaderError
from stapy.probes.family import Match, ResolveContext, Scope
from stapy.probes.kinds import SYSCALL
from stapy.probes.other.text_scope import TextScope
from stapy.syntax import ast
from stapy.syntax.printer import format_probe_point


def list_points(
    points: list[ast.ProbePoint], library: Library, context: ResolveContext, with_variables: bool
) -> list[str]:
    """The lines of -l, or of -L with `with_variables`. Those of kernel code are cached."""

    def find(around: ResolveContext) -> list[str]:
        return _list_points(points, library, around, with_variables)

    if not _is_kernel_code(points, library):
        return find(context)
    question = f"listing {[*map(format_probe_point, points)]} {with_variables}"
    return _remembered_for_kernel(question, find, context)


def _is_kernel_code(points: list[ast.ProbePoint], library: Library) -> bool:
    """Whether the kernel's DWARF alone decides the listing."""
    starts = {tuple(each.name for each in point.components[:2]) for point in points}
    starts_of_aliases = {
        tuple(each.name for each in name.components[:2]) for name, _ in library.aliases("kernel")
    }
    return starts <= {("kernel", "function"), ("kernel", "statement")} - starts_of_aliases


def _remembered_for_kernel(
    question: str, find: Callable[[ResolveContext], list[str]], context: ResolveContext
) -> list[str]:
    from stapy.debuginfo.cache import remembered
    from stapy.probes.binaries import has_kernel_dwarf, open_kernel

    if not has_kernel_dwarf(context) or context.target.debug_sources.prototypes:
        return find(context)

    def find_with_warnings() -> tuple[str, list[tuple[str, str, str]]]:
        reporter = _HeldWarnings(context.reporter)
        return "\n".join(find(context._replace(reporter=reporter))), reporter.held

    file = open_kernel(context).debug_file
    question += f" {context.guru_mode}"
    text, warnings = remembered(file, question, find_with_warnings)
    for code, message, hint in warnings:
        context.reporter.warn(Diagnostic(code, message, hint=hint))
    return text.split("\n") if text else []


class _HeldWarnings:
    """Keeps warnings, so that a listing from the cache can give them again."""

    def __init__(self, reporter: Reporter) -> None:
        self.held: list[tuple[str, str, str]] = []
        self._reporter = reporter

    def warn(self, diagnostic: Diagnostic) -> None:
        self.held.append((diagnostic.code, diagnostic.message, diagnostic.hint))

    def detail(self, message: str) -> None:
        self._reporter.detail(message)

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        self._reporter.progress(activity, done, total)


def _list_points(
    points: list[ast.ProbePoint], library: Library, context: ResolveContext, with_variables: bool
) -> list[str]:
    """Where one name has several sites, a variable is listed only if all of them have it."""
    offers: dict[str, list[str]] = {}
    expansions = PointExpander(library, context, has_kernel=True).expand(points)
    if with_variables:
        expansions = [each for whole in expansions for each in with_all_offers(whole, library)]
    for expansion in expansions:
        assigned = _alias_variables(expansion, library, context) if with_variables else []
        for match in expansion.matches:
            variables = _context_variables(match) if with_variables else ()
            name, here = expansion.name or match.point, [*assigned, *variables]
            # A system call is listed as the kernel's own ABI has it, which comes first.
            if name not in offers or match.site.traits.kind is not SYSCALL:
                offers[name] = [each for each in offers.get(name, here) if each in here]
    return [" ".join([name, *variables]) for name, variables in offers.items()]


def _context_variables(match: Match) -> Iterator[str]:
    if match.scope and match.entry_scope:
        yield from _readable(match.scope, "return")
        yield from _readable(match.entry_scope, "parms")
    elif isinstance(match.scope, TextScope):
        yield "$value:string"
    elif match.scope:
        yield from _readable(match.scope, "parms")
        yield from _readable(match.scope, "locals")


def _readable(scope: Scope, kind: Literal["parms", "locals", "return"]) -> Iterator[str]:
    names: list[str] = []
    with _if_available():
        names = scope.names(kind)
    for name in names:
        with _if_available():
            yield f"${name}:{scope.variable(name).type_name}"


@contextmanager
def _if_available() -> Iterator[None]:
    """What cannot be had is left out, but a damaged file is still an error."""
    try:
        yield
    except (DamagedFileError, BadHeaderError):
        raise
    except StapyError:
        pass


def _alias_variables(expansion: Expansion, library: Library, context: ResolveContext) -> list[str]:
    blocks = [*expansion.prologues, *expansion.epilogues]
    if not blocks or not expansion.matches:
        return []
    from stapy.elaborate.binding import Binder
    from stapy.elaborate.infer import Inference
    from stapy.elaborate.resolve import Policy, Resolver
    from stapy.elaborate.symbols import Routine
    from stapy.elaborate.tables import Tables

    tables = Tables(library, Binder(library, context), ErrorList(most=1))
    policy = Policy(
        context.reporter,
        guru_mode=True,
        skip_bad_variables=False,
        architecture=context.target.architecture,
    )
    (binding,) = tables.binder.bind([*blocks], expansion.matches[:1])
    resolver = Resolver(tables, policy, binding)
    if binding.is_return:
        resolver.entry = Resolver(tables, policy, binding, at_entry=True)
    body = ast.Block(blocks[0].span, [resolver.statement(block) for block in blocks])
    inference = Inference(tables.errors)
    for symbol in tables.globals.values():
        inference.declaration(symbol)
    for function in tables.functions.values():
        inference.function(function)
    for expression, cell in resolver.saved:
        inference.same(cell, expression)
    inference.routine(Routine(body.span, [], resolver.locals, body))
    inference.finish()
    return [
        f"{name}:{symbol.cell.type.value}"
        for name, symbol in resolver.locals.items()
        if symbol.is_written and symbol.cell.type and not name.startswith("__")
    ]
