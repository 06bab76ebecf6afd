"""-l, -L and the --dump options."""

from pathlib import Path

import pytest

from harness.debuginfo import build_text
from harness.running import ARMV7, STAPY, run_process

TAPSET = """
probe demo.one = process("{program}").function("f") {{ name = "x"; number = $a }}
probe demo.two = demo.one, begin {{ shared = strlen("ab") }}
probe demo.late += begin {{ last = 1 }}
probe _demo = begin {{ }}
function demo_sum:long(a:long, b) {{ return a + b }}
private function demo_hidden() {{ }}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    text = "int f(int a, const char *b) { return a; }\nint main(void) { return f(0, 0); }"
    built = build_text(tmp_path_factory.mktemp("listing") / "demo", text, "-g")
    built.with_suffix(".stp").write_text(TAPSET.format(program=built))
    return built


def listed(program: Path, *arguments):
    result = run_process([STAPY, "-I", program.parent, *arguments])
    assert (result.status, result.stderr) == (0, b"")
    return result.stdout.decode().splitlines()


def test_functions_and_their_variables(program):
    f, main = (
        f'process("{program}").function("{n}@{program}.c:{i}")' for i, n in ((1, "f"), (2, "main"))
    )
    assert listed(program, "-l", f'process("{program}").function("*@demo.c")') == [f, main]
    assert listed(program, "-L", 'process.function("f").{return,call}', "-c", program) == [
        f"{f}.call $a:int $b:char const*",
        f"{f}.return $return:int $a:int $b:char const*",
    ]


def test_aliases_list_what_all_their_sites_have(program):
    assert listed(program, "-L", "demo.*") == [
        "demo.late last:long",
        "demo.one name:string number:long $a:int $b:char const*",
        "demo.two shared:long",
    ]


@pytest.mark.parametrize(
    ("point", "phrase"),
    [("demo.none", b"[unknown-probe-point]"), ("begin {} probe end", b"[usage]"), ("no?", b"")],
)
def test_nothing_found_is_status_1(program, point, phrase):
    result = run_process([STAPY, "-I", program.parent, "-l", point])
    assert (result.status, result.stdout) == (1, b"")
    assert phrase in result.stderr


def test_a_kernel_listing_from_the_cache_has_the_same_lines_and_warnings(tmp_path, monkeypatch):
    monkeypatch.setenv("STAPY_CACHE", str(tmp_path))
    command = [STAPY, "--target", ARMV7, "-L", 'kernel.function("*@fs/filesystems.c")']
    first = run_process(command)
    assert b'") $fs:struct file_system_type*\n' in first.stdout
    assert b"[sites-left-out]" in first.stderr
    assert run_process(command) == first


def test_dumps(program):
    assert {"begin(number)", "timer.ms(number)"} <= set(listed(program, "--dump-probe-types"))
    assert [line for line in listed(program, "--dump-probe-aliases") if "demo" in line] == [
        "demo.late += begin",
        f'demo.one = process("{program}").function("f")',
        "demo.two = demo.one, begin",
    ]
    functions = listed(program, "--dump-functions")
    assert [line for line in functions if "demo" in line] == ["demo_sum:long (a:long, b:unknown)"]
    assert "int_arg:long (n:long)" in functions
