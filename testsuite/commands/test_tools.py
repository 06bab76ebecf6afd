"""The ready-made tools: each watches a scene of workload.c, and must report its exact values."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.cases import CASES
from harness.debuginfo import build, build_text, refused
from harness.equipped import PATIENCE, equipped_guests
from harness.events import RUNTIMES, built_for, output_of
from harness.running import (
    AMD64,
    ARM64,
    ARM64_16K,
    ARMV7,
    STAPY,
    elaborate,
    in_full_run,
    run_process,
)
from stapy.diagnostics import StapyError

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / "examples/tools"
WORKLOAD = CASES / "tools/workload.c"
# `make test` runs these, which need no disk.
SAMPLE = {"opens": "kernel", "runq-latency": "kernel", "tcp-connections": "bpf"}
WITH_A_BYSTANDER = """mkfifo /tmp/cue /tmp/played
(: < /tmp/cue; {scene} bystander; : > /tmp/played) &
"$@"; status=$?; rm /tmp/cue /tmp/played; exit $status"""
# Without -c, the first line of output is the sign that the scene may start.
SAY_ARMED = 'probe begin(-1) { println("armed") }'
WITHOUT_A_TARGET = """mkfifo /tmp/report; "$@" > /tmp/report &
{{ read -r armed; {scene}; kill $!; cat; }} < /tmp/report; rm /tmp/report; wait $!"""
ON_A_RUNNING_PROCESS = """mkfifo /tmp/report /tmp/go
(: < /tmp/go; {scene}; true) & target=$!
"$@" -x $target > /tmp/report &
{{ read -r armed; {scene} bystander; : > /tmp/go; wait $target; kill $!; cat; }} < /tmp/report
rm /tmp/report /tmp/go; wait $!"""
CHECKS = {}


class Stage:
    """Runs one tool on one target, in one runtime, without the kernel's DWARF."""

    def __init__(self, tool, target, runtime, guests, programs):
        self._tool, self._target, self._runtime, self._guests = tool, target, runtime, guests
        self.program = programs.build(target, WORKLOAD, "-pthread")
        self.lacks_thumb = (target, runtime) == (ARMV7, "bpf")

    def run(self, scene, *arguments, shell=WITH_A_BYSTANDER):
        command = shlex.join([str(self.program), scene])
        options = ["--without=dwarf", *PATIENCE, "--vm-file", self.program]
        options += ["-c", command] if "read -r armed" not in shell else ["-E", SAY_ARMED]
        script = TOOLS / f"{self._tool}.stp"
        built = built_for(self._target, self._runtime, *options, script, *arguments)
        return self._guests.shell(self._target, shell.format(scene=command), built)

    def report(self, scene, *arguments, shell=WITH_A_BYSTANDER):
        """With single spaces. By default another process plays too, which -c must hide."""
        result = self.run(scene, *arguments, shell=shell)
        text = re.sub(r"(?m)^ +", "", re.sub(" +", " ", output_of(result)))
        print(text, result.stderr.decode())
        assert "bystander" not in text
        assert b"no room" not in result.stderr
        return text

    def machine_report(self, scene):
        return self.report(scene, shell='"$@"')


def checks(tool):
    return lambda check: CHECKS.setdefault(tool, check)


def lines(pattern, text):
    return re.findall(f"(?m)^{pattern}$", text)


def numbers(pattern, text):
    """Of the one line that matches."""
    (found,) = re.finditer(f"(?m)^{pattern}$", text)
    return [int(number) for number in found.groups()]


def histogram_after(heading, text):
    table = text[text.index(heading) :].partition("\n\n")[0]
    return {int(low): int(count) for low, count in lines(r"(\d+) \|@* ?([1-9]\d*)", table)}


@checks("opens")
def _(stage):
    expected = ['3 "/proc/version"', r'ENOENT "/no\nsuch"', '4 "/tmp/created"']
    assert lines(r"\d+ actor (.*)", stage.report("opens")) == expected


@checks("execs")
def _(stage):
    first, failed, second, huge = lines(r"(\d+) (\d+) (.*)", stage.report("execs"))
    assert first[2] == f"ok {stage.program} execs"
    assert failed[1:] == (first[0], 'ENOENT "/none"')
    assert second == (failed[0], first[0], r"ok true actor a\tb")
    assert re.fullmatch(r"ok true x{200,}\W*", huge[2])


