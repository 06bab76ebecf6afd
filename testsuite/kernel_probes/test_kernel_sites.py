"""Sites in modules, by symbol and by address, on booted kernels."""

from functools import partial

import pytest

from harness.debuginfo import refused
from harness.modules import build_gadget
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, Recorder, build, elaborate, in_full_run
from stapy.errors import MissingVmlinuxError
from stapy.probes.kernel import kprobe_function

TARGETS = [ARMV7, in_full_run(AMD64), in_full_run(ARM64), in_full_run(ARM64_16K)]
ADD = "echo {} > /sys/module/gadget/parameters/add"


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def gadget(target, tmp_path_factory):
    return build_gadget(target, tmp_path_factory.mktemp("gadget"))


def _run(guests, target, script, command, *files, before=":", after=":", runtime="kernel"):
    built = build("--target", target, f"--runtime={runtime}", "--vm", "-e", script, "-c", command)
    built.files.extend(files)
    result = guests.shell(target, f'{before}; "$@"; status=$?; {after}; exit $status', built)
    return result.status, result.stdout.decode().splitlines(), result.stderr.decode()


def test_a_module_that_comes_and_goes(guests, target, gadget):
    script = f"""
        probe module("{gadget}").function("gadget_start") {{ println("start") }}
        probe module("{gadget}").function("gadget_add") {{ println("add ", $amount, " ", $total) }}
        probe module("{gadget}").function("gadget_add").return {{ println("sum ", $return) }}
        probe module("{gadget}").function("gadget_store").callee("*add") {{ println("stored") }}
        probe kprobe.module("gadget").function("gadget_store") {{ println(pp()) }}
        probe kprobe.module("{gadget}").function("gadget_stop") {{ println("stop") }}
    """
    once = f"insmod {gadget}; {ADD.format(5)}; rmmod gadget"
    lines = ["start", "add 1 100", "sum 101", 'kprobe.module("gadget").function("gadget_store")']
    lines += ["add 5 101", "stored", "sum 106", "stop"]
    assert _run(guests, target, script, f"{once}; {once}", gadget) == (0, lines * 2, "")


def test_a_module_that_is_already_loaded(guests, target, gadget):
    script = f'probe module("{gadget}").statement("gadget_add@gadget.c+3") {{ println($total) }}'
    around = {"before": f"insmod {gadget}", "after": "rmmod gadget"}
    assert _run(guests, target, script, ADD.format(7), gadget, **around) == (0, ["108"], "")
    _, _, errors = _run(guests, target, script, ADD.format(7))
    assert "the module gadget was never loaded" in errors


def test_bpf_probes_a_module_that_is_loaded(guests, target, gadget):
    script = f"""
        probe module("{gadget}").function("gadget_add") {{ println("add ", $amount, " ", $total) }}
        probe module("{gadget}").function("gadget_add").return {{ println("sum ", $return) }}
        probe kprobe.module("gadget").function("gadget_store") {{ println("store") }}
    """
    run = partial(_run, guests, target, script, runtime="bpf")
    status, lines, errors = run(f"{ADD.format(7)}; rmmod gadget", gadget, before=f"insmod {gadget}")
    assert (status, lines) == (0, ["store", "add 7 101", "sum 108"])
    assert "the module gadget was unloaded" in errors
    status, _, errors = run("true")
    assert (status, "the module gadget is not loaded" in errors) == (1, True)


def test_another_build_of_a_module_is_not_probed(guests, target, gadget):
    script = f'probe module("{gadget}").function("gadget_add") {{ println("hit") }}'
    (placement,) = elaborate("--target", target, "-e", script).program.probes[0].placements
    build_id, other = placement.site.module.build_id, gadget.with_name("other.ko")
    other.write_bytes(gadget.read_bytes().replace(build_id, build_id[::-1]))

    status, lines, errors = _run(guests, target, script, f"insmod {other}; rmmod gadget", other)
    assert (status, lines, "is not the build" in errors) == (0, [], True)
    around = {"before": f"insmod {other}", "after": "rmmod gadget"}
    status, lines, errors = _run(guests, target, script, ADD.format(1), other, **around)
    assert (status, lines, build_id.hex() in errors) == (1, [], True)


def test_a_wildcard_leaves_out_init_code(target, gadget):
    recorder, script = Recorder(), f'probe module("{gadget}").function("gadget_*") {{ exit() }}'
    (probe,) = elaborate("--target", target, "-e", script, reporter=recorder).program.probes
    assert {each.function for each in probe.placements} == {
        f"gadget_{name}" for name in ("add", "store", "stop")
    }
    assert b"left out 1 of the 4" in recorder.text


def test_by_name_where_there_is_no_vmlinux(guests, target, monkeypatch):
    def no_kernel(context):
        raise MissingVmlinuxError("missing-debuginfo", "there is no vmlinux", hint="install it")

    monkeypatch.setattr(kprobe_function, "open_kernel", no_kernel)
    script = """
        probe kprobe.function("version_proc_show"), kprobe.function("version_proc_show").return,
              kprobe.function("no_such_thing") { println(pp()) }
    """
    _, lines, errors = _run(guests, target, script, "grep -q Linux /proc/version")
    assert lines == [f'kprobe.function("version_proc_show"){end}' for end in ("", ".return")]
    assert "has no function no_such_thing" in errors
    with refused("missing-debuginfo", "in full"):
        elaborate("--target", target, "-e", 'probe kprobe.function("vfs_*") {}')


def test_an_absolute_address(guests, target):
    listing = guests.execute(target, ["grep", "-w", "version_proc_show", "/proc/kallsyms"])
    script = f"probe kernel.statement(0x{listing.stdout.split()[0].decode()}).absolute {{print(1)}}"
    result = guests.run(target, "-g", "-e", script, "-c", "grep -q Linux /proc/version")
    assert (result.status, result.stdout) == (0, b"1")
    with refused("needs-guru-mode"):
        elaborate("--target", target, "-e", script)


@pytest.mark.parametrize("kernel", [AMD64, in_full_run("debian11-amd64"), in_full_run(ARM64)])
def test_many_entry_probes_are_armed_together_and_act_as_kprobes(guests, kernel):
    idle = ", ".join(['kprobe.function("do_rmdir")'] * 70)
    script = f"""
        global made
        probe {idle} {{ made-- }}
        probe kernel.function("vfs_mkdir").call {{
            println("first ", kernel_string($dentry->d_name->name), " ", symname(addr()))
            println(isinstr(sprint_backtrace(), "do_mkdirat"))
        }}
        probe kernel.function("vfs_mkdir").return {{ println("made ", @entry(++made)) }}
        probe kernel.function("vfs_mkdir").call {{ println("second ", made) }}
        probe kernel.function("do_mkdirat").call {{ println("asked") }}
        probe end {{ println(made) }}
    """
    listing = "/sys/kernel/debug/kprobes/list"
    command = f"mkdir /tmp/d; rmdir /tmp/d; grep -c 'do_rmdir.*DISABLED' {listing}"
    debugfs = f"[ -e {listing} ] || mount -t debugfs none /sys/kernel/debug"
    status, lines, errors = _run(guests, kernel, script, f"{command} >&2; :", before=debugfs)
    assert (status, lines) == (0, ["asked", "first d vfs_mkdir", "1", "second 0", "made 1", "-69"])
    assert errors == ("0\n" if kernel == ARM64 else "70\n")
