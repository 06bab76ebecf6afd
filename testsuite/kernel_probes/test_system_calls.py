"""The syscall families. cases/probes/syscall*.stp have the values of their variables."""

import gzip
import re
import shutil
from pathlib import Path

import pytest

from harness.cases import CASES, cases_in
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, Recorder, build, elaborate, in_full_run
from stapy.build import tools
from stapy.build.cache import Cache
from stapy.build.headers import KernelHeaders
from stapy.build.kbuild import Kbuild
from stapy.build.kbuild_commands import KbuildCommands
from stapy.diagnostics import StapyError
from stapy.ir import ops
from stapy.ir.types import Type
from stapy.probes.family import ResolveContext
from stapy.probes.trace import syscall
from stapy.probes.trace.argument_formats import constant_sets, constants_of
from stapy.probes.trace.syscall_table import calls
from stapy.targets.select import select_target

PROBES = {case.name: case for case in cases_in("probes")}
FREESTANDING = ("-O2", "-static", "-nostdlib", "-ffreestanding", "-fno-stack-protector")
NUMBER_HEADERS = [
    (AMD64, "x86_64", "asm/unistd_64.h"),
    (AMD64, "i386", "asm/unistd_32.h"),
    (ARM64, "arm64", "uapi/asm/unistd.h"),
    (ARM64, "arm", "asm/unistd32.h"),
    (ARM64_16K, "arm64", "uapi/asm/unistd.h"),
    (ARM64_16K, "arm", "asm/unistd_32.h"),
    (ARMV7, "arm", "uapi/asm/unistd.h"),
]


@pytest.mark.parametrize(
    ("name", "runtime"),
    [
        ("syscall-decoding", "kernel"),
        ("syscall-variables", "kernel"),
        in_full_run("syscall-changes", "kernel"),
        in_full_run("syscall-decoding", "bpf"),
        in_full_run("syscall-variables", "bpf"),
    ],
)
@pytest.mark.parametrize("target", [AMD64, ARM64])
def test_a_32_bit_task_on_a_64_bit_kernel(name, runtime, target, guests, tmp_path):
    if target == AMD64:
        compiler = ["gcc", "-m32", "-I/usr/include/x86_64-linux-gnu", "-fno-pie"]
    else:
        compiler = ["arm-linux-gnueabihf-gcc", "-marm", "-Wl,-z,max-page-size=65536"]
    program, case = tmp_path / "caller", PROBES[name]
    tools.run([*compiler, *FREESTANDING, CASES / "probes/caller.c", "-o", program], tmp_path)
    options = ("--target", target, f"--runtime={runtime}", "--vm", *case.words("options"))
    built = build(*options, case.script)
    case.check(guests.execute(target, [*built.command, "-c", program], [*built.files, program]))


@pytest.mark.parametrize("name", ["syscalls", "syscall-decoding", "tracepoints"])
@pytest.mark.parametrize(
    "target", [in_full_run("debian11-arm64-armhf"), in_full_run("debian11-amd64")]
)
@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_the_other_targets(name, target, runtime, guests, programs):
    arguments = programs.arguments_for(PROBES[name], target)
    PROBES[name].check(guests.run(target, *arguments, runtime=runtime))


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64), in_full_run(ARM64_16K)])
@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_every_call_returns_once(target, runtime, guests):
    """Even exec, sigreturn and fork, whose ends look like other calls' or happen twice."""
    script = """
        global pending, returned
        probe syscall.* { if (pid() == target() || ppid() == target()) pending[tid()] = name }
        probe syscall.*.return {
          if (pid() != target() && ppid() != target()) next
          if (pending[tid()] != name) println("stray ", name)
          if (@entry(ppfunc()) == name) returned[name]++
          delete pending[tid()]
        }
        probe end {
          foreach (t in pending) println("left ", pending[t])
          println(returned["execve"], " ", returned["rt_sigreturn"] + returned["sigreturn"] > 0)
        }
    """
    command = "sh -c 'trap : USR1; kill -USR1 $$; env true; :'"
    result = guests.run(target, "-e", script, "-c", command, runtime=runtime)
    *left, last = result.stdout.decode().splitlines()
    assert set(left) == {"left exit_group"}, result
    assert int(last.split()[0]) >= 1
    assert last.endswith(" 1")


def _calls_in(text):
    return re.findall(r"(?m)^(\w+)\((.*)\) += (\S+) ?\(?(E[A-Z]+)?", text)


