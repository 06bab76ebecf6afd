"""Scripts at the parser's limits translate in linear time, and keep to a kernel's stack."""

import os
from functools import reduce
from operator import xor

import pytest

from harness.running import AMD64, ARMV7, STAPY, build, run_process
from stapy.diagnostics import StapyError
from stapy.emit import frames
from stapy.syntax.limits import TREE_DEPTH

DEEPEST = TREE_DEPTH - 10


def in_timer(body):
    """A second probe shares the globals, so that locks must be placed."""
    return f"global g, a probe timer.s(1) {{ x = pid(); {body} }} probe timer.s(2) {{ a[g++]++ }}\n"


def lines(template, count):
    return "".join(
        template.replace("NEXT", str(n + 1)).replace("N", str(n)) + "\n" for n in range(count)
    )


NESTED = {
    "left": lambda n: "print(x" + " + x" * n + ")",
    "right": lambda n: "print(" + "(g + " * n + "x" + ")" * n + ")",
    "logical": lambda n: "print(" + "(x && " * n + "g" + ")" * n + ")",
    "conditional": lambda n: "print(" + "x ? 1 : " * n + "g)",
    "assignment": lambda n: "print(" + "x += " * n + "1)",
    "index": lambda n: "print(" + "a[" * n + "1" + "]" * n + ")",
    "call": lambda n: "print(" + "sprint(" * n + "1" + ")" * n + ")",
    "else": lambda n: "if (x == 1) print(1) else " * n + "g++",
    "try": lambda n: "try {" * (n // 2) + "g++" + "} catch { print(1) }" * (n // 2),
    "foreach": lambda n: "foreach (k+ in a) " * n + "g++",
}
LONG = {
    "statements": lambda n: in_timer(lines("g += a[x * N]", n)),
    "locals": lambda n: in_timer(lines("print(unsetN + 1)", n)),
    "probes": lambda n: lines("global gN probe begin { print(gN++) }", n),
    "functions": lambda n: in_timer(lines("fN()", n)) + lines("function fN() { g++ }", n),
    "aliases": lambda n: (
        lines("probe aN = aNEXT { x++ }", n) + f"probe a{n} = begin {{}} probe a0 {{}}"
    ),
}


def seconds_to_translate(script):
    command = [STAPY, "-w", "-p3", "--runtime=kernel", "--target", AMD64, "-"]
    start = os.times().children_user
    result = run_process(command, input=script.encode())
    assert result.status == 0, result.stderr
    return os.times().children_user - start


def assert_linear(make, size):
    """An eighth of the size would take a sixty-fourth of the time, were that quadratic."""
    small = seconds_to_translate(make(size // 8))
    assert seconds_to_translate(make(size)) < 16 * small


@pytest.mark.full
@pytest.mark.parametrize("kind", NESTED)
def test_nesting_to_the_limit(kind):
    assert_linear(lambda depth: in_timer(NESTED[kind](depth)), DEEPEST)


@pytest.mark.full
@pytest.mark.parametrize("kind", LONG)
def test_ten_thousand_lines(kind):
    assert_linear(LONG[kind], 10_000)


def test_many_values_at_once_fit_a_small_stack_frame(guests):
    total = "(g++ + " * 300 + "0" + ")" * 300
    prints = lines('printf("%d %s\\n", N, sprint(g, "a", N))', 100)
    result = guests.run(ARMV7, "-e", f"global g probe oneshot {{ println({total}) {prints} }}")
    assert result.stdout.decode() == f"{sum(range(300))}\n" + lines("N 300aN", 100), result.stderr


@pytest.mark.full
@pytest.mark.parametrize("are_global", [False, True])
def test_a_sum_of_many_variables_fits_a_small_stack_frame(are_global, guests):
    settings = lines("vN = g * N + 1;", 300)
    total = " ^ ".join(f"v{number}" for number in range(300))
    script = f"global g = 3 probe oneshot {{ {settings} g++; println({total}) }}"
    script += lines("global vN", 300 * are_global)
    expected = reduce(xor, (3 * number + 1 for number in range(300)))
    assert guests.run(ARMV7, "-e", script) == (0, b"%d\n" % expected, b"")


def test_many_strings_and_parameters_fit_a_small_stack_frame(guests):
    parameters = ", ".join(f"s{number}, n{number}" for number in range(150))
    script = f"""global g
        function f(depth, {parameters}) {{
            if (depth) f(depth - 1, {parameters})
            n149++; s149 .= "!"; {lines("println(sN, nN)", 150)}
        }}
        probe oneshot {{ {lines('sN = sprint(g++, ":"); nN = 2 * g', 150)} f(1, {parameters}) }}"""
    printed = "".join(f"{number}:{2 * number + 2}\n" for number in range(149)) + "149:!301\n"
    assert guests.run(ARMV7, "-e", script) == (0, 2 * printed.encode(), b"")


def test_a_large_stack_frame_stops_the_build(monkeypatch):
    monkeypatch.setenv("STAPY_WERROR", "0")
    monkeypatch.setattr(frames, "_MOST_LONGS_ON_THE_STACK", 1000)
    script = f"global g probe oneshot {{ {lines('vN = g++; print(g);', 500)} "
    with pytest.raises(StapyError, match=r"would take \d+ bytes of the kernel's stack"):
        build("--target", ARMV7, "--runtime=kernel", "-e", script + lines("print(vN);", 500) + "}")


@pytest.mark.full
def test_a_long_chain_of_calls_stops_before_the_stack_ends(guests):
    # With two callers each, the functions are not inlined into one.
    functions = lines("function fN() { print(g); return g++ < 0 ? -fNEXT() : fNEXT() * g }", 400)
    script = f"global g {functions} function f400() {{ return g }} probe oneshot {{ print(f0()) }}"
    result = guests.run(ARMV7, "-e", script)
    assert result.status == 1
    assert b"the stack is used up" in result.stderr
