"""`stapy calls`, on booted kernels."""

import json
import re
import shutil
import subprocess
import textwrap

import pytest

from harness.linkers import LINKERS
from harness.reports import NESTED, SOURCES, report, traced, trees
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

RELRO = ("-Wl,-z,relro,-z,now",)
WITH_LIBRARY = [*NESTED[:-1], "  printf();", NESTED[-1]]
EVERYWHERE = [
    (ARM64, "kernel"),
    *(in_full_run(target, "kernel") for target in (AMD64, ARMV7)),
    *(in_full_run(target, "bpf") for target in (AMD64, ARM64, ARMV7)),
]


def lines(text):
    return textwrap.dedent(text).strip().splitlines()


def stapy_calls(*arguments):
    return run_process([STAPY, "calls", *map(str, arguments)], timeout=600)


def cxx_program(programs, target, *flags):
    library = programs.build(target, SOURCES / "relay.c", "-shared", "-fPIC", "-funwind-tables")
    linked = ("-Wl,--no-as-needed", str(library), "-lstdc++")
    return programs.build(target, SOURCES / "throws.cc", *linked, *flags), library


@pytest.mark.full
@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("target", [AMD64, ARM64, ARM64_16K, ARMV7])
def test_each_linker_with_full_relro(guests, programs, target, linker):
    program = programs.build(target, SOURCES / "nested.c", *LINKERS[linker], *RELRO)
    trace = traced(guests, target, "kernel", program, "--libcalls")
    assert (trace.trees, trace.output, trace.warnings) == ([WITH_LIBRARY], "sum 7\n", "")


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "runtime", "flags"),
    [
        (ARM64_16K, "bpf", ["-O0"]),
        (ARMV7, "kernel", ["-O0", "-no-pie"]),
        (AMD64, "kernel", ["-O0"]),
    ],
)
def test_unoptimised_code_has_its_values(guests, programs, target, runtime, flags):
    program = programs.build(target, SOURCES / "nested.c", *flags)
    assert traced(guests, target, runtime, program, "--args").trees == [
        lines("""
        main() {
          foo(n=1) {
            bar(n=1) = 2;
          } = 4; /* foo */
          bar(n=2) = 3;
        } = 0; /* main */""")
    ]


FLOW = """
main() {
  tails() {
    first() {
      second() {
        leaf();
      } /* second */
    } /* first */
    through() {
      leaf();
    } /* through */
    into_library();
    compare(); /* until its tail call */
    is_even() {
      is_odd(); /* until its tail call */
    } /* is_even: until its tail call */
    is_even() {
      is_odd();
    } /* is_even */
  } /* tails */
  jumps() {
    middle() {
      jumper(); /* unwound */
    } /* middle: unwound */
    middle() {
      jumper(); /* unwound */
    } /* middle: unwound */
    leaf();
  } /* jumps */
  signals() {
    interrupted() {
      handler() { /* signal 10 */
        leaf();
      } /* handler */
      leaf();
    } /* interrupted */
    interrupted() {
      handler() { /* signal 12 */
        leaf();
      } /* handler: unwound */
    } /* interrupted: unwound */
    leaf();
  } /* signals */
  forks() {
    split();
  } /* forks */
  threads() {
    leaf();
  } /* threads */
  execs(); /* exec */
} /* main: exec */
main() {
  exits() {
    quit() {
      farewell();
    } /* quit: exit */
  } /* exits: exit */
} /* main: exit */
"""
FORKED = """
main() { /* forked */
  forks() { /* forked */
    split(); /* forked */
    leaf();
  } /* forks: exit */
} /* main: exit */
"""


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_every_way_to_leave_a_function(guests, programs, target, runtime):
    program = programs.build(target, SOURCES / "flow.c")
    command = f"{program} recursion tails jumps signals forks threads execs"
    trace = traced(guests, target, runtime, command, "--exclude", "atexit")
    assert trace.output == "100\nout\n6 a\n1\n2\n7\n4\nbye\n"

    # That is deeper than the kernel's return probes go.
    indents = ["  " * depth for depth in range(2, 101)]
    recursion = [
        "  recursion() {",
        *(f"{indent}descend() {{" for indent in indents),
        f"{indents[-1]}  descend();",
        *(f"{indent}}} /* descend */" for indent in reversed(indents)),
        "  } /* recursion */",
    ]
    first, *rest = lines(FLOW)
    worker = ["worker() {", *["  leaf();"] * 50, "} /* worker */"]
    assert trace.trees == [[first, *recursion, *rest], lines(FORKED), worker, worker, worker]