def _words(arguments):
    """Each argument as a number or as a set of names; None for a structure."""
    for each in re.findall(r'(?:"(?:\\.|[^"])*"|\[.*?\]|\{.*?\}+|[^,])+', arguments):
        word = each.strip().replace("NULL", "0")
        if re.fullmatch(r"-?(0x[\da-f]+|\d+)", word):
            yield int(word, 8 if re.match(r"0\d", word) else 0)
        elif re.fullmatch(r'[A-Z][A-Z_\d|]*|"[ -\[\]-~]*"', word):
            yield frozenset(word.split("|"))
        else:
            yield None


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_decoded_calls_agree_with_strace(runtime, guests):
    """Both watch the same run of a real program."""
    strace, program = shutil.which("strace"), shutil.which("cp")
    script = """
        probe syscall.*.return {
          if (execname() == "cp") printf("%s(%s) = %s\\n", name, argstr, retstr)
        }
    """
    command = f"{strace} -o /tmp/strace.txt {program} -a /proc/version /proc/absent /tmp/"
    files = ("--vm-file", program, "--vm-file", strace)
    built = build(
        "--target", AMD64, f"--runtime={runtime}", "--vm", *files, "-e", script, "-c", command
    )
    result = guests.shell(AMD64, '"$@"; echo ===; cat /tmp/strace.txt; rm -f /tmp/version', built)
    ours, theirs = map(_calls_in, result.stdout.decode().split("===\n"))
    theirs = [each for each in theirs if each[0] != "exit_group"]
    names = {call.kernel_name: call.name for call in calls() if "x86_64" in call.numbers}
    assert [each[0] for each in ours] == [names[each[0]] for each in theirs]
    compared = 0
    for (name, arguments, value, error), expected in zip(ours, theirs, strict=True):
        assert error == expected[3]
        assert error or list(_words(value)) == list(_words(expected[2]))
        for word, other in zip(_words(arguments), _words(expected[1]), strict=False):
            # strace shows what a call wrote, where we show the address. We cannot read a page
            # that the program has yet to touch.
            if None not in (word, other) and not (
                isinstance(other, frozenset) and _is_address(word)
            ):
                assert word == other, (name, arguments, expected)
                compared += 1
    assert len(ours) > 60
    assert compared > 200


def _is_address(word):
    return isinstance(word, int) and word > 1 << 32


@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_a_run_without_events_says_so(runtime, guests):
    script = "probe timer.ms(10) { ticks++; exit() } probe syscall.%s { print(1) } global ticks"
    notice = b"none of the script's event probes ever fired"
    silent = guests.run(AMD64, "-e", script % "swapoff", runtime=runtime)
    assert (silent.status, silent.stdout) == (0, b"ticks=1\n")
    assert notice in silent.stderr
    assert b"openat for open" in silent.stderr
    arguments = ("-e", "probe syscall.execve { if (pid() == 1) print(1) }", "-c", "true")
    assert guests.run(AMD64, *arguments, runtime=runtime) == (0, b"", b"")
    arguments = ("-e", "probe begin { exit() } probe syscall.swapoff { print(1) }")
    assert guests.run(AMD64, *arguments, runtime=runtime) == (0, b"", b"")


def test_a_variable_is_worked_out_only_where_it_is_needed():
    script = """probe syscall.openat {
        if (pid() != 4) next
        if (uid()) println(filename, filename)
        if (cpu() && argstr != "") exit()
    }"""
    (probe,) = elaborate("--target", ARMV7, "-e", script).program.probes
    (block,) = probe.handler.body
    unconditional = [op for op in block.body if isinstance(op, ops.Call | ops.Invoke)]
    assert [op.function.name for op in unconditional] == ["pid", "uid", "cpu"]


def test_an_unused_entry_value_is_not_kept():
    script = """
        probe syscall.read.return { a = @entry(execname()); b = @entry(cpu()); println(b) }
        probe syscall.write.return { a = @entry(execname()); exit() }
    """
    read, write = elaborate("--target", ARMV7, "-e", script).program.probes
    assert read.saved_types == (Type.LONG,)
    assert [op.slot for op in read.entry_handler.body if isinstance(op, ops.Save)] == [0]
    assert write.entry_handler is None


def test_a_wildcard_shares_its_handlers():
    script = "probe syscall.* { println(name, argstr) } probe syscall.*.return { println(retstr) }"
    probes = elaborate("--target", AMD64, "--without=dwarf,btf", "-e", script).program.probes
    assert len(probes) == 4  # retstr is decimal, hexadecimal or octal
    sites = [each.site[1:3] for each in probes[0].placements]
    assert len(sites) == len(set(sites)) > 800


