"""BPF's arrays grow while handlers fill them, unless they have a size."""

import re

import pytest

from harness.running import (
    AMD64,
    ARM64,
    ARMV7,
    DEBIAN_13_AMD64,
    NEWEST,
    build,
    in_full_run,
    run_here,
)

OLD_AMD64, NARROW_RUNNER = "debian11-amd64", "debian11-arm64-armhf"
FIRST = 1_000_000
"""The first key of distinct_keys.c."""
ALL_BUSY = "-DSTP_NO_OVERLOAD"


def run_keys(guests, programs, target, count, script, *options, rounds=1, cpus=3):
    """`cpus` is a mask. With one CPU, no hit waits for the lock."""
    program = programs.build(target, "distinct_keys.c", "-pthread")
    command = "; ".join([f"taskset {cpus} {program} {count}"] * rounds)
    arguments = (*options, "--vm-file", program, "-e", script, "-c", command)
    return guests.run(target, *arguments, runtime="bpf")


@pytest.mark.parametrize(
    ("target", "count"),
    [
        (AMD64, 20_000),
        (ARMV7, 5000),
        *(in_full_run(each, 100_000) for each in (AMD64, OLD_AMD64, NARROW_RUNNER, NEWEST)),
    ],
)
def test_each_kind_of_array_grows(target, count, guests, programs):
    """The first two have a share for each CPU."""
    script = f"""
        global counts, samples, numbers, texts
        probe syscall.getpgid {{
            counts[$pid]++; samples[execname(), $pid] <<< $pid
            numbers[$pid] = -$pid; texts[$pid] = execname()
        }}
        probe end {{
            foreach (key in counts) {{
                keys++
                wrong += counts[key] != 1 || @sum(samples["distinct_keys", key]) != key
                wrong += numbers[key] != -key || texts[key] != "distinct_keys"
                wrong += key >= {FIRST + 2} && !(key - 2 in seen)
                seen[key] = 1
            }}
            println(keys, " ", wrong)
        }}
        global seen
    """
    result = run_keys(guests, programs, target, count, script, cpus=1)
    assert result == (0, b"%d 0\n" % count, b"")


@pytest.mark.parametrize("target", [ARM64, in_full_run(ARMV7), in_full_run(OLD_AMD64)])
def test_handlers_find_and_delete_what_either_side_stored(target, guests, programs):
    script = f"""
        global given, visits, wrong
        probe begin {{ for (i = 0; i < 9000; i++) given[{FIRST} + i] = i + 1 }}
        probe syscall.getpgid {{
            if (++visits[$pid] == 1) wrong += given[$pid] != $pid - {FIRST - 1}
            else if ($pid % 3) {{ delete given[$pid]; delete visits[$pid] }}
        }}
        probe end {{
            foreach (key in given) {{ left++; wrong += key % 3 || visits[key] != 2 }}
            foreach (key in visits) left++
            println(left, " ", wrong)
        }}
    """
    options = ("-DMAXACTION_INTERRUPTIBLE=100000",)
    result = run_keys(guests, programs, target, 9000, script, *options, rounds=2, cpus=1)
    assert result == (0, b"6000 0\n", b"")


@pytest.mark.parametrize("update", ["a[$pid]++", "a[$pid] = 1"])
def test_a_timer_reads_and_deletes_an_array_that_has_grown(update, guests, programs):
    script = f"""
        global a, total, most
        function collect() {{
            foreach (key in a) {{ total += a[key]; keys++ }}
            if (keys > most) most = keys
            delete a
        }}
        probe syscall.getpgid {{ {update} }}
        probe timer.ms(100) {{ foreach (key in a) keys++; if (keys > 5000) collect() }}
        probe end {{ print(most > 5000, " "); collect(); println(total) }}
    """
    assert run_keys(guests, programs, AMD64, 40_000, script)[:2] == (0, b"1 40000\n")


