"""--remote with a stand-in for ssh, which runs the far end here: so only in the user runtime."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.layouts import refused
from harness.packs import FIRST_PACK, pack
from harness.running import NEWEST, STAPY, TIME_LIMIT, run_process
from stapy.arch.architectures import architecture_named
from stapy.arch.x86_64 import X86_64
from stapy.diagnostics import StapyError
from stapy.run import delivery
from stapy.run.merging import Stream
from stapy.run.remote import require_root
from stapy.targets.board.facts import BoardFacts, identify
from stapy.targets.board.ssh import Destination, Shell, parse_destination, ssh_command
from stapy.targets.matching import debian_name_of

# One script serves every test, since each other one would cost a build.
SCRIPT = """
global lines = 0, fails = 0, waits = 0
probe begin {
    for (i = 0; i < lines; i++) { printf("%d ", i); printf("%s\\n", "whole") }
    if (fails) error("as asked")
    if (!waits) exit()
    else println("ready")
}
probe input.line { printf("got %s", line); if (line == "last\\n") exit() }
probe end { print("bye") }
"""
FAKE_SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
[ "$2" != refusing ] || { echo "ssh: connect to host $2: Connection refused" >&2; exit 255; }
echo "Welcome to $2"
TMPDIR=$FAR exec env --default-signal setsid -fw "$3"
"""


@pytest.fixture
def far_tmp(tmp_path, monkeypatch):
    """Where the far end keeps its files. It must be empty afterwards."""
    ssh, directory = tmp_path / "fake ssh", tmp_path / "far tmp"
    ssh.write_text(FAKE_SSH)
    ssh.chmod(0o755)
    directory.mkdir()
    monkeypatch.setenv("STAPY_SSH", shlex.quote(str(ssh)))
    monkeypatch.setenv("FAR", str(directory))
    yield directory
    wait_until(lambda: not os.listdir(directory))


def wait_until(condition):
    deadline = time.monotonic() + TIME_LIMIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def command(*arguments, boards="a"):
    remotes = [f"--remote={name}" for name in boards]
    return [STAPY, "--runtime=user", "-DMAXACTION=1000000", *remotes, *arguments, "-e", SCRIPT]


def started(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command("-Gwaits=1", *arguments), **pipes, **options)
    assert process.stdout.readline() == b"ready\n"
    return process


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("board", Destination("board")),
        ("root@10.0.0.7:2222", Destination("10.0.0.7", "root", 2222)),
        (
            "ssh://me@corp.example@board-1.lan:22/",
            Destination("board-1.lan", "me@corp.example", 22),
        ),
        ("fe80::1%eth0", Destination("fe80::1%eth0")),
        ("root@::1", Destination("::1", "root")),
        ("ssh://root@[2001:db8::7]:22", Destination("2001:db8::7", "root", 22)),
    ],
)
def test_destinations(text, expected):
    assert parse_destination(text) == expected == parse_destination(str(expected))
    assert ssh_command(expected)[-3:] == ["--", expected.host, "sh"]


@pytest.mark.parametrize(
    "text",
    [
        *("", "-oBatchMode=yes", "root@-v", "-l@board", "a b", "a;b", "board\n", "$(board)"),
        *("board:", "board:0", "board:65536", "board:ssh", "@board", "http://board", "ssh://a/b"),
    ],
)
def test_what_is_no_destination(text):
    with pytest.raises(StapyError) as caught:
        parse_destination(text)
    assert caught.value.diagnostic.code == "bad-destination"


def test_the_shell_passes_any_bytes_and_skips_a_greeting(far_tmp):
    with Shell("a") as shell:
        assert shell.run(r"printf '\0\377\n\n'; (exit 7)") == (7, b"\0\xff\n\n")
        assert shell.read("/no such/file") is None
        facts = identify(shell)
    assert (facts.release, facts.page_size) == (os.uname().release, os.sysconf("SC_PAGESIZE"))


