"""With a probe on every function and return of a program from Debian, and of its C library, the
program does what it did before, and the counts are the oracle's."""

import shutil

import pytest

from bed.counting import KINDS, Counting
from bed.stage import Stage
from bed.workloads import WORKLOADS
from harness.running import AMD64, ARM64, in_full_run

QUICK = ("sqlite3", ARM64)
STAGES = [
    (pytest.param if (name, target) == QUICK else in_full_run)(
        (name, target), id=f"{name}-{target}"
    )
    for name in WORKLOADS
    for target in (AMD64, ARM64)
]
# The kernel's uprobes cannot take these, so a function that starts with one is left out.
REFUSED_INSTRUCTIONS = ("lock",)


@pytest.fixture(scope="module", params=STAGES)
def stage(request, tmp_path_factory, programs):
    name, target = request.param
    directory = tmp_path_factory.mktemp(name)
    yield Stage(WORKLOADS[name], target, directory, programs)
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def oracle(stage):
    return stage.consult_oracle()


@pytest.fixture
def guests_of_stage(stage, runtime, monkeypatch):
    monkeypatch.setenv("STAPY_KVM", "0")  # With KVM, a guest would have this machine's processor.
    guests = stage.guests(runtime)
    yield guests
    guests.stop()


def seen_by_oracle(function, kind):
    return function.calls if kind == "call" else function.returns


def needs_no_probe(function):
    is_refused = function.first_instruction in REFUSED_INSTRUCTIONS
    return function.is_fragment or function.is_resolver or is_refused


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_every_call_and_return_counts_once(stage, oracle, guests_of_stage, runtime):
    output, files = oracle
    assert stage.workload.prints in output
    assert all(any(x.returns for x in files[path].functions.values()) for path in stage.libraries)
    assert guests_of_stage.execute(stage.target, stage.guest_command) == (0, output, b"")

    # A stripped program may have no symbol of its own.
    counting = Counting(stage, [path for path in files if files[path].functions], runtime)
    result, counts = counting.run(guests_of_stage)
    assert result == (0, output, b"")

    expected, probed = {}, set()
    for counter, addresses in counting.addresses.items():
        functions = set(map(files[counter.path].function_around, addresses))
        probed |= {(counter.kind, function) for function in functions}
        if total := sum(seen_by_oracle(function, counter.kind) for function in functions):
            expected[counter] = total
    assert counts == expected
    assert [
        (kind, function.names)
        for file in files.values()
        for function in file.functions.values()
        for kind in KINDS
        if seen_by_oracle(function, kind)
        and (kind, function) not in probed
        and not needs_no_probe(function)
    ] == []
