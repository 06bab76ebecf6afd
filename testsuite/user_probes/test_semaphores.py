"""Semaphores are raised wherever the file is loaded, and are put back however a run ends."""

import pytest

from harness.linkers import LINKERS
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, NEWEST, build, in_full_run
from stapy.diagnostics import StapyError

SCRIPT = """
probe begin { println("ready") }
probe process(@1).mark("sale"), process(@2).mark("restocked") {
  seen[$$name] .= sprintf("%c", $arg1)
}
probe end { foreach (name+ in seen) println(name, " ", seen[name]) }
global seen
"""
TOOLS = """
cd $(mktemp -d); mkfifo in out
ask() { for letter in $1; do echo $letter >&3; read answer <&4; echo "$letter $answer"; done; }
start() { log=$1; shift; : > $log; "$@" > $log 2>&1 3>&- 4<&- &
          until [ -s $log ]; do sleep 0.05; done; }
modules() { until [ $(grep -c stapy /proc/modules) = $1 ]; do sleep 0.05; done; }
"""
BY_MODULE = ("--without", "uprobe-counter")
BY_BPF = ("--runtime=bpf",)


def resident(programs, target, linker, *options):
    flags = [*LINKERS[linker], *["-marm"] * (target == ARMV7 and options == BY_BPF)]
    program = programs.build(target, "resident.c", "-rdynamic", *flags)
    plugin = programs.build(target, "plugin.c", "-shared", "-fPIC", *flags)
    built = build("--target", target, *options, "-e", SCRIPT, program, plugin)
    return built, f"{TOOLS} {program} {plugin} < in > out & exec 3> in 4< out"


@pytest.mark.parametrize(
    ("target", "linker", "options"),
    [
        (AMD64, "bfd", ()),
        (ARM64, "lld", ()),
        (ARMV7, "bfd", BY_MODULE),
        (ARM64, "bfd", BY_BPF),
        in_full_run(ARMV7, "gold", BY_BPF),
        in_full_run(AMD64, "lld", ()),
        in_full_run(AMD64, "mold", ()),
        in_full_run(ARMV7, "gold", ()),
        in_full_run(ARMV7, "lld", ()),
        in_full_run(ARM64_16K, "bfd", ()),
        in_full_run(ARM64_16K, "lld", ()),
        in_full_run("debian11-amd64", "bfd", BY_MODULE),
    ],
)
def test_two_runs_on_a_running_process(target, linker, options, guests, programs):
    built, serving = resident(programs, target, linker, *options)
    steps = f"""
        {serving}; ask o
        start first "$@"; first=$!; ask "a c o"
        start second "$@"; second=$!; ask "f b"
        kill -9 $first; wait $first; modules {int(options != BY_BPF)}; ask d
        kill $second; wait $second; ask "e q"
        exec 3>&-; wait; cat second
    """
    assert guests.shell(target, steps, built).stdout.decode().splitlines() == [
        "o 0 0",
        *("a 1 1", "c 1 -", "o 1 1"),
        *("f 1 1", "b 1 1"),
        "d 1 1",
        *("e 0 0", "q 0 0"),
        *("ready", "restocked fbd", "sale fbd"),
    ]


@pytest.mark.parametrize(("target", "linker"), [(AMD64, "lld"), in_full_run(ARM64, "bfd")])
def test_a_process_that_starts_during_a_run_outlives_it(target, linker, guests, programs):
    built, serving = resident(programs, target, linker)
    steps = f"""
        {TOOLS} start $PWD/log "$@"; runner=$!
        {serving}; ask "a o"
        kill -9 $runner; modules 0; ask b
        exec 3>&-; wait
    """
    assert guests.shell(target, steps, built).stdout == b"a 1 -\no 1 1\nb 0 0\n"


@pytest.mark.parametrize(
    ("target", "linker"),
    [
        (AMD64, "lld"),
        *(in_full_run(target, "lld") for target in (ARM64, ARMV7, NEWEST, "debian11-amd64")),
        in_full_run(AMD64, "mold"),
    ],
)
def test_a_mark_that_another_librarys_constructor_reaches(target, linker, guests, programs):
    plugin = programs.build(target, "plugin.c", "-shared", "-fPIC", *LINKERS[linker])
    early = programs.build(target, "early_caller.c", "-shared", "-fPIC")
    # Constructors run from the last library to the first.
    program = programs.build(target, "resident.c", "-Wl,--no-as-needed", plugin, early)
    script = 'probe process(@1).mark("restocked") { printf("%c\\n", $arg1) }'
    files = ("--vm-file", early, "--vm-file", program)
    command = f"{program} < /dev/null; {program} < /dev/null"
    assert guests.run(target, *files, "-c", command, "-e", script, plugin).stdout == b"e\ne\n"


def test_children_that_are_forked_as_runs_come_and_go_end_up_unmarked(guests, programs):
    program = programs.build(AMD64, "forking.c", *LINKERS["lld"])
    script = 'probe process(@1).mark("tick") { exit() }'
    built = build("--runtime=kernel", "--target", AMD64, "-e", script, program)
    steps = f"""
        {program} & forking=$!
        for round in 1 2 3; do "$@"; echo $?; done
        kill -USR1 $forking; wait
    """
    assert guests.shell(AMD64, steps, built).stdout == b"0\n0\n0\nraised in 0\n"


@pytest.mark.full
def test_the_eighth_run_is_refused(guests, programs):
    built, _ = resident(programs, AMD64, "lld")
    steps = f"""
        {TOOLS} for n in 1 2 3 4 5 6 7; do start log$n "$@"; runs="$runs $!"; done
        "$@"; status=$?; kill $runs; wait; grep -c stapy /proc/devices; exit $status
    """
    result = guests.shell(AMD64, steps, built)
    assert (result.status, result.stdout) == (1, b"0\n")
    assert b"7 other runs have raised the semaphores" in result.stderr


@pytest.mark.parametrize("linker", ["lld", in_full_run("bfd")])
def test_with_x_other_processes_are_left_alone(linker, guests, programs):
    built, serving = resident(programs, AMD64, linker)
    steps = f"""
        {serving}; ask o
        sleep 60 3>&- & other=$!
        start log "$@" -x $other; runner=$!; ask "a c o"
        kill $runner $other; exec 3>&-; wait
    """
    assert guests.shell(AMD64, steps, built).stdout == b"o 0 0\na 0 0\nc 0 -\no 0 0\n"


@pytest.mark.parametrize(
    ("linker", "options", "code", "phrase"),
    [
        ("lld", (), "bpf-unsupported", "two writable segments"),
        ("bfd", ("--bpf-level=4.19",), "bpf-too-old", "4.20"),
    ],
)
def test_bpf_refuses_what_only_a_module_can_raise(linker, options, code, phrase, programs):
    with pytest.raises(StapyError) as caught:
        resident(programs, AMD64, linker, *BY_BPF, *options)
    diagnostic = caught.value.diagnostic
    assert (diagnostic.code, diagnostic.span.line) == (code, 3)
    assert phrase in diagnostic.message
    assert "--runtime=kernel" in diagnostic.hint
