"""Each call fires one site, and what cannot be probed is refused with its cure."""

import shutil

import pytest

from harness.debuginfo import (
    ARCHITECTURES,
    SOURCES,
    build,
    build_text,
    context,
    evaluate,
    refused,
    resolve,
    running,
    tool,
)
from stapy.debuginfo.dwarf import functions as dwarf_functions
from stapy.debuginfo.dwarf import scanner, search
from stapy.debuginfo.model.expressions import Register
from stapy.diagnostics import StapyError
from stapy.probes.kernel import module_function
from stapy.probes.user import function as process_function

CALLS = {
    "namesake": [1, 2],
    "sometimes_inlined": [1, 2],
    "always_inlined": [1, 2],
    "cloned": [1, 2],
    "split": [1, 2, 4, 5],
    "split_once": [1, 4],
    "has_cold_part": [1],
    "opens_with_loop": [3],
    "unrolled": [0, 1, 2, 3],
}
MAIN = "int main(void) { return 0; }\n"


def _build(directory, machine, *flags):
    source = SOURCES / "calls.c"
    second = build(directory / "second.o", machine, "-c", "-DSECOND", *flags, source)
    return build(directory / "calls", machine, *flags, source, second)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return _build(tmp_path_factory.mktemp("build"), "x86_64", "-g", "-O2")


def _addresses(*arguments, **options):
    return [match.site.address for match in resolve(*arguments, **options)]


def _symbols(program):
    rows = (line.split() for line in tool("x86_64", "nm", "--defined-only", program).splitlines())
    return {name: int(address, 16) for address, _, name in rows}


@pytest.mark.parametrize("machine", ARCHITECTURES)
@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fpatchable-function-entry=2"])
def test_each_call_fires_once(tmp_path, machine, flags):
    program, around = _build(tmp_path, machine, "-g", *flags.split()), context(machine)
    seen = {name: [] for name in CALLS}
    matches = [match for name in CALLS for match in resolve(program, name, around=around)]
    with running(program, machine) as process:
        for match in process.hits(matches):
            seen[match.function].append(evaluate(match.scope.variable("number").value(), process))
    expected = dict(CALLS)
    if (machine, flags) == ("x86_64", "-O2"):
        # Here the loop starts at the very first instruction. The runtimes drop the later hits.
        expected["opens_with_loop"] = [1, 2, 3]
    assert not around.reporter.warnings
    assert {name: sorted(numbers) for name, numbers in seen.items()} == expected


def test_kernel_code_that_opens_with_a_loop_is_refused(tmp_path):
    text = """const char name[] __attribute__((section(".modinfo"))) = "name=m";
        void spin(volatile int *left) { do --*left; while (*left > 0); }"""
    module, around = build_text(tmp_path / "m.ko", text, "-g", "-O2", "-c"), context()
    with pytest.raises(StapyError) as refusal:
        module_function.resolve({"module": str(module), "function": "spin"}, around)
    assert refusal.value.diagnostic.code == "entry-in-loop"
    assert module_function.resolve({"module": str(module), "statement": "spin@*:2"}, around)


def test_clones_are_sites_and_fragments_are_not(program):
    symbols, everything = _symbols(program), _addresses(program, "*", "call")
    (clone,) = (name for name in symbols if name.startswith("cloned."))
    assert _addresses(program, "cloned") == [symbols[clone]]
    assert not {symbols["split.part.0"], symbols["has_cold_part.cold"]} & set(everything)
    assert len(everything) == len(set(everything))


def test_an_inlined_callee_is_probed_at_each_of_its_entries(program):
    parameters = {"process": str(program), "function": "calls_unrolled", "callee": "unrolled"}
    matches = process_function.resolve(parameters, context())
    assert [match.site.address for match in matches] == _addresses(program, "unrolled")
    assert len(matches) == 4


def test_a_clone_that_may_drop_its_result_has_no_return_value(program):
    with refused("unavailable-variable", "isra"):
        resolve(program, "cloned", "return")[0].scope.variable("return")


def test_call_inline_and_return(program):
    symbol = _symbols(program)["sometimes_inlined"]
    assert _addresses(program, "sometimes_inlined", "call") == [symbol]
    (inlined,) = _addresses(program, "sometimes_inlined", "inline")
    assert _addresses(program, "sometimes_inlined") == sorted([symbol, inlined])
    around = context()
    assert _addresses(program, "sometimes_inlined", "return", around=around) == [symbol]
    assert [warning.code for warning in around.reporter.warnings] == ["inlined-return"]
    with refused("inlined-function", "always_inlined"):
        resolve(program, "always_inlined", "return")
    with refused("no-such-function", "never inlined"):
        resolve(program, "namesake", "inline")


def test_a_wildcard_on_returns_still_names_what_is_inlined(program):
    around = context()
    symbol = _symbols(program)["sometimes_inlined"]
    assert _addresses(program, "*_inlined", "return", around=around) == [symbol]
    (warning,) = around.reporter.warnings
    assert warning.message.endswith("inlined calls of always_inlined, sometimes_inlined")


