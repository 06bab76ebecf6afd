"""A module that the first release built runs under today's stapyrun."""

import json

from harness.cases import CASES
from harness.running import ARMV7, STAPY, Built, Recorder, run_process
from stapy.build.programs import build_runner
from stapy.targets.select import select_target

# Built at commit 0a66cbf for Debian 11's last kernel, from this script:
#     global greeting = "hello"
#     probe syscall.umask { printf("%s %o\n", greeting, mask) }
#     probe end { warn("done") }
MODULE = CASES / "released/umask.module"


def test_its_module_prints_text_and_json_and_is_recorded(guests):
    files = [build_runner(select_target(Recorder(), name=ARMV7), Recorder()), MODULE]
    built = Built([*map(str, files), "greeting=mask", "-c", "umask 7; umask 7"], files)
    text = guests.execute(ARMV7, *built)
    assert (text.status, text.stderr) == (0, b"WARNING: done\n")
    assert b"mask 7\n" in text.stdout

    result = guests.shell(ARMV7, '"$@" --output-format json', built)
    assert (result.status, result.stderr) == (0, text.stderr)
    prints = [each for each in map(json.loads, result.stdout.splitlines()) if "values" in each]
    assert "".join(each["text"] for each in prints).encode() == text.stdout
    assert {each["probe"] for each in prints} == {"syscall.umask"}
    assert all(each["time"] > 0 and each["cpu"] >= 0 for each in prints)

    recording = guests.shell(ARMV7, '"$@" --record /tmp/old.rec; cat /tmp/old.rec', built).stdout
    assert run_process([STAPY, "replay", "-"], input=recording) == text
