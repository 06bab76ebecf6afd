"""Backtraces in guests. cases/probes has more, under names that end in -backtraces."""

import re
import shutil
import subprocess
from itertools import pairwise, product

import pytest

from harness.cases import cases_in
from harness.linkers import LINKERS
from harness.running import (
    AMD64,
    ARM64,
    ARM64_16K,
    ARMV7,
    ARMV7_6_12,
    STAPY,
    Recorder,
    build,
    in_full_run,
    run_process,
)
from stapy.run.qemu import Guest, GuestOptions
from stapy.targets.select import select_target

CASES = {case.name: case for case in cases_in("probes")}
RUNTIMES = ("kernel", "bpf")
SIGNING = "-mbranch-protection=standard"
CALLERS = {
    "leaf": {"plain"},
    "plain": {"variable_frame", "recursive"},
    "variable_frame": {"large_frame"},
    "large_frame": {"aligned_frame"},
    "aligned_frame": {"spin"},
    "recursive": {"recursive", "spin"},
    "spin": {"main"},
}


def stacks_for(programs, target, *flags):
    return programs.build(target, "stacks.c", "-pthread", "-fomit-frame-pointer", *flags)


def output_of(result):
    assert result.status == 0, result.stderr.decode()
    return result.stdout.decode()


def tool_for(target, name):
    return select_target(Recorder(), name=target).user_cross_compile + name


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_formats(runtime, guests, programs):
    program = stacks_for(programs, AMD64)
    script = """global done
        probe process.function("leaf") {
          if (done++) next
          print_ubacktrace(); print_ubacktrace_brief(); print_ubacktrace_fileline()
          print_usyms(ucallers(0)); print_ubacktrace(uaddr(), register("rsp"), 0); print_backtrace()
        }"""
    result = guests.run(AMD64, "-DMAXBACKTRACE=2", "-e", script, "-c", program, runtime=runtime)
    shapes = re.sub(r"0x[0-9a-f]+|(?<=:)\d+", "N", output_of(result)).replace(str(program), "FILE")
    full = [" N : leaf+N/N [FILE]", " N : plain+N/N [FILE]"]
    assert re.sub(r"/\S*/stacks.c", "SOURCE", shapes).splitlines() == [
        *full,
        *("leaf+N", "plain+N"),
        *(line.replace(" [", " at SOURCE:N [") for line in full),
        full[0],
        *full,
        '<no kernel backtrace at process("FILE").function("leaf@SOURCE:N")>',
    ]


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("target", [AMD64, ARMV7, ARM64_16K])
def test_lists_of_addresses_are_named(target, runtime, guests, programs):
    script = """global done
        probe process.function("leaf") { if (!done++) print_ustack(ucallers(0)) }
        probe kprobe.function("do_exit") {
          if (pid() != target() || tid() != pid()) next
          print_syms(callers(0)); print_stack(callers(0)); print(sprint_syms(callers(0)))
        }"""
    program = stacks_for(programs, target)
    result = guests.run(target, "-e", script, "-c", program, runtime=runtime)
    shapes = re.sub(r"0x[0-9a-f]+", "N", output_of(result)).replace(str(program), "FILE")
    kernel = "do_exit+N/N [kernel]"
    assert shapes.splitlines() == [" N : leaf+N/N [FILE]", *[f" N : {kernel}"] * 2, kernel]


