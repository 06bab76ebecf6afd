"""Expands probe points through wildcards and aliases, down to the sites of probe families."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import NamedTuple

from stapy.diagnostics import AbsentError, ErrorList, Note, StapyError, did_you_mean
from stapy.elaborate.library import Library, home_of
from stapy.errors import AbsentCallError, InlinedFunctionError, NeedsKernelError
from stapy.probes.family import Match, ResolveContext
from stapy.probes.registry import FORMS, Form
from stapy.probes.wildcards import from_each
from stapy.syntax import ast
from stapy.syntax.printer import format_probe_point

Components = Sequence[ast.Component]


class Expansion(NamedTuple):
    """Sites, and what the aliases that led to them add to a handler."""

    matches: list[Match]
    name: str = ""
    """The outermost alias, as pn() gives it."""
    conditions: tuple[ast.Expression, ...] = ()
    prologues: tuple[ast.Block, ...] = ()
    epilogues: tuple[ast.Block, ...] = ()


class PointExpander:
    """Matches probe points against the families' forms and the library's aliases."""

    def __init__(self, library: Library, context: ResolveContext, *, has_kernel: bool) -> None:
        self._library = library
        self._context = context
        self._has_kernel = has_kernel
        self._open_aliases: set[int] = set()

    def expand(
        self, points: Sequence[ast.ProbePoint], errors: ErrorList | None = None
    ) -> list[Expansion]:
        """Finds the sites of `points`, and honours their `?` and `!`.

        With `errors`, a point that fails goes there, and the others are still expanded.
        """

        def fail(error: StapyError) -> None:
            if errors is None:
                raise error from None
            errors.add(error, once=True)

        expansions: list[Expansion] = []
        absent: list[StapyError] = []
        for point in points:
            try:
                found = self._expand_point(point)
            except AbsentError as error:
                placed, is_inlined = error.at(point.span), isinstance(error, InlinedFunctionError)
                if not (point.optional or point.sufficient):
                    # Scripts list all the calls that do a job, whichever a processor has.
                    if isinstance(error, AbsentCallError):
                        absent.append(placed)
                    else:
                        fail(placed)
                elif is_inlined and point.optional and not home_of(point).is_library:
                    # There is no such point, but the calls that it stands for are made.
                    self._context.reporter.warn(placed.diagnostic)
                continue
            except StapyError as error:
                fail(error.at(point.span))
                if point.sufficient:
                    break
                continue
            if point.condition:
                found = [e._replace(conditions=(point.condition, *e.conditions)) for e in found]
            expansions += found
            if found and point.sufficient:
                break
        if absent and not expansions:
            fail(absent[0])
            return []
        for each in absent:
            self._context.reporter.warn(each.diagnostic)
        return expansions

    def _expand_point(self, point: ast.ProbePoint) -> list[Expansion]:
        is_wild = any("*" in component.name for component in point.components)
        candidates = list(self._candidates(point.components, is_wild))
        if not candidates:
            raise self._unknown(point)
        expand = partial(self._expand_candidate, point)
        if is_wild:
            return from_each(candidates, expand, self._context.reporter, "probe points")
        return [each for candidate in candidates for each in expand(candidate)]

    def _candidates(self, wanted: Components, is_wild: bool) -> Iterator[Form | _AliasUse]:
        shape = _shape(wanted)
        forms = _forms_that_fit(shape)
        aliases = list(self._library.aliases(wanted[0].name))
        exact = [_AliasUse(*each) for each in aliases if _fits(shape, _shape(each[0].components))]
        if exact and not is_wild:
            forms = [form for form in forms if "*" not in form.components]
        yield from forms
        yield from exact
        if (forms or exact) and not is_wild:
            return

        # What follows an alias's name is added to each of the points that it stands for.
        covered = {_shape(use.name.components) for use in exact}
        for length in range(len(wanted) - 1, 0, -1):
            for name, alias in aliases:
                own = _shape(name.components)
                if len(own) == length and _fits(shape[:length], own):
                    if own + shape[length:] not in covered:
                        yield _AliasUse(name, alias, wanted[length:])
                    covered.add(own + shape[length:])
            if covered and not is_wild:
                return

    def _expand_candidate(self, point: ast.ProbePoint, how: Form | _AliasUse) -> list[Expansion]:
        if isinstance(how, _AliasUse):
            return self._expand_alias(point, how)
        if how.needs_kernel and not self._has_kernel:
            raise NeedsKernelError(
                "needs-kernel",
                f"the user runtime has no {how} probes",
                hint="use --runtime=kernel, or leave the choice to stapy",
            )
        arguments = iter(each.argument for each in point.components if each.argument is not None)
        parameters: dict[str, int | str | None] = {}
        for component in how.components:
            name, _, kind = component.partition("(")
            argument = next(arguments) if kind else None
            parameters[name] = os.fsdecode(argument) if isinstance(argument, bytes) else argument
        if "*" in parameters:
            first, *others = (each.name for each in point.components)
            parameters["*"] = "*" if "**" in first else others[0]
        matches = how.family.resolve(parameters, self._context)
        if how.guard is None:
            return self._by_guard(matches)
        guard: ast.Expression = ast.ContextVariable(point.span, how.guard)
        if "return" in parameters:
            guard = ast.Entry(point.span, guard)
        return [each._replace(conditions=(guard,)) for each in self._by_guard(matches)]

    def _by_guard(self, matches: list[Match]) -> list[Expansion]:
        """A guarded site stands for an earlier instruction than its own, so it runs first."""
        groups: dict[str, list[Match]] = defaultdict(list)
        for match in matches:
            groups[match.guard].append(match)
        plain = groups.pop("", [])
        guarded = [
            Expansion(
                some, prologues=(self._library.block_of(some[0].point, f"if (!({guard})) next"),)
            )
            for guard, some in groups.items()
        ]
        return [*guarded, Expansion(plain)] if plain or not guarded else guarded

    def _expand_alias(self, point: ast.ProbePoint, use: _AliasUse) -> list[Expansion]:
        name, alias, suffix = use
        full_name = format_probe_point(_extended(name, suffix), with_flags=False)
        if any(component.argument is not None for component in name.components):
            message = f"the alias {full_name} has an argument in its name"
            hint = "leave it out: what follows an alias's name is passed on to its probe points"
            raise StapyError("bad-alias", message, name.span, hint)
        if id(name) in self._open_aliases:
            hint = "make it stand for some other probe point"
            raise StapyError(
                "alias-cycle", f"the alias {full_name} contains itself", name.span, hint
            )

        self._open_aliases.add(id(name))
        try:
            inner = self.expand([_extended(each, suffix) for each in alias.points])
        except StapyError as error:
            notes = (*error.diagnostic.notes, Note(f"in the alias {full_name}", point.span))
            raise error.changed(notes=notes) from None
        finally:
            self._open_aliases.remove(id(name))
        if not inner:
            hint = "write ? after it if the script can do without it"
            raise AbsentError("no-sites", f"{full_name} has no sites on this target", hint=hint)

        self._library.use(home_of(alias))
        return [
            each._replace(
                name=full_name,
                prologues=(*each.prologues, *filter(None, [alias.prologue])),
                epilogues=(*filter(None, [alias.epilogue]), *each.epilogues),
            )
            for each in inner
        ]

    def _unknown(self, point: ast.ProbePoint) -> StapyError:
        first = point.components[0].name
        known = [str(form) for form in FORMS if form.components[0].partition("(")[0] == first]
        known += (".".join(_shape(name.components)) for name, _ in self._library.aliases(first))
        if known:
            hint = did_you_mean(".".join(_shape(point.components)), known)
            return AbsentError(
                "unknown-probe-point",
                f"there is no probe point {format_probe_point(point, with_flags=False)}",
                hint=hint or f"the forms are {', '.join(sorted(set(known))[:20])}",
            )
        families = {form.components[0].partition("(")[0] for form in FORMS}
        families |= self._library.names_of("probe")
        families = {each for each in families if not each.startswith("__")}
        return AbsentError(
            "unknown-probe-family",
            f"there is no probe family '{first}'",
            hint=did_you_mean(first, families)
            or f"a probe point starts with one of {', '.join(sorted(families))}",
        )


class _AliasUse(NamedTuple):
    name: ast.ProbePoint
    alias: ast.Alias
    suffix: Components = ()


def _extended(point: ast.ProbePoint, suffix: Components) -> ast.ProbePoint:
    return replace(point, components=[*point.components, *suffix])


def _shape(components: Components) -> tuple[str, ...]:
    """Components as the registry spells them, with only the kinds of their arguments."""
    kinds = {int: "(number)", bytes: "(string)"}
    return tuple(each.name + kinds.get(type(each.argument), "") for each in components)


@lru_cache
def _forms_that_fit(shape: tuple[str, ...]) -> list[Form]:
    return [form for form in FORMS if _fits(shape, form.components)]


def _fits(wanted: Sequence[str], known: Sequence[str]) -> bool:
    """`*` matches within a component, and `**` across several."""
    if not wanted or not known:
        return not wanted and not known
    glob, _, kind = wanted[0].partition("(")
    for length in range(1, len(known) + 1 if "**" in glob else 2):
        name, _, known_kind = ".".join(known[:length]).partition("(")
        is_alike = kind == known_kind and (name == "*" or fnmatchcase(name, glob))
        if is_alike and _fits(wanted[1:], known[length:]):
            return True
    return False
