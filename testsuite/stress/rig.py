"""A guest to abuse, and the checks that it has come to no harm."""

import re
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.running import Guests, build
from stapy.diagnostics import StapyError

HERE = Path(__file__).parent
TIME_LIMIT = 600

READY = 'probe begin { println("ready") }\n'
# What the steps of every scenario may call. "$@" is the runner's command.
SHELL_FUNCTIONS = """
start() {
    rm -f /tmp/out; "$@" > /tmp/out & runner=$!
    until grep -qs ready /tmp/out; do kill -0 $runner || exit; sleep 0.1; done
}
stop() { kill $runner; wait $runner; }
settle() { while grep -qs stapy-keeper /proc/[0-9]*/comm; do sleep 0.1; done; }
"""
LEFTOVERS = """
settle
cd /sys/kernel
cat debug/kprobes/list tracing/kprobe_events tracing/uprobe_events
ls -d /proc/stapy_* /proc/systemtap/* 2> /dev/null
grep -hs 'debug_locks: *0' /proc/lockdep_stats
"""
# An object is reported once it is five seconds old and two scans have found no pointer to it.
LEAKS = """
cd /sys/kernel/debug; [ -e kmemleak ] || exit 0
sleep 5; echo scan > kmemleak && echo scan > kmemleak || echo 'kmemleak has given up'
cat kmemleak; echo clear > kmemleak
"""
# Switching a tracepoint on rewrites code, and QEMU can miss that while another processor runs it.
# So the hot ones are switched on while the guest is idle, and a probe only joins them.
HOLD_TRACEPOINTS = """
cd /sys/kernel/tracing && echo 0 > tracing_on &&
echo sys_enter sched_switch sched_process_fork sched_process_exec sched_process_exit > set_event
"""
HARM = "dmesg | grep -A 30 -E 'BUG|WARNING|INFO:|Oops|ODEBUG|corrupt'; grep stapy /proc/modules"
NEXT_RUN = 'probe syscall.write { if (pid() == target()) { println("alive"); exit() } }'
LOSSES = {
    "dropped": rb"(\d+) records? \w+ dropped",
    "locked": rb"(\d+) hits? \w+ skipped because globals",
    "nested": rb"(\d+) hits? \w+ skipped because the CPU",
    "missed": rb"(\d+) hits? \w+ missed",
}


def lost(result, *kinds):
    """How many losses of these kinds the runner has reported."""
    return sum(int(count) for kind in kinds for count in re.findall(LOSSES[kind], result.stderr))


def numbers(result):
    assert result.status == 0, result
    return [int(word) for word in result.stdout.split()]


class Rig:
    def __init__(self, target, programs, *, cpus, **options):
        self.target, self.programs, self.cpus = target, programs, cpus
        self.guests = Guests(TIME_LIMIT, cpus=cpus, memory_megabytes=1024, parallel=True, **options)
        self.load = programs.build(target, HERE / "load.c", "-pthread", "-static")
        self._is_short_of_memory = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.check_leaks()
        finally:
            self.guests.stop()

    @property
    def is_debug(self):
        return Path(self.target).name == "debug.toml"

    def build(self, runtime, script, *arguments):
        """@1 in the script is load.c's program."""
        own = (self.load,) if "@1" in script else ()
        options = (f"--runtime={runtime}", "--target", self.target, "--vm")
        return build(*options, "-e", script, *own, *arguments)

    def shell(self, steps, built=None, *files, time_limit=None):
        """$load in the steps is load.c's program."""
        command, own_files = built or ((), ())
        script = f"load={self.load}\n{SHELL_FUNCTIONS}\n{steps}"
        files = [self.load, *own_files, *files]
        command = ["sh", "-c", script, "sh", *command]
        if not self._is_short_of_memory:
            return self.guests.execute(self.target, command, files, time_limit)
        (guest := self.guests.get(self.target)).put(files)
        return guest.run(command, timeout=time_limit)

    def run(self, runtime, script, scene, *arguments, time_limit=None):
        """Traces a scene of load.c."""
        built = self.build(runtime, script, *arguments)
        return self.shell(f'"$@" -c "$load {scene}"', built, time_limit=time_limit)

    @contextmanager
    def busy(self):
        """Keeps every processor making calls, threads and processes."""
        assert self.shell(HOLD_TRACEPOINTS).status == 0
        self.shell("setsid $load churn < /dev/null > /dev/null 2>&1 & echo $! > /tmp/churn")
        yield
        survived = self.shell("kill $(cat /tmp/churn) && rm /tmp/churn")
        assert survived.status == 0, "the traced program has died"

    @contextmanager
    def short_of_memory(self):
        """The kernel may log that allocations have failed, but nothing worse."""
        self._is_short_of_memory = True
        try:
            self.shell("dmesg -c")
            yield
            assert self.shell(HARM).stdout.decode() == ""
        finally:
            self._is_short_of_memory = False
            with suppress(StapyError):
                self.guests.get(self.target).check_clean()

    def check_recovery(self):
        self.shell("[ ! -e /tmp/churn ] || { kill $(cat /tmp/churn); rm /tmp/churn; }")
        self.shell("echo > /sys/kernel/tracing/set_event")
        assert self.shell(LEFTOVERS).stdout == b""
        result = self.shell('"$@" -c "echo > /dev/null"', self.build("kernel", NEXT_RUN))
        assert (result.status, result.stdout) == (0, b"alive\n"), result

    def check_leaks(self):
        assert self.shell(LEAKS).stdout.decode() == ""
