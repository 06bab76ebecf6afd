"""-o, -S and -F: rotating files and flight recorders."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.running import AMD64, ARMV7, STAPY, TIME_LIMIT, build, in_full_run, run_process

MEGABYTE = 1 << 20
# Each line is printed in two parts. With `stays`, it then waits until it is stopped.
LINES = """
global count, width = 90, stays, fails, exits_later
probe begin {
  for (i = 0; i < count; i++) { printf("%08d ", i) printf("%*s\\n", width, "x") }
  if (fails) error("not today")
  if (!stays && !exits_later) exit()
}
probe timer.ms(20) { if (exits_later) { println("caught") warn("rare") exit() } }
probe end { println("end") }
"""


@pytest.fixture(scope="module")
def lines():
    return [*build("--runtime=user", "-DMAXACTION=10000000", "-e", LINES).command]


@pytest.fixture(autouse=True)
def recorders(tmp_path, monkeypatch):
    monkeypatch.setenv("STAPY_RECORDERS", str(tmp_path / "recorders"))
    return tmp_path / "recorders"


def expected(count):
    return b"".join(b"%08d %90s\n" % (i, b"x") for i in range(count)) + b"end\n"


def wait_until(condition):
    deadline = time.monotonic() + TIME_LIMIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_files_are_numbered_from_zero_and_hold_whole_lines(lines, tmp_path):
    assert run_process([*lines, "count=35000", "-o", tmp_path / "log", "-S", "1"]).status == 0
    files = sorted(tmp_path.iterdir())
    assert [each.name for each in files] == ["log.0", "log.1", "log.2", "log.3"]
    assert [each.stat().st_size for each in files[:3]] == [MEGABYTE // 100 * 100] * 3
    assert b"".join(each.read_bytes() for each in files) == expected(35000)
    assert {each.stat().st_mode & 0o777 for each in files} == {0o600}


def test_only_the_newest_files_are_kept_and_their_names_have_the_time(lines, tmp_path):
    run_process([*lines, "count=35000", "-o", tmp_path / "%Y-%%", "-S", "1,2"])
    files = sorted(tmp_path.iterdir())
    assert [re.sub(r"^\d{4}-", "", each.name) for each in files] == ["%.2", "%.3"]
    assert expected(35000).endswith(b"".join(each.read_bytes() for each in files))


def test_output_with_no_newline_is_still_bounded(tmp_path):
    script = 'probe oneshot { for (i = 0; i < 600; i++) printf("%8000d", i) }'
    run_process([*build("--runtime=user", "-e", script).command, "-o", tmp_path / "o", "-S1,2"])
    assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 3 * MEGABYTE


def test_a_link_left_under_a_files_name_is_not_followed(lines, tmp_path):
    (victim := tmp_path / "victim").write_text("mine")
    for name in ("log.0", "recording"):
        (tmp_path / name).symlink_to(victim)
    assert run_process([*lines, "-o", tmp_path / "log", "-S", "1"]).status == 0
    refused = run_process([*lines, "--record", tmp_path / "recording"])
    assert (refused.status, b"cannot write to" in refused.stderr) == (1, True)
    assert (victim.read_text(), (tmp_path / "log.0").read_text()) == ("mine", "end\n")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("-S 1", "-S is about files"),
        ("-o x -S 0", "megabytes from 1"),
        ("-o x -S 1,0", "count of files"),
        ("-o x -S 1,", "count of files"),
        ("-o x -S 99999999999999999999", "megabytes from 1"),
        ("-o x --record y", "--record writes no text"),
        ("-F -o /dev/stdout", "-F leaves the standard streams"),
        ("--output-format xml", "text or json"),
    ],
)
def test_the_runner_and_stapy_refuse_the_same_options(lines, tmp_path, arguments, phrase):
    for command in (lines, [STAPY, "-e", "probe oneshot {}"]):
        result = run_process([*command, *arguments.split()], cwd=tmp_path)
        assert (result.status, phrase.encode() in result.stderr) == (1, True)
    assert not list(tmp_path.iterdir())


def test_a_recorder_with_a_file_prints_its_id_and_obeys_signals(lines, tmp_path):
    started = run_process([*lines, "-F", "-o", tmp_path / "log", "count=1", "stays=1"])
    process = int(started.stdout)
    try:
        assert (started.status, os.getsid(process)) == (0, process)
        assert {os.readlink(f"/proc/{process}/fd/{x}") for x in range(3)} == {os.devnull}
        os.kill(process, signal.SIGUSR2)
        wait_until((tmp_path / "log.1").exists)
    finally:
        os.kill(process, signal.SIGTERM)
    wait_until(lambda: has_ended(process))
    assert (tmp_path / "log").read_bytes() + b"end\n" == expected(1)
    assert (tmp_path / "log.1").read_bytes() == b"end\n"


def test_a_recorder_keeps_the_newest_whole_lines_in_memory(lines, recorders):
    name = run_process([*lines, "-F", "count=35000", "stays=1"]).stdout.decode().strip()
    try:
        assert run_process([*lines, "--recorders"]).stdout == f"{name} running\n".encode()
        assert [x.stat().st_mode & 0o777 for x in (recorders, recorders / name)] == [0o700, 0o600]
        kept = expected(35000)[:-4][-(MEGABYTE // 100 * 100) :]
        assert run_process([*lines, "--dump", name]) == (0, kept, b"")
        follower = subprocess.Popen([*lines, "-A", name], stdout=subprocess.PIPE)
        assert follower.stdout.read(len(kept)) == kept
    finally:
        stopped = run_process([*lines, "--stop", name])
    assert stopped == (0, kept + b"end\n", b"")
    assert (follower.communicate(timeout=TIME_LIMIT)[0], follower.returncode) == (b"end\n", 0)
    assert not list(recorders.iterdir())


def test_what_a_recorder_caught_outlasts_it(lines):
    name = run_process([*lines, "-F", "exits_later=1"]).stdout.decode().strip()
    assert run_process([*lines, "-A", name]) == (0, b"caught\nWARNING: rare\nend\n", b"")
    assert run_process([*lines, "--recorders"]).stdout == f"{name} ended\n".encode()
    assert run_process([*lines, "--stop", name]).stdout == b"caught\nWARNING: rare\nend\n"


def test_the_output_of_a_killed_recorder_is_kept(lines):
    started = run_process([*lines, "-F", "count=2", "stays=1", "--output-format=json"])
    name = started.stdout.decode().strip()
    os.kill(int(name.removeprefix("stapy_")), signal.SIGKILL)
    result = run_process([*lines, "-A", name])
    assert (result.status, b"was killed" in result.stderr) == (1, True)
    assert [json.loads(x)["values"] for x in result.stdout.splitlines()] == [[0], ["x"], [1], ["x"]]


@pytest.mark.parametrize(
    ("arguments", "output", "phrase"),
    [
        (["nobody=1"], b"", b"no global named 'nobody'"),
        (["-o", "/nowhere/log"], b"", b"cannot write to /nowhere/log"),
        (["fails=1", "count=1"], expected(1)[:-4], b"ERROR: not today"),
    ],
)
def test_a_recorder_that_cannot_start_says_so(lines, recorders, arguments, output, phrase):
    result = run_process([*lines, "-F", *arguments])
    assert (result.status, result.stdout, phrase in result.stderr) == (1, output, True)
    assert not list(recorders.glob("*"))


def test_a_recorder_that_cannot_write_leaves_the_reason(lines):
    process = int(run_process([*lines, "-F", "-o", "/dev/full", "exits_later=1"]).stdout)
    wait_until(lambda: has_ended(process))
    result = run_process([*lines, "--stop", f"stapy_{process}"])
    assert (result.status, b"/dev/full: No space left" in result.stdout) == (1, True)


def test_recorders_are_kept_only_where_nobody_else_can_reach(lines, recorders):
    recorders.mkdir()
    recorders.chmod(0o777)
    assert b"is not this user's alone" in run_process([*lines, "-F"]).stderr
    recorders.chmod(0o700)
    (recorders / "stapy_1").write_bytes(bytes(100))
    for name in ("stapy_1", "stapy_2", "../stapy_1"):
        result = run_process([*lines, "--dump", name])
        assert (result.status, b"there is no flight recorder" in result.stderr) == (1, True)


RARE = """
probe syscall.umask {
  if (mask == 0123) println("usual")
  if (mask == 0321) { println("rare") exit() }
}
probe end { println("end") }
"""


@pytest.mark.parametrize(
    ("target", "runtime"),
    [(ARMV7, "kernel"), in_full_run(ARMV7, "bpf"), in_full_run(AMD64, "kernel"), (AMD64, "bpf")],
)
def test_a_recorder_on_a_board_survives_its_shell_and_catches_a_rare_event(target, runtime, guests):
    built = build("--target", target, f"--runtime={runtime}", "-e", RARE)
    steps = """
        setsid sh -c '"$@" -F -w > /tmp/name; kill -HUP 0' sh "$@" 2> /dev/null
        name=$(cat /tmp/name); (umask 0123); (umask 0321)
        "$1" -A $name; echo $?; grep -c stapy /proc/modules; "$1" --stop $name > /dev/null

        name=$("$@" -F -w); kill -9 ${name#stapy_}; "$1" -w --stop $name; echo $?
    """
    assert guests.shell(target, steps, built).stdout == b"usual\nrare\nend\n0\n0\n1\n"


@pytest.mark.full
def test_the_files_of_a_guests_run_are_rotated_here(tmp_path):
    script = ["--runtime=kernel", "-DMAXACTION=10000000", "-e", LINES, "-G", "count=25000"]
    output = ["-o", tmp_path / "log", "-S", "1,2", "-w"]
    assert run_process([STAPY, "--target", ARMV7, "--vm", *script, *output]) == (0, b"", b"")
    kept = b"".join((tmp_path / name).read_bytes() for name in ("log.1", "log.2"))
    assert kept == expected(25000)[MEGABYTE // 100 * 100 :]
    assert not (tmp_path / "log.0").exists()


@pytest.mark.full
def test_a_guest_can_be_a_flight_recorder(lines):
    command = [STAPY, "--target", ARMV7, "--vm", "--runtime=kernel", "-F", "-e", LINES]
    name = run_process([*command, "-G", "count=3", "-G", "stays=1"]).stdout.decode().strip()
    assert run_process([*lines, "--stop", name]) == (0, expected(3), b"")

    failed = run_process([*command, "-G", "fails=1"])
    assert (failed.status, failed.stderr.count(b"ERROR: not today")) == (1, 1)
