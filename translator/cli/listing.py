"""-l, -L and the --dump options, in SystemTap's formats."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator

from stapy.cli.render import Console
from stapy.cli.translation import Board, Translation
from stapy.elaborate.library import Library
from stapy.elaborate.listing import list_points
from stapy.options.records import Invocation, usage_error
from stapy.probes.registry import FORMS
from stapy.syntax import ast
from stapy.syntax.printer import format_probe_point
from stapy.syntax.source import source_from_bytes


def show_listing(options: Invocation, console: Console, board: Board | None = None) -> int:
    translation = Translation(options, console, board)
    lines: Iterable[str]
    if options.listed is not None:
        lines = _points(options.listed, translation)
    elif options.dumped == "probe-types":
        lines = (text for text in map(str, FORMS) if not text.startswith("__"))
    elif options.dumped == "probe-aliases":
        lines = _aliases(translation.library, shows_internal=bool(options.output.verbosity))
    else:
        lines = _functions(translation.library, shows_internal=bool(options.output.verbosity))
    text = "".join(f"{line}\n" for line in sorted(set(lines)))
    console.clear()
    sys.stdout.buffer.write(os.fsencode(text))
    return 0 if text or options.dumped else 1


def _points(text: str, translation: Translation) -> list[str]:
    options, library = translation.options, translation.library
    source = source_from_bytes("<input>", os.fsencode(f"probe {text} {{}}"))
    match library.add_script(source).declarations:
        case [ast.Probe(points=points)]:
            return list_points(points, library, translation.surroundings, options.lists_variables)
    raise usage_error(f"'{text}' is not a probe point", "give one such as 'timer.*(1)'")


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
