"""A variable on the stack of optimised code has its right value, or is refused."""

import re
from collections import defaultdict

import pytest

from harness.debuginfo import (
    ARCHITECTURES,
    SOURCES,
    VARIANTS,
    build,
    build_text,
    context,
    evaluate,
    refused,
    resolve,
    running,
    select,
)
from stapy.debuginfo.model.locations import NotHereError
from stapy.probes.user import function as process_function

SOURCE = SOURCES / "slots.c"
CLAIMS = {
    number: (claim[1], claim[2] == "is", [int(each) for each in claim[3].split()])
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
    if (claim := re.search(r"/\* (\S+) (is|may be) ([\d ]+) \*/", line))
}


def statement(program, pattern, machine="x86_64"):
    point = {"process": str(program), "statement": pattern}
    return process_function.resolve(point, context(machine))


def hint_for(match, name):
    with pytest.raises(NotHereError) as caught:
        match.scope.variable(name).value()
    return caught.value.explained().hint


@pytest.mark.parametrize(("machine", "mode"), VARIANTS)
@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
def test_values_are_right_or_refused(tmp_path, machine, mode, level):
    program = build(tmp_path / "slots", machine, SOURCE, "-g", level, *mode.split())
    lines = {m: line for line in CLAIMS for m in statement(program, f"*@slots.c:{line}", machine)}
    seen = defaultdict(list)
    with running(program, machine) as process:
        for match in process.hits(lines):
            try:
                value = evaluate(select(match.scope, CLAIMS[lines[match]][0]).value(), process)
            except NotHereError:
                value = None
            seen[lines[match]].append(value)
    for line, (text, is_required, values) in CLAIMS.items():
        if not is_required and level != "-O0":
            values = [
                None if got is None else each for got, each in zip(seen[line], values, strict=True)
            ]
        assert seen[line] == values, (line, text)


def test_a_stale_variable_has_an_address_and_a_true_hint(tmp_path):
    program = build(tmp_path / "slots", "x86_64", SOURCE, "-g", "-O2")
    (match,) = statement(program, "delayed@slots.c:12")
    with refused("unavailable-variable", "may not have stored its latest value"):
        match.scope.variable("total").value()
    assert match.scope.variable("total").address()
    assert "delayed has it at slots.c:15-16" in hint_for(match, "total")


@pytest.mark.parametrize("machine", ARCHITECTURES)
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_object_passed_by_value_is_read_at_the_entry(tmp_path, machine, compiler, level):
    (tmp_path / "p.cc").write_text("""
        struct text { long length; text(long n) : length(n) {} ~text() { asm(""); } };
        #define KEPT __attribute__((noinline, noipa))
        KEPT long first(text it) { return it.length; }
        KEPT long last(int a, int b, int c, int d, int e, int f, int g, int h, text it)
        { return it.length + a + h; }
        int main(int n, char **) { return first(n + 4) + last(n, n, n, n, n, n, n, n, n + 5) - 13; }
    """)
    program = build(
        tmp_path / "p", machine, tmp_path / "p.cc", "-gdwarf", "-w", level, compiler=compiler
    )
    matches = resolve(program, "[fl]*st", around=context(machine))
    with running(program, machine) as process:
        hits = process.hits(matches)
        assert [evaluate(select(m.scope, "it->length").value(), process) for m in hits] == [5, 6]


def test_a_hint_holds_for_every_copy(tmp_path):
    text = """
        volatile int sink;
        __attribute__((noipa)) int source(void) { return sink; }
        void pick(int used, int unused) { sink = used; }
        static inline void mixed(int used, int unused) { sink = used; }
        int main(void) {
            int first = source(), second = source();
            pick(second, first); mixed(second, first); mixed(second, 4);
            return 0;
        }
    """
    program = build_text(tmp_path / "p", text, "-g", "-O2")
    (inlined,) = resolve(program, "pick", "inline")
    assert 'probe .function("pick").call' in hint_for(inlined, "unused")
    assert resolve(program, "pick", "call")[0].scope.variable("unused").value()
    assert "only some copies of mixed have it" in hint_for(resolve(program, "mixed")[0], "unused")
