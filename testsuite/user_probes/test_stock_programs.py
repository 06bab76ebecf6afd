"""With a probe on every function and return of a program from Debian, and of its C library, the
program does what it did before, and the counts are the oracle's."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from bed.counting import KINDS, Counting
from bed.oracle import LOGGED, File, count
from bed.stage import ARCHITECTURES, HERE, Stage, emulator_for
from bed.workloads import SERVICES, WORKLOADS
from harness.running import AMD64, ARM32_TARGETS, ARM64, Guests, build, in_full_run, run_process

INPUTS = HERE / "inputs"
QUICK = ("sqlite3", ARM64, "kernel")
RUNS = [
    (pytest.param if (name, target, runtime) == QUICK else in_full_run)(
        (name, target), runtime, id=f"{name}-{target}-{runtime}"
    )
    for name in WORKLOADS
    for target in (AMD64, ARM64, *ARM32_TARGETS)
    for runtime in (["kernel"] if target in ARM32_TARGETS else ["kernel", "bpf"])
]
# The kernel's uprobes cannot take these, so a function that starts with one is left out.
REFUSED_INSTRUCTIONS = ("lock",)


@pytest.fixture(scope="module")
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


@pytest.mark.parametrize(("stage", "runtime"), RUNS, indirect=["stage"], scope="module")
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


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
@pytest.mark.parametrize("target", [AMD64, ARM64])
def test_stripped_gofmt(target, runtime, tmp_path):
    """Only the packages that parse and print are counted, since the runtime's work varies."""
    program, stripped, source = tmp_path / "gofmt", tmp_path / "stripped", INPUTS / "notes.go"
    settings = os.environ | {"GOARCH": ARCHITECTURES[target], "CGO_ENABLED": "0"}
    for output, flags in ((program, ""), (stripped, "-s -w")):
        command = ["go", "build", f"-ldflags=-B 0x12345678 {flags}", "-o", output, "cmd/gofmt"]
        subprocess.run(command, env=settings, check=True)
    calm = ["GODEBUG=asyncpreemptoff=1", "GOGC=off", "GOMAXPROCS=1"]
    logging = ["-d", LOGGED, "-D", tmp_path / "thread.%d"]
    formatted = run_process(["env", *calm, emulator_for(target), *logging, program, source]).stdout
    count(list(tmp_path.glob("thread.*")), file := File(program, tmp_path), {})
    expected = {
        f"{name} {each.calls} {each.calls}"
        for each in file.functions.values()
        for name in each.names
        if each.calls and re.match(r"(go/(parser|printer|scanner)|text/tabwriter)\.", name)
    }
    assert len(expected) > 100

    packages = ("go/parser", "go/printer", "go/scanner", "text/tabwriter")
    points = [f'process.function("{each}.*")' for each in packages]
    script = f"""
        global calls, returns
        probe {".call, ".join(points)}.call {{ calls[ppfunc()]++ }}
        probe {".return, ".join(points)}.return {{ returns[ppfunc()]++ }}
        probe end {{ foreach (f in calls) println(f, " ", calls[f], " ", returns[f]) }}"""
    guests = Guests(900, cpus=1, kernel_arguments=("rcupdate.rcu_expedited=1",))
    try:
        options = ("-DSTP_NO_OVERLOAD", "--vm-file", source, "-c", f"{stripped} {source}")
        result = guests.run(target, *options, "-e", script, runtime=runtime)
    finally:
        guests.stop()
    assert (result.status, result.stdout[: len(formatted)]) == (0, formatted), result.stderr
    assert set(result.stdout[len(formatted) :].decode().splitlines()) == expected


@pytest.mark.full
@pytest.mark.parametrize("target", ARM32_TARGETS)
def test_services_start_with_the_c_library_probed_in_every_process(target, programs, tmp_path):
    stage = Stage(SERVICES, target, tmp_path, programs)
    script = """
        global hits
        probe begin { println("ready") }
        probe process(@1).function("*").call,
              process(@1).function("*").return { hits[execname()]++ }
        probe end { foreach (name+ in hits) println(name) }"""
    options = ("--runtime=kernel", "--target", target, "--sysroot", stage.sysroot)
    built = build(*options, "-DSTP_NO_OVERLOAD", "-e", script, stage.libraries[0])
    files = [each for each in built.files if not each.is_relative_to(stage.sysroot)]
    steps = f"""
        "$@" > /tmp/out & until grep -qs ready /tmp/out; do kill -0 $! || exit; sleep 0.1; done
        {shlex.join(stage.guest_command)}; kill $!; wait $!; cat /tmp/out"""
    guests = stage.guests("kernel")
    try:
        result = guests.shell(target, steps, built._replace(files=files))
    finally:
        guests.stop()
    names = b"ready\nbash\ncurl\niconv\nid\nnginx\ntr\n"
    assert (result.status, result.stdout.replace(b"sleep\n", b"")) == (0, SERVICES.prints + names)
