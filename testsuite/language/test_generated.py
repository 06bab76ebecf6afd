"""Random programs print what an independent evaluator says, in every runtime."""

from functools import cache
from itertools import cycle
from typing import NamedTuple

import pytest
from generated.evaluator import evaluate
from generated.expressions import ARITHMETIC, COMPARISONS, EXTRACTORS
from generated.programs import Dialect, generate, outputs_by_seed, pack

from harness.cases import CASES
from harness.running import AMD64, MAIN_TARGETS, elaborate, in_full_run, run_here
from stapy.diagnostics import StapyError
from stapy.ir import ops

PROGRAMS = 1000
QUICK_PROGRAMS = 100
BATCH_SIZE = 25


class Batch(NamedTuple):
    """Programs that share one script, and one combination of options."""

    number: int

    @property
    def seeds(self):
        return range(self.number * BATCH_SIZE, (self.number + 1) * BATCH_SIZE)

    @property
    def max_string(self):
        return (64, 16, 256, 512, 33)[self.number % 5]

    @property
    def ends_in_error(self):
        return self.number % 3 == 1

    @property
    def options(self):
        unoptimized = ["-u"] * (self.number % 4 == 3)
        return [f"-DMAXSTRINGLEN={self.max_string}", "-DMAXACTION=100000", "-w", *unoptimized]

    def write(self, directory):
        path = directory / "generated.stp"
        path.write_text(script_of(self))
        return path

    def check(self, result):
        errors = result.stderr.decode(errors="replace")
        expected = outputs_by_seed(evaluate(script_of(self), self.max_string))
        printed = outputs_by_seed(result.stdout)
        assert sorted(expected) == list(self.seeds)
        assert list(printed) == list(expected), errors
        for seed in expected:
            assert printed[seed].splitlines(True) == expected[seed].splitlines(True), f"{seed=}"
        assert result.status == self.ends_in_error, errors


@cache
def script_of(batch):
    programs = [generate(seed, Dialect(batch.max_string)) for seed in batch.seeds]
    return pack(programs, ends_in_error=batch.ends_in_error)


BATCHES = [Batch(number) for number in range(PROGRAMS // BATCH_SIZE)]
QUICK_BATCHES = BATCHES[: QUICK_PROGRAMS // BATCH_SIZE]
each_batch = pytest.mark.parametrize(
    "batch",
    [*QUICK_BATCHES, *map(in_full_run, BATCHES[len(QUICK_BATCHES) :])],
    ids=lambda batch: f"from{batch.seeds[0]}",
)


@each_batch
def test_user_runtime_under_sanitizers(batch, tmp_path, monkeypatch):
    monkeypatch.setenv("STAPY_SANITIZE", "1")
    batch.check(run_here(*batch.options, batch.write(tmp_path)))


def on_target(target, batch):
    is_quick = (target, batch) in zip(cycle(MAIN_TARGETS), QUICK_BATCHES)
    make = pytest.param if is_quick else in_full_run
    return make(target, batch, id=f"{target}-from{batch.seeds[0]}")


@pytest.mark.parametrize(
    ("target", "batch"), [on_target(target, batch) for target in MAIN_TARGETS for batch in BATCHES]
)
def test_modules(target, batch, tmp_path, guests):
    batch.check(guests.run(target, *batch.options, batch.write(tmp_path)))


def operations_of(*arguments):
    program = elaborate("-p2", "--target", AMD64, *arguments).program
    return [op for routine in program.routines() for op in ops.walk(routine.body)]


def test_every_kind_of_operation_is_run(tmp_path, programs):
    found = [
        op for batch in QUICK_BATCHES for op in operations_of(*batch.options, batch.write(tmp_path))
    ]

    def of(kind):
        return [op for op in found if isinstance(op, kind)]

    assert {op.operator for op in of(ops.Arithmetic)} == {*ARITHMETIC, *COMPARISONS}
    assert {op.extractor for op in of(ops.Extract)} == set(EXTRACTORS)
    assert {op.order.direction if op.order else 0 for op in of(ops.Foreach)} == {-1, 0, 1}
    for kind in (ops.Foreach, ops.Delete, ops.Contains):
        assert {bool(op.wildcards) for op in of(kind)} == {False, True}

    # The evaluator knows neither C nor probed functions, so two written cases run these.
    kinds = {each for each in vars(ops).values() if isinstance(each, type)}
    kinds = {each for each in kinds if issubclass(each, ops.Op) and not each.__subclasses__()}
    left_out = kinds - set(map(type, found))
    assert left_out == {ops.Embedded, ops.Save, ops.Recall, ops.Locate, ops.Unavailable}
    written = operations_of("-g", CASES / "language/embedded-c.stp")
    written += operations_of(
        CASES / "probes/recursive-returns.stp", programs.build(AMD64, "calls.c")
    )
    # test_mappings.py runs the search for an object.
    assert left_out - set(map(type, written)) == {ops.Locate, ops.Unavailable}


def test_an_unavailable_value_never_reaches_a_runtime():
    script = "probe oneshot { unused = @entry(1); print(2) }"
    assert run_here("-e", script).stdout == b"2"
    with pytest.raises(StapyError) as refusal:
        elaborate("-u", "--runtime=user", "-e", script)
    assert refusal.value.diagnostic.code == "misplaced-entry"
