"""Runs that start and stop again and again, are interrupted, or cannot start."""

import re
import signal
from collections import Counter

import pytest
from stress.rig import HERE, READY, lost, numbers

from harness.modules import build_gadget, build_module

EVERY_FAMILY = (HERE / "every_family.stp").read_text()
WHOLE_RUN = "begin\nend 8\n"
# An emulated processor can lose the host's while it holds a lock, or while a handler is timed.
PATIENCE = ("-DSTP_NO_OVERLOAD", "-DMAXSKIPPED=1000000")
# The kernel's memory in KB, without what its caches and KASAN's quarantine merely hold on to.
MEMORY = """
memory() {
    settle; sleep 2; echo 3 > /proc/sys/vm/drop_caches
    for cache in /sys/kernel/slab/*; do [ -L $cache ] || echo 1 > $cache/shrink; done
    awk '/^(SUnreclaim|VmallocUsed|Percpu):/ { sum += $2 } END { print sum }' /proc/meminfo
}
"""


def test_01_cycles_under_load_keep_memory_flat(rig, runtime, scaled, report):
    cycles = scaled(1000, least=3)
    built = rig.build(runtime, EVERY_FAMILY, *PATIENCE)

    def memory_after(count):
        with rig.busy():
            steps = f'for i in $(seq {count}); do "$@" || exit; done'
            result = rig.shell(steps, built, time_limit=600 + 30 * count)
        runs = Counter(re.findall(r"(?s).*?end \d+\n|.+", result.stdout.decode()))
        assert (result.status, runs) == (0, {WHOLE_RUN: count}), f"{runs}\n{result.stderr[-900:]}"
        return numbers(rig.shell(MEMORY + "memory"))[0]

    before = memory_after(3)
    growth = memory_after(cycles) - before
    report(f"{cycles} cycles, and the kernel's memory grew by {growth} KB")
    assert growth < 2048
    rig.check_leaks()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_02_a_signal_at_any_moment_of_a_run(name, rig, runtime, scaled, report):
    moments, number = scaled(60, least=6), signal.Signals[name]
    built = rig.build(runtime, EVERY_FAMILY, *PATIENCE)
    with rig.busy():
        result = rig.shell(f'$load interrupt {moments} {number} "$@"', built)
    runs = re.findall(r"(?s)(.*?)status (\d+)\n", result.stdout.decode())
    assert len(runs) == moments + 1 and runs[0] == (WHOLE_RUN, "0"), result
    for output, status in runs:
        if status == "0":
            assert re.fullmatch(r"begin\nend \d\n", output), result
        else:
            assert int(status) == 128 + number, result
            assert number == signal.SIGKILL or not output, result
    report(f"{moments} moments")


def outcomes_in(result):
    """The output and the status of each run, and what was made to fail in it."""
    assert result.status == 0, result
    return re.findall(r"(?s)(.*?)=== (\d+) ([^\n]*)\n", result.stdout.decode())


