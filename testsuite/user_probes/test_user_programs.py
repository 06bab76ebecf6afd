"""Programs are found wherever they are, and run under probes just as they do without."""

import platform
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness.debuginfo import build as compile_for
from harness.linkers import LINKERS
from harness.running import (
    AMD64,
    ARM64,
    ARM64_16K,
    ARMV7,
    MAIN_TARGETS,
    STAPY,
    Recorder,
    build,
    in_full_run,
    run_process,
)
from stapy.elf.file import ElfFile
from stapy.targets.select import select_target

EVERYWHERE = """
probe process(@1).function("*").call, process(@1).plt, process(@1).statement("*@arithmetic.c:*") {
  entered[ppfunc()] = 1
}
probe process(@1).function("*").return, process(@1).plt.return? { returned[ppfunc()] = 1 }
probe process(@1).mark("blend") { marked = $arg3 }
probe end {
  foreach (name+ in returned) if (name in entered) printf("%s ", name)
  println(marked)
}
global entered, returned, marked
"""
SALES = """
probe begin { println("ready") }
probe process(@1).mark("sale") { printf("sale %c\\n", $arg1); exit() }
"""


def module(target, *arguments):
    return build("--runtime=kernel", "--target", target, *arguments)


@pytest.mark.parametrize(
    ("target", "level", "runtime"),
    [
        *((target, "-O2", "kernel") for target in MAIN_TARGETS),
        *(in_full_run(target, "-O0", "kernel") for target in (*MAIN_TARGETS, ARM64_16K)),
        *(in_full_run(target, "-O2", "bpf") for target in (ARM64, ARMV7)),
    ],
)
def test_output_and_status_are_those_of_an_untraced_run(target, level, runtime, guests, programs):
    program = programs.build(target, "arithmetic.c", level)
    steps = f"""
        echo '{program} one two; echo status $?' > /tmp/steps
        sh /tmp/steps > /tmp/untraced; "$@" -c 'sh /tmp/steps > /tmp/traced'
        cmp /tmp/untraced /tmp/traced && tail -2 /tmp/traced
    """
    built = build(f"--runtime={runtime}", "--target", target, "-e", EVERYWHERE, program)
    result = guests.shell(target, steps, built)
    probed, *output = result.stdout.decode().splitlines()
    assert output == ["3 arguments, errno 34, 3 calls", "status 59"], result
    expected = {"blend", "compare", "main", "mean", "mix", "stretch", "turn"}
    expected |= set() if (runtime, target) == ("bpf", ARMV7) else {"printf", "qsort"}
    assert expected | {"square", "3"} <= set(probed.split())


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_the_marks_of_debians_python(runtime, guests, tmp_path):
    python = Path("/usr/bin/python3").resolve()
    target = {"x86_64": AMD64, "aarch64": ARM64}[platform.machine()]
    program = tmp_path / "tower.py"
    program.write_text(
        "import gc\n"
        "def hanoi(n):\n"
        "    return 2 * hanoi(n - 1) + 1 if n else 0\n"
        "gc.disable(); print(hanoi(5)); gc.collect(1)\n"
    )
    script = """
        probe process("python3").provider("python").mark("function-return") {
          if (user_string($arg1) == @1) printf("%s:%d\\n", user_string($arg2), $arg3)
          if (user_string($arg2) == "hanoi") is_late = 1
        }
        probe process("python3").mark("gc__start") { if (is_late && !seen++) println("gc ", $arg1) }
        global is_late, seen
    """.replace("python3", str(python))
    encodings = f"/usr/lib/{python.name}/encodings"
    result = guests.run(
        target,
        *("--vm-file", program, "--vm-file", encodings, "-e", script, program),
        *("-c", f"PYTHONHOME=/usr {python} -S {program} >&2"),
        runtime=runtime,
    )
    assert (result.status, result.stderr) == (0, b"31\n")
    assert result.stdout == b"hanoi:3\n" * 6 + b"gc 1\n<module>:4\n"


