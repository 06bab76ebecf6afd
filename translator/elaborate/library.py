"""Finds functions, globals and aliases: in the user's scripts first, then in the tapsets."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from stapy.arch.architecture import Architecture
from stapy.arch.architectures import ARCHITECTURES
from stapy.diagnostics import Diagnostic, Reporter, Source, StapyError
from stapy.elaborate.generated_tapsets import generated_tapsets
from stapy.support.paths import TAPSETS
from stapy.syntax import ast
from stapy.syntax.parse import Parser
from stapy.syntax.source import read_source

# Our own tapsets start each declaration on a line of its own, so they are parsed only when used.
_DECLARED = re.compile(r"^\s*(?:%[(:?].*?)?\b(function|global|probe)\s+([\w$]+)", re.MULTILINE)


class Library:
    """The declarations of the scripts and the tapsets, by name. Ours are parsed on demand."""

    def __init__(
        self,
        parser: Parser,
        directories: Sequence[Path],
        architecture: Architecture,
        reporter: Reporter,
    ) -> None:
        self._parser = parser
        self._files: dict[Source, ast.File] = {}
        self._functions: dict[str, list[ast.Function]] = defaultdict(list)
        self._globals: dict[str, list[ast.Global]] = defaultdict(list)
        self._aliases: dict[str, list[tuple[ast.ProbePoint, ast.Alias]]] = defaultdict(list)
        self._unparsed: dict[str, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))
        self._own_tapsets: set[Source] = set()
        self.used: dict[Source, ast.File] = {}
        """The files whose probes and embedded C are part of the script."""

        for path in _files_in([*directories, TAPSETS], ".stpm", architecture):
            parser.add_macro_library(read_source(path, is_library=True))
        stored = (
            read_source(x, is_library=True) for x in _files_in([TAPSETS], ".stp", architecture)
        )
        for source in (*stored, *generated_tapsets(parser.argument_count)):
            self._own_tapsets.add(source)
            for kind, name in _DECLARED.findall(source.text):
                self._unparsed[kind][name].append(source)
        for path in _files_in(directories, ".stp", architecture):
            try:
                self._parse(read_source(path, is_library=True))
            except StapyError as error:
                message = f"the tapset {path} is left out: {error.diagnostic.message}"
                reporter.warn(Diagnostic("bad-tapset", message, *error.diagnostic[2:]))

    def add_script(self, source: Source) -> ast.File:
        """Parses one of the user's scripts, and makes it part of the program."""
        self._parse(source)
        self.use(source)
        return self._files[source]

    def block_of(self, name: str, statements: str) -> ast.Block:
        """Parses statements that stapy itself has written, as if they were in a tapset."""
        source = Source(name, f"probe never {{\n{statements}\n}}", is_library=True)
        self._own_tapsets.add(source)
        (probe,) = self._parser.parse(source).declarations
        assert isinstance(probe, ast.Probe)
        return probe.body

    def add_own_probe(self, text: str) -> None:
        """Makes a probe that stapy itself has written part of the program, once."""
        if all(each.name != text for each in self.used):
            self._own_tapsets.add(source := Source(text, text, is_library=True))
            self.used[source] = self._parser.parse(source)

    def use(self, source: Source) -> None:
        """Makes the probes and the embedded C of a parsed file part of the program."""
        self.used.setdefault(source, self._files[source])

    def functions(self, name: str, seen_from: Source) -> list[ast.Function]:
        """Every overload, in the order in which they are tried."""
        self._load("function", [name])
        visible = [f for f in self._functions[name] if not f.is_private or _is_in(f, seen_from)]
        if seen_from in self._own_tapsets:
            # A script's function must not take the place of a helper that has the same name.
            visible = [f for f in visible if f.is_private] or visible
        return sorted(visible, key=_priority)

    def overloads(self, call: ast.Call) -> list[ast.Function]:
        """The functions of that name that take as many arguments as `call` has."""
        named = self.functions(call.name, home_of(call))
        return [each for each in named if len(each.parameters) == len(call.arguments)]

    def global_named(self, name: str, seen_from: Source) -> ast.Global | None:
        """The global that a file means by `name`: its own, else a script's, else a tapset's."""
        self._load("global", [name])
        declared = self._globals.get(name, [])
        if seen_from in self._own_tapsets:
            # Their locals must stay local, whatever globals a script declares.
            declared = [each for each in declared if home_of(each) in self._own_tapsets]
        own = [each for each in declared if _is_in(each, seen_from)]
        public = [each for each in declared if not each.is_private]
        in_scripts = [each for each in public if not each.span.source.is_library]
        return next(iter(own or in_scripts or public), None)

    def aliases(self, first_name: str) -> Iterator[tuple[ast.ProbePoint, ast.Alias]]:
        """The aliases whose first component fits the glob `first_name`, each with that name."""
        self._load("probe", _matching(first_name, self._unparsed["probe"]))
        for name in _matching(first_name, self._aliases):
            yield from self._aliases[name]

    def names_of(self, kind: str) -> set[str]:
        """All names of functions, or first components of aliases, for a suggestion."""
        parsed = self._functions if kind == "function" else self._aliases
        return {name for name, found in parsed.items() if found} | self._unparsed[kind].keys()

    def _load(self, kind: str, names: Iterable[str]) -> None:
        for name in names:
            for source in self._unparsed[kind].pop(name, ()):
                self._parse(source)

    def _parse(self, source: Source) -> None:
        if source in self._files:
            return
        self._files[source] = file = self._parser.parse(source)
        for declaration in file.declarations:
            match declaration:
                case ast.Function():
                    self._functions[declaration.name].append(declaration)
                case ast.Global():
                    self._globals[declaration.name].append(declaration)
                case ast.Alias():
                    for name in declaration.names:
                        self._aliases[name.components[0].name].append((name, declaration))


def home_of(node: ast.Node) -> Source:
    """The file that `node` belongs to, even if its text came from a macro."""
    span = node.span
    while span.expanded_from:
        span = span.expanded_from
    return span.source


def _is_in(declaration: ast.Node, source: Source) -> bool:
    return home_of(declaration) is source


def _priority(function: ast.Function) -> int:
    return int(home_of(function).is_library) if function.priority is None else function.priority


def _matching(glob: str, names: Iterable[str]) -> list[str]:
    if "*" not in glob:
        return [glob]
    return sorted(name for name in names if fnmatchcase(name, glob))


def _files_in(directories: Sequence[Path], suffix: str, architecture: Architecture) -> list[Path]:
    foreign = {other.name for other in ARCHITECTURES} - {architecture.name}
    for directory in directories:
        if not directory.is_dir():
            raise StapyError(
                "no-such-directory",
                f"the tapset directory {directory} does not exist",
                hint="give -I a directory that holds .stp or .stpm files",
            )
    return [
        path
        for directory in directories
        for path in sorted(directory.rglob("*" + suffix))
        if foreign.isdisjoint(path.relative_to(directory).parts)
    ]
