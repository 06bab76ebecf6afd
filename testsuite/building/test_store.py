"""The store of values and files in the cache."""

import os

import pytest

from stapy.support.store import Folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STAPY_CACHE", str(tmp_path))


@pytest.mark.parametrize("value", [None, {"a\udcff": (1 << 64, b"\0")}])
def test_a_value_is_made_once_for_each_key(value):
    folder = Folder("values")
    assert folder.value(("key", "\udcff"), lambda: value) == value
    assert folder.value(("key", "\udcff"), lambda: "again") == value
    assert folder.value(("key", "other"), lambda: "other") == "other"


def test_a_damaged_value_is_made_again(tmp_path):
    (folder := Folder("values")).keep("key", "first")
    (path,) = (tmp_path / "values").iterdir()
    path.write_bytes(path.read_bytes().replace(b"first", b"fixst"))
    assert folder.value("key", lambda: "second") == "second"


def test_a_write_that_fails_leaves_the_old_file_and_no_other(tmp_path):
    path = (folder := Folder("files")).put("name", b"whole")
    with pytest.raises(TimeoutError), folder.writing("name") as draft:
        draft.write_bytes(b"ha")
        raise TimeoutError
    assert list((tmp_path / "files").iterdir()) == [path]
    assert folder.file("name", lambda: b"again").read_bytes() == b"whole"


def test_the_file_that_was_used_longest_ago_makes_room(tmp_path):
    folder = Folder("files", most_files=2)
    for age, name in enumerate(["used", "unused"]):
        os.utime(folder.put(name, b""), (age, age))
    assert folder.find("used")
    folder.put("new", b"")
    assert sorted(os.listdir(tmp_path / "files")) == ["new", "used"]