def test_an_alias_has_the_variables_of_its_function(program):
    (match,) = resolve(program, "other_name")
    assert match.site.address == _symbols(program)["sometimes_inlined"]
    assert match.scope.names("parms") == ["number"]


def test_a_weak_function_that_lost_is_no_site(tmp_path):
    (tmp_path / "weak.c").write_text("__attribute__((weak)) void hook(void) {}")
    program = build_text(tmp_path / "p", "void hook(void) {} " + MAIN, "-g", tmp_path / "weak.c")
    assert _addresses(program, "hook", "return") == [_symbols(program)["hook"]]


def _line_of(text):
    return (SOURCES / "calls.c").read_text().splitlines().index(text) + 1


def test_files_and_lines(program):
    def names(pattern):
        return {match.function for match in resolve(program, pattern)}

    head, body = _line_of("OPAQUE void has_cold_part(int number)"), _line_of("\t\tabort();")
    assert names("spl*@debuginfo/calls.c") == names("spl?t*@*.c:*") == {"split", "split_once"}
    assert names(f"*@calls.c:{head}") == names(f"*@calls.c:{body}") == {"has_cold_part"}
    assert names(f"*@calls.c:{body}-{body + 5}") == {"has_cold_part", "opens_with_loop"}
    (match,) = resolve(program, "has_cold*", "call")
    assert (
        match.point
        == f'process("{program}").function("has_cold_part@{SOURCES}/calls.c:{head}").call'
    )
    for pattern in ("split@alls.c", "split@calls.c:1"):
        with refused("no-such-function", "defined at"):
            resolve(program, pattern)


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-g -flto"])
def test_narrowing_finds_what_a_full_search_finds(tmp_path, monkeypatch, flags):
    program = _build(tmp_path, "x86_64", "-O2", *flags.split())
    patterns = [*CALLS, "s*", "*@calls.c"]
    in_full = [_addresses(program, pattern) for pattern in patterns]
    monkeypatch.setattr(search, "SMALL_DEBUG_INFO", 0)
    assert [_addresses(program, pattern) for pattern in patterns] == in_full


@pytest.mark.parametrize("machine", ["x86_64", "arm"])
@pytest.mark.parametrize("flags", ["-O2 -gdwarf-4", "-O2 -gdwarf-5", "-O0 -g", "-O2 -g -flto"])
def test_the_scanner_finds_what_python_finds(tmp_path, monkeypatch, machine, flags):
    program = _build(tmp_path, machine, *flags.split())

    def lookups():
        around, patterns = context(machine), ["unrolled", "[a-s]*", "*@debuginfo/c?lls.c"]
        found = (resolve(program, pattern, around=around) for pattern in patterns)
        return [(match.point, match.scope._copy) for matches in found for match in matches]

    in_python = lookups()
    monkeypatch.setattr(scanner, "LARGE_DEBUG_INFO", 0)
    monkeypatch.setattr(dwarf_functions, "_FEW_UNITS", -1)
    if flags.startswith("-O2 -gdwarf"):
        monkeypatch.delattr(dwarf_functions, "repeated_entries")  # so that no unit can be declined
    assert lookups() == in_python


@pytest.mark.parametrize(
    "pattern", ["", "@a.c", "f@", "f@a.c:x", "f@a.c:1-", "f@a.c:2-1", "f\0", "f" * 5000]
)
def test_malformed_patterns(program, pattern):
    with refused("bad-function-pattern"):
        resolve(program, pattern)


def test_a_misspelled_function(program):
    with refused("no-such-function", "did you mean 'always_inlined'"):
        resolve(program, "alwasy_inlined")


@pytest.mark.parametrize(("flag", "kind"), [("-pie", "dynamic"), ("-no-pie", "absolute")])
def test_kind_and_file_offset(tmp_path, flag, kind):
    text = 'asm(".type f, @function; f: .ascii \\"here\\""); ' + MAIN
    program = build_text(tmp_path / "p", text, flag)
    site = resolve(program, "f")[0].site
    assert site.object.kind == kind
    assert program.read_bytes()[site.file_offset :].startswith(b"here")
    assert site.object.build_id.hex() in tool("x86_64", "readelf", "-n", program)


def test_finding_the_program(program, tmp_path, monkeypatch):
    def path(name, **options):
        found = resolve(name, "main", around=context(**options))[0].site.object
        assert found.host_path.read_bytes() == program.read_bytes()
        return found.path

    assert path(None, command=str(program)) == str(program)
    with refused("no-process", "-c"):
        path(None)
    with refused("no-such-program", "$PATH"):
        path("calls")
    (tmp_path / "opt").mkdir()
    shutil.copy(program, tmp_path / "opt/tool")
    (tmp_path / "bin").symlink_to("/opt")
    monkeypatch.setenv("PATH", f"{program.parent}:/bin")
    assert path("calls") == str(program)
    assert path("tool", sysroot=tmp_path) == path("/bin/tool", sysroot=tmp_path) == "/bin/tool"
    assert path(tmp_path / "opt/tool", sysroot=tmp_path) == "/opt/tool"


