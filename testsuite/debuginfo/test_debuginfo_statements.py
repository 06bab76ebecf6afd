"""Statements, labels and callees fire when the source says that they should."""

import subprocess

import pytest

from harness.debuginfo import (
    ARCHITECTURES,
    SOURCES,
    build,
    context,
    evaluate,
    refused,
    running,
    tool,
)
from stapy.probes.binaries import open_user_object
from stapy.probes.family import CALLER_GUARD
from stapy.probes.user import function as process_function

SOURCE = SOURCES / "lines.c"
BUILDS = [(machine, level) for machine in ARCHITECTURES for level in ("-O0", "-O2")]


def _line(comment):
    lines = SOURCE.read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(f"/* {comment} */"))


def _resolve(program, around=None, **parameters):
    parameters = {"process": str(program)} | {k.rstrip("_"): v for k, v in parameters.items()}
    return process_function.resolve(parameters, around or context())


def _observe(program, machine, points):
    """For each point, the values of its variable at the hits."""
    around, seen, owners = context(machine), {name: [] for name in points}, {}
    for name, (variable, parameters) in points.items():
        for match in _resolve(program, around, **parameters):
            owners[id(match)] = match, name, variable
    with running(program, machine) as process:
        for match in process.hits([match for match, _, _ in owners.values()]):
            _, name, variable = owners[id(match)]
            is_guarded = ".callee(" in match.point
            if not is_guarded or evaluate(match.scope.variable(CALLER_GUARD).value(), process):
                value = variable and evaluate(match.scope.variable(variable).value(), process)
                seen[name].append(value)
    return seen


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("build") / "lines", "x86_64", "-g", "-O2", SOURCE)


@pytest.mark.parametrize(("machine", "level"), BUILDS)
def test_hits(tmp_path, machine, level):
    def at(comment, function="steps"):
        return {"statement": f"{function}@lines.c:{_line(comment)}"}

    points = {
        "head": ("number", {"statement": "steps"}),
        "first": ("number", {"statement": "steps@lines.c+2"}),
        "loop": ("number", at("in loop", "*")),
        "macro": (None, at("macro")),
        "skipped": ("doubled", at("skipped once")),
        "inlined": ("number", at("in inlined", "*")),
        "label": (None, {"function": "steps", "label": "do*"}),
        "callee": ("number", {"function": "top", "callee": "leaf"}),
        "tail call": ("number", {"function": "jumps", "callee": "leaf"}),
        "callees": ("number", {"function": "top", "callees": None}),
        "callees(2)": ("number", {"function": "top", "callees": 2}),
    }
    assert _observe(build(tmp_path / "p", machine, "-g", level, SOURCE), machine, points) == {
        "head": [1, 2],
        "first": [1, 2],
        "loop": [1, 1, 2, 2],
        "macro": [None, None],
        "skipped": [4],
        "inlined": [3, 5],
        "label": [None, None],
        "callee": [4],
        "tail call": [1006],
        "callees": [3, 3, 4],
        "callees(2)": [3, 13, 3, 103, 4],
    }


@pytest.mark.parametrize("flags", ["-O0 -gdwarf-4", "-O2 -gdwarf-5"])
def test_hits_in_code_from_clang(tmp_path, flags):
    subprocess.run(["clang-19", *flags.split(), "-o", tmp_path / "p", SOURCE], check=True)
    points = {
        "skipped": ("number", {"statement": f"steps@lines.c:{_line('skipped once')}"}),
        "tail call": ("number", {"function": "jumps", "callee": "leaf"}),
        "callees(2)": (None, {"function": "top", "callees": 2}),
    }
    expected = {"skipped": [2], "tail call": [1006], "callees(2)": [None] * 5}
    assert _observe(tmp_path / "p", "x86_64", points) == expected


def test_rows_are_those_that_binutils_decodes(program):
    _, opened = open_user_object(str(program), context())
    rows = opened.unit_code(0).lines.rows
    listing = tool("x86_64", "objdump", "--dwarf=decodedline", program)
    theirs = [words[1:] for words in map(str.split, listing.splitlines()) if "lines.c" in words[:1]]
    expected = {
        (int(line), int(address, 16), int("".join(rest).rstrip("x") or 0), "x" in rest)
        for line, address, *rest in theirs
        if line != "-"
    }
    ours = {(row.line, row.address, row.view, row.is_statement) for row in rows}
    assert ours <= expected
    assert {row for row in expected if row[3]} <= ours


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_sites_are_where_gdb_breaks(tmp_path, level):
    program = build(tmp_path / "p", "x86_64", "-g", level, SOURCE)
    # gdb takes an inlined copy's lowest address for its entry, which holds only without -O.
    names = ("steps", "leaf", "inlined") if level == "-O0" else ("steps", "leaf")
    points = {name: {"function": name} for name in names}
    for line in map(_line, ("first", "skipped once")):
        points[f"lines.c:{line}"] = {"statement": f"*@lines.c:{line}"}
    for place, parameters in points.items():
        command = ["gdb", "-nx", "-batch", "-ex", f"break {place}", "-ex", "info break", program]
        table = subprocess.check_output(command, text=True).partition("Num ")[2]
        theirs = {int(word, 16) for word in table.split() if word.startswith("0x")}
        assert {match.site.address for match in _resolve(program, **parameters)} == theirs, place


def test_lists_ranges_and_nearest(program):
    def lines(text, **more):
        points = {match.point for match in _resolve(program, statement=text, **more)}
        return {int(point.rpartition(":")[2].partition('"')[0]) for point in points}

    first, loop, macro = _line("first"), _line("in loop"), _line("macro")
    assert lines(f"steps@lines.c:{first},{loop}-{macro}") == {first, loop, macro}
    assert lines("steps@lines.c:*") > {first, loop, macro}
    assert lines(f"*@lines.c:{_line('blank')}", nearest=None) == {loop - 1}
    with refused("no-such-statement", str(first), ".nearest"):
        lines(f"steps@lines.c:{_line('blank')}")
    (match,) = _resolve(program, statement="steps@lines.c+2")
    assert match.point == f'process("{program}").statement("steps@{SOURCE}:{first}")'


def test_addresses(program):
    entry = _resolve(program, function="steps")[0].site.address
    address = _resolve(program, statement=f"*@lines.c:{_line('skipped once')}")[0].site.address
    (match,) = _resolve(program, statement=address)
    assert (match.site.address, match.function) == (address, "steps")
    assert match.point.endswith(f".statement({address:#x})")
    assert _resolve(program, function=address)[0].site.address == entry
    with refused("bad-address", "-g"):
        _resolve(program, statement=address + 1)
    trusting = context()._replace(guru_mode=True)
    assert _resolve(program, trusting, statement=address + 1)[0].site.address == address + 1
    for number in (0, -1, 1 << 40):
        with refused("bad-address", "no code"):
            _resolve(program, trusting, statement=number)


def test_what_is_not_there(program):
    with refused("no-such-label", "did you mean 'done'"):
        _resolve(program, function="steps", label="dome")
    with refused("no-such-callee", "steps"):
        _resolve(program, function="top", callee="steps")
    with refused("inlined-function", "jumps to it"):
        _resolve(program, function="jumps", callee="leaf", return_=None)
    with refused("bad-depth"):
        _resolve(program, function="top", callees=0)


def test_exported(program):
    names = {match.function for match in _resolve(program, function="*@lines.c", exported=None)}
    assert names == {"leaf", "middle", "jumps", "top", "steps", "main"}
    with refused("no-such-function", ".exported"):
        _resolve(program, function="inlined", exported=None)
