"""Runs the scripts of `stapy calls` and `stapy profile` in the guests that tests share."""

import io
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from harness.running import STAPY, build, run_process
from stapy.report.formats import write_report

SOURCES = Path(__file__).parent.parent / "programs" / "calls"
NESTED = ["main() {", "  foo() {", "    bar();", "  } /* foo */", "  bar();", "} /* main */"]


def report(lines, format=None):
    output = io.BytesIO()
    write_report(lines.splitlines(keepends=True), format, output)
    return output.getvalue().decode()


def trees(text):
    """The lines of each thread of a tree, without their times, in order of appearance."""
    threads = {}
    for thread, line in re.findall(r"(?m)^[^#\n]{11} \[ *(\d+)\] \| (.*)$", text):
        threads.setdefault(thread, []).append(re.sub(r"forked from \d+", "forked", line))
    return list(threads.values())


class Trace(NamedTuple):
    lines: bytes
    output: str
    """That of the program, and the runner's warnings."""
    warnings: str
    """Those about the script."""

    @property
    def trees(self):
        return trees(report(self.lines))


def _built(tool, target, runtime, options, passed_on):
    """The script that the command writes, built as it would be; and the warnings about it."""
    place = ["--target", target, f"--runtime={runtime}", "--vm"]
    made = run_process([STAPY, tool, *place, *map(str, options), "--print-script"])
    assert made.status == 0, made.stderr
    script = made.stdout.decode()
    needed = shlex.split(script.partition("\n")[0].removeprefix("// Options:"))
    return build(*place, *needed, *passed_on, "-e", script), made.stderr.decode()


def profile_for(target, runtime, own_option, *options):
    return _built("profile", target, runtime, [own_option, *options], options)[0]


def traced(guests, target, runtime, command, *options, tool="calls", run='"$@" -o /tmp/trace'):
    passed_on = [each for each in options if str(each).startswith(("--prototypes=", "-s"))]
    words = ["-c", command]
    built, warnings = _built(tool, target, runtime, [*words, *options], [*words, *passed_on])
    result = guests.shell(target, f"{{ {run}; }} >&2 && cat /tmp/trace", built)
    assert result.status == 0, result.stderr
    return Trace(result.stdout, result.stderr.decode(), warnings)
