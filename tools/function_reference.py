"""Prints docs/reference/functions.md, which is made from the tapsets and their comments.

A tapset starts with a `//` summary, and has `/** ... */` straight before each public function,
alias, global and library macro.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from stapy.arch.architectures import ARCHITECTURES
from stapy.diagnostics import Source, WarningLog
from stapy.elaborate.generated_tapsets import generated_tapsets
from stapy.support.paths import TAPSETS
from stapy.syntax import ast
from stapy.syntax.parse import Parser
from stapy.syntax.preprocess import Environment
from stapy.syntax.printer import format_probe_point
from stapy.syntax.source import read_source

INTRODUCTION = """\
# Functions and probe aliases

This is what the library offers every script. `make reference` writes this page from the comments in
[`tapsets/`](../../tapsets). The print functions are in [language.md](language.md), and the probe
points that are not aliases, with the system calls, are in [probes.md](probes.md).

A parameter or a result is a long unless it says `:string`. A bad address is a script error. The
kernel's types come from its BTF or its headers, so no function needs DWARF unless it says so.
"""
_HEADINGS = {
    "function": ("Function", "Meaning"),
    "global": ("Global", "Meaning"),
    "macro": ("Macro", "Meaning"),
    "alias": ("Probe", "Fires when", "Variables"),
}
_COMMENT = re.compile(r"(?s)/\*\*((?:(?!\*/).)*)\*/\s*")
_MACRO = re.compile(r"(?m)^@define ([A-Za-z]\w*(?:\(.*?\))?)")


class Entry(NamedTuple):
    kind: str
    name: str
    meaning: str
    variables: tuple[str, ...] = ()


class Tapset(NamedTuple):
    name: str
    summary: str
    entries: list[Entry]


def read_tapsets() -> list[Tapset]:
    # Each processor's directory defines the same private macros.
    others = {each.name for each in ARCHITECTURES} - {"x86_64"}
    chosen = [path for path in TAPSETS.rglob("*.stp*") if path.parent.name not in others]
    sources = {path: read_source(path, is_library=True) for path in chosen}
    sources |= {TAPSETS / each.name: each for each in generated_tapsets(0)}
    sources = dict(sorted(sources.items(), key=lambda item: item[0].name))
    with_guru, without_guru = (_parser(sources, guru_mode=mode) for mode in (True, False))
    files = {path: with_guru.parse(text) for path, text in sources.items() if path.suffix == ".stp"}
    aliases = [x for file in files.values() for x in file.declarations if isinstance(x, ast.Alias)]

    def entries(path: Path) -> Iterator[Entry]:
        source = sources[path]
        comments = {match.end(): _prose(match[1]) for match in _COMMENT.finditer(source.text)}
        if path not in files:
            for match in _MACRO.finditer(source.text):
                yield Entry("macro", f"`@{match[1]}`", comments.get(match.start(), ""))
            return
        plain = without_guru.parse(source) if "guru_mode" in source.text else files[path]
        for_everyone = {_start(each) for each in plain.declarations}
        for each in filter(_is_public, files[path].declarations):
            meaning = comments.get(_start(each), "")
            if meaning and _start(each) not in for_everyone:
                meaning += " Needs `-g`."
            if meaning or not isinstance(each, ast.Global):  # One comment can cover several.
                yield _entry(each, meaning, aliases)

    tapsets = []
    for name, group in groupby(sources, key=lambda path: path.stem):
        paths = list(group)
        if found := [entry for path in paths for entry in entries(path)]:
            tapsets.append(Tapset(name, _summary(sources[paths[0]]), found))
    return tapsets


def page(tapsets: list[Tapset]) -> str:
    lines = [INTRODUCTION, " ·\n".join(f"[{each.name}](#{each.name})" for each in tapsets)]
    for tapset in tapsets:
        lines += ["", f"## {tapset.name}", *(["", tapset.summary] if tapset.summary else [])]
        for kind, headings in _HEADINGS.items():
            if entries := [entry for entry in tapset.entries if entry.kind == kind]:
                lines += ["", *_table(headings, entries)]
    return "\n".join(lines) + "\n"


def _table(headings: tuple[str, ...], entries: list[Entry]) -> Iterator[str]:
    width = len(headings) if any(entry.variables for entry in entries) else 2
    yield _row(headings[:width])
    yield "|---" * width + "|"
    for entry, above in zip(entries, [None, *entries], strict=False):
        variables = " ".join(f"`{name}`" for name in entry.variables)
        if variables and above and above.variables == entry.variables:
            variables = "as above"
        yield _row((entry.name, entry.meaning, variables)[:width])


def _row(cells: tuple[str, ...]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _parser(sources: dict[Path, Source], *, guru_mode: bool) -> Parser:
    """For one kernel that stands for all, so that the page is the same on any machine."""
    environment = Environment((), "x86_64", "kernel", guru_mode, lambda: "6.1.0", dict)
    parser = Parser(environment, WarningLog(None))
    for path, source in sources.items():
        if path.suffix == ".stpm":
            parser.add_macro_library(source)
    return parser


def _summary(source: Source) -> str:
    first_lines = re.match(r"(//.*\n)*", source.text)[0]
    return " ".join(re.sub(r"(?m)^//", "", first_lines).split())


def _prose(comment: str) -> str:
    return " ".join(re.sub(r"(?m)^\s*\*", "", comment).split())


def _start(node: ast.Node) -> int:
    """Of the line on which it stands, or on which the macro stands that made it."""
    span = node.span
    while span.expanded_from:
        span = span.expanded_from
    return span.source.text.rfind("\n", 0, span.start) + 1


def _is_public(node: ast.Node) -> bool:
    if isinstance(node, ast.Alias):
        return not any(part.name.startswith("_") for part in node.names[0].components)
    is_named = isinstance(node, ast.Function | ast.Global)
    return is_named and not node.is_private and not node.name.startswith("_")


def _entry(node: ast.Node, meaning: str, aliases: list[ast.Alias]) -> Entry:
    if isinstance(node, ast.Alias):
        names = ", ".join(f"`{format_probe_point(name)}`" for name in node.names)
        return Entry("alias", names, meaning, tuple(sorted(_variables(node, aliases))))
    if isinstance(node, ast.Global):
        return Entry("global", f"`{node.name}`", meaning)
    parameters = ", ".join(_typed(each.name, each.type) for each in node.parameters)
    return Entry("function", f"`{_typed(f'{node.name}({parameters})', node.result)}`", meaning)


def _typed(text: str, type_name: str | None) -> str:
    return f"{text}:string" if type_name == "string" else text


def _variables(alias: ast.Alias, aliases: list[ast.Alias]) -> set[str]:
    """Those that it sets, itself or through the aliases that it stands for."""
    names = {
        node.target.name
        for block in filter(None, (alias.prologue, alias.epilogue))
        for node in ast.walk(block)
        if isinstance(node, ast.Assignment) and isinstance(node.target, ast.Name)
    }
    others = [each for each in aliases if each is not alias]
    for point in map(format_probe_point, alias.points):
        for other in others:
            if any(fnmatchcase(format_probe_point(x), point.rstrip("?! ")) for x in other.names):
                names |= _variables(other, others)
    return {name for name in names if not name.startswith("_")}


if __name__ == "__main__":
    sys.stdout.write(page(read_tapsets()))
