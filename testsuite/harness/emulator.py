"""A QEMU that seldom misses a change of code: docs/reference/targets.md has the race."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest

from harness.running import Recorder
from stapy.arch.architectures import host_architecture
from stapy.support.paths import cache_directory
from stapy.targets.debian import apt
from stapy.targets.debian.fetch import exclusively

PACKAGES = ("qemu-system-arm", "qemu-system-x86", "qemu-system-common", "qemu-system-data")


@contextmanager
def recent_qemu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", _path_with_a_recent_qemu())
        yield


def _path_with_a_recent_qemu():
    banner = subprocess.check_output(["qemu-system-aarch64", "--version"], text=True)
    version = tuple(map(int, re.search(r"version (\d+)\.(\d+)", banner).groups()))
    if version >= (8, 1) or "deb12" not in banner:
        return os.environ["PATH"]
    return f"{_backported() / 'usr/bin'}{os.pathsep}{os.environ['PATH']}"


def _backported():
    """It needs only libraries that Debian 12's own QEMU has brought."""
    root = cache_directory() / "test-kernels" / "backported-qemu"
    with exclusively(root, Recorder()) as scratch:
        if not root.exists():
            host = host_architecture().debian_name
            index = apt.Index("bookworm-backports", host, scratch, Recorder())
            for name in PACKAGES:
                apt.unpack(apt.download(index[name], scratch, Recorder()), scratch / "root")
            (scratch / "root").rename(root)
    return root