@checks("exits")
def _(stage):
    threaded, killed = lines(r"\d+ actor (\d+) (.*)", stage.report("exits"))
    assert (threaded[1], killed[1]) == ("exit 3", "SIGKILL")
    assert 50 <= int(threaded[0]) < 50_000


@checks("signals")
def _(stage):
    text = stage.report("signals")
    assert [line[1:] for line in lines(r"(\d+) actor (\w+) \1 actor (.*)", text)] == [
        ("SIGUSR1", "sent"),
        ("SIGUSR1", "already pending"),
        ("SIGWINCH", "ignored"),
    ]
    assert lines(r"- \[kernel\] (\w+) \d+ actor sent", text) == ["SIGALRM"]


@checks("syscall-counts")
def _(stage):
    expected = ["getppid 100", "chdir 7", "close 5", "prctl 1"]
    assert lines("actor (.*)", stage.report("calls", "-Gtop=100")) == expected


@checks("syscall-errors")
def _(stage):
    assert lines("actor (.*)", stage.report("calls")) == ["chdir 7 ENOENT", "close 5 EBADF"]


@checks("syscall-latency")
def _(stage):
    text = stage.report("naps")
    count, total, mean, longest = numbers(r"clock_nanosleep\w* (\d+) (\d+) (\d+) (\d+)", text)
    assert (count, mean) == (3, total // 3)
    assert 40_000 <= mean <= longest < 40_000_000


@checks("read-sizes")
def _(stage):
    text = stage.report("reads")
    assert histogram_after("actor: 8 reads, 8693 bytes", text) == {1: 1, 64: 5, 4096: 2}
    assert "actor: 1 failed\n" in text


@checks("block-latency")
def _(stage):
    text = stage.machine_report("disks")
    assert "sda write: 3 requests," in text and "failed" not in text
    (mean,) = numbers(r"vda read: 5 requests, mean (\d+) us", text)
    buckets = histogram_after("vda read", text)
    assert 20_000 <= mean < 20_000_000  # QEMU delays each of this disk's requests by 20 ms.
    assert sum(buckets.values()) == 5 and min(buckets) >= 16384


@checks("runq-latency")
def _(stage):
    text = stage.report("contention")
    count, total, longest = numbers(r"(\d+) waits, total (\d+) us, longest (\d+) us", text)
    assert 200_000 <= longest <= total < 200_000_000
    assert sum(histogram_after("waits", text).values()) == count


@checks("off-cpu")
def _(stage):
    ((total, stack),) = lines(r"actor: (\d+) us in 3 sleeps((?:\n0x.*)+)", stage.report("naps"))
    assert 110_000 <= int(total) < 120_000_000
    assert re.search(r"(?s): schedule\+.*: do_nanosleep\+.*: hrtimer_nanosleep\+", stack)


@checks("page-faults")
def _(stage):
    minor, major = numbers(r"actor (\d+) (\d+)", stage.report("faults"))
    assert 100 <= minor <= 105 and major == 3


@checks("interrupts")
def _(stage):
    rows = lines(r"(\w+) (\S+) (\d+) (\d+) (\d+)", stage.machine_report("disks"))
    assert all(int(total) >= int(longest) for *_, total, longest in rows)
    of_disks = [row for row in rows if row[1].startswith("virtio")]
    assert sum(int(row[2]) for row in of_disks) >= 8
    assert sum(int(row[3]) for row in of_disks) > 0
    assert numbers(r"soft NET_RX (\d+) \d+ \d+", stage.machine_report("datagrams"))[0] >= 6


@checks("tcp-connections")
def _(stage):
    six = "[" + "0000:" * 7 + "0001]"
    assert lines(r"\d+ actor (\w+) \d+ (\S+):[1-9]\d* (\S+)", stage.report("connections")) == [
        ("connected", "127.0.0.1", "127.0.0.1:7000"),
        ("connected", six, f"{six}:7000"),
        ("ECONNREFUSED", "127.0.0.1", "127.0.0.1:9"),
    ]
    text = stage.report("connections", shell=WITHOUT_A_TARGET)
    assert lines(r"- - incoming - (\S+):7000 \1:\d+", text) == ["127.0.0.1", six]


@checks("tcp-retransmits")
def _(stage):
    text = stage.machine_report("retransmission")
    assert lines(r"\d+ TCP_SYN_SENT 127.0.0.1:\d+ 127.0.0.1:7001", text)


@checks("packets")
def _(stage):
    datagram, error = 20 + 8 + 100, 20 + 8 + 20 + 8 + 100
    expected = [12, 6 * (datagram + error), error]
    assert numbers(r"lo IPv4 (\d+) (\d+) (\d+)", stage.machine_report("datagrams")) == expected


@checks("packet-drops")
def _(stage):
    assert numbers(r"(\d+) __udp4_lib_rcv\+.*", stage.machine_report("datagrams")) == [6]


@checks("malloc-callers")
def _(stage):
    assert stage.report("allocations", stage.program).splitlines()[1:] == [
        "10000 2 realloc make_table",
        "2000 2 calloc make_table",
        "240 10 malloc make_small",
    ]


@checks("leaks")
def _(stage):
    if stage.lacks_thumb:
        with refused("thumb-code", "--runtime=kernel"):
            stage.run("leaks", stage.program)
        return
    text = stage.report("leaks", "--ldd", stage.program)
    assert lines(r"(\d+) bytes in (\d+) blocks\n\w+ : (\w+)\+.*", text)[:2] == [
        ("70000", "7", "lose_table"),
        ("30000", "3", "lose_aligned"),
    ]


@checks("crashes")
def _(stage):
    text = stage.report("crash", "--ldd", "-d", stage.program)
    assert lines(r"workload \d+, thread \d+: (.*)", text) == ["SIGSEGV at address 0x10"]
    (counter,), (first, name) = (
        re.findall(r"\b(?:pc|rip) (\w+)", text),
        lines(r"(\w+) : (\w+).*", text)[0],
    )
    assert (int(counter, 16), name) == (int(first, 16), "store_at")
    assert re.search(r"\b(r0|x0|rdi) 0+10\b", text)
    assert " : main+" in text


@checks("function-latency")
def _(stage):
    for name, point in {
        "nap": f'process("{stage.program}").function("nap")',
        "hrtimer_nanosleep": 'kernel.function("hrtimer_nanosleep")',
    }.items():
        text = stage.report("naps", point)
        mean, longest = numbers(rf"{name}: 3 calls, mean (\d+) us, longest (\d+) us", text)
        assert 40_000 <= mean <= longest < 40_000_000
        assert sum(histogram_after(name, text).values()) == 3


@checks("mark-counts")
def _(stage):
    expected = ["9 workload:lap", "1 workload:finish"]
    assert stage.report("marks", stage.program).splitlines()[1:] == expected


@pytest.mark.parametrize(("tool", "runtime"), SAMPLE.items())
def test_a_sample(tool, runtime, guests, programs):
    CHECKS[tool](Stage(tool, ARMV7, runtime, guests, programs))


def test_malloc_callers_counts_new_and_refuses_a_file_that_allocates_nothing(guests, tmp_path):
    (tmp_path / "p.cc").write_text("""
        #include <new>
        extern "C" void reserve() { new char[5000]; new long; new (std::nothrow) int; }
        int main() { reserve(); }
    """)
    program = build(tmp_path / "p", "x86_64", tmp_path / "p.cc", compiler="g++")
    script = TOOLS / "malloc-callers.stp"
    rows = output_of(guests.run(AMD64, script, program, "-c", program)).splitlines()[1:]
    assert [row.split() for row in rows] == [
        ["5000", "1", "new[]", "reserve"],
        ["12", "2", "new", "reserve"],
    ]
    with refused("no-such-stub", "malloc"):
        elaborate("--target", AMD64, script, build_text(tmp_path / "idle", "int main() {}"))


@pytest.fixture(scope="module", params=[AMD64, ARM64, ARMV7, ARM64_16K])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def equipped(target, programs):
    with equipped_guests(target, programs) as guests:
        yield guests


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("tool", CHECKS)
def test_tool(tool, runtime, target, equipped, programs):
    CHECKS[tool](Stage(tool, target, runtime, equipped, programs))


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
class TestOtherUses:
    @pytest.mark.parametrize("shell", [WITHOUT_A_TARGET, ON_A_RUNNING_PROCESS], ids=["all", "-x"])
    def test_without_a_command(self, shell, runtime, guests, programs):
        stage = Stage("syscall-counts", ARMV7, runtime, guests, programs)
        assert "actor getppid 100\n" in stage.report("calls", shell=shell)

    def test_only_failures(self, runtime, guests, programs):
        text = Stage("opens", ARMV7, runtime, guests, programs).report("opens", "-Gonly_failed=1")
        assert lines(r"\d+ actor (.*)", text) == [r'ENOENT "/no\nsuch"']

    def test_a_disk_that_fails(self, runtime, programs):
        command = """echo offline > /sys/block/sda/device/state; dd count=1 <&3 || true"""
        built = built_for(
            ARMV7, runtime, "--without=dwarf", TOOLS / "block-latency.stp", "-c", command
        )
        with equipped_guests(ARMV7, programs) as guests:
            guest = guests.get(ARMV7)
            guest.put(built.files)
            result = guest.run(["sh", "-c", '"$@" 3< /dev/sda', "sh", *built.command])
            with pytest.raises(StapyError, match="I/O error"):
                guest.check_clean()
        assert numbers(r"sda read: (\d+) failed", output_of(result))[0] >= 1


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_a_full_array_is_reported_and_does_not_end_the_run(runtime, guests, programs):
    stage = Stage("syscall-counts", ARMV7, runtime, guests, programs)
    roomy, cramped = (stage.run("names", "-Gtop=999", f"-Gcalls.size={n}") for n in (999, 30))
    (left_out,) = re.findall(rb"(\d+) calls found no room: raise calls.size", cramped.stderr)
    all_calls, kept = (lines(r".* (\d+)", output_of(each)) for each in (roomy, cramped))
    assert len(kept) == 30
    assert sum(map(int, kept)) + int(left_out) == sum(map(int, all_calls))


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    ("tool", "settings"),
    [
        ("syscall-latency", ["-DKRETACTIVE=64"]),
        ("runq-latency", ["-Gready_since.size=64"]),
        ("off-cpu", ["-Gsince.size=64", "-Gnames.size=64", "-Gstacks.size=64"]),
    ],
)
def test_processes_that_have_ended_keep_no_room(tool, settings, runtime, guests, programs):
    result = Stage(tool, ARM64, runtime, guests, programs).run("forks", *settings)
    assert re.search(r"wait4 +200 |\b[1-9]\d\d+ waits|do_wait", output_of(result))
    assert not re.search(b"room|missed|followed", result.stderr)


