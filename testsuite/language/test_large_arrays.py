"""Arrays without a stated size grow, in a module and in the user runtime."""

import re

import pytest

from harness.running import AMD64, ARM64, ARMV7, Guests, in_full_run, run_here

KEYS, FIRST = 100_000, 1_000_000
SUM_OF_KEYS = sum(range(FIRST, FIRST + KEYS))

STEPS, RANGE = 60_000, 20_000
SHUFFLE = f"""
global numbers, texts, samples, seed = 7
function draw(range) {{ seed = seed * 48271 % 2147483647; return seed % range }}
probe oneshot {{
    for (step = 0; step < {STEPS}; step++) {{
        key = draw({RANGE}); text = sprint(key)
        if (draw(4)) {{ numbers[key] += step; texts[text, key % 3] = text; samples[text] <<< step }}
        else {{ delete numbers[key]; delete texts[text, key % 3]; delete samples[text] }}
        if (step == {STEPS // 3}) {{ delete numbers; delete texts; delete samples }}
    }}
    foreach (key in numbers) println(key, " ", texts[sprint(key), key % 3])
    foreach (key in numbers- limit 100) println(key)
    foreach (text in samples @count+) println(text, " ", @sum(samples[text]))
}}
"""


def shuffled():
    seed, samples = 7, {}

    def draw(bound):
        nonlocal seed
        seed = seed * 48271 % 2147483647
        return seed % bound

    for step in range(STEPS):
        key = draw(RANGE)
        if draw(4):
            samples.setdefault(key, []).append(step)
        else:
            samples.pop(key, None)
        if step == STEPS // 3:
            samples.clear()
    lines = [f"{key} {key}" for key in samples]
    lines += map(str, sorted(samples, key=lambda key: -sum(samples[key]))[:100])
    lines += (f"{k} {sum(samples[k])}" for k in sorted(samples, key=lambda k: len(samples[k])))
    return [line.encode() for line in lines]


def test_insertions_deletions_and_sorts_agree_with_a_dict(monkeypatch):
    monkeypatch.setenv("STAPY_SANITIZE", "1")
    assert run_here("-DMAXACTION=1000000", "-e", SHUFFLE).stdout.splitlines() == shuffled()


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64), in_full_run(ARM64)])
def test_the_same_in_a_module(target, guests):
    assert (
        guests.run(target, "-DMAXACTION=1000000", "-e", SHUFFLE).stdout.splitlines() == shuffled()
    )


def run_on_keys(guests, programs, target, script, *options, keys=KEYS):
    program = programs.build(target, "distinct_keys.c", "-pthread")
    command = ("--vm-file", program, "-c", f"taskset 3 {program} {keys}")
    return guests.run(target, *options, "-e", script, *command)


# ARM's kprobes run with interrupts masked, where a handler cannot allocate.
@pytest.mark.parametrize("point", ["syscall.getpgid", 'kernel.function("find_task_by_vpid")'])
@pytest.mark.parametrize("target", [ARM64, in_full_run(AMD64), in_full_run(ARMV7)])
def test_events_add_a_hundred_thousand_keys(target, point, parallel_guests, programs):
    script = f"""
        global counts, samples
        probe {point} {{
            key = @choose_defined($pid, $vnr)
            if (key >= {FIRST}) {{ counts[key]++; samples[key] <<< key }}
        }}
        probe end {{
            foreach (key in counts) {{ hits += counts[key]; total += @sum(samples[key]) }}
            println(hits, " ", total)
        }}
    """
    result = run_on_keys(parallel_guests, programs, target, script, "-DSTP_NO_OVERLOAD")
    assert result == (0, b"%d %d\n" % (KEYS, SUM_OF_KEYS), b"")


def test_one_tick_fills_an_array_from_another(guests, programs):
    script = f"""
        global seen, copied, hits
        probe syscall.getpgid {{ seen[$pid] = 1; hits++ }}
        probe timer.ms(10) {{ if (hits == {KEYS}) {{ foreach (k in seen) copied[k] = k; exit() }} }}
        probe end {{ foreach (k in copied) total += copied[k]; println(total) }}
    """
    options = ("-DSTP_NO_OVERLOAD",)
    result = run_on_keys(guests, programs, AMD64, script, *options, keys=f"{KEYS}; sleep 60")
    assert result == (0, b"%d\n" % SUM_OF_KEYS, b"")


@pytest.mark.parametrize("target", [ARM64, in_full_run(AMD64), in_full_run(ARMV7)])
def test_no_hit_is_skipped_while_a_report_holds_the_lock(target, parallel_guests, programs):
    script = """
        global counts, top
        probe syscall.getpgid { counts[$pid % 20000]++ }
        probe timer.ms(300) { foreach (key in counts-) top = key }
        probe end { foreach (key in counts) hits += counts[key]; println(hits, top * 0) }
    """
    result = run_on_keys(parallel_guests, programs, target, script, "-DSTP_NO_OVERLOAD")
    assert result == (0, b"%d0\n" % KEYS, b"")


@pytest.mark.parametrize(
    ("declaration", "options"),
    [("a[3000]", ()), ("a", ("-DMAXMAPENTRIES=3000",)), ("a", ("-G", "a.size=3000"))],
)
def test_a_stated_size_is_a_hard_limit(declaration, options):
    script = f"global {declaration} probe oneshot {{ for (i = 0; i < 3001; i++) a[i] = 1 }}"
    result = run_here(*options, "-DMAXACTION=10000", "-e", script)
    assert b"'a' is full at 3000 elements; raise that with -G a.size=N" in result.stderr
    assert (result.status, len(result.stdout.splitlines())) == (1, 3000)


def test_an_array_that_wraps_keeps_its_size():
    script = """
        global a%
        probe oneshot { for (i = 0; i < 3000; i++) a[i] = i; foreach (k in a limit 1) print(k) }
    """
    assert run_here("-DMAXACTION=10000", "-e", script).stdout == b"%d" % (3000 - 2048)


@pytest.mark.parametrize("target", [AMD64, in_full_run(ARMV7)])
def test_an_array_stops_growing_before_memory_runs_out(target, programs):
    script = """
        global texts
        probe syscall.getpgid { texts[$pid] = "" }
        probe end { foreach (key in texts) kept++; println(kept) }
    """
    options = ("-DSTP_NO_OVERLOAD", "-DMAXSTRINGLEN=8000")
    small = Guests(memory_megabytes=256)
    try:
        result = run_on_keys(small, programs, target, script, *options)
    finally:
        small.stop()
    full = re.search(rb"'texts' is full at (\d+) elements, and no more memory", result.stderr)
    assert (result.status, result.stdout) == (1, full[1] + b"\n")
    assert 2048 < int(full[1]) < (128 << 20) // 8000
