"""In the middle of optimised code, a variable is right or refused, and a refusal helps."""

import re

import pytest

from harness.debuginfo import (
    SOURCES,
    VARIANTS,
    build,
    context,
    evaluate,
    refused,
    resolve,
    running,
    select,
)
from stapy.debuginfo.model.locations import NotHereError
from stapy.probes.user import function as process_function

SOURCE = SOURCES / "formulas.c"
EXPECTED = {
    "formulas": {
        "least": -123457,
        "size": 123457,
        "rest": -2,
        "shifted": -123457 >> 3,
        "is_low": 0,
        "seventh": 0xFFFFFFF1 // 7,
        "ninths": 0xFFFFFFF1 % 9,
        "low_byte": 0xF1,
        "product": -123457 * 0xFFFFFFF1,
        "fixed": -6000000000,
        "tenth": (2**64 - 98765432101234) // 10,
    },
    "pointed_to": {"point->x": 5, "point->y": 4},
    "blocks": {"number": 77, "inner": 78},
}


def statement(program, function, line, machine="x86_64"):
    point = {"process": str(program), "statement": f"{function}@formulas.c:{line}"}
    return process_function.resolve(point, context(machine))


def marked_line(function):
    return SOURCE.read_text().partition(f"/* {function} */")[0].count("\n") + 1


@pytest.mark.parametrize(("machine", "mode"), VARIANTS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", [pytest.param("-O0", marks=pytest.mark.full), "-O2"])
def test_values_are_right_or_refused(tmp_path, machine, mode, compiler, level):
    program = build(
        tmp_path / "formulas", machine, SOURCE, "-g", level, *mode.split(), compiler=compiler
    )
    matches = [m for name in EXPECTED for m in statement(program, name, marked_line(name), machine)]
    read = set()
    with running(program, machine) as process:
        for match in process.hits(matches):
            for text, value in EXPECTED[match.function].items():
                try:
                    assert evaluate(select(match.scope, text).value(), process) == value, text
                    read.add(text)
                except NotHereError:
                    assert level != "-O0"
    assert read >= {"fixed", "low_byte", "number", "inner"}
    assert compiler == "clang" or read >= {"least", "point->x", "point->y"}


@pytest.mark.parametrize(("function", "name"), [("formulas", "least"), ("blocks", "inner")])
def test_a_refusal_names_lines_that_have_the_variable(tmp_path, function, name):
    program = build(tmp_path / "formulas", "x86_64", SOURCE, "-g", "-O2")
    with pytest.raises(NotHereError) as caught:
        resolve(program, function)[0].scope.variable(name).value()
    hint = caught.value.explained().hint
    first, last = map(int, re.search(r"has it at formulas.c:(\d+)-(\d+)", hint).groups())
    assert first <= marked_line(function) <= last
    assert f'.statement("{function}@formulas.c:{first}")' in hint
    assert statement(program, function, first)[0].scope.variable(name).value()


def test_a_pointer_that_was_removed_has_no_value_of_its_own(tmp_path):
    program = build(tmp_path / "formulas", "x86_64", SOURCE, "-g", "-O2")
    with refused("unavailable-variable", "removed the pointer"):
        resolve(program, "pointed_to")[0].scope.variable("point").value()
