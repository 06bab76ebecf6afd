"""No output replaces one of a command's inputs."""

import os
import shutil

import pytest

from harness.running import AMD64, STAPY, build, run_process

SCRIPT = 'probe begin { println("one") switch_file() println("two") exit() }'
PROBING = ("--target", AMD64, "-e", 'probe process("./shop").function("main") { println(1) }')
HERE = ("--runtime=user", "s.stp")


@pytest.fixture
def work(tmp_path, programs, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(programs.build(AMD64, "shop.c"), "shop")
    (tmp_path / "s.stp").write_text(SCRIPT)
    (tmp_path / "library").mkdir()
    (tmp_path / "library/word.stp").write_text("function word() { return 1 }")
    os.symlink("s.stp", "soft")
    os.link("s.stp", "hard")
    os.link("s.stp", "log.3")
    return tmp_path


@pytest.fixture(scope="module")
def runner():
    return build("--runtime=user", "-e", SCRIPT).command[0]


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def check_refused(work, command, phrase, **options):
    before = contents(work)
    result = run_process(command, **options)
    assert result.status == 1 and phrase in result.stderr, result
    assert contents(work) == before


@pytest.mark.parametrize(
    "arguments",
    [
        (*HERE, "-o", "s.stp"),
        (*HERE, "-o", "soft"),
        (*HERE, "--record", "hard"),
        (*HERE, "-o", "log", "-S1"),
        (*HERE, "-m", "shop", "-c", "./shop"),
        ("-Ilibrary", "-e", "probe oneshot { print(word()) }", "-o", "library/word.stp"),
        (*PROBING, "--bpf", "-p4", "-m", "shop"),
        pytest.param((*PROBING, "--vm", "-o", "shop"), marks=pytest.mark.full),
        pytest.param(
            ("calls", "--target", AMD64, "--vm", "-c", "./shop", "-o", "shop"),
            marks=pytest.mark.full,
        ),
    ],
    ids=" ".join,
)
def test_stapy_refuses(work, arguments):
    check_refused(work, [STAPY, *arguments], b"[output-is-input]")


def test_a_script_on_standard_input_is_kept(work):
    with open("s.stp") as script:
        command = [STAPY, "--runtime=user", "-o", "s.stp", "-"]
        check_refused(work, command, b"[output-is-input]", stdin=script)


def test_an_output_is_replaced_until_it_becomes_a_link_to_an_input(work):
    command = [STAPY, *HERE, "-o", "out"]
    for _ in range(2):
        assert run_process(command) == (0, b"", b"")
        assert (work / "out").read_text() == "one\n"
    os.remove("out")
    os.symlink("s.stp", "out")
    check_refused(work, command, b"s.stp, an input of this command")


def test_a_file_that_a_wildcard_passes_over_is_no_input(work):
    (work / "shown").write_text("an earlier product")
    script = 'probe process("./sho*").function("main") { println(1) }'
    result = run_process([STAPY, "--target", AMD64, "--bpf", "-p4", "-m", "shown", "-e", script])
    assert result.status == 0, result
    assert (work / "shown").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(
    "arguments",
    [("--record", "runner"), ("-c", "./shop 1", "-o", "shop"), ("-c", "shop", "--record", "shop")],
    ids=" ".join,
)
def test_the_runner_refuses(work, runner, arguments):
    shutil.copy(runner, "runner")
    environment = os.environ | {"PATH": f"/nowhere:{work}"}
    check_refused(work, ["./runner", *arguments], b"would replace an input", env=environment)


def test_the_runner_passes_over_the_number_of_an_input(work, runner):
    shutil.copy(runner, "out.1")
    before = (work / "out.1").read_bytes()
    assert run_process(["./out.1", "-o", "out", "-S1,1"]) == (0, b"", b"")
    assert {path.name: path.read_bytes() for path in work.glob("out*")} == {
        "out.1": before,
        "out.2": b"two\n",
    }


@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_the_runner_keeps_its_module_and_the_probed_program(work, guests, runtime):
    built = build(f"--runtime={runtime}", "--vm", *PROBING)
    for file in (work / "shop", built.command[-1]):
        script = f'sum=$(md5sum {file}); "$@" --record {file}; echo "$sum" | md5sum -cs'
        result = guests.shell(AMD64, script, built)
        assert result.status == 0 and b"would replace an input" in result.stderr, result


@pytest.mark.full
def test_a_pack_is_not_written_over_a_probed_program(work):
    (work / "main.stp").write_text(PROBING[-1])
    (work / "pack.toml").write_text(
        f'[pack]\nname = "p"\nversion = "1"\ntargets = ["{AMD64}"]\nruntimes = ["bpf"]\n'
        '[[script]]\nname = "main"\nfile = "main.stp"\n'
    )
    check_refused(work, [STAPY, "pack", "build", "pack.toml", "-o", "shop"], b"[output-is-input]")
