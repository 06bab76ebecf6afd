"""`stapy target check`."""

import json
import re

import pytest

from harness.kernels import ARM64_CLANG
from harness.running import ARM64, ARMV7, Recorder
from stapy.build.programs import build_runner
from stapy.cli import check_command, target_command
from stapy.cli.render import Console
from stapy.diagnostics import StapyError
from stapy.errors import MissingHeadersError
from stapy.session import session
from stapy.targets.select import select_target

OPENS = "probe syscall.openat { println(filename) }"


@pytest.fixture
def check(capfd):
    def run(*arguments):
        status = check_command.run(["--json", *map(str, arguments)], Console())
        answer = json.loads(capfd.readouterr().out)
        assert status == {"yes": 0, "no": 1, "unknown": 2}[answer["answer"]]
        return answer

    return run


@pytest.fixture
def with_kernel(monkeypatch):
    """Checks are then about a built-in target's kernel, with other members."""

    def alter(name, without=(), **members):
        target = select_target(Recorder(), name=name)
        real = target.kernel
        kept = ("release", "tree", "make_arguments", "build_id", "vmlinux", "btf", "module_names")
        kernel = type("Kernel", (), members)()
        vars(kernel).update({each: getattr(real, each) for each in kept if each not in members})
        kernel.needs_download_for_vmlinux = False
        if "config" not in members:
            kernel.config = {key: value for key, value in real.config.items() if key not in without}
        monkeypatch.setattr(session, "chosen_target", lambda *_: target._replace(kernel=kernel))

    return alter


def problems(answer, runtime):
    return answer["runtimes"][runtime]["problems"]


def codes(answer, runtime):
    return [each["code"] for each in problems(answer, runtime)]


def warning_codes(answer, runtime):
    return [each["code"] for each in answer["runtimes"][runtime]["warnings"]]


def options_named(answer, runtime):
    return sorted(
        re.findall(r"CONFIG_\w+", " ".join(p["message"] for p in problems(answer, runtime)))
    )


def test_the_kinds_of_probes_on_a_kernel_that_has_them(check):
    answer = check("--target", ARM64)
    lacks = {
        (kind, runtime): cell["lacks"]
        for kind, row in answer["probes"].items()
        for runtime, cell in row.items()
        if cell["answer"] != "yes" and runtime != "user"
    }
    assert lacks == {("netfilter", "bpf"): ["CONFIG_NETFILTER_BPF_LINK", "a 64-bit Linux 6.4"]}
    assert answer["answer"] == "yes"


def test_the_table_names_what_is_missing(with_kernel, capfd):
    with_kernel(ARMV7, without={"CONFIG_UPROBES", "CONFIG_UPROBE_EVENTS", "CONFIG_KPROBE_EVENTS"})
    assert check_command.run([], Console()) == 1
    text = " ".join(capfd.readouterr().out.split())
    assert "kernel yes CONFIG_KPROBES bpf no CONFIG_KPROBES, MISSING CONFIG_KPROBE_EVENTS" in text
    assert "bpf no MISSING CONFIG_UPROBES, MISSING CONFIG_UPROBE_EVENTS" in text
    assert "Only a module can probe Thumb code" in text


@pytest.mark.parametrize(("target", "code"), [(ARMV7, "thumb-code"), (ARM64, "compat-program")])
def test_thumb_code_needs_kprobes(target, code, with_kernel, check, programs):
    program = programs.build(ARMV7, "shop.c")
    with_kernel(target, without={"CONFIG_KPROBES"})
    answer = check(
        "--runtime=kernel", "-e", f'probe process("{program}").function("main") {{ exit() }}'
    )
    (problem,) = problems(answer, "kernel")
    assert (problem["code"], "CONFIG_KPROBES=y" in problem["hint"]) == (code, True)


def test_a_profile_needs_perf_events(with_kernel, check):
    with_kernel(ARM64, without={"CONFIG_PERF_EVENTS"})
    answer = check("--runtime=kernel", "-e", "probe timer.profile { exit() }")
    assert (options_named(answer, "kernel"), answer["answer"]) == (["CONFIG_PERF_EVENTS"], "no")


def test_a_kernel_whose_configuration_is_not_known(with_kernel, check):
    def unknown(_):
        raise MissingHeadersError("missing-kernel-headers", "there is no tree")

    with_kernel(ARM64, config=property(unknown), tree=property(unknown))
    answer = check()
    assert (answer["answer"], codes(answer, "kernel")) == ("unknown", ["missing-kernel-headers"])
    assert warning_codes(answer, "kernel") == ["unknown-config"]


def test_every_missing_tracepoint_and_thumb_function_is_named(check, programs):
    program = programs.build(ARMV7, "shop.c", "-mthumb")
    script = f"""
        probe kernel.trace("no_such"), kernel.trace("nor_this"), kernel.trace("optional")? {{ }}
        probe process("{program}").function("checkout") {{ println($till) }}
        probe process("{program}").function("main") {{ println(1) }}"""
    answer = check("--target", ARMV7, "-e", script)
    assert codes(answer, "kernel") == 2 * ["no-such-tracepoint"]
    assert codes(answer, "bpf") == 2 * ["no-such-tracepoint"] + 2 * ["thumb-code"]
    places = [each["place"] for each in problems(answer, "bpf")]
    assert places == ["<input>:2:15", "<input>:2:40", "<input>:3:15", "<input>:4:15"]
    assert (codes(answer, "user"), answer["answer"]) == (["needs-kernel"], "no")


def test_a_32_bit_program_under_arm64(check, programs):
    script = f'probe process("{programs.build(ARMV7, "shop.c")}").function("main") {{ }}'
    assert codes(check("--target", ARM64, "--bpf", "-e", script), "bpf") == ["compat-program"]


