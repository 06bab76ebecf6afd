"""Each script of cases/ir has its IR beside it, after lowering and each pass that changes it.

`pytest testsuite/language/test_ir_cases.py --update-ir` rewrites those files.
"""

import pytest

from harness.cases import CASES, cases_in
from harness.running import AMD64, elaborate
from stapy.ir import checker
from stapy.ir.printer import format_function, format_global, format_handlers

IR_CASES = cases_in("ir")


def text_of(program):
    """As -p2 prints it, but without the sites, which differ from one kernel to the next."""
    lines = list(map(format_global, program.globals))
    for function in program.functions:
        lines += format_function(function)
    for probe in program.probes:
        lines += [f"probe at {probe.handler.span}", *format_handlers(probe)]
    return "\n".join(lines) + "\n"


@pytest.fixture
def stages_of(monkeypatch):
    """Gives a case's IR by stage, as the checker is shown it."""
    check_ir, stages = checker.check_ir, {}

    def check_and_keep(program, stage, **options):
        check_ir(program, stage, **options)
        stages[stage] = text_of(program)

    def translate(case):
        options = ["--target", AMD64, "--runtime=kernel", "-I", CASES / "ir/tapsets"]
        elaborate(*options, *case.words("options"), "-e", case.script.read_text())
        return stages

    monkeypatch.setattr(checker, "check_ir", check_and_keep)
    return translate


@pytest.mark.parametrize("case", IR_CASES, ids=lambda case: case.name)
def test_ir(case, stages_of, pytestconfig):
    stages = stages_of(case)
    earlier = dict(zip(stages, ["", *stages.values()], strict=False))
    changed = [stage for stage in stages if stages[stage] != earlier[stage]]
    assert case.name.partition("-")[0] in changed, "a case is named after a stage that it shows"

    found = "\n".join(f"=== {stage}\n{stages[stage]}" for stage in changed)
    expected = case.script.with_suffix(".ir")
    if pytestconfig.getoption("--update-ir"):
        expected.write_text(found)
    assert found == expected.read_text(), "if this is meant, run the test with --update-ir"


def test_every_pass_has_a_case(stages_of):
    shown = {case.name.partition("-")[0] for case in IR_CASES}
    # That pass changes only where a probe is placed.
    assert set(stages_of(IR_CASES[0])) - shown == {"copies"}
