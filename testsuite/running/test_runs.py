"""How a module's run starts and stops, and what it leaves behind."""

import re

import pytest

from harness.running import AMD64, ARM64, ARMV7, MAIN_TARGETS, build

READY = 'probe begin { println("ready") }\n'
WATCH = (
    READY
    + """
probe kernel.function("vfs_write"), process(@1).function("work") { hits++ }
probe timer.ms(10) { hits++ }
probe end { println("end ", hits > 0) }
global hits
"""
)
START = """
rm -f /tmp/out; "$@" > /tmp/out & runner=$!
until grep -q ready /tmp/out 2> /dev/null; do sleep 0.1; done; sleep 0.2
"""
KPROBES = (
    "mount -t debugfs none /sys/kernel/debug 2> /dev/null; wc -l < /sys/kernel/debug/kprobes/list"
)


def module(target, script, *arguments):
    return build("--runtime=kernel", "--target", target, "-e", script, *arguments)


@pytest.mark.parametrize("target", MAIN_TARGETS)
@pytest.mark.parametrize("signal", ["INT", "TERM"])
def test_a_signal_runs_the_end_probes_and_unloads(target, signal, guests, programs):
    built = module(target, WATCH, programs.build(target, "calls.c"))
    script = f"""
        {START} kill -{signal} $runner; wait $runner; echo $?
        cat /tmp/out; grep -c stapy /proc/modules
    """
    assert guests.shell(target, script, built).stdout == b"0\nready\nend 1\n0\n"


@pytest.mark.parametrize("target", MAIN_TARGETS)
def test_killing_the_runner_disarms_and_unloads(target, guests, programs):
    built = module(target, WATCH, programs.build(target, "calls.c"))
    script = f"{START} {KPROBES}; kill -9 $runner; wait $runner; {KPROBES}; cat /tmp/out"
    armed, after, *output = guests.shell(target, script, built).stdout.split()
    assert int(armed) > 0
    assert (after, output) == (b"0", [b"ready"])


def test_a_thumb_caller_survives_a_run_that_ends_inside_the_probed_call(guests, programs):
    program = programs.build(ARMV7, "calls.c")
    script = READY + 'probe process(@1).function("nap").return { println("back") }'
    steps = f"""
        {START} {program} nap > /tmp/nap & sleeper=$!
        until grep -q asleep /tmp/nap; do sleep 0.1; done
        kill $runner; wait $runner $sleeper; echo $?; cat /tmp/out /tmp/nap
    """
    result = guests.shell(ARMV7, steps, module(ARMV7, script, program))
    assert result.stdout == b"0\nready\nasleep\nawake\n"


def test_a_module_for_another_kernel_is_refused_before_it_is_loaded(guests, programs):
    built = module(ARM64, 'probe kernel.function("vfs_write") { exit() }')
    result = guests.execute("debian13-arm64-16k", *built)
    assert result.status == 1
    assert len(set(re.findall(rb"build-id ([0-9a-f]{40})", result.stderr))) == 2
    assert b"built for another kernel" in result.stderr
    assert b"Build the script again" in result.stderr


def test_another_build_of_the_probed_program_is_refused(guests, programs):
    program, other = programs.build(ARM64, "calls.c", "-O1"), programs.build(ARM64, "calls.c")
    built = module(ARM64, 'probe process(@1).function("work") { exit() }', program)
    built.files.append(other)
    result = guests.shell(ARM64, f'cp {other} {program}; "$@"', built)
    assert result.status == 1
    assert b"is not the build that the script was translated for" in result.stderr


