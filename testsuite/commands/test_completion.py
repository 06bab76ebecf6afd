"""Completion and the manual pages, both of which come from the table of commands."""

import os
import pty
import re
import runpy
import select
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from harness.running import ARMV7, STAPY, TIME_LIMIT, in_full_run, run_process
from stapy.cli import commands, main
from stapy.cli.completion_command import candidates
from stapy.options.records import (
    CompileOptions,
    Invocation,
    OutputOptions,
    RunOptions,
    TargetOptions,
)
from stapy.options.table import OPTIONS
from stapy.report.formats import CALL_FORMATS, PROFILE_FORMATS

ROOT = Path(__file__).parents[2]
GENERATOR = runpy.run_path(ROOT / "tools/manual_pages.py")
SHELLS = {
    "bash": ("bash --norc -i", "source <(stapy completion bash)"),
    "zsh": (
        "zsh -f -i",
        "bindkey -e; autoload compinit; compinit -uD; source <(stapy completion zsh)",
    ),
    "fish": ("fish -N -i", "set fish_autosuggestion_enabled 0; stapy completion fish | source"),
}
AFTER_A_TAB = {
    "stapy prof": "stapy profile",
    "stapy --target debian11-armh": "stapy --target debian11-armhf",
    "stapy --runtime=b": "stapy --runtime=bpf",
    "stapy -c 'ls -l' --vm my": "stapy -c ls -l --vm my script.stp",
    "stapy --vm-file=my": "stapy --vm-file=my script.stp",
    "stapy my": "stapy my script.stp",
    "stapyrun --che": "stapyrun --check",
}


def completed(line):
    return candidates(*shlex.split(line), *[""] * line.endswith(" "))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("stapy p", "pack profile :files"),
        ("stapy target re", "remove"),
        ("stapy pack m", "matrix merge"),
        ("stapy completion ", "bash zsh fish"),
        ("stapy --vm-k", "--vm-kernel-arg"),
        ("stapy --runtime ", "kernel bpf user auto"),
        ("stapy --runtime = ", "kernel bpf user auto"),
        ("stapy --output-format=j", "--output-format=json"),
        ("stapy -a arm", "arm64 arm"),
        ("stapy --without ", "dwarf btf uprobe-counter"),
        ("stapy -T ", ""),
        ("stapy --remote ", ""),
        ("stapy -o ", ":files"),
        ("stapy -c pack ", ":files"),
        ("stapy target show debian13-arm", "debian13-arm64-16k debian13-armhf"),
        ("stapy target fetch --de", "--debuginfo"),
        ("stapy target check --js", "--json"),
        ("stapy target check --runtime b", "bpf"),
        ("stapy calls --format ", "tree summary folded svg chrome"),
        ("stapy calls --vm-c", "--vm-cpus"),
        ("stapy profile --format ", "summary folded svg"),
        ("stapy replay --format c", "chrome"),
        ("stapy pack matrix --format gith", "github"),
        ("stapy pack run --vm-c", "--vm-cpus"),
        ("stapy pack run --runtime p", "portable"),
        ("stapy pack run /dev/null ", ""),
        ("stapyrun ", ":files"),
        ("stapyrun --runtime ", "kernel bpf"),
    ],
)
def test_candidates(line, expected):
    assert [each for each in completed(line) if "@" not in each] == expected.split()


def test_every_option_that_stapy_takes_is_offered_and_described():
    names = {name for option in OPTIONS for name in option.names}
    assert set(completed("stapy -")) == names
    assert names <= set(re.findall(r"[\w-]+", run_process([STAPY, "--help"]).stdout.decode()))


def test_every_option_sets_a_field_of_a_record():
    records = (TargetOptions, CompileOptions, RunOptions, OutputOptions, Invocation)
    fields = [field for record in records for field in record._fields]
    assert len(set(fields)) == len(fields)
    assert {option.field for option in OPTIONS} - {""} <= set(fields)


