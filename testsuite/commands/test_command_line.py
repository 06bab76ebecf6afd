"""The `stapy` command, as users type it."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.cases import CASES
from harness.running import ARM64, ARMV7, STAPY, Recorder, run_process, session_for
from stapy.diagnostics import StapyError
from stapy.session.artifact import Artifact
from stapy.support.paths import TAPSETS
from stapy.targets.select import select_target

HELLO = 'probe begin { println("hello") exit() }'
COUNT = CASES.parent / "benchmarks/count.stp"


def stapy(*arguments, **options):
    return run_process([STAPY, *arguments], **options)


def user(*arguments, **options):
    return stapy("--runtime=user", *arguments, **options)


def tree_of(target):
    kernel = select_target(Recorder(), name=target).kernel
    assert kernel.vmlinux
    return kernel.tree


def test_hello_needs_no_kernel():
    result = stapy("-v", "-e", HELLO)
    assert (result.status, result.stdout) == (0, b"hello\n")
    assert b"Using the user runtime" in result.stderr
    assert b"Pass 4: compiled" in result.stderr


def test_each_pass_shows_its_result():
    assert stapy("-p1", "-e", HELLO).stdout.startswith(b"probe begin")
    assert b'format "hello\\n"' in user("-p2", "-e", HELLO).stdout
    assert b"sp_record(" in user("-p3", "-e", HELLO).stdout
    program = user("-p4", "-e", HELLO).stdout.decode().strip()
    assert run_process([program]).stdout == b"hello\n"


@pytest.mark.parametrize(("flags", "kind"), [(("-no-pie",), b".absolute"), ((), b".dynamic")])
@pytest.mark.parametrize("last_pass", ["-p2", "-p3"])
def test_the_kind_of_a_site_is_shown(flags, kind, last_pass, programs):
    script = 'probe process(@1).function("work") { exit() }'
    program = programs.build(ARM64, "calls.c", *flags)
    assert kind in stapy("--target", ARM64, last_pass, "-e", script, program).stdout


def test_a_script_runs_in_a_guest(programs, tmp_path):
    program = programs.build(ARM64, "shop.c")
    plugin = programs.build(ARM64, "plugin.c", "-shared", "-fPIC")
    case = CASES / "probes/user-function.stp"
    options = ("--target", ARM64, "--runtime=kernel", "--vm", "--vm-file", plugin)
    result = stapy(*options, "-c", f"{program} {plugin}", "-o", tmp_path / "out", case, program)
    assert result == (0, b"", b"")
    assert (tmp_path / "out").read_bytes() == case.with_suffix(".out").read_bytes()


@pytest.mark.parametrize("where", [(), ("--target", ARMV7, "--runtime=kernel", "--vm")])
def test_ctrl_c_runs_the_end_probes(where):
    script = 'probe begin { println("ready") } probe end { println("end") }'
    command = [STAPY, *where, "-e", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"end\n", 0)


def test_a_module_built_from_a_tree_runs_on_a_bare_board(guests, tmp_path):
    toolchain = ("-a", "arm", "-B", "CROSS_COMPILE=arm-linux-gnueabihf-")
    built = stapy("-r", tree_of(ARMV7), *toolchain, "-p4", "-m", "counter", COUNT, cwd=tmp_path)
    assert built == (0, b"counter.ko\n", b"")
    assert stapy("runner", *toolchain, cwd=tmp_path).stdout == b"stapyrun\n"

    files = [tmp_path / "stapyrun", tmp_path / "counter.ko"]
    result = guests.execute(ARMV7, [*files, "-c", "dd if=/dev/zero of=/dev/null count=7"], files)
    assert result.status == 0
    assert any(line.startswith(b"dd ") and int(line[3:]) > 7 for line in result.stdout.splitlines())


@pytest.mark.full
def test_the_kept_directory_builds_with_plain_kbuild(guests, tmp_path):
    arguments = ("--target", ARM64, "-k", "-p4", "-m", "kept", "-e", HELLO)
    result = stapy(*arguments, cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)})
    kept = Path(result.stderr.decode().split('"')[1])
    subprocess.run(["make", "-s", "-j2"], cwd=kept, check=True)
    stapy("runner", "--target", ARM64, cwd=tmp_path)
    files = [tmp_path / "stapyrun", kept / "kept.ko"]
    assert guests.execute(ARM64, files, files).stdout == b"hello\n"


@pytest.mark.parametrize(
    ("arguments", "code", "phrases"),
    [
        (["-e", "probe begin { if }"], "syntax", ["<input>:1:18", "^"]),
        (["-e", "probe p.foo {}"], "unknown-probe-family", ["'p'"]),
        (["-e", "probe begin { exti() }"], "unknown-function", ["'exit'"]),
        (["-e", "probe begin { println(\u201chi\u201d) }"], "syntax", ["quot"]),
        (["-e", "probe\xa0begin { }"], "syntax", ["no-break space"]),
        (["-e", "probe begin { x = " + "(" * 10000], "too-deep", ["1,000"]),
        (["/no/such.stp"], "unreadable-script", ["/no/such.stp"]),
        ([], "usage", ["no script"]),
        (["--targte", "x"], "usage", ["'--target'"]),
        (["-p9", "-e", HELLO], "usage", ["1 to 5"]),
        (["pack", "biuld"], "usage", ["'build'"]),
        (["pack", "build", "pack.toml"], "usage", ["-o FILE"]),
        (["pack", "build", "pack.toml", "--locked", "--update"], "usage", ["exclude each other"]),
        (["pack", "show"], "usage", ["lacks an operand"]),
        (["pack", "matrix", "pack.toml", "--format=jenkins"], "usage", ["github, gitlab"]),
        (["target", "show", "one", "two"], "usage", ["does not take 'two'"]),
        (["--target", "debian12-arm", "-e", HELLO], "unknown-target", ["debian12-arm64"]),
        (["--target", ARM64, "-e", HELLO], "not-this-machine", ["--vm"]),
        (["--vm", "-e", HELLO], "no-guest-machine", ["--target"]),
        (["-W", "-e", "probe oneshot { x = 1 }"], "warnings", ["unused-variable"]),
        (
            ["--target", ARM64, "-B", "CROSS_COMPILE=riscv-none-", "-p4", "-e", HELLO],
            "missing-compiler",
            ["riscv-none-gcc", "CROSS_COMPILE"],
        ),
    ],
)
def test_bad_input_gets_its_cause_and_the_next_step(arguments, code, phrases):
    assert_refused(stapy(*arguments), code, *phrases)


def test_a_tree_that_was_never_built_is_refused(tmp_path):
    (tmp_path / "Makefile").write_text("VERSION = 6\n")
    shutil.copy(tree_of(ARMV7) / ".config", tmp_path)
    assert_refused(stapy("-r", tmp_path, "-p4", "-e", HELLO), "unbuilt-kernel-tree", "make")


def assert_refused(result, code, *phrases):
    errors = result.stderr.decode()
    assert (result.status, result.stdout) == (1, b"")
    for phrase in (f"[{code}]", "\nhint: ", *phrases):
        assert phrase in errors
    assert "Traceback" not in errors
    assert "Errno" not in errors


@pytest.mark.parametrize(
    "text",
    [
        b'\xef\xbb\xbfprobe oneshot { println("ok") }\n',
        b'#! /usr/bin/stap\r\nprobe oneshot {\r\n  println("ok") // why\r\n}\r\n',
        b'probe oneshot { } # an old Mac\rprobe end { println("ok") }\r',
        b'# caf\xe9\nprobe oneshot { println("ok") } /* \xff */',
        'probe oneshot { println("ok") }'.encode("utf-16"),
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "saved.stp").write_bytes(text)
    assert user(tmp_path / "saved.stp") == (0, b"ok\n", b"")
    assert user("-", input=text) == (0, b"ok\n", b"")


def test_any_bytes_in_names_and_arguments_stay_text(tmp_path):
    script = tmp_path / os.fsdecode(b'a"b\\ */ ??/ {{x}} $(touch pwned)\n%s\xff.stp')
    script.parent.mkdir(parents=True)
    script.write_text("probe oneshot { print(@1); print(%{ 1 %} / $2) }")
    argument = bytes(range(1, 256)).replace(b"\\", b"").replace(b'"', b"")
    result = user("-g", script, os.fsdecode(argument), "0", cwd=tmp_path)
    assert (result.status, result.stdout) == (1, argument)
    assert b"division by 0\n  at " + os.fsencode(script) + b":1:" in result.stderr
    assert not (tmp_path / "pwned").exists()


def test_the_locale_does_not_change_a_scripts_text(tmp_path):
    (script := tmp_path / "é.stp").write_text('probe oneshot { print("né ", @1) }')
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert user(script, "€", env=ascii_only) == (0, "né €".encode(), b"")
    assert '"né "'.encode() in stapy("-p1", script, "€", env=ascii_only).stdout


def test_tapsets_and_macros_come_from_a_directory(tmp_path):
    (tmp_path / "shop.stpm").write_text("@define price(n) %( (@n * 3) %)")
    (tmp_path / "shop.stp").write_text("""
        private global sold
        probe begin(-1) { sold = 4 }
        probe shop.open = begin { total = @price(sold) }
        function greeting() { return "tapset" }
    """)
    (tmp_path / "unused.stp").write_text('probe begin { println("never") } function idle() { }')
    script = """
        global sold = 1
        function greeting() { if (sold++ > 1) next; return "script" }
        probe shop.open { printdln(" ", total, @price(2), greeting(), greeting()); exit() }
    """
    assert user("-I", tmp_path, "-e", script) == (0, b"12 6 script tapset\n", b"")


def test_unused_code_stays_with_u():
    script = 'global zero = 0 probe oneshot { x = 1 / zero; println("done") }'
    assert user("-w", "-e", script) == (0, b"done\n", b"")
    assert b"division by 0" in user("-w", "-u", "-e", script).stderr


def test_the_command_is_the_target_and_ends_the_run():
    script = 'probe begin { println(target()) } probe end { println("end") }'
    result = user("-e", script, "-c", "sh -c 'echo $$'")
    target, shell, end = result.stdout.split()
    assert (result.status, target, end) == (0, shell, b"end")


def test_errors_can_be_suppressed_and_a_run_can_be_timed_out():
    script = 'probe begin { error("no") } probe end { warn("once"); warn("once"); println("end") }'
    result = user("--suppress-handler-errors", "-T", "1", "-e", script)
    assert (result.status, result.stdout) == (0, b"end\n")
    assert result.stderr == b"WARNING: once\nWARNING: 1 error was suppressed\n"


def test_a_run_on_this_kernel_can_be_ruled_out(monkeypatch):
    monkeypatch.setattr(Artifact, "programs", pytest.fail)
    session, options = session_for("--runtime=kernel", "--target", ARM64, "-e", HELLO)
    translation = session.check(HELLO, options.compile, last_pass=1).translation
    with pytest.raises(StapyError) as refusal:
        Artifact(Path("script.ko"), translation).launch(options.run, options.output)
    assert refusal.value.diagnostic.code == "guests-only"


def test_generated_c_names_only_the_directories_that_were_given(tmp_path):
    script = tmp_path / "anywhere.stp"
    script.write_text(
        "function one() %{ STAP_RETURN(1); %} probe oneshot { print(ctime(1 / one())) }"
    )
    result = run_process([STAPY, "-p3", "-g", "--runtime=user", script.name], cwd=tmp_path)
    assert (result.status, b"anywhere.stp:1:" in result.stdout) == (0, True)
    assert not any(bytes(each) in result.stdout for each in (tmp_path, TAPSETS))
