"""What BPF handlers know of a kernel's insides comes from that kernel, and holds on others."""

import gzip
import subprocess

import pytest

from harness.cases import CASES
from harness.layouts import refused
from harness.running import (
    AMD64,
    ARM64,
    ARMV7,
    DEBIAN_13,
    DEBIAN_13_AMD64,
    Recorder,
    build,
    in_full_run,
)
from stapy.debuginfo.model.types import concrete
from stapy.emit.bpf.kernel import members
from stapy.probes.binaries import kernel_without_dwarf
from stapy.probes.family import ResolveContext
from stapy.targets.select import select_target

AMD64_6_12, AMD64_7 = DEBIAN_13_AMD64
WORD_SIZES = """
    probe syscall.open, syscall.execve {
        if (pid() == target()) println(name, " ", uarch_bytes(), " ", probing_32bit_app())
    }
"""


@pytest.mark.parametrize(
    ("built_for", "options", "target"),
    [
        (AMD64, ["--portable"], AMD64),
        in_full_run(AMD64, ["--portable"], AMD64_7),
        in_full_run(AMD64_7, ["--bpf"], AMD64_7),
        in_full_run(AMD64_6_12, ["--bpf"], AMD64_6_12),
        in_full_run(ARM64, ["--bpf"], ARM64),
    ],
)
def test_a_32_bit_task_is_told_from_a_64_bit_one(built_for, options, target, guests, tmp_path):
    compiler = ["arm-linux-gnueabihf-gcc", "-marm"] if target == ARM64 else ["gcc", "-m32"]
    program = tmp_path / "narrow"
    subprocess.run(
        [*compiler, "-nostdlib", "-static", CASES / "probes/narrow.S", "-o", program], check=True
    )
    built = build(*options, "--target", built_for, "-e", WORD_SIZES)
    # A guest would turn down an i386 file.
    built.files.append(packed := program.with_suffix(".gz"))
    packed.write_bytes(gzip.compress(program.read_bytes()))
    steps = f'zcat {packed} > /tmp/narrow; chmod +x /tmp/narrow; "$@" -c /tmp/narrow'
    assert guests.shell(target, steps, built) == (0, b"execve 8 0\nopen 4 1\n", b"")


def test_the_word_size_of_an_ended_task_needs_the_kernels_own_flag():
    script = "probe process.end { println(uarch_bytes()) }"
    with refused("bpf-unsupported") as caught:
        build("--portable", "--target", AMD64, "-e", script)
    assert "TIF_ADDR32" in caught.value.diagnostic.message


@pytest.mark.parametrize("target", [AMD64, ARM64, *map(in_full_run, (ARMV7, *DEBIAN_13))])
def test_the_layout_of_the_saved_registers_is_the_kernels(target):
    """It is part of the interface of ptrace, so targets/ states it. This would see it change."""
    kernel = select_target(Recorder(), name=target)
    architecture = kernel.architecture
    word, at = architecture.word_size, architecture.registers
    mode_at, number_at = architecture.kernel.user_mode[0] * word, architecture.kernel.call_number_at
    stated = {
        "x86_64": {"ip": at.get("rip"), "sp": at.get("rsp"), "cs": mode_at, "orig_ax": number_at},
        "arm64": {
            "pc": at.get("pc"),
            "sp": at.get("sp"),
            "pstate": mode_at,
            "syscallno": number_at,
        },
        "arm": {"uregs": at.get("r0")},
    }[architecture.name]
    types = kernel_without_dwarf(ResolveContext(kernel, Recorder(), None, False)).declarations[0]
    record = concrete(types.named("struct", "pt_regs"))
    assert {member: members._find(record, member)[0] for member in stated} == stated
    assert record.layout().size >= architecture.kernel.registers_size
