"""What the points of user space stand for, and which are refused."""

import os
import re
import subprocess

import pytest

from harness.debuginfo import build_text, refused
from harness.linkers import LINKERS
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, Recorder, elaborate, session_for
from stapy.arch.architectures import architecture_named
from stapy.debuginfo.model.locations import Missing
from stapy.debuginfo.scopes.mark_operands import parse_argument

PLUGIN = ("plugin.c", "-shared", "-fPIC")


def listed(point, *options, target=AMD64, reporter=None):
    """As -L prints them."""
    options = ["-L", point, *(("--target", target) if target else ()), *map(str, options)]
    session, given = session_for(*options, reporter=reporter)
    return session.list_points(point, given.compile, given.run, variables=True)


def sites(target, script, *arguments):
    program = elaborate("--target", target, "-e", script, *arguments).program
    return [each.site for probe in program.probes for each in probe.placements]


def test_marks_and_stubs_are_listed(programs):
    shop = programs.build(AMD64, "shop.c")
    owner = f'process("{shop}")'
    assert listed(f'{owner}.mark("*")') == [f'{owner}.mark("sale") $arg1:long $arg2:long']
    assert listed('process.provider("*").mark("s?le")', "-c", shop) == [
        f'{owner}.provider("shop").mark("sale") $arg1:long $arg2:long'
    ]
    assert listed(f'{owner}.plt("dl[oc]*")') == [
        f'{owner}.plt("dlclose")',
        f'{owner}.plt("dlopen")',
    ]
    assert f'{owner}.plt("fork").return' in listed(f"{owner}.plt.return")


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        (AMD64, ("-fcf-protection", "-Wl,-z,ibtplt")),
        (AMD64, ("-Wl,-z,now", "-s")),
        (ARM64, ("-no-pie", "-mbranch-protection=standard", "-Wl,-z,force-bti")),
        (ARMV7, ("-Wl,--long-plt",)),
    ],
)
def test_other_shapes_of_stub(target, flags, programs):
    shop = programs.build(target, "shop.c", *flags)
    found = sites(target, 'probe process(@1).plt("dl*") {}', shop)
    objdump = {AMD64: "x86_64-linux-gnu", ARM64: "aarch64-linux-gnu", ARMV7: "arm-linux-gnueabihf"}
    text = subprocess.check_output([f"{objdump[target]}-objdump", "-d", shop], text=True)
    heads = [line for line in text.splitlines() if " <dl" in line and line.endswith("@plt>:")]
    # objdump counts the `bx pc` by which Thumb code jumps to a stub as a part of it.
    starts = [line.split()[0] for line in heads]
    is_prefixed = [bool(re.search(rf"{at.lstrip('0')}:\t4778 ", text)) for at in starts]
    assert [site.address for site in found] == [
        int(at, 16) + 4 * more for at, more in zip(starts, is_prefixed, strict=True)
    ]
    assert len(found) == 3


def test_a_wildcard_takes_each_program_once_and_passes_over_the_rest(programs, tmp_path):
    (tmp_path / "a").symlink_to(programs.build(AMD64, "shop.c"))
    (tmp_path / "again").symlink_to("a")
    (tmp_path / "b.so").symlink_to(programs.build(AMD64, *PLUGIN))
    (tmp_path / "foreign").symlink_to(programs.build(ARM64, "shop.c"))
    (tmp_path / "plain").symlink_to(programs.build(AMD64, "calls.c"))
    (tmp_path / "dangling").symlink_to("nothing")
    (tmp_path / "script").write_text("#!/bin/sh\n")
    (tmp_path / "directory").mkdir()
    recorder = Recorder()
    points = listed(f'process("{tmp_path}/*").mark("*")', reporter=recorder)
    assert [point.split()[0] for point in points] == [
        f'process("{tmp_path}/a").mark("sale")',
        f'process("{tmp_path}/b.so").mark("restocked")',
    ]
    assert [each.code for each in recorder.warnings] == ["files-left-out"]
    assert b"left out 1 of the 8 files" in recorder.text
    with refused("no-such-mark", "nor in the other 2"):
        listed(f'process("{tmp_path}/*").mark("nothing")')
    with refused("no-such-program", "matches"):
        listed(f'process("{tmp_path}/s*").mark("*")')


def test_wildcards_path_and_scripts_under_a_sysroot(programs, tmp_path, monkeypatch):
    (tmp_path / "opt/bin").mkdir(parents=True)
    os.link(programs.build(ARM64, "shop.c"), tmp_path / "opt/bin/shop")
    (tmp_path / "opt/direct").write_text("#!/opt/bin/shop -x\n")
    (tmp_path / "opt/indirect").write_text("#! /usr/bin/env -S A=1 shop\n")
    monkeypatch.setenv("PATH", f"/opt/bin:{os.environ['PATH']}")
    for name in ("shop", "/o*/bin/s[h]op", "/opt/direct", "/opt/indirect"):
        (point,) = listed(f'process("{name}").mark("*")', "--sysroot", tmp_path, target=ARM64)
        assert point.startswith('process("/opt/bin/shop").mark("sale")')


def test_libraries(programs):
    plugin = programs.build(AMD64, *PLUGIN)
    flags = (
        "-Wl,--no-as-needed",
        f"-L{plugin.parent}",
        "-l:plugin.so",
        f"-Wl,-rpath,{plugin.parent}",
    )
    owner = f'process("{programs.build(AMD64, "shop.c", *flags)}")'
    for name in ("plugin", "plug*", "plugin.so", plugin, f"{plugin.parent}/*.so"):
        assert listed(f'{owner}.library("{name}").mark("*")') == [
            f'{owner}.library("{plugin}").mark("restocked") $arg1:long'
        ]
    assert len(listed(f'{owner}.library("*").function("restock")')) == 1
    with refused("no-such-library", "libc.so.6", "by its path"):
        listed(f'{owner}.library("libz*").plt')