@pytest.mark.parametrize(("target", "runtime"), [in_full_run(*EVERYWHERE[0]), *EVERYWHERE[1:]])
def test_exceptions_are_caught_and_names_demangled(guests, programs, target, runtime):
    program, _ = cxx_program(programs, target)
    trace = traced(guests, target, runtime, program)
    assert trace.output == "dropped\ncaught 1\n" * 2 + "caught 2\ncaught 3\n"
    held = lines("""
        shop::hold() {
          shop::Box<int>::operator<();
          shop::fail(); /* unwound */
          shop::Box<int>::~Box();
        } /* shop::hold: unwound */
        shop::after();""")
    crossing = lines("""
        shop::fail(); /* unwound */
        shop::after();
        shop::compare() {
          shop::fail(); /* unwound */
        } /* shop::compare: unwound */
        shop::after();
        shop::after();""")
    inside = [f"  {line}" for line in (*held, *held, *crossing)]
    assert trace.trees == [["main() {", *inside, "} /* main */"]]


@pytest.mark.parametrize("target", [ARM64, in_full_run(AMD64)])
def test_an_exception_passes_the_return_probe_of_a_c_library(guests, programs, target):
    program, library = cxx_program(programs, target)
    script = f"""
        probe process("{library}").function("relay").return,
              process.library("libc").function("qsort").return {{ returned .= ppfunc() . " " }}
        global returned
        probe end {{ println(returned) }}"""
    result = guests.run(target, "-c", program, "-e", script)
    caught = b"dropped\ncaught 1\n" * 2 + b"caught 2\ncaught 3\n"
    assert result == (0, caught + b"qsort relay \n", b"")


@pytest.mark.parametrize(
    ("target", "runtime"),
    [in_full_run(ARM64, "kernel"), in_full_run(ARMV7, "bpf"), in_full_run(AMD64, "bpf")],
)
def test_values_libraries_and_the_kernel_in_one_tree(guests, programs, tmp_path, target, runtime):
    program = programs.build(target, SOURCES / "flow.c")
    (header := tmp_path / "io.h").write_text("long write(int fd, const void *from, long n);\n")
    chosen = [f"--function={each}" for each in ("values", "label", "negate", "sleeper", "write")]
    options = "--libcalls", f"--prototypes={header}", "--syscall=write", "--kernel=vfs_write"
    trace = traced(guests, target, runtime, f"{program} values", *chosen, *options)
    (tree,) = trace.trees
    assert [re.sub(r"0x\w{4,}", "ADDRESS", line) for line in tree] == lines(r"""
        values() {
          label(text="<a href=\"x\">&\n", big=-5000000000, small=200, real=?, none=0x0) = "a href=\"x\">&\n";
          negate(n=5000000000) = -5000000000;
          sleeper();
          write(fd=1, from=ADDRESS, n=14) {
            syscall:write(1, "<a href=\"x\">&\n", 14) {
              kernel:vfs_write();
            } = 14; /* syscall:write */
          } = 14; /* write */
        } /* values */""")  # noqa: E501
    events = json.loads(report(trace.lines, "chrome"))["traceEvents"]
    start, end = (event["ts"] for event in events if event["name"] == "sleeper")
    assert end - start >= 300_000


