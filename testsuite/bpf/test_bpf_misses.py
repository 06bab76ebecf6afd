"""A hit or a tick that BPF does not serve is counted, and an endless call is forgotten."""

import re

import pytest

from harness.running import AMD64, ARM64, ARMV7, DEBIAN_13, build, in_full_run, run_here

EVERY_KERNEL = [AMD64, *map(in_full_run, (ARM64, ARMV7, *DEBIAN_13))]
STATFS = 'kprobe.function("user_statfs")'


def run_scene(guests, programs, target, script, scene, *options):
    program = programs.build(target, "../events/nesting.c", "-pthread")
    return guests.run(target, "-e", script, *options, "-c", f"{program} {scene}", runtime="bpf")


def count_of(loss, result):
    found = re.search(rb"(\d+) %b" % loss.replace(b"s were", b"s? w\\w+"), result.stderr)
    return int(found[1]) if found else 0


SKIPPED, MISSED, TICKS = b"hits were skipped", b"hits were missed", b"timer ticks were missed"


@pytest.mark.parametrize("target", EVERY_KERNEL)
def test_hits_inside_an_access_to_a_map_are_counted(target, guests, programs):
    script = """
        global n
        probe kprobe.function("htab_lru_map_lookup_elem_sys") { n++ }
        probe kprobe.function("htab_lru_map_lookup_elem_sys").return { n += @entry(1) }
        probe end { print(n) }
    """
    result = run_scene(guests, programs, target, script, "lookups 100")
    assert (result.stdout, count_of(SKIPPED, result), count_of(MISSED, result)) == (b"0", 200, 0)


@pytest.mark.parametrize("target", EVERY_KERNEL)
def test_hits_inside_another_kprobe_are_counted(target, guests, programs):
    script = f"""
        global n, users
        probe {STATFS} {{ users[uid()]++ }}
        probe kprobe.function("bpf_get_current_uid_gid") {{ n++ }}
        probe kprobe.function("bpf_get_current_uid_gid").return {{ n += @entry(1) }}
        probe end {{ print(users[0], " ", n) }}
    """
    result = run_scene(guests, programs, target, script, "statfs 100")
    losses = count_of(SKIPPED, result), count_of(MISSED, result)
    assert (result.stdout, losses) == (b"100 0", (0, 200))


@pytest.mark.parametrize("target", [ARMV7, in_full_run("debian11-amd64")])
def test_a_read_that_faults_is_not_taken_for_a_miss(target, guests, programs):
    script = f"""
        global n
        probe {STATFS}, {STATFS}.return {{
            try {{ user_long_error(8192) }} catch {{ n++ }}
            try {{ user_string(8192) }} catch {{ n++ }}
            try {{ kernel_long(8192) }} catch {{ n++ }}
        }}
        probe end {{ print(n) }}
    """
    result = run_scene(guests, programs, target, script, "statfs 100")
    assert (result.stdout, count_of(MISSED, result)) == (b"600", 0), result


@pytest.mark.parametrize("target", EVERY_KERNEL)
def test_each_expiry_of_a_clock_is_a_sample_or_is_counted(target, guests, programs):
    script = """
        global samples, expiries
        probe timer.profile.freq.hz(1000), timer.profile { samples++ }
        probe kernel.trace("hrtimer_expire_entry") { expiries[$hrtimer->function]++ }
        probe end {
            foreach (callback in expiries)
                if (symname(callback) == "perf_swevent_hrtimer")
                    print(samples, " ", expiries[callback])
        }
    """
    result = run_scene(guests, programs, target, script, "lookups 20000")
    samples, expiries = map(int, result.stdout.split())
    # The gate may open or close in the middle of an expiry, on each CPU.
    assert count_of(SKIPPED, result) > 10, result
    assert abs(samples + count_of(SKIPPED, result) - expiries) <= 4, result


