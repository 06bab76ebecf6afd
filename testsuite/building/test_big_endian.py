"""Every way to name something big-endian is refused, in words that say so."""

import subprocess
from contextlib import contextmanager

import pytest

from harness.layouts import debian_package, refused, tree_files, write_files
from harness.running import ARM64, Recorder, elaborate
from stapy.cli import target_command
from stapy.targets.board.facts import identify
from stapy.targets.board.ssh import Answer, Destination
from stapy.targets.select import select_target
from stapy.targets.shared_libraries import LibraryFinder

CONFIG = "CONFIG_ARM64=y\nCONFIG_CPU_BIG_ENDIAN=y\n"
OBSERVED = 'architecture = "arm64"\nrelease = "6.1.0-board"\n'


@contextmanager
def refused_for_its_byte_order(code="unknown-architecture"):
    with refused(code) as caught:
        yield
    assert "big-endian" in caught.value.diagnostic.message


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("big") / "program"
    command = ["aarch64-linux-gnu-gcc", "-mbig-endian", "-g", "-static", "-nostdlib", "-o", path]
    subprocess.run([*command, "-xc", "-"], input=b"void _start(void) { }", check=True)
    return path


@pytest.fixture
def home(tmp_path, monkeypatch, program):
    monkeypatch.setenv("STAPY_TARGETS", str(tmp_path / "targets"))
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path / "little", tree_files())
    write_files(tmp_path / "big", tree_files() | {".config": CONFIG})
    files = {
        "vmlinux": program.read_bytes(),
        "btf": b"\xeb\x9f\1\0".ljust(24, b"\0"),
        "Image": (bytes(24) + b"\1").ljust(56, b"\0") + b"ARMd\0\0\0\0",
        "zImage": bytes(36) + b"\x18\x28\x6f\1" + bytes(8) + b"\4\3\2\1",
    }
    write_files(tmp_path, files)
    return tmp_path


@pytest.mark.parametrize(
    "options",
    [
        *({"architecture": name} for name in ("aarch64_be", "armeb", "armv7b", "ppc64", "s390x")),
        {"release": "./big"},
        {"release": "./little", "cross_compile": "/opt/bin/aarch64_be-linux-gnu-"},
    ],
    ids=str,
)
def test_options(home, options):
    with refused_for_its_byte_order():
        select_target(Recorder(), **options)


@pytest.mark.parametrize(
    "text",
    [
        'tree = "big"',
        'tree = "little"\nvmlinux = "vmlinux"',
        'tree = "little"\nboot_image = "Image"',
        'tree = "little"\nboot_image = "zImage"',
        'tree = "little"\nuser_cross_compile = "armeb-linux-gnueabi-"',
        OBSERVED + 'config = "big/.config"',
        OBSERVED + 'btf = "btf"',
        OBSERVED + 'tree = "big"',
    ],
)
def test_target_file(home, text):
    write_files(home, {"it.toml": f"format = 1\n{text}\n"})
    with refused_for_its_byte_order():
        select_target(Recorder(), name="it.toml")


@pytest.mark.parametrize("key", ["architecture", "user_architecture"])
def test_architecture_in_a_target_file(home, key):
    write_files(home, {"it.toml": f'format = 1\ntree = "little"\n{key} = "armeb"\n'})
    with refused_for_its_byte_order("bad-target-file"):
        select_target(Recorder(), name="it.toml")


def test_nothing_is_added_from_a_tree_or_packages(home):
    name = "linux-headers-6.1.0-board"
    files = tree_files() | {".config": CONFIG, "Makefile": "all:\n"}
    package, _ = debian_package(home, name, {f"usr/src/{name}/{x}": files[x] for x in files})
    for source in ("./big", str(package)):
        with refused_for_its_byte_order():
            target_command.run(["add", "it", source], Recorder())
    assert not (home / "targets/added").exists()


@pytest.mark.parametrize("machine", ["aarch64_be", "mips"])
def test_board(program, machine):
    class Board:
        destination = Destination("board")

        def run(self, script):
            names = f"Linux\n{machine}\n6.1.0\n#1\n".encode()
            return Answer(0, names if "uname" in script else program.read_bytes()[:20])

    with refused_for_its_byte_order():
        identify(Board())


def test_probed_program(program):
    with refused_for_its_byte_order("wrong-architecture"):
        elaborate("--target", ARM64, "-e", f'probe process("{program}").function("_start") {{ }}')


def test_program_for_a_guest(program):
    finder = LibraryFinder(select_target(Recorder(), name=ARM64))
    with refused_for_its_byte_order("wrong-architecture"):
        list(finder.needs(program, []))
