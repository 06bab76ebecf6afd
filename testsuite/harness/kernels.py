"""Kernels that no built-in target has: built from Debian's source or downloaded, and cached."""

import hashlib
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from harness.running import Recorder
from stapy.arch.architectures import host_architecture
from stapy.support.paths import cache_directory
from stapy.targets.debian import apt
from stapy.targets.debian.fetch import exclusively
from stapy.targets.debian.kernels import dependency

CONFIGS = Path(__file__).parent.parent / "kernels"
SOURCE = "linux-source-6.1"

# What debian/patches exports, outside the drivers that it adds.
DEBIAN_ONLY_EXPORTS = {
    "arch/arm/mm/flush.c": ["__sync_icache_dcache"],
    "fs/file.c": ["close_fd_get_file"],
    "kernel/sched/core.c": ["can_nice"],
    "kernel/sched/wait.c": ["__wake_up_pollfree"],
    "kernel/task_work.c": ["task_work_add"],
    "mm/memory.c": ["zap_page_range"],
    "mm/shmem.c": ["shmem_zero_setup"],
    "security/security.c": [
        f"security_binder_{name}"
        for name in ("set_context_mgr", "transaction", "transfer_binder", "transfer_file")
    ],
}


class SmallKernel(NamedTuple):
    name: str
    make_arguments: tuple[str, ...]
    image: str

    def tree(self):
        """Its O= directory. The first call takes minutes."""
        source = _source()
        wanted = b"".join(
            (CONFIGS / f"{name}.config").read_bytes() for name in ("common", self.name)
        )
        inputs = repr((self, (source / "version").read_text(), wanted))
        tree = source.with_name(f"{self.name}-{hashlib.sha256(inputs.encode()).hexdigest()[:12]}")
        with exclusively(tree, Recorder()):
            if not (tree / "built").exists():
                self._build(source / SOURCE, tree, wanted)
                (tree / "built").touch()
        return tree

    def _build(self, source, tree, wanted):
        tree.mkdir(exist_ok=True)
        (tree / "wanted.config").write_bytes(wanted)
        make = ["nice", "make", "-s", "-C", source, f"O={tree}", *self.make_arguments]
        environment = {"PATH": os.environ["PATH"], "KCONFIG_ALLCONFIG": tree / "wanted.config"}
        subprocess.run([*make, "allnoconfig"], env=environment, check=True)
        chosen = set((tree / ".config").read_bytes().splitlines())
        assert set(re.findall(rb"(?m)^CONFIG_.*", wanted)) - chosen == set()
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        subprocess.run([*make, jobs, self.image, "modules"], env=environment, check=True)


ARM_GCC = SmallKernel("arm-gcc", ("ARCH=arm", "CROSS_COMPILE=arm-linux-gnueabihf-"), "zImage")
ARM64_CLANG = SmallKernel("arm64-clang", ("ARCH=arm64", "LLVM=-19"), "Image")
ARM64_DEBUG = SmallKernel(
    "arm64-debug", ("ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"), "Image"
)


def realtime_packages():
    """The image, headers and debug information of Debian 12's PREEMPT_RT kernel for arm64."""
    root = cache_directory() / "test-kernels" / "realtime"
    with exclusively(root, Recorder()) as scratch:
        if not root.exists():
            index = apt.Index("bookworm", "arm64", scratch, Recorder())
            headers = index[dependency(index["linux-headers-rt-arm64"], r"linux-headers-\d.*")]
            common = dependency(headers, ".*-common-rt")
            image = headers.name.replace("headers", "image")
            for name in (headers.name, common, image, f"{image}-dbg"):
                apt.download(index.companion(name, headers), scratch / "root", Recorder())
            (scratch / "root").rename(root)
    return sorted(root.glob("*.deb"))


def _source():
    root = cache_directory() / "test-kernels" / "source"
    with exclusively(root, Recorder()) as scratch:
        if not root.exists():
            index = apt.Index("bookworm", host_architecture().debian_name, scratch, Recorder())
            package, staged = index[SOURCE], scratch / "root"
            apt.unpack(apt.download(package, scratch, Recorder()), scratch)
            staged.mkdir(exist_ok=True)
            archive = scratch / f"usr/src/{SOURCE}.tar.xz"
            subprocess.run(["tar", "-C", staged, "--no-same-owner", "-xf", archive], check=True)
            _remove_debians_exports(staged / SOURCE)
            (staged / "version").write_text(package.version)
            staged.rename(root)
    return root


def _remove_debians_exports(source):
    for name, symbols in DEBIAN_ONLY_EXPORTS.items():
        pattern = rf"(?m)^EXPORT_SYMBOL_GPL\(({'|'.join(symbols)})\);\n"
        text, count = re.subn(pattern, "", (source / name).read_text())
        assert count == len(symbols), name
        (source / name).write_text(text)
