"""One signed pack, on machines that have nothing but BusyBox."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.boards import booted_board, run_stapy
from harness.layouts import kernel_image, tree_files, write_files
from harness.packs import (
    FIRST_KEY,
    FIRST_PACK,
    PACKS,
    SEVEN_WRITES,
    describe,
    make_keys,
    members_of,
    pack,
    repack,
    succeeds,
    with_manifest,
)
from harness.running import ARM64, ARM64_16K, ARMV7, STAPY, Recorder, run_process
from stapy.pack.description import Description
from stapy.pack.runner import build_pack_runner
from stapy.run.qemu import Guest, GuestOptions
from stapy.targets.select import select_target

PLAYBOOK = Path(__file__).parents[2] / "examples/fleet/run-pack.yml"
COUNT, OPENS = ((PACKS / f"fleet/{name}.stp").read_text() for name in ("count", "opens"))


def built(description, *arguments):
    succeeds(pack("build", description, "-o", description.with_suffix(".pack"), *arguments))
    return description.with_suffix(".pack")


@pytest.mark.full
def test_a_failing_test_hides_no_other(tmp_path):
    scripts = {
        # What the command prints is not the script's output.
        "silent": (COUNT, {"test": {"command": "echo seen", "expect": "seen"}}),
        "broken": ('probe oneshot { println("x") error("no") }', {"test": {"expect": "x"}}),
        "endless": (COUNT, {"test": {"timeout": 3}}),
        "untested": COUNT,
        "right": (COUNT, {"test": {"command": SEVEN_WRITES, "expect": ["writes", ": 7"]}}),
    }
    path = built(describe(tmp_path, [ARMV7], scripts))
    result = pack("test", path, "--json", "--junit", tmp_path / "tests.xml")
    cells = {each["script"]: each for each in json.loads(result.stdout)["cells"]}
    assert result.status == 1
    assert {name: (each["status"], each["code"]) for name, each in cells.items()} == {
        "silent": ("failed", "test-failed"),
        "broken": ("failed", "test-failed"),
        "endless": ("failed", "guest-timeout"),
        "untested": ("skipped", "no-test"),
        "right": ("ok", None),
    }
    assert "it did not print 'seen'; it printed:\n    writes: 1" in cells["silent"]["messages"]
    totals = ElementTree.parse(tmp_path / "tests.xml").getroot().attrib
    assert (totals["tests"], totals["failures"], totals["skipped"]) == ("5", "3", "1")


def test_what_no_guest_could_run_is_skipped(tmp_path):
    """QEMU cannot boot the kernel, and the pack has the script twice for it."""

    def change(manifest):
        (target,), (module, other) = manifest["targets"], manifest["artifacts"]
        target |= {"name": "board", "build_id": "62" * 20, "package_version": None}
        manifest["targets"].append(target | {"name": "twin"})
        module |= {"target": "board"}
        other |= {"target": "twin", "runtime": "kernel"}

    path = repack(tmp_path / "it.pack", with_manifest(members_of(FIRST_PACK), change))
    files = tree_files() | {".config": "CONFIG_ARM=y\n", "zImage": kernel_image(b"b" * 20)}
    write_files(tmp_path, files | {"board.toml": 'format = 1\ntree = "."\nboot_image = "zImage"'})
    result = pack("test", path, "--json", "--target=board.toml", "--target=twin", cwd=tmp_path)
    assert [(each["status"], each["code"]) for each in json.loads(result.stdout)["cells"]] == [
        ("skipped", "unbootable-kernel"),
        ("skipped", "hidden-artifact"),
    ]
    assert (result.status, b"[nothing-tested]" in result.stderr) == (1, True)


@pytest.mark.full
def test_five_scripts_on_five_targets_and_both_runtimes(tmp_path):
    description = shutil.copytree(PACKS / "fleet", tmp_path / "fleet") / "pack.toml"
    secret, public = make_keys(tmp_path)
    result = pack("test", built(description, "--key", secret), "--key", public, "--json")
    cells = json.loads(succeeds(result))["cells"]
    assert [each["status"] for each in cells] == ["ok"] * 50
    assert len(list(Description(description).cells())) == 50


@pytest.mark.full
def test_a_machine_gets_the_best_that_it_can_load(tmp_path):
    description = describe(
        tmp_path, [ARM64], {"opens": OPENS}, runtimes=["kernel", "bpf"], portable=[ARM64]
    )
    path = built(description)
    for machine, runtime in [
        (["--target", ARM64], "kernel"),
        (["--target", ARM64, "--vm-kernel-arg", "module.sig_enforce=1"], "bpf"),
        (["--target", ARM64, "--vm-kernel-arg", "lockdown=integrity"], "bpf"),
        (["--target", ARM64_16K], "portable"),
    ]:
        result = pack("run", path, "opens", *machine, "--vm", "-v", "-c", "cat /dev/null")
        assert 'cat opens "/dev/null"' in succeeds(result)
        assert f"Running artifacts/{ARM64}/{runtime}/opens".encode() in result.stderr


@pytest.mark.full
def test_a_count_in_64_megabytes(tmp_path):
    target = select_target(Recorder(), name=ARMV7)
    path = built(describe(tmp_path, [ARMV7], {"count": COUNT}, runtimes=["kernel", "bpf"]))
    runner = build_pack_runner(target, Recorder())
    # Debian's kernel would keep 16 MB for devices, and the guest's serial port takes another 8.
    options = GuestOptions(memory_megabytes=64, kernel_arguments=("cma=0",), use_snapshot=False)
    with Guest(target, [runner, path], options, Recorder()) as guest:
        assert int(guest.run(["grep", "MemTotal", "/proc/meminfo"]).stdout.split()[1]) < 64 << 10
        for runtime in ("kernel", "bpf"):
            result = guest.run([runner, path, "count", "--runtime", runtime, "-c", SEVEN_WRITES])
            assert succeeds(result) == "writes: 7\n"


def test_busybox_takes_the_runner_out(guests):
    script = """cd /tmp && unzip -p "$0" runners/arm/stapyrun > stapyrun && chmod +x stapyrun &&
        ./stapyrun --key "$1" "$0" count -c "$2"; rm stapyrun"""
    command = ["sh", "-c", script, FIRST_PACK, FIRST_KEY, SEVEN_WRITES]
    assert guests.execute(ARMV7, command, [FIRST_PACK, FIRST_KEY]).stdout == b"writes: 7\n"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    secret, public = make_keys(directory)
    path = built(describe(directory, [ARM64, ARMV7], {"count": COUNT}), "--key", secret)
    with booted_board(ARM64, directory) as first, booted_board(ARMV7, directory) as second:
        yield path, public, {"camera": first, "sensor": second}


@pytest.mark.full
def test_a_pack_runs_through_ssh(fleet):
    path, public, boards = fleet
    remotes = [f"--remote={board.destination}" for board in boards.values()]
    arguments = ["--key", public, *remotes, "--remote-prefix", "-c", SEVEN_WRITES]
    result = run_stapy(boards["camera"], "pack", "run", path, "count", *arguments)
    assert sorted(succeeds(result).splitlines()) == ["0: writes: 7", "1: writes: 7"]


@pytest.mark.full
def test_the_playbook_gathers_the_output_of_two_hosts(fleet, tmp_path):
    path, public, boards = fleet
    hosts = {
        name: {
            "ansible_host": board.host,
            "ansible_port": board.port,
            "ansible_user": "root",
            "ansible_ssh_args": " ".join(board.ssh_options),
        }
        for name, board in boards.items()
    }
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    variables = {"pack": str(path), "key": str(public), "script": "count", "stapy": str(STAPY)}
    variables |= {"command": SEVEN_WRITES, "settings": ["label=it's; <ok>"]}
    command = ["ansible-playbook", "-i", "hosts.json", PLAYBOOK, "-e", json.dumps(variables)]
    environment = {"PWD": str(tmp_path), "ANSIBLE_HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    result = run_process(
        command, cwd=tmp_path, env=os.environ | environment, stdin=subprocess.DEVNULL, timeout=900
    )
    assert result.status == 0, (result.stdout + result.stderr).decode()
    gathered = {each.name: each.read_text() for each in (tmp_path / "output").iterdir()}
    for name, board in boards.items():
        assert gathered.pop(f"{name}.txt") == "it's; <ok>: 7\n"
        assert "ERROR" not in gathered.pop(f"{name}.log")
        assert b"stapy" not in board.shell("ls /tmp; cat /proc/modules").stdout
    assert gathered == {}
