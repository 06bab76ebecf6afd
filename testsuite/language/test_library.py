"""The tapsets' functions that a data file cannot check. The others are in cases/*/library-*."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.cases import cases_in
from harness.running import (
    AMD64,
    ARM64,
    ARM64_16K,
    ARMV7,
    TIME_LIMIT,
    Recorder,
    build,
    elaborate,
    in_full_run,
    run_here,
)
from stapy.diagnostics import StapyError
from stapy.probes import type_sources
from stapy.targets.select import select_target

TARGETS = (AMD64, ARM64, ARMV7, ARM64_16K)
CASES = {case.name: case for case in cases_in("probes") if case.name.startswith("library-")}


def everywhere(quick, runtimes=("kernel", "bpf")):
    """Only `quick` is in the quick run."""
    return pytest.mark.parametrize(
        ("target", "runtime"),
        [
            (pytest.param if (target, runtime) == quick else in_full_run)(target, runtime)
            for target in TARGETS
            for runtime in runtimes
        ],
    )


def in_modules(quick):
    return everywhere((quick, "kernel"), ["kernel"])


def built_for(target, runtime, script, *arguments):
    return build("--target", target, f"--runtime={runtime}", "--vm", "-e", script, *arguments)


def lines_of(result):
    assert result.status == 0, result.stderr
    return result.stdout.decode().splitlines()


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("library-files", ARMV7),
        *(in_full_run(name, ARM64_16K) for name in ("library-files", "library-memory")),
        *(in_full_run(name, AMD64) for name in ("library-tasks", "library-sockets-signals")),
    ],
)
def test_the_headers_are_enough(name, target, guests, programs, monkeypatch):
    """A type that they lack would start the download of the DWARF, even in `@defined`."""
    missing = set()
    find = type_sources._KernelDeclarations._from_headers

    def noting(self, keyword, type_name):
        return find(self, keyword, type_name) or missing.add(type_name)

    monkeypatch.setattr(type_sources._KernelDeclarations, "_from_headers", noting)
    arguments = programs.arguments_for(CASES[name], target)
    CASES[name].check(guests.run(target, "--without=dwarf,btf", *arguments))
    assert missing <= (set() if target == ARMV7 else {"mount"}), "which the BTF has"


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].runs_on("bpf", None)])
def test_the_cases_with_bpf_on_the_newest_kernel(name, guests, programs):
    arguments = programs.arguments_for(CASES[name], ARM64_16K)
    CASES[name].check(guests.run(ARM64_16K, *arguments, runtime="bpf"))


def test_types_come_from_btf_even_where_there_is_dwarf(monkeypatch):
    monkeypatch.delattr("stapy.debuginfo.dwarf.types.DwarfTypes.named")
    assert elaborate("--target", AMD64, "-p2", "-e", "probe begin { print(task_uid(0)) }").program


@everywhere((ARM64, "kernel"))
def test_ids_in_the_runners_namespace(target, runtime, guests):
    script = """probe syscall.umask {
      t = task_current()
      if (mask != 0123) next
      printdln(" ", ns_pid(), ns_ppid(), ns_pgrp(), ns_sid(), ns_tid(), task_ns_pid(t))
      printdln(" ", task_ns_tid(t), task_ns_pid(pid2task(1)), pid() != ns_pid(), is_myproc())
      printdln(" ", ns_uid(), ns_euid(), ns_gid(), ns_egid())
      printdln(" ", task_ns_uid(t), task_ns_euid(t), task_ns_gid(t), task_ns_egid(t))
    }"""
    command = "setsid sh -c 'umask 0123; echo $$ $PPID >&2'"
    built = built_for(target, runtime, script, "-c", command)
    is_inside = int(runtime == "kernel")  # BPF's runner does not find its own ID from there.
    result = guests.shell(target, "unshare -pf " * is_inside + '"$@"', built)
    pid, parent = result.stderr.decode().split()
    assert lines_of(result) == [
        f"{pid} {parent} {pid} {pid} {pid} {pid}",
        f"{pid} {1 - is_inside} {is_inside} 1",
        *["0 0 0 0"] * 2,
    ]


@everywhere((AMD64, "kernel"))
def test_block_devices_and_inodes(target, runtime, guests):
    script = """probe kprobe.function("invalidate_bdev") {
      if (execname() != "blockdev") next
      disk = @cast(pointer_arg(1), "block_device", "kernel")->bd_disk
      printdln(" ", bdevname(pointer_arg(1)), disk_name(disk, 2), bdevname(0))
    }
    probe syscall.umask {
      if (mask != 0123) next
      for (fd = 5; fd <= 6; fd++) println(inode_path(task_fd_lookup(task_current(), fd)->f_inode))
    }"""
    command = "blockdev --flushbufs /dev/ram1; exec 5</proc/sys/kernel/ostype 6</dev; umask 0123"
    built = built_for(target, runtime, script, "-c", command)
    driver = select_target(Recorder(), name=target).kernel.module_file("brd")
    built.files.append(driver)
    result = guests.shell(target, f'insmod {driver} rd_nr=2 && "$@"; rmmod brd', built)
    assert lines_of(result) == ["ram1 ram1p2 N/A", "/proc/sys/kernel/ostype", "/dev"]


@everywhere((ARMV7, "kernel"))
def test_asking_the_runner_from_an_event(target, runtime, guests):
    script = """global n
    probe syscall.umask {
      if (mask != 0123) next
      println(++n)
      switch_file()
      if (n == 2) system("echo started >&2")
    }
    probe timer.ms(1) { name = pid2execname(stp_pid()) }
    global name
    probe end { println(name == execname()) }"""
    built = built_for(target, runtime, script, "-c", "(umask 0123); (umask 0123); sleep 0.2")
    show = 'cd /dev/shm; "$@" -o out; grep . out*; rm out*'
    result = guests.shell(target, show, built)
    assert lines_of(result) == ["out:1", "out.1:2", "out.2:1"]
    assert result.stderr == b"started\n"


def test_argv_has_every_argument():
    script = 'probe oneshot { printdln(" ", argc, argv[1], argv[500], argv_500) }'
    assert run_here("-e", script, *range(1, 501)) == (0, b"500 1 500 500\n", b"")


def test_system_runs_every_command_without_filling_the_machine(tmp_path):
    # No command gets past the opening of the FIFO until all have been asked for.
    done = tmp_path / "done"
    os.mkfifo(done)
    script = f"""probe begin {{ for (i = 0; i < 260; i++) system("exec <{done}; echo ran") }}
    probe begin {{ exit() }}
    probe end {{ println("end") }}"""
    command = build("--runtime=user", "-e", script).command
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as runner:
        assert runner.stdout.readline() == b"end\n"
        children = Path(f"/proc/{runner.pid}/task/{runner.pid}/children")
        assert len(children.read_text().split()) == 256
        with done.open("w"):
            output, errors = runner.communicate(timeout=TIME_LIMIT)
    assert (output, errors) == (b"ran\n" * 260, b"")


@in_modules(ARM64)
def test_the_machine_and_its_logs(target, runtime, guests, programs):
    script = """probe process(@1).function("steps").label("done") {
      println(pnlabel())
      print_regs()
      printf("%x\\n", u_register("sp"))
    }
    probe begin {
      println(module_name())
      printf("%s %d\\n", sprint_loadavg(), get_loadavg_index(0))
      cycles = get_cycles()
      before = local_clock_us(); mdelay(20); udelay(10500); udelay(-1)
      println(local_clock_us() - before >= 30000 && get_cycles() - cycles >= 30000)
      printk(6, "to the log, with 100%s"); ftrace("to the trace")
      try { mdelay(10001) } catch (cause) { println(cause) }
      try { printk(8, "") } catch (cause) { println(cause) }
      try { println(get_loadavg_index(3)) } catch (cause) { println(cause) }
      try { println(pnlabel()) } catch (cause) { println(cause) }
    }"""
    program = programs.build(target, "../debuginfo/lines.c")
    options = ("-g", "-m", "named", "-DSTP_NO_OVERLOAD", "-c", program, program)
    session = """cut -d' ' -f1-3 /proc/loadavg; "$@"; cut -d' ' -f1-3 /proc/loadavg
    dmesg -r | grep 'to the log' | tail -1
    grep 'to the trace' /sys/kernel/tracing/trace | tail -1"""
    text = "\n".join(
        lines_of(guests.shell(target, session, built_for(target, runtime, script, *options)))
    )
    before, name, load, waited, *rest = text.splitlines()
    *_, stack_pointer, after, logged, traced = rest
    assert (name, waited) == ("named", "1")
    averages, _, whole = load.rpartition(" ")
    assert averages.startswith(f"{whole}.")
    for ours, *theirs in zip(
        *(map(float, x.split()) for x in (averages, before, after)), strict=True
    ):
        assert min(theirs) - 0.2 <= ours <= max(theirs) + 0.2
    assert rest[:5] == [
        "a delay may last at most 10 seconds",
        "there is no log level 8: they go from 0 to 7",
        "there is no load average 3: use 0, 1 or 2",
        "pnlabel() is for .label probes",
        "done",
    ]
    assert re.search(rf"\br?sp +0*{stack_pointer}\b", text)
    assert re.fullmatch(r"<6>\[.*\] to the log, with 100%s", logged)
    assert traced.endswith(": to the trace")


@pytest.mark.full
@pytest.mark.parametrize("target", [AMD64, ARMV7, ARM64_16K])
def test_dump_stack_and_panic(target, guests):
    built = built_for(target, "kernel", "probe oneshot { dump_stack() }", "-g")
    with pytest.raises(StapyError, match="dump_stack"):
        guests.execute(target, *built)
    built = built_for(target, "kernel", 'probe begin { panic("asked for, 100%s") }', "-g")
    with pytest.raises(StapyError, match="not syncing: asked for, 100%s"):
        guests.execute(target, *built)


@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_a_timer_reads_and_restarts_a_queue_that_events_fill(runtime, guests):
    script = """global clock, is_shown
    function qs_time() { return clock }
    probe syscall.umask {
      if (mask != 0123) next
      clock += 100; qs_wait("q"); clock += 100; qs_run("q"); clock += 200; qs_done("q")
    }
    probe timer.ms(50) {
      if (clock < 800 || is_shown++) next
      qsq_print("q"); qsq_start("q"); qsq_print("q"); exit()
    }"""
    command = "(umask 0123); (umask 0123); sleep 60"
    assert lines_of(guests.run(AMD64, "-e", script, "-c", command, runtime=runtime)) == [
        "q: 2857.142 ops/s, 0.285 qlen, 300 await, 200 svctm, 28% wait, 57% util",
        "q: 0.000 ops/s, 0.000 qlen, 0 await, 0 svctm, 0% wait, 0% util",
    ]