def test_the_table_has_every_command_and_format():
    assert tuple(each.word for each in commands.SUBCOMMANDS) == main.COMMANDS
    assert tuple(completed("stapy calls --format ")) == CALL_FORMATS
    assert tuple(completed("stapy profile --format ")) == PROFILE_FORMATS


@pytest.mark.parametrize(
    "command",
    [*commands.SUBCOMMANDS, *commands.PACK.actions, *commands.TARGET.actions],
    ids=lambda command: command.name,
)
def test_each_command_has_its_own_help(command, capsys):
    assert main.run_stapy([*command.name.split()[1:], "--help"], None) == 0
    text = capsys.readouterr().out
    assert text.startswith(f"Usage: {command.name}")
    assert max(map(len, text.splitlines())) <= 100


def test_every_option_of_stapyrun_is_offered():
    text = run_process([STAPY.with_name("stapyrun"), "--help"]).stdout.decode()
    described = set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", text))
    assert set(completed("stapyrun -")) == {*described, "-h", "--help"}
    with_values = {
        name for each in commands.STAPYRUN.all_options if each.value for name in each.names
    }
    assert set(re.findall(r"(?m)^  (-\S+) \S", text)) == with_values - {
        "-G",
        "-D",
        "--key",
        "--runtime",
    }


def test_the_scripts_of_a_pack(tmp_path):
    (tmp_path / "one.stp").write_text("probe oneshot { print(1) }")
    scripts = (f'[[script]]\nname = "{name}"\nfile = "one.stp"\n' for name in ("first", "second"))
    heading = f'[pack]\nname = "two"\nversion = "1"\ntargets = ["{ARMV7}"]\n'
    (tmp_path / "pack.toml").write_text(heading + "".join(scripts))
    build = [STAPY, "pack", "build", "pack.toml", "-o", "two.pack"]
    assert run_process(build, cwd=tmp_path, timeout=900).status == 0
    assert completed(f"stapyrun --key k {tmp_path}/two.pack ") == ["first", "second"]
    assert completed(f"stapy pack run --target {ARMV7} {tmp_path}/two.pack s") == ["second"]


def test_an_unknown_shell_is_refused():
    result = run_process([STAPY, "completion", "csh"])
    assert (result.status, result.stdout) == (1, b"")
    assert b"[usage]" in result.stderr


@pytest.mark.parametrize("shell", ["bash", in_full_run("zsh"), in_full_run("fish")])
def test_a_tab_in_a_real_shell(shell, tmp_path):
    """Each line is completed, and then written to a file by putting echo before it."""
    command, setup = SHELLS[shell]
    (tmp_path / "my script.stp").touch()
    result = tmp_path / "result"
    keys = [setup, *(f"{line}\t\x01echo >>result " for line in AFTER_A_TAB), "exit"]
    environment = {"PATH": f"{STAPY.parent}:/usr/bin:/bin", "HOME": tmp_path, "TERM": "vt100"}
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = ["setsid", "--ctty", *command.split()]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **streams) as process:
        try:
            os.write(keyboard, "".join(f"{line}\n" for line in keys).encode())
            deadline = time.monotonic() + TIME_LIMIT
            while process.poll() is None and time.monotonic() < deadline:
                if select.select([keyboard], [], [], 0.1)[0]:
                    os.read(keyboard, 65536)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert result.read_text().splitlines() == list(AFTER_A_TAB.values())


def test_the_manual_pages_are_fresh_and_sound():
    for path, page in GENERATOR["fresh_pages"]().items():
        is_fresh = path.read_text() == page
        assert is_fresh, "run `make reference`"
        assert run_process(["groff", "-man", "-ww", "-z", path]) == (0, b"", b"")


def test_the_manual_has_every_option_and_command():
    shown = run_process(["groff", "-man", "-Tascii", "-P-cbou", ROOT / "man/stapy.1"])
    words = set(re.findall(r"[\w-]+", shown.stdout.decode()))
    for command in ("", "calls", "profile", "replay", "pack build", "pack run", "target add"):
        assert set(completed(f"stapy {command} -")) - {"--help"} <= words
