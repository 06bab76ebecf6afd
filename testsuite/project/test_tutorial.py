"""Each of the tutorial's stapy commands is run as the page has it."""

import re
import shlex
from pathlib import Path

import pytest

from harness.equipped import PATIENCE
from harness.events import RUNTIMES, output_of
from harness.running import AMD64, ARMV7, STAPY, in_full_run, run_process

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/getting-started/tutorial.md").read_text()
COMMANDS = dict(re.findall(r"(?ms)^## (.*?)$.*?^    stapy (.*?)$", PAGE))
LISTING = "What can be probed"
COPY = "dd if=/dev/zero of=/dev/null bs=100 count=50 status=none"
# What to run meanwhile, and what must then be printed.
SCENES = {
    "Hello": (None, r"\Ahello\n\Z"),
    "Files as they are opened": ("cat /proc/version", r'^cat "/proc/version"$'),
    "System calls by program": (COPY, r'^calls\["dd"\] ?= ?1[0-4]\d$'),
    "Bytes that one program writes": (COPY, r"^bytes ?= ?5000$"),
    "Read sizes as a histogram": (COPY, r"^ +64 \|@+ +50$"),
    "How long a function takes": (COPY, r'^ns\["dd"\] @count=50 @min=[1-9]'),
    "A rate, each second": ("sleep 2", r"\A[1-9]\d* switches$"),
    "Who is on the CPU": ("timeout 2 md5sum /dev/zero || true", r"^md5sum [1-9]\d*$"),
    "How the kernel got here": (COPY, r": vfs_write\+0x0/.*\n.*: ksys_write\+"),
    "A function of a program": (None, r"^steps @count=1000 @min=0 @max=178 @sum=59542 "),
}
SAMPLE = ("Bytes that one program writes", "Read sizes as a histogram")


def test_no_command_of_the_page_is_left_out():
    assert set(COMMANDS) == {LISTING, *SCENES}
    assert PAGE.count("\n    stapy ") == len(COMMANDS)


def test_listing():
    listed = output_of(run_process([STAPY, "--target", AMD64, *shlex.split(COMMANDS[LISTING])]))
    assert 'kernel.trace("sched:sched_wakeup") $p:struct task_struct*\n' in listed


@pytest.mark.parametrize(
    ("heading", "runtime", "target"),
    [
        *((heading, "kernel", ARMV7) for heading in SAMPLE),
        *(in_full_run(heading, runtime, AMD64) for heading in SCENES for runtime in RUNTIMES),
    ],
)
def test_one_liner(heading, runtime, target, guests, programs):
    command, expected = SCENES[heading]
    program = programs.build(target, ROOT / "examples/collatz.c")
    arguments = shlex.split(COMMANDS[heading].replace("./collatz", str(program)))
    arguments += ["-c", command] if command else []
    output = output_of(guests.run(target, *PATIENCE, *arguments, runtime=runtime))
    assert re.search(expected, output, re.MULTILINE), output
