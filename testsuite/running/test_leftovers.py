"""The next run removes what is left of one that was killed with its helper, and nothing else."""

import shlex

import pytest

from harness.running import AMD64, ARM64, ARMV7, NEWEST, build, in_full_run

SCRIPT = """
global returns
probe begin { println("ready") }
probe kprobe.function("do_nanosleep").return { returns++ }
probe procfs("deep/level").read { $value = sprintln(returns > 0) }
probe end { println("end ", returns > 0) }
"""
FUNCTIONS = """
FIFOS=/var/tmp/systemtap-root EVENTS=/sys/kernel/tracing/kprobe_events
start() {
    out=/tmp/$1; shift; rm -f $out; "$@" > $out & runner=$!
    until grep -qs ready $out; do sleep 0.1; done
    keeper=$(ps -o pid,ppid,comm | awk "\\$2 == $runner && /keeper/ { print \\$1 }")
}
kill_both() {
    kill -STOP $runner; kill -9 $keeper $runner; wait $runner
    while [ -e /proc/$keeper ]; do sleep 0.1; done
}
count() { echo $(grep -c ^own /proc/modules) $(grep -c :stapy/ $EVENTS) $(ls $FIFOS | wc -l); }
mkdir -p $FIFOS
"""
TARGETS = [ARM64, *map(in_full_run, (AMD64, ARMV7, NEWEST))]


def run_steps(guests, target, steps):
    """They have the commands $kernel and $bpf. `count` prints modules, probes and directories."""
    lines, files = [FUNCTIONS], []
    for runtime in ("kernel", "bpf"):
        built = build(f"--runtime={runtime}", "--target", target, "-m", "own", "-e", SCRIPT)
        lines.append(f"{runtime}={shlex.quote(' '.join(built.command))}")
        files += built.files
    result = guests.execute(target, ["sh", "-c", "\n".join([*lines, steps])], files)
    return result.stdout.decode().splitlines()


@pytest.mark.parametrize("following", ["kernel", "bpf"])
@pytest.mark.parametrize("target", TARGETS)
def test_the_next_run_removes_a_dead_run_and_spares_a_live_one(target, following, guests):
    steps = f"""
        start live-module $kernel; live=$runner; start live-bpf $bpf; live="$live $runner"
        start dead $kernel; first="$runner" helper=$keeper
        start dead $bpf; kill_both; runner=$first keeper=$helper; kill_both; count
        ${following} -c true > /dev/null; count
        cat /proc/systemtap/own/deep/level $FIFOS/own/deep/level
        kill $live; wait; count; tail -qn1 /tmp/live-module /tmp/live-bpf
    """
    lines = run_steps(guests, target, steps)
    assert lines == ["2 2 2", "1 1 1", "1", "1", "0 0 0", "end 1", "end 1"]


def test_a_run_in_other_namespaces_is_known_to_be_live_and_then_dead(guests):
    """An idle definition stands for one that its run has yet to open."""
    steps = """
        start module unshare -mnpf --mount-proc $kernel; box=$runner
        start live $bpf; idle=$(sed -n 's/.*:\\(stapy.*_\\)0 .*/\\1/p' $EVENTS)1
        echo "r:$idle vfs_read" >> $EVENTS
        unshare -mnpf --mount-proc $kernel -c true > /dev/null; count
        kill $runner; wait $runner
        kill -STOP $(ps -o pid,comm | awk '/stapy-keeper/ { print $1 }')
        kill -9 $(ps -o pid,ppid | awk "\\$2 == $box { print \\$1 }"); wait; count
        $bpf -c true > /dev/null; count
    """
    assert run_steps(guests, ARM64, steps) == ["1 2 1", "1 0 0", "0 0 0"]


def test_what_other_programs_have_made_stays(guests):
    steps = """
        start dead $bpf; echo kept > $FIFOS/own/notes; kill_both
        set -- $kernel; insmod $2; echo r:stapy/theirs vfs_read >> $EVENTS
        mkdir $FIFOS/theirs; mkfifo $FIFOS/theirs/file
        $kernel -c true > /dev/null; count; cd $FIFOS; find . ! -type d | sort
        rmmod own; echo -:stapy/theirs >> $EVENTS; rm -r own theirs
    """
    assert run_steps(guests, ARM64, steps) == ["1 1 2", "./own/notes", "./theirs/file"]


@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_a_run_whose_keeper_was_killed_goes_on_and_clears_up(runtime, guests):
    steps = f"""
        start live ${runtime}; kill -9 $keeper; $kernel -c 'sleep 0.1' > /dev/null
        kill $runner; wait $runner; echo $?; count; tail -n1 /tmp/live
    """
    assert run_steps(guests, ARM64, steps) == ["0", "0 0 0", "end 1"]
