"""Runs the commands that the README and docs/ show, page by page, as they are written.

An ARMv7 guest stands in for the board, and an x86_64 guest for this machine's kernel. The goals of
the project's own Makefile are left out, and test_tutorial.py has the tutorial.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import layouts
from harness.boards import booted_board
from harness.running import AMD64, ARM64, ARMV7, STAPY, Recorder, run_process
from stapy.run.filesystem import Entry, cpio_archive
from stapy.support.paths import targets_directory
from stapy.targets.select import select_target

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
PROMPT = r"(?:\$ |# |board# |host\$ +)?"
START = r"(?:sudo |stapy |stapyrun |\./|minisign |unzip |pid=|make(?! [a-z]))"
COMMAND = rf"(?m)^    {PROMPT}({START}(?:\\(?s:.)|[^'\n\\]|'[^']*')*?)(?:  +#.*)?$"
IS_SYNOPSIS, IS_FOR_THE_BOARD = r" \[[-A-Z]| \| --", r"stapyrun |\./|unzip |pid="
HERE = f"--target {AMD64} --vm"
PACK = f"""
[pack]
name = "few"
version = "1"
targets = ["{ARMV7}"]
options = ["--without=dwarf"]
[[script]]
name = "opens"
file = "opens.stp"
test = {{ command = "cat /proc/version", expect = "/proc/version" }}
[[script]]
name = "syscall-counts"
file = "syscall-counts.stp"
test = {{ command = "cat /proc/version", expect = "read" }}
"""
STAND_INS = {
    r"^sudo \S*stapy (\S+\.stp)$": r"sudo stapy \1 -T 1",
    r"^sudo \S*stapy|^stapy(?= --ldd)": f"stapy {HERE}",
    r"^stapy profile(?! --target)": f"stapy profile {HERE}",
    r"(--remote \S+( --remote-prefix)? opens.stp)$": r"\1 -T 1",
    r"^(stapyrun opens.ko .*)": r"\1 -c 'cat /proc/version'",
    r"^(pid=.*)": r"\1 && kill $pid",
    r"^(stapyrun .*)-x 1234": r"timeout 20 \1-x 1",
    r"stapy_812": "$(stapyrun --recorders | cut -d ' ' -f 1)",
    r"KERNEL-TREE|~/linux/build|/path/to/tree": "$TREE",
    r"M=\$PWD": "M=$PWD ARCH=arm CROSS_COMPILE=arm-linux-gnueabihf-",
    r"root@board|root@10.0.0.7:2222|pi@shelf": "$BOARD",
    r"--target NAME": f"--target {ARMV7}",
    r"^(stapy target add myboard .*)": r"\1 --force",
    r"^stapy target remove NAME": "stapy target add NAME $TREE && stapy target remove NAME",
    r"^minisign -G": "minisign -G -W",
}


def commands_of(page):
    found = re.findall(COMMAND, page.read_text())
    return [each for each in found if not re.search(IS_SYNOPSIS, each)]


PAGES = {
    str(page.relative_to(ROOT)): commands_of(page)
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if page.name != "tutorial.md" and commands_of(page)
}
MODULE = f"stapy --target {ARMV7} --runtime=kernel -p4 -m"
# What a page takes its reader to have already.
BEFORE = {
    "boards.md": "mkdir keys; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test "
    "-keyout keys/modules.pem -outform DER -out keys/modules.x509",
    "building.md": f"{MODULE} kept -k examples/writes.stp; cp -r $TMPDIR/stapy*/* .",
    "calls.md": f"stapy runner --target {ARMV7}",
    "checking.md": f"stapy runner --target {ARMV7}",
    "output.md": f"stapy runner --target {ARMV7}; {MODULE} opens opens.stp; "
    "cp opens.ko faults.ko; cp opens.ko slow-writes.ko",
    "tools.md": "stapy pack build pack.toml -o it; stapy pack runner it -a arm; rm it",
}
FAILS = {"""stapy -e 'probe begin { prinln(1) }'""": b"[unknown-function]"}


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with booted_board(ARMV7, tmp_path_factory.mktemp("keys")) as board:
        yield board


class Desk:
    """A reader's directory, whose files go to the board for a command that runs there."""

    def __init__(self, top, board):
        self.directory, self.board = top / "desk", board
        shutil.copytree(ROOT / "examples", self.directory / "examples")
        for name in ("targets", "tmp"):
            (top / name).mkdir()
        for each in targets_directory().iterdir():
            if each.name != "added":
                (top / "targets" / each.name).symlink_to(each)
        self.environment = os.environ | board.environment
        self.environment |= {
            "PATH": f"{STAPY.parent}:{os.environ['PATH']}",
            "STAPY_TARGETS": str(top / "targets"),
            "TMPDIR": str(top / "tmp"),
            "TREE": str(self.built_tree(top / "linux")),
            "BOARD": board.destination,
        }

    @staticmethod
    def built_tree(tree):
        kernel = select_target(Recorder(), name=ARMV7).kernel
        tree.mkdir()
        for each in kernel.tree.iterdir():
            (tree / each.name).symlink_to(each)
        (tree / "vmlinux").symlink_to(kernel.vmlinux)
        return tree

    def run(self, command):
        options = {"cwd": self.directory, "env": self.environment, "timeout": 900}
        return run_process(["sh", "-ec", command], stdin=subprocess.DEVNULL, **options)

    def run_on_board(self, command):
        files = [each for each in self.directory.iterdir() if each.is_file()]
        entries = [Entry(Path("/data", each.name), 0o100755, each.read_bytes()) for each in files]
        if (shop := self.directory / "ROOT/usr/bin/shop").exists():
            entries.append(Entry(Path("/usr/bin/shop"), 0o100755, shop.read_bytes()))
        steps = f"cd /; cpio -idu 2> /dev/null; mkdir -p var/log; cd data; PATH=$PATH:.; {command}"
        result = self.board.guest.run(["sh", "-c", steps], stdin=cpio_archive(entries))
        for name in re.findall(r"--record (\S+)", command):
            recording = self.board.shell(f"cd /data; cat {name}").stdout
            (self.directory / Path(name).name).write_bytes(recording)
        return result


@pytest.fixture
def desk(tmp_path, board, programs):
    desk, nested = Desk(tmp_path, board), Path(__file__).parents[1] / "programs" / "calls/nested.c"
    tools = desk.directory / "examples/tools"
    (tools / "pack.toml").write_text(PACK)
    for name in ("pack.toml", "opens.stp", "syscall-counts.stp"):
        shutil.copy(tools / name, desk.directory)
    (desk.directory / "ROOT/usr/bin").mkdir(parents=True)
    for name, target in (("nested", ARM64), ("server", AMD64), ("ROOT/usr/bin/shop", ARMV7)):
        shutil.copy(programs.build(target, nested), desk.directory / name)
    layouts.buildroot(desk.directory / "buildroot", desk.built_tree)
    yield desk
    board.shell("rm -rf /data")


@pytest.mark.parametrize("page", PAGES)
def test_every_command_of(page, desk):
    assert (result := desk.run(BEFORE.get(Path(page).name, ""))).status == 0, result.stderr
    for shown in PAGES[page]:
        command = shown
        for pattern, stand_in in STAND_INS.items():
            command = re.sub(pattern, stand_in, command)
        run = desk.run_on_board if re.match(IS_FOR_THE_BOARD, shown) else desk.run
        result = run(command)
        assert result.status == (shown in FAILS), (command, result)
        assert FAILS.get(shown, b"") in result.stderr