@pytest.mark.parametrize(
    ("target", "runtime"), [(AMD64, "kernel"), (ARM64, "kernel"), in_full_run(ARM64, "bpf")]
)
def test_malloc_with_its_arguments_and_callers(target, runtime, guests, programs):
    libc = subprocess.check_output(
        [tool_for(target, "gcc"), "-print-file-name=libc.so.6"], text=True
    )
    script = """probe process(@1).function("malloc") {
          if ((size = ulong_arg(1)) != 12345 && size != 4243) next
          print(size)
          for (i = 0; name != "main"; i++) print(" ", name = usymname(ustack(i)))
          println("")
        }"""
    result = guests.run(
        target, "-e", script, libc.strip(), "-c", stacks_for(programs, target), runtime=runtime
    )
    assert output_of(result) == "12345 malloc allocate main\n4243 malloc strdup allocate main\n"


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64), in_full_run(ARM64)])
def test_every_frame_is_right_wherever_a_program_is_interrupted(target, guests, programs):
    script = """global seen
        probe timer.ms(2) { if (execname() == "stacks") seen[ubacktrace()] <<< 1 }
        probe end { foreach (s in seen) print(@count(seen[s]), "\\n", sprint_ustack(s), "=") }"""
    options = ["--ldd", "-DMAXSTRINGLEN=1024", "-DMAXACTION_INTERRUPTIBLE=100000"]
    # The timer stays on the CPU that starts it.
    built = build(
        *("--runtime=kernel", "--target", target, *options, "-e", script),
        *("-c", f"{stacks_for(programs, target)} spin"),
    )
    whole = 0
    for sample in output_of(guests.shell(target, 'taskset 1 "$@"', built)).split("=")[:-1]:
        names = re.findall(r"(?m)^(\w+)\+0x\w+ \[stacks\]$", sample)
        if "spin" in names or "aligned_frame" in names[:5]:
            names = names[: names.index("main") + 1]
            assert all(b in CALLERS[a] for a, b in pairwise(names)), sample
            whole += int(sample.partition("\n")[0])
    assert whole > 50


@pytest.mark.parametrize(
    ("target", "runtime"),
    [
        (ARM64, "kernel"),
        in_full_run(AMD64, "kernel"),
        in_full_run(ARMV7, "kernel"),
        in_full_run(ARM64, "bpf"),
    ],
)
def test_the_caller_is_right_at_every_line_of_a_kernel_function(target, runtime, guests, programs):
    script = """global callers
        probe kernel.statement("vfs_write@fs/read_write.c:*") {
          if (execname() != "shop") next
          callers[symname(stack(0)), symname(stack(1)), symname(stack(2)) =~ "sys"] <<< 1
        }
        probe end {
          foreach ([a, b, c] in callers) printdln(" ", a, b, c, @count(callers[a, b, c]) > 5)
        }"""
    plugin = programs.build(target, "plugin.c", "-shared", "-fPIC")
    command = f"{programs.build(target, 'shop.c')} {plugin}"
    result = guests.run(target, "-e", script, "--vm-file", plugin, "-c", command, runtime=runtime)
    assert output_of(result) == "vfs_write ksys_write 1 1\n"


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64), in_full_run(ARM64)])
def test_a_program_that_is_stripped_on_the_target(target, guests, programs, tmp_path):
    case = CASES["user-backtraces"]
    program = shutil.copy(stacks_for(programs, target), tmp_path)
    options = ["--runtime=kernel", "--target", target, *case.words("options")]
    built = build(*options, "-c", program, case.script, program)
    subprocess.run([tool_for(target, "strip"), program], check=True)
    case.check(guests.execute(target, *built))


def test_callers_that_only_the_exception_index_describes(guests, programs):
    program = stacks_for(programs, ARMV7, "-g0", "-funwind-tables")
    script = CASES["user-backtraces"].script.read_text().replace("$scene", "pointer_arg(1)")
    options = CASES["user-backtraces"].words("options")
    CASES["user-backtraces"].check(
        guests.run(ARMV7, *options, "-e", script, program, "-c", program)
    )


def test_a_mark_in_code_that_only_the_exception_index_describes(guests, programs):
    program = stacks_for(programs, ARMV7, "-g0", "-funwind-tables")
    script = 'probe process.mark("watching") { printdln(" ", probefunc(), usymname(ustack(1))) }'
    result = guests.run(ARMV7, "-e", script, "-c", program)
    assert output_of(result) == "watched main\nwatched watched\n"


def test_a_trace_goes_on_where_only_the_code_describes_the_frame(guests, programs):
    program = stacks_for(programs, ARMV7, "-g0")
    script = 'probe process.function("leaf") { print(sprint_ubacktrace()) }'
    names, expected = (
        re.findall(
            r"(?m)^[a-z_]\w+", output_of(guests.run(ARMV7, "--ldd", "-e", script, "-c", each))
        )
        for each in (program, stacks_for(programs, ARMV7))
    )
    assert names == expected
    assert names.count("leaf") == 9 <= names.count("main") + names.count("clone") + 1


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_a_library_without_tables_ends_the_trace_with_a_warning(runtime, guests, programs):
    script = 'probe process.function("compare") { print(sprint_ubacktrace()) }'
    result = guests.run(AMD64, "-e", script, "-c", stacks_for(programs, AMD64), runtime=runtime)
    assert re.fullmatch(r"compare\+0x0 \[stacks\]\n0x\w+ \[libc.so.6\+0x\w+\]\n", output_of(result))
    assert result.stderr.count(b"libc.so.6 has no tables in this script") == 1


