"""Prints docs/reference/diagnostics.md, from the translator's codes and diagnostics.toml.

A code is a literal, or a module's constant, that is given to a parameter or a field `code: str`.
"""

from __future__ import annotations

import ast
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

TOOLS = Path(__file__).parent
INTRODUCTION = """\
# Diagnostics

Each error and warning of `stapy` ends with a code in brackets. The wording of a message may change
between releases, so a program should match the code:

    $ stapy -e 'probe begin { prinln(1) }'
    <input>:1:15: error: there is no function prinln() [unknown-function]

The script's line follows, and then a `hint:` with the next step. An error gives the exit status 1.
`-w` hides warnings, and `-W` makes them errors. What a script or `stapyrun` reports during a run
starts with `ERROR:` or `WARNING:`, and has no code: see [running.md](running.md).

One run reports the independent errors of every probe point and statement, up to 50, in the script's
order. Uses that share one mistake, such as a missing `global`, give one error. The parser stops at
its first error. What BPF refuses and what the C compiler finds are reported once the script has no
other error.

`make reference` writes this page from [`tools/diagnostics.toml`](../../tools/diagnostics.toml).
"""
_SHAPE = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")

Topics = dict[str, dict[str, str]]


def read_topics() -> Topics:
    return tomllib.loads((TOOLS / "diagnostics.toml").read_text())


def codes_in(directory: Path) -> set[str]:
    modules = [ast.parse(path.read_bytes()) for path in directory.rglob("*.py")]
    nodes = [(module, list(ast.walk(module))) for module in modules]
    takers = {taker for _, inner in nodes for node in inner for taker in _as_taker(node)}
    return {
        text
        for module, inner in nodes
        for node in inner
        for value in _given_as_code(node, takers)
        for text in _texts(value, module)
        if _SHAPE.fullmatch(text)
    }


def _as_taker(node: ast.AST) -> Iterator[tuple[str, int]]:
    """The name by which it is called, and the position of its `code`."""
    if isinstance(node, ast.FunctionDef):
        yield from _with_position(node.name, node.args.args)
    elif isinstance(node, ast.ClassDef):
        fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
        yield from _with_position(node.name, fields)
        if any(ast.unparse(base).endswith("Error") for base in node.bases):
            yield node.name, 0
        for method in node.body:
            if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                yield from _with_position(node.name, method.args.args)


def _with_position(name: str, parameters: list) -> Iterator[tuple[str, int]]:
    declared = [text for text in map(ast.unparse, parameters) if text != "self"]
    if "code: str" in declared:
        yield name, declared.index("code: str")


def _given_as_code(node: ast.AST, takers: set[tuple[str, int]]) -> Iterator[ast.expr]:
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        yield from (value for at, value in enumerate(node.args) if (name, at) in takers)
        yield from (keyword.value for keyword in node.keywords if keyword.arg == "code")
    elif isinstance(node, ast.arguments):
        defaults = zip(reversed(node.args), reversed(node.defaults), strict=False)
        yield from (value for parameter, value in defaults if parameter.arg == "code")


def _texts(value: ast.expr, module: ast.Module) -> Iterator[str]:
    match value:
        case ast.Constant(str(text)):
            yield text
        case ast.IfExp(_, one, other):
            yield from (*_texts(one, module), *_texts(other, module))
        case ast.Name(name):
            for each in module.body:
                if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == name:
                    yield from _texts(each.value, module)


def faults(topics: Topics, codes: set[str]) -> list[str]:
    listed = [code for topic in topics.values() for code in topic if topic[code]]
    return [
        *(f"{code} needs an explanation" for code in sorted(codes - set(listed))),
        *(f"{code} is explained, but never given" for code in listed if code not in codes),
        *(f"{code} is explained twice" for code in sorted(codes) if listed.count(code) > 1),
    ]


def page(topics: Topics) -> str:
    lines = [INTRODUCTION]
    for title, topic in topics.items():
        lines += [f"## {title}", "", "| Code | Meaning |", "|---|---|"]
        lines += [*(f"| `{code}` | {topic[code]} |" for code in sorted(topic)), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    topics = read_topics()
    print(page(topics), end="")
    if found := faults(topics, codes_in(TOOLS.parent / "translator")):
        sys.exit("\n".join(f"tools/diagnostics.toml: {fault}" for fault in found))
