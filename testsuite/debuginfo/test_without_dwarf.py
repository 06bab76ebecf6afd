"""BTF, headers, prototypes and the calling convention."""

import random
import struct
from pathlib import Path

import pytest

from harness.debuginfo import build, refused
from harness.running import (
    AMD64,
    ARM64,
    ARM64_16K,
    ARMV7,
    ARMV7_6_12,
    DEBIAN_13_AMD64,
    Recorder,
    elaborate,
    in_full_run,
)
from stapy.arch.arm import ARM
from stapy.debuginfo.declarations.btf import Btf
from stapy.debuginfo.declarations.type_names import parse_type_name
from stapy.debuginfo.model.types import Integer, concrete, size_of, spelling
from stapy.diagnostics import StapyError
from stapy.probes.binaries import open_kernel
from stapy.probes.family import ResolveContext
from stapy.targets.select import select_target

SOURCES = Path(__file__).parents[1] / "cases/sources"
WRITE = ("-c", "echo hello > /tmp/note")


@pytest.mark.parametrize(
    ("target", "runtime"),
    [
        (ARM64, "kernel"),
        *(in_full_run(each, "kernel") for each in (AMD64, ARM64_16K, "debian11-amd64")),
        *(in_full_run(each, runtime) for each in DEBIAN_13_AMD64 for runtime in ("kernel", "bpf")),
    ],
)
def test_btf_gives_arguments_and_results(target, runtime, guests):
    script = """
        probe kernel.function("vfs_write").call {
          if (pid() != target()) next
          printf("%s %d %d %d\\n", kernel_string($file->f_path->dentry->d_name->name), $count,
                 ulong_arg(3), @cast(task_current(), "task_struct")->pid == tid())
        }
        probe kernel.function("vfs_write").return {
          if (pid() == target()) printf("%d %d %d\\n", $return, returnval(), @entry(int_arg(3)))
        }
    """
    result = guests.run(target, "--without", "dwarf", *WRITE, "-e", script, runtime=runtime)
    assert result == (0, b"note 6 6 1\n6 6 6\n", b"")


def test_btf_serves_wildcards(guests):
    script = """
        probe kernel.function("vfs_w*").call { if (pid() == target()) println(ppfunc()) }
    """
    assert guests.run(ARM64, "--without", "dwarf", *WRITE, "-e", script) == (0, b"vfs_write\n", b"")


@pytest.mark.parametrize(
    ("target", "runtime"),
    [
        (ARMV7, "kernel"),
        *(in_full_run(each, "kernel") for each in (AMD64, ARM64, ARMV7_6_12)),
        in_full_run(ARMV7_6_12, "bpf"),
    ],
)
def test_a_kernel_with_only_headers(target, runtime, guests):
    script = """
        probe kernel.function("vfs_write").call {
          if (pid() != target()) next
          path = &@cast(pointer_arg(1), "file")->f_path
          name = @cast(path, "struct path", "kernel<linux/path.h><linux/dcache.h>")->dentry->d_iname
          printdln(" ", kernel_string(name), @cast(task_current(), "task_struct")->pid == tid())
        }
    """
    result = guests.run(target, "--without", "dwarf,btf", *WRITE, "-e", script, runtime=runtime)
    assert result == (0, b"note 1\n", b"")


@pytest.mark.parametrize("target", [ARMV7, *map(in_full_run, (AMD64, ARM64))])
def test_a_stripped_program(target, guests, tmp_path):
    architecture = select_target(Recorder(), name=target).architecture.name
    program = build(
        tmp_path / "ledger", architecture, "-O2", "-s", "-rdynamic", SOURCES / "ledger.c"
    )
    header = SOURCES / "ledger.h"
    second = {"x86_64": "rsi", "arm64": "x1", "arm": "r1"}[architecture]
    wide, small, i, last = (3, 5, 10, 11) if architecture == "arm" else (3, 4, 9, 10)
    script = f"""
        probe process(@1).function("post") {{
          printdln(" ", user_string($arg1->name), $arg1->amount, $first, $wide, $small, $i, $last)
          printdln(" ", int_arg(2), longlong_arg({wide}), int_arg({small}), int_arg({i}),
                   s64_arg({last}), @cast(pointer_arg(1), "struct entry", "<{header}>")->amount)
          println(register("{second}") & 0xff)
          try {{ register("none") }} catch (message) {{ println(message) }}
          try {{ returnval() }} catch (message) {{ println(message) }}
        }}
        probe process(@1).function("post").return {{ printdln(" ", $return, returnval()) }}
        probe end {{ try {{ int_arg(1) }} catch (message) {{ println(message) }} }}
    """
    result = guests.run(target, "--prototypes", header, "-c", program, "-e", script, program)
    assert (result.status, result.stderr) == (0, b"")
    assert result.stdout.decode().splitlines() == [
        f"rent -5000000000 -1 {0x123456789} -2 -9 {-0x987654321}",
        f"-1 {0x123456789} -2 -9 {-0x987654321} -5000000000",
        "255",
        "there is no register 'none'",
        "returnval() is for return probes",
        "-7 -7",
        "this probe has no registers to read",
    ]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("bad-header", 'begin { print(@cast(0, "a", "<no/such.h>")->b) }'),
        ("bad-header", 'begin { print(@cast(0, "a", "kernel<a.h\\n#error>")->b) }'),
        ("unknown-type", 'begin { print(@cast(0, "nothing", "<stdio.h>")->b) }'),
        ("no-such-function", 'kernel.function("vfs_wirte") { print(1) }'),
        ("unsafe-function", 'kernel.function("*kretprobe*") { print(1) }'),
        ("unsafe-function", 'kprobe.function("_raw_spin_lock_irqsave") { print(1) }'),
        ("unsafe-function", 'kprobe.function("__kasan_check_read") { print(1) }'),
        ("unsafe-function", 'kprobe.function("preempt_count.isra.0") { print(1) }'),
        ("missing-debuginfo", 'kernel.function("*@fs/open.c") { print(1) }'),
    ],
)
def test_refusals(code, text):
    with refused(code):
        elaborate("--target", ARM64, "--without", "dwarf", "-e", f"probe {text}")


