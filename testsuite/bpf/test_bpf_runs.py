"""How the executable of a script for BPF starts, shares its globals, and stops."""

import re
from itertools import accumulate

import pytest

from harness.running import (
    AMD64,
    ARM64,
    ARM64_16K,
    ARMV7,
    NEWEST,
    build,
    in_full_run,
    without_missed_ticks,
)

OLDEST = "--bpf-level=4.19"
NARROW = "debian11-arm64-armhf"
# Between them these have both kinds of buffer, of shared word and of kernel read, and both widths.
LEVELS = [
    (ARM64, ()),
    pytest.param(ARMV7, (OLDEST,), id="oldest"),
    in_full_run(ARMV7, ()),
    in_full_run(ARM64_16K, (OLDEST,)),
    in_full_run("debian11-amd64", ()),
]
at_every_level = pytest.mark.parametrize(("target", "level"), LEVELS)

READY = 'probe begin { println("ready") }\n'
START = """
rm -f /tmp/out; "$@" > /tmp/out & runner=$!
until grep -q ready /tmp/out 2> /dev/null; do sleep 0.1; done; sleep 0.2
"""
KPROBES = (
    "mount -t debugfs none /sys/kernel/debug 2> /dev/null; wc -l < /sys/kernel/debug/kprobes/list"
)
WRITE = 'kprobe.function("vfs_write")'
IDLE = 'probe kprobe.function("vfs_rmdir") { exit() }'


def executable(target, script, *arguments):
    return build("--bpf", "--target", target, "-e", script, *arguments)


def run_threads(guests, programs, target, script, *options):
    """Four threads call work() 2,000 times each."""
    program = programs.build(target, "calls.c")
    arguments = ("-e", script, program, *options, "-c", f"taskset 3 {program} threads")
    return guests.run(target, *arguments, runtime="bpf")


@at_every_level
def test_a_timer_that_reports_and_deletes_loses_no_count(target, level, parallel_guests, programs):
    script = """
        global counts, sizes, hits, spread, totals, ticks
        probe process(@1).function("work") {
            counts[$value % 7]++; sizes[$value % 3] <<< $value % 1000; hits++; spread <<< 2
        }
        function report() {
            foreach (k in counts) totals["counts"] += counts[k]
            foreach (k in sizes) totals["sizes"] += @sum(sizes[k])
            totals["hits"] += hits; totals["spread"] += @count(spread)
            ticks += hits > 0
            delete counts; delete sizes; delete hits; delete spread
        }
        probe timer.ms(1) { report() }
        probe end { report(); foreach (k+ in totals) println(k, " ", totals[k]) }
        probe end { println(ticks > 2) }
    """
    result = without_missed_ticks(run_threads(parallel_guests, programs, target, script, *level))
    assert result == (0, b"counts 8000\nhits 8000\nsizes 3996000\nspread 8000\n1\n", b"")


@at_every_level
def test_native_and_event_handlers_see_each_others_changes(target, level, guests):
    script = f"""
        global step = 1, label, names, seen, done, known, is_due
        probe begin {{ label = "first"; names[1] = "one"; names[2] = "two" }}
        probe {WRITE} {{
            if (pid() != target() || step == done) next
            printf("%d %s %s %s %d\\n", step, label, names[1], names[2], [3] in names)
            seen[step] = label; done = step
            if (step == 3) exit()
        }}
        probe timer.ms(20) {{ if (done == 1 && !known++) {{ println(seen[1]); is_due = 1 }} }}
        probe timer.ms(20) {{
            if (!is_due) next
            label = "second"; delete names[1]; names[2] = "2"; names[3] = ""; step = 3
        }}
        probe end {{ foreach (k in names) print(k, " "); println(seen[1], " ", seen[3]) }}
    """
    command = "i=0; while [ $((i += 1)) -lt 50 ]; do echo > /dev/null; sleep 0.05; done"
    result = guests.run(target, *level, "-e", script, "-c", command, runtime="bpf")
    lines = [b"1 first one two 0", b"first", b"3 second  2 1", b"2 3 first second"]
    assert (result.stdout.splitlines(), result.stderr) == (lines, b"")


def test_a_timer_prints_after_the_handler_whose_change_it_saw(guests):
    script = f"""
        global latest, seen, digits
        probe {WRITE} {{
            if (pid() != target()) next
            println("event"); latest = gettimeofday_ns()
            for (i = 0; i < 10000; i++) digits += strlen(sprint(i))
        }}
        probe timer.ms(1) {{ if (seen != latest) {{ seen = latest; println("timer") }} }}
        probe end {{ println(digits) }}
    """
    command = "for i in 1 2 3 4 5 6 7 8; do echo > /dev/null; sleep 0.05; done"
    limits = ("-DMAXACTION=100000", "-DSTP_NO_OVERLOAD")
    result = guests.run(AMD64, *limits, "-e", script, "-c", command, runtime="bpf")
    *lines, digits = result.stdout.split()
    assert (lines.count(b"event"), digits) == (8, b"311120") and b"timer" in lines, result
    assert min(accumulate(1 if line == b"event" else -1 for line in lines)) >= 0, result