@pytest.mark.parametrize(
    ("hits", "each", "options"), [(300, 100, ()), in_full_run(1, 30_000, ("-DMAXACTION=200000",))]
)
def test_a_loop_fills_an_array(hits, each, options, guests, programs):
    script = f"""
        global a
        probe syscall.getpgid {{ for (i = 0; i < {each}; i++) a[$pid, i]++ }}
        probe end {{ foreach ([key, i] in a) total += a[key, i]; println(total) }}
    """
    result = run_keys(guests, programs, AMD64, hits, script, ALL_BUSY, *options)
    assert result == (0, b"30000\n", b"")


@pytest.mark.parametrize("target", [AMD64, *map(in_full_run, DEBIAN_13_AMD64)])
def test_a_handler_visits_all_of_an_array_that_has_grown(target, guests, programs):
    script = f"""
        global a
        probe syscall.getpgid {{ a[$pid % 2, $pid - {FIRST}] = $pid - {FIRST} }}
        probe syscall.exit_group {{
            if (execname() != "distinct_keys") next
            foreach (value = [odd, key] in a- limit 2) print(value, " ")
            print([*, 9000] in a, " "); delete a[1, *]; print([*, 9001] in a, " ")
        }}
        probe end {{ foreach ([odd, key] in a) left++; println(left) }}
    """
    result = run_keys(guests, programs, target, 10_000, script, cpus=1)
    assert result == (0, b"9999 9998 1 0 5000\n", b"")


COUNTS = "probe syscall.getpgid { a[$pid]++ } probe end { foreach (k in a) n++; println(n) }"


@pytest.mark.parametrize(
    ("declaration", "options", "size", "words"),
    [
        ("a[3000]", (), 3000, b"; raise that with -G a.size=N"),
        ("a", ("-G", "a.size=3000"), 3000, b"; raise that with -G a.size=N"),
        in_full_run("a", ("-DMAXMAPENTRIES=2048",), 2048, b"; raise that with -G a.size=N"),
        ("a", ("--bpf-level=5.8",), 2048, b", and before Linux 5.10, BPF cannot grow an array"),
    ],
)
def test_an_array_that_may_not_grow_is_full(declaration, options, size, words, guests, programs):
    result = run_keys(guests, programs, AMD64, 4000, f"global {declaration} {COUNTS}", *options)
    assert result[:2] == (1, b"%d\n" % size)
    assert b"Array overflow: 'a' is full at %d elements%s" % (size, words) in result.stderr


def test_a_stopped_runner_loses_none_of_the_first_keys(guests, programs):
    program = programs.build(AMD64, "distinct_keys.c", "-pthread")
    script = f'global a probe begin {{ println("ready") }} {COUNTS}'
    steps = f"""
        rm -f /tmp/out; "$@" > /tmp/out & runner=$!
        until grep -q ready /tmp/out 2> /dev/null; do sleep 0.1; done; sleep 0.5
        kill -STOP $runner; {program} 3000; kill -CONT $runner; wait $runner; cat /tmp/out
    """
    built = build("--bpf", "--target", AMD64, "-e", script)
    result = guests.shell(AMD64, steps, built._replace(files=[*built.files, program]))
    assert result.stdout == b"ready\n2048\n"
    assert b"full at 2048 elements, and new keys came faster than it could grow" in result.stderr


@pytest.mark.full
def test_growth_ends_at_the_memory_limit_with_a_report(guests, programs):
    script = """
        global a
        probe syscall.getpgid { a[$pid] <<< 1 }
        probe end { foreach (k in a) n += @hist_linear(a[k], 0, 120, 1)[2]; println(n) }
    """
    result = run_keys(guests, programs, AMD64, 100_000, script)
    full = re.search(rb"full at (\d+) elements, and no more memory can be had", result.stderr)
    assert result[:2] == (1, full[1] + b"\n")
    assert int(full[1]) > 2048


