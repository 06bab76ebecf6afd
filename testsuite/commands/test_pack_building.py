"""Building packs: failing cells, the lock, interruptions, shards, and the same bytes anywhere."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.packs import FIRST_PACK, describe, make_keys, members_of, pack, succeeds
from harness.running import AMD64, ARM64, ARMV7, STAPY, in_full_run, run_process
from stapy.pack.workers import Crash, in_processes
from stapy.pack.writing import replacing
from stapy.support.paths import RUNTIME, targets_directory

HELLO = 'probe oneshot { println("hello") }'
BAD = 'probe oneshot { prinln("<&\\">") } // \x01'
BUILD = ("build", "pack.toml", "-o", "out.pack")


def names_in(directory):
    return sorted(path.name for path in directory.iterdir())


def test_a_failing_cell_hides_no_other(tmp_path):
    describe(tmp_path, [ARMV7, "no-such-board"], {"bad": BAD, "good": HELLO})
    shutil.copy(FIRST_PACK, tmp_path / "out.pack")
    result = pack(*BUILD, "--junit", "cells.xml", cwd=tmp_path)
    assert result.status == 1
    assert result.stdout.decode().splitlines() == [
        "script   debian11-armhf   no-such-board",
        "         kernel           kernel",
        "bad      FAILED           FAILED",
        "good     ok               FAILED",
        "1 ok, 3 failed",
    ]
    assert b"bad.stp:1:17: error: there is no function prinln()" in result.stderr
    assert (tmp_path / "out.pack").read_bytes() == FIRST_PACK.read_bytes()

    suite = ElementTree.parse(tmp_path / "cells.xml").find(f"testsuite[@name='{ARMV7}']")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    failure = suite.find("testcase[@name='bad (kernel)']/failure")
    assert failure.get("type") == "unknown-function" and 'prinln("<&\\">")' in failure.text

    cells = json.loads(pack(*BUILD, "--json", "--partial", cwd=tmp_path).stdout)["cells"]
    codes = ["unknown-function", "unknown-target", None, "unknown-target"]
    assert [cell["code"] for cell in cells] == codes
    assert [name for name in members_of(tmp_path / "out.pack") if name.startswith("artifacts")] == [
        f"artifacts/{ARMV7}/kernel/good.ko"
    ]


def test_an_empty_pack_replaces_no_other(tmp_path):
    describe(tmp_path, ["no-such-board"], {"hello": HELLO})
    shutil.copy(FIRST_PACK, tmp_path / "out.pack")
    assert b"[pack-incomplete]" in pack(*BUILD, "--partial", cwd=tmp_path).stderr
    assert (tmp_path / "out.pack").read_bytes() == FIRST_PACK.read_bytes()


def test_a_worker_that_dies_hides_no_other():
    def work(number):
        if number == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return 6 // (number - 2)

    assert dict(in_processes(work, range(4), 2)) == {
        0: -3,
        1: Crash("Killed"),
        2: Crash("ZeroDivisionError: integer division or modulo by zero"),
        3: 6,
    }


def test_workers_end_with_a_parent_that_is_killed():
    program = """import os, time, stapy.pack.workers as workers
def work(_):
    os.kill(os.getppid(), 9)
    time.sleep(3600)
