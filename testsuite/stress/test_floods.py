"""More work, or more output, than the machine or the reader can take."""

import re

import pytest
from stress.rig import READY, lost, numbers

from stapy.diagnostics import StapyError

COSTLY = 'for (i = 0; i < 200; i++) sum <<< strlen(sprintf("%200d", i))'
FLOODING = '$load calls 1000000000 & trap "kill $!" EXIT\n'
FLOOD = 'probe syscall.getsid { printf("%d %d %d\\n", cpu(), pid, pid * 7 + cpu()) }'
# Prints how many lines there are, and how many of them are torn or out of their CPU's order.
JUDGE = """awk '
    NF != 3 || $3 != $2 * 7 + $1 || ($1 in last && $2 <= last[$1]) { bad++ }
    { last[$1] = $2 } END { print NR, bad + 0 }'"""


def test_09_handlers_that_take_the_machine_are_shut_down(rig, runtime):
    script = f"""global sum probe kernel.trace("sys_enter") {{ {COSTLY} }}
        probe error {{ println(@count(sum) > 0) }}"""
    result = rig.shell(FLOODING + '"$@"', rig.build(runtime, script))
    assert (result.status, result.stdout) == (1, b"1\n"), result
    assert b"probe overhead exceeded threshold" in result.stderr


def test_09_a_timer_slower_than_its_interval_cannot_take_a_processor(rig):
    """Either the run is shut down, or the kernel holds its timer back."""
    script = f"global sum probe timer.us(100) {{ {COSTLY} }} probe end {{ print(@count(sum)) }}"
    result = rig.shell('"$@"', rig.build("kernel", script, "-T", "5", "-t"))
    hits, mean_ns = re.search(rb"hits: (\d+), ns: \d+min/(\d+)avg", result.stdout).groups()
    is_shut_down = b"probe overhead exceeded threshold" in result.stderr
    assert is_shut_down or (result.status == 0 and int(hits) * int(mean_ns) < 3e9), result


def test_09_a_microsecond_timer_is_refused(rig, runtime):
    with pytest.raises(StapyError, match="100"):
        rig.build(runtime, "probe timer.us(1) { println(1) }")


def test_10_delivered_and_dropped_add_up(rig, runtime, scaled, report):
    calls = scaled(10_000_000, least=10_000) // rig.cpus
    steps = f'set -o pipefail; "$@" -c "$load calls {calls}" | {JUDGE}'
    built = rig.build(runtime, FLOOD, "-DSTP_NO_OVERLOAD")
    result = rig.shell(steps, built, time_limit=600 + calls // 100)
    (delivered, torn), dropped = numbers(result), lost(result, "dropped")
    assert (delivered + dropped, torn) == (calls * rig.cpus, 0), result.stderr
    report(f"{calls * rig.cpus} events from {rig.cpus} CPUs: {dropped} dropped")


def test_10_a_stopped_reader_blocks_no_producer(rig, runtime):
    calls = 5000
    script = f"""{READY} probe syscall.getsid {{
        printf("%d %d %d%s\\n", cpu(), pid, pid * 7 + cpu(), "{" " * 400}")
    }}"""
    steps = f"""
        start "$@" -s 1
        kill -STOP $runner; $load calls {calls}; kill -CONT $runner
        stop && tail -n +2 /tmp/out | {JUDGE}
    """
    result = rig.shell(steps, rig.build(runtime, script, "-DSTP_NO_OVERLOAD"))
    (delivered, torn), dropped = numbers(result), lost(result, "dropped")
    assert dropped > 0
    assert (delivered + dropped, torn) == (calls * rig.cpus, 0), result.stderr


def test_10_a_closed_pipe_ends_the_run(rig, runtime):
    steps = f'set -o pipefail; {FLOODING} "$@" | head -n 1000 | {JUDGE}'
    result = rig.shell(steps, rig.build(runtime, FLOOD, "-DSTP_NO_OVERLOAD"))
    assert numbers(result) == [1000, 0]
    assert b"ERROR" not in result.stderr


def test_10_a_full_disk_is_reported(rig, runtime):
    steps = f"""{FLOODING}
        mkdir -p /tmp/disk; mount -t tmpfs -o size=16k none /tmp/disk || exit
        "$@" -o /tmp/disk/out; echo $?; sed '$d' /tmp/disk/out | {JUDGE}; umount /tmp/disk
    """
    result = rig.shell(steps, rig.build(runtime, FLOOD, "-DSTP_NO_OVERLOAD"))
    status, written, torn = numbers(result)
    assert (status, torn) == (1, 0) and written > 0
    assert b"No space left on device" in result.stderr
