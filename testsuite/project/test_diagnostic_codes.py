"""Some test names each diagnostic code. Here are those that need more than a script to provoke."""

import re
import signal
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest

from harness import layouts
from harness.cases import snippets_in
from harness.debuginfo import build_text, context, refused, resolve
from harness.packs import FIRST_KEY, FIRST_PACK, members_of, pack, repack, with_manifest
from harness.running import AMD64, ARMV7, STAPY, Recorder, elaborate, run_process
from stapy.build.clang import newest_clang
from stapy.build.programs import build_runner
from stapy.elf.file import ElfFile
from stapy.pack import archive
from stapy.pack.reading import open_pack
from stapy.pack.writing import write_pack
from stapy.probes.user import function as process_function
from stapy.run import local
from stapy.run.qemu import Guest, GuestOptions
from stapy.targets.select import select_target

TESTSUITE = Path(__file__).parents[1]
_HYPHENATED = re.compile(r"""["'](\w+(?:-\w+)+)["']""")
_BRACKETED = re.compile(r"\[([\w-]+)\]")
_ABOUT_A_CODE = re.compile(r"(?:codes?|refused)\b.*")


def codes_in_python(text):
    """A code that is an ordinary word counts only in brackets, or where a line speaks of codes."""
    words = re.findall(r'"(\w+)"', " ".join(_ABOUT_A_CODE.findall(text)))
    return {*_HYPHENATED.findall(text), *_BRACKETED.findall(text), *words}


def named_codes():
    snippets = (*snippets_in("refusals.txt"), *snippets_in("warnings.txt"))
    named = {code for snippet in snippets for code in snippet.code.split()}
    named.update(re.findall(r"(?m)^  ! (\S+)$", (TESTSUITE / "syntax/snippets.txt").read_text()))
    return named.union(
        *(codes_in_python(each.read_text()) for each in TESTSUITE.rglob("test_*.py"))
    )


def test_each_code_is_named_by_a_test():
    topics = tomllib.loads((TESTSUITE.parent / "tools/diagnostics.toml").read_text())
    unnamed = {code for topic in topics.values() for code in topic} - named_codes()
    assert not unnamed, "provoke each of these in cases/refusals.txt, cases/warnings.txt or a test"


def test_a_word_in_passing_names_no_code():
    text = 'run("first")  # second-hand\nwith refused("third"):\nassert b"[fourth]" in said'
    assert codes_in_python(text) == {"third", "fourth"}


# Scripts and their files


def test_an_output_that_the_system_refuses():
    command = ["sh", "-c", '"$0" -p1 -e "probe begin { }" > /dev/full', STAPY]
    result = run_process(command)
    assert (result.status, b"No space left on device [system]" in result.stderr) == (1, True)


def test_a_tapset_that_cannot_be_parsed_is_left_out(tmp_path):
    layouts.write_files(tmp_path, {"good.stp": "function one() { return 1 }", "bad.stp": "probe {"})
    recorder = Recorder()
    elaborate("-I", tmp_path, "-e", "probe begin { println(one()) }", reporter=recorder)
    assert [each.code for each in recorder.warnings] == ["bad-tapset"]
    assert "bad.stp is left out" in recorder.warnings[0].message


def test_an_elf_file_that_cannot_be_read(tmp_path):
    with refused("unreadable-file", "gone", "No such file"):
        ElfFile(tmp_path / "gone")


# Programs


def test_a_wildcard_over_too_many_files(tmp_path):
    layouts.write_files(tmp_path, dict.fromkeys(map(str, range(1001)), ""))
    with refused("too-many-files", "matches 1001 files"):
        resolve(tmp_path / "*", "main")


def test_a_section_that_is_compressed_in_an_unknown_way(tmp_path):
    program = build_text(tmp_path / "packed", "int main(int n) { return n; }", "-g", "-gz")
    image = bytearray(program.read_bytes())
    image[ElfFile(program).section(".debug_info").offset] = 9
    program.write_bytes(image)
    with refused("unsupported-debuginfo", "compressed in an unknown way"):
        elaborate(
            "--target", AMD64, "-e", f'probe process("{program}").function("main") {{ exit() }}'
        )


def test_a_mark_that_is_not_at_a_nop(tmp_path):
    text = """#include <sys/sdt.h>
    int main(void) { STAP_PROBE(shop, open); __asm__(".ascii \\"HERE\\""); }"""
    program = build_text(tmp_path / "marked", text)
    program.write_bytes(program.read_bytes().replace(b"\x90HERE", b"\xc3HERE"))
    with refused("misplaced-mark", "not at a nop"):
        elaborate("--target", AMD64, "-e", f'probe process("{program}").mark("open") {{ exit() }}')


def callees(program, depth, around):
    parameters = {"process": str(program), "function": "top", "callees": depth}
    return process_function.resolve(parameters, around)


def test_callees_behind_a_tail_call_are_left_out(tmp_path):
    text = """volatile int n;
    __attribute__((noipa)) void leaf(void) { n++; }
    __attribute__((noipa)) void middle(void) { leaf(); n++; }
    __attribute__((noipa)) void top(void) { n++; middle(); }
    int main(void) { top(); }"""
    program, around = build_text(tmp_path / "tail", text, "-g", "-O2"), context()
    assert [each.function for each in callees(program, 2, around)] == ["middle"]
    assert [each.code for each in around.reporter.warnings] == ["callees-left-out"]


