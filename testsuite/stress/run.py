"""Usage: run.py [SCENARIO]... [--kernel=NAME]... [--scale=X] [--cpus=N] [PYTEST-OPTION]...

A scenario is a number from 1 to 26. Its tests are those here whose names start with that number,
and those of the ordinary suite that reused.txt gives it.
"""

import re
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCENARIOS = range(1, 27)


def tests_of(number):
    own = [
        f"{path}::{name}"
        for path in sorted(HERE.glob("test_*.py"))
        for name in re.findall(rf"(?m)^def (test_{number:02}_\w+)", path.read_text())
    ]
    reused = re.findall(rf"(?m)^{number:02} (.+)", (HERE / "reused.txt").read_text())
    return own + [str(HERE.parent / name) for name in reused]


def main(words):
    chosen = [int(word) for word in words if word.isdigit()] or SCENARIOS
    options = [word for word in words if not word.isdigit()]
    if empty := [number for number in chosen if not tests_of(number)]:
        sys.exit(f"there is no scenario {empty[0]}\n{__doc__}")
    tests = [test for number in chosen for test in tests_of(number)]
    return pytest.main(["-v", "-p", "stress.options", *options, *tests])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
