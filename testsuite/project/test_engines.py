"""A site goes to the first engine that takes it, and a new engine needs nothing of emit/."""

import re
import subprocess

import pytest

import stapy
from harness.cases import CASES
from harness.running import ARM64, ARMV7, STAPY, elaborate, run_process
from stapy.backends import needs
from stapy.diagnostics import StapyError
from stapy.engines import registry
from stapy.ir.printer import format_program
from stapy.probes.sites import UserSite

CENSUS = registry.EngineRow("census", "extension.census:Census", (UserSite,))
ENTRY_AND_RETURN = """
    probe process(@1).function("main") { println("entry of ", ppfunc()) }
    probe process(@1).function("main").return { println("return") }"""


@pytest.fixture
def census(monkeypatch):
    """Lists the engine before the others, which is all that adding one takes."""
    for backend in ("USER", "MODULE"):
        monkeypatch.setattr(registry, backend, [CENSUS, *getattr(registry, backend)])


def engines_of(translation):
    return re.findall(r"(?m)\*/ via (\w+)$", format_program(translation.program))


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        ("kernel", "phase timer kprobe uprobe task_finder syscall tracepoint sample procfs"),
        ("bpf", "phase timer kprobe uprobe task_finder raw_tracepoint sample fifo"),
    ],
)
def test_pass_2_shows_the_engine_of_each_site(runtime, expected, programs):
    points = (
        *("begin", "timer.s(1)", 'kprobe.function("vfs_read")', 'process(@1).function("main")'),
        *("process.end", "syscall.openat", 'kernel.trace("sched_switch")'),
        *("timer.profile", 'procfs("a").write'),
    )
    script = "".join(f"probe {each} {{ exit() }}" for each in points)
    program = programs.build(ARM64, "shop.c")
    translation = elaborate("--target", ARM64, f"--runtime={runtime}", "-e", script, program)
    assert list(dict.fromkeys(engines_of(translation))) == expected.split()


def test_a_second_engine_takes_what_it_can_and_leaves_the_rest(census, programs, guests):
    program = programs.build(ARM64, "shop.c")
    plugin = programs.build(ARM64, "plugin.c", "-shared", "-fPIC")
    arguments = ["-e", ENTRY_AND_RETURN, "-c", f"{program} {plugin} >/dev/null", program]
    translation = elaborate("--target", ARM64, *arguments)
    assert engines_of(translation) == ["census", "uprobe"]
    text = translation.emit()["script.c"]
    assert re.findall(r"&sp_(\w+)_family", text) == ["target_set", "census", "user_site", "uprobe"]
    result = guests.run(ARM64, "--vm-file", plugin, *arguments)
    assert result.stdout == b"entry of main\nreturn\n", result.stderr


def test_an_engine_lets_the_user_runtime_serve_programs(census, tmp_path):
    program = tmp_path / "shop"
    subprocess.run(["gcc", "-g", CASES / "probes/shop.c", "-o", program], check=True)
    script = 'probe process(@1).function("main") { println("entry of ", ppfunc()); exit() }'
    with stapy.Session() as session:
        checked = session.check(script, stapy.CompileOptions(arguments=[program]))
        assert not checked.errors
        assert checked.translation.backend.name == "user"
        with session.start(session.build(checked)) as run:
            assert [record.text for record in run.records()] == ["entry of main\n"]


def test_a_site_is_refused_only_if_every_engine_declines(monkeypatch, programs):
    program = programs.build(ARM64, "shop.c")
    monkeypatch.setattr(registry, "MODULE", [CENSUS._replace(name="first"), CENSUS])
    translation = elaborate("--target", ARM64, "--runtime=kernel", "-e", ENTRY_AND_RETURN, program)
    assert engines_of(translation) == ["first"]
    with pytest.raises(StapyError) as caught:
        translation.emit()
    (error,) = caught.value.diagnostics
    assert (error.code, error.span.line) == ("no-census", 3)
    assert [note.message for note in error.notes] == ["a census has no returns"]


def test_every_probe_that_no_engine_takes_is_reported():
    script = (
        "probe process.mmap { exit() }\nprobe end { print(1) }\nprobe process.munmap { exit() }"
    )
    with pytest.raises(StapyError) as caught:
        elaborate("--target", ARM64, "--runtime=bpf", "-e", script).emit()
    found = [(each.code, each.span.line) for each in caught.value.diagnostics]
    assert found == [("bpf-unsupported", 1), ("bpf-unsupported", 3)]


@pytest.mark.parametrize("point", ['function("main")', 'statement("main@*:*")', 'mark("*")'])
def test_code_that_uprobes_refuse_is_offered_to_other_engines(
    point, request, programs, monkeypatch
):
    monkeypatch.setattr(needs, "why_no_traps", lambda target: "use another kernel")
    program = programs.build(ARMV7, "marks.c", "-mthumb")
    arguments = ["--target", ARMV7, "-e", f"probe process(@1).{point} {{ exit() }}", program]
    with pytest.raises(StapyError) as caught:
        elaborate(*arguments)
    assert caught.value.diagnostic.code == "thumb-code"

    request.getfixturevalue("census")
    assert set(engines_of(elaborate(*arguments))) == {"census"}
    registry.MODULE.append(registry.MODULE.pop(0))
    assert set(engines_of(elaborate(*arguments))) == {"census"}, "the uprobe engine must decline"


def test_pass_2_shows_the_passes_of_each_backend():
    script = """global names, paths
        function twice(n) { return n + n }
        probe syscall.openat { names[execname()] += twice(21); paths[filename]++ }"""

    def shown(runtime):
        command = [STAPY, "--target", ARM64, f"--runtime={runtime}", "-p2", "-e", script]
        return run_process(command).stdout.decode()

    assert "names:long [short string]\npaths:long [string]\n" in shown("kernel")
    written, _, inlined = shown("bpf").partition("# inlined for BPF\n")
    assert "names:long [string]" in written and "call twice 21" in written
    assert re.search(r"add names\[.*\], 42", inlined) and "call " not in inlined