def test_a_slice_is_timed_and_its_overload_is_told_though_the_command_ends_first(guests, programs):
    script = "global a probe syscall.getpgid { a[$pid, 1] = [*, 2] in a }"
    limits = ("-DSTP_OVERLOAD_THRESHOLD=1", "-DSTP_OVERLOAD_INTERVAL=1")
    result = run_keys(guests, programs, AMD64, 10, script, *limits, cpus=1)
    assert result.status == 1
    assert result.stderr.count(b"overhead exceeded") == 1


def test_a_handler_with_too_many_maps_for_growth_still_runs(guests, programs):
    names = [f"a{number}" for number in range(40)]
    script = f"""
        global {", ".join(names)}
        probe syscall.getpgid {{ {"; ".join(f"{name}[$pid] = 1" for name in names)} }}
        probe end {{ println({" + ".join(f"{name}[{FIRST}]" for name in names)}) }}
    """
    result = run_keys(guests, programs, AMD64, 3000, script)
    assert result[:2] == (1, b"40\n")
    assert b"full at 2048 elements, and a handler is too large for BPF" in result.stderr


@pytest.mark.parametrize(
    ("target", "level"),
    [
        (AMD64, ()),
        (ARMV7, ()),
        in_full_run(AMD64, ("--bpf-level=5.6",)),
        *(in_full_run(each, ()) for each in (OLD_AMD64, NEWEST)),
    ],
)
def test_an_array_that_wraps_loses_its_oldest_element(target, level, guests, programs):
    """Keys come back, and runs of deletions fill the list of keys with stale ones."""
    turn = """
        n++; key = (n * n + n / 7) % 61
        if (n % 400 > 300) { delete a[100 + n - 1]; a[100 + n] = n }
        else if (n % 5 == 0) delete a[key]
        else if (n % 333 == 0) delete a
        else a[key] += n
        if (n % 50 == 0) { foreach (value = k in a) printf("%d=%d ", k, value); println("") }
    """
    start = "global n, a%[13] probe begin { for (i = 20; i > 0; i--) a[i] = i }"
    expected = run_here(
        "-DMAXACTION=100000", "-e", f"{start} probe oneshot {{ while (n < 1500) {{ {turn} }} }}"
    )
    assert expected.stdout.count(b"=") > 200
    script = f"{start} probe syscall.getpgid {{ {turn} }}"
    assert run_keys(guests, programs, target, 1500, script, ALL_BUSY, *level, cpus=1) == expected


@pytest.mark.parametrize("target", [AMD64, in_full_run(ARMV7)])
def test_what_a_timer_stored_is_the_oldest_in_an_array_that_wraps(target, guests):
    script = """
        global a%[4]
        probe timer.ms(300) { delete a; a[-1] = 1; a[-3] = 1; a[-2] = 1 }
        probe syscall.write {
            if (pid() != target() || !(-1 in a)) next
            a[1] = 1; a[2] = 1; a[3] = 1
            foreach (key in a) print(key, " ")
            exit()
        }
    """
    command = "dd if=/dev/zero of=/dev/null bs=1"
    result = guests.run(target, "-e", script, "-c", command, runtime="bpf")
    guests.execute(target, ["killall", "dd"])  # It outlives exit(), and the guest is shared.
    assert result[:2] == (0, b"-2 1 2 3 ")


def test_an_insertion_into_a_large_array_that_wraps_visits_nothing(guests, programs):
    """A search of 10,000 elements would be charged more actions than this."""
    script = """
        global a%, n
        probe syscall.getpgid { until = n + 2; while (n < until) a[n++] = 1 }
        probe end { foreach (key in a limit 1) println(key) }
    """
    options = (ALL_BUSY, "-DMAXACTION=100", "-G", "a.size=10000")
    result = run_keys(guests, programs, AMD64, 20_000, script, *options, cpus=1)
    assert result == (0, b"30000\n", b"")
