"""Handlers that race on two CPUs give the totals that arithmetic predicts, in either runtime."""

from random import Random

import pytest
from generated import races

from harness.running import AMD64, ARM64, ARMV7, NEWEST, in_full_run, without_missed_ticks

# An emulator spends most of its time in these handlers.
PATIENCE = ("-DSTP_NO_OVERLOAD",)
RUNTIMES = ("kernel", "bpf")
THIRDS = [races.PARTS[start::3] for start in range(3)]


def check(guests, programs, target, seed, kinds, *options, runtimes=RUNTIMES, threads=2):
    script, expected = races.generate(seed, kinds)
    command = f"{programs.build(target, 'race.c', '-pthread')} {threads} {races.CALLS}"
    for runtime in runtimes:
        arguments = (*PATIENCE, *options, "-e", script, "-c", command)
        result = without_missed_ticks(guests.run(target, *arguments, runtime=runtime))
        assert result == (0, expected.encode(), b""), f"{runtime}:\n{script}"


@pytest.mark.parametrize("third", range(3))
def test_each_kind_of_race(third, parallel_guests, programs):
    check(parallel_guests, programs, AMD64, third, THIRDS[third])


@pytest.mark.full
@pytest.mark.parametrize("third", range(3))
@pytest.mark.parametrize("target", [ARM64, ARMV7, NEWEST])
def test_each_kind_of_race_on_other_kernels(target, third, parallel_guests, programs):
    check(parallel_guests, programs, target, 10 + third, THIRDS[third])


@pytest.mark.full
@pytest.mark.parametrize("target", [AMD64, ARMV7])
def test_the_oldest_level_keeps_timers_in_order(target, parallel_guests, programs):
    """It has no loop to wait for the lock in, so here only one CPU races with the timers."""
    kinds = (races.sum_and_delete, races.reset_to_constant, races.transfers, races.settings)
    options = {"runtimes": ["bpf"], "threads": 1}
    check(parallel_guests, programs, target, 20, kinds, "--bpf-level=4.19", **options)


@pytest.mark.parametrize("seed", [100, *map(in_full_run, range(101, 116))])
def test_mixed_races(seed, parallel_guests, programs):
    check(parallel_guests, programs, AMD64, seed, Random(seed).choices(races.PARTS, k=6))
