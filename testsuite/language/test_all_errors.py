"""One run reports every independent mistake, and nothing that only follows from one."""

import pytest

import stapy
from harness.running import ARM64, STAPY, run_process
from stapy.diagnostics import DownloadError
from stapy.probes.other import timers

# Each line that has a mistake ends with the code of its error.
SCRIPTS = {
    "in each probe and function": """
        function f() { return gone() }  # unknown-function
        probe begin {
            foo()  # unknown-function
            print(f(), strlen())  # wrong-argument-count
        }
        probe end { foo() }  # unknown-function""",
    "of every stage": """
        global a
        probe nowhere { print(1) }  # unknown-probe-family
        probe begin { print($x) }  # unknown-variable
        probe begin { print(1 + "a") }  # type-mismatch
        probe begin { break }  # misplaced-jump
        probe begin { print("a" =~ "(") }  # bad-regex
        probe begin { foreach (i in a) delete a[i] }  # modified-in-foreach
        probe end { bar() }  # unknown-function""",
    "at each point": """
        probe timer.fortnights(1),  # unknown-probe-point
            nowhere,  # unknown-probe-family
            absent?, begin { foo() }  # unknown-function""",
    "one missing declaration": """
        probe begin { seen[1] = 2; print(seen[1]) }  # not-global
        probe end { foreach (i in seen) print(i) }""",
    "one wrong type": """
        global n = "0"
        probe begin { n++ }  # type-mismatch
        probe end { n++; print(n * 2) }""",
    "one wrong count of keys": """
        global a
        probe begin { a[1] = 1 }
        probe begin { a[1, 2] = 1 }  # wrong-key-count
        probe end { print(a[3, 4]) }""",
    "one function with many callers": """
        function f(x) { return foo(x) }  # unknown-function
        probe begin, end { print(f(1)) }
        probe error { print(f(2) . "") }""",
    "overloads that disagree": """
        function f(x:long, y) { return x }
        function f(x:string, y) { return 1 }  # type-mismatch
        probe begin { print(f(1, 2)) }
        probe end { print(f(3, 4)); foo() }  # unknown-function""",
    "what a failed statement would have set": """
        global total, s
        probe begin { x = foo(); total = x; s <<< bar }  # unknown-function
        probe end { print(total, @count(s)) }""",
    "the only probe": """
        global n
        probe nowhere { n++ }  # unknown-probe-family""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_errors_and_no_more(name):
    lines = enumerate(SCRIPTS[name].split("\n"), 1)
    expected = [(number, line.partition("# ")[2]) for number, line in lines if "# " in line]
    checked = stapy.Session().check(SCRIPTS[name], stapy.CompileOptions(runtime="user"))
    assert [(each.span.line, each.code) for each in checked.diagnostics] == expected


def test_the_command_shows_them_all():
    script = "probe begin { foo() } probe end { bar() }"
    result = run_process([STAPY, "--runtime=user", "-p2", "-e", script])
    assert (result.status, result.stdout) == (1, b"")
    assert [line for line in result.stderr.decode().splitlines() if "error:" in line] == [
        "<input>:1:15: error: there is no function foo() [unknown-function]",
        "<input>:1:35: error: there is no function bar() [unknown-function]",
    ]


def test_a_wildcards_handlers_give_one_error(programs):
    script = 'probe process(@1).function("*@shop.c") { println($$parms, $nothing); foo() }'
    options = stapy.CompileOptions(arguments=[programs.build(ARM64, "shop.c")])
    codes = [each.code for each in stapy.Session(ARM64).check(script, options).errors]
    assert codes == ["unknown-variable", "unknown-function"]


def test_there_are_at_most_fifty():
    script = "probe begin { if (1) {\n" + "".join(f"f{i}()\n" for i in range(500)) + "} }"
    errors = stapy.Session().check(script).errors
    assert [each.span.line for each in errors] == list(range(2, 52))


def test_a_failed_download_is_not_tried_again(monkeypatch):
    tries = []

    def resolve(parameters, _context):
        tries.append(parameters)
        raise DownloadError("download-failed", "cannot download it", hint="try again")

    monkeypatch.setattr(timers, "resolve", resolve)
    checked = stapy.Session().check("probe nowhere {} probe timer.s(1) {} probe timer.s(2) {}")
    assert [each.code for each in checked.errors] == ["unknown-probe-family", "download-failed"]
    assert len(tries) == 1