@pytest.mark.parametrize(("target", "level"), [*LEVELS, in_full_run(NARROW, ())])
def test_native_handlers_read_the_kernel(target, level, guests):
    script = """
        probe oneshot {
            task = &@cast(task_current(), "struct task_struct")
            println(task->tgid == pid(), " ", kernel_string(task->comm) == execname())
            try { kernel_long(0) } catch (why) { println(why) }
        }
    """
    result = guests.run(target, *level, "-e", script, runtime="bpf")
    assert result == (0, b"1 1\nread fault: cannot access kernel memory at 0x0\n", b"")


def test_a_native_handler_finds_a_variable_despite_kaslr(guests):
    script = 'probe timer.ms(1) { println(kernel_string(@var("init_task")->comm)); exit() }'
    assert guests.run(AMD64, "-e", script, runtime="bpf") == (0, b"swapper/0\n", b"")


@pytest.mark.parametrize(("target", "level"), [*LEVELS, in_full_run(NARROW, ())])
def test_records_keep_their_order_or_are_counted_as_dropped(target, level, guests):
    script = f"""
        global sent
        probe {WRITE} {{
            if (execname() == "dd") printf("%d {"%d" * 15}\\n", ++sent{", 0" * 15})
        }}
        probe end {{ println("sent ", sent) }}
    """
    write = "taskset $cpu dd if=/dev/zero of=/dev/null bs=1 count=$count 2> /dev/null"
    steps = f"""
        set -- "$@" -s 1; {START}
        count=3; for cpu in 1 2 1 2 2 1; do {write}; done; sleep 0.3
        kill -STOP $runner; count=17000; {write}; kill -CONT $runner
        kill $runner; wait $runner; cut -d' ' -f1 /tmp/out; tail -n 1 /tmp/out
    """
    result = guests.shell(target, steps, executable(target, READY + script, *level))
    _, *numbers, _, _, sent = result.stdout.split()
    dropped = re.search(rb"(\d+) records were dropped.*-s ", result.stderr)
    assert list(map(int, numbers)) == list(range(1, len(numbers) + 1))
    assert int(dropped[1]) + len(numbers) == int(sent) > 17000


@pytest.mark.parametrize("use", ["seen[$value]++", "seen[$value] = 1", "seen[$value] <<< 1"])
def test_a_full_array_is_the_error_that_a_module_gives(use, guests, programs):
    script = f"""global seen[5] probe process(@1).function("work") {{ {use} }}
        probe error {{ foreach (k in seen) n++; println(n) }}"""
    result = run_threads(guests, programs, ARM64, script)
    assert (result.status, result.stdout) == (1, b"5\n")
    assert b"ERROR: Array overflow: 'seen' is full at 5 elements" in result.stderr
    assert b"at <input>:1:" in result.stderr


def test_an_array_fills_up_across_the_ticks_that_collect_it(guests):
    script = f"""global seen[4], n
        probe {WRITE} {{ if (pid() == target()) seen[n++]++ }}
        probe timer.ms(10) {{ if ([100] in seen) exit() }}
    """
    command = "for i in 1 2 3 4 5 6; do echo > /dev/null; sleep 0.1; done"
    result = guests.run(ARM64, "-e", script, "-c", command, runtime="bpf")
    assert result.status == 1
    assert re.search(rb"'seen' is full at 4 elements.*\n  at <input>:2:", result.stderr)


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64), in_full_run(ARM64_16K)])
def test_return_probes_follow_many_sleeping_calls_and_count_the_rest(target, guests):
    script = """
        global returns
        probe kprobe.function("do_nanosleep").return { returns += execname() == "sleep" }
        probe end { println(returns) }
    """
    steps = """
        sleepers='for i in $(seq 12); do /bin/sleep 1 & done; wait'
        "$@" -c "$sleepers"; "$@" KRETACTIVE=5 -c "$sleepers"
    """
    result = guests.shell(target, steps, executable(target, script))
    assert result.stdout == b"12\n5\n"
    assert re.findall(rb"(\d+) hits were missed", result.stderr) == [b"7"]


