"""Runs with traps that start and stop, or are killed, while a 32-bit program races through them."""

import pytest

from harness.running import ARM32_TARGETS, ARMV7, Guests, build

SCRIPT = """
    global hits
    probe begin { println("ready") }
    probe process(@1).function("probed"), process(@1).function("probed").return,
          process(@1).function("leaves").return, process(@1).library("libc").function("*fork*"),
          process(@1).library("libc").function("malloc").return { hits <<< 1 }
    probe end { println(@count(hits) > 0 ? "hit" : "silent") }
"""
# Every fifth run is killed, every other of those at some moment of its start.
STEPS = """
    rm -f /tmp/go /tmp/waiting /tmp/log; echo 1 > /proc/sys/kernel/print-fatal-signals
    echo 1 > /sys/kernel/rcu_expedited; {program} churn & scene=$!
    for i in $(seq {cycles}); do
        rm -f /tmp/out; "$@" > /tmp/out 2>> /tmp/log & runner=$!
        if [ $((i % 10)) = 5 ]; then
            usleep $((i * 7919 % 200000))
        else
            until grep -qs ready /tmp/out; do kill -0 $runner || exit; usleep 20000; done
            usleep 50000
        fi
        if [ $((i % 5)) = 0 ]; then kill -9 $runner; wait $runner 2> /dev/null
        else kill $runner; wait $runner || exit; tail -n 1 /tmp/out >> /tmp/log; fi
        kill -0 $scene || {{ dmesg | tail -n 40; exit; }}
    done
    grep -c stapy-slots /proc/$scene/maps; touch /tmp/go; wait $scene; sort /tmp/log | uniq -c
    while grep -qs stapy-keeper /proc/[0-9]*/comm; do sleep 0.1; done
"""


@pytest.mark.parametrize("mode", ["-mthumb", "-marm"])
def test_26_traps_come_and_go_under_threads_signals_and_forks(
    mode, kernel, programs, scaled, report
):
    cycles = 10 * scaled(100 if kernel in ARM32_TARGETS and mode == "-mthumb" else 5)
    program = programs.build(ARMV7, "trapped.c", mode, "-pthread")
    options = ("--runtime=kernel", "--target", kernel, "--vm", "-DSTP_NO_OVERLOAD")
    built = build(*options, "-e", SCRIPT, program)
    guests = Guests(600 + 30 * cycles, cpus=2, memory_megabytes=1024, parallel=True)
    try:
        result = guests.shell(kernel, STEPS.format(program=program, cycles=cycles), built)
    finally:
        guests.stop()
    assert result.stdout.decode().split() == ["1", "survived", str(cycles // 5 * 4), "hit"], result
    report(f"{cycles} runs, of which {cycles // 5} were killed")
