"""Memory that is valid but not resident is read rightly, or else the run says why it was not."""

import re

import pytest

from harness.equipped import PATIENCE
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, NEWEST, Guests, in_full_run

UNTOUCHED = {
    **{kind: kind for kind in ("constant", "variable", "split")},
    **dict.fromkeys(("bss", "heap", "shared"), ""),
}
ON_DISK = {"uncached": "uncached", "swapped": "swapped"}
POINTS = {
    "function": ('process(@1).function("look")', "$text"),
    "return": ('process(@1).function("give").return', "@entry($text)"),
    "mark": ('process(@1).mark("shown")', "$arg1"),
    "call": ("syscall.chdir", "$filename"),
}
STAND_INS = rb"WARNING: (\d+) reads? of user memory gave a stand-in.* not resident; read it .*\n"


class GuestsWithSwap(Guests):
    def prepare(self, guest):
        result = guest.run(["sh", "-c", "mkswap /dev/ram1 && swapon /dev/ram1"])
        assert result.status == 0, result.stderr


@pytest.fixture(scope="module")
def show(programs):
    """Runs a handler, in which TEXT is the address, on each kind of memory."""
    guests = GuestsWithSwap(modules=("brd",))

    def run(target, runtime, probe, handler, kinds, *, rest="", point=None):
        program = programs.build(target, "absent.c")
        usual, text = POINTS[probe]
        script = f"probe {point or usual} {{ {handler.replace('TEXT', text)} }} {rest}"
        command = " ".join([str(program), probe, *kinds])
        script = script.replace("@1", f'"{program}"')
        return guests.run(target, "-e", script, "-c", command, runtime=runtime)

    yield run
    guests.stop()


def lines_of(result):
    assert (result.status, result.stderr) == (0, b""), result.stderr
    return result.stdout.decode().splitlines()


def stand_ins_of(result):
    warning = re.fullmatch(STAND_INS, result.stderr)
    assert result.status == 0 and warning, result.stderr
    return int(warning[1])


def cases(everything, *quick):
    return [each if each in quick else in_full_run(*each) for each in everything]


MODULES = [(target, "kernel") for target in (AMD64, ARM64, ARMV7, ARM64_16K, NEWEST)]
SLEEPABLE = [*MODULES, *((target, "bpf") for target in (AMD64, ARM64, ARM64_16K, NEWEST))]
WAITING = [
    *((*where, probe) for where in SLEEPABLE for probe in ("function", "return", "mark")),
    *((NEWEST, runtime, "call") for runtime in ("kernel", "bpf")),
]
BOTH_ON_AMD64 = [(AMD64, "kernel"), (AMD64, "bpf")]


@pytest.mark.parametrize(
    ("target", "runtime", "probe"),
    cases(WAITING, (ARMV7, "kernel", "mark"), (ARM64, "bpf", "return"), (AMD64, "bpf", "function")),
)
def test_a_probe_that_may_sleep_reads_any_valid_page(target, runtime, probe, show):
    texts = UNTOUCHED | ON_DISK
    result = show(target, runtime, probe, 'print("<"); println(user_string(TEXT), ">")', texts)
    assert lines_of(result) == [f"<{text}>" for text in texts.values()]


@pytest.mark.parametrize(("target", "runtime"), cases(SLEEPABLE, *BOTH_ON_AMD64))
def test_what_comes_before_the_read_happens_once(target, runtime, show):
    handler = 'hits++; sizes <<< 1; println("hit ", hits); println(noted(TEXT))'
    rest = """global hits, sizes, seen
    function noted(address) { seen[hits]++; return user_string(address) }
    probe end { println(@count(sizes), seen[1], seen[2], seen[3]) }"""
    result = show(target, runtime, "function", handler, ["constant", *ON_DISK], rest=rest)
    assert lines_of(result) == [
        *("hit 1", "constant", "hit 2", "uncached", "hit 3", "swapped"),
        "3111",
    ]