def test_a_fault_in_the_text_is_an_error_and_no_answer():
    with pytest.raises(StapyError) as caught:
        check_command.run(["--target", ARM64, "-e", "probe begin {"], Console())
    assert caught.value.diagnostic.span.source.name == "<input>"


@pytest.mark.full
def test_every_missing_option_is_named(with_kernel, check, programs):
    gone = ("KPROBES", "KRETPROBES", "KPROBE_EVENTS", "UPROBES", "UPROBE_EVENTS", "BPF_EVENTS")
    with_kernel(ARM64, without={f"CONFIG_{name}" for name in gone})
    script = f"""probe kprobe.function("vfs_read").return, syscall.openat,
        process("{programs.build(ARM64, "shop.c")}").function("main") {{ println(1) }}"""
    answer = check("-e", script)
    assert options_named(answer, "kernel") == [
        "CONFIG_KPROBES",
        "CONFIG_KRETPROBES",
        "CONFIG_UPROBES",
    ]
    assert options_named(answer, "bpf") == sorted(f"CONFIG_{name}" for name in gone)


@pytest.mark.full
def test_every_missing_export_is_named(check):
    script = """%{ long no_such(void), nor_this(void); %}
        function f() %{ STAP_RETVALUE = no_such() + nor_this(); %}
        probe begin { println(f()) }"""
    answer = check("--target", ARM64, "--runtime=kernel", "-g", "-e", script)
    named = [re.search("'(.*?)'", each["message"])[1] for each in problems(answer, "kernel")]
    assert named == ["no_such", "nor_this"]


@pytest.mark.full
def test_the_runtime_that_a_run_would_take(check):
    def chosen(*arguments):
        answer = check("--target", ARM64, *arguments)
        working = [name for name, each in answer["runtimes"].items() if each["answer"] == "yes"]
        return answer["default_runtime"], working

    assert chosen("-e", "probe oneshot { print(1) }") == ("user", ["user", "kernel", "bpf"])
    assert chosen("-e", OPENS) == ("kernel", ["kernel", "bpf"])
    booted_with = ("--vm", "--vm-kernel-arg")
    assert chosen(*booted_with, "module.sig_enforce", "-e", OPENS) == ("bpf", ["bpf"])
    assert chosen(*booted_with, "lockdown=confidentiality", "-e", OPENS)[1] == []


@pytest.mark.full
def test_a_run_takes_bpf_for_a_tracepoint_under_cfi(with_kernel, check):
    config = select_target(Recorder(), name=ARM64).kernel.config
    with_kernel(ARM64, config={**config, "CONFIG_CFI_CLANG": "y"})
    answer = check("-e", 'probe kernel.trace("sched_switch") { exit() }')
    assert codes(answer, "kernel") == ["checked-callbacks"]
    assert (answer["default_runtime"], answer["answer"]) == ("bpf", "yes")


@pytest.mark.full
def test_both_checks_agree_with_runs_on_a_kernel_that_lacks_much(
    check, guests, programs, tmp_path, capfd
):
    locked = str(tmp_path / "locked.toml")
    target_command.run(["add", "locked", str(ARM64_CLANG.tree()), "-o", locked], Recorder())
    capfd.readouterr()
    program = programs.build(locked, "shop.c")
    script = f"""probe process("{program}").function("main"), timer.profile, syscall.openat,
        netfilter.hook("NF_INET_LOCAL_IN").pf("NFPROTO_IPV4") {{ println(1) }}"""
    answer = check("--target", locked, "-e", script)
    lacks = ["CONFIG_NETFILTER", "CONFIG_UPROBES"]
    assert (options_named(answer, "kernel"), answer["answer"]) == (lacks, "no")
    assert "CONFIG_BPF_SYSCALL" in options_named(answer, "bpf")

    assert check("--target", locked, "--runtime=kernel", "-e", OPENS)["answer"] == "yes"
    assert b"/dev/null" in guests.run(locked, "-e", OPENS, "-c", "cat /dev/null").stdout

    runner = build_runner(select_target(Recorder(), name=locked), Recorder())
    lines = guests.execute(locked, [runner, "--check"], [runner]).stdout.decode().splitlines()
    assert dict(line.partition(":")[0].split() for line in lines[4:]) == {
        "modules": "signed",
        **dict.fromkeys(("bpf", "uprobe"), "no"),
        **dict.fromkeys(("kprobe", "kretprobe"), "untried"),
        **dict.fromkeys(("tracepoint", "syscall", "timer", "profile"), "yes"),
    }


def test_a_kernel_that_takes_only_signed_modules(with_kernel, check):
    config = select_target(Recorder(), name=ARM64).kernel.config
    with_kernel(ARM64, config=config | {"CONFIG_MODULE_SIG_FORCE": "y"})
    answer = check()
    assert codes(answer, "kernel") == ["module-refused"]
    assert "--sign-key" in problems(answer, "kernel")[0]["hint"]


def test_a_kernel_that_hides_its_memory_from_bpf(with_kernel, check):
    config = select_target(Recorder(), name=ARM64).kernel.config
    with_kernel(ARM64, config=config | {"CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY": "y"})
    assert codes(check(), "bpf") == ["lockdown"]


def test_a_function_that_only_the_running_kernel_can_find(check):
    script = 'probe kprobe.function("vfs_read") { exit() }'
    answer = check("--target", ARMV7, "--without=dwarf", "--runtime=kernel", "-e", script)
    assert warning_codes(answer, "kernel") == ["unseen-function"]
