"""`stapy profile`, on booted kernels."""

import re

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
