"""SystemTap, bpftrace and ply from Debian's packages. They are unpacked, never installed."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from harness.running import Recorder
from stapy.support.paths import cache_directory, targets_directory
from stapy.targets.debian import apt
from stapy.targets.debian.fetch import exclusively
from stapy.targets.target import Target


class Peer(NamedTuple):
    suite: str
    packages: tuple[str, ...]

    def root(self, architecture: str) -> Path:
        """A directory with the packages and their libraries, all under usr/."""
        root = targets_directory() / f"{self.packages[0]}-{self.suite}-{architecture}"
        with exclusively(root, Recorder()) as scratch:
            if not root.exists():
                self._unpack(architecture, scratch).rename(root)
        return root

    def _unpack(self, architecture: str, scratch: Path) -> Path:
        index = apt.Index(self.suite, architecture, scratch, Recorder())
        root = scratch / "root"
        wanted = list(self.packages)
        for name in wanted:
            package = index[name]
            apt.unpack(apt.download(package, scratch, Recorder()), root)
            wanted += [each for each in package.depends if _is_library(each) and each not in wanted]
        if (root / "lib").is_dir():
            shutil.copytree(root / "lib", root / "usr/lib", symlinks=True, dirs_exist_ok=True)
        return root


def _is_library(package: str) -> bool:
    return bool(re.match("z?lib", package)) and not package.endswith("-dev")


SYSTEMTAP = Peer("bookworm", ("systemtap", "systemtap-common", "systemtap-runtime"))
STAPRUN = Peer("bookworm", ("systemtap-runtime",))
BPFTRACE_AND_PLY = Peer("trixie", ("bpftrace", "ply"))


class Stap:
    """SystemTap's translator, on this machine. It only ever builds."""

    def __init__(self, target: Target) -> None:
        kept = cache_directory() / "benchmarks" / f"{target.name}-{target.kernel.release}"
        host = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
        usr = SYSTEMTAP.root(host) / "usr"
        self.environment = {
            **os.environ,
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, usr.glob("lib/*-linux-*"))),
            "SYSTEMTAP_RUNTIME": str(usr / "share/systemtap/runtime"),
            "SYSTEMTAP_TAPSET": str(usr / "share/systemtap/tapset"),
            "SYSTEMTAP_DIR": str(kept / "cache"),
            "DEBUGINFOD_URLS": "",
        }
        self.command = [
            *(str(usr / "bin/stap"), "-p4", "-w", "-r", str(_tree_for_stap(target, kept / "tree"))),
            *("-a", target.architecture.name, "-B", f"CROSS_COMPILE={target.cross_compile}"),
        ]
        if target.architecture.name == "arm":
            # stap asks for unwind tables, whose support Debian's ARM kernel lacks.
            self.command += ["-B", "CFLAGS_MODULE=-fno-asynchronous-unwind-tables"]


def _tree_for_stap(target: Target, tree: Path) -> Path:
    """stap wants vmlinux, System.map and the tracepoints' headers in the tree itself."""
    if (tree / "System.map").exists():
        return tree
    shutil.rmtree(tree, ignore_errors=True)
    (tree / "include").mkdir(parents=True)
    original = target.kernel.tree
    for entry in (*original.iterdir(), *original.glob("include/*")):
        if entry.name not in ("include", "vmlinux", "System.map"):
            (tree / entry.relative_to(original)).symlink_to(entry)
    (tree / "include/trace").symlink_to(next(original.parent.glob("*-common")) / "include/trace")
    (tree / "vmlinux").symlink_to(target.kernel.vmlinux)
    symbols = subprocess.check_output([f"{target.cross_compile}nm", "-n", target.kernel.vmlinux])
    (tree / "System.map").write_bytes(symbols)
    return tree
