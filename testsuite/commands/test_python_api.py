"""What docs/how-to/python.md promises."""

import os
import re
import sys
import time
from pathlib import Path

import pytest

import stapy
from harness.running import ARM64, STAPY, TIME_LIMIT, run_process

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/how-to/python.md").read_text()
IN_A_GUEST, WITHOUT_A_TARGET = re.findall(r"(?s)```python\n(.*?)```", PAGE)
WAITING = 'probe begin { println("armed") } probe end { println("end") }'


@pytest.fixture
def session():
    with stapy.Session() as opened:
        yield opened


@pytest.fixture
def start(session):
    def started(script, **run):
        checked = session.check(script, stapy.CompileOptions(runtime="user"))
        return session.start(session.build(checked), stapy.RunOptions(**run))

    return started


def texts(run, **options):
    return [record.text for record in run.records(timeout=TIME_LIMIT, **options)]


def refusal(action):
    with pytest.raises(stapy.StapyError) as caught:
        action()
    return caught.value.diagnostic


def test_the_first_example():
    assert run_process([sys.executable, "-c", IN_A_GUEST], timeout=600) == (0, b'"/"\n', b"")


def test_the_example_without_a_target():
    assert run_process([sys.executable, "-c", WITHOUT_A_TARGET]) == (0, b"[(42,)]\n", b"")


def test_the_example_of_a_test():
    command = [sys.executable, "-m", "pytest", "-pno:cacheprovider", "examples/test_collatz.py"]
    result = run_process(command, cwd=ROOT, timeout=600)
    assert (result.status, b"1 passed" in result.stdout) == (0, True), result.stdout.decode()


def test_the_page_has_every_public_name_and_field():
    records = (stapy.TargetOptions, stapy.CompileOptions, stapy.RunOptions, stapy.Record)
    fields = {field for record in records for field in record._fields}
    assert {*stapy.__all__, *fields} - set(re.findall(r"\w+", PAGE)) == set()
    assert all(getattr(stapy, name).__doc__ for name in stapy.__all__)
    assert not hasattr(stapy, "Translation")


def test_importing_stapy_imports_no_stage():
    code = "import stapy, sys; print(*(name for name in sys.modules if name.startswith('stapy')))"
    assert run_process([sys.executable, "-c", code]).stdout == b"stapy\n"


def test_diagnostics_read_as_the_command_shows_them(session, tmp_path):
    (script := tmp_path / "bad.stp").write_text("probe oneshot { x = 1; print($nothing) }")
    checked = session.check(script)
    assert [each.severity for each in checked.diagnostics] == ["warning", "error"]
    shown = "".join(f"{each}\n" for each in checked.diagnostics)
    assert shown == run_process([STAPY, script]).stderr.decode()
    with pytest.raises(stapy.StapyError) as caught:
        session.build(checked)
    assert caught.value.__notes__ == [str(checked.errors[0])]


@pytest.mark.parametrize(
    ("target", "script", "options", "code"),
    [
        ("debian12-arm", "", {}, "unknown-target"),
        (None, Path("/no/such.stp"), {}, "unreadable-script"),
        (None, "probe begin {", {}, "syntax"),
        (None, "", {"runtime": "ebpf"}, "usage"),
        (None, "", {"defines": "MAXACTION=5"}, "usage"),
        (None, "", {"portable": True, "runtime": "kernel"}, "usage"),
        (None, "", {"bpf_level": (4, 9)}, "usage"),
        (None, "", {"tapset_directories": ["/no/such"]}, "no-such-directory"),
        (ARM64, "probe begin { print(%{ 1 %}) }", {"portable": True}, "needs-guru-mode"),
    ],
)
def test_a_check_raises_nothing(target, script, options, code):
    checked = stapy.Session(target).check(script, stapy.CompileOptions(**options))
    assert [each.code for each in checked.diagnostics] == [code]


def test_points_are_listed(session):
    assert session.list_points("begin") == ["begin"]
    (line,) = stapy.Session(ARM64).list_points("syscall.close", variables=True)
    assert line.startswith("syscall.close ") and " fd:long" in line


