"""Scripts and values at the limits, on the kernels that would notice a slip."""

import re
from pathlib import Path

import pytest
from stress.rig import Rig

from bpf.test_bpf_handlers import LANGUAGE, WRITES, moved_into_events
from harness.cases import cases_in
from stapy.diagnostics import StapyError

FUNCTIONS = Path(__file__).parents[2] / "docs/reference/functions.md"
PROBES = {case.name: case for case in cases_in("probes")}


def check_in_events(rig, runtime, name, directory):
    """Runs a language case with its begin probes turned into kprobes."""
    case = LANGUAGE[name]
    options = ("-DMAXACTION=10000", "-DSTP_NO_OVERLOAD", *case.words("options"), "-c", WRITES)
    arguments = (*options, "--", moved_into_events(case, directory), *case.words("args"))
    case.check(rig.guests.run(rig.target, *arguments, runtime=runtime))


def check_probe_case(rig, runtime, name):
    arguments = rig.programs.arguments_for(PROBES[name], rig.target)
    PROBES[name].check(rig.guests.run(rig.target, *arguments, runtime=runtime))


def accessors():
    """A call of each function that reads memory, and whether a bad address is an error in it."""
    row = r"(?m)^\| `((?:user|kernel)_\w+\(address.*?\))(?::string)?` \| (.*) \|$"
    for signature, meaning in re.findall(row, FUNCTIONS.read_text()):
        call = re.sub("count|room", "16", signature).replace("fallback:string", '"?"')
        raises = "is an error" in meaning or re.match(r"kernel_([a-z]+\(|or_)", call)
        yield call, bool(raises) and "fallback" not in signature


@pytest.mark.parametrize("part", range(4))
def test_03_bad_pointers_in_every_accessor(part, rig, runtime, report):
    calls = list(accessors())[part::4]
    script = "".join(
        f"""probe process(@1).function("look") {{ address = $pointer
            try {{ printf("{number} %p value %s\\n", address, sprint({call})) }}
            catch (why) {{ printf("{number} %p error %s\\n", address, why) }}
        }}\n"""
        for number, (call, _) in enumerate(calls)
    )
    result = rig.run(runtime, script, "pointers", "-DSTP_NO_OVERLOAD")
    lines = [line.split(" ", 3) for line in result.stdout.decode().splitlines()]
    assert (result.status, len(lines)) == (0, 8 * len(calls)), result
    for number, address, outcome, text in lines:
        call, raises = calls[int(number)]
        is_last_byte = address.endswith("fff") and address != "0x" + "f" * 16
        if is_last_byte and re.match(r"user_(char|u?int8)", call):
            assert (outcome, text) == ("value", "97"), call
        elif is_last_byte and call.startswith("kernel_char"):
            # Only some processors keep the kernel from reading a program's memory.
            assert outcome == "error" or text == "97", text
        elif raises:
            assert outcome == "error" and " 0x" in text, (call, address, text)
        else:
            stand_ins = ("0", "", "?", "NULL", address)
            assert outcome == "value" and text in stand_ins, (call, address, text)
    report(f"{len(calls)} accessors")


def test_03_an_uncaught_fault_has_its_address_and_line(rig, runtime):
    check_probe_case(rig, runtime, "bad-pointers")


@pytest.mark.parametrize(
    ("point", "body", "limit"),
    [
        ("syscall.getsid", "while (1) try { while (1) n++ } catch { println(0) }", b"MAXACTION"),
        ("timer.ms(1)", "n = down(1)", b"MAXNESTING"),
        ("end", "while (1) try { n = down(1) } catch { }", b"MAXACTION"),
    ],
    ids=["event", "timer", "end"],
)
def test_08_nothing_runs_for_ever(point, body, limit, rig, runtime):
    script = f"""global n function down(depth) {{ return down(depth + n + 1) + 1 }}
        probe {point} {{ {body} }} probe error {{ println(n >= 0) }}"""
    result = rig.run(runtime, script, "calls 1000", "-DSTP_NO_OVERLOAD")
    assert (result.status, result.stdout) == (1, b"1\n"), result
    assert limit in result.stderr


def test_08_recursion_stops_before_the_stack_ends(rig):
    case = LANGUAGE["deep-recursion"]
    case.check(rig.guests.run(rig.target, *case.words("options"), case.script))


@pytest.mark.parametrize(
    "name", ["library-raise", "process-life", "tracepoints", "user-marks", "user-backtraces"]
)
def test_12_the_probe_cases(name, runtime, rig):
    check_probe_case(rig, runtime, name)


