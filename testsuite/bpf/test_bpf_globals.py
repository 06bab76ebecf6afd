"""What BPF handlers promise about the globals that they share, and about their errors."""

import re

import pytest

from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, build, in_full_run

OLDEST = "--bpf-level=4.19"
WORK = 'probe process(@1).function("work")'
WRITE = 'probe kprobe.function("vfs_write")'
CALLS = 8000


def run_calls(guests, programs, target, script, *options, scene="threads"):
    """In the scene `threads`, four threads call work() 2,000 times each."""
    program = programs.build(target, "calls.c")
    arguments = ("-e", script, program, *options, "-c", f"{program} {scene}")
    return guests.run(target, *arguments, runtime="bpf")


def skipped_in(result):
    return sum(map(int, re.findall(rb"(\d+) hits? w\w+ skipped", result.stderr)))


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64)])
def test_counts_that_handlers_also_read_are_exact(target, guests, programs):
    script = f"""
        global n, by_key, sum
        {WORK} {{
            n++; by_key[$value % 5] += 2; sum += $value
            if (n + by_key[0] + sum < 0) exit()
        }}
        probe end {{ println(n, " ", by_key[4], " ", sum) }}
    """
    result = run_calls(guests, programs, target, script)
    assert result == (0, b"8000 3200 1207996000\n", b"")


@pytest.mark.full
def test_a_handler_that_cannot_wait_for_the_lock_counts_or_is_counted(guests, programs):
    script = f"global n {WORK} {{ n++; if (n < 0) exit() }} probe end {{ println(n) }}"
    result = run_calls(guests, programs, AMD64, script, OLDEST, "-DMAXSKIPPED=8000")
    assert result[:2] == (0, b"%d\n" % (CALLS - skipped_in(result)))


@pytest.mark.parametrize(
    ("target", "level"),
    [
        (ARM64, ()),
        in_full_run(ARMV7, ()),
        in_full_run(ARMV7, (OLDEST,)),
        in_full_run(ARM64_16K, ()),
    ],
)
def test_a_handler_that_reads_and_writes_is_whole_or_skipped(target, level, guests, programs):
    script = f"""
        global n, copy, text = "0", samples, torn
        {WORK} {{
            torn += n != copy || n != @count(samples) || text != sprint(n % 10)
            n = n + 1; copy = n; samples <<< n; text = substr("0123456789", n % 10, 1)
        }}
        probe end {{ println(torn, " ", n, " ", @max(samples)) }}
    """
    result = run_calls(guests, programs, target, script, "-DMAXSKIPPED=8000", *level)
    ran = CALLS - skipped_in(result)
    assert result[:2] == (0, f"0 {ran} {ran}\n".encode())
    assert ran > CALLS / 2


def test_counters_beside_a_locked_global_are_locked_with_it(guests, programs):
    script = f"""
        global first, second, copy, torn
        {WORK} {{ torn += first != second; first++; copy = copy + 1; second++ }}
        probe end {{ println(torn, " ", first, " ", copy) }}
    """
    result = run_calls(guests, programs, ARM64, script, "-DMAXSKIPPED=8000")
    ran = CALLS - skipped_in(result)
    assert result[:2] == (0, f"0 {ran} {ran}\n".encode())


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64)])
def test_a_walk_meets_what_either_side_stored(target, guests):
    """Many more keys come and go than ARMv7's key index has room for."""
    script = f"""
        global seen[4], recent%[3], n
        probe begin {{ seen[-2] = "b"; seen[-1] = "a"; seen[-3] = "c"; recent[-1] = 1 }}
        {WRITE} {{
            if (pid() != target()) next
            delete seen[n]; n++; seen[n] = "new"; recent[n] = n
            if (n == 1 || n == 50) {{
                foreach (v = k in seen) print(k, v, " "); foreach (k- in recent) print(k, " ")
                println("")
                delete seen[-2]
            }}
            if (n == 50) delete seen
        }}
        probe end {{ println([*] in seen, [48] in recent) }}
    """
    command = "dd if=/dev/zero of=/dev/null bs=1 count=50 status=none"
    result = guests.run(target, "-e", script, "-c", command, runtime="bpf")
    assert result == (0, b"-2b -1a -3c 1new 1 -1 \n-1a -3c 50new 50 49 48 \n01\n", b"")


def test_an_old_kernel_says_when_a_key_is_too_long(guests):
    script = f"""global seen {WRITE} {{
        if (pid() != target()) next
        for (width = 495; width < 505; width++) seen[1, sprintf("%*d", width, 1)]++
    }} probe error {{ foreach ([n, key] in seen) longest = strlen(key); println(longest) }}"""
    arguments = ("-DMAXSTRINGLEN=512", "-w", "-e", script, "-c", "echo > /dev/null")
    result = guests.run(ARMV7, *arguments, runtime="bpf")
    assert result[:2] == (1, b"503\n")
    assert re.search(rb"room for only 503 bytes of this key.*\n  at <input>:3:", result.stderr)


@pytest.mark.parametrize(("option", "errors"), [("-DMAXERRORS=0", 1), ("-DMAXERRORS=2", 3)])
def test_handlers_stop_at_one_error_too_many(option, errors, guests):
    script = f"""global runs {WRITE} {{
        if (pid() == target()) {{ runs++; println(1 / (pid() - target())) }}
    }} probe error {{ println(runs) }}"""
    command = "dd if=/dev/zero of=/dev/null bs=1 count=50 status=none"
    result = guests.run(ARM64, option, "-e", script, "-c", command, runtime="bpf")
    assert result[:2] == (1, b"%d\n" % errors)
    assert result.stderr.count(b"ERROR: division by 0\n  at <input>:2:") == errors


@pytest.mark.parametrize("level", [(), in_full_run((OLDEST,))])
def test_an_error_is_reported_though_the_buffer_is_full(level, guests):
    script = f"""global n probe begin {{ println("ready") }}
        {WRITE} {{
            if (execname() != "dd") next
            printf("{"%d" * 16}\\n"{", 0" * 16}); if (++n == 16000) error("the last straw")
        }}"""
    steps = """
        rm -f /tmp/out; "$@" -s 1 > /tmp/out & runner=$!
        until grep -q ready /tmp/out 2> /dev/null; do sleep 0.1; done; sleep 0.2
        kill -STOP $runner; taskset 1 dd if=/dev/zero of=/dev/null bs=1 count=17000 status=none
        kill -CONT $runner; wait $runner; echo $? $(grep -c 000 /tmp/out)
    """
    result = guests.shell(ARM64, steps, build("--bpf", "--target", ARM64, *level, "-e", script))
    status, printed = map(int, result.stdout.split())
    dropped = int(re.search(rb"(\d+) records were dropped", result.stderr)[1])
    assert (status, printed + dropped) == (1, 16000)
    assert b"ERROR: the last straw\n  at <input>:4:" in result.stderr
