"""`?`, `!` and wildcards forgive a point that does not exist, and nothing else."""

import pytest

from harness.debuginfo import build_text, refused
from harness.running import AMD64, Recorder, elaborate
from stapy.probes.user import objects

PROGRAM = """
    static inline __attribute__((always_inline)) int folded(int n) { return n + 1; }
    int twice(int n) { return 2 * folded(n); }
    static void *choose(void) { return twice; }
    int chosen(int) __attribute__((ifunc("choose")));
    int main(int count, char **words) { return twice(count); }
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    whole = build_text(directory / "p-whole", PROGRAM, "-g")
    (directory / "p-cut").write_bytes(whole.read_bytes()[:9000])
    build_text(directory / "bare", PROGRAM)
    return directory


def translated(script, *options):
    """The points of its sites, and its warnings."""
    reporter = Recorder()
    program = elaborate("--target", AMD64, *options, "-e", script, reporter=reporter).program
    points = [each.point for probe in program.probes for each in probe.placements]
    return points, reporter.warnings


@pytest.mark.parametrize("flag", "?!")
def test_what_does_not_exist_is_forgiven(files, flag):
    owner = f'process("{files}/p-whole")'
    parts = ('function("no")', 'plt("no")', 'mark("no")', 'statement("twice@*:99")')
    absent = [f'process("{files}/no").function("f")', *(f"{owner}.{each}" for each in parts)]
    absent += [f'{owner}.library("no").function("f")', "no.such", 'module("no").function("f")']
    points = "".join(f"{each} {flag}, " for each in absent)
    assert translated(f"probe {points} end {{ exit() }}") == (["end"], [])


@pytest.mark.parametrize("flag", "?!")
@pytest.mark.parametrize(
    ("point", "code"),
    [
        ('p-cut").function("twice")', "bad-debuginfo"),
        ('p-whole").function("chosen")', "indirect-function"),
        ('bare").statement("twice@*:3")', "no-debuginfo"),
    ],
)
def test_what_is_refused_or_damaged_is_not_forgiven(files, flag, point, code):
    with refused(code):
        translated(f'probe process("{files}/{point} {flag}, end {{ exit() }}')
    with refused(code):
        translated(f'probe it = process("{files}/{point} {{}} probe it {flag}, end {{ exit() }}')


def test_a_wildcard_warns_of_the_part_that_fails(files):
    points, (warning,) = translated(f'probe process("{files}/p-*").function("main") ? {{ exit() }}')
    assert (len(points), warning.code) == (1, "files-left-out")
    assert "p-cut is truncated" in warning.message

    aliases = "".join(
        f'probe it.{name} = process("{files}/p-whole").function("{name}") {{}}'
        for name in ("main", "chosen", "absent")
    )
    points, (warning,) = translated(aliases + "probe it.* { exit() }")
    assert (len(points), warning.code) == (1, "sites-left-out")
    assert "1 of the 3 probe points that match: cannot probe chosen" in warning.message


def test_an_optional_return_of_an_inlined_function_is_reported(files):
    script = f'probe process("{files}/p-whole").function("folded").return ?, end {{ exit() }}'
    points, (warning,) = translated(script)
    assert (points, warning.code) == (["end"], "inlined-function")


def test_a_bug_in_the_analysis_of_one_function_does_not_end_a_wildcard(files, monkeypatch):
    def faulty(program, address):
        return {}[0] if program.symbols.function_holding(address).name == "main" else None

    monkeypatch.setattr(objects, "obstacle_at", faulty)
    points, (warning,) = translated(
        f'probe process("{files}/p-whole").function("[mt]*").call {{ exit() }}'
    )
    assert [each.split('function("')[1][:5] for each in points] == ["twice"]
    assert (warning.code, "KeyError" in warning.message) == ("internal", True)
    with refused("internal", "main", "KeyError"):
        translated(f'probe process("{files}/p-whole").function("main") ?, end {{ exit() }}')


def test_parameters_are_listed_where_a_wildcard_has_dwarf(files):
    script = 'probe process("{}").function("{}").call {{ println("in ".$$parms) }}'.format
    points, _ = translated(script(files / "p-whole", "*"))
    assert any('"_init"' in each for each in points)
    with refused("no-debuginfo", "$$parms"):
        translated(script(files / "bare", "*"))
    _, (warning,) = translated(script(files / "bare", "main"), "--skip-badvars")
    assert warning.hint == "an empty string is used in its place"
