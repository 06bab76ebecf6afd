"""The lines of -l, -L and the --dump options, in SystemTap's formats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from stapy.elaborate.library import Library
from stapy.elaborate.listing import list_points
from stapy.options.records import usage_error
from stapy.probes.registry import FORMS
from stapy.session.translation import Translation, source_of
from stapy.syntax import ast
from stapy.syntax.printer import format_probe_point
from stapy.syntax.source import source_from_bytes


def points(pattern: str, translation: Translation, with_variables: bool) -> list[str]:
    """The lines of -l or -L for `pattern`. Raises a usage error if it is no probe point."""
    library = translation.library
    match library.add_script(source_of(f"probe {pattern} {{}}")).declarations:
        case [ast.Probe(points=written)]:
            return list_points(written, library, translation.context, with_variables)
    raise usage_error(f"'{pattern}' is not a probe point", "give one such as 'timer.*(1)'")


def definitions(kind: str, library: Library, shows_internal: bool) -> Iterable[str]:
    """The lines of --dump-KIND. Aliases and functions that start with `_` are internal."""
    if kind == "probe-types":
        return (text for text in map(str, FORMS) if not text.startswith("__"))
    listed = _aliases if kind == "probe-aliases" else _functions
    return listed(library, shows_internal=shows_internal)


def _aliases(library: Library, *, shows_internal: bool) -> Iterator[str]:
    for name, alias in library.aliases("*"):
        if shows_internal or not name.components[0].name.startswith("_"):
            operator = "=" if alias.prologue else "+="
            points = ", ".join(map(format_probe_point, alias.points))
            yield f"{format_probe_point(name)} {operator} {points}"


def _functions(library: Library, *, shows_internal: bool) -> Iterator[str]:
    outside = source_from_bytes("<input>", b"")
    for name in library.names_of("function"):
        if shows_internal or not name.startswith("_"):
            for function in library.functions(name, outside):
                parameters = (f"{p.name}:{p.type or 'unknown'}" for p in function.parameters)
                yield f"{name}:{function.result or 'unknown'} ({', '.join(parameters)})"