@pytest.mark.parametrize(
    ("release", "version", "expected"),
    [
        ("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", "debian12-amd64@6.1.27-1"),
        ("6.1.0-9-cloud-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", None),
        ("7.3.8+deb13-arm64", "#1 Debian 7.3.8-1~bpo13+1 (", f"{NEWEST}@7.3.8-1~bpo13+1"),
        ("6.10.6-amd64", "#1 SMP Debian 6.10.6-1 (2024-08-19)", None),
        ("6.1.0-9-amd64", "#3 SMP Mon May 8 10:00:00 UTC 2023", None),
    ],
)
def test_debians_kernels_are_recognized(release, version, expected):
    kind = architecture_named("arm64") if release.endswith("arm64") else X86_64
    facts = BoardFacts(Destination("a"), kind, kind, release, version, b"id", 4096, {})
    assert debian_name_of(facts) == expected


def test_a_remote_that_is_this_machine_is_no_guest(far_tmp):
    with Shell("a") as shell, pytest.raises(StapyError) as caught:
        require_root(shell)
    assert caught.value.diagnostic.code == "guests-only"


def test_a_labelled_stream_writes_only_whole_lines():
    written = []
    stream = Stream(written.append, b"1: ")
    for piece in (b"a", b"b\n\nc", b"d", b"\n", b"e"):
        stream.write(piece)
    stream.finish()
    assert written == [b"1: ab\n1: \n", b"1: cd\n", b"1: e\n"]


def test_one_boards_output_and_status_come_unchanged(far_tmp):
    assert run_process(command("-Glines=1")) == (0, b"0 whole\nbye", b"")
    failed = run_process(command("-Gfails=1"))
    assert failed.status == 1 and failed.stderr.startswith(b"ERROR: as asked")


def test_lines_of_several_boards_are_never_mixed(far_tmp):
    result = run_process(command("--remote-prefix", "-v", "-Glines=30000", boards="abc"))
    lines = result.stdout.splitlines()
    for board in range(3):
        expected = [*(b"%d: %d whole" % (board, i) for i in range(30000)), b"%d: bye" % board]
        assert [line for line in lines if line.startswith(b"%d: " % board)] == expected
    assert (len(lines), result.status) == (3 * 30001, 0)


def test_several_boards_share_the_input_and_the_file_of_o(far_tmp, tmp_path):
    arguments = command("-Gwaits=1", "-o", tmp_path / "out", boards="ab")
    assert run_process(arguments, input=b"one\nlast\n") == (0, b"", b"")
    expected = ["ready", "got one", "got last", "bye"]
    assert sorted((tmp_path / "out").read_text().splitlines()) == sorted(2 * expected)


@pytest.mark.full
def test_each_board_has_a_recording_of_its_own(far_tmp, tmp_path):
    result = run_process(command("-Glines=1", "--record", tmp_path / "run.rec", boards="ab"))
    assert result == (0, b"", b"")
    for name in ("run.0.rec", "run.1.rec"):
        assert run_process([STAPY, "replay", tmp_path / name]) == (0, b"0 whole\nbye", b"")


@pytest.mark.full
def test_files_are_rotated_on_this_machine(far_tmp, tmp_path):
    result = run_process(command("-Glines=200000", "-S1", "-o", tmp_path / "out"))
    assert result == (0, b"", b"")
    files = sorted(tmp_path.glob("out*"))
    assert [file.name for file in files] == ["out.0", "out.1", "out.2"]
    expected = "".join(f"{i} whole\n" for i in range(200000)) + "bye"
    assert "".join(file.read_text() for file in files) == expected


@pytest.mark.full
def test_a_complaint_names_its_board(far_tmp):
    result = run_process(command("-Gfails=1", boards="ab"))
    assert b"a: ERROR: as asked\n" in result.stderr and b"b: ERROR: as asked\n" in result.stderr