@pytest.mark.parametrize(
    ("target", "runtime"),
    [(ARM64, "kernel"), (ARM64, "bpf"), in_full_run(AMD64, "kernel"), in_full_run(ARMV7, "kernel")],
)
def test_a_library_is_probed_only_in_the_program_that_is_named(
    target, runtime, guests, programs, tmp_path
):
    shop = programs.build(target, "shop.c")
    plugin, twin = programs.build(target, "plugin.c", "-shared", "-fPIC"), tmp_path / "twin"
    shutil.copy(shop, twin)
    script = """
        probe process(@1).library(@2).mark("*") { println(execname(), " ", $arg1) }
        probe process(@1).library(@2).function("restock").return { println($return) }
    """
    command = f"{twin} {plugin}; {shop} {plugin}; {twin} {plugin}"
    arguments = ("--vm-file", twin, "-c", command, "-e", script, shop, plugin)
    result = guests.run(target, *arguments, runtime=runtime)
    assert result.stdout == b"shop 10\n11\nshop 20\n21\n"


def test_a_linked_library_is_found_by_its_name(guests, programs):
    script = 'probe process.library("libc").function("qsort") { println(ulong_arg(2)) }'
    program = programs.build(ARM64, "arithmetic.c", "-O2")
    assert guests.run(ARM64, "-e", script, "-c", f"{program} > /dev/null").stdout == b"4\n"


def test_a_command_without_a_directory_is_found_in_path(programs, monkeypatch):
    program = programs.build(ARM64, "marks.c")
    monkeypatch.setenv("PATH", f"{program.parent}:{Path(sys.executable).parent}:/usr/bin:/bin")
    script = 'probe process("marks").mark("opened"), process.mark("twelve") { println($$name) }'
    result = run_process([STAPY, "--target", ARM64, "--vm", "-e", script, "-c", "marks"])
    assert result == (0, b"opened\ntwelve\n", b"")


# `serve` starts the program that the script names, by way of its arguments.
PLACES = """
    cd $(mktemp -d); mkfifo in out
    serve() { "$@" < in > out & server=$!; exec 3> in 4< out; echo a >&3; read answer <&4; }
    trace() {
        : > log; "$@" -x $server > log 2>&1 3>&- & runner=$!
        until [ -s log ]; do sleep 0.05; done
        echo b >&3; wait $runner; exec 3>&-; wait; cat log
    }
"""


@pytest.mark.parametrize(
    ("target", "linker", "runtime"),
    [
        (ARM64, "lld", "kernel"),
        in_full_run(ARMV7, "bfd", "kernel"),
        in_full_run(ARM64_16K, "lld", "kernel"),
        in_full_run(ARM64, "bfd", "bpf"),
    ],
)
def test_a_program_on_overlayfs_in_another_mount_namespace(
    target, linker, runtime, guests, programs, tmp_path
):
    program = programs.build(target, "resident.c", *LINKERS[linker])
    (overlay,) = select_target(Recorder(), name=target).machine.modules(["overlay"]).values()
    (tmp_path / "overlay.ko").write_bytes(overlay)
    named = shutil.copy(program, tmp_path / "served")
    built = build(f"--runtime={runtime}", "--target", target, "-e", SALES, named)
    built.files.append(tmp_path / "overlay.ko")
    steps = f"""
        {PLACES} insmod {tmp_path}/overlay.ko; mkdir lower upper
        mv {named} lower; cp /bin/busybox {named}
        serve unshare -m sh -c 'mount -t overlay -o lowerdir=lower:upper none {tmp_path}
            exec {named}'
        trace "$@"
        until rmmod overlay 2> /dev/null; do sleep 0.1; done
    """
    assert guests.shell(target, steps, built).stdout == b"ready\nsale b\n"


def test_a_program_that_a_container_has_yet_to_start(guests, programs, tmp_path):
    named = shutil.copy(programs.build(ARM64, "resident.c"), tmp_path / "served")
    steps = f"""
        {PLACES} mkdir inside; mv {named} inside/real; ln -s {tmp_path}/real inside/served
        serve unshare -m sh -c 'mount --bind inside {tmp_path}
            read a; echo; read b; echo d | {named}'
        trace "$@"
    """
    assert (
        guests.shell(ARM64, steps, module(ARM64, "-e", SALES, named)).stdout == b"ready\nsale d\n"
    )