def test_a_file_of_d_is_used_only_if_it_is_the_same_build(guests, programs, tmp_path):
    program = shutil.copy(stacks_for(programs, AMD64), tmp_path)
    script = """probe kprobe.function("kill_pid_info") {
          if (execname() == "stacks") { println(usymname(uaddr())); exit() }
        }"""
    arguments = ["--runtime=kernel", "--target", AMD64, "-d", program, "-e", script]
    built = build(*arguments, "-c", f"env {program}")
    assert output_of(guests.execute(AMD64, *built)) == "interrupted\n"

    shutil.copy(stacks_for(programs, AMD64, "-O1"), program)
    result = guests.execute(AMD64, *built)
    assert re.fullmatch(r"0x\w+\n", output_of(result))
    assert b"stacks is not the build that the script has tables for" in result.stderr


@pytest.mark.full
def test_signed_return_addresses(programs):
    target = select_target(Recorder(), name=ARM64)
    options = GuestOptions(qemu_arguments=("-cpu", "max,pauth-impdef=on,sve=off"))
    with Guest(target, [], options, Recorder()) as guest:
        assert b"paca" in guest.run(["cat", "/proc/cpuinfo"]).stdout
        for name, runtime in product(("user-backtraces", "kernel-backtraces"), RUNTIMES):
            case = CASES[name]
            arguments = programs.arguments_for(case, ARM64, SIGNING)
            built = build(f"--runtime={runtime}", "--target", ARM64, "--vm", *arguments)
            guest.put(built.files)
            case.check(guest.run(built.command))


@pytest.mark.full
def test_an_older_x86_kernel(guests, programs):
    for case in (CASES["user-backtraces"], CASES["kernel-return-backtraces"]):
        case.check(guests.run("debian11-amd64", *programs.arguments_for(case, "debian11-amd64")))


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_32_bit_program_under_an_arm64_kernel(runtime, guests, programs):
    target = "debian11-arm64-armhf"
    script = """probe kprobe.function("kill_pid_info") {
          if (execname() != "stacks") next
          println(usymname(ustack(0)), " ", usymname(ustack(1)))
          exit()
        }"""
    result = guests.run(target, "-e", script, "-c", stacks_for(programs, target), runtime=runtime)
    assert output_of(result) == "interrupted main\n"


@pytest.mark.full
def test_bpf_unwinds_by_the_kernels_exception_index_as_a_module_does():
    """From a tracepoint, a kprobe and a return, through a module and a replaced return address."""
    script = """
        function show(event) {
          if (execname() != "losetup" || seen[event]++) return;
          for (frame = tokenize(backtrace(), " "); frame != ""; frame = tokenize("", " "))
            if ((name = symname(strtol(frame, 16))) !~ "^__(bpf_trace|traceiter|sys_trace)|^ret_")
              traces[event] .= " " . name
        }
        global seen, traces, returns
        probe kprobe.function("fget") { if (modname(stack(1)) == "loop") show("call") }
        probe kprobe.function("fget").return { if (modname(stack(0)) == "loop") show("return") }
        probe kernel.trace("sched_process_exit") { show("tracepoint") }
        probe kprobe.function("blkdev_ioctl").return, kprobe.function("blkdev_ioctl").return,
              kprobe.function("do_group_exit").return { returns++ }
        probe end { foreach (event+ in traces) println(event, traces[event]); delete returns }
    """
    options = ["--target", ARMV7_6_12, "--vm", "--vm-module=loop", "-w", "-e", script, "-c"]
    options += ["mknod /tmp/loop b 7 0; seq 999 > /tmp/disk; losetup /tmp/loop /tmp/disk"]
    by_module, by_bpf = (
        output_of(run_process([STAPY, f"--runtime={runtime}", *options], timeout=300))
        for runtime in ("kernel", "bpf")
    )
    assert by_bpf == by_module
    assert len(re.findall("loop_configure lo_ioctl .*sys_ioctl\n", by_bpf)) == 2, by_bpf
    assert "tracepoint do_exit do_group_exit" in by_bpf


