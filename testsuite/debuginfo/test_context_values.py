"""Context values from the script's side: types, refusals, and every build in a guest."""

import pytest

from harness.cases import CASES, cases_in
from harness.debuginfo import build, refused
from harness.running import AMD64, ARM64, ARMV7, elaborate, run_here

SOURCE = CASES / "probes" / "values.c"
MACHINES = {AMD64: "x86_64", ARM64: "arm64", ARMV7: "arm"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("build") / "values", "x86_64", SOURCE, "-g", "-O2")


def translate(program, body, *options, point='function("open_box")', before=""):
    script = f"{before} probe process(@1).{point} {{ {body} }}"
    return elaborate("--target", AMD64, *options, "-e", script, program)


@pytest.mark.parametrize(
    ("body", "code", "phrase"),
    [
        ("x = $box; x = $link; print(x->tilt)", "conflicting-types", "'struct box*' and 'struct l"),
        ("print((pid() ? $box : $link)->next)", "conflicting-types", "@cast"),
        ("x = $box; while (pid()) x = &x->link; print(x->tilt)", "conflicting-types", "link"),
        ("x = $box + 8; print(x->tilt)", "untyped-pointer", "@cast"),
        ("x = $box->tilt; print(x->tilt)", "untyped-pointer", "plain number"),
        ("x = $box; print(x->tlit)", "unknown-member", "'tilt'"),
        ("x = $bxo; print(x->tilt)", "unknown-variable", "'$box'"),
        ("x = $box; x->tilt = 1", "needs-guru-mode", "-g"),
        ('print(@enum("RED"))', "unknown-variable", "no enumerator 'RED'"),
    ],
)
def test_refusals(program, body, code, phrase):
    with refused(code, phrase):
        translate(program, body)


def test_what_is_not_stored_cannot_be_assigned(program):
    for target in ("$box->sides", "$BLACK", "$box$"):
        with refused("not-assignable"):
            translate(program, f"{target} = {target}", "-g")


def test_sites_that_lack_a_variable_share_a_handler(program):
    translation = translate(program, "print(@choose_defined($absent, 1))", point='function("*")')
    assert len(translation.program.probes) == 1


def test_a_tapsets_cast_is_looked_up_only_if_it_is_followed(program, tmp_path):
    tapset = f"""
        function lost() {{ return &@cast(pid(), "struct x", "/no/such/file") }}
        function origin() {{ return &@cast(0, "struct point", "{program}") }}
    """
    (tmp_path / "typed.stp").write_text(tapset)
    result = run_here("-I", tmp_path, "-e", "probe oneshot { print(lost() > 0, &origin()->y) }")
    assert result.stdout == b"14"
    with refused("no-such-program"):
        elaborate("-I", tmp_path, "-e", "probe oneshot { print(&lost()->y) }")


def test_offsets_need_neither_a_context_nor_a_kernel(program):
    script = """probe oneshot {
        print(@module_offsetof(@1, "point", y), @defined(&@cast(0, "point", @1)->z))
    }"""
    assert run_here("--runtime=user", "-e", script, program).stdout == b"40"


@pytest.mark.full
@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("target", MACHINES)
def test_every_build_reports_its_values_in_a_guest(
    guests, tmp_path, target, compiler, level, version
):
    flags = (level, f"-gdwarf-{version}")
    path = build(tmp_path / "values", MACHINES[target], SOURCE, *flags, compiler=compiler)
    (case,) = (each for each in cases_in("probes") if each.name == "values-scalars")
    case.check(guests.run(target, "--vm-file", path, "-c", path, case.script, path))
