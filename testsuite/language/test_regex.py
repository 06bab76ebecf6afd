"""The regular expression compiler and matcher, against the C library and Python's re."""

import random
import re
import subprocess
from pathlib import Path

import pytest

from stapy.diagnostics import StapyError
from stapy.ir.regex import compile_regex
from stapy.support import paths

MAX_STRING = 512
ATOMS = ["a", "a", "b", "b", "c", ".", "[ab]", "[^a]", "[b-c]", r"\."]
REPEATS = ["", "", "", "*", "+", "?", "{2}", "{1,2}", "{0,2}", "{2,}"]


@pytest.fixture(scope="module")
def match_all(tmp_path_factory):
    """Maps (pattern, subject) pairs to (regexec's match, our groups)."""
    driver = tmp_path_factory.mktemp("regex") / "driver"
    sources = [
        Path(__file__).parents[1] / "programs/regex_driver.c",
        paths.RUNTIME / "core/values/regex.c",
        paths.RUNTIME / "core/values/buffer.c",
    ]
    flags = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    subprocess.run(["gcc", *flags, f"-I{paths.RUNTIME}", *sources, "-o", driver], check=True)

    def describe(pattern, subject):
        regex = compile_regex(pattern.encode())
        numbers = (regex.space(MAX_STRING), len(regex.words), *regex.words)
        return f"{' '.join(map(str, numbers))}\n{pattern}\n{subject}\n"

    def run(cases):
        request = "".join(describe(*case) for case in cases)
        answer = subprocess.check_output([driver], input=request, text=True, timeout=60)
        return [(fields[0], fields[1:]) for fields in map(split_fields, answer.split("\n")[:-1])]

    return run


def split_fields(line):
    return re.findall(r"(\[.*?\]|-)(?: |$)", line)


def random_pattern(rng, depth=2):
    """No repeated part can match nothing: engines differ on the groups of one that does."""

    def piece(repeats):
        is_group = depth and rng.random() < 0.3
        atom = f"({random_pattern(rng, depth - 1)})" if is_group else rng.choice(ATOMS)
        return atom + rng.choice(repeats)

    def sequence():
        pieces = [piece(["", "+"])] + [piece(REPEATS) for _ in range(rng.randrange(3))]
        return "".join(rng.sample(pieces, len(pieces)))

    return "|".join(sequence() for _ in range(rng.choice([1, 1, 2])))


def test_random_expressions_match_as_in_other_engines(match_all):
    rng = random.Random(1)
    patterns = [
        rng.choice(["", "", "^"]) + random_pattern(rng) + rng.choice(["", "", "$"])
        for _ in range(300)
    ]
    cases = [
        (pattern, "".join(rng.choices("aaabbc.", k=rng.randrange(10))))
        for pattern in patterns
        for _ in range(5)
    ]
    groups_compared = 0
    for (pattern, subject), (expected, groups) in zip(cases, match_all(cases), strict=True):
        assert groups[0] == expected, (pattern, subject)
        # Python takes the first match in order of preference, which need not be the longest.
        first = re.search(pattern, subject)
        if first and f"[{first[0]}]" == expected:
            assert groups[1:] == [f"[{text}]" for text in first.groups("")], (pattern, subject)
            groups_compared += len(first.groups())
    assert groups_compared > 500


def test_brackets_and_empty_parts_match_as_in_the_c_library(match_all):
    classes = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit"
    patterns = [f"[[:{name}:]]" for name in classes.split()]
    patterns += ["[]a]", "[^]a]", "[a-]", "[-a]", "[[]", "[[.-.]x]", "[[=a=]]", "[+--]"]
    patterns += ["", "()", "a|", "(a*)*", "(|a)+", "()*a", "a{0}", "a{,2}", "a**", "a^", "$a", "}"]
    subjects = [chr(code) for code in range(1, 128) if chr(code) not in "\n\r"]
    cases = [(pattern, subject) for pattern in patterns for subject in subjects]
    for case, (expected, groups) in zip(cases, match_all(cases), strict=True):
        assert groups[0] == expected, case


def test_time_is_linear_where_backtracking_is_exponential(match_all):
    longest = "a" * (MAX_STRING - 1)
    assert match_all([("^(a|aa)+b", longest), ("^(a+)+$", longest)]) == [
        ("-", ["-"]),
        (f"[{longest}]", [f"[{longest}]"] * 2),
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        *["(a", "a)", "[a", "[]", "a\\", "*a", "a|+", "(?:a)", "a{", "a{}", "a{x}", "a{2,1}"],
        *["[z-a]", "[[:word:]]", r"(a)\1", "a{999999999}", "(){999999999,}", "(a{99}){99}"],
        pytest.param("(" * 5000, id="deep"),
        pytest.param("a" * 5000, id="long"),
        pytest.param("a" + "*" * 5000, id="stacked"),
    ],
)
def test_bad_expressions_are_refused(pattern):
    with pytest.raises(StapyError) as refusal:
        compile_regex(pattern.encode())
    assert refusal.value.diagnostic.code == "bad-regex"