def test_a_watchpoint_inside_a_kprobe_is_counted(guests, programs):
    script = """
        global n, sum
        probe kernel.function("user_statfs") { sum += @var("panic_timeout@kernel/panic.c") }
        probe kernel.data("panic_timeout").rw { n++ }
        probe end { print(n, " ", sum % 100) }
    """
    result = run_scene(guests, programs, AMD64, script, "statfs 100")
    assert (result.stdout, count_of(SKIPPED, result)) == (b"0 0", 100), result


@pytest.mark.parametrize("target", [AMD64, in_full_run(ARMV7), *map(in_full_run, DEBIAN_13)])
def test_threads_that_exit_inside_a_function_leave_no_record(target, guests, programs):
    """There are more of these calls than there is room for."""
    endless = ", ".join(['kprobe.function("do_exit").return'] * 10)
    script = f"""
        global n
        probe {endless}, {STATFS}.return {{ n += @entry(1) }}
        probe end {{ print(n) }}
    """
    program = programs.build(target, "../events/nesting.c", "-pthread")
    command = f"{program} threads 1400; {program} statfs 100"
    result = guests.run(
        target, "-w", "--vm-file", program, "-e", script, "-c", command, runtime="bpf"
    )
    assert (result.stdout, count_of(MISSED, result)) == (b"100", 0), result


@pytest.mark.full
def test_missed_returns_leave_no_record_for_ever(guests, programs):
    """One sleeper takes each probe's only instance. Others call at ever new depths, and stay."""
    sleeps = ", ".join(['kprobe.function("do_nanosleep").return.maxactive(1)'] * 12)
    script = f"""
        global n
        probe {sleeps} {{ if (@entry(1) > 1) exit() }}
        probe {STATFS}.return {{ n += @entry(1) }}
        probe end {{ print(n) }}
    """
    result = run_scene(guests, programs, AMD64, script, "naps 100", "-w")
    assert result.stdout == b"100", result


STOPPED_FOR_2_SECONDS = "\"$@\" -c 'kill -STOP $PPID; {}; sleep 2; kill -CONT $PPID'"
TICKS_AND_TIME = """
    global quick, slow, order, start, writes
    probe begin { start = gettimeofday_ms() }
    probe kprobe.function("vfs_write") { writes++ }
    probe kprobe.function("vfs_mkdir") { exit() }
    probe timer.ms(20) { quick++; delete writes }
    probe timer.ms(510) { if (!slow++) order = quick }
    probe end { print(quick, " ", order, " ", gettimeofday_ms() - start) }
"""


def test_ticks_are_made_up_in_order_after_the_runner_was_stopped(guests):
    built = build("--bpf", "--target", ARM64, "-e", TICKS_AND_TIME)
    result = guests.shell(ARM64, STOPPED_FOR_2_SECONDS.format("true"), built)
    ticks, before_the_slow_one, milliseconds = map(int, result.stdout.split())
    assert (before_the_slow_one, result.stderr) == (25, b"")
    assert 100 <= ticks <= milliseconds // 20


def test_ticks_before_an_exit_that_the_runner_slept_through_are_counted(guests):
    built = build("--bpf", "--target", ARM64, "-e", TICKS_AND_TIME)
    steps = STOPPED_FOR_2_SECONDS.format("sleep 2; mkdir -p /tmp/$$; rmdir /tmp/$$")
    result = guests.shell(ARM64, steps, built)
    ticks, _, milliseconds = map(int, result.stdout.split())
    assert 100 <= ticks + count_of(TICKS, result) <= (milliseconds - 2000) * 1.04 // 20, result


def test_a_timer_that_cannot_keep_up_is_counted_and_holds_no_other_back():
    script = """
        global ticks, sum
        probe timer.us(100) { ticks++; for (i = 0; i < 20000; i++) sum += strlen(sprint(i)) }
        probe timer.ms(1500) { print(ticks); delete sum; exit() }
    """
    result = run_here("-DMAXACTION=100000", "-e", script)
    assert count_of(TICKS, result) > 0 and int(result.stdout) + count_of(TICKS, result) >= 14999
