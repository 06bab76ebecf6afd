"""The time and the memory that replaying one and ten million records takes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.running import Recorder
from stapy.report.recording import build_replayer

STAPY = Path(sys.executable).with_name("stapy")
SCRIPT = r"""global count = 1
probe oneshot { for (i = 0; i < count; i++) printf("%s %d %x\n", execname(), i, i * i) }"""
COUNTS = (1_000_000, 10_000_000)


def seconds_of(command: list[str | Path]) -> float:
    """Of the processor, so that the machine's load matters less."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime


def peak_kilobytes(command: list[str | Path]) -> int:
    """From /proc, since a child's rusage counts the Python that it was forked from."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.stdout.read(1 << 22):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *(int(x.split()[1]) for x in status.split("\n") if "VmHWM" in x)])
    return peak


def main() -> None:
    replayer = build_replayer(Recorder())
    print("| Records | File | Text | JSON | Peak memory |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        recording = Path(scratch, "recording")
        for count in COUNTS:
            options = ("--runtime=user", "-DMAXACTION=100000000", "-G", f"count={count}")
            subprocess.run([STAPY, *options, "--record", recording, "-e", SCRIPT], check=True)
            text, json = (
                min(seconds_of([replayer, recording, "--output-format", style]) for _ in range(3))
                for style in ("text", "json")
            )
            size, memory = recording.stat().st_size / 1e6, peak_kilobytes([replayer, recording])
            print(f"| {count:,} | {size:.0f} MB | {text:.2f} s | {json:.2f} s | {memory:,} KB |")


if __name__ == "__main__":
    main()
