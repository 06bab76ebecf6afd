"""Profiles of Debian's stripped programs reach the start of the program or of the thread."""

import io
import re
import shlex
from collections import Counter

import pytest

from bed.roots import debian_root
from bed.stage import ARCHITECTURES, Stage
from bed.workloads import WORKLOADS
from harness.reports import SOURCES, profile_for
from harness.running import (
    AMD64,
    ARM32_ON_ARM64,
    ARM64,
    ARMV7,
    STAPY,
    Recorder,
    build,
    in_full_run,
    run_process,
)
from stapy.report.code_files import CodeFiles
from stapy.report.formats import write_report
from stapy.targets.select import select_target

EVERYWHERE = [
    in_full_run(target, runtime)
    for target in (ARMV7, ARM32_ON_ARM64, ARM64, AMD64)
    for runtime in ("kernel", "bpf")
]
# The loader runs before there is a main.
STARTS = r";(main|__libc_start_main\w*|start_thread|_start|_dl_?start\w*|ld-[^;]*)[; ]"
SHELL = """
    "$@" -o /tmp/trace >&2 & until [ -s /tmp/trace ]; do kill -0 $! || exit; sleep 0.1; done
    {work} > /dev/null; kill $!; wait $!; cat /tmp/trace"""


def stacks_of(name, trace, stage):
    """How many of a program's samples are whole, and how many are cut."""
    described = select_target(Recorder(), name=stage.target, sysroot=stage.sysroot)
    output, files = io.BytesIO(), CodeFiles(lambda: described, [stage.preloaded], Recorder())
    print(write_report(trace.splitlines(keepends=True), "folded", output, files))
    return shares_of(name, output.getvalue().decode())


def shares_of(name, folded):
    counts = Counter()
    for line in folded.splitlines():
        user_part = re.sub(r";[^;]*_\[k\]", "", line)
        if user_part.startswith(f"{name};"):
            is_whole = "[cut]" not in line and bool(re.search(STARTS, user_part))
            counts[is_whole] += int(line.split()[-1])
            print(*[] if is_whole else [user_part[:200]], end="" if is_whole else "\n")
    print("whole", counts[True], "of", counts.total())
    return counts


def profile_of(stage, runtime, work, *options):
    built = profile_for(
        stage.target,
        runtime,
        "--frequency=499",
        "-DSTP_NO_OVERLOAD",
        "--sysroot",
        stage.sysroot,
        *options,
    )
    files = [each for each in built.files if not each.is_relative_to(stage.sysroot)]
    guests = stage.guests("kernel")
    try:
        result = guests.shell(stage.target, SHELL.format(work=work), built._replace(files=files))
    finally:
        guests.stop()
    assert result.status == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
@pytest.mark.parametrize("name", ["sqlite3", "curl", "python3"])
def test_a_stock_program(name, target, runtime, programs, tmp_path):
    stage = Stage(WORKLOADS[name], target, tmp_path, programs, has_debug_files=False)
    work = f"for i in 1 2 3 4 5 6; do {shlex.join(stage.guest_command)}; done"
    trace = profile_of(stage, runtime, work, "-d", stage.program)
    counts = stacks_of(stage.program.rpartition("/")[2], trace, stage)
    assert counts[True] >= 0.95 * counts.total() > 40


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_a_web_server_that_starts_later_in_a_root_of_its_own(target, runtime, programs, tmp_path):
    stage = Stage(WORKLOADS["nginx"], target, tmp_path, programs, has_debug_files=False)
    load = programs.build(target, SOURCES / "requests.c", "-static")
    work = f"""
        chroot /stage {shlex.join(stage.workload.command)} & server=$!
        {load} {stage.port} 1500; kill $server; wait $server"""
    trace = profile_of(stage, runtime, f"({work})", "--vm-file", load)
    counts = stacks_of("nginx", trace, stage)
    assert counts[True] >= 0.95 * counts.total() > 100


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_a_program_of_musl(target, runtime, programs):
    root = debian_root(ARCHITECTURES[target], ("musl", "musl-dev"))
    (loader,), (libraries,) = root.glob("lib/ld-musl-*"), root.glob("usr/lib/*-musl*")
    flags = ["-s", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-nostdlib"]
    flags += [
        "-Wl,--no-as-needed",
        "-nostdinc",
        f"-isystem{root}/usr/include/{libraries.name}",
        libraries / "Scrt1.o",
    ]
    flags += [*root.glob("lib/*-musl*/libc.so"), "-lgcc", f"-Wl,-dynamic-linker,/lib/{loader.name}"]
    program = programs.build(target, SOURCES / "sorting.c", *map(str, flags))
    options = ["--target", target, f"--runtime={runtime}", "--vm", "--sysroot", root, "-c", program]
    result = run_process(
        [STAPY, "profile", *options, "--frequency=499", "-DSTP_NO_OVERLOAD", "--format=folded"],
        timeout=600,
    )
    assert result.status == 0, result.stderr
    print(result.stderr.decode())
    counts = shares_of("sorting", result.stdout.decode())
    assert counts[True] >= 0.95 * counts.total() > 40


@pytest.mark.parametrize(("target", "runtime"), [in_full_run(ARMV7, "kernel")])
def test_a_leak_in_a_library_that_nginx_has_preloaded(target, runtime, programs, tmp_path):
    stage = Stage(WORKLOADS["nginx"], target, tmp_path, programs, has_debug_files=False)
    library = programs.build(
        target, SOURCES / "leaky_log.c", "-shared", "-fPIC", "-g0", "-nostdlib"
    )
    load = programs.build(target, SOURCES / "requests.c", "-static")
    options = ["--target", target, f"--runtime={runtime}", "--vm", "--sysroot", stage.sysroot]
    options += ["--ldd", "-d", library, "--vm-file", load, "-E", 'probe begin { println("ready") }']
    built = build(*options, SOURCES.parents[2] / "examples/tools/leaks.stp", stage.program)
    work = f"""(
        mkdir -p /stage{library.parent}; touch /stage{library}
        mount --bind {library} /stage{library}
        LD_PRELOAD={library} chroot /stage {shlex.join(stage.workload.command)} & server=$!
        {load} {stage.port} 300; kill $server; wait $server)"""
    guests = stage.guests(runtime)
    try:
        files = [each for each in built.files if not each.is_relative_to(stage.sysroot)]
        result = guests.shell(target, SHELL.format(work=work), built._replace(files=files))
    finally:
        guests.stop()
    assert result.stdout.count(b"\n") > 2, result
    _, heading, *frames = result.stdout.decode().splitlines()
    assert heading == "1200000 bytes in 300 blocks", result
    names = re.findall(r": (\w+)\+", "".join(frames))
    assert names[:2] == ["remember_peer", "accept4"]
    assert names[2 : names.index("main")][0] == "ngx_event_accept"
