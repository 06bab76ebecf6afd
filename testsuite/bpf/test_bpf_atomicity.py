"""Which BPF handlers take the lock, and what is left of one that cannot have it."""

import re

import pytest
from generated.races import FIRST

from harness.running import AMD64, ARM64, ARMV7, elaborate, in_full_run, without_missed_ticks

CALL, RETURN = "probe syscall.getpgid", "probe syscall.getpgid.return"
RACER = f"v = $pid - {FIRST}; if (v < 0) next"
PATIENCE = "-DSTP_NO_OVERLOAD"


def takes_lock(script):
    generated = elaborate("--bpf", "--target", AMD64, "-e", script).emit()
    return "sp_lock(c)" in generated["script.bpf.c"]


@pytest.mark.parametrize(
    "script",
    [
        f"global a, n, s {CALL} {{ a[execname()]++; n += 2; s <<< 1 }}",
        f"global a {CALL} {{ a[pid()]++ }} probe timer.s(1) {{ println(a[1]); delete a }}",
        f"global n {CALL} {{ if (++n == 100) exit() }}",
        f"global on {CALL} {{ if (on) println(1) }} probe timer.s(1) {{ on = !on }}",
        f"global on, n {CALL} {{ on = 1 }} {RETURN} {{ if (on) n++ }}",
        f"""global start, name, times
            {CALL} {{ t = tid(); start[t] = gettimeofday_ns(); name[t, 1] = execname() }}
            {RETURN} {{
                if (!(tid() in start)) next
                times[name[tid(), 1]] <<< gettimeofday_ns() - start[tid()]
                delete start[tid()]; delete name[tid(), 1]
            }}
            probe timer.s(1) {{ println(@count(times["sh"])); delete times }}""",
    ],
)
def test_no_lock_where_no_handler_could_tell(script):
    assert not takes_lock(script)


@pytest.mark.parametrize(
    "script",
    [
        f"global a, b {CALL} {{ a++; b++ }} {RETURN} {{ if (a != b) exit() }}",
        f"global a, b {CALL} {{ a = pid(); b = pid() }}",
        f"global n {CALL} {{ println(++n) }}",
        f"global a {CALL} {{ a[pid()] = 1 }} {RETURN} {{ delete a[pid()] }}",
        f"global a {CALL} {{ a[tid(), 1] = 1 }} {RETURN} {{ delete a[1, tid()] }}",
        f"global a {CALL} {{ if ($pid) t = tid(); a[t] = 1 }} {RETURN} {{ delete a[tid()] }}",
    ],
)
def test_a_lock_elsewhere(script):
    assert takes_lock(script)


def race(guests, programs, target, script, *options, calls=20_000):
    command = f"{programs.build(target, 'race.c', '-pthread')} 2 {calls}"
    arguments = (PATIENCE, *options, "-e", script, "-c", command)
    return without_missed_ticks(guests.run(target, *arguments, runtime="bpf"))


def test_a_skipped_handler_has_done_nothing(parallel_guests, programs):
    script = f"""
        global before, n
        {CALL} {{
            {RACER}; before++; if (v % 20 < 2) println("x")
            n = n + 1; printed += v % 20 < 2
            for (i = 0; i < 100; i++) n += i < 0
        }}
        global printed probe end {{ println(before - n, " ", n, " ", printed) }}
    """
    limits = ("-DMAXTRYLOCK=0", "-DMAXSKIPPED=20000")
    result = race(parallel_guests, programs, AMD64, script, *limits)
    *lines, ahead, ran, printed = result.stdout.split()
    skipped = int(re.search(rb"(\d+) hits? w\w+ skipped", result.stderr)[1])
    assert (int(ahead), int(ran), int(printed)) == (0, 20_000 - skipped, len(lines))


@pytest.mark.parametrize("target", [AMD64, in_full_run(ARMV7)])
def test_output_is_in_the_order_of_the_changes(target, parallel_guests, programs):
    script = f"""
        global n
        {CALL} {{ {RACER}; println(++n) }}
        probe timer.ms(1), end {{ println("of ", n); n = 0 }}
    """
    result = race(parallel_guests, programs, target, script, calls=6000)
    counts = list(map(int, re.findall(rb"of (\d+)", result.stdout)))
    expected = b"".join(b"%d\n" * n % (*range(1, n + 1),) + b"of %d\n" % n for n in counts)
    assert result == (0, expected, b"")
    assert sum(counts) == 6000 > max(counts)


def test_a_timer_sees_a_growing_array_as_of_one_moment(parallel_guests, programs):
    script = f"""
        global a, n, torn, largest
        {CALL} {{ {RACER}; a[++n] = 1; if (n % 2 == 0) a[n / 2]++; if (n % 7000 == 0) delete a }}
        probe timer.ms(5) {{
            sum = 0; foreach (k in a) sum += a[k]
            torn += sum != n % 7000 * 3 / 2; if (sum > largest) largest = sum
        }}
        probe end {{ println(n, " ", torn, " ", largest > 2048) }}
    """
    assert race(parallel_guests, programs, AMD64, script) == (0, b"20000 0 1\n", b"")


def test_what_a_failing_timer_took_is_left_for_the_error_probe(guests):
    script = f"""
        global n
        {CALL} {{ if (pid() == target() && ++n == 100) exit() }}
        probe timer.ms(10) {{ if (n) error("enough"); n = 0 }}
        probe error {{ println(n > 0) }}
    """.replace("getpgid", "execve")
    result = guests.run(AMD64, "-e", script, "-c", "sleep 20", runtime="bpf")
    assert result[:2] == (1, b"1\n")
    assert b"ERROR: enough" in result.stderr


@pytest.mark.parametrize(
    ("target", "level"),
    [(ARM64, ()), in_full_run(ARMV7, ()), in_full_run(AMD64, ("--bpf-level=4.19",))],
)
def test_idle_tasks_share_their_elements(target, level, guests):
    script = """
        global own, all
        probe kernel.trace("sched_switch") { all += !tid(); own[tid()] = own[tid()] + 1 }
        probe end { println(all > 0, own[0] == all) }
    """
    result = guests.run(target, *level, "-e", script, "-c", "sleep 0.3", runtime="bpf")
    assert result[:2] == (0, b"11\n")
