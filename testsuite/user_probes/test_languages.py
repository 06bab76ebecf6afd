"""The names and values of C, C++, Rust, Go and Python, on booted kernels."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from bed.roots import debian_root
from bed.stage import ARCHITECTURES
from harness.debuginfo import refused
from harness.reports import traced
from harness.running import (
    AMD64,
    ARM32_ON_ARM64,
    ARM64,
    ARMV7,
    STAPY,
    Recorder,
    elaborate,
    in_full_run,
    run_process,
)

SOURCES = Path(__file__).parents[1] / "programs" / "languages"
MODULES = [ARM64, *map(in_full_run, (AMD64, ARMV7, ARM32_ON_ARM64))]
WIDE = [(AMD64, "bpf"), in_full_run(AMD64, "kernel"), in_full_run(ARM64, "kernel")]
WIDE += [in_full_run(ARM64, "bpf")]
EVERYWHERE = [*WIDE, in_full_run(ARMV7, "kernel")]


def printed(guests, target, runtime, command, script, *options):
    result = guests.run(target, *options, "-c", command, "-e", script, runtime=runtime)
    assert (result.status, result.stderr) == (0, b""), result.stderr.decode()
    return result.stdout.decode().splitlines()


def values_program(programs, target, *flags):
    library = programs.build(target, SOURCES / "shelf.c", "-shared", "-fPIC")
    linked = ("-Wl,--no-as-needed", str(library), "-pthread")
    return programs.build(target, SOURCES / "values.c", *linked, *flags), library


@pytest.mark.parametrize("target", MODULES)
def test_floats_results_and_thread_local_variables(guests, programs, target):
    program, library = values_program(programs, target)
    script = f"""
        function show(number) {{ return fp_to_string(number, 2) }}
        function single(number) {{ return show(fp32_to_fp64(number)) }}
        probe process.function("scale") {{ println(single($ratio), " ", show($offset)) }}
        probe process.function("scale").return {{ println(show($return)) }}
        probe process.function("make_pair").return {{ println($return$) }}
        probe process.function("make_wide").return {{ println($return->first, $return->fourth) }}
        probe process.function("make_point").return {{ println(single($return->y)) }}
        probe process("{library}").function("tally") {{ println("shelved ", $shelved) }}
        probe process.function("checkpoint") {{
            if (++hits <= 2) println("tickets ", $tickets, " errno ", @errno)
        }}
        global hits"""
    assert printed(guests, target, "kernel", program, script) == [
        *("1.50 0.25", "4.75", "{.low=7, .high=-7}", "4043", "-2.00"),
        *("shelved 100", "tickets 5 errno 2", "shelved 100", "tickets 15 errno 9"),
    ]


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_a_parameter_that_only_the_entry_had(guests, programs, target, runtime):
    program, _ = values_program(programs, target)
    source = (SOURCES / "values.c").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "no register has" in text)
    script = f'probe process.statement("forget@values.c:{line}") {{ println($ticket) }}'
    assert printed(guests, target, runtime, program, script) == ["7", "14", "99"]


@pytest.mark.parametrize(
    "flags",
    [
        "-gsplit-dwarf",
        in_full_run("-gdwarf-4 -fdebug-types-section"),
        in_full_run("-gdwarf-5 -fdebug-types-section"),
    ],
)
def test_dwarf_in_other_units(guests, programs, flags):
    program = programs.build(AMD64, SOURCES / "names.cc", *flags.split())
    script = 'probe process.function("shop::Cart::add") { println($this->total) }'
    assert printed(guests, AMD64, "kernel", program, script) == ["0", "3", "6"]


def test_split_dwarf_that_is_missing(programs):
    program = programs.build(AMD64, SOURCES / "names.cc", "-gsplit-dwarf", "-DWITHOUT")
    (split,), reporter = program.parent.glob("*.dwo"), Recorder()
    split.unlink()
    script = f'probe process("{program}").function("main") {{ exit() }}'
    elaborate("--target", AMD64, "-e", script, reporter=reporter)
    assert [each.code for each in reporter.warnings] == ["missing-split-dwarf"]


@pytest.mark.parametrize(("target", "runtime"), [(ARM64, "kernel"), in_full_run(AMD64, "bpf")])
def test_cxx(guests, programs, target, runtime):
    script = """
        probe process.function("shop::Cart::add(int)") { println("int ", $count) }
        probe process.function("Cart::add") { if (@defined($name)) println(std_string($name)) }
        probe process.function("shop::Sh*::*") { println(@var("shop::Cart::made")) }
        probe process.function("shop::twice") { println(ppfunc(), " ", $value) }
        probe process.function("Shelf::add").return {
            println(@cast(@entry($this), "shop::Shelf")->total)
        }"""
    program = programs.build(target, SOURCES / "names.cc")
    assert printed(guests, target, runtime, program, script) == [
        *("int 3", "tea", "a name that does not fit in the object", "12", "-4"),
        *("twice<int> 1", "twice<long int> 2"),
    ]


def test_cxx_without_dwarf_is_listed_by_demangled_names(programs):
    program = programs.build(AMD64, SOURCES / "names.cc", "-g0")
    point = f'process("{program}").function("Shelf::*")'
    listed = run_process([STAPY, "--target", AMD64, "-l", point])
    assert listed.stdout.decode() == f'process("{program}").function("shop::Shelf::add")\n'


@pytest.mark.full
def test_a_debug_build_of_rust(guests, tmp_path):
    root = debian_root("amd64", ("rustc", "libstd-rust-1.63", "libstd-rust-dev"))
    libraries = {"LD_LIBRARY_PATH": f"{root}/usr/lib/x86_64-linux-gnu:{root}/usr/lib"}
    compiler = [root / "usr/bin/rustc", f"--sysroot={root}/usr", "-g", SOURCES / "shop.rs"]
    subprocess.run(compiler, cwd=tmp_path, env=os.environ | libraries, check=True)
    script = """probe process.function("shop::store::weigh") {
        print(@rust_str($label), " ", @cast($cart, "shop::store::Cart")->count)
        println(" ", $cart->note$$)
    }"""
    assert printed(guests, AMD64, "kernel", tmp_path / "shop", script) == [
        "tea 1 Some{.__0=42}",
        " 2 None",
    ]


@pytest.fixture(scope="session")
def go_program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("go")

    def build(target, *flags):
        output = directory / f"{target}{len(flags)}" / "shop"
        settings = {"GOARCH": ARCHITECTURES[target], "GOCACHE": directory / "cache"}
        command = ["go", "build", *flags, "-o", output, SOURCES / "shop.go"]
        subprocess.run(command, env=os.environ | settings | {"CGO_ENABLED": "0"}, check=True)
        return output

    return build


@pytest.mark.parametrize(("target", "runtime"), WIDE)
def test_go(guests, go_program, target, runtime):
    """The stack grows, and so moves, during the calls of deep."""
    script = """
        global calls, wrong, line
        probe process.function("main.price") {
            line = sprintf("%s %s %d", @go_string($order->Name), @go_string($label), $unit)
            line .= sprintf(" %d %d", @cast(pointer_arg(1), "main.Order")->Count, goid())
        }
        probe process.function("main.deep") { calls++ }
        probe process.function("main.deep").return {
            calls += 1000; wrong += $return != @entry($n) * (@entry($n) + 1) / 2
        }
        probe end { println(line, "\\n", calls, " ", wrong) }"""
    own, *lines = printed(guests, target, runtime, go_program(target), script)
    assert lines == [f"tea green 10 3 {own.removeprefix('goroutine ')}", "100100 0"]


@pytest.mark.parametrize(
    ("target", "runtime"), [in_full_run(AMD64, "kernel"), in_full_run(ARM64, "bpf")]
)
def test_the_calls_of_stripped_go(guests, go_program, target, runtime):
    program = go_program(target, "-ldflags=-s -w")
    trace = traced(
        guests, target, runtime, program, "--function=main.deep", "--function=main.price"
    )
    opening = ["  " * depth + "main.deep() {" for depth in range(99)]
    closing = ["  " * depth + "} /* main.deep */" for depth in reversed(range(99))]
    assert trace.trees == [["main.price();", *opening, "  " * 99 + "main.deep();", *closing]]


def python_options(target, runtime):
    root = debian_root(ARCHITECTURES[target], ("python3.11-minimal",))
    library = root / "usr/lib/python3.11"
    files = [
        SOURCES / "shop.py",
        *library.glob("*.py"),
        library / "encodings",
        library / "collections",
    ]
    place = ["--target", target, f"--runtime={runtime}", "--vm", "--vm-cpus=1", "--sysroot", root]
    return place + [f"--vm-file={each}" for each in files]


@pytest.mark.parametrize(
    ("target", "runtime"),
    [(AMD64, "kernel"), *(in_full_run(*x) for x in ((ARM64, "bpf"), (ARMV7, "kernel")))],
)
def test_python(target, runtime):
    script = """
        global calls, returns, stack, marks
        probe python3.module("shop").function("*").call { calls[funcname]++ }
        probe python3.module("sh?p").function("[fp]*").return { returns++ }
        probe python3.module("shop").function("prix*") { stack = python_sprint_backtrace() }
        probe process.mark("function__entry") { marks += user_string($arg2) == "fail" }
        probe end {
            foreach (name+ in calls) printf("%s=%d ", name, calls[name])
            printf("\\n%d %d\\n%s", returns, marks, stack)
        }"""
    command = f"/usr/bin/python3.11 -S {SOURCES}/shop.py 5"
    options = [*python_options(target, runtime), "-DMAXSTRINGLEN=900", "-c", command, "-e", script]
    result = run_process([STAPY, *options], timeout=600)
    assert result.status == 0, result.stderr.decode()
    lines = result.stdout.decode().splitlines()
    assert [line.replace(f", defined at {SOURCES}/shop.py", "") for line in lines] == [
        "135",
        "<genexpr>=11 <lambda>=1 <module>=1 Cart=1 fail=1 main=1 prix_payé=10 spin=1 total=1 ",
        "11 1",
        *("#0 prix_payé:10", "#1 Cart.total.<locals>.<genexpr>:7", "#2 Cart.total:6"),
        *("#3 main:23", "#4 <module>:1"),
    ]


@pytest.mark.parametrize(
    ("target", "runtime"), [in_full_run(AMD64, "bpf"), in_full_run(ARMV7, "kernel")]
)
def test_python_in_a_profile(target, runtime):
    options = python_options(target, runtime)
    options += ["-DSTP_NO_OVERLOAD", "-c", f"/usr/bin/python3.11 -S {SOURCES}/shop.py 6000000"]
    result = run_process([STAPY, "profile", *options, "--format=folded"], timeout=600)
    heaviest = max(result.stdout.decode().splitlines(), key=lambda line: int(line.split()[-1]))
    assert re.findall(r";([^;]+) \(\w+\.py\)", heaviest) == [
        *("Thread._bootstrap", "Thread._bootstrap_inner", "Thread.run"),
        *("main.<locals>.<lambda>", "spin"),
    ], result


def test_the_frames_of_another_python(programs, tmp_path):
    (source := tmp_path / "old.c").write_text("char _PyRuntime[8] = {1}; int main(void) {}")
    program = programs.build(AMD64, source)
    with refused("unknown-interpreter", "not CPython 3.11"):
        script = "probe process.begin { python_print_backtrace() }"
        elaborate("--target", AMD64, "-c", program, "-e", script)


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_calls_inside_a_library(guests, programs, target, runtime):
    program, _ = values_program(programs, target)
    chosen = [f"--function={each}" for each in ("work", "shelve", "tally", "close")]
    trace = traced(
        guests, target, runtime, program, "--library=shelf", "--libcalls", "--args", *chosen
    )
    assert [[re.sub(r"nothing=\S+\)", ")", line) for line in each] for each in trace.trees] == [
        ["shelve(count=20) {", "  tally(count=20) = 120;", "} = 121; /* shelve */"],
        [
            "work() {",
            *("  shelve(count=1) {", "    tally(count=1) = 101;", "  } = 102; /* shelve */"),
            *("  close();", "} = 0x0; /* work */"),
        ],
    ]


@pytest.mark.parametrize(("target", "runtime"), WIDE)
@pytest.mark.parametrize("source", ["nested.c", in_full_run("interpreter.c")])
def test_library_calls_without_a_plt(guests, programs, source, target, runtime):
    def tree(*flags):
        program = programs.build(target, SOURCES.parent / "calls" / source, *flags)
        return traced(guests, target, runtime, program, "--libcalls").trees

    assert tree("-fno-plt")[0] == tree()[0]


@pytest.mark.parametrize(("target", "runtime"), WIDE)
def test_a_per_cpu_variable(guests, target, runtime):
    script = """probe kernel.function("vfs_write") {
        println(@var("runqueues")->cpu == cpu(), @var("runqueues")->curr->pid == tid()); exit()
    }"""
    assert "11" in printed(guests, target, runtime, "echo", script)


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_a_module_that_only_its_btf_describes(runtime):
    listed = run_process(
        [STAPY, "--target", AMD64, f"--runtime={runtime}", "--without=dwarf", "-L",
         'module("loop").function("loop_queue_rq")']
    )  # fmt: skip
    assert b"$hctx:struct blk_mq_hw_ctx* $bd:" in listed.stdout, listed
