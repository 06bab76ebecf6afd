"""`stapyrun --check`, on booted kernels."""

import pytest

from harness.running import (
    AMD64,
    ARM32_ON_ARM64,
    ARM64,
    ARM64_16K,
    ARMV7,
    ARMV7_6_12,
    Guests,
    Recorder,
    build,
    in_full_run,
)
from stapy.build.programs import build_runner
from stapy.targets.select import select_target

PROBES = ("kprobe", "kretprobe", "tracepoint", "syscall", "uprobe", "timer", "profile")
ALL_FIRED = dict.fromkeys(PROBES, "yes: it fired")
TRACES = """cd /sys/kernel/tracing; cat kprobe_events uprobe_events ../debug/kprobes/list
    ls instances; cat set_event /proc/mounts"""
WITHOUT_PERF = """
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code }) ||
           execv(words[1], words + 1);
}
"""


def check(guests, target_name, script='"$0" --check'):
    runner = build_runner(select_target(Recorder(), name=target_name), Recorder())
    result = guests.execute(target_name, ["sh", "-c", script, runner], [runner])
    return result, lines_of(result)


def lines_of(result):
    return dict(line.split(None, 1) for line in result.stdout.decode().splitlines())


@pytest.fixture
def booted():
    started = []

    def boot(*kernel_arguments):
        started.append(Guests(kernel_arguments=kernel_arguments))
        return started[-1]

    yield boot
    for each in started:
        each.stop()


@pytest.mark.parametrize("name", [ARM64, ARMV7, in_full_run(AMD64), in_full_run(ARM64_16K)])
def test_every_kind_of_probe_fires(guests, name):
    before = guests.execute(name, ["sh", "-c", TRACES])
    result, lines = check(guests, name)
    kernel = select_target(Recorder(), name=name).kernel
    assert lines.pop("kernel").startswith(kernel.release)
    assert lines == {
        "build-id": kernel.build_id.hex(),
        "btf": "absent" if name == ARMV7 else "present",
        "lockdown": "none",
        "modules": "yes: one may be loaded",
        "bpf": "yes: a program was loaded",
        **ALL_FIRED,
        **({"trap": "yes: it fired"} if name == ARMV7 else {}),
    }
    assert (result.status, result.stderr) == (0, b"")
    assert guests.execute(name, ["sh", "-c", TRACES]) == before


def test_only_root_can_check(guests):
    script = 'cp "$0" /tmp/checker; chmod 755 /tmp/checker; su nobody -c "/tmp/checker --check"'
    result, _ = check(guests, ARM64, script)
    assert (result.status, result.stdout) == (1, b"")
    assert b"takes root" in result.stderr


@pytest.fixture
def without_perf(guests, programs, tmp_path):
    """A program that runs another as if the kernel had no perf events."""
    source = tmp_path / "without_perf.c"
    source.write_text(WITHOUT_PERF)
    program = programs.build(ARM64, source)
    guests.get(ARM64).put([program])
    return program


@pytest.mark.full
def test_tracefs_serves_where_there_are_no_perf_events(guests, without_perf):
    before = guests.execute(ARM64, ["sh", "-c", TRACES])
    _, lines = check(guests, ARM64, f'{without_perf} "$0" --check')
    fired = [name for name in PROBES if lines[name] == "yes: it fired"]
    assert fired == ["kprobe", "kretprobe", "tracepoint", "syscall", "timer"]
    assert lines["profile"] == "no: the kernel has no CONFIG_PERF_EVENTS"
    assert guests.execute(ARM64, ["sh", "-c", TRACES]) == before


@pytest.mark.full
@pytest.mark.parametrize("has_perf", [True, False])
def test_nothing_is_left_by_an_interrupted_check(guests, without_perf, has_perf):
    before = guests.execute(ARM64, ["sh", "-c", TRACES])
    script = f"""for lines in 6 7 8 9 10; do
        {"" if has_perf else without_perf} "$0" --check > /tmp/progress & checker=$!
        until [ $(wc -l < /tmp/progress) -ge $lines ]; do :; done 2>/dev/null
        kill -9 $checker; wait; rm /tmp/progress; touch /tmp/progress
    done; while ps -o stat,comm | grep -q '^[^Z].*stapyrun'; do sleep 0.1; done"""
    check(guests, ARM64, "touch /tmp/progress; " + script)
    assert guests.execute(ARM64, ["sh", "-c", TRACES]) == before


@pytest.mark.full
def test_a_32_bit_userland_has_traps_in_place_of_uprobes(booted):
    result, lines = check(booted(), ARM32_ON_ARM64)
    names = {*PROBES, "trap", "uprobe64"} - {"uprobe"}
    assert {name for name in lines if lines[name] == "yes: it fired"} == names
    assert (lines["modules"][:3], lines["bpf"][:3], result.status) == ("yes", "yes", 0)


@pytest.mark.parametrize("target", [ARMV7, in_full_run(ARMV7_6_12), in_full_run(ARM32_ON_ARM64)])
def test_a_modules_traps_are_tried_on_every_processor(target, guests, programs):
    def check_with(script, *arguments):
        built = build("--runtime=kernel", "--target", target, "-e", script, *arguments)
        return guests.execute(target, [*built.command, "--check"], built.files[:2])

    result = check_with(
        "probe process(@1).mark(@2) { exit() }", programs.build(target, "shop.c"), "*"
    )
    assert (
        lines_of(result)["caches"] == "yes: each of 2 processors saw the module's traps come and go"
    )
    assert (result.status, result.stderr) == (0, b"")
    assert b"no probes in 32-bit ARM code" in check_with("probe begin { exit() }").stderr


@pytest.mark.full
def test_lockdown_for_integrity_leaves_bpf_and_signed_modules(booted):
    result, lines = check(booted("lockdown=integrity"), ARM64)
    assert (lines["lockdown"], lines["bpf"][:3], result.status) == ("integrity", "yes", 1)
    assert lines["modules"].startswith("signed: lockdown")
    assert ALL_FIRED.items() <= lines.items()


@pytest.mark.full
def test_lockdown_for_confidentiality_forbids_probing_the_kernel(booted):
    result, lines = check(booted("lockdown=confidentiality"), ARM64)
    assert (lines["lockdown"], result.status) == ("confidentiality", 1)
    assert all(lines[name].startswith("no: lockdown") for name in ("bpf", "kprobe", "tracepoint"))


@pytest.mark.full
def test_enforced_signing_and_disabled_modules_are_noticed(booted):
    guests = booted("module.sig_enforce=1")
    # The tracepoint is found even where tracefs is not mounted.
    result, lines = check(guests, ARM64, 'umount /sys/kernel/tracing; "$0" --check')
    assert lines["modules"].startswith("signed: signatures are enforced")
    assert ALL_FIRED.items() <= lines.items()
    assert result.status == 1
    assert guests.execute(ARM64, ["ls", "/sys/kernel/tracing"]).stdout == b""

    _, lines = check(guests, ARM64, 'echo 1 > /proc/sys/kernel/modules_disabled; "$0" --check')
    assert lines["modules"].startswith("no: kernel.modules_disabled")
