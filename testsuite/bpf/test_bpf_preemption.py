"""On a kernel that preempts, threads that share a CPU lose no hit to each other's handlers."""

import pytest

from harness.running import NEWEST

pytestmark = pytest.mark.full

CALLS = 20_000
POINTS = [
    "syscall.getpgid",
    "syscall.getpgid.return",
    'process(@1).function("add_key")',
    'process(@1).function("add_key").return',
]


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("target", ["debian13-backports-amd64", NEWEST])
def test_two_threads_on_one_cpu_are_counted_exactly(target, point, guests, programs):
    program = programs.build(target, "distinct_keys.c", "-pthread")
    script = f"""
        global calls, last, samples
        probe {point} {{ calls = calls + 1; last = execname(); samples <<< tid() }}
        probe end {{ println(calls, " ", last, " ", @count(samples), " ", @1 != "") }}
    """
    options = ("-DSTP_NO_OVERLOAD", "--vm-file", program, "-c", f"taskset 1 {program} {CALLS}")
    result = guests.run(target, *options, "-e", script, program, runtime="bpf")
    assert result == (0, f"{CALLS} distinct_keys {CALLS} 1\n".encode(), b"")


def test_more_handlers_than_a_perf_event_takes(guests):
    handlers = "probe syscall.exit_group { hits++ } " * 70
    script = f"global hits {handlers} probe end {{ println(hits) }}"
    result = guests.run("debian13-backports-amd64", "-e", script, "-c", "true", runtime="bpf")
    assert result == (0, b"70\n", b"")
