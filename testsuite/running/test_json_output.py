"""--output-format=json, and the origins and marks of loss that recordings share with it."""

import json
import re
import time

import pytest

from harness.running import AMD64, ARM64, ARMV7, build, in_full_run, run_here

LOWEST, HIGHEST = -(1 << 63), (1 << 63) - 1
EVERYWHERE = [
    (ARMV7, "kernel"),
    (AMD64, "bpf"),
    in_full_run(AMD64, "kernel"),
    in_full_run(ARM64, "kernel"),
    in_full_run(ARM64, "bpf"),
    in_full_run(ARMV7, "bpf"),
    in_full_run(AMD64, "bpf --bpf-level=4.19"),
]


def objects_of(output):
    return [json.loads(line) for line in output.decode().split("\n")[:-1]]


def run_json(script, *arguments):
    result = run_here("--output-format=json", "-e", script, *arguments)
    return objects_of(result.stdout)


def test_values_keep_their_types_and_text_is_what_a_text_run_prints():
    script = r"""probe oneshot {
      printf("%d %d %u %#x %c|%*.*s|\n",
             -9223372036854775807 - 1, 9223372036854775807, -1, 255, 65, 4, 1, "ab")
      name = "<a href=\"x\">&'\\\t\001 é € 😀"
      println(name, 7)
    }"""
    before = time.time()
    first, second = run_json(script)
    assert first["values"] == [LOWEST, HIGHEST, (1 << 64) - 1, 255, 65, "ab"]
    assert second["values"] == ['<a href="x">&\'\\\t\x01 é € 😀', 7]
    assert (first["text"] + second["text"]).encode() == run_here("-e", script).stdout
    assert (first["type"], first["probe"], second["format"]) == ("print", "oneshot", "%s%d\n")
    assert before <= first["time"] <= time.time()
    assert first["cpu"] >= 0


def test_bytes_that_are_not_utf8_are_kept_in_hexadecimal():
    strings = [b"a\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82", b"\x80"]
    literals = ("".join(f"\\{byte:03o}" for byte in each) for each in strings)
    found = run_json("probe oneshot {" + "".join(f'printf("%s", "{x}")' for x in literals) + "}")
    assert [each["values"] for each in found] == [[{"hex": x.hex()}] for x in strings]
    assert [bytes.fromhex(each["text_hex"]) for each in found] == strings
    assert found[0]["text"] == "a\ufffd"


def test_histograms_are_buckets():
    script = """global log, linear
    function add(x) { log <<< x; linear <<< x }
    probe oneshot {
      add(-9223372036854775807 - 1) add(-5) add(0) add(12) add(15) add(29) add(9223372036854775807)
      print(@hist_log(log)) print(@hist_linear(linear, 0, 25, 10))
    }"""
    log, linear = (each["values"][0] for each in run_json(script))
    assert (log["histogram"], linear["histogram"]) == ("log", "linear")
    assert [(x["min"], x["max"], x["count"]) for x in log["buckets"]] == [
        *((LOWEST, LOWEST, 1), (-7, -4, 1), (0, 0, 1)),
        *((8, 15, 2), (16, 31, 1), (1 << 62, HIGHEST, 1)),
    ]
    assert [(x["min"], x["max"], x["count"]) for x in linear["buckets"]] == [
        *((LOWEST, -1, 2), (0, 9, 1), (10, 19, 2), (20, 29, 1), (30, HIGHEST, 1))
    ]


def test_messages_and_timings_are_objects_too():
    found = run_json('probe begin { warn("w\\"") } probe timer.ms(1) { error("e") }', "-t")
    assert [(each["type"], each["probe"]) for each in found] == [
        *(("warning", "begin"), ("error", "timer.ms(1)"), ("timing", None), ("timing", None))
    ]
    assert (found[0]["message"], found[1]["message"][:7]) == ('w"', "e\n  at ")
    assert (found[2]["point"], found[2]["hits"]) == ("begin", 1)


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_an_event_has_its_time_cpu_and_probe(target, runtime, guests):
    script = """
    probe syscall.um*, syscall.*chdir {
      if (pid() == target()) printf("%d %d\\n", cpu(), gettimeofday_ns())
    }
    probe syscall.sync { error("enough") }"""
    built = build("--target", target, *f"--runtime={runtime}".split(), "-e", script)
    command = "taskset -p 1 $$ > /dev/null; umask 7; taskset -p 2 $$ > /dev/null; cd /; sync"
    result = guests.shell(target, f""""$@" --output-format=json -c '{command}'""", built)
    *prints, error = objects_of(result.stdout)
    assert {(x["probe"], x["cpu"]) for x in prints} == {("syscall.umask", 0), ("syscall.chdir", 1)}
    assert all(x["cpu"] == x["values"][0] for x in prints)
    assert all(abs(x["time"] - x["values"][1] / 1e9) < 1 for x in prints)
    assert (error["type"], error["probe"], error["cpu"]) == ("error", "syscall.sync", 1)


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_dropped_records_are_marked_where_they_were(target, runtime, guests):
    script = """global n
    probe syscall.read { if (execname() == "dd" && count == 3) printf("%d %.0s\\n", n++, filler) }
    probe end { println(n) }
    global filler probe begin { filler = sprintf("%250s", "") }"""
    options = ["-DSTP_OVERLOAD_THRESHOLD=0", "-s", "1", "--output-format=json"]
    built = build("--target", target, *f"--runtime={runtime}".split(), "-e", script, *options)
    burst = "kill -STOP $PPID; taskset 1 dd if=/dev/zero of=/dev/null bs=3 count=8000 2> /dev/null"
    command = (
        f"{burst}; kill -CONT $PPID; sleep 1; taskset 1 dd if=/dev/zero of=/dev/null bs=3 count=2"
    )
    steps = f""""$@" -o /tmp/json -c '{command}'; cat /tmp/json"""
    *events, end, warning = objects_of(guests.shell(target, steps, built).stdout)
    due = 0
    for each in events:
        assert each["type"] == "dropped" or each["values"][0] == due
        due += each.get("count", 1)
    assert due == end["values"][0] == 8002
    dropped = sum(each.get("count", 0) for each in events)
    assert warning["message"].startswith(f"{dropped} records were dropped")


@pytest.mark.full
@pytest.mark.parametrize(
    ("level", "point", "names"),
    [
        ("6.1", 'kernel.function("ksys_[rw][er][ai][dt]*")', {"ksys_read", "ksys_write"}),
        ("5.10", 'kernel.function("ksys_[rw][er][ai][dt]*")', {"ksys_*"}),
        ("6.1", 'kernel.trace("raw_syscalls:*")', {"raw_syscalls:sys_e*"}),
    ],
)
def test_bpf_names_the_site_of_a_wildcard_where_it_is_told_which(level, point, names, guests):
    script = f"probe {point} {{ if (pid() == target()) println(1) }}"
    options = [f"--bpf-level={level}", "--output-format=json", "-e", script]
    result = guests.run(
        AMD64, *options, "-c", "dd if=/dev/zero of=/dev/null count=1", runtime="bpf"
    )
    probes = (each["probe"] for each in objects_of(result.stdout))
    assert {re.search(r'"([\w:]+\*?)', each)[1] for each in probes} == names