def test_a_program_that_was_replaced_after_it_started(guests, programs, tmp_path):
    old, new = programs.build(ARM64, "resident.c"), programs.build(ARM64, "resident.c", "-O1")
    steps = f"""
        {PLACES} cp {old} {tmp_path}/served; serve {tmp_path}/served
        rm {tmp_path}/served; cp {new} {tmp_path}/served; trace "$@"
    """
    outputs = []
    for translated_for in (old, new):
        built = module(ARM64, "-e", SALES, shutil.copy(translated_for, tmp_path / "served"))
        built.files.extend([old, new])
        outputs.append(guests.shell(ARM64, steps, built).stdout.decode())
    assert outputs[0] == "ready\nsale b\n"
    assert "is not the build that the script was translated for" in outputs[1]
    for program in (old, new):
        assert ElfFile(program).build_id.hex() in outputs[1]


X86_STARTS = {
    "taken": ["endbr64", "movq %fs:0, %rax", "movsd data(%rip), %xmm0", "jmp 1f; 1:", "fnop"],
    "refused": [
        *("lock incl (%rdi)", "notrack jmp *%rax", "hlt", "int3", "vmovdqu %ymm0, (%rdi)"),
        *("vmovd %xmm0, %eax", "vpcmpeqb %ymm0, %ymm1, %ymm2; 1: jne 1b", "vzeroupper; int3"),
    ],
}
ARM_STARTS = {
    "taken": [
        *("movw r0, #1", "mul r0, r1, r2", "clz r0, r1", "ubfx r0, r1, #1, #2", "pld [sp]", "nop"),
        *("ldr r0, [pc]", "add r0, pc, #4", "ldrd r0, r1, [sp]", "rev r0, r1", "uxtb r0, r1"),
        *("vadd.f64 d0, d0, d1; vldr d1, [sp]", "vmov.i32 q0, #0; vmov s0, r0; vmov d0, r0, r1"),
    ],
    "refused": [
        *("vpush {d8}", "vmov r0, s0", "vmrs r0, fpscr", "dmb ish"),
        *("ldrex r0, [r1]", "svc #0", "udf #0", "bkpt", "sdiv r0, r1, r2", "push {fp, ip, lr, pc}"),
        *("mrc p15, 0, r0, c13, c0, 3", "msr APSR_nzcvq, r0", "vneg.f32 s0, s0; bxeq lr"),
        "vneg.f32 s0, s0; 1: subs r0, #1; bne 1b",
    ],
}


@pytest.mark.parametrize(
    ("target", "machine", "starts", "back", "runtime"),
    # On ARMv7, only BPF is left with what the kernel's uprobes take.
    [(AMD64, "x86_64", X86_STARTS, "ret", "kernel"), (ARMV7, "arm", ARM_STARTS, "bx lr", "bpf")],
    ids=["x86_64", "arm"],
)
def test_each_instruction_is_refused_or_fires(
    target, machine, starts, back, runtime, guests, tmp_path
):
    assembly, main = tmp_path / "starts.s", tmp_path / "main.c"
    assembly.write_text(
        '.section .note.GNU-stack, ""\n.data\ndata: .quad 0\n.text\n'
        + "".join(
            f".globl {kind}{n}\n.type {kind}{n}, %function\n{kind}{n}: {start}; {back}\n"
            f".size {kind}{n}, . - {kind}{n}\n"
            for kind in starts
            for n, start in enumerate(starts[kind])
        )
    )
    names = [f"taken{n}" for n in range(len(starts["taken"]))]
    calls = "".join(f"void {name}(void); {name}();" for name in names)
    main.write_text(f"int main(void) {{ {calls} }}")
    flags = ["-march=armv7ve+simd"] if machine == "arm" else []
    program = compile_for(tmp_path / "starts", machine, *flags, assembly, main)
    script = 'probe process.function("[tr][ae][kf][eu]*") { println(ppfunc()) }'
    result = guests.run(target, "-e", script, "-c", program, runtime=runtime)
    assert (result.status, result.stdout.decode().split()) == (0, names)
    counts = re.findall(rb"left out (\d+) of", result.stderr)
    assert sum(map(int, counts)) == len(starts["refused"])
