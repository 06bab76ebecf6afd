"""stapy as users install it: from a wheel or a git URL, away from the checkout."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from harness.cases import CASES, cases_in
from harness.running import AMD64, ARM64_16K, MAIN_TARGETS, Recorder, in_full_run, run_process
from stapy.run.qemu import Guest, GuestOptions, Share
from stapy.targets.select import select_target

CHECKOUT = Path(__file__).parents[2]
HELLO = 'probe begin { println("hello") exit() }'
# The one that every user can read, which the one that runs the tests may not be.
SYSTEM_PYTHON = "/usr/bin/python3"
BOTH_WAYS = ["wheel", in_full_run("git")]


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def place():
    with tempfile.TemporaryDirectory(prefix="stapy-installed") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def clone(place):
    """A repository with the files as they are now, committed or not."""
    listed = call(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    )
    for name in filter(None, os.fsdecode(listed).split("\0")):
        if (CHECKOUT / name).is_file():
            (place / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, place / "clone" / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for step in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "All")):
        call("git", *step, cwd=place / "clone")
    return place / "clone"


@pytest.fixture(scope="module")
def wheel(clone, place):
    call(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", place, clone)
    return next(place.glob("*.whl"))


@pytest.fixture(scope="module")
def install(place, clone, wheel):
    @functools.cache
    def installed(way):
        call(SYSTEM_PYTHON, "-m", "venv", "--without-pip", place / way)
        pip = (sys.executable, "-m", "pip", "--python", place / way / "bin/python")
        call(*pip, "install", "-q", wheel if way == "wheel" else f"git+file://{clone}")
        return place / way / "bin/stapy"

    return installed


def test_the_wheel_has_all_the_data_and_only_one_top_level_name(wheel, clone):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if not name.startswith("stapy_")} == {"stapy"}
    for directory, prefix in (
        ("translator", ""),
        *((d, d + "/") for d in ("runtime", "tapsets", "templates")),
    ):
        files = (path for path in (clone / directory).rglob("*") if path.is_file())
        assert {f"stapy/{prefix}{path.relative_to(clone / directory)}" for path in files} <= names


def test_the_manual_pages_and_completion_are_installed(install):
    stapy = install("wheel")
    share = stapy.parent.parent / "share"
    pages = call("man", "-w", "stapy", "stapyrun", env={"PATH": f"{stapy.parent}:/usr/bin"})
    assert pages.decode().split() == [f"{share}/man/man1/stapy.1", f"{share}/man/man8/stapyrun.8"]
    script = share / "bash-completion/completions/stapy.bash"
    assert call(stapy, "completion", "bash") == script.read_bytes()


@pytest.mark.parametrize("way", BOTH_WAYS)
def test_hello_as_an_ordinary_user(way, install, place):
    home = Path(tempfile.mkdtemp(dir=place))
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    if nobody:
        os.chown(home, 65534, 65534)
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    result = run_process([install(way), "-e", HELLO], cwd=home, env=environment, **nobody)
    assert result == (0, b"hello\n", b"")


@pytest.mark.parametrize("way", BOTH_WAYS)
@pytest.mark.parametrize(
    ("name", "target", "flags"),
    [
        ("user-function", ARM64_16K, ()),
        *(
            in_full_run(name, target, flags)
            for name in ("user-function", "kernel-function")
            for target in MAIN_TARGETS
            for flags in ((), ("-no-pie", "-fno-pie"))
        ),
    ],
)
def test_the_probe_cases(way, name, target, flags, install, programs, place):
    (case,) = (case for case in cases_in("probes") if case.name == name)
    arguments = programs.arguments_for(case, target, *flags)
    command = [install(way), "--target", target, "--runtime=kernel", "--vm", *arguments]
    case.check(run_process(command, cwd=place, timeout=300))


@pytest.mark.full
def test_with_no_target_it_builds_for_the_running_kernel(install):
    """The guest becomes a machine with this one's toolchain, and its own kernel's packages."""
    target = select_target(Recorder(), name=AMD64)
    kernel = target.kernel
    steps = f"""
        set -e
        mkdir /changes /scratch /new
        mount -t overlay none -o lowerdir=/host,upperdir=/changes,workdir=/scratch /new
        for each in proc sys dev; do mount -o bind /$each /new/$each; done
        chroot /new /bin/sh -ec '
            mkdir -p /lib/modules/$(uname -r) /usr/lib/debug/boot
            ln -sfn {kernel.tree} /lib/modules/$(uname -r)/build
            ln -sfn {kernel.vmlinux} /usr/lib/debug/boot/vmlinux-$(uname -r)
            export HOME=$(mktemp -d) PATH=/usr/bin:/bin
            cd {CASES.parent}/benchmarks
            for stapy in {install("wheel")} {install("git")}; do
                $stapy count.stp -c "dd if=/dev/zero of=/dev/null count=500 status=none"
            done
        '
    """
    options = GuestOptions(
        memory_megabytes=2048, shares=(Share(Path("/"), Path("/host")),), modules=("overlay",)
    )
    with Guest(target, [], options, Recorder()) as guest:
        result = guest.run(["sh", "-c", steps], timeout=1200)
    assert (result.status, result.stderr) == (0, b"")
    assert result.stdout.splitlines().count(b"dd 500") == 2