list(workers.in_processes(work, [0], 1))"""
    # The output ends once every process that holds it has.
    assert run_process([sys.executable, "-c", program]).status in (-9, 128 + 9)


def test_the_lock_holds_a_debian_target_to_its_version(tmp_path):
    describe(tmp_path, [ARMV7], {"hello": HELLO})
    assert b"[lock-mismatch]" in pack(*BUILD, "--locked", cwd=tmp_path).stderr
    assert names_in(tmp_path) == ["hello.stp", "pack.toml"]
    succeeds(pack(*BUILD, cwd=tmp_path))
    (target,) = json.loads(members_of(tmp_path / "out.pack")["manifest.json"])["targets"]
    lock = tmp_path / "pack.lock"
    locked = lock.read_text()
    assert f'version = "{target["package_version"]}"\nbuild_id = "{target["build_id"]}"' in locked

    lock.write_text(locked.replace(target["build_id"], "ab" * 20))
    assert f"but pack.lock says {'ab' * 20}".encode() in pack(*BUILD, cwd=tmp_path).stderr
    succeeds(pack(*BUILD, "--update", cwd=tmp_path))
    assert lock.read_text() == locked


@pytest.mark.full
def test_a_locked_version_is_never_replaced_by_another(tmp_path):
    describe(tmp_path, [ARMV7], {"hello": HELLO})
    locked = f'format = 1\n[[target]]\nname = "{ARMV7}"\nversion = "5.10.1-1"\nbuild_id = "ab"'
    (tmp_path / "pack.lock").write_text(locked)
    result = pack(*BUILD, cwd=tmp_path)
    assert (result.status, b"[version-gone]" in result.stderr) == (1, True), result.stderr
    assert (tmp_path / "pack.lock").read_text() == locked


@pytest.mark.parametrize("output", ["pack.toml", "hello.stp", "pack.lock"])
def test_no_input_is_overwritten(tmp_path, output):
    describe(tmp_path, [ARMV7], {"hello": HELLO})
    result = pack("build", "pack.toml", "-o", output, cwd=tmp_path)
    assert f"writing {output} would lose what is there".encode() in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, in_full_run(signal.SIGKILL)])
def test_an_interrupted_build_leaves_the_previous_pack(tmp_path, number):
    describe(tmp_path, [ARMV7], {f"hello{each}": HELLO for each in range(200)})
    shutil.copy(FIRST_PACK, tmp_path / "out.pack")
    before, command = names_in(tmp_path), [STAPY, "pack", *BUILD, "-v"]
    # Its report does not fit into the pipe, so even a cached build waits for the signal.
    piping = {"stderr": subprocess.PIPE, "pipesize": 4096, "bufsize": 0}
    with subprocess.Popen(command, cwd=tmp_path, **piping) as build:
        assert any(b": ok in " in line for line in build.stderr)
        build.send_signal(number)
        said = build.stderr.read()  # It ends once every worker has.
    assert build.returncode in (128 + number, -number) and b"Traceback" not in said
    assert (tmp_path / "out.pack").read_bytes() == FIRST_PACK.read_bytes()
    assert names_in(tmp_path) == before


def test_a_kill_while_writing_leaves_the_previous_file(tmp_path):
    def write_and_die(path):
        with replacing(path) as file:
            file.write(b"half")
            file.flush()
            os.kill(os.getpid(), signal.SIGKILL)

    (path := tmp_path / "out.pack").write_bytes(b"whole")
    assert dict(in_processes(write_and_die, [path], 1)) == {path: Crash("Killed")}
    assert (names_in(tmp_path), path.read_bytes()) == (["out.pack"], b"whole")


def test_the_jobs_of_a_matrix_give_the_bytes_of_one_build(tmp_path):
    describe(tmp_path, [ARMV7, ARM64], {"hello": HELLO})
    succeeds(pack(*BUILD, cwd=tmp_path))

    pipeline = json.loads(succeeds(pack("matrix", "pack.toml", "--format=gitlab", cwd=tmp_path)))
    building, merging = pipeline["build-shard"], pipeline["merge-shards"]
    jobs = [(building, variables) for variables in building["parallel"]["matrix"]]
    for job, variables in [*jobs, (merging, {})]:
        environment = os.environ | variables | {"PATH": f"{STAPY.parent}:{os.environ['PATH']}"}
        succeeds(run_process(["sh", "-c", *job["script"]], cwd=tmp_path, env=environment))
    assert (tmp_path / "test.pack").read_bytes() == (tmp_path / "out.pack").read_bytes()

    first, second = "test-1-of-2.pack", "test-2-of-2.pack"
    for shards, complaint in [
        ([second], "shard 1 of 2 is missing"),
        ([first, first], "are both shard 1"),
        ([first, "out.pack"], "out.pack is a whole pack"),
    ]:
        assert complaint in pack("merge", *shards, "-o", "x.pack", cwd=tmp_path).stderr.decode()
    (tmp_path / "hello.stp").write_text(HELLO + "\n")
    succeeds(pack("build", "pack.toml", "--shard", "1/2", "-o", first, cwd=tmp_path))
    result = pack("merge", first, second, "-o", "x.pack", cwd=tmp_path)
    assert b"differ in their scripts [unmergeable-shards]" in result.stderr


@pytest.mark.full
def test_the_same_inputs_give_the_same_bytes_anywhere(tmp_path):
    """The second build has its own stapy, cache and targets, in other directories."""
    scripts = {
        "opens": "probe syscall.openat { println(execname(), filename) }",
        "reads": 'global n probe kernel.function("vfs_read").return { n[pp()] <<< $return }',
        "embedded": (
            "function f() %{ WARN_ON(STAP_RETVALUE); %} probe oneshot { f() }",
            {"options": ["-g"], "runtimes": ["kernel"]},
        ),
    }
    targets, (key, _) = [AMD64, ARMV7], make_keys(tmp_path)
    for name in ("first", "second place"):
        describe(tmp_path / name, targets, scripts, runtimes=["kernel", "bpf"], portable=[AMD64])
    succeeds(pack(*BUILD, "--key", key, cwd=tmp_path / "first"))

    elsewhere = tmp_path / "elsewhere"
    shutil.copytree(RUNTIME.parent / "translator", elsewhere / "stapy")
    for name in ("runtime", "tapsets", "templates"):
        shutil.copytree(RUNTIME.parent / name, elsewhere / "stapy" / name)
    for name in (*targets, "libbpf-amd64", "libbpf-armhf", "libsodium-amd64", "libsodium-armhf"):
        shutil.copytree(targets_directory() / name, elsewhere / "targets" / name, symlinks=True)
    environment = {
        "PATH": os.environ["PATH"],
        "STAPY_CACHE": str(elsewhere / "cache"),
        "STAPY_TARGETS": str(elsewhere / "targets"),
        "TZ": "Asia/Tokyo",
    }
    program = (
        "import sys, stapy.cli.main as m; assert 'elsewhere' in m.__file__; sys.exit(m.main())"
    )
    command = [sys.executable, "-c", program, "pack", "build", "../second place/pack.toml", "-j3"]
    command += ["-o", "out.pack", "--key", key]
    succeeds(run_process(command, cwd=elsewhere, env=environment, umask=0o077, timeout=1800))
    shutil.rmtree(elsewhere / "targets")

    first, second = (members_of(Path(each, "out.pack")) for each in (tmp_path / "first", elsewhere))
    assert [name for name in first if first[name] != second[name]] == []
    assert (tmp_path / "first/out.pack").read_bytes() == (elsewhere / "out.pack").read_bytes()