@pytest.mark.parametrize(
    ("text", "spelled", "size"),
    [
        ("const unsigned long long", "unsigned long long", 8),
        ("char *[3]", "char*[3]", 12),
        ("u32 (*)[2]", "u32[2]*", 4),
        ("void (*)(int, char *)", "void()*", 4),
        ("ns::Box<int> *", "ns::Box<int>*", 4),
    ],
)
def test_type_names(text, spelled, size):
    parsed = parse_type_name(text, ARM)
    built = parsed.build(parsed.built_in or Integer(parsed.name, 4, False), 4)
    assert (spelling(built), size_of(built)) == (spelled, size)


@pytest.mark.parametrize("text", ["", "struct", "int x", "int[1+1]", "int); int y = (1", "a b"])
def test_bad_type_names(text):
    with refused("unknown-type"):
        parse_type_name(text, ARM)


def test_a_vmlinux_that_cannot_be_used_is_named(tmp_path):
    kernel = select_target(Recorder(), name=ARM64).kernel
    tree = tmp_path / "tree"
    (tree / "include/generated").mkdir(parents=True)
    for name in (".config", "include/generated/utsrelease.h"):
        (tree / name).symlink_to(kernel.tree / name)
    (tree / "arch/arm64/boot").mkdir(parents=True)
    (tree / "arch/arm64/boot/Image").symlink_to(kernel.boot_image)
    vmlinux = tmp_path / f"boot/vmlinux-{kernel.release}"
    vmlinux.parent.mkdir()
    build(vmlinux, "arm64", "-g", SOURCES / "ledger.c")
    script = 'probe kernel.function("vfs_write") { print($count) }'
    arguments, reporter = ("-p2", "-r", tree, "--sysroot", tmp_path, "-e", script), Recorder()
    elaborate(*arguments, reporter=reporter)
    assert f"{vmlinux} is from another build" in reporter.warnings[0].message

    vmlinux.write_bytes(vmlinux.read_bytes()[:3000])
    with refused("bad-debuginfo", str(vmlinux)):
        elaborate(*arguments)


def test_btf_agrees_with_dwarf():
    target = select_target(Recorder(), name=ARM64)
    btf, dwarf = Btf(target.kernel.btf, 8), open_kernel(ResolveContext(target, Recorder())).types

    def members(record):
        found = record.layout().members
        return [(m.name, m.bit_offset, m.bit_width, size_of(m.type())) for m in found]

    for name in ("task_struct", "file"):
        assert members(btf.named("struct", name)) == members(dwarf.named("struct", name, None))
    assert btf.enumerator("PIDTYPE_SID") == 3


@pytest.fixture
def small_btf(tmp_path):
    """int; struct s { int a; t b; }; typedef struct s *t; int f(t a)."""
    words = [
        *(1, 1 << 24, 4, 1 << 24 | 32),
        *(5, 4 << 24 | 2, 16, 7, 1, 0, 9, 3, 64),
        *(11, 8 << 24, 4),
        *(0, 2 << 24, 2),
        *(0, 13 << 24 | 1, 1, 7, 3),
        *(13, 12 << 24, 5),
    ]
    names, size = b"\0int\0s\0a\0b\0t\0f\0", 4 * len(words)
    header = struct.pack("<HBB5I", 0xEB9F, 1, 0, 24, 0, size, size, len(names))
    return header + struct.pack(f"<{len(words)}I", *words) + names


def _read_all(path):
    btf = Btf(path, 8)
    record, prototype = btf.named("struct", "s"), btf.prototype("f")
    members = record.layout().members if record else ()
    return [spelling(concrete(each.type())) for each in members], prototype


def test_damaged_btf(small_btf, tmp_path):
    path = tmp_path / "types.btf"
    path.write_bytes(small_btf)
    assert _read_all(path)[0] == ["int", "struct s*"]
    cyclic = small_btf.replace(struct.pack("<II", 8 << 24, 4), struct.pack("<II", 8 << 24, 3))
    for data in (cyclic, *(small_btf[:size] for size in range(len(small_btf)))):
        path.write_bytes(data)
        with refused("bad-debuginfo", str(path)):
            _read_all(path)
    chance, codes = random.Random(1), set()
    for _ in range(500):
        data = bytearray(small_btf)
        data[chance.randrange(len(data))] = chance.choice((0, 0xFF, chance.randrange(20)))
        path.write_bytes(data)
        try:
            _read_all(path)
        except StapyError as error:
            codes.add(error.diagnostic.code)
            assert str(path) in error.diagnostic.message
    assert "bad-debuginfo" in codes
