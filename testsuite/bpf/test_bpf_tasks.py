"""Following processes with BPF, where that differs from test_tasks.py."""

import pytest

from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, build, in_full_run
from harness.serving import PID, READY, START, STOP, lines_of, serving

RUNNING = f"""{READY}
probe process(@1).begin {{
    printf("%s %d %d %d %s\\n", execname(), pid(), tid(), uid(), pexecname())
    try {{ println(user_long_error(0)) }} catch (message) {{ println(substr(message, 0, 26)) }}
}}
probe process({PID}).thread.begin {{ println("thread ", pid(), " ", tid() > pid()) }}
probe process({PID}).end {{ println("end ", tid()) }}
"""


def executable(target, *arguments):
    return build("--runtime=bpf", "--target", target, *arguments)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (ARMV7, ["--bpf-level=4.19"]),
        in_full_run(ARM64, []),
        in_full_run(AMD64, ["--portable"]),
        in_full_run(ARM64_16K, []),
    ],
)
def test_a_running_process_begins_with_its_own_identity(target, options, guests, programs):
    program = programs.build(target, "family.c", "-pthread")
    built = executable(target, *options, "-e", RUNNING, program)
    steps = f"{serving(program)} {START} cp {program} /tmp/copy; /tmp/copy x; {STOP}"
    assert lines_of(guests.shell(target, steps, built)) == [
        *("ready", f"family {PID} {PID} 0 sh", "BPF cannot read the memory"),
        *(f"thread {PID} 1", f"end {PID}"),
    ]


def test_only_the_descendants_of_x_are_traced(guests, programs):
    program = programs.build(ARM64, "family.c", "-pthread")
    script = """
        probe begin { println("ready"); target_set_report() }
        probe process(@1).function("step") { println(user_string($name), target_set_pid(pid())) }
    """
    steps = f"""
        {serving(program)} set -- "$@" -x $$; {START} printf o >&3; {STOP} | grep -v begat
        grep -c "^$$ begat {PID}" /tmp/out
    """
    built = executable(ARM64, "-e", script, program)
    lines = lines_of(guests.shell(ARM64, steps, built))
    assert lines == ["ready", "target set:", "orphan1", "1"]

    steps = f"""
        {serving(program)} set -- "$@" -x $(ls /proc/$server/task | grep -vx $server)
        {START} {program} stranger; printf s >&3; {STOP}
    """
    assert lines_of(guests.shell(ARM64, steps, built))[3:] == ["served1"]


@pytest.mark.full
def test_a_storm_is_counted_exactly(guests, programs):
    program = programs.build(AMD64, "family.c", "-pthread")
    plugin = programs.build(AMD64, "plugin.c", "-shared", "-fPIC")
    script = """
        global begun, ended, sum
        probe process(@1).begin { begun++ }
        probe process(@1).end { ended++ }
        probe process(@2).function("restock") { sum += $count }
        probe end { println(begun, " ", ended, " ", sum) }
    """
    options = ("-DMAXTASKS=16", "-c", f"{program} storm 300 {plugin}")
    result = guests.run(AMD64, "-e", script, program, plugin, *options, runtime="bpf")
    assert lines_of(result) == [f"301 301 {300 * 299 // 2}"]


def test_a_pid_namespace_is_refused(guests):
    built = executable(ARM64, "-e", "probe process.begin { println(pid()) }", "-c", "true")
    result = guests.shell(ARM64, 'unshare -p -f -m --mount-proc "$@"', built)
    assert (result.status, result.stdout) == (1, b"")
    assert b"in a PID namespace, BPF cannot tell" in result.stderr
