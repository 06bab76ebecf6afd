"""Runs the scripts in cases/ with --runtime=bpf."""

import pytest

from harness.cases import cases_in
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, DEBIAN_13, NEWEST, in_full_run

LANGUAGE = cases_in("language")
PROBES = cases_in("probes")
NARROW = "debian11-arm64-armhf"
TARGETS = (AMD64, ARM64, ARMV7, ARM64_16K, NEWEST)
PROBE_CASES = ("kernel-function", "user-function", "user-marks", "syscalls")
# Their handlers are native code, which the user runtime and the modules test far more of.
LANGUAGE_CASES = (
    *("aggregates", "arrays", "control", "endless-loop", "formats", "full-array", "integers"),
    *("preprocessor", "regex", "strings", "timers", "settings", "partial-report", "long-reports"),
)
QUICK = {
    ("aggregates", ARMV7),
    ("timers", ARM64),
    *(("kernel-function", target) for target in (AMD64, ARMV7)),
    *(("user-function", target) for target in (ARM64_16K, ARMV7)),
    ("kernel-globals", ARM64),
    ("user-symbols", ARM64),
    ("syscall-decoding", ARM64),
    ("syscalls", ARMV7),
    ("probe-order", ARM64),
}


def matrix(cases, targets):
    return [
        (pytest.param if (case.name, target) in QUICK else in_full_run)(
            case, target, id=f"{case.name}-{target}"
        )
        for target in targets
        for case in cases
        if case.runs_on("bpf", target)
    ]


def named(cases, *names):
    return [case for case in cases if case.name in names]


@pytest.mark.parametrize(("case", "target"), matrix(named(LANGUAGE, *LANGUAGE_CASES), TARGETS))
def test_language(case, target, guests):
    arguments = [*case.words("options"), "--", case.script, *case.words("args")]
    case.check(guests.run(target, *arguments, runtime="bpf"))


@pytest.mark.parametrize(
    ("case", "target"),
    [
        *matrix(PROBES, [ARM64, ARMV7, *DEBIAN_13]),
        *matrix(named(PROBES, *PROBE_CASES), [AMD64, ARM64_16K]),
        *matrix(named(PROBES, *PROBE_CASES, "process-life", "tracepoints"), [NEWEST]),
    ],
)
def test_probes(case, target, guests, programs):
    case.check(guests.run(target, *programs.arguments_for(case, target), runtime="bpf"))


@pytest.mark.full
@pytest.mark.parametrize("target", [ARM64_16K, NARROW])
def test_kernel_functions_by_their_btf(target, guests, programs):
    """These two are tested without their gigabyte of DWARF."""
    (case,) = named(PROBES, "kernel-function")
    arguments = ["--without=dwarf", *programs.arguments_for(case, target)]
    case.check(guests.run(target, *arguments, runtime="bpf"))


@pytest.mark.parametrize(("case", "target"), matrix(named(PROBES, *PROBE_CASES[:2]), [ARMV7]))
def test_probes_at_the_oldest_level(case, target, guests, programs):
    arguments = ["--bpf-level=4.19", *programs.arguments_for(case, target)]
    case.check(guests.run(target, *arguments, runtime="bpf"))


@pytest.fixture
def arm_jit(guests):
    guests.execute(ARMV7, ["sysctl", "net.core.bpf_jit_enable=1"])
    yield
    guests.execute(ARMV7, ["sysctl", "net.core.bpf_jit_enable=0"])


@pytest.mark.full
@pytest.mark.parametrize(("case", "target"), matrix(named(PROBES, *PROBE_CASES), [ARMV7]))
def test_probes_with_the_arm_jit(case, target, guests, programs, arm_jit):
    case.check(guests.run(target, *programs.arguments_for(case, target), runtime="bpf"))


@pytest.mark.full
@pytest.mark.parametrize("case", named(LANGUAGE, *LANGUAGE_CASES), ids=lambda case: case.name)
def test_language_with_the_arm_jit(case, guests, arm_jit):
    test_language(case, ARMV7, guests)
