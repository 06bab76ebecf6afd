"""Kernels that are built here, out of tree, with small configurations and no export of Debian's."""

import pytest

from harness import layouts
from harness.cases import cases_in
from harness.equipped import PATIENCE
from harness.kernels import ARM64_CLANG, ARM_GCC, DEBIAN_ONLY_EXPORTS
from harness.running import ARMV7, STAPY, Recorder, build, run_process
from stapy.cli import target_command

pytestmark = pytest.mark.full

CASES = {case.name: case for case in cases_in("probes")}
# That kernel has no System V IPC.
ARM_CASES = [
    name
    for name, case in CASES.items()
    if case.runs_on("kernel", ARMV7) and name != "shared-memory"
]
CASES_WITHOUT_UPROBES = [
    *("inlined-open", "kernel-backtraces", "kernel-function", "kernel-globals", "probe-order"),
    *("kernel-return-backtraces", "process-syscalls", "syscall-variables", "task-backtraces"),
]
READS = 'probe kernel.function("vfs_read").call { if (!n++) println("read"); exit() } global n'
ANSWER = ("--runtime=kernel", "-e", "probe oneshot { println(42) }")


def added(kernel, directory):
    path = str(directory / f"{kernel.name}.toml")
    assert target_command.run(["add", kernel.name, str(kernel.tree()), "-o", path], Recorder()) == 0
    return path


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return added(ARM_GCC, tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    return added(ARM64_CLANG, tmp_path_factory.mktemp("locked"))


@pytest.mark.parametrize("kernel", [ARM_GCC, ARM64_CLANG], ids=lambda kernel: kernel.name)
def test_debians_exports_are_gone(kernel):
    exported = set((kernel.tree() / "Module.symvers").read_text().split())
    assert "register_kprobe" in exported
    for source, symbols in DEBIAN_ONLY_EXPORTS.items():
        # Mainline arm64 exports its own function of the name that Debian adds for ARMv7.
        if kernel is ARM_GCC or not source.startswith("arch/arm/"):
            assert exported.isdisjoint(symbols)


@pytest.mark.parametrize("name", ARM_CASES)
def test_probes(name, small, guests, programs):
    CASES[name].check(guests.run(small, *programs.arguments_for(CASES[name], small)))


@pytest.mark.parametrize("name", CASES_WITHOUT_UPROBES)
def test_probes_with_clang(name, locked, guests, programs):
    CASES[name].check(guests.run(locked, *programs.arguments_for(CASES[name], locked)))


@pytest.mark.parametrize(
    ("point", "option"),
    [
        ('process("{program}").function("main")', "CONFIG_UPROBES"),
        ("netfilter.ipv4.local_in", "CONFIG_NETFILTER"),
    ],
)
def test_missing_option_is_named(point, option, locked, guests, programs):
    point = point.format(program=programs.build(locked, "shop.c"))
    result = guests.run(locked, "-e", f"probe {point} {{ print(1) }}")
    assert result.status == 1
    assert option.encode() in result.stderr
    assert b"[internal]" not in result.stderr


def test_cfi_accepts_the_callbacks_of_perf_events(locked, guests, programs):
    script = """
    global faults, switches, sampled, ticks, cycles
    probe perf.sw.page_faults.counter("faults") {}
    probe perf.sw.context_switches.counter("switches") {}
    probe perf.sw.page_faults.sample(1) { sampled[tid()]++ }
    probe timer.profile { ticks <<< 1 }
    probe perf.hw.cpu_cycles.sample(2000000) { cycles <<< 1 }
    probe syscall.exit {
      if (pid() == target()) { faults[tid()] = @perf("faults"); switches += @perf("switches") }
    }
    probe end {
      foreach (thread in faults+) println(faults[thread] / 100, " ", sampled[thread] / 100)
      println(switches > 0, @count(ticks) > 0, @count(cycles) > 0)
    }
    """
    program = programs.build(locked, "../events/work.c", "-pthread")
    result = guests.run(locked, *PATIENCE, "-e", script, "-c", f"{program} touch")
    assert (result.status, result.stdout) == (0, b"1 1\n2 2\n3 3\n111\n"), result.stderr


def test_a_check_knows_that_cfi_rules_out_tracepoints_in_a_module(locked):
    checking = [STAPY, "target", "check", "--target", locked, "--runtime=kernel"]
    result = run_process([*checking, "-e", 'probe kernel.trace("sched_switch") { print(1) }'])
    assert (result.status, b"the kernel's CFI would trap" in result.stdout) == (1, True), result
    assert b"a kernel without CFI" in run_process(checking).stdout


@pytest.mark.parametrize("layout", [layouts.buildroot, layouts.yocto_sdk, layouts.yocto_build])
def test_layout_around_a_real_kernel_runs_a_script(layout, tmp_path):
    def link_tree(tree):
        tree.mkdir()
        for entry in ARM_GCC.tree().iterdir():
            (tree / entry.name).symlink_to(entry)

    layout(tmp_path / "top", link_tree)
    path = tmp_path / "board.toml"
    assert run_process([STAPY, "target", "add", "it", tmp_path / "top", "-o", path]).stderr == b""
    result = run_process([STAPY, "--target", path, "--vm", *ANSWER], timeout=600)
    assert result.stdout == b"42\n", result.stderr


def test_only_a_module_with_the_kernels_signature_loads(locked, guests, tmp_path):
    result = run_process([STAPY, "--target", locked, "--vm", "-v", "-e", READS], timeout=600)
    assert b"Using the kernel runtime" in result.stderr
    assert result.stdout == b"read\n"

    runner, signed = build("--target", locked, *ANSWER).files
    content = signed.read_bytes()
    (tmp_path / "unsigned.ko").write_bytes(content[:-1])
    (tmp_path / "altered.ko").write_bytes(content.replace(b"license=GPL", b"license=LPG"))
    for name, phrase in (
        ("unsigned", b"only signed modules"),
        ("altered", b"accept its signature"),
    ):
        module = tmp_path / f"{name}.ko"
        result = guests.execute(locked, [runner, module], [runner, module])
        assert (result.status, result.stdout) == (1, b"")
        assert phrase in result.stderr


def test_signed_module_is_not_renamed(locked, guests):
    built = build("--target", locked, "--runtime=kernel", "-e", "probe begin { println(1) }")
    script = """mkfifo /tmp/up; "$@" > /tmp/up & read x < /tmp/up; rm /tmp/up
        "$@"; echo $?; kill $!; wait"""
    result = guests.shell(locked, script, built)
    assert result.stdout == b"1\n"
    assert b"a signed module cannot be renamed" in result.stderr
