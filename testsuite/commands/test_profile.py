"""`stapy profile`, on booted kernels."""

import re
import shutil

import pytest

from harness.reports import SOURCES, report, traced
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, STAPY, in_full_run, run_process


def samples_in(folded, pattern):
    return sum(int(line.split()[-1]) for line in folded.splitlines() if re.search(pattern, line))


@pytest.mark.parametrize(
    ("target", "runtime"),
    [
        (ARM64, "kernel"),
        *(in_full_run(target, "kernel") for target in (AMD64, ARMV7)),
        *(in_full_run(target, "bpf") for target in (AMD64, ARM64_16K, ARMV7)),
    ],
)
def test_user_and_kernel_stacks_of_a_command(guests, programs, target, runtime):
    program = programs.build(target, SOURCES / "busy.c")
    trace = traced(guests, target, runtime, program, "--frequency=199", tool="profile")
    folded = report(trace.lines, "folded")
    assert samples_in(folded, r"^busy;.*main;compute;spin ") >= 3
    assert samples_in(folded, r"^busy;.*read;.*vfs_read_\[k\]") >= 3
    assert samples_in(folded, r"^busy[; ]") == samples_in(folded, "")
    assert "stapy" not in trace.output and "locked" not in trace.output
    assert re.search(r"(?m)^ +[\d.]+% +[\d.]+% +\d+  spin$", report(trace.lines))


@pytest.mark.full
def test_the_whole_machine_until_the_time_is_up(tmp_path):
    options = "--target", ARM64, "--vm", "--format=folded", "-o", tmp_path / "stacks"
    command = "--system-wide", "-T3", "-c", "dd if=/dev/zero of=/dev/null bs=1M"
    result = run_process([STAPY, "profile", *options, *command], timeout=600)
    assert (result.status, result.stdout) == (0, b""), result.stderr
    assert samples_in((tmp_path / "stacks").read_text(), r"^dd;.*vfs_read_\[k\]") >= 3


@pytest.mark.parametrize(("target", "runtime"), [(AMD64, "bpf"), in_full_run(ARMV7, "kernel")])
def test_off_the_cpu(guests, programs, target, runtime):
    program = programs.build(target, SOURCES / "waiting.c")
    trace = traced(guests, target, runtime, program, "--off-cpu", tool="profile")
    folded = report(trace.lines, "folded")
    assert samples_in(folded, r"^waiting;.*main;long_nap;.*nanosleep") >= 290_000_000
    assert samples_in(folded, r"^waiting;.*main;short_naps;.*nanosleep") >= 45_000_000
    assert samples_in(folded, r";work[; ]") == 0


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_generated_code_in_a_recording_of_the_machine(programs, tmp_path, runtime):
    """The program is unknown to the script, and only the second replay can find its file."""
    program = programs.build(AMD64, SOURCES / "generated.c", "-static")
    shutil.copy(program, moved := tmp_path / "generated")
    options = ["--target", AMD64, f"--runtime={runtime}", "--vm", "--vm-file", moved]
    options += ["-DSTP_NO_OVERLOAD", "--system-wide", "--record", tmp_path / "recording"]
    result = run_process([STAPY, "profile", *options, "-c", f"sh -c '{moved}; true'"], timeout=600)
    assert result.status == 0, result.stderr
    moved.unlink()

    replay = [STAPY, "replay", tmp_path / "recording", "--target", AMD64, "--format=folded"]
    without = run_process(replay)
    assert b"generated was not found here" in without.stderr and b"[cut-stacks]" in without.stderr
    assert samples_in(without.stdout.decode(), r"^generated;\[cut\];.*made_at_run_time") >= 3
    folded = run_process([*replay, "-d", program.parent]).stdout.decode()
    assert samples_in(folded, r"^generated;_start;.*main;enter;made_at_run_time[; ]") >= 3


@pytest.mark.parametrize(
    ("option", "phrase"),
    [
        ("--format=tree", b"has no format 'tree'"),
        ("--frequency=0", b"from 1 to 10000"),
        ("--frequency=", b"has an empty value"),
    ],
)
def test_refusals(option, phrase):
    result = run_process([STAPY, "profile", "--target", ARM64, "--vm", option])
    assert (result.status, phrase in result.stderr) == (1, True)