@pytest.mark.parametrize("target", [ARM64, in_full_run(AMD64), in_full_run(ARMV7_6_12)])
def test_kernel_return_probes_with_bpf(target, guests, programs):
    case = CASES["kernel-return-backtraces"]
    case.check(guests.run(target, *programs.arguments_for(case, target), runtime="bpf"))


@pytest.mark.full
@pytest.mark.parametrize(
    "flags", [["-no-pie", "-fno-pie"], ["-static"], LINKERS["lld"], ["-O0"]], ids=lambda x: x[0]
)
def test_other_builds(flags, guests, programs):
    case = CASES["user-backtraces"]
    result = guests.run(AMD64, *programs.arguments_for(case, AMD64, *flags))
    # The C library's frames are a static program's own.
    own = re.sub(rb"( (qsort_r|qsort|__restore_rt|\*))+", b" *", result.stdout)
    case.check(result._replace(stdout=own))


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_a_library_that_is_opened_later_and_a_tracepoint(runtime, guests, programs):
    plugin = programs.build(ARM64, "plugin.c", "-shared", "-fPIC")
    script = """probe process(@1).function("restock") {
          printdln(" ", usymname(ustack(0)), usymname(ustack(1)), umodname(uaddr()) == @1)
        }
        probe kernel.trace("sched_process_fork") {
          if (execname() != "shop") next
          for (i = 0; isinstr(symname(stack(i)), "_sched_process_fork");) i++
          println(symname(stack(i)), " ", usymname(ustack(2)))
        }"""
    command = f"{programs.build(ARM64, 'shop.c', '-O1', '-fno-inline')} {plugin}"
    options = ["--ldd", "--vm-file", plugin, "-c", command]
    result = guests.run(ARM64, "-e", script, plugin, *options, runtime=runtime)
    assert output_of(result) == "restock use_plugin 1\n" * 2 + "kernel_clone main\n"


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_frames_of_a_kernel_module(runtime):
    script = """probe kprobe.module("loop").function("lo_release") {
          printdln(" ", modname(addr()), isinstr(symdata(addr()), " [loop]"), modname(stack(1)))
          exit()
        }"""
    options = ["--target", ARM64, "--vm", "--vm-module=loop", f"--runtime={runtime}"]
    command = "sh -c 'mknod /tmp/loop b 7 0; cat /tmp/loop'"
    result = run_process(
        [STAPY, *options, "--all-modules", "-d", "loop", "-e", script, "-c", command]
    )
    assert output_of(result) == "loop 1 kernel\n"


@pytest.mark.full
def test_the_source_lines_of_the_kernel(guests):
    script = """probe kprobe.function("write_null") {
          if (execname() != "dd") next
          print_backtrace_fileline()
          printdln(" ", symfile(addr()) . ":" . symline(addr()) == symfileline(addr()), symfile(16))
        }"""
    command = "dd if=/dev/zero of=/dev/null count=1"
    *frames, last = output_of(guests.run(ARMV7, "-e", script, "-c", command)).splitlines()
    found = [re.match(r" (0x\w+) : .* at \S*/(\S+) ", frame).groups() for frame in frames[:4]]
    # This kernel runs where it was linked, and all but the first address follow a call.
    addresses = [hex(int(address, 16) - bool(i)) for i, (address, _) in enumerate(found)]
    vmlinux = select_target(Recorder(), name=ARMV7).kernel.vmlinux
    command = [tool_for(ARMV7, "addr2line"), "-se", vmlinux, *addresses]
    expected = re.findall(r"(?m)^\S+", subprocess.check_output(command, text=True))
    assert [place for _, place in found] == expected
    assert last == "1 0x10"


@pytest.mark.full
def test_a_probe_on_a_return_instruction_knows_its_caller(guests, programs):
    script = 'probe process.function("watched").return { println(probefunc()) }'
    program = stacks_for(programs, ARMV7, "-marm")
    result = guests.run(ARMV7, "-e", script, "-c", program, runtime="bpf")
    assert output_of(result) == "watched\nmain\n"
