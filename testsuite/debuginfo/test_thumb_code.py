"""Stripped Thumb code is read as objdump reads it with the mapping symbols."""

import re

import pytest

from bed import oracle
from bed.counting import KINDS, addresses_by_counter
from bed.roots import debian_root
from harness.cases import CASES
from harness.debuginfo import build, build_text, context, refused, resolve, tool
from harness.running import ARMV7, elaborate, in_full_run
from stapy.debuginfo.processors.instructions import FunctionCode, UndecodableError
from stapy.debuginfo.processors.thumb import INSTRUCTIONS
from stapy.elf.file import ElfFile
from stapy.elf.symbols import SymbolTable
from stapy.probes.user import instruction

_LINE = re.compile(r"(?m)^ +(\w+):\t[\w ]+\t([a-z]\S*)\t?(.*)")
_RETURN = re.compile(r"bx\w* lr|(?:pop|ldmia)\S* (?:sp!, )?\{.*pc\}|ldr\S* pc, \[sp\], #4")
ASSEMBLY = r"""
    .syntax unified; .thumb; .globl main, update, locked, in_block, dispatch
    .type main, %function; .type dispatch, %function
    .thumb_func
    main: ldrex r1, [r0]
    locked: adds r1, #1; strex r2, r1, [r0]
    update: cmp r2, #0; itt eq; moveq r0, #1
    in_block: moveq r1, #2; bx lr
    .size main, . - main
    .p2align 2; .thumb_func
    dispatch: adr lr, 1f; ldr ip, [lr, r0, lsl #2]; add lr, ip; bx lr
    .p2align 2
    1: .word 2f + 1 - 1b, 3f + 1 - 1b
    2: movs r0, #1
    3: pop {r4, pc}
    .size dispatch, . - dispatch
    .globl hidden; .type hidden, %function; .thumb_func
    hidden: mov r1, pc; ldrh r0, [r1, #2]; bx lr
    .short 0xbd10
    .size hidden, . - hidden
"""


def stripped_bodies(program):
    """Each Thumb function, with a table of symbols that says nothing of constants."""
    file = ElfFile(program)
    functions = {
        x.address: x for x in SymbolTable(file, ".symtab").functions() if x.is_thumb and x.size
    }
    bare = SymbolTable(file, ".dynsym")
    return [
        FunctionCode(at, file.code(at, each.size), bare, file) for at, each in functions.items()
    ]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("g++", "-O2"), in_full_run("g++", "-Os -fPIC"), in_full_run("clang++", "-O2")],
)
def test_instructions_and_returns_are_found_without_mapping_symbols(compiler, flags, tmp_path):
    source = CASES / "probes/instructions.cc"
    program = build(
        tmp_path / "p", "arm", source, "-static", "-w", *flags.split(), compiler=compiler
    )
    lines = _LINE.findall(tool("arm", "objdump", "-d", program))
    listing = {int(at, 16): f"{mnemonic} {operands}" for at, mnemonic, operands in lines}
    bodies, undecodable = stripped_bodies(program), 0
    for body in bodies:
        extent = range(body.address, body.address + len(body.code), 2)
        # Padding may be taken for either.
        expected = [at for at in extent if at in listing and not listing[at].startswith("nop")]
        try:
            starts = [
                at for at in INSTRUCTIONS.starts(body) if not listing.get(at, "").startswith("nop")
            ]
            returns = [
                each.address for each in INSTRUCTIONS.transfers(body) if each.kind == "return"
            ]
        except UndecodableError:
            undecodable += 1
            continue
        assert starts == expected, hex(body.address)
        is_switch = {at for at in expected if listing.get(at - 2, "").startswith("add lr, ")}
        assert returns == [
            at for at in expected if _RETURN.match(listing[at]) and at not in is_switch
        ]
    assert len(bodies) > 1000 and undecodable < 0.01 * len(bodies)


@pytest.fixture(scope="module")
def assembled(tmp_path_factory):
    source = tmp_path_factory.mktemp("thumb") / "code.s"
    source.write_text(ASSEMBLY)
    program = build(source.with_suffix(""), "arm", source, "-Wl,-z,noexecstack")
    rows = map(str.split, tool("arm", "nm", "--defined-only", program).splitlines())
    return program, {name: int(address, 16) & ~1 for address, _, name in rows}


@pytest.mark.parametrize(
    ("label", "phrase"),
    [
        ("main", "exclusive load"),
        ("locked", "between an exclusive"),
        ("in_block", "starts the block"),
    ],
)
def test_what_cannot_make_way_for_a_trap(label, phrase, assembled):
    program, labels = assembled
    with refused("unprobeable-instruction", phrase):
        instruction.resolve({"process": str(program), "instruction": labels[label]}, context("arm"))


def test_a_switch_through_lr_is_no_return(assembled):
    program, labels = assembled
    (match,) = resolve(program, "dispatch", "return", around=context("arm"))
    assert [each.address - labels["dispatch"] for each in match.site.companions] == [22]


def test_data_that_looks_like_a_return_is_not_taken_for_one(assembled):
    program, labels = assembled
    (body,) = [each for each in stripped_bodies(program) if each.address == labels["hidden"]]
    with pytest.raises(UndecodableError):
        INSTRUCTIONS.starts(body)


def test_a_line_inside_an_it_block_fires_each_time_it_is_reached(guests, tmp_path):
    text = """
        volatile int low, high;
        __attribute__((noipa)) void sort(int number) {
            if (number > 2)
                high = number;
            low = number;
        }
        int main(void) { for (int i = 0; i < 5; i++) sort(i); }"""
    program = build_text(
        tmp_path / "p", text, "-O2", "-g", "-fno-pie", "-no-pie", architecture="arm"
    )
    assert re.search(r"\tit+ \w+|\tit+\t", tool("arm", "objdump", "--disassemble=sort", program))
    script = 'probe process.statement("sort@p.c:5") { print($number) }'
    assert guests.run(ARMV7, "-c", program, "-e", script) == (0, b"01234", b"")


@pytest.mark.full
def test_nearly_all_of_a_stripped_c_library_can_be_probed(tmp_path, record_property):
    library = debian_root("armhf", ("libc6",)) / "lib/arm-linux-gnueabihf/libc.so.6"
    script = 'probe process(@1).function("*"), process(@1).function("*").return { print(1) }'
    counters = addresses_by_counter(elaborate("--target", ARMV7, "-e", script, library))
    exported = set(oracle.File(library, tmp_path).functions)
    for kind, least in zip(KINDS, (0.99, 0.98), strict=True):
        probed = exported & {at for each in counters if each.kind == kind for at in counters[each]}
        record_property("report", f"{kind}: {len(probed)} of {len(exported)} exported functions")
        assert len(probed) >= least * len(exported) > 2000
