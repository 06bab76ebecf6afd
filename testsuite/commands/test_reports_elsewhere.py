"""Reports on what ran on a board: through ssh, or recorded there and replayed here."""

import json
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from harness.boards import booted_board, run_stapy
from harness.reports import NESTED, SOURCES, trees
from harness.running import ARM64, ARMV7, STAPY, Recorder, run_process
from stapy.build.programs import build_runner
from stapy.targets.select import select_target

pytestmark = pytest.mark.full


def recorded(guests, place, target, program, *arguments):
    """Builds ahead of time, records in a guest, and gives a function that replays."""
    made = run_process(
        [STAPY, *arguments, "--target", target, "-p4", "-m", "tool"], cwd=place, timeout=600
    )
    assert made.status == 0, made.stderr
    files = [build_runner(select_target(Recorder(), name=target), Recorder()), place / "tool.ko"]
    script = '"$0" "$1" -c "$2" --record /tmp/run.rec >&2 && cat /tmp/run.rec'
    command = ["sh", "-c", script, *map(str, (*files, program))]
    result = guests.execute(target, command, [*files, program])
    assert result.status == 0, result.stderr
    (place / "run.rec").write_bytes(result.stdout)

    def replay(*options):
        replayed = run_process([STAPY, "replay", place / "run.rec", *options])
        assert replayed.status == 0, replayed.stderr
        return replayed.stdout.decode()

    return replay


def names_in(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall("{*}svg/{*}svg/{*}text")]


def test_calls_that_a_32_bit_board_recorded(guests, programs, tmp_path):
    program = programs.build(ARMV7, SOURCES / "nested.c")
    replay = recorded(guests, tmp_path, ARMV7, program, "calls", "--program", program)
    assert trees(replay()) == trees(replay("--format=tree")) == [NESTED]
    rows = [line.split() for line in replay("--format=summary").splitlines()[1:]]
    assert {row[-1]: row[0] for row in rows} == {"main": "1", "foo": "1", "bar": "2"}
    stacks = [line.split()[0] for line in replay("--format=folded").splitlines()]
    assert stacks == ["main", "main;bar", "main;foo", "main;foo;bar"]
    assert names_in(replay("--format=svg")) == ["all", "main", "bar", "foo", "bar"]
    events = json.loads(replay("--format=chrome"))["traceEvents"]
    assert "".join(each["ph"] for each in events) == "BBBEEBEE"


def test_a_profile_that_a_board_recorded(guests, programs, tmp_path):
    program = programs.build(ARM64, SOURCES / "busy.c")
    replay = recorded(guests, tmp_path, ARM64, program, "profile", "-c", program)
    assert "  spin\n" in replay() == replay("--format=summary")
    assert "main;compute;spin " in replay("--format=folded")
    assert {"spin", "vfs_read_[k]"} <= set(names_in(replay("--format=svg")))


def test_calls_and_a_profile_through_ssh(programs, tmp_path):
    sources = ("nested.c", "busy.c", "flow.c")
    nested, busy, flow = (programs.build(ARM64, SOURCES / name) for name in sources)
    with booted_board(ARM64, tmp_path) as board:
        board.guest.put([nested, busy, flow])
        remote = "--remote", board.destination
        result = run_stapy(board, "calls", *remote, "-c", nested, "-o", tmp_path / "tree")
        assert (result.status, result.stdout) == (0, b"sum 7\n"), result.stderr
        assert trees((tmp_path / "tree").read_text()) == [NESTED]

        result = run_stapy(board, "profile", *remote, "-c", busy, "--format=folded")
        assert b"main;compute;spin " in result.stdout, result.stderr

        running = int(
            board.shell(f"setsid {flow} ticks </dev/null >/dev/null 2>&1 & echo $!").stdout
        )
        result = run_stapy(board, "calls", *remote, "-x", running, "-T2", "--args")
        assert "leaf(n=0) = 1;" in trees(result.stdout.decode())[0], result.stderr

        start = "setsid {} </dev/null >/dev/null 2>&1 & echo $!".format
        running = int(board.shell(start(f"{flow} spins")).stdout)
        board.shell(start("dd if=/dev/zero of=/dev/null"))
        result = run_stapy(board, "profile", *remote, "-x", running, "-T3", "--format=folded")
        assert b";main;spins " in result.stdout, result.stderr
        assert b"__libc_start_main;" in result.stdout
        assert len({line.split(b";")[0] for line in result.stdout.splitlines()}) == 1


def test_an_interrupted_run_still_reports(programs):
    program = programs.build(ARM64, SOURCES / "flow.c")
    command = [STAPY, "calls", "--target", ARM64, "--vm", "-c", f"{program} waits"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"waiting\n"
        process.send_signal(signal.SIGINT)
        assert trees(process.stdout.read().decode()) == [
            ["main() {", "  waits(); /* still running */", "} /* main: still running */"]
        ]
    assert process.returncode == 0