@pytest.mark.parametrize("runtime", [in_full_run("kernel"), in_full_run("bpf")])
def test_dropped_records_are_marked_where_they_were(guests, programs, runtime):
    """The runner's output is a pipe that nobody reads until the flood is over."""
    program = programs.build(ARM64, SOURCES / "flow.c")
    command = f"sh -c '{program} flood; touch /tmp/over'"
    run = 'rm -f /tmp/over; "$@" | { until [ -e /tmp/over ]; do sleep 1; done; cat > /tmp/trace; }'
    trace = traced(guests, ARM64, runtime, command, "--program", program, "-s1", run=run)
    assert "dropped" in trace.output
    (tree,) = trace.trees
    assert tree[:3] == ["main() {", "  flood() {", "    leaf();"]
    assert any(re.fullmatch(r" {4,}/\* .* records lost \*/", line) for line in tree)
    assert tree[-1].startswith("} /* main")
    assert tree.count("    leaf();") < 30_000


@pytest.mark.full
def test_the_library_calls_of_a_stripped_program(guests, programs):
    program = programs.build(ARM64, SOURCES / "nested.c", "-s")
    trace = traced(guests, ARM64, "kernel", program, "--libcalls")
    assert trace.trees == [["printf();"]]
    assert "[stripped-program]" in trace.warnings


@pytest.mark.full
def test_a_symbol_stays_text_on_its_way_through_the_script(guests, programs, tmp_path):
    name = 'a<b>&"c" %s é'
    program = tmp_path / "odd&%d"
    built = programs.build(ARM64, SOURCES / "nested.c")
    rename = ["aarch64-linux-gnu-objcopy", "--redefine-sym", f"foo={name}", built, program]
    subprocess.run(rename, check=True)
    trace = traced(guests, ARM64, "kernel", f"'{program}'")
    assert trace.trees == [[line.replace("foo", name) for line in NESTED]]


def shape(text):
    """The depth and the name of each call of a tree, ours or uftrace's."""
    calls = re.findall(r"(?m)^[^#\n]*\| ( *)([\w.]+)\(", text)
    return [(len(indent) // 2, name) for indent, name in calls]


@pytest.mark.parametrize("level", [in_full_run("-O0"), in_full_run("-O2")])
def test_a_larger_program_agrees_with_uftrace(guests, programs, tmp_path, level):
    source, flags = SOURCES / "interpreter.c", [level, "-fno-inline", "-fno-builtin"]
    subprocess.run(["gcc", *flags, "-pg", source, "-o", tmp_path / "theirs"], check=True)
    record = [shutil.which("uftrace"), "record", "--no-event", "--no-sched", "./theirs"]
    printed = run_process(record, cwd=tmp_path)
    theirs = run_process(["uftrace", "replay", "--no-pager"], cwd=tmp_path).stdout.decode()
    expected = shape(theirs)
    expected = expected[expected.index((0, "main")) :]
    assert len(expected) > 3000 and len({name for _, name in expected}) > 25

    trace = traced(guests, AMD64, "kernel", programs.build(AMD64, source, *flags), "--libcalls")
    assert trace.output == printed.stdout.decode()
    assert shape(report(trace.lines)) == expected


@pytest.mark.full
def test_the_command_prints_the_program_and_then_the_tree(programs, tmp_path, monkeypatch):
    program = programs.build(ARM64, SOURCES / "nested.c")
    result = stapy_calls("--target", ARM64, "--vm", "-c", program)
    assert (result.status, result.stderr) == (0, b"")
    assert result.stdout.startswith(b"sum 7\n")
    assert trees(result.stdout.decode()) == [NESTED]

    (temporary := tmp_path / "100%d").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    result = stapy_calls("--target", ARM64, "--vm", "-c", program, "--format=chrome")
    assert (result.status, result.stderr, list(temporary.iterdir())) == (0, b"sum 7\n", [])
    assert "".join(each["ph"] for each in json.loads(result.stdout)["traceEvents"]) == "BBBEEBEE"


@pytest.mark.parametrize("source", ["nested.c", "flow.c"])
def test_the_script_draws_no_warning(programs, source):
    program = programs.build(ARM64, SOURCES / source)
    result = stapy_calls("--target", ARM64, "-c", program, "--args", "--libcalls", "-p2")
    assert (result.status, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("options", "point", "sites"),
    [
        ("--syscall read --syscall rea* --syscall *ead", r"syscall\.read /\* call 63 ", 1),
        ("--syscall exit_group", r"syscall\.exit_group /\* call 94 ", 1),
        ("--kernel vfs_read --kernel vfs_rea* --kernel vfs_*ead", r'.*"vfs_read.*pc=vfs_read ', 2),
    ],
)
def test_each_event_of_the_kernel_is_probed_once(programs, options, point, sites):
    program = programs.build(ARM64, SOURCES / "nested.c")
    place = "--target", ARM64, "--without=dwarf", "-c", program
    result = stapy_calls(*place, *options.split(), "-p2")
    assert (result.status, result.stderr) == (0, b"")
    assert len(re.findall(f"(?m)^{point}", result.stdout.decode())) == sites


def test_thumb_functions_are_named_where_bpf_leaves_them_out(programs, tmp_path):
    source = tmp_path / "mixed.c"
    source.write_text(
        '__attribute__((noipa, target("thumb"))) int slim(void) { return 0; }\n'
        "int main(void) { return slim(); }\n"
    )
    place = ("--target", ARMV7, "--runtime=bpf")
    result = stapy_calls(*place, "-c", programs.build(ARMV7, source, "-marm"), "--print-script")
    assert re.search(
        rb"warning: left out for being Thumb code.*: slim \[thumb-code\]", result.stderr
    )
    assert re.search(rb"left-out .*Thumb.*slim", result.stdout)

    thumb = programs.build(ARMV7, SOURCES / "nested.c", "-mthumb")
    result = stapy_calls(*place, "--vm", "-c", thumb)
    assert result.status == 1
    assert re.search(rb"error: no function .* bar, foo, main \[thumb-code\]", result.stderr)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--function", "fooo"], "did you mean 'foo'?"),
        (["--exclude", "*"], "--exclude leaves no function"),
        (["--format", "svgg"], "did you mean 'svg'?"),
        (["--min-time", "5"], "--min-time cannot be '5'"),
        (["--depth", "0"], "--depth cannot be '0'"),
        (["--syscall", "read {} probe end"], "--syscall cannot be"),
        (["--record", "r", "--format", "svg"], "give them to `stapy replay`"),
        (["-o", "/nowhere/tree"], "[unwritable-output]"),
        (["-e", "probe end {}"], "stapy calls has no -e"),
        (["extra"], "takes no operand"),
        (["-o", ""], "-o has an empty value"),
        (["--kernel="], "--kernel has an empty value"),
    ],
)
def test_refusals(programs, arguments, phrase):
    program = programs.build(ARM64, SOURCES / "nested.c")
    result = stapy_calls("--target", ARM64, "--vm", "-c", program, *arguments)
    assert (result.status, result.stdout) == (1, b"")
    assert phrase in result.stderr.decode()