@pytest.mark.full
@pytest.mark.parametrize(("target", "runtime"), BOTH_ON_AMD64)
def test_a_loop_that_only_its_own_changes_end(target, runtime, show):
    handler = "while (iterations < 2) { iterations++; println(user_string(TEXT)) }"
    result = show(target, runtime, "function", handler, ["uncached"], rest="global iterations")
    assert lines_of(result) == ["uncached", "uncached"]


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_the_arguments_of_a_call_are_decoded_from_disk(runtime, show):
    result = show(NEWEST, runtime, "call", "println(++n, argstr)", ON_DISK, rest="global n")
    assert lines_of(result) == ['1"uncached"', '2"swapped"']


@pytest.mark.parametrize(
    "target", [AMD64, ARMV7, *map(in_full_run, (ARM64, ARM64_16K, "debian11-amd64"))]
)
def test_a_call_that_may_not_sleep_reads_what_is_in_memory(target, show):
    result = show(target, "kernel", "call", "println(argstr)", UNTOUCHED)
    assert lines_of(result) == [f'"{text}"' for text in UNTOUCHED.values()]


@pytest.mark.full
@pytest.mark.parametrize("target", [AMD64, ARM64, ARMV7])
def test_so_does_a_probe_on_a_kernel_function(target, show):
    handler = "if (pid() == target()) println(user_string($name))"
    point = 'kernel.function("user_path_at_empty")'
    result = show(target, "kernel", "call", handler, UNTOUCHED, point=point)
    # The dynamic linker looks for its files first.
    assert lines_of(result)[-len(UNTOUCHED) :] == [*UNTOUCHED.values()]


NOT_WAITING = [*BOTH_ON_AMD64, (ARM64, "bpf"), (ARMV7, "kernel"), (ARMV7, "bpf")]


@pytest.mark.parametrize(("target", "runtime"), cases(NOT_WAITING, *BOTH_ON_AMD64))
def test_each_stand_in_is_counted(target, runtime, show):
    handler = """println(user_int(TEXT), user_string(TEXT, "?"), isinstr(argstr, "0x"))
    if (user_int(8)) println("a bad address is no stand-in")"""
    result = show(target, runtime, "call", handler, ON_DISK)
    assert (result.stdout, stand_ins_of(result)) == (b"0?1\n0?1\n", 6)


@pytest.mark.full
@pytest.mark.parametrize(("target", "runtime"), NOT_WAITING)
def test_a_string_that_is_read_again_at_the_return_is_no_stand_in(target, runtime, show):
    point = "syscall.chdir.return"
    result = show(target, runtime, "call", "println(path)", ON_DISK, point=point)
    assert lines_of(result) == ['"uncached"', '"swapped"']


@pytest.mark.parametrize(("target", "runtime"), cases(NOT_WAITING, (AMD64, "kernel")))
def test_the_error_gives_the_cause_and_the_next_step(target, runtime, show):
    result = show(target, runtime, "call", "println(user_string(TEXT))", ["swapped"])
    assert result.status == 1
    assert re.search(rb"its page is not resident.*as in a return probe", result.stderr)


@pytest.mark.parametrize(("target", "runtime"), cases(SLEEPABLE, *BOTH_ON_AMD64))
def test_no_fault_is_taken_that_is_bad_or_that_the_program_must_serve(target, runtime, show):
    handler = 'try { print(user_string(TEXT)) } catch (why) { println(isinstr(why, "resident")) }'
    result = show(target, runtime, "function", handler, ["unmapped", "forbidden", "unserved"])
    assert (result.stdout, stand_ins_of(result)) == (b"0\n0\n1\n", 1)


@pytest.mark.full
@pytest.mark.parametrize(("target", "runtime"), [*BOTH_ON_AMD64, (ARMV7, "kernel")])
def test_no_hit_is_lost_while_threads_wait_for_pages(target, runtime, guests, programs):
    script = """global hits, texts, total
    probe process(@1).function("look") {
      hits <<< 1
      texts[user_string($from_file), user_string($written)] <<< 1
    }
    probe timer.ms(20), end { total += @count(hits); delete hits }
    probe end { foreach ([a, b] in texts) printdln(" ", a, b, @count(texts[a, b]), total) }"""
    program = programs.build(target, "evicting.c", "-pthread")
    result = guests.run(target, *PATIENCE, "-e", script, "-c", program, program, runtime=runtime)
    assert lines_of(result) == ["file written 9000 9000"]
