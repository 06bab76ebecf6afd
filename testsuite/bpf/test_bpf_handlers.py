"""The language inside event handlers, where it really runs as BPF."""

import re
from itertools import count

import pytest
from generated.evaluator import evaluate
from generated.programs import Dialect, generate, outputs_by_seed
from generated.statements import braced

from harness.cases import cases_in
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, elaborate, in_full_run, run_here
from stapy.diagnostics import StapyError
from stapy.emit.bpf.kernel import features
from stapy.emit.bpf.kernel.features import features_of

OLDEST = "--bpf-level=4.19"
LANGUAGE = {case.name: case for case in cases_in("language")}
PRINTF = LANGUAGE["printf"].script.read_text()
WRITES = "dd if=/dev/zero of=/dev/null bs=1 count=30 status=none"
TURNS = "\nglobal turn_of_test\n"


def on_turn(number):
    """The start of a probe that runs once, after those with lower numbers."""
    return (
        'probe kprobe.function("vfs_write") { '
        f"if (pid() != target() || turn_of_test != {number}) next; turn_of_test++; "
    )


def run(guests, target, script, *options, arguments=()):
    everything = (*options, "-c", WRITES, "--", script, *arguments)
    return guests.run(target, *everything, runtime="bpf")


def moved_into_events(case, directory, *, through_strings=False):
    turns = count()
    text = case.script.read_text("latin-1")
    text = re.sub(r"probe (?:begin|oneshot) \{", lambda _: on_turn(next(turns)), text)
    assert next(turns)
    if through_strings:
        text = re.sub(r"(?m)^( *)printf\((.*)\)$", r"\1print(sprintf(\2))", text)
    path = directory / case.script.name
    path.write_text(text + TURNS, "latin-1")
    return path


def check_in_events(guests, target, name, directory, *options, **changes):
    case = LANGUAGE[name]
    script = moved_into_events(case, directory, **changes)
    # A begin probe may do ten times as much.
    options = ("-DMAXACTION=10000", *options, *case.words("options"))
    case.check(run(guests, target, script, *options, arguments=case.words("args")))


REQUIRED = ("integers", "strings", "formats", "regex", "variance")
OTHERS = (
    *("aggregates", "arithmetic-edges", "arrays", "bucket-of-nothing", "dates-and-units"),
    *("differs-loops", "differs-values", "empty-aggregates", "endless-loop", "endless-loop-in-try"),
    *("full-array", "hostile-text", "long-strings", "mutual-recursion", "print-after-and"),
    *("printf", "regex-groups", "string-functions"),
)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, ARMV7) for name in REQUIRED),
        *(in_full_run(name, target) for name in REQUIRED for target in (AMD64, ARM64, ARM64_16K)),
        *((name, ARM64) for name in ("endless-loop", "full-array")),
        *(in_full_run(name, target) for name in OTHERS for target in (AMD64, ARMV7)),
    ],
)
def test_language_case(name, target, guests, tmp_path):
    check_in_events(guests, target, name, tmp_path)


@pytest.mark.parametrize("level", [(), (OLDEST,)])
def test_sprintf_agrees_with_printf(level, guests, tmp_path):
    check_in_events(guests, ARMV7, "formats", tmp_path, *level, through_strings=True)


@pytest.mark.parametrize("target", [ARM64, in_full_run(ARMV7)])
def test_every_conversion_into_a_string(target, guests, tmp_path):
    text = re.sub(r"(?<!s)printf(\((?:.|(?<=,)\n)*\))$", r"print(sprintf\1)", PRINTF, flags=re.M)
    (script := tmp_path / "sprintf.stp").write_text(
        text.replace("probe begin {", on_turn(0)) + TURNS
    )
    expected = run_here("-DMAXSTRINGLEN=256", "-e", text)
    assert text.count("sprintf") > 10 and len(expected.stdout) > 500
    assert run(guests, target, script, "-DMAXSTRINGLEN=256", "-DMAXACTION=10000") == expected


@pytest.mark.parametrize("name", ["integers", in_full_run("arithmetic-edges")])
def test_armv7_with_no_interpreter(name, guests, tmp_path, monkeypatch):
    """As with CONFIG_BPF_JIT_ALWAYS_ON, which Debian's kernel lacks: the JIT compiles it all."""
    monkeypatch.setattr(
        features, "features_of", lambda *given: features_of(*given)._replace(interpreter=False)
    )
    case = LANGUAGE[name]
    compiled = "grep -c bpf_prog_.*_sp_probe /proc/kallsyms > /tmp/compiled"
    options = ("-DMAXACTION=10000", "-c", f"{compiled}; exec {WRITES}")
    guests.execute(ARMV7, ["sysctl", "net.core.bpf_jit_enable=1", "net.core.bpf_jit_kallsyms=1"])
    try:
        case.check(guests.run(ARMV7, *options, moved_into_events(case, tmp_path), runtime="bpf"))
    finally:
        guests.execute(ARMV7, ["sysctl", "net.core.bpf_jit_enable=0"])
    assert guests.execute(ARMV7, ["cat", "/tmp/compiled"]).stdout == b"1\n"


def generated_script(seeds, max_string, start=on_turn):
    programs = [generate(seed, Dialect(max_string)) for seed in seeds]
    lines = [line for program in programs for line in program.declarations]
    for turn, program in enumerate(programs):
        lines += [start(turn), *braced("", program.body), "}"]
    return "\n".join(lines) + TURNS


def generated_options(max_string):
    return f"-DMAXSTRINGLEN={max_string}", "-DMAXACTION=100000", "-w"


def is_accepted(seed, target, max_string):
    script = generated_script([seed], max_string)
    try:
        elaborate("--bpf", "--target", target, *generated_options(max_string), "-e", script).emit()
    except StapyError as error:
        assert error.diagnostic.code.startswith("bpf-")
        assert error.diagnostic.span
        return False
    return True


@pytest.mark.parametrize("seeds", [range(20), in_full_run(range(100, 180))], ids=str)
def test_nine_in_ten_generated_programs_are_accepted(seeds):
    assert sum(is_accepted(seed, ARMV7, 64) for seed in seeds) >= 0.9 * len(seeds)


def batch(target, first, size, max_string):
    return target, range(first, first + size), max_string


@pytest.mark.parametrize(
    ("target", "seeds", "max_string"),
    [
        batch(ARM64, 0, 4, 512),
        batch(ARMV7, 4, 4, 33),
        *(
            in_full_run(*batch(AMD64, 20 + 10 * n, 10, size))
            for n, size in enumerate((16, 64, 256))
        ),
        *(in_full_run(*batch(ARMV7, 50 + 10 * n, 10, size)) for n, size in enumerate((16, 48))),
        *(
            in_full_run(*batch(ARM64_16K, 70 + 10 * n, 10, size))
            for n, size in enumerate((64, 512))
        ),
    ],
    ids=str,
)
def test_generated_programs(target, seeds, max_string, guests, tmp_path):
    seeds = [seed for seed in seeds if is_accepted(seed, target, max_string)]
    (script := tmp_path / "generated.stp").write_text(generated_script(seeds, max_string))
    result = run(guests, target, script, *generated_options(max_string))

    in_begin = generated_script(seeds, max_string, lambda turn: f"probe begin({turn}) {{")
    expected = outputs_by_seed(evaluate(in_begin + "probe begin(999) { exit() }", max_string))
    printed = outputs_by_seed(result.stdout)
    assert list(printed) == seeds, result.stderr.decode(errors="replace")
    for seed in seeds:
        assert printed[seed].splitlines(True) == expected[seed].splitlines(True), f"{seed=}"
    assert result.status == 0