def test_12_one_processor(kernel, programs, runtime):
    with Rig(kernel, programs, cpus=1) as rig:
        for name in ("kernel-function", "user-function", "syscalls"):
            check_probe_case(rig, runtime, name)
        rig.check_recovery()


def test_12_a_timer_interrupts_the_task_that_is_running(rig):
    script = """global ticks, busy
        probe timer.ms(7) { busy += execname() == "load"; if (++ticks == 100) exit() }
        probe end { println(busy > 20) }"""
    steps = '$load calls 1000000000 & trap "kill $!" EXIT; "$@"'
    assert rig.shell(steps, rig.build("kernel", script)).stdout == b"1\n"


@pytest.mark.parametrize("name", ["arrays", "full-array"])
def test_13_arrays_fill_and_wrap(name, rig, runtime, tmp_path):
    check_in_events(rig, runtime, name, tmp_path)


def test_13_a_full_array_wraps_and_is_sorted(rig, runtime):
    script = """global latest%[50]
        probe syscall.getsid { if (cpu() == 0) latest[pid] = pid * 7919 % 101 }
        probe end { foreach (value = key in latest+) println(key, " ", value) }"""
    result = rig.run(runtime, script, "calls 300", "-DSTP_NO_OVERLOAD")
    pairs = sorted(((key, key * 7919 % 101) for key in range(250, 300)), key=lambda pair: pair[1])
    assert result.stdout.decode() == "".join(f"{key} {value}\n" for key, value in pairs), result


@pytest.mark.parametrize("size", [1_500_000, 200_000_000])
def test_13_a_huge_array_is_refused_at_the_start(size, rig, runtime):
    script = """global names probe begin { println("begin") }
        probe syscall.getsid { names[pid] = sprintf("%400d", pid) } probe end { print(names[0]) }"""
    result = rig.shell(f'"$@" names.size={size} -c true', rig.build(runtime, script))
    assert (result.status, result.stdout) == (1, b""), result
    assert b"not enough memory" in result.stderr and b"'names'" in result.stderr


def test_13_bpfs_copies_for_each_cpu_count_against_its_memory(rig):
    script = """global sizes probe syscall.getsid { sizes[pid] <<< 1 }
        probe timer.s(1) { print(@count(sizes[0])); delete sizes }"""
    result = rig.shell('"$@" sizes.size=2500000 -c true', rig.build("bpf", script))
    assert (result.status, b"may have half of the machine's" in result.stderr) == (1, True), result


@pytest.mark.parametrize("name", ["arithmetic-edges", "empty-aggregates"])
def test_14_extreme_arithmetic(name, rig, runtime, tmp_path):
    check_in_events(rig, runtime, name, tmp_path)


@pytest.mark.parametrize("name", ["long-strings", "hostile-text"])
def test_15_extreme_strings(name, rig, runtime, tmp_path):
    check_in_events(rig, runtime, name, tmp_path)


@pytest.mark.parametrize("name", ["abandoned-calls", "recursive-returns"])
def test_19_deep_and_abandoned_calls_of_a_program(name, rig, runtime):
    check_probe_case(rig, runtime, name)


def many_locals(size):
    names = [f"v{number}" for number in range(size)]
    values = "".join(f"{name} = pid * {number} + 1; " for number, name in enumerate(names))
    return f"{values} println({' ^ '.join(names)})"


def many_strings(size):
    lines = (f's{n} = sprintf("%{n + 1}d", pid); t .= s{n}; ' for n in range(size // 10))
    return f"{''.join(lines)} println(strlen(t), t)"


def many_branches(size):
    lines = (f"if ((pid + x) % {n + 2}) x += {n} else x ^= pid; " for n in range(size))
    return f"{''.join(lines)} println(x)"


@pytest.mark.parametrize(
    ("shape", "size"), [(many_locals, 900), (many_strings, 900), (many_branches, 100)]
)
def test_22_bpf_prints_what_a_module_does_or_refuses_a_line(shape, size, rig, report):
    script = f"probe syscall.getsid {{ if (cpu()) next; {shape(size)} }}"
    options = ("calls 3", "-DMAXACTION=10000", "-DSTP_NO_OVERLOAD")
    expected = rig.run("kernel", script, *options)
    assert (expected.status, expected.stdout.count(b"\n")) == (0, 3), expected
    try:
        assert rig.run("bpf", script, *options) == expected
    except StapyError as error:
        assert error.diagnostic.code == "bpf-too-large" and error.diagnostic.span
        report("refused")