def test_stripped_programs_give_sites_but_no_variables(program, tmp_path):
    stripped = tmp_path / "stripped"
    tool("x86_64", "strip", "--strip-debug", "-o", stripped, program)
    assert _addresses(stripped, "*") == _addresses(program, "*", "call")
    with refused("no-debuginfo", "$number", "-g", ".build-id"):
        resolve(stripped, "split")[0].scope.variable("number")
    with refused("no-debuginfo", "source file"):
        resolve(stripped, "split@calls.c")
    library = build_text(tmp_path / "lib.so", "void exported(void) {}", "-shared", "-s")
    assert [match.function for match in resolve(library, "export*")] == ["exported"]


@pytest.mark.parametrize(
    "place", ["bin/p.dbg", "bin/.debug/p.dbg", "usr/lib/debug/bin/p.dbg", "by build-id"]
)
@pytest.mark.parametrize("build_id", ["0x" + "ab" * 20, "none"])
def test_separate_debug_files(tmp_path, place, build_id):
    if place == "by build-id":
        place, build_id = f"usr/lib/debug/.build-id/cd/{'cd' * 19}.debug", "0x" + "cd" * 20
    program, debug_file = tmp_path / "bin/p", tmp_path / place
    for path in (program, debug_file):
        path.parent.mkdir(parents=True, exist_ok=True)
    text = "int main(int count, char **words) { return count; }"
    build_text(program, text, "-g", "-O2", f"-Wl,--build-id={build_id}")
    tool("x86_64", "objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
    tool("x86_64", "objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program)
    (match,) = resolve("/bin/p", "main", around=context(sysroot=tmp_path))
    assert match.scope.variable("count").value().value == Register("rdi")


def test_the_debug_file_of_another_build_is_not_used(tmp_path):
    other = build_text(tmp_path / "p.dbg", "int main(int other) { return other; }", "-g")
    program = build_text(tmp_path / "p", MAIN)
    tool("x86_64", "objcopy", f"--add-gnu-debuglink={other}", program)
    with refused("no-debuginfo", "another build"):
        resolve(program, "main")[0].scope.variable("other")


@pytest.mark.parametrize("flags", [["-g"], ["-s", "-rdynamic"]])
def test_thumb_code(tmp_path, flags):
    text = '__attribute__((target("thumb"))) void f_thumb(void) {} void f_arm(void) {} ' + MAIN
    program, around = (
        build_text(tmp_path / "p", text, "-marm", *flags, architecture="arm"),
        context("arm")._replace(why_no_traps=lambda: "use a module"),
    )
    with refused("thumb-code", "f_thumb", "-marm"):
        resolve(program, "f_thumb", around=around)
    assert [match.function for match in resolve(program, "f_*", around=around)] == ["f_arm"]
    (warning,) = around.reporter.warnings
    assert warning.code == "sites-left-out"
    assert "1 of the 2" in warning.message


def test_programs_for_another_processor(tmp_path):
    program = build_text(tmp_path / "p", MAIN, architecture="arm")
    with refused("compat-program", "32-bit"):
        resolve(
            program, "main", around=context("arm64")._replace(why_no_traps=lambda: "use a module")
        )
    with refused("wrong-architecture", str(program), "arm", "x86_64"):
        resolve(program, "main")


def test_arm64_instructions_that_uprobes_cannot_take(tmp_path):
    good = ["nop", "bti c", "paciasp", "adrp x0, .", "b .", "ret", "br x1", "ldr x0, [x1]"]
    good += ["mrs x0, tpidr_el0", "dmb ish", "ldar x0, [x1]", "cbz x0, ."]
    bad = ["ldr x0, .", "ldrsw x0, .", "ldr d0, .", "ldxr x0, [x1]", "stlxr w2, x0, [x1]", "svc 0"]
    bad += ["brk 1", "wfe", "yield", "autiasp", "retaa", "braa x0, x1", "msr tpidr_el0, x0"]
    source = tmp_path / "p.s"
    source.write_text(
        "".join(f".type f{n}, %function\nf{n}: {i}\n" for n, i in enumerate(good + bad))
    )
    library = build(tmp_path / "p.so", "arm64", "-march=armv8.5-a", "-shared", source)
    around = context("arm64")
    accepted = {match.function for match in resolve(library, "f[0-9]*", around=around)}
    assert accepted == {f"f{number}" for number in range(len(good))}
    with refused("unprobeable-instruction", "literal load"):
        resolve(library, f"f{len(good)}", around=around)


def test_an_ifunc_is_refused(tmp_path):
    text = """
        static void real(void) {}
        static void *choose(void) { return real; }
        void chosen(void) __attribute__((ifunc("choose")));
    """
    with refused("indirect-function"):
        resolve(build_text(tmp_path / "lib.so", text, "-g", "-shared", "-fPIC"), "chosen")