@pytest.mark.parametrize("target", [ARM64, in_full_run(AMD64), in_full_run(ARMV7)])
def test_nothing_stays_armed_however_the_runner_ends(target, guests):
    script = f"""{READY} global hits
        probe {WRITE}, {WRITE}.return {{ hits++ }}
        probe end {{ println("end ", hits > 0) }}
    """
    steps = f"""
        for signal in TERM KILL; do
            {START} {KPROBES}; kill -$signal $runner; wait $runner; echo $?
            while grep -qs stapy-keeper /proc/[0-9]*/comm; do sleep 0.1; done
            {KPROBES}; cat /tmp/out
        done
    """
    lines = guests.shell(target, steps, executable(target, script)).stdout.decode().splitlines()
    assert lines == [*("2", "0", "0", "ready", "end 1"), *("2", "137", "0", "ready")]


def test_hidden_addresses_hinder_only_a_script_that_needs_them(guests):
    probe = 'probe kernel.function("vfs_write") {{ if (pid() == target()) println({}) }}'
    steps = """
        echo 2 > /proc/sys/kernel/kptr_restrict; "$@" -c 'echo 12 > /dev/null'
        echo 0 > /proc/sys/kernel/kptr_restrict
    """
    assert guests.shell(AMD64, steps, executable(AMD64, probe.format("$count"))).stdout == b"3\n"
    result = guests.shell(AMD64, steps, executable(AMD64, probe.format('@var("init_task")->pid')))
    assert b"kptr_restrict" in result.stderr


@pytest.mark.parametrize(
    ("steps", "phrase"),
    [
        ('"$@" nonsense=1', "no global named 'nonsense'"),
        ('"$@" -x 99999', "there is no process 99999"),
        ('unshare -pf "$@" -c true', "in a PID namespace, BPF cannot tell"),
        ('"$@" -c false', "Child process exited with status 1"),
        ('cd /tmp; cp "$1" run; chmod 755 run; su nobody -c ./run', "loading BPF takes root"),
    ],
)
def test_the_executable_names_the_cause(steps, phrase, guests):
    result = guests.shell(ARM64, steps, executable(ARM64, IDLE))
    assert result.status == 1
    assert phrase in result.stderr.decode()


def test_another_kernel_is_refused_before_anything_is_loaded(guests):
    result = guests.execute(ARM64_16K, *executable(ARM64, IDLE))
    assert (result.status, b"built for another kernel" in result.stderr) == (1, True)


def test_timing_counts_each_probes_hits(guests, programs):
    script = 'global n probe process(@1).function("work") { n++ } probe begin { n = 0 }'
    result = run_threads(guests, programs, ARM64, script, "-t")
    hits = re.findall(rb"(\)|begin), hits: (\d+), ns: \d+min/\d+avg/\d+max\n", result.stdout)
    assert hits == [(b")", b"8000"), (b"begin", b"1")]


def test_root_places_more_probes_than_its_limit_on_open_files(guests):
    script = f"global n probe {', '.join([WRITE] * 20)} {{ n++ }} probe end {{ print(n >= 20) }}"
    built = build("--runtime=bpf", "--target", ARM64, "--vm", "-c", "echo", "-e", script)
    assert guests.shell(ARM64, 'ulimit -n 20; "$@"', built) == (0, b"\n1", b"")


@pytest.mark.parametrize("target", [ARM64, in_full_run(ARMV7), in_full_run(NEWEST)])
def test_a_costly_handler_is_shut_down(target, guests):
    script = """
        global sum
        probe syscall.write { for (i = 0; i < 300; i++) sum <<< strlen(sprintf("%40d", i)) }
        probe error { println(@count(sum) > 0) }
    """
    limits = ("-DSTP_OVERLOAD_THRESHOLD=1000000", "-DSTP_OVERLOAD_INTERVAL=100000000")
    command = "while kill -0 $PPID; do echo; done > /dev/null 2>&1"
    result = guests.run(target, "-e", script, *limits, "-c", command, runtime="bpf")
    assert (result.status, result.stdout) == (1, b"1\n")
    assert re.search(rb"overhead exceeded threshold: handlers took \d+ of \d+ ms", result.stderr)


def test_a_one_line_handler_with_a_backtrace_is_shut_down_too(guests):
    script = (
        "global seen probe syscall.write { seen[sprint_backtrace()]++ } probe error { print(1) }"
    )
    limits = ("-DSTP_OVERLOAD_THRESHOLD=1000000", "-DSTP_OVERLOAD_INTERVAL=100000000")
    command = "while kill -0 $PPID; do echo; done > /dev/null 2>&1"
    result = guests.run(ARM64, "-w", "-e", script, *limits, "-c", command, runtime="bpf")
    assert (result.status, result.stdout) == (1, b"1")
    assert b"overhead exceeded threshold" in result.stderr
