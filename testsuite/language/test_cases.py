"""Runs everything in cases/."""

import zlib

import pytest

from harness.cases import cases_in, snippets_in
from harness.running import (
    ARM32_ON_ARM64,
    ARM32_TARGETS,
    ARM64_16K,
    DEBIAN_13,
    MAIN_TARGETS,
    NEWEST,
    Recorder,
    elaborate,
    in_full_run,
    run_here,
)
from stapy.diagnostics import StapyError, render

LANGUAGE = cases_in("language")
PROBES = cases_in("probes")
REFUSALS = snippets_in("refusals.txt")
WARNINGS = snippets_in("warnings.txt")
OTHER_TARGETS = (ARM64_16K, NEWEST, ARM32_ON_ARM64, "debian11-amd64")


def on_targets(cases, others=()):
    """`make test` runs each case on one main target, which its name picks."""
    runs = []
    for case in cases:
        main = [target for target in MAIN_TARGETS if case.runs_on("kernel", target)]
        quick = main[zlib.crc32(case.name.encode()) % len(main)] if main else None
        for target in (*MAIN_TARGETS, *others):
            if case.runs_on("kernel", target):
                make = pytest.param if target == quick else in_full_run
                runs.append(make(case, target, id=f"{case.name}-{target}"))
    return runs


def arguments_of(case):
    return [*case.words("options"), "--", case.script, *case.words("args")]


@pytest.mark.parametrize(
    "case", [case for case in LANGUAGE if case.runs_on("user", None)], ids=lambda case: case.name
)
def test_language_in_the_user_runtime(case, monkeypatch):
    monkeypatch.setenv("STAPY_SANITIZE", "1")
    case.check(run_here(*arguments_of(case)))


@pytest.mark.parametrize(("case", "target"), on_targets(LANGUAGE, OTHER_TARGETS))
def test_language_in_a_module(case, target, guests):
    case.check(guests.run(target, *arguments_of(case)))


@pytest.mark.parametrize(
    ("case", "target"), on_targets(PROBES, [ARM64_16K, NEWEST, ARM32_ON_ARM64, *DEBIAN_13])
)
def test_probes(case, target, guests, programs):
    case.check(guests.run(target, *programs.arguments_for(case, target)))


@pytest.mark.parametrize(
    ("case", "target"),
    [
        in_full_run(case, target, id=f"{case.name}-{target}")
        for case in PROBES
        for target in ARM32_TARGETS
        if case.runs_on("kernel", target) and b"process" in case.script.read_bytes()
    ],
)
def test_probes_on_arm_state_code(case, target, guests, programs):
    case.check(guests.run(target, *programs.arguments_for(case, target, "-marm")))


@pytest.mark.parametrize(
    ("case", "target"),
    on_targets([c for c in PROBES if c.name in ("user-function", "kernel-function")]),
)
def test_probes_on_a_fixed_address_program(case, target, guests, programs):
    case.check(guests.run(target, *programs.arguments_for(case, target, "-no-pie", "-fno-pie")))


@pytest.mark.parametrize("snippet", REFUSALS, ids=lambda snippet: snippet.code)
def test_refusal(snippet):
    with pytest.raises(StapyError) as caught:
        translation = elaborate("-e", snippet.text, *snippet.options)
        translation.emit()
        translation.compile()
    diagnostic = caught.value.diagnostic
    assert diagnostic.code == snippet.code, diagnostic
    assert diagnostic.hint
    assert not caught.value.others, "one mistake must give one error"
    for phrase in snippet.phrases:
        assert phrase in render(diagnostic, "error")


@pytest.mark.parametrize("snippet", WARNINGS, ids=lambda snippet: snippet.code)
def test_warning(snippet):
    recorder = Recorder()
    elaborate("-e", snippet.text, *snippet.options, reporter=recorder)
    assert {each.code for each in recorder.warnings} == set(snippet.code.split()) - {"none"}
    for phrase in snippet.phrases:
        assert phrase in recorder.text.decode()
