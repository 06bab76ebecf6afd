"""Prints docs/reference/support.md: the cases that run on each built-in target, by runtime."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import pytest

from stapy.targets.debian.builtin import BUILTIN_TARGETS, BuiltinTarget

TESTSUITE = Path(__file__).parent.parent / "testsuite"
# For each file that runs cases, the runtime of those tests that have no parameter for it.
FILES = {
    "language/test_cases.py": "kernel",
    "bpf/test_bpf_cases.py": "bpf",
    "kernel_probes/test_families.py": "kernel",
}
KINDS = ("language", "probes", "families")

INTRODUCTION = """\
# Supported kernels

<!-- Made from the tests' parameters by `make reference`. -->

Each cell names the [kinds of case](../internals/testing.md#a-test-is-a-data-file) that
`make test-all` runs in a guest of that [target](targets.md#built-in-targets): all that apply
there, or only some.
`make test` runs all or part of those in **bold**. Where there are none, other tests may
still run. The `user` runtime needs no kernel, and is tested on the host.

| Linux | Architecture | Target | Module | BPF |
|---|---|---|---|---|"""
CONCLUSION = """
Other releases are built for by what their headers contain, and are not tested here.
[Big-endian](targets.md#byte-order) machines are refused."""


class Matrix:
    """A plug-in for pytest. For each target and runtime, it has the scripts of the cases."""

    def __init__(self) -> None:
        self.run: dict[tuple[str, str], set[Path]] = defaultdict(set)
        self.quick: dict[tuple[str, str], set[Path]] = defaultdict(set)
        self.cases: dict[Path, Any] = {}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if not parameters.keys() >= {"case", "target"}:
            return
        case = parameters["case"]
        place = (
            parameters["target"],
            parameters.get("runtime", FILES[str(item.path.relative_to(TESTSUITE))]),
        )
        self.cases[case.script] = case
        self.run[place].add(case.script)
        if not item.get_closest_marker("full"):
            self.quick[place].add(case.script)

    def coverage(self, target: str, runtime: str) -> Iterator[str]:
        for kind in KINDS:
            of_kind = {script for script in self.cases if script.parent.name == kind}
            apply = {script for script in of_kind if self.cases[script].runs_on(runtime, target)}
            if run := of_kind & self.run[target, runtime]:
                words = kind if run >= apply else f"some {kind}"
                yield f"**{words}**" if run & self.quick[target, runtime] else words


def architecture_of(target: BuiltinTarget) -> str:
    name, user = target.architecture.name, target.user_architecture.name
    return name if name == user else f"{name}, with {user} programs"


def rows(matrix: Matrix) -> Iterator[str]:
    def order(target: BuiltinTarget) -> tuple[list[int], str]:
        return [*map(int, target.series.split("."))], architecture_of(target)

    for target in sorted(BUILTIN_TARGETS, key=order):
        series = target.series if "." in target.series else f"{target.series}.x"
        cells = [series, architecture_of(target), f"`{target.name}`"]
        cells += [
            ", ".join(matrix.coverage(target.name, each)) or "none" for each in ("kernel", "bpf")
        ]
        yield f"| {' | '.join(cells)} |"


def main() -> None:
    matrix = Matrix()
    arguments = ["--collect-only", "-qqq", *(str(TESTSUITE / name) for name in FILES)]
    with redirect_stdout(sys.stderr):
        if status := pytest.main(arguments, plugins=[matrix]):
            sys.exit(status)
    print(INTRODUCTION, *rows(matrix), CONCLUSION, sep="\n")


if __name__ == "__main__":
    main()