def test_callees_by_too_many_paths(tmp_path):
    """Eight calls at each of five levels make 32,768 paths."""
    names = ["f5", "f4", "f3", "f2", "f1", "top"]
    text = "void f5(void) { }\n"
    text += "".join(f"void {b}(void) {{ {f'{a}(); ' * 8}}}\n" for a, b in pairwise(names))
    program = build_text(tmp_path / "paths", text + "int main(void) { top(); }", "-g")
    with refused("too-many-callees", "smaller depth"):
        callees(program, 5, context())


def calls_of(program):
    return run_process([STAPY, "calls", "--target", AMD64, "--vm", "-p2", "-c", program])


def test_calls_of_too_many_functions(tmp_path):
    function = ".type f{0}, @function; f{0}: nop; ret; .size f{0}, 2\\n"
    functions = "".join(map(function.format, range(10_001)))
    program = build_text(tmp_path / "many", f'__asm__("{functions}"); int main(void) {{ }}')
    result = calls_of(program)
    assert (result.status, b"limit is 10000 [too-many-sites]" in result.stderr) == (1, True)


def test_calls_of_a_library(tmp_path):
    flags = ("-shared", "-fPIC", "-Wl,-soname,libone.so")
    result = calls_of(build_text(tmp_path / "libone.so", "int one(void) { return 1; }", *flags))
    assert (result.status, b"[unsupported-program]" in result.stderr) == (1, True)


# Building and running


def test_no_clang(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with refused("missing-clang", "apt install clang"):
        newest_clang()


def test_a_compiler_without_a_c_library(tmp_path):
    layouts.toolchain(tmp_path / "bin", layouts.TRIPLET, needs_sysroot=True)
    target = select_target(Recorder(), name=ARMV7)
    bare = target._replace(user_cross_compile=f"{tmp_path}/bin/{layouts.TRIPLET}-")
    with refused("missing-libc", layouts.TRIPLET):
        build_runner(bare, Recorder())


def test_a_kernel_that_cannot_unload_modules(monkeypatch):
    recorder, options = Recorder(), ("--target", AMD64, "--runtime=kernel")
    elaborated = elaborate(*options, "-e", "probe begin { exit() }", reporter=recorder)
    monkeypatch.delitem(elaborated.target.kernel.config, "CONFIG_MODULE_UNLOAD")
    assert elaborated.compile().exists()
    assert [each.code for each in recorder.warnings] == ["no-module-unload"]


def test_a_runner_that_cannot_be_executed(tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # This process goes on.
    (tmp_path / "runner").write_text("")
    with refused("cannot-run", "Permission denied"):
        local.become([str(tmp_path / "runner")])


def guest_with(**options):
    return Guest(select_target(Recorder(), name=AMD64), [], GuestOptions(**options), Recorder())


def test_a_guest_without_a_processor():
    with refused("bad-guest-option", "--vm-cpus"), guest_with(cpus=0):
        pass


def test_a_guest_that_cannot_take_a_file_and_then_shuts_down(tmp_path):
    (tmp_path / "file").write_text("data")
    with guest_with() as guest:
        assert guest.run(["mkdir", "-p", tmp_path / "file/in/the/way"]).status == 0
        with refused("guest-setup-failed"):
            guest.put([tmp_path / "file"])
        with refused("guest-stopped"):
            guest.run(["poweroff", "-f"])


# Packs

MEMBERS = members_of(FIRST_PACK)
SIGNATURE = archive.SIGNATURE
UNSIGNED = {name: content for name, content in MEMBERS.items() if name != SIGNATURE}


@pytest.mark.parametrize(
    ("code", "members"),
    [
        ("not-a-pack", {"readme": b""}),
        ("newer-pack", with_manifest(UNSIGNED, lambda manifest: manifest.update(format=2))),
        ("damaged-pack", MEMBERS | {"extra": b""}),
        ("unsigned-pack", UNSIGNED),
        ("bad-signature", MEMBERS | {SIGNATURE: MEMBERS[SIGNATURE].replace(b"1.0", b"2.0")}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pack_that_is_not_verified(code, members, tmp_path):
    key = [] if code == "newer-pack" else ["--key", FIRST_KEY]
    result = pack("verify", repack(tmp_path / "it.pack", members), *key)
    assert (result.status, f"[{code}]" in result.stderr.decode()) == (1, True), result.stderr


@pytest.mark.parametrize(
    ("code", "status", "arguments"),
    [
        ("unchecked-signature", 0, ["verify", FIRST_PACK]),
        ("bad-key", 1, ["verify", FIRST_PACK, "--key", __file__]),
        ("not-in-pack", 1, ["runner", FIRST_PACK, "-a", "arm64"]),
    ],
)
def test_a_whole_pack_that_is_asked_the_wrong_thing(code, status, arguments, tmp_path):
    result = pack(*arguments, cwd=tmp_path)
    assert (result.status, f"[{code}]" in result.stderr.decode()) == (status, True), result.stderr


def test_a_pack_with_a_file_that_is_too_large(tmp_path):
    with open_pack(FIRST_PACK) as opened:
        large = opened.manifest.sources[0]._replace(size=archive.MEMBER_SIZE + 1)
        manifest = opened.manifest._replace(sources=(large,))
        with refused("pack-too-large", large.path):
            write_pack(tmp_path / "it.pack", manifest, opened.manifest_text, None, opened.read)
    assert not list(tmp_path.iterdir())
