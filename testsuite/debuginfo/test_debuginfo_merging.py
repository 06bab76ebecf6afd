"""Identical functions that share their code are reported under all their names."""

from collections import Counter

import pytest

from harness.debuginfo import ARCHITECTURES, build, build_text, context, resolve, running, tool
from harness.linkers import LINKERS
from stapy.probes.binaries import open_user_object
from stapy.probes.user import function as process_function
from stapy.report.call_choice import Wishes, choose_functions

MERGED_BY_GCC = """
volatile int sink;
#define SHORT(n) { sink += x * n; sink ^= 9; sink += x * x; sink ^= 11; sink |= 4; return sink; }
#define LONG(n) { for (int i = 0; i < x; i++) { if (sink & 1) use(i); if (sink & 2) use(x); \\
        sink += x * n; sink ^= 9; sink += x * x; sink |= 4; } use(1); use(2); return sink; }
__attribute__((noipa)) void use(int n) {}
__attribute__((noinline)) static int one(int x) SHORT(5)
__attribute__((noinline)) static int two(int x) SHORT(5)
int direct(int x) LONG(3)
int direct_twin(int x) LONG(3)
static int pointed(int x) LONG(6)
static int pointed_twin(int x) LONG(6)
int copied(int x) SHORT(7)
int copied_twin(int x) SHORT(7)
__attribute__((noinline)) int wrapper(int x) { return one(x); }
int alias(int) __attribute__((alias("wrapper")));
int (*volatile table[])(int) = { pointed, pointed_twin };
int main(int n, char **words) {
    one(n); two(n); two(n + 1); direct(n); direct_twin(n); copied(n); copied_twin(n);
    table[0](n); table[1](n); wrapper(n);
    return 0;
}
"""


@pytest.fixture(scope="module", params=ARCHITECTURES)
def merged(request, tmp_path_factory):
    output = tmp_path_factory.mktemp("merged") / "p"
    machine = request.param
    return build_text(output, MERGED_BY_GCC, "-g", "-O2", architecture=machine), machine


def names(program, pattern, machine="x86_64"):
    return sorted({each.function for each in resolve(program, pattern, around=context(machine))})


def test_hits_that_cannot_be_told_apart_have_both_names(merged):
    program, machine = merged
    around = context(machine)
    matches = resolve(program, "[cdot]*@p.c", around=around)
    with running(program, machine) as process:
        hits = Counter(each.function for each in process.hits(matches))
    assert hits == {"one|two": 4, "direct|direct_twin": 2, "copied|copied_twin": 2}
    assert [each.code for each in around.reporter.warnings] == ["merged-function"]


@pytest.mark.parametrize("pattern", ["one", "two", "tw*", "two@p.c", "one|two@p.c:7"])
def test_either_name_finds_the_merged_code(merged, pattern):
    program, machine = merged
    (match,) = resolve(program, pattern, around=context(machine))
    assert match.function == "one|two"
    assert match.point.endswith(f'.function("one|two@{program}.c:7")')


def test_a_twin_with_code_of_its_own_is_probed_there_too(merged):
    program, machine = merged
    assert names(program, "direct_twin", machine) == ["direct_twin", "direct|direct_twin"]
    assert names(program, "pointed*", machine) == ["pointed", "pointed_twin"]


def test_statements_and_callees_have_both_names(merged):
    program, machine = merged
    for parameters in ({"statement": "one@p.c:7"}, {"function": "main", "callee": "two"}):
        matches = process_function.resolve(
            {"process": str(program), **parameters}, context(machine)
        )
        assert {each.function for each in matches} == {"one|two"}


def test_a_thunk_is_told_from_a_wrapper(merged):
    path, machine = merged
    program = open_user_object(str(path), context(machine))[1]
    address = {each.name: each.address for each in program.symbols.functions()}
    assert program.thunks_to(address["pointed"]) == [address["pointed_twin"]]
    assert program.thunks_to(address["one"]) == []


def test_the_calls_command_shows_both_names(merged):
    path, machine = merged
    program = open_user_object(str(path), context(machine))[1]
    chosen = choose_functions([program], Wishes(["two", "direct", "alias"]))[0].functions
    assert {each.name for each in chosen.values()} == {"one|two", "direct|direct_twin", "alias"}


@pytest.mark.parametrize("inlining", ["__attribute__((noinline))", ""])
def test_a_twin_that_has_lost_its_symbol(tmp_path, inlining):
    body = "{ sink += x * 5; sink ^= 9; sink += x * x; sink ^= 11; sink |= x; return sink; }"
    text = f"""
        volatile int sink;
        {inlining} static int one(int x) {body}
        {inlining} static int two(int x) {body}
        static int unused(long y) {{ return y * sink * sink * sink * sink * sink * sink; }}
        static int never(void) {{ return 0; }}
        int main(int n, char **words) {{
            one(n); one(n + 3); two(n + 1); two(n + 2);
            return never() ? unused(n) + unused(2) : 0;
        }}
    """
    program = build_text(tmp_path / "p", text, "-g", "-O2")
    assert "two" not in tool("x86_64", "nm", program)
    assert names(program, "one") == names(program, "two") == ["one|two"]
    assert names(program, "[motu]*@p.c") == ["main", "one|two"]


def test_an_alias_is_no_merged_function(merged, tmp_path):
    (tmp_path / "a.s").write_text(
        ".globl first, second\n.type first, @function\n.type second, @function\n"
        "first: second: ret\n.size first, 1\n.size second, 1\n"
    )
    assembled = build(tmp_path / "a.so", "x86_64", "-g", "-shared", "-nostdlib", tmp_path / "a.s")
    for program, machine, name in ((*merged, "alias"), (assembled, "x86_64", "second")):
        around = context(machine)
        assert [each.function for each in resolve(program, name, around=around)] == [name]
        assert not around.reporter.warnings


@pytest.mark.parametrize("linker", ["gold", "lld", "mold"])
@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_functions_that_a_linker_folds(tmp_path, linker, compiler):
    texts = {
        "a.c": "int sink; int one(int x) { return sink += 5 * x; }",
        "b.c": "extern int sink; int two(int x) { return sink += 5 * x; }",
        "c.c": "int one(int), two(int); int main() { return one(0) + two(0); }",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    flags = ("-g", "-O1", "-ffunction-sections", "-Wl,--icf=all", *LINKERS[linker])
    sources = (tmp_path / name for name in texts)
    program = build(tmp_path / "p", "x86_64", *flags, *sources, compiler=compiler)
    assert names(program, "one") == names(program, "two") == ["one|two"]
    assert "one|two" in names(program, "*")
