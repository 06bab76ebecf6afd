"""The build cache, when builds race, die, or meet damage and directories that others control."""

import os
import signal
import subprocess
import sys
import time

import pytest

from harness.layouts import refused
from harness.running import Recorder
from stapy.build import tools
from stapy.build.cache import Cache, explained_file_errors
from stapy.support.paths import cache_directory

SLOW_FILL = """
import os, sys, time
from stapy.build.cache import Cache

def fill(directory):
    (directory / "first").write_text("1")
    with open(sys.argv[1], "a") as fillers:
        print(os.getpid(), file=fillers)
    while not os.path.exists(sys.argv[2]):
        time.sleep(0.01)
    (directory / "second").write_text("2")

print(*sorted(each.name for each in Cache(None).entry("contested", fill).glob("[!.]*")))
"""


@pytest.fixture
def reports():
    return Recorder()


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("STAPY_CACHE", str(tmp_path / "cache"))


def test_twenty_builds_of_which_some_are_killed(tmp_path):
    fillers, go = tmp_path / "fillers", tmp_path / "go"
    fillers.touch()
    command = [sys.executable, "-c", SLOW_FILL, fillers, go]
    builds = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(20)]
    try:
        deadline = time.monotonic() + 60
        for killed in range(3):
            while len(fillers.read_text().split()) <= killed:
                assert time.monotonic() < deadline
                time.sleep(0.01)
            os.kill(int(fillers.read_text().split()[killed]), signal.SIGKILL)
    finally:
        go.touch()
    outputs = [build.communicate()[0] for build in builds]
    assert sorted(outputs) == [""] * 3 + ["first second\n"] * 17
    assert len(fillers.read_text().split()) == 4


@pytest.mark.parametrize("damage", [b"", b"wrong", None], ids=["emptied", "changed", "gone"])
@pytest.mark.parametrize("victim", ["data", ".checksums"])
def test_a_damaged_entry_is_filled_again(victim, damage, reports):
    def entry():
        return Cache(reports).entry("it", lambda path: (path / "data").write_bytes(b"right"))

    file = entry() / victim
    file.unlink() if damage is None else file.write_bytes(damage)
    assert Cache(reports).find("it") is None
    assert (entry() / "data").read_bytes() == b"right"
    assert Cache(reports).find("it") == entry()


def test_the_least_recently_used_entries_go(reports):
    cache = Cache(reports)
    for age, name in enumerate(["in-use", "newer", "older", "oldest"]):
        entry = cache.entry(name, lambda path: (path / "data").write_bytes(os.urandom(1 << 20)))
        os.utime(entry, (time.time() - 3600 * age,) * 2)
    (cache.root / "killed.partial").mkdir()
    os.utime(cache.root / "killed.partial", (time.time() - 900,) * 2)

    def entries():
        return {path.name for path in cache.root.iterdir() if path.is_dir()}

    cache.prune(limit=5 << 19)
    assert entries() == {"in-use", "newer"}
    cache.prune(limit=0)
    assert entries() == {"in-use"}


def test_it_is_private(reports):
    Cache(reports).root.chmod(0o755)
    assert Cache(reports).root.stat().st_mode & 0o777 == 0o700


def test_it_falls_back_to_a_temporary_directory(reports, monkeypatch, tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    root = Cache(reports).root
    assert root.parents[1] == tmp_path and root.stat().st_mode & 0o777 == 0o700
    assert [each.code for each in reports.warnings] == ["cache-unusable"]


@pytest.mark.parametrize("place", ["above", "above/cache", "above/cache/build", "above/cache/btf"])
@pytest.mark.parametrize("fault", ["world", "group", "owner"])
def test_it_is_not_trusted_if_others_can_write(place, fault, monkeypatch, tmp_path):
    if fault != "world" and os.geteuid():
        fault = "world"  # Only root can give a directory away.
    monkeypatch.setenv("STAPY_CACHE", str(tmp_path / "above/cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    reports = Recorder()
    Cache(reports).entry("entry", lambda path: (path / "data").write_text("planted"))
    cache_directory().chmod(0o755)
    (open_to_others := tmp_path / place).mkdir(exist_ok=True)
    assert Cache(reports).find("entry") and not reports.warnings

    open_to_others.chmod({"world": 0o757, "group": 0o770, "owner": 0o700}[fault])
    os.chown(open_to_others, *{"group": (-1, 12345), "owner": (12345, -1)}.get(fault, (-1, -1)))
    assert Cache(reports).find("entry") is None
    assert [each.code for each in reports.warnings] == ["cache-unusable"]
    assert cache_directory() == tmp_path / f"stapy-cache-{os.geteuid()}"


def test_a_temporary_directory_that_others_made_is_not_used(monkeypatch, tmp_path):
    (tmp_path / "cache").touch()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (usual := tmp_path / f"stapy-cache-{os.geteuid()}").mkdir()
    usual.chmod(0o777)
    assert cache_directory() == cache_directory() != usual
    assert cache_directory().stat().st_mode & 0o777 == 0o700


def test_a_full_disk(reports, tmp_path):
    cache = Cache(reports)
    full = tmp_path / "full"
    full.symlink_to("/dev/full")

    def fill_up():
        with explained_file_errors():
            cache.entry("big", lambda _: full.write_text("data"))

    with refused("disk-full"):
        fill_up()
    assert list(cache.root.iterdir()) == []
    (tmp_path / "a.c").write_text("int a;")
    with refused("disk-full"):
        tools.run(["gcc", "-S", "a.c", "-o", full], tmp_path)


def test_a_file_that_the_build_cannot_use(reports, tmp_path):
    with refused("build-file") as caught, explained_file_errors():
        Cache(reports).entry("odd", lambda _: (tmp_path / "no/such").write_text("data"))
    assert f"{tmp_path}/no/such: No such file" in str(caught.value)
