"""Rules that are derived from machine code, against the call frame information that is hidden."""

import json
import subprocess
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import pytest

from bed.roots import DEBUG_FILES, debian_root
from bed.stage import ARCHITECTURES, emulator_for
from bed.workloads import WORKLOADS
from harness.cases import CASES
from harness.debuginfo import build, tool
from harness.running import AMD64, ARM64, ARMV7, Recorder, in_full_run
from stapy.arch.architectures import architecture_named
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.processors.unwind_rules import NO_RULE, OUTERMOST_RULE
from stapy.debuginfo.unwind.lookup import ImageLookup
from stapy.debuginfo.unwind.table import unwind_table
from stapy.elf.file import ElfFile
from stapy.report.address_spaces import AddressSpaces
from stapy.report.host_unwinder import HostUnwinder, Snapshot

HERE = Path(__file__).parent


def without_frame_information(path, machine):
    file = ElfFile(path)
    for section in ".eh_frame", ".debug_frame", ".ARM.exidx":
        file.replace_contents(section, b"")
    file.build_id = None  # Or the cache would answer, and so might a debug file.
    return Binary(file, architecture_named(machine), Recorder())


def rule_at(rows, address):
    return rows[bisect_right(rows, address, key=lambda row: row[0]) - 1][1]


@pytest.mark.parametrize(
    ("machine", "compiler", "flags"),
    [
        ("arm", "gcc", "-O2 -mthumb"),
        ("arm", "gcc", "-O2 -marm"),
        ("arm64", "gcc", "-O2"),
        ("x86_64", "gcc", "-O2"),
        *(in_full_run(each, "gcc", "-O0") for each in ("arm", "arm64", "x86_64")),
        *(in_full_run(each, "clang", "-Os") for each in ("arm", "arm64", "x86_64")),
        in_full_run("arm", "gcc", "-O2 -marm -mapcs-frame -fno-omit-frame-pointer"),
    ],
)
def test_each_call_has_the_compilers_frame(machine, compiler, flags, programs, tmp_path):
    source, program = CASES / "tools/workload.c", tmp_path / "program"
    build(
        program,
        machine,
        source,
        *flags.split(),
        "-g",
        "-pthread",
        f"-I{programs.include}",
        compiler=compiler,
    )
    described = Binary(ElfFile(program), architecture_named(machine), Recorder())
    expected = unwind_table(described).rows
    tool(machine, "strip", program, "-o", tmp_path / "stripped")
    derived = unwind_table(without_frame_information(tmp_path / "stripped", machine)).rows

    verdicts = Counter()
    for line in tool(machine, "objdump", "-d", "-j.text", program).splitlines():
        address, _, mnemonic, *_ = (*line.split("\t"), "", "")
        if mnemonic.split()[:1] in (["bl"], ["blx"], ["blr"], ["call"]):
            want, got = (rule_at(x, int(address.strip(" :"), 16) + 1) for x in (expected, derived))
            if got in (NO_RULE, OUTERMOST_RULE):
                verdicts["missing" if got != want else "same"] += 1
            else:
                # A frame with a frame pointer can be found from either register.
                is_same_base = got.cfa % 64 == want.cfa % 64
                assert got == want or not is_same_base, line
                assert got.return_address == want.return_address or "apcs" in flags, line
                verdicts["same"] += 1
    assert verdicts["same"] > 150
    assert verdicts["missing"] <= 3


class HiddenFiles:
    def __init__(self, machine):
        self._machine, self._opened = machine, {}

    def open(self, file, _):
        if file not in self._opened:
            hidden = without_frame_information(Path(file.path), self._machine)
            self._opened[file] = ImageLookup(hidden)
        return self._opened[file]


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "machine"), [(ARMV7, "arm"), (ARM64, "arm64"), (AMD64, "x86_64")]
)
def test_stacks_of_python_are_those_that_gdb_finds(target, machine, tmp_path):
    python = WORKLOADS["python3"]
    root = debian_root(
        ARCHITECTURES[target], python.packages, ("libc6-dbg", *python.debug_packages)
    )
    program, stub = root / "usr/bin/python3.11", tmp_path / "stub"
    (loader,) = root.glob("lib/*/ld-linux*.so*")
    emulator = [emulator_for(target), "-g", stub, "-E", f"PYTHONHOME={root}/usr", "-L", root]
    if target == AMD64:  # Its link to the loader is absolute.
        (tmp_path / "lib64").mkdir()
        (tmp_path / "lib64" / loader.name).symlink_to(loader)
        emulator += [
            "-L",
            tmp_path,
            "-E",
            f"LD_LIBRARY_PATH={loader.parent}:{root}/usr/{loader.parent.relative_to(root)}",
        ]
    settings = [
        f"set sysroot {'/' if target == AMD64 else root}",
        f"set debug-file-directory {root / DEBUG_FILES}",
        f"file {program}",
        f"shell until [ -S {stub} ]; do sleep 0.1; done",
        f"target remote {stub}",
        f"python output = '{tmp_path}/stops'",
        f"source {HERE / 'gdb_stops.py'}",
    ]
    with subprocess.Popen([*emulator, program, "-BSc", "import re; re.compile('(a|b)*c')"]) as run:
        words = (word for each in settings for word in ("-ex", each))
        subprocess.run(["gdb-multiarch", "-batch", "-nx", *words], capture_output=True, timeout=900)
        run.kill()
    code, stops = json.loads((tmp_path / "stops").read_text())

    spaces, files = AddressSpaces(), HiddenFiles(machine)
    for path, start, end in code:
        file = ElfFile(Path(path))
        offset = file.file_offset(file.section(".text").address)
        spaces.read(f"map 1 0 {start:x} {end:x} {offset:x} 1 1 - {path}".encode())
    whole = 0
    for registers, stack, expected in stops:
        pieces = {int(at): bytes.fromhex(piece) for at, piece in stack.items()}
        start = (architecture_named(machine), expected[0], False, dict(enumerate(registers)))
        unwinder = HostUnwinder(Snapshot(1, 1, *start, pieces), spaces, files)
        found = [unwinder.pc for _ in unwinder.frames()]
        assert found == expected[: len(found)]
        whole += found == expected
    assert whole >= 0.9 * len(stops) > 100


@pytest.mark.parametrize("machine", ["x86_64", "arm64", "arm"])
def test_a_thunk_after_a_call_that_never_returns(machine, tmp_path):
    text = """
        void abort(void), use(char *);
        int checked(int n) { char room[900]; use(room); if (room[n]) abort(); return n; }
        static int thunk(int n, int (*onward)(int)) { return onward(n); }
        void *pointer = thunk;"""
    (source := tmp_path / "thunk.c").write_text(text)
    flags = ["-O2", "-shared", "-fPIC", "-fno-asynchronous-unwind-tables", "-fno-toplevel-reorder"]
    flags += ["-fno-unwind-tables", "-falign-functions=1", "-fno-reorder-blocks-and-partition"]
    whole = build(tmp_path / "whole.so", machine, *flags, source)
    tool(machine, "strip", "-o", tmp_path / "stripped.so", whole)
    known, stripped = (
        Binary(ElfFile(each), architecture_named(machine), Recorder())
        for each in (whole, tmp_path / "stripped.so")
    )
    (thunk,) = known.symbols.functions_named({"thunk"})
    rule = [rule for start, rule in unwind_table(stripped).rows if start <= thunk.address][-1]
    assert rule in (NO_RULE, known.instructions.unwinding.rule_at_entry)