@pytest.mark.parametrize(
    ("steps", "phrase"),
    [
        ('"$1" /no/such.ko', "cannot read /no/such.ko: No such file"),
        ('"$1" /etc/passwd', "is not a whole stapy module"),
        ('head -c 3000 "$2" > /tmp/cut.ko; "$1" /tmp/cut.ko', "is not a whole stapy module"),
        ('"$1"', "no module was named"),
        ('"$@" -q', "there is no option '-q'"),
        ('"$@" -x 99999', "there is no process 99999"),
        ('"$@" nonsense=1', "no global named 'nonsense'"),
        ('"$@" least=ten', "least takes a 64-bit whole number"),
        ('"$@" seen.size=200000000', "not enough memory for the 200000000 elements of 'seen'"),
        ('"$@" -o /no/such/file', "cannot write to /no/such/file"),
        ('"$@" -o /dev/full', "No space left on device"),
        ('"$@" -c /no/such/program', "cannot run '/no/such/program'"),
        ('"$@" -c false', "Child process exited with status 1"),
        (
            'cd /tmp; cp "$1" run; cp "$2" m.ko; chmod 755 run m.ko; su nobody -c "./run m.ko"',
            "takes root",
        ),
    ],
)
def test_the_runner_names_the_cause(steps, phrase, guests):
    script = "global least = 1, seen probe begin { seen[least] = 1; println(seen[1]) }"
    result = guests.shell(ARM64, steps, module(ARM64, script))
    assert result.status == 1
    assert phrase in result.stderr.decode()


def test_limits_and_sizes_change_when_a_module_is_loaded(guests):
    script = """
        global count = 10, seen
        probe oneshot { for (i = 0; i < count; i++) seen[i] = 1; println([count - 1] in seen) }
    """
    steps = """
        "$@" count=9000 MAXMAPENTRIES=2048; "$@" count=9000 MAXMAPENTRIES=9000
        "$@" count=9000 seen.size=9000 -D MAXACTION=9000
    """
    result = guests.shell(ARMV7, steps, module(ARMV7, script))
    assert result.stdout == b"1\n"
    assert re.findall(rb"ERROR: (\w+)", result.stderr) == [b"Array", b"MAXACTION"]


def test_only_the_target_and_its_descendants_are_traced(guests, programs):
    program = programs.build(ARM64, "calls.c")
    script = READY + 'probe process(@1).function("work") { println("hit") }'
    steps = f"""
        rm -f /tmp/go /tmp/out
        sh -c 'until [ -e /tmp/go ]; do sleep 0.1; done; {program} print; true' > /dev/null &
        target=$!; set -- "$@" -x $target
        {START} {program} print; touch /tmp/go; wait $target
        kill $runner; wait $runner; cat /tmp/out
    """
    assert guests.shell(ARM64, steps, module(ARM64, script, program)).stdout == b"42\nready\nhit\n"


def test_a_long_report_is_never_dropped(guests):
    script = 'probe oneshot { } probe end { for (i = 0; i < 50000; i++) printf("%020d\\n", i) }'
    built = module(ARMV7, script, "-DMAXACTION=100000")
    result = guests.shell(ARMV7, '"$@" | (sleep 1; cat)', built)
    assert result.stdout == b"".join(b"%020d\n" % number for number in range(50000))


def test_lines_from_all_cpus_are_whole_and_in_order(parallel_guests, programs):
    program = programs.build(ARM64, "calls.c")
    script = 'global n probe process(@1).function("work") { print(++n); print(" "); println(n) }'
    options = ("-DSTP_NO_OVERLOAD", "-c", f"taskset 3 {program} threads")
    result = parallel_guests.run(ARM64, "-e", script, program, *options)
    assert result.stdout == b"".join(b"%d %d\n" % (n, n) for n in range(1, 8001))


def test_dropped_records_are_counted_exactly(guests, programs):
    program = programs.build(ARM64, "calls.c")
    script = 'probe process(@1).function("work") { printf("%s\\n", sprintf("%500d", $value)) }'
    built = module(ARM64, script, program, "-DSTP_NO_OVERLOAD")
    steps = f"""
        rm -f /tmp/done
        "$@" -s 1 -c '{program} threads; touch /tmp/done' |
            (until [ -e /tmp/done ]; do sleep 0.1; done; wc -l)
    """
    result = guests.shell(ARM64, steps, built)
    dropped = re.search(rb"(\d+) records were dropped.*-s ", result.stderr)
    assert int(dropped[1]) + int(result.stdout) == 8000


def test_a_second_signal_ends_a_runner_that_is_stuck_on_its_output(guests):
    script = 'probe begin { for (i = 0; i < 3000; i++) printf("%200d\\n", i) }'
    steps = """
        rm -f /tmp/pipe; mkfifo /tmp/pipe; exec 3<> /tmp/pipe
        "$@" > /tmp/pipe & runner=$!
        head -c 1 <&3 > /dev/null; kill $runner; sleep 3; kill $runner; wait $runner
    """
    assert guests.shell(ARM64, steps, module(ARM64, script)).status == 1


