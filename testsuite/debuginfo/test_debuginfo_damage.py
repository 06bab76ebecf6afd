"""A damaged file gives one message that names it, and never a traceback or a hang."""

import random
import re
import struct
import subprocess

import pytest

from harness.debuginfo import (
    SOURCES,
    build,
    build_text,
    context,
    evaluate,
    refused,
    resolve,
    running,
    select,
    tool,
)
from stapy.arch.arm import ARM
from stapy.debuginfo.dwarf import functions as dwarf_functions
from stapy.debuginfo.dwarf.entries import Operation
from stapy.debuginfo.dwarf.expressions import locate
from stapy.debuginfo.dwarf.stack_machine import EvaluationContext
from stapy.debuginfo.model.expressions import Register, parts_of
from stapy.debuginfo.model.functions import FunctionPattern
from stapy.debuginfo.model.locations import Missing
from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile
from stapy.probes.binaries import open_modules


@pytest.fixture(scope="module", params=["-O2 -gdwarf-5", "-O0 -gdwarf-4"])
def program(request, tmp_path_factory):
    sources = (SOURCES / "variables.c", SOURCES / "elsewhere.c")
    output = tmp_path_factory.mktemp("build") / "variables"
    return build(output, "x86_64", *request.param.split(), *sources)


def test_files_that_are_no_programs(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "script").write_text("echo no interpreter\n")
    build_text(tmp_path / "object", "void f(void) {}", "-c")
    for name in ("empty", "script", "object", "."):
        with refused("not-elf", str(tmp_path)):
            resolve(f"{tmp_path}/{name}", "f")