def test_the_words_of_c_reach_the_board_as_they_are(far_tmp):
    result = run_process(command("-Gwaits=1", "-c", "printf '%s|' \"a 'b\" '$HOME' -o"))
    assert result == (0, b"ready\na 'b|$HOME|-o|bye", b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_runs_the_end_probes(far_tmp, number):
    with started(start_new_session=True) as process:
        os.killpg(process.pid, number)
        assert (process.stdout.read(), process.wait()) == (b"bye", 0)


def test_a_closed_pipe_ends_the_run(far_tmp):
    with started() as process:
        process.stdout.close()
        while process.poll() is None:
            os.write(process.stdin.fileno(), b"more\n")
            time.sleep(0.1)
        assert (process.returncode, process.stderr.read()) == (0, b"")


@pytest.mark.full
def test_a_slow_reader_is_not_taken_for_a_dead_link(far_tmp, monkeypatch):
    monkeypatch.setenv("STAPY_REMOTE_TIMEOUT", "4")
    with subprocess.Popen(command("-Glines=200000"), stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"0 whole\n"
        time.sleep(7)
        assert (len(process.stdout.read().splitlines()), process.wait()) == (200000, 0)


def test_the_other_boards_go_on_when_one_is_lost(far_tmp):
    with started("--remote=b") as process:
        assert process.stdout.readline() == b"ready\n"
        ssh = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]
        # This ssh only waits for the far end, which has the connection.
        os.kill(int(Path(f"/proc/{ssh}/task/{ssh}/children").read_text()), signal.SIGHUP)
        assert b"the connection to a was lost" in process.stderr.readline()
        output, _ = process.communicate(b"last\n")
        assert (output, process.returncode) == (b"got last\nbye\n", 1)


def test_a_killed_stapy_leaves_nothing(far_tmp):
    with started() as process:
        assert os.listdir(far_tmp)
        process.kill()


@pytest.mark.parametrize(
    ("arguments", "boards", "phrases"),
    [
        ((), ["a", "refusing"], ["[ssh-failed]", "refusing: Connection refused"]),
        (("-S1", "-o", "out"), "ab", ["[usage]", "-S"]),
        (("--record=.",), "ab", ["[usage]", ". is no file"]),
        (("-x1",), "ab", ["[usage]", "give --remote once"]),
        (("-x4194303",), "a", ["[no-process]"]),
        (("-o", "/no/such/place"), "a", ["[unwritable-output]"]),
        (("--target=debian11-armhf",), "a", ["[wrong-kernel]"]),
    ],
)
def test_refusals(far_tmp, arguments, boards, phrases):
    result = run_process(command(*arguments, boards=boards))
    assert (result.status, result.stdout) == (1, b"")
    assert all(phrase in result.stderr.decode() for phrase in phrases), result.stderr


def test_a_pack_runs_only_on_the_target_that_is_named(far_tmp):
    running = ("run", FIRST_PACK, "count")
    assert b"[wrong-kernel]" in pack(*running, "--remote=a", "--target=debian11-armhf").stderr
    assert b"add --target; the pack has debian11-armhf" in pack(*running, "--vm").stderr


def test_a_board_is_read_without_a_cache(far_tmp, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"STAPY_CACHE": "/dev/null/cache", "TMPDIR": str(scratch)}
    result = run_process([STAPY, "--remote=a", "-p1", "-e", "probe begin {}"], env=environment)
    assert (result.status, b"probe begin" in result.stdout) == (0, True), result.stderr
    assert os.listdir(scratch) == [f"stapy-cache-{os.geteuid()}"]


def test_programs_go_only_into_a_new_and_private_directory(far_tmp, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "urandom", bytes)
    planted, fallback = tmp_path / f"stapy-{bytes(6).hex()}", shlex.quote(str(far_tmp))
    planted.mkdir()
    monkeypatch.setattr(delivery, "_PLACES", f"{shlex.quote(str(tmp_path))} {fallback}")
    with Shell("a") as shell:
        shell.run("umask 0")
        directory = Path(delivery.deliver(shell, {"program": b"code"}))
        assert directory.parent == far_tmp and directory.stat().st_mode & 0o777 == 0o700
    assert os.listdir(planted) == []


def test_an_ssh_that_is_not_installed(monkeypatch):
    monkeypatch.setenv("STAPY_SSH", "no-such-ssh -4")
    with refused("missing-ssh"):
        ssh_command(parse_destination("board"))


def test_a_board_that_is_not_linux(far_tmp):
    with Shell("a") as shell, refused("unusable-board"):
        shell.run("uname() { echo Darwin; }")
        identify(shell)