def test_every_style_builds():
    target = select_target(Recorder(), name=AMD64)
    matches = syscall.resolve({"syscall": None, "*": "*"}, ResolveContext(target, Recorder()))
    values = {value for match in matches for value in match.scope.offers().values()}
    styles = sorted(set(re.findall(r'decode\("(.*?)"', " ".join(values))))
    assert len(styles) > 100
    script = "probe syscall.* { println(argstr) } probe syscall.bind { println(uaddr_af, uaddr_ip, "
    script += "uaddr_ip_port, uaddr_ipv6_flowinfo, uaddr_ipv6_scope_id) }"
    translation = elaborate("--target", AMD64, "--runtime=kernel", "-e", script)
    text = translation.emit()["script.c"]
    assert [style for style in styles if f'{{ "{style}", ' not in text] == []
    assert translation.compile().exists()


def test_the_documented_variables_are_there():
    page = Path("/usr/share/man/man3/tapset::syscalls.3stap.gz")
    rows = re.findall(r"(?m)^\.B syscall\.(\w+)\n(.*)", gzip.decompress(page.read_bytes()).decode())
    lacking = set()
    for probe, variables in rows:
        offered = set()
        for name in (AMD64, ARMV7):
            around = ResolveContext(select_target(Recorder(), name=name), Recorder())
            try:
                matches = syscall.resolve({"syscall": None, "*": probe}, around)
            except StapyError as error:
                assert error.diagnostic.code == "absent-call", probe
                continue
            offered.update(*(match.scope.offers() for match in matches))
        documented = set(re.findall(r"(?<![$\w])\w+(?=,|$)", variables)) - {"int"}
        lacking |= {f"{probe}.{each}" for each in documented - offered if offered}
    assert len(rows) > 380
    assert lacking == {"mkdirat.pahtname_unquoted", "getrandom.buf_unquoted"}


@pytest.mark.parametrize(("name", "abi", "header"), NUMBER_HEADERS)
def test_numbers_are_those_of_the_headers(name, abi, header, tmp_path):
    kbuild = Kbuild(select_target(Recorder(), name=name), ())
    paths = [
        f"-I{path}"
        for path in KbuildCommands.of(kbuild, Cache(Recorder()), Recorder()).include_path
    ]

    def preprocess(text, *flags):
        (tmp_path / "numbers.c").write_text(f"#include <{header}>\n{text}")
        command = [*kbuild.compiler, "-E", "-P", "-nostdinc", "-mabi=aapcs-linux" * (name == ARMV7)]
        return tools.run([*filter(None, command), *paths, *flags, "numbers.c"], tmp_path).stdout

    defined = set(re.findall(r"#define __NR_([a-z_]\w*)", preprocess("", "-dM")))
    defined -= {"syscalls", "arch_specific_syscall", "sync_file_range2"}
    text = preprocess("".join(f'@ "{each}" __NR_{each}\n' for each in defined))
    numbers = re.findall(r'@ "(\w+)" (.*)', text)
    theirs = {call: sum(map(int, re.findall(r"\d+", number))) for call, number in numbers}
    ours = {call.kernel_name: call.numbers[abi] for call in calls() if abi in call.numbers}
    assert len(theirs) > 290
    assert {call: ours.get(call) for call in theirs} == theirs


@pytest.mark.parametrize("name", [AMD64, in_full_run(ARM64_16K), in_full_run(ARMV7)])
def test_constants_are_those_of_the_headers(name, tmp_path):
    target = select_target(Recorder(), name=name)
    # Quota commands and I/O classes are shifted, and the two handlers are pointers.
    sets = constant_sets().keys() - {"quota", "io_priority", "handler"}
    header = tmp_path / "constants.h"
    header.write_text(
        "".join(
            f"#ifdef {each.name}\n"
            f'_Static_assert((unsigned)({each.name}) == {each.value}U, "{each.name}");\n#endif\n'
            for one in sorted(sets)
            for each in constants_of(one, target.architecture)
        )
    )
    headers = "fs fcntl mman falloc splice memfd xattr swap eventpoll eventfd inotify fanotify"
    headers += " futex mempolicy prctl ptrace seccomp resource timerfd net in msg shm random reboot"
    includes = [f"linux/{each}.h" for each in headers.split()]
    assert KernelHeaders(target, Recorder()).compile([*includes, str(header)]).exists()
