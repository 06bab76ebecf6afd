"""Location expressions and types that no compiler was asked for: right, or refused, and finite."""

import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.debuginfo import evaluate, refused
from stapy.arch.architectures import architecture_named
from stapy.debuginfo.dwarf.entries import Operation
from stapy.debuginfo.dwarf.expressions import locate
from stapy.debuginfo.dwarf.stack_machine import EvaluationContext
from stapy.debuginfo.model.expressions import Arithmetic, Constant, Register, parts_of
from stapy.debuginfo.model.locations import Computed, InMemory, Missing
from stapy.debuginfo.model.types import Array, Integer, Layout, Member, Record, Unreadable
from stapy.debuginfo.scopes.data import Data, Memory

TYPES = {
    1: Integer("signed char", 1, True),
    2: Integer("unsigned", 4, False),
    3: Integer("unsigned long long", 8, False),
    4: Unreadable("double", 8, "a floating-point value"),
}


def place_of(text, machine="x86_64"):
    """`text` has operations between commas. The number after a jump is that of an operation."""
    steps = [step.split() for step in f"{text}, stack_value".split(",")]
    operations = [Operation(name, list(map(int, arguments))) for name, *arguments in steps]
    return locate(operations, EvaluationContext(architecture_named(machine), type_at=TYPES.get))


def run(text, register, machine="x86_64"):
    process = SimpleNamespace(registers={"rax": register % 2**64, "r0": register % 2**32})
    place = place_of(text, machine)
    return evaluate(place.value, process) % 2**place.bits


@pytest.mark.parametrize("machine", ["x86_64", "arm"])
@pytest.mark.parametrize("number", [0, 3, 9, -1, -200, 2**31 - 1])
def test_typed_and_branching_operations(machine, number):
    word = 2 ** (32 if machine == "arm" else 64)
    expected = {
        "breg0 0, abs": abs(number),
        "breg0 0, lit5, over, over, lt, jump_if 7, swap, drop": min(number, 5) % word,
        "breg0 0, jump_if 4, lit1, jump 5, lit2": 2 if number else 1,
        "regval_type 0 1, convert 3": ((number + 128) % 256 - 128) % 2**64,
        "breg0 0, convert 2, lit7, convert 2, div, convert 0": number % 2**32 // 7,
        "breg0 0, convert 3, lit7, convert 3, div": number % word // 7,
        "breg0 0, convert 3, lit4, convert 3, gt": int(number % word > 4),
        "breg0 0, lit10, mod": number % word % 10,
    }
    assert {text: run(text, number, machine) for text in expected} == expected


@pytest.mark.parametrize(
    "text",
    [
        "lit1, jump 0",
        "lit1, dup, jump_if 1",
        "lit1, jump 9",
        "lit1, lit0, div",
        "lit1, breg0 0, mod",
        "lit1, consts -1, div",
        "lit1, constu 256, convert 1, div",
        "regval_type 0 4",
        "breg0 0" + ", dup, mul" * 60,
        "lit1, " + ", ".join(f"breg0 0, jump_if {2 * n + 3}" for n in range(60)),
    ],
    ids=lambda text: text[:40],
)
def test_loops_unsafe_divisions_and_explosions_are_refused(text):
    assert isinstance(place_of(text), Missing)


def test_no_random_expression_divides_by_anything_but_a_positive_constant():
    steps = "lit0,lit3,consts -1,breg0 0,dup,over,swap,div,mod,mul,neg,abs,convert 1,convert 3"
    choose, divisions = random.Random(1), 0
    for _ in range(2000):
        body = choose.choices([*steps.split(","), f"jump_if {choose.randrange(24)}"], k=6)
        place = place_of(", ".join(["breg0 0", "lit2"] * 7 + body))
        for part in parts_of(place.value) if isinstance(place, Computed) else ():
            if isinstance(part, Arithmetic) and part.operator in "/%":
                assert isinstance(part.right, Constant) and part.right.value > 0
                divisions += 1
    assert divisions > 100


def containing_itself(name, wrap=lambda record: record, is_base=False):
    def layout():
        return Layout(
            8,
            tuple(
                Member(name and f"{name}{n}", lambda: wrap(record), 0, None, is_base)
                for n in range(3)
            ),
        )

    record = Record("struct loop", layout)
    return Data("$x", record, InMemory(Register("rax")), Memory(True, 8, Path("/cyclic")))


@pytest.mark.parametrize("wrap", [lambda record: record, lambda record: Array(record, 2)])
def test_a_record_that_contains_itself_is_shown_in_bounded_room(wrap):
    assert len(containing_itself("inner", wrap).rendering(2).format) < 50_000


def test_a_record_that_is_its_own_base_or_anonymous_member_is_damage():
    with refused("bad-debuginfo", "/cyclic", "contains itself"):
        containing_itself(None).member("x")
    with refused("bad-debuginfo", "/cyclic", "contains itself"):
        containing_itself(None, is_base=True).rendering(1)