def test_a_command_that_is_no_program_is_explained(programs, tmp_path):
    (script := tmp_path / "start").write_text("#!/bin/sh\n")
    for command in (script, "cd /; ./shop", " "):
        result = stapy_calls("--target", ARM64, "-c", command, "-p2")
        assert (result.status, b"--program PATH" in result.stderr) == (1, True), result.stderr

    library = programs.build(ARM64, SOURCES / "relay.c", "-shared", "-fPIC")
    result = stapy_calls("--target", ARM64, "--program", shutil.copy(library, tmp_path / "a.so.1"))
    assert (result.status, b"a.so.1 is a library" in result.stderr) == (1, True)


def test_a_run_that_fails_leaves_an_older_report(programs, tmp_path):
    (output := tmp_path / "tree").write_text("older")
    program = programs.build(ARM64, SOURCES / "nested.c")
    result = stapy_calls("--target", ARM64, "-c", program, "-o", output)
    assert (result.status, output.read_text()) == (1, "older")
    assert b"[not-this-machine]" in result.stderr


def test_an_address_inside_an_instruction_is_refused(programs):
    program = programs.build(AMD64, SOURCES / "nested.c")
    symbols = run_process(["nm", program]).stdout.decode()
    address = int(re.search(r"(\w+) T bar", symbols)[1], 16)
    script = f'probe process("{program}").instruction({address + 1}) {{ exit() }}'
    with pytest.raises(StapyError, match=r"no instruction .* is known to start"):
        elaborate("--target", AMD64, "-e", script)