def test_11_each_allocation_and_registration_fails_in_turn(rig, runtime, tmp_path, scaled, report):
    saboteur = build_module(rig.target, HERE / "saboteur.c", tmp_path)
    # BPF makes hundreds of calls, so a small scale takes a sample of those.
    stride = 1 if runtime == "kernel" else max(1, 20 // scaled(20))
    steps = f"""
        insmod {saboteur} || exit; trap 'rmmod saboteur' EXIT
        cd /sys/module/saboteur/parameters
        for turn in $(seq 1 {stride} 10000); do
            echo $turn > countdown; "$@" 2>&1; status=$?
            [ $(cat countdown) = 0 ] || exit 0
            echo "=== $status $(cat victim)"
        done; exit 1
    """
    with rig.busy():
        built = rig.build(runtime, EVERY_FAMILY, *PATIENCE)
        outcomes = outcomes_in(rig.shell(steps, built, saboteur, time_limit=7200))
    for output, status, victim in outcomes:
        is_refused = status == "1" and "ERROR: " in output
        is_whole = status == "0" and WHOLE_RUN in re.sub("WARNING: .*\n", "", output)
        # libbpf tries out features that it can do without. A module that cannot list the
        # processes which are already there counts them as missed.
        may_go_on = runtime == "bpf" or (victim == "kvmalloc_node" and "were missed" in output)
        assert is_refused or (is_whole and may_go_on), (victim, status, output)
    victims = Counter(victim for _, _, victim in outcomes)
    assert len(outcomes) > 5
    report(f"{len(outcomes)} failures: {dict(victims)}")
    rig.check_leaks()


def test_11_the_kernels_own_allocations_fail_at_random(debug_rig, runtime, scaled, report):
    """These are the ones inside the functions that a start and a stop call."""
    runs = scaled(60, least=6)
    steps = f"""
        cd /sys/kernel/debug/failslab; trap 'echo 0 > probability' EXIT
        echo 0 > verbose; echo Y > task-filter; echo N > ignore-gfp-wait; echo -1 > times
        echo 100 > probability
        for turn in $(seq {runs}); do
            echo $((200 + turn * 7919 % 1500)) > interval
            sh -c 'echo 1 > /proc/self/make-it-fail; exec "$@"' sh "$@" 2>&1
            echo "=== $? failslab"; settle
        done
    """
    built = debug_rig.build(runtime, EVERY_FAMILY, *PATIENCE)
    with debug_rig.short_of_memory():
        outcomes = outcomes_in(debug_rig.shell(steps, built, time_limit=600 + 30 * runs))
    for output, status, _ in outcomes:
        # The shell says so itself, if it was the exec that failed.
        assert re.search(r"(?m)^end \d$" if status == "0" else r"ERROR: |sh: ", output), output
    refused = sum(status != "0" for _, status, _ in outcomes)
    assert len(outcomes) == runs and refused
    report(f"{runs} runs, of which {refused} were refused")
    debug_rig.check_leaks()


def test_21_processors_go_and_come(rig, runtime, scaled, report):
    rounds = scaled(100, least=2)
    script = f"""{READY} global calls, samples, ticks
        probe syscall.getsid {{ calls[cpu()] <<< 1; if (pid == 1) println("call") }}
        probe kprobe.function("vfs_write").return, timer.profile {{ samples <<< cpu() }}
        probe timer.ms(10) {{ ticks += @count(samples) > 0 }}
        probe end {{ foreach (k in calls) n += @count(calls[k]); println(n, " ", ticks > 0) }}
    """
    steps = f"""
        cd /sys/devices/system/cpu
        switch() {{ for cpu in cpu[1-9]; do echo $1 > $cpu/online || exit; done; }}
        switch 0; start "$@"
        for i in $(seq {rounds}); do switch 1; $load calls 10; switch 0; $load calls 10; done
        switch 1; stop && cat /tmp/out
    """
    result = rig.shell(steps, rig.build(runtime, script, *PATIENCE), time_limit=600 + 30 * rounds)
    threads = rounds * (rig.cpus + 1)
    assert result.stdout.decode() == "ready\n" + "call\n" * threads + f"{10 * threads} 1\n", result
    report(f"{rounds} rounds")


@pytest.fixture(scope="session")
def gadget(kernel, tmp_path_factory):
    return build_gadget(kernel, tmp_path_factory.mktemp("gadget"))


def test_21_a_probed_module_is_reloaded(rig, runtime, gadget, scaled, report):
    rounds = scaled(200, least=3)
    script = f"""{READY} global calls, returns
        probe module("{gadget}").function("gadget_store") {{ calls++ }}
        probe module("{gadget}").function("gadget_store").return {{ returns++ }}
        probe end {{ println(calls, " ", returns) }}
    """
    steps = f"""
        add() {{ echo 1 > /sys/module/gadget/parameters/add; }}
        insmod {gadget}; start "$@"; add; rmmod gadget
        for i in $(seq {rounds}); do insmod {gadget}; add; rmmod gadget; done
        stop && tail -n 1 /tmp/out
    """
    result = rig.shell(steps, rig.build(runtime, script), gadget)
    if runtime == "kernel":
        assert (numbers(result), lost(result, "missed")) == ([rounds + 1] * 2, 0)
    else:
        assert b"the module gadget was unloaded" in result.stderr
        assert numbers(result) == [1, 1]
    report(f"{rounds} rounds")


def test_24_runs_of_one_script_leave_each_other_alone(rig, runtime, scaled, report):
    count = scaled(20, least=4)
    script = READY + "global n probe syscall.getsid { n++ } probe end { println(n) }"
    steps = f"""
        rm -f /tmp/run*
        for i in $(seq {count}); do "$@" > /tmp/run$i & runners="$! $runners"; done
        until [ $(cat /tmp/run* | wc -l) = {count} ]; do kill -0 $runners || exit; sleep 0.2; done
        set -- $runners; kill -9 $1; wait $1; shift
        kill $1; wait $1 || exit; shift
        $load calls 5
        kill "$@"; for runner; do wait $runner || exit; done
        cat /tmp/run* | grep -v ready | sort -n
    """
    result = rig.shell(steps, rig.build(runtime, script, *PATIENCE))
    assert numbers(result) == [0] + [5 * rig.cpus] * (count - 2)
    report(f"{count} runs at once")
