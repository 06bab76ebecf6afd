"""The driver under the command, packs and the harness."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.running import AMD64, ARM64, STAPY, run_process
from stapy.diagnostics import StapyError
from stapy.options.records import CompileOptions
from stapy.session.session import Session

PROBE = 'probe process(@1).function("checkout") { println($$parms) }'


def codes(diagnostics):
    return [each.code for each in diagnostics]


def test_two_sessions_take_turns_and_emit_what_the_command_does(programs):
    work = []
    for target, runtime in ((AMD64, "kernel"), (ARM64, "bpf")):
        session, program = Session(target), programs.build(target, "shop.c")
        checked = session.check(PROBE, CompileOptions(runtime, [program]), last_pass=1)
        command = [STAPY, "-p3", "--target", target, "--runtime", runtime, "-e", PROBE, program]
        work.append((session, checked, command))
    for last_pass in (2, 3):
        for session, checked, _ in work:
            session.resume(checked, last_pass).raise_errors()
    for _, checked, command in work:
        generated = "\n".join(checked.translation.generated.values())
        assert generated == run_process(command).stdout.decode()


def test_sessions_in_threads_keep_their_own_diagnostics():
    def check(number):
        script = f"probe oneshot {{ unused{number} = {number}; print(1) }}"
        return [each.message for each in Session().check(script).diagnostics]

    with ThreadPoolExecutor(4) as pool:
        for number, messages in enumerate(pool.map(check, range(8))):
            assert len(messages) == 1 and f"unused{number}" in messages[0]


def test_one_script_leaves_nothing_to_the_next():
    session, strict = Session(), CompileOptions(warnings_as_errors=True)
    first = session.check("function f() { return 1 } probe oneshot { x = f(); print(1) }", strict)
    assert codes(first.diagnostics) == ["unused-variable", "warnings"]
    assert session.check("probe oneshot { print(1) }", strict).diagnostics == []
    second = session.check("probe oneshot { print(f()) }")
    with pytest.raises(StapyError) as caught:
        session.build(second)
    assert codes(second.errors) == [caught.value.diagnostic.code] == ["unknown-function"]


def test_a_deep_script_needs_no_change_to_the_callers_recursion_limit():
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    try:
        checked = Session().check(f"probe oneshot {{ print({'-(' * 400}pid(){')' * 400}) }}")
        assert (checked.diagnostics, sys.getrecursionlimit()) == ([], 1000)
    finally:
        sys.setrecursionlimit(usual)
