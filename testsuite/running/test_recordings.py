"""--record and `stapy replay`."""

import json
import random
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import recordings as spec
from harness.recordings import SIGNATURE, frame, frames_of
from harness.running import ARM64, ARMV7, STAPY, Recorder, build, in_full_run, run_process
from stapy.report.recording import build_replayer

KEPT = Path(__file__).parents[1] / "cases/recordings/version-1.rec"
NUMBERS = [frame(spec.PRINT, number << 40 | 1) for number in range(3)]
START, END = SIGNATURE + frame(spec.FORMAT, b"%x\n", b"n"), frame(spec.END, 0)
PRINTED = [b"%x\n" % (number << 40 | 1) for number in range(3)]
CUT = b"was cut short"


@pytest.fixture(scope="module")
def replay():
    """Without Python's start-up, for the tests that replay hundreds of files."""
    replayer = build_replayer(Recorder())
    return lambda recording, *arguments: run_process([replayer, "-", *arguments], input=recording)


def user_script(*arguments):
    return build("--runtime=user", *arguments).command


def test_a_replay_prints_what_the_run_would_have_and_runs_no_command(tmp_path):
    command = user_script(KEPT.with_suffix(".stp"))
    live = run_process(command, cwd=tmp_path)
    assert run_process([*command, "--record", "r"], cwd=tmp_path) == (1, b"", live.stderr)
    (tmp_path / "ran").unlink()
    assert run_process([STAPY, "replay", "r"], cwd=tmp_path) == live
    assert [each.name for each in tmp_path.iterdir()] == ["r"]
    assert (tmp_path / "r").stat().st_mode & 0o777 == 0o600
    assert [kind for kind, _ in frames_of((tmp_path / "r").read_bytes())][-1] == spec.END


@pytest.mark.parametrize(("style", "suffix"), [("text", ".out"), ("json", ".jsonl")])
def test_a_recording_of_version_1_is_still_read(style, suffix, tmp_path):
    result = run_process([STAPY, "replay", KEPT, "--output-format", style], cwd=tmp_path)
    assert (result.status, result.stdout) == (1, KEPT.with_suffix(suffix).read_bytes())
    assert result.stderr.startswith(b"WARNING: a warning\nERROR: the third tick\n  at ")


@pytest.mark.parametrize(
    ("target", "runtime"),
    [(ARMV7, "kernel"), in_full_run(ARMV7, "bpf"), in_full_run(ARM64, "kernel")],
)
def test_what_a_board_records_reads_the_same_here(target, runtime, guests, replay):
    script = """global sizes
    probe syscall.umask { printf("%s %o %p\\n", execname(), mask, -1) sizes <<< mask warn("seen") }
    probe end { print(@hist_log(sizes)) }"""
    options = ["--target", target, f"--runtime={runtime}", "-c", "umask 7; umask 70; exit 3"]
    built = build(*options, "-e", script)
    live = guests.execute(target, *built)
    recorded = guests.shell(target, '"$@" --record /tmp/r; cat /tmp/r', built)
    assert replay(recorded.stdout) == live
    assert (b"sh 70 0xffffffffffffffff\n" in live.stdout, b"status 3" in live.stderr) == (
        True,
        True,
    )


@pytest.mark.full
def test_stapy_records_a_guests_run_here(tmp_path):
    script = 'probe oneshot { println(1 << 40) warn("once") }'
    options = ["--target", ARMV7, "--vm", "--runtime=kernel", "--record", tmp_path / "r"]
    assert run_process([STAPY, *options, "-e", script]) == (0, b"", b"WARNING: once\n")
    replayed = run_process([STAPY, "replay", tmp_path / "r"])
    assert replayed == (0, b"1099511627776\n", b"WARNING: once\n")


def test_each_rotated_file_is_a_whole_recording(tmp_path, replay):
    script = "probe oneshot { for (i = 0; i < 70000; i++) println(i) }"
    run_process(
        [*user_script("-DMAXACTION=999999", "-e", script), "--record", tmp_path / "r", "-S1"]
    )
    files = [each.read_bytes() for each in sorted(tmp_path.iterdir())]
    assert (len(files), max(map(len, files)) <= 1 << 20) == (3, True)
    results = [replay(each) for each in files]
    assert {(each.status, each.stderr) for each in results} == {(0, b"")}
    assert b"".join(each.stdout for each in results) == b"".join(b"%d\n" % i for i in range(70000))


