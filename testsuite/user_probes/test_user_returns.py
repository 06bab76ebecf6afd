"""Return probes on programs see each return once, or count it, and change nothing."""

import pytest

from harness.cases import cases_in
from harness.debuginfo import build_text, refused
from harness.running import AMD64, ARM64, ARMV7, NEWEST, build, elaborate, in_full_run
from stapy.probes.sites import Role

CASES = {case.name: case for case in cases_in("probes")}
CXX = ("-Wl,--no-as-needed", "-lstdc++")
OLD_BPF = "debian11-amd64"
EVERYWHERE = [
    (ARM64, "kernel"),
    (AMD64, "bpf"),
    *(in_full_run(*each) for each in ((AMD64, "kernel"), (ARM64, "bpf"), (ARMV7, "kernel"))),
]
COUNTING = "global n probe process(@1).function(@2).return { n++ } probe end { println(n) }"


def roles(target, point, program):
    script = f"probe process(@1).{point}.return {{ print(1) }}"
    (probe,) = elaborate("--target", target, "-e", script, program).program.probes
    return {each.role for placement in probe.placements for each in placement.site.companions}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("circular-tail-calls", AMD64),
        ("tail-calls", AMD64),
        ("switched-stacks", ARM64),
        *(in_full_run("circular-tail-calls", target) for target in (ARM64, NEWEST)),
        *(
            in_full_run(name, target)
            for name in ("tail-calls", "forked-returns", "switched-stacks", "loop-heads")
            for target in (AMD64, OLD_BPF, NEWEST)
            if (name, target) != ("tail-calls", AMD64)
        ),
    ],
)
def test_cases_with_bpf(name, target, guests, programs):
    case = CASES[name]
    case.check(guests.run(target, *programs.arguments_for(case, target), runtime="bpf"))


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_a_call_that_an_exception_has_left_never_returns(target, runtime, guests, programs):
    program = programs.build(target, "rethrowing.cc", *CXX)
    script = 'probe process(@1).function("dispatch").return { println(@entry($n), " ", $return) }'
    result = guests.run(target, "-c", program, "-e", script, program, runtime=runtime)
    assert result == (0, b"2 20\n4 40\n6 60\n", b"")


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE[:4])
def test_a_return_to_another_file_is_seen_the_first_time(target, runtime, guests, programs):
    program = programs.build(target, "callers.c")
    arguments = ("-c", f"{program} library", "-e", COUNTING, program, "compare")
    result = guests.run(target, *arguments, runtime=runtime)
    assert (result.status, result.stdout) == (0, b"1\n"), result
    assert b"WARNING" not in result.stderr


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE[:4])
def test_a_return_to_generated_code_is_counted(target, runtime, guests, programs):
    program = programs.build(target, "callers.c")
    arguments = ("-c", f"{program} generated", "-e", COUNTING, program, "compare")
    result = guests.run(target, *arguments, runtime=runtime)
    assert (result.status, result.stdout) == (0, b"0\n"), result
    assert b"3 of the returns that follow a tail call could not be seen" in result.stderr
    assert b"one of compare" in result.stderr


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE[:4])
def test_the_calls_of_a_process_go_when_it_does(target, runtime, guests, programs):
    """Each child exits 3,000 calls deep, and there is room for two children's."""
    program = programs.build(target, "callers.c")
    script = (
        'probe process(@1).function("dive").return { if (@entry($depth) == 5) println($return) }'
    )
    arguments = ("-DKRETACTIVE=8192", "-c", f"{program} exits", "-e", script, program)
    assert guests.run(target, *arguments, runtime=runtime) == (0, b"5\n", b"")


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE[:4])
def test_a_caller_that_is_overwritten_gets_no_breakpoint(target, runtime, guests, programs):
    library = programs.build(target, "relaying.c", "-shared", "-fPIC")
    old, new = (
        programs.build(target, "relayed.c", flag, "-Wl,--no-as-needed", str(library))
        for flag in ("-DOLD", "-DNEW")
    )
    steps = f"""
        {new} > /tmp/right; cp {old} /tmp/caller
        "$@" -c '/tmp/caller > /dev/null; cp {new} /tmp/caller; /tmp/caller | cmp - /tmp/right'
    """
    built = build(f"--runtime={runtime}", "--target", target, "-e", COUNTING, library, "relay")
    built.files.extend([old, new, library])
    built.files.extend(build("--target", target, "--vm", "-c", old, "-e", "probe end {}").files)
    assert guests.shell(target, steps, built) == (0, b"2\n", b"")


@pytest.mark.parametrize(("target", "runtime"), [in_full_run(OLD_BPF, "bpf")])
def test_older_bpf_knows_the_programs_calls_of_a_library(target, runtime, guests, programs):
    library = programs.build(target, "relaying.c", "-shared", "-fPIC")
    program = programs.build(target, "relayed.c", "-DOLD", "-Wl,--no-as-needed", str(library))
    arguments = ("-c", f"{program} > /dev/null", "-e", COUNTING, library, "relay")
    assert guests.run(target, *arguments, runtime=runtime) == (0, b"1\n", b"")