def test_a_record_has_its_values_and_its_place(start):
    script = r"""global s
        probe begin { printf("%s %d %s\n", "né", -7, "a\377"); s <<< 5 }
        probe oneshot { print(@hist_log(s)) }"""
    before = time.time()
    first, chart = start(script).records()
    assert (first.text, first.values) == ("né -7 a\udcff\n", ("né", -7, b"a\xff"))
    assert (first.probe, chart.probe) == ("begin", "oneshot")
    assert before - 1 < first.time <= chart.time < time.time() + 1
    assert first.cpu in range(os.cpu_count())
    assert chart.values[0]["buckets"] == [{"min": 4, "max": 7, "count": 1}]


def test_many_records_come_whole_and_in_order(start):
    script = 'global n probe begin { for (i = 0; i < n; i++) printf("%d %s\\n", i, "x") exit() }'
    run = start(script, settings=["n=30000", "MAXACTION=1000000"])
    assert [record.values[0] for record in run.records()] == list(range(30000))


def test_the_words_of_a_command_arrive_as_they_are(start):
    words = ["a b", "$HOME", "it's", "*", "x=1", ""]
    run = start(WAITING, command=[Path("/usr/bin/printf"), "[%s]", *words])
    assert texts(run) == ["armed\n", "end\n"]
    assert (run.status, run.stdout.decode()) == (0, "".join(f"[{word}]" for word in words))


def test_a_failed_run_raises_after_its_records(start):
    records = start('probe begin { println("first"); error("second") }').records()
    assert next(records).text == "first\n"
    failure = refusal(lambda: next(records))
    assert (failure.code, "ERROR: second" in failure.message) == ("run-failed", True)

    run = start(WAITING, command="exit 3;")
    assert (texts(run, check=False), run.status) == (["armed\n", "end\n"], 1)


def test_dropped_records_are_an_error():
    script = 'probe timer.ms(1) { for (i = 0; i < 9000; i++) print(sprintf("%400d", i)); exit() }'
    options = stapy.CompileOptions(runtime="kernel", defines=["MAXACTION=1000000"])
    with stapy.Session(ARM64) as session:
        artifact = session.build(session.check(script, options))
        run = session.start(artifact, stapy.RunOptions(vm=True, buffer_megabytes=1))
        assert refusal(lambda: texts(run)).code == "records-dropped"


def test_a_run_can_be_stopped_after_a_timeout(start):
    run = start(WAITING)
    assert next(run.records()).text == "armed\n"
    with pytest.raises(TimeoutError):
        next(run.records(timeout=0.05))
    run.stop()
    assert (texts(run), run.status) == (["end\n"], 0)


def test_two_sessions_run_side_by_side_and_close_their_runs():
    descriptors = set(os.listdir("/proc/self/fd"))
    with stapy.Session() as one, stapy.Session() as other:
        runs = [each.start(each.build(each.check(WAITING))) for each in (one, other)]
        assert [next(run.records()).text for run in runs] == ["armed\n"] * 2
    assert [(run.status, texts(run)) for run in runs] == [(0, ["end\n"])] * 2
    assert set(os.listdir("/proc/self/fd")) <= descriptors


def test_a_run_ends_though_its_command_goes_on(start, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    run = start("probe timer.ms(200) { exit() }", command=["cat", gate])
    with gate.open("w"):
        assert (texts(run), run.status) == ([], 0)


def test_a_run_is_refused_where_the_command_refuses_it(session):
    artifact = session.build(session.check(WAITING))
    in_a_guest = stapy.RunOptions(vm=True)
    assert refusal(lambda: session.start(artifact, in_a_guest)).code == "no-guest-machine"
    foreign = stapy.Session(ARM64)
    assert refusal(lambda: foreign.start(artifact, in_a_guest)).code == "usage"
    artifact = foreign.build(foreign.check(WAITING))
    assert refusal(lambda: foreign.start(artifact)).code == "not-this-machine"


@pytest.mark.full
def test_a_module_in_a_guest_can_be_stopped():
    with stapy.Session(ARM64) as session:
        options = stapy.CompileOptions(runtime="kernel")
        checked = session.check(WAITING, options, stapy.RunOptions(vm=True))
        with session.start(session.build(checked)) as run:
            assert next(run.records()).text == "armed\n"
            run.stop()
            assert (texts(run), run.status) == (["end\n"], 0)