def test_truncated_files(program, tmp_path):
    data = program.read_bytes()
    for size in (4, 20, 63, 200, len(data) // 2, len(data) - 1):
        damaged = tmp_path / f"cut-{size}"
        damaged.write_bytes(data[:size])
        with refused("bad-debuginfo", str(damaged)):
            resolve(damaged, "main")


def _use_everything(path):
    for match in resolve(path, "*") + resolve(path, "members@*.c:66", "return"):
        for expression in [*match.scope.names("parms"), "total", "shelf->secret->answer"]:
            try:
                hash(select(match.scope, expression).value())
            except StapyError as error:
                if error.diagnostic.code == "bad-debuginfo":
                    raise


@pytest.mark.parametrize("rounds", [40, pytest.param(1500, marks=pytest.mark.full)])
def test_random_damage(program, tmp_path, rounds):
    original, file, chance = program.read_bytes(), ElfFile(program), random.Random(rounds)
    names = (".debug_", ".symtab", ".strtab", ".eh_frame", ".note", ".rela.dyn")
    spans = [(s.offset, s.size) for s in file.sections if s.name.startswith(names)]
    spans += [(4, 60), (len(original) - 1000, 1000)]
    noticed = 0
    for round_number in range(rounds):
        data, (start, size) = bytearray(original), chance.choice(spans)
        for _ in range(chance.choice((1, 4, 30))):
            data[start + chance.randrange(size)] = chance.choice((0, 0xFF, chance.randrange(256)))
        damaged = tmp_path / f"damaged-{round_number}"
        damaged.write_bytes(data)
        try:
            _use_everything(damaged)
        except StapyError as error:
            if error.diagnostic.code == "bad-debuginfo":
                assert str(damaged) in error.diagnostic.message
                noticed += 1
    assert noticed


def test_a_repeated_attribute_is_no_damage(tmp_path):
    """gcc 14 repeats the names of some base types. Here each column becomes a second line."""
    text = "struct box { int a, b; };\nint f(struct box *box) { return box->b; }"
    library = build_text(tmp_path / "lib.so", text, "-O2", "-gdwarf-4", "-shared")
    before = select(resolve(library, "f@*.c:2")[0].scope, "box->b").value()
    data, table = bytearray(library.read_bytes()), ElfFile(library).section(".debug_abbrev")
    place = slice(table.offset, table.offset + table.size)
    data[place], count = re.subn(rb"\x3b\x0b\x39\x0b", rb";\v;\v", data[place])
    (repeating := tmp_path / "repeating.so").write_bytes(data)
    assert count and select(resolve(repeating, "f@*.c:2")[0].scope, "box->b").value() == before


def _redirect_type(program, of_tag, to_tag):
    """Makes the type of the first entry with one tag be the first entry with another."""
    dump = tool("x86_64", "readelf", "--debug-dump=info", program)
    field = re.search(rf"(?s)\(DW_TAG_{of_tag}\).*?<(\w+)> +DW_AT_type", dump)[1]
    target = re.search(rf"<(\w+)>: Abbrev Number: \d+ \(DW_TAG_{to_tag}\)", dump)[1]
    data, start = bytearray(program.read_bytes()), ElfFile(program).section(".debug_info").offset
    struct.pack_into("<I", data, start + int(field, 16), int(target, 16))
    program.write_bytes(data)


@pytest.mark.parametrize(
    ("of_tag", "to_tag"),
    [("typedef", "typedef"), ("pointer_type", "typedef"), ("member", "structure_type")],
)
def test_cyclic_types(tmp_path, of_tag, to_tag):
    text = "typedef struct box { union {}; } *box_t; void f(box_t box) {}"
    library = build_text(tmp_path / "lib.so", text, "-g", "-shared")
    _redirect_type(library, of_tag, to_tag)
    with refused("bad-debuginfo", str(library)):
        select(resolve(library, "f")[0].scope, "box->absent")


@pytest.mark.parametrize(
    "steps",
    [
        [("breg0", 0), ("lit0",), ("div",)],
        [("breg0", 0), ("breg1", 0), ("mod",)],
        [("lit1",), ("skip", -3)],
        [("breg0", 0), *[("dup",), ("mul",)] * 40],
    ],
)
def test_no_expression_makes_a_handler_fail_loop_or_swell(steps):
    operations = [Operation(name, arguments) for name, *arguments in steps]
    assert isinstance(locate(operations, EvaluationContext(ARM)), Missing)


def _damaged_copies(path, rounds):
    original, chance = path.read_bytes(), random.Random(rounds)
    sections = [s for s in ElfFile(path).sections if s.size and s.offset + s.size < len(original)]
    spans = [(s.offset, s.size) for s in sections] + [(len(original) - 1000, 1000)]
    for _ in range(rounds):
        data, (start, size) = bytearray(original), chance.choice(spans)
        for _ in range(chance.choice((1, 4, 30))):
            data[start + chance.randrange(size)] = chance.choice((0, 0xFF, chance.randrange(256)))
        # A new file, since the old one is still mapped.
        path.unlink()
        path.write_bytes(data)
        yield


def _count_refusals(damaged, rounds, use):
    noticed = 0
    for _ in _damaged_copies(damaged, rounds):
        try:
            use()
        except StapyError as error:
            if error.diagnostic.code == "bad-debuginfo":
                assert str(damaged.parent) in error.diagnostic.message
                noticed += 1
    return noticed


@pytest.mark.parametrize("rounds", [40, pytest.param(600, marks=pytest.mark.full)])
def test_a_damaged_dwz_file(tmp_path, rounds):
    source = SOURCES.parent / "sources/ledger.c"
    twins = [build(tmp_path / name, "x86_64", "-g", "-O2", source) for name in "ab"]
    subprocess.run(["dwz", "-m", tmp_path / "shared", *twins], check=True)

    def use():
        select(resolve(twins[0], "post")[0].scope, "what->name").value()

    assert _count_refusals(tmp_path / "shared", rounds, use)


@pytest.mark.parametrize("rounds", [40, pytest.param(600, marks=pytest.mark.full)])
@pytest.mark.parametrize("architecture", ["arm", "x86_64"])
def test_a_damaged_module(tmp_path, architecture, rounds):
    text = 'const char name[] __attribute__((section(".modinfo"))) = "name=m"; void f(int a) {}'
    module = build_text(tmp_path / "m.ko", text, "-g", "-c", architecture=architecture)

    def use():
        (opened,) = open_modules(str(module), context(architecture)).values()
        return opened.functions(FunctionPattern("f"))

    assert use()[0].line == 1
    assert _count_refusals(module, rounds, use)


def test_call_frames_that_give_the_size_of_arguments(tmp_path):
    text = """struct guard { ~guard(); }; long many(long, long, long, long, long, long, long, long);
        long serve(long n) { guard g; return many(n, 2, 3, 4, 5, 6, 7, 8); }"""
    (tmp_path / "lib.cc").write_text(text)
    library = build(tmp_path / "lib.so", "x86_64", tmp_path / "lib.cc", "-g", "-shared", "-fPIC")
    assert "DW_CFA_GNU_args_size" in tool("x86_64", "readelf", "--debug-dump=frames", library)
    (match,) = resolve(library, "serve")
    assert Register("rbp") in parts_of(match.scope.variable("n").value())


@pytest.mark.parametrize(
    ("compiler", "extension"),
    [("clang", "-mllvm -minimize-addr-in-v5=Form"), ("gcc", "-gvariable-location-views=incompat5")],
)
def test_extensions_of_dwarf(tmp_path, compiler, extension):
    (tmp_path / "p.c").write_text("""
        volatile int sink;
        static inline __attribute__((always_inline)) void note(int value) { sink = value; }
        __attribute__((noinline)) void area(int scale) { sink = 1; scale *= 3; note(scale + 1); }
        int main(int count, char **words) { area(count + 6); return 0; }
    """)
    flags = ("-O2", "-g", *extension.split(), tmp_path / "p.c")
    program = build(tmp_path / "p", "x86_64", *flags, compiler=compiler)
    with running(program, "x86_64") as process:
        hits = process.hits(resolve(program, "area") + resolve(program, "note"))
        seen = [
            evaluate(hit.scope.variable(hit.scope.names("parms")[0]).value(), process)
            for hit in hits
        ]
    assert seen == [7, 22]


def test_a_bug_is_not_called_damage(program, monkeypatch):
    monkeypatch.setattr(dwarf_functions, "matching", lambda *_: [][0])
    with pytest.raises(IndexError):
        resolve(program, "main")
