"""Times pass 2 on two large C++ programs, beside SystemTap. Prints a Markdown table.

Usage: large_programs.py [WORD]..., to run only the rows that have all of those words.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bed.roots import debian_root
from benchmarks.peers import Stap
from harness.running import AMD64, Recorder
from stapy.targets.select import select_target

STAPY = Path(sys.executable).with_name("stapy")


class Program(NamedTuple):
    packages: tuple[str, str]
    path: str
    probes: dict[str, str]
    """What follows `process("PATH").`, for each kind of question."""


PROGRAMS = {
    "libjvm": Program(
        ("openjdk-17-jre-headless", "openjdk-17-dbg"),
        "/usr/lib/jvm/java-17-openjdk-amd64/lib/server/libjvm.so",
        {
            "function": 'function("JVM_Sleep") { println($millis) }',
            "method": 'function("JavaThread::run") { println($this->_thread_state) }',
            "@cast": 'function("JVM_Sleep") { println(@cast($env, "G1Policy")->_ihop_control) }',
            "@var": 'function("JVM_Sleep") { println(@var("MaxHeapSize")) }',
            "source file": 'function("*@*/safepoint.cpp") { println(ppfunc()) }',
        },
    ),
    "ceph-osd": Program(
        ("ceph-osd", "ceph-osd-dbg"),
        "/usr/bin/ceph-osd",
        {
            "function": 'function("handle_osd_signal") { println($signum) }',
            "method": 'function("OSD::tick") { println($this->whoami) }',
            "@cast": 'function("handle_osd_signal") { println(@cast(0, "BlueStore")->mounted) }',
            "@var": 'function("handle_osd_signal") { println(@var("osdptr@*/ceph_osd.cc")) }',
            "source file": 'function("*@*/osd/PGLog.cc") { println(ppfunc()) }',
        },
    ),
}


def measure(command, environment):
    """Wall and CPU seconds, and the peak memory of one process."""
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    return "fails" if status else f"{wall:.2f} s ({cpu:.2f} s), {usage.ru_maxrss // 1024} MB"


def compare(root, script, stap, cache):
    """Our first run, our run of an edited script, and SystemTap's run."""
    environment = os.environ | {"STAPY_CACHE": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    for folder in ("debuginfo", "sections"):
        shutil.rmtree(cache / folder, ignore_errors=True)
    options = ["-p2", "-w", f"--sysroot={root}", "-e"]
    ours = [STAPY, "--target", AMD64, *options]
    return (
        measure([*ours, script], environment),
        measure([*ours, script + " probe end { log(execname()) }"], environment),
        measure([*stap.command, *options, script], stap.environment),
    )


def main(words):
    stap = Stap(select_target(Recorder(), name=AMD64))
    print(
        "| Program | Question | Nothing cached | Edited script | SystemTap |\n" + "|---" * 5 + "|"
    )
    with tempfile.TemporaryDirectory() as directory:
        # This fills the caches that do not depend on the program, such as the parser's.
        warm_up = [STAPY, "--target", AMD64, "-p2", "-w", "-e", 'probe kernel.function("vfs_*") {}']
        measure(warm_up, os.environ | {"STAPY_CACHE": directory})
        for name, program in PROGRAMS.items():
            for question, probe in program.probes.items():
                if all(word in f"{name} {question}" for word in words):
                    root = debian_root("amd64", program.packages[:1], program.packages[1:])
                    script = f'probe process("{program.path}").{probe}'
                    figures = " | ".join(compare(root, script, stap, Path(directory)))
                    print(f"| {name} | {question} | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