def test_a_closed_pipe_ends_the_run_quietly(guests):
    built = module(ARM64, 'probe timer.ms(1) { println("tick") }')
    assert guests.shell(ARM64, '"$@" | head -n 1', built) == (0, b"tick\n", b"")


def test_an_interrupt_waits_for_a_handler_and_is_not_skipped(guests, programs):
    program = programs.build(AMD64, "distinct_keys.c", "-pthread")
    script = """
        global interrupts, lengths
        probe kernel.function("hrtimer_interrupt") { interrupts <<< 1 }
        probe syscall.getpgid { lengths <<< strlen(sprintf("%400d", $pid)) }
        probe end { println(@count(interrupts) > 10, " ", @count(lengths)) }
    """
    result = guests.run(AMD64, "-DSTP_NO_OVERLOAD", "-e", script, "-c", f"{program} 200000")
    assert result == (0, b"1 200000\n", b"")


def test_a_hit_inside_a_handler_is_skipped_and_counted(guests):
    script = """
        global ticks
        probe timer.ms(5) {
            if (++ticks == 3) exit()
            try { kernel_long(task_current()) } catch { ticks = 2 }
        }
        probe kernel.function("copy_from_kernel_nofault").call { if (ticks == 1) println("nested") }
    """
    result = guests.run(AMD64, "-g", "-e", script)
    assert (result.status, result.stdout) == (0, b"")
    assert b"2 hits were skipped because the CPU was already in a handler" in result.stderr


@pytest.mark.parametrize("target", [ARM64, AMD64])
def test_a_costly_handler_is_shut_down(target, guests):
    script = """
        global sum
        probe timer.ms(1) { for (i = 0; i < 300; i++) sum += strlen(sprintf("%400d", i)) }
        probe error { println(sum > 0) }
    """
    limits = ("-DSTP_OVERLOAD_THRESHOLD=1000000", "-DSTP_OVERLOAD_INTERVAL=100000000")
    result = guests.run(target, "-e", script, *limits)
    assert (result.status, result.stdout) == (1, b"1\n")
    assert b"probe overhead exceeded threshold" in result.stderr
    assert b"-DSTP_OVERLOAD_THRESHOLD" in result.stderr


def test_too_many_skipped_hits_end_the_run(guests, programs):
    program = programs.build(AMD64, "calls.c")
    script = """
        global sum
        probe process(@1).function("work") {
            for (i = 0; i < 100; i++) sum += strlen(sprintf("%400d", i))
        }
    """
    options = ("-DMAXTRYLOCK=0", "-DMAXSKIPPED=2", "-DSTP_NO_OVERLOAD", "-c", f"{program} threads")
    result = guests.run(AMD64, "-e", script, program, *options)
    assert result.status == 1
    assert b"raise the limit with -DMAXSKIPPED=N" in result.stderr


def test_timing_counts_each_probes_hits(guests, programs):
    program = programs.build(ARMV7, "calls.c")
    script = 'probe process(@1).function("descend").return { x = @entry($depth) } probe begin { }'
    result = guests.run(ARMV7, "-t", "-e", script, program, "-c", f"{program} descend")
    hits = re.findall(rb"(return|begin), hits: (\d+), ns: \d+min/\d+avg/\d+max\n", result.stdout)
    assert hits == [(b"return", b"4"), (b"begin", b"1")]


def test_the_word_to_stop_does_not_wait_for_the_reader(guests):
    """A runner that is signalled as it starts writes that word before there is any output."""
    steps = """
        insmod "$2"; name=$(basename "$2" .ko); exec 3<> /proc/stapy_$name
        cat <&3 & reader=$!
        until grep -q '(cat) S' /proc/$reader/stat; do sleep 0.1; done
        echo >&3 && echo told; kill $reader; wait; exec 3<&-; rmmod $name
    """
    built = module(ARM64, "probe timer.s(1) { exit() }")
    assert guests.shell(ARM64, steps, built).stdout == b"told\n"
