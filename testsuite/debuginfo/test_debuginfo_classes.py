"""C++: base classes, references, and names in namespaces."""

import pytest

from harness.debuginfo import (
    ARCHITECTURES,
    SOURCES,
    build,
    context,
    evaluate,
    refused,
    resolve,
    running,
    select,
)
from stapy.debuginfo.model.expressions import Operand

QUICK = [("x86_64", "g++", "-O2 -gdwarf-5"), ("arm", "clang++", "-O0 -gdwarf-4")]
BUILDS = QUICK + [
    pytest.param(each, marks=pytest.mark.full)
    for machine in ARCHITECTURES
    for compiler in ("g++", "clang++")
    for flags in ("-O2 -gdwarf-5", "-O0 -gdwarf-4")
    if (each := (machine, compiler, flags)) not in QUICK
]


@pytest.fixture(scope="module", params=BUILDS, ids=" ".join)
def stopped(request, tmp_path_factory):
    """The scope of shop::sell, and the process stopped there."""
    machine, compiler, flags = request.param
    path = tmp_path_factory.mktemp("build") / "classes"
    build(path, machine, SOURCES / "classes.cc", *flags.split(), compiler=compiler)
    with running(path, machine) as process:
        match = next(process.hits(resolve(path, "sell", around=context(machine))))
        yield match.scope, process


def test_members_of_bases_and_references(stopped):
    scope, process = stopped
    expected = {
        "tea->id": 50,
        "tea->rate": 20,
        "tea->label->width": 11,
        "tea->holder->held": 40,
        "tea->sides": 6,
        "tea->count": 30,
        "boxed->count": 30,
        "amount[0]": 7,
        "change[0]": -8,
        "stock": 2,
    }
    assert {text: evaluate(select(scope, text).value(), process) for text in expected} == expected


def test_inherited_members_are_shown_after_the_own(stopped):
    scope, process = stopped
    format, fields, _ = scope.variable("tea").rendering(1)
    text = format % tuple(evaluate(field.value, process) for field in fields)
    assert text == "{.id=50, .holder={...}, .size=4, .label={...}, .rate=20, .sides=6, .count=30}"


def test_qualified_and_mangled_variables(stopped):
    scope, process = stopped
    expected = {
        "stock": 1,
        "shop::stock": 2,
        "store::stock": 3,
        "shop::Item::made": 12,
        "_ZN5store5stockE": 3,
        "_ZN4shop4Item4madeE": 12,
    }
    found = {
        name: evaluate(scope.program_variable(name, None).value(), process) for name in expected
    }
    assert found == expected


def test_qualified_types(stopped):
    scope, process = stopped

    def through(expression, type_name, member):
        pointer = evaluate(select(scope, expression).address(), process)
        return evaluate(
            scope.cast(Operand(0), type_name, None).member(member).value(), process, [pointer]
        )

    assert through("tea[0]", "Tea", "id") == through("tea[0]", "class shop::Tea", "id") == 50
    assert through("tea[0]", "shop::Item", "id") == 10
    assert through("tea->label", "shop::Item::Label", "width") == 11
    with refused("ambiguous-type", "shop::Item or store::Item"):
        scope.cast(Operand(0), "Item", None)


def test_scoped_enumerators(stopped):
    scope, _ = stopped
    names = ("shop::Size::small", "store::Size::small", "Size::large")
    assert [scope.enumerator(name) for name in names] == [3, 5, 4]
    with refused("ambiguous-variable", "3, 5"):
        scope.enumerator("small")
    with refused("unknown-variable", "no enumerator"):
        scope.enumerator("huge")
