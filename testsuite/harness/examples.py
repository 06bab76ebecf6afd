"""The example scripts of Debian's systemtap-doc.

`python -m harness.examples RUNTIME...` rewrites each runtime's list of those that do not build.
"""

import shlex
import sys
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from harness.cases import CASES
from harness.equipped import PATIENCE
from harness.running import AMD64, ARM64, build
from stapy.diagnostics import StapyError

INSTALLED = Path("/usr/share/systemtap/examples")
TARGETS = (AMD64, ARM64)
SECONDS = 3
_HEADING = "# The examples that do not build, while all others must: target, example, error.\n"


class Example(NamedTuple):
    folder: str
    arguments: list[str]

    @property
    def name(self):
        return next(each for each in self.arguments if each.endswith(".stp"))

    def build(self, runtime, target):
        options = [f"--runtime={runtime}", "--target", target, "-t", "-T", SECONDS, *PATIENCE]
        options += ["--vm"] * ("-x" not in self.arguments)
        with chdir(INSTALLED / self.folder):
            return build(*options, *self.arguments)


def rows_of(name):
    lines = (CASES / name).read_text().splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


def build_all(runtime, target):
    """Those that build, and the diagnostics of the others, by name."""
    built, refused = {}, {}
    for folder, words in rows_of("examples.tsv"):
        example = Example(folder, shlex.split(words))
        if runtime == "kernel" or "-g" not in example.arguments:
            try:
                built[example.name] = example.build(runtime, target)
            except StapyError as error:
                refused[example.name] = error.diagnostic
    return built, refused


def _list_name(runtime):
    return f"examples-refused-{runtime}.tsv"


def expected_refusals(runtime, target):
    return {name: code for place, name, code in rows_of(_list_name(runtime)) if place == target}


def _rewrite_list(runtime):
    rows = [
        f"{target}\t{name}\t{diagnostic.code}\n"
        for target in TARGETS
        for name, diagnostic in sorted(build_all(runtime, target)[1].items())
    ]
    (CASES / _list_name(runtime)).write_text("".join([_HEADING, *rows]))


if __name__ == "__main__":
    sys.setrecursionlimit(100_000)
    for each in sys.argv[1:]:
        _rewrite_list(each)