def test_a_killed_run_has_recorded_what_it_printed(tmp_path, replay):
    script = 'probe timer.ms(5) { if (++n == 3) { println("late") warn("now") } } global n'
    command = [*user_script("-e", script), "--record", tmp_path / "r"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as runner:
        assert runner.stderr.readline() == b"WARNING: now\n"
        runner.send_signal(signal.SIGKILL)
    result = replay((tmp_path / "r").read_bytes())
    assert (result.status, result.stdout, CUT in result.stderr) == (0, b"late\n", True)


@pytest.mark.parametrize("tail", [b"", bytes(4096)], ids=["truncated", "zeros"])
def test_one_that_is_cut_anywhere_is_read_to_its_last_whole_record(tail, replay):
    whole = START + b"".join(NUMBERS) + END
    ends = [end for kind, end in frames_of(whole) if kind == spec.PRINT]
    for size in range(len(SIGNATURE) - 4, len(whole)):
        result = replay(whole[:size] + tail)
        printed = b"".join(text for text, end in zip(PRINTED, ends, strict=True) if end <= size)
        assert (result.status, result.stdout, CUT in result.stderr) == (0, printed, True), size


def test_any_changed_byte_is_refused_and_nothing_wrong_is_printed(replay):
    whole = START + b"".join(NUMBERS) + END
    for place in range(len(whole) - len(END)):
        result = replay(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        assert (result.status, result.stderr[:7]) == (1, b"ERROR: "), place
        assert b"".join(PRINTED).startswith(result.stdout)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"", "is empty"),
        (b"hello\n" * 9, "is not a stapy recording"),
        (bytes(4096), "is not a stapy recording"),
        (SIGNATURE[:-4] + b"\2\0\0\0", "of version 2, and this stapy reads up to version 1"),
        (SIGNATURE + frame(spec.FORMAT, b"%s", b"n"), "damaged at byte 16"),
        (SIGNATURE + frame(spec.FORMAT, b"%d%", b"n"), "damaged"),
        (SIGNATURE + frame(spec.FORMAT, b"%99999999999d", b"n"), "damaged"),
        (SIGNATURE + frame(spec.FORMAT, b"%*.*d" * 6, b"n" * 18), "damaged"),
        (SIGNATURE + frame(spec.FORMAT, b"%H", b"s") + frame(spec.PRINT, b"\xff" * 40), "damaged"),
        (START + frame(spec.PRINT + 1, 0), "damaged"),
        (START + frame(spec.PRINT), "damaged"),
        (START + frame(spec.TEXT, 1 << 31), "damaged"),
        (START + NUMBERS[0] + frame(spec.PROBE, b"late"), "damaged"),
        (START + END + START, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused(content, phrase, replay):
    result = replay(content)
    assert (result.status, phrase.encode() in result.stderr) == (1, True)


def test_nonsense_with_good_checksums_never_crashes_the_reader(replay):
    choose = random.Random(1)
    numbers = [0, 1, -1, 3, 128, (1 << 63) - 1, -(1 << 63)]

    def blob():
        words = [*choose.choices(numbers, k=3), choose.choice([1, 3, 128])]
        words += choose.choices(numbers, k=choose.choice([0, 3, 128]))
        return b"".join(each.to_bytes(8, "little", signed=True) for each in words)

    frames = [frame(spec.FORMAT, b"%H %*.*s %*b %#c %M\n", b"snnsnnns")]
    for _ in range(300):
        number = lambda: choose.choice(numbers)  # noqa: E731
        values = [blob(), number(), number(), blob(), number(), number(), number(), blob()]
        frames.append(frame(spec.PRINT, *values, time=number(), probe=choose.randrange(9)))
        frames.append(frame(spec.TIMING, blob(), number(), number(), number(), number()))
    recording = SIGNATURE + b"".join(frames) + END
    assert replay(recording).status == 0
    lines = replay(recording, "--output-format=json").stdout.split(b"\n")[:-1]
    assert [json.loads(each)["type"] for each in lines] == ["print", "timing"] * 300


def test_a_replay_holds_no_more_than_a_frame_in_memory():
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (24 << 20, 24 << 20))

    recording = START + NUMBERS[1] * 2_000_000 + END
    result = run_process([build_replayer(Recorder()), "-"], input=recording, preexec_fn=limit)
    assert result == (0, PRINTED[1] * 2_000_000, b"")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ([], "takes one recording"),
        (["missing"], "cannot read missing: No such file"),
        (["."], "cannot read .: Is a directory"),
        (["notes", "-o", "r"], "is not a stapy recording"),
        (["r", "-o", "r"], "names the recording itself"),
        (["r", "-o", ""], "-o has an empty value"),
        (["r", "--format", "pie"], "there is no format 'pie'"),
        (["r", "--format", "svg", "-o", "notes"], "[not-a-report]"),
    ],
)
def test_a_replay_that_is_refused_replaces_no_file(arguments, phrase, tmp_path):
    shutil.copy(KEPT, tmp_path / "r")
    (tmp_path / "notes").write_text("mine")
    result = run_process([STAPY, "replay", *arguments], cwd=tmp_path)
    assert (result.status, phrase.encode() in result.stderr) == (1, True)
    assert (tmp_path / "r").read_bytes() == KEPT.read_bytes()
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("lines", "phrase"),
    [
        (b"stapy-calls 1\nprogram 0 /shop\nrecords\nend\n", b"no followed function of /shop"),
        (b"stapy-profile 1\nshop\nend 0\n", b"no sample was taken"),
    ],
    ids=["calls", "profile"],
)
def test_an_empty_report_is_written_with_a_warning(lines, phrase, tmp_path):
    (tmp_path / "r").write_bytes(SIGNATURE + frame(spec.TEXT, lines) + END)
    result = run_process([STAPY, "replay", "r", "--format=svg", "-o", "100%%"], cwd=tmp_path)
    assert (result.status, phrase in result.stderr) == (0, True)
    assert b"[empty-report]" in result.stderr
    assert (tmp_path / "100%").read_text().endswith("</svg>\n")
    assert run_process([STAPY, "replay", "r", "-w"], cwd=tmp_path).stderr == b""


@pytest.mark.full
def test_a_recording_of_calls_is_rendered_in_any_format(programs, tmp_path):
    program = programs.build(ARM64, "calls.c", "-O0")
    options = ["--target", ARM64, "--vm", "--record", tmp_path / "r", "-c", program]
    assert run_process([STAPY, "calls", *options]).status == 0

    def replayed(*arguments):
        result = run_process([STAPY, "replay", tmp_path / "r", *arguments])
        assert (result.status, result.stderr) == (0, b"")
        return result.stdout

    assert b"main()" in replayed()
    assert replayed() == replayed("--format=tree")
    assert b"main;" in replayed("--format=folded")
    replayed("--format=chrome", "-o", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "main" in {each.get("name") for each in events}