@pytest.mark.parametrize(("target", "runtime"), EVERYWHERE)
def test_the_registers_are_the_callers(target, runtime, guests, programs):
    counter, stack = {AMD64: ("rip", "rsp")}.get(target, ("pc", "sp"))
    script = f"""
        probe process(@1).function("deep").return {{
          here = u_register("{counter}")
          printf("%s %d %d\\n", usymname(here), here == uaddr(),
                 u_register("{stack}") - @entry(u_register("{stack}")))
        }}
    """
    program = programs.build(target, "returns.c")
    result = guests.run(target, "-c", program, "-e", script, program, runtime=runtime)
    pushed = 8 * (target == AMD64)
    assert result.stdout.decode() == f"deep 1 {pushed}\n" * 2 + f"main 1 {pushed}\n"


def test_a_library_calls_return_to_thumb_code(guests, programs):
    program = programs.build(ARMV7, "returns.c", "-s")
    script = 'probe process(@1).plt("*").return { println($$name) }'
    assert b"memset\n" in guests.run(ARMV7, "-c", program, "-e", script, program).stdout
    with refused("hidden-return", "Thumb", "--runtime=kernel"):
        elaborate("--target", ARMV7, "--runtime=bpf", "-e", script, program)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("early", {Role.RETURN}),
        ("choose", {Role.RETURN}),
        ("tail", {Role.RETURN, Role.SHARED_RETURN}),
        ("outside", {Role.JUMP_OUT}),
        ("indirect", {Role.JUMP_OUT}),
    ],
)
@pytest.mark.parametrize("target", [AMD64, ARM64])
def test_only_a_jump_to_unknown_code_needs_a_return_address(target, function, expected, programs):
    assert roles(target, f'function("{function}")', programs.build(target, "returns.c")) == expected


ASSEMBLY = r"""
#define FUNCTION(name, code) asm(".globl " #name "; .type " #name ", @function; " #name ": " code \
                                 "; .size " #name ", . - " #name "; .p2align 4");
FUNCTION(a_checked, "inc %edi")
FUNCTION(a_plain, "lea 1(%rdi), %eax; ret")
FUNCTION(a_whole, "inc %edi; middle: lea 10(%rdi), %eax; ret")
FUNCTION(a_half, "jmp middle")
FUNCTION(a_data, "mov $5, %eax; jmp 1f; .byte 0xc3, 0xb8; 1: ret; nop; nop; nop")
FUNCTION(a_system, "mov $39, %eax; syscall; mov $6, %eax; ret")
FUNCTION(a_fenced, "lock orq $0, (%rsp); mov $7, %eax; ret")
int a_checked(int), a_plain(int), a_whole(int), a_half(int);
int a_data(void), a_system(void), a_fenced(void);
int main(void)
{
    return a_checked(1) + a_plain(1) + a_whole(1) + a_half(3) +
           a_data() + a_system() + a_fenced() != 48;
}
"""


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_assembly_that_shares_its_code_or_holds_data(runtime, guests, tmp_path):
    program = build_text(tmp_path / "odd", ASSEMBLY, "-O0")
    script = 'probe process.function("a_*").return { print(ppfunc(), "=", returnval(), " ") }'
    result = guests.run(AMD64, "-c", program, "-e", script, runtime=runtime)
    expected = (
        "a_plain=3 a_checked=3 a_plain=2 a_whole=12 a_half=13 a_data=5 a_system=6 a_fenced=7 "
    )
    assert result == (0, expected.encode(), b"")


TWINS = """
volatile int sink;
[[gnu::noipa]] void use(int n) {}
#define TWIN(name) static int name(int n) { for (int i = 0; i < n; i++) { if (sink & 1) use(i); \\
    if (sink & 2) use(n); sink += 5 * n; sink ^= 9; sink += n * n; } use(1); use(2); return n; }
TWIN(one) TWIN(two)
int (*volatile first)(int) = one, (*volatile second)(int) = two;
int main(void) { return first(1) + second(2) + second(3) != 6; }
"""


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_a_twin_that_only_jumps_keeps_its_calls(runtime, guests, tmp_path):
    program = build_text(tmp_path / "twins", TWINS, "-O2", "-g")
    assert Role.REENTRY in roles(AMD64, 'function("one")', program)
    script = """
        probe process.function("[ot][nw][eo]").call { print(ppfunc(), "(", int_arg(1), ")") }
        probe process.function("[ot][nw][eo]").return { println(" ", ppfunc(), " ", returnval()) }
    """
    result = guests.run(AMD64, "-c", program, "-e", script, runtime=runtime)
    assert result.stdout == b"one(1) one 1\ntwo(2) two 2\ntwo(3) two 3\n", result


ODD_CALLERS = r"""
#include <stdlib.h>
int counter;
[[gnu::noipa]] long relay(const char *text) { return strtol(text, 0, 10); }
#define CALL(text, after) asm volatile("call relay; " after :: "D"(text) : "rax", "rcx", "rdx", \
    "rsi", "r8", "r9", "r10", "r11", "memory")
int main(void)
{
    relay("1");
    CALL("2", "lock incl counter(%%rip); lock addl $4, counter(%%rip)");
    CALL("3", "lock subq $0, -64(%%rsp)");
    return counter != 5;
}
"""


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_a_return_to_an_instruction_that_the_kernel_refuses(runtime, guests, tmp_path):
    program = build_text(tmp_path / "locked", ODD_CALLERS, "-O2")
    script = 'probe process.function("relay").return { print(returnval()) }'
    assert guests.run(AMD64, "-c", program, "-e", script, runtime=runtime) == (0, b"123", b"")