def test_paths_mean_what_they_do_to_the_process_of_x(tmp_path):
    (inside := tmp_path / "inside").mkdir()
    (seen := tmp_path / "seen").mkdir()
    text = "#include <unistd.h>\nint main(void) { char c; write(1, &c, 1); read(0, &c, 1); }"
    build_text(inside / "server", text, "-w", architecture=os.uname().machine)
    steps = f"mount --bind {inside} {seen} && exec {seen}/server"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", steps], **pipes) as server:
        if not server.stdout.read(1):
            pytest.skip("this machine allows no mount namespace")
        for owner in ("process", f'process("{seen}/server")'):
            points = listed(f'{owner}.plt("read")', "-x", server.pid, target=None)
            assert points == [f'process("{seen}/server").plt("read")']
        (probe,) = elaborate("-e", f'probe process({server.pid}).plt("read") {{}}').program.probes
        assert os.path.samefile(probe.placements[0].site.object.path, inside / "server")
        (inside / "server").unlink()
        points = listed('process.plt("read")', "-x", server.pid, target=None)
        assert points == [f'process("/proc/{server.pid}/exe").plt("read")']


@pytest.mark.parametrize(
    ("target", "flags", "hazard"),
    [
        (AMD64, LINKERS["bfd"], ""),
        (ARM64_16K, LINKERS["gold"], ""),
        (AMD64, LINKERS["lld"], "two writable segments"),
        (AMD64, (*LINKERS["lld"], "-Wl,-z,norelro"), "mapped twice"),
        (AMD64, (*LINKERS["lld"], "-Wl,-z,separate-loadable-segments"), ""),
    ],
)
def test_the_kernel_counts_where_it_can(target, flags, hazard, programs):
    plugin = programs.build(target, *PLUGIN, *flags)
    (site,) = sites(target, 'probe process(@1).mark("*") {}', plugin)
    why = site.semaphore.why_not_by_kernel
    assert hazard in why if hazard else not why


@pytest.mark.parametrize(
    ("target", "program", "script", "code", "phrases"),
    [
        (AMD64, ("shop.c",), 'mark("sael") {}', "no-such-mark", ["'sale'"]),
        (AMD64, ("shop.c",), 'provider("x").mark("*") {}', "no-such-mark", ["providers are shop"]),
        (AMD64, ("calls.c",), 'mark("*") {}', "no-such-mark", ["has no marks"]),
        (AMD64, ("shop.c",), 'mark("*") { print($arg3) }', "unknown-variable", ["$arg1, $arg2"]),
        (AMD64, ("shop.c", "-s"), 'mark("*") { print($till) }', "unknown-variable", ["$$name"]),
        (AMD64, ("marks.c",), 'mark("mixed") { print($arg1) }', "unavailable-variable", ["xmm0"]),
        (ARMV7, ("marks.c",), 'mark("mixed") { print($arg2) }', "unavailable-variable", [".LC9"]),
        (AMD64, ("shop.c", "-fno-plt"), 'plt("dlopen") {}', "no-such-stub", ["-fno-plt"]),
        (AMD64, (*PLUGIN, "-nostartfiles", *LINKERS["lld"]), 'mark("*") {}', "bad-semaphore", []),
    ],
)
def test_refusal(target, program, script, code, phrases, programs):
    with refused(code, *phrases):
        sites(target, f"probe process(@1).{script}", programs.build(target, *program))


@pytest.mark.parametrize(("target", "code"), [(ARMV7, "thumb-code"), (ARM64, "compat-program")])
def test_bpf_cannot_take_the_marks_of_a_stripped_thumb_program(target, code, programs):
    program = programs.build(ARMV7, "shop.c", "-s")
    with refused(code, "--runtime=kernel"):
        sites(target, 'probe process(@1).mark("*") {}', "--runtime=bpf", program)


def test_return_probes_where_stacks_are_moved(tmp_path):
    script = 'probe process(@1).function("main").return {}'
    go = build_text(tmp_path / "go", '[[gnu::section(".gopclntab")]] int table = 1; int main() {}')
    with refused("unsafe-return", "before Go 1.18"):
        sites(AMD64, script, go)


@pytest.mark.parametrize("machine", ["x86_64", "arm64", "arm"])
def test_a_damaged_operand_is_unreadable(machine):
    operands = ["", "[", "[]", "[,]", "()", "%", "$", "#", "1+", "--1", "a+b", "-a", "(,,)", "[pc]"]
    operands += ["4(%rip)", "[sp, sp, ror 1]", "9" * 5000, "%r99", "a\nb", "twice", "09"]
    for text in ["3@0", "16@0", *(f"4@{each}" for each in operands)]:
        argument = parse_argument(text, architecture_named(machine), lambda name: {*name.encode()})
        assert isinstance(argument.place, Missing), text


def test_an_operand_has_numbers_as_the_assembler_reads_them():
    argument = parse_argument("8@$010+0x10+10+0", architecture_named("x86_64"), set)
    assert argument.place.value.value == 8 + 16 + 10


def test_a_question_mark_does_not_hide_a_return_that_cannot_be_seen(programs):
    program = programs.build(ARMV7, "returns.c", "-mthumb")
    with refused("hidden-return", "Thumb"):
        sites(ARMV7, 'probe process(@1).plt("puts").return? {}', "--runtime=bpf", program)