def test_every_tool_is_checked_listed_and_packed():
    tools = {script.stem for script in TOOLS.glob("*.stp")}
    assert set(CHECKS) == tools
    listed = lines(
        r"\| `([\w-]+)[ A-Z]*` \|.*", (ROOT / "docs/getting-started/tools.md").read_text()
    )
    assert tools == set(listed)
    scripts = tomllib.loads((TOOLS / "pack.toml").read_text())["script"]
    assert tools - {Path(each["file"]).stem for each in scripts} == {
        "crashes",
        "leaks",
        "malloc-callers",
        "mark-counts",
    }


@pytest.mark.full
def test_the_pack_passes_its_own_tests(tmp_path):
    """For one target, in a copy: a build writes a lock file beside the description."""
    description = shutil.copytree(TOOLS, tmp_path / "tools") / "pack.toml"
    text = re.sub(r"(?m)^targets = .*", f'targets = ["{ARMV7}"]', description.read_text())
    description.write_text(text)
    pack, report = tmp_path / "tools.pack", tmp_path / "report.xml"
    for step in (["build", description, "-o", pack], ["test", pack, "--junit", report]):
        result = run_process([STAPY, "pack", *step, "--jobs=1"], timeout=1800)
        assert result.status == 0, (result.stdout + result.stderr).decode()
    passed = [case for case in ElementTree.parse(report).iter("testcase") if len(case) == 0]
    assert len(passed) == len(RUNTIMES) * text.count("test.command")
