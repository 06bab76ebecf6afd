"""The oracle of test_stock_programs.py, on a program whose counts are known."""

import pytest

from bed import oracle
from bed.stage import HERE, emulator_for
from harness.running import AMD64, ARM64, ARMV7, in_full_run, run_process

CALLS_AND_RETURNS = {
    "leaf": (4, 4),
    "tail": (3, 3),
    "tail_of_tail": (3, 3),
    "into_libc": (1, 1),
    "strtol": (1, 1),
    "loop": (1, 1),
    "recurse": (100, 100),
    "again": (5, 5),
    "jump": (1, 0),
    "abandoned": (1, 0),
    "catch": (1, 1),
    "handler": (1, 1),
    "raise": (1, 1),
    "leave": (1, 0),
    "main": (1, 0),
}


@pytest.mark.parametrize("target", [in_full_run(AMD64), ARM64, ARMV7])
def test_the_oracle_counts_calls_and_returns(target, programs, tmp_path):
    program = programs.build(target, HERE / "known_counts.c", "-static")
    logging = ("-d", oracle.LOGGED, "-D", tmp_path / "thread.%d")
    assert run_process([emulator_for(target), *logging, program]) == (0, b"", b"")

    file = oracle.File(program, tmp_path)
    oracle.count(tmp_path.glob("thread.*"), file, {})
    assert {
        name: (function.calls, function.returns)
        for function in file.functions.values()
        for name in function.names & CALLS_AND_RETURNS.keys()
    } == CALLS_AND_RETURNS
