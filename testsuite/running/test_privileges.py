"""What other users of a machine can do to a run, or through it: nothing."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from harness.events import built_for
from harness.running import AMD64
from stapy.cli.files import leave_copy
from stapy.support.atomic_write import replace_file

ROOT = Path(__file__).parents[2]
SETTING = """
global level = 3
probe begin { println("ready") }
probe procfs("shown").read { $value = sprintln(level) }
probe procfs("set").write { level = strtol($value, 10); if (!level) exit() }
probe procfs("public").umask(0).read { $value = sprintln(level) }
"""
DIRECTORIES = {"kernel": "/proc/systemtap/own", "bpf": "/var/tmp/systemtap-root/own"}


@pytest.mark.parametrize("runtime", DIRECTORIES)
def test_files_are_for_root_alone_unless_the_script_says_otherwise(runtime, guests):
    steps = f"""
    umask 0
    "$@" | {{
        read ready; cd {DIRECTORIES[runtime]}
        for try in 'cat shown' 'echo 7 > set' ': > new' 'cat public'; do
            su nobody -c "cd $PWD && $try" 2> /dev/null || echo refused
        done
        echo 0 > set
    }}
    """
    result = guests.shell(AMD64, steps, built_for(AMD64, runtime, "-m", "own", "-e", SETTING))
    assert result.stdout.split() == [b"refused", b"refused", b"refused", b"3"], result.stderr


@pytest.mark.parametrize("planting", ["mkdir $top; chown nobody $top", "ln -s /etc $top"])
def test_bpf_makes_no_files_where_another_user_has_been_first(planting, guests):
    steps = f'top=/var/tmp/systemtap-root; rm -rf $top; {planting}; "$@"; echo $?; rm -r $top'
    result = guests.shell(AMD64, steps, built_for(AMD64, "bpf", "-m", "own", "-e", SETTING))
    assert result.stdout == b"1\n"
    assert b"/var/tmp/systemtap-root" in result.stderr and b"procfs probes" in result.stderr


def test_the_control_file_is_for_root_alone_whatever_its_mode(guests):
    steps = """
    insmod "$2"; stat -c '%a %u' /proc/stapy_own
    su nobody -c ': < /proc/stapy_own' 2>&1
    chmod 666 /proc/stapy_own; su nobody -c ': < /proc/stapy_own' 2>&1
    rmmod own
    """
    result = guests.shell(AMD64, steps, built_for(AMD64, "kernel", "-m", "own", "-e", SETTING))
    mode, by_mode, by_module = result.stdout.decode().splitlines()
    assert mode == "600 0"
    assert "Permission denied" in by_mode and "not permitted" in by_module


@pytest.mark.parametrize("runtime", DIRECTORIES)
def test_a_runner_that_was_made_setuid_or_setgid_refuses_to_run(runtime, guests):
    steps = """
    cp "$1" /dev/shm/lent; shift
    for mode in 4755 2755; do chmod $mode /dev/shm/lent; su nobody -c "/dev/shm/lent $*"; done
    rm /dev/shm/lent
    """
    result = guests.shell(AMD64, steps, built_for(AMD64, runtime, "-m", "own", "-e", SETTING))
    assert not result.stdout and result.stderr.count(b"does not run setuid or setgid") == 2


def test_no_file_of_the_product_is_setuid_or_is_left_so(tmp_path):
    lending = stat.S_ISUID | stat.S_ISGID
    folders = ("translator", "runtime", "tapsets", "tools", "examples")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    assert files and not [path for path in files if path.stat().st_mode & lending]

    program = Path(shutil.copy("/bin/true", tmp_path / "built"))
    program.chmod(0o755 | lending)
    copy = leave_copy(program, tmp_path / "copy")
    assert not copy.stat().st_mode & lending and subprocess.call([copy]) == 0


def test_a_link_that_lies_in_wait_is_not_written_through(tmp_path, monkeypatch):
    precious, built = tmp_path / "precious", tmp_path / "built"
    precious.write_text("kept")
    built.write_text("module")
    for name in ("out.ko", f".out.ko.{os.getpid()}"):
        (tmp_path / name).symlink_to(precious)
    assert leave_copy(built, tmp_path / "out.ko").read_text() == "module"

    monkeypatch.setattr(os, "urandom", bytes)
    (tmp_path / f".out.ko.{bytes(8).hex()}").symlink_to(precious)
    with pytest.raises(FileExistsError):
        replace_file(tmp_path / "out.ko", b"other")
    assert precious.read_text() == "kept"
