"""kernel.trace, from each source of types."""

import pytest

from harness.running import (
    AMD64,
    ARM64,
    ARM64_16K,
    ARMV7,
    STAPY,
    Recorder,
    build,
    elaborate,
    in_full_run,
    run_process,
)
from stapy.diagnostics import StapyError
from stapy.probes.family import ResolveContext
from stapy.probes.trace import tracepoint_catalogue
from stapy.probes.trace.tracepoint_image import systems_in_image
from stapy.session.session import Session
from stapy.targets.select import select_target


def listed(target, *arguments):
    result = run_process([STAPY, "--target", target, *arguments])
    assert (result.status, result.stderr) == (0, b"")
    return result.stdout.decode().replace(" const", "").splitlines()


def test_btf_dwarf_and_headers_agree():
    point = 'kernel.trace("sched:sched_process_*"), kernel.trace("block_rq_remap")'
    from_btf = listed(AMD64, "--without=dwarf", "-L", point)
    assert from_btf == listed(AMD64, "--without=btf", "-L", point)
    assert from_btf == listed(AMD64, "--without=dwarf,btf", "-L", point)
    assert from_btf[:2] == [
        'kernel.trace("block:block_rq_remap") $rq:struct request* $dev:dev_t $from:sector_t',
        'kernel.trace("sched:sched_process_exec") '
        "$p:struct task_struct* $old_pid:pid_t $bprm:struct linux_binprm*",
    ]


@pytest.mark.parametrize("target", [AMD64, in_full_run(ARM64_16K)])
def test_a_tracepoint_that_only_a_module_declares(target):
    line = 'kernel.trace("xfs:xfs_file_buffered_write") $iocb:struct kiocb* $iter:struct iov_iter*'
    assert listed(target, "-L", 'kernel.trace("xfs_file_buffered_write")') == [line]
    assert len(listed(target, "-l", 'kernel.trace("xfs:*")')) > 400


def test_a_wildcard_shares_its_handler():
    script = 'global hits probe kernel.trace("*") { hits[$$name]++ } probe end { delete hits }'
    probes = elaborate("--target", AMD64, "-e", script).program.probes
    assert len(probes) == 2
    assert len(probes[0].placements) > 1000


@pytest.mark.parametrize("point", ['kernel.trace("sched_switch")', "syscall.read", "syscall_any"])
def test_a_kernel_without_tracepoints(point, monkeypatch):
    session = Session(AMD64)
    kernel = session.target.kernel
    monkeypatch.setattr(
        kernel, "config", {k: v for k, v in kernel.config.items() if "TRACEP" not in k}
    )
    with pytest.raises(StapyError, match="needs CONFIG_TRACEPOINTS"):
        session.check(f"probe {point} {{}}").raise_errors()


@pytest.fixture
def schedstats(target, guests):
    """Or the kernel logs a warning when a sched_stat tracepoint is probed."""
    guests.execute(target, ["sysctl", "kernel.sched_schedstats=1"])


@pytest.mark.parametrize(
    ("without", "runtime"),
    [("btf", "kernel"), ("dwarf,btf", "kernel"), in_full_run("dwarf,btf", "bpf")],
)
@pytest.mark.parametrize("target", [ARMV7, in_full_run(ARM64)])
def test_wide_and_narrow_arguments(target, without, runtime, guests, schedstats):
    """On ARMv7, $runtime takes a pair of registers and $vruntime is on the stack."""
    script = """
        global right, wrong, errors
        probe kernel.trace("sched_stat_runtime") {
          if ($vruntime == $tsk->se->vruntime && $runtime <= $tsk->se->sum_exec_runtime) right++
          else wrong++
        }
        probe kernel.trace("sys_exit") { if (pid() == target() && $ret < 0) errors[$ret] = 1 }
        probe end { println(right > 0, " ", wrong, " ", -2 in errors) }
    """
    arguments = (f"--without={without}", "-e", script, "-c", "ls /proc/absent /proc/self")
    result = guests.run(target, *arguments, runtime=runtime)
    assert result.stdout.endswith(b"1 0 1\n"), result


ON_EXT4 = """
    probe kernel.trace("ext4:ext4_request_inode") { printf("%d %o\\n", $dir->i_ino, $mode) }
    probe kernel.trace("f2fs_sync_fs") { println("unexpected") }
"""
USE_EXT4 = (
    "truncate -s 1M /tmp/disk; mke2fs -F -I 256 /tmp/disk > /dev/null; mkdir -p /tmp/top; "
    "mount -t ext4 -o loop /tmp/disk /tmp/top; mkdir -m 777 /tmp/top/new; umount /tmp/top; "
    "rm /tmp/disk; "
)


@pytest.fixture
def ext4(target, guests, tmp_path):
    """The commands that load it, and that unload it."""
    machine = select_target(Recorder(), name=target).machine
    modules = machine.modules(["loop", "crc32c_generic", "ext4"])
    for name, content in modules.items():
        (tmp_path / f"{name}.ko").write_bytes(content)
    guests.get(target).put([*tmp_path.iterdir()])
    load = "".join(f"insmod {tmp_path}/{name}.ko; " for name in modules)
    return load, "sleep 1; " + "".join(f"rmmod {name}; " for name in reversed(modules))


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64), in_full_run(ARM64_16K)])
def test_a_module_that_comes_and_goes(target, guests, ext4):
    result = guests.run(target, "-e", ON_EXT4, "-c", USE_EXT4.join(ext4) * 2)
    assert result.stdout == b"2 40777\n" * 2, result
    assert b"f2fs_sync_fs, so its probe never fired" in result.stderr
    assert b"ext4_" not in result.stderr


@pytest.mark.parametrize("target", [in_full_run(ARM64_16K)])
def test_bpf_probes_the_modules_that_are_there(target, guests, ext4):
    built = build("--target", target, "--runtime=bpf", "--vm", "-e", ON_EXT4, "-c", USE_EXT4)
    result = guests.shell(target, '"$@"; '.join(ext4), built)
    assert result.stdout == b"2 40777\n", result
    assert b"f2fs_sync_fs, so its probe will not fire" in result.stderr


@pytest.mark.parametrize("target", [*map(in_full_run, [AMD64, ARM64_16K, ARMV7])])
def test_every_tracepoint_at_once(target, guests, schedstats):
    script = """
        global hits
        probe kernel.trace("*") { hits[$$name] <<< 1 }
        probe end { foreach (name in hits) kinds++; println(kinds > 40, "sched_switch" in hits) }
    """
    limits = ("-DSTP_OVERLOAD_THRESHOLD=0", "-DMAXSKIPPED=100000")
    result = guests.run(target, *limits, "-e", script, "-c", "ls -R /proc/sys > /dev/null")
    assert (result.status, result.stdout) == (0, b"11\n"), result


def _in_tracefs(guests, target):
    """System calls are events, but not tracepoints."""
    events = "/sys/kernel/tracing/available_events"
    command = f"[ -e {events} ] || mount -t tracefs none /sys/kernel/tracing; cat {events}"
    lines = guests.execute(target, ["sh", "-c", command]).stdout.decode().split()
    return {line for line in lines if not line.startswith("syscalls:")}


def _names(target, *arguments):
    return {line.split('"')[1] for line in listed(target, *arguments, "-l", 'kernel.trace("*")')}


@pytest.mark.parametrize("without", ["dwarf,btf", in_full_run("dwarf"), in_full_run("btf")])
@pytest.mark.parametrize("target", [ARMV7, AMD64, ARM64, in_full_run(ARM64_16K)])
def test_every_event_of_tracefs_is_listed_under_its_system(target, without, guests):
    events = _in_tracefs(guests, target)
    assert {"module:module_load", "regmap:regmap_reg_write"} < events
    assert events - _names(target, f"--without={without}") == set()


@pytest.mark.parametrize("target", [AMD64, in_full_run(ARM64_16K)])
def test_nothing_else_in_the_image_is_taken_for_an_event(target, guests):
    found = systems_in_image(ResolveContext(select_target(Recorder(), name=target), Recorder()))
    assert {f"{system}:{name}" for name, system in found.items()} <= _in_tracefs(guests, target)


def test_a_vmlinux_tells_the_systems_too(monkeypatch):
    context = ResolveContext(select_target(Recorder(), name=ARM64), Recorder())
    from_boot_image = systems_in_image(context)
    monkeypatch.setattr(type(context.target.kernel), "boot_image", None)
    assert systems_in_image(context) == from_boot_image != {}


def test_with_headers_alone_every_event_can_be_named(guests, monkeypatch):
    monkeypatch.setattr(tracepoint_catalogue, "systems_in_image", lambda _: {})
    events = _in_tracefs(guests, ARMV7)
    points = ", ".join(f'kernel.trace("{each}")' for each in events)
    options = ("--target", ARMV7, "--without=dwarf,btf", "-e")
    probes = elaborate(*options, f"probe {points} {{ print(1) }}").program.probes
    assert {each.point.split('"')[1] for probe in probes for each in probe.placements} == events
    with pytest.raises(StapyError, match="declare nothing like"):
        elaborate(*options, 'probe kernel.trace("sched:sched_swich") {}')


@pytest.mark.parametrize("event", ["nfs4:nfs4_open_file", "kvmmmu:fast_page_fault"])
def test_a_module_whose_system_has_another_name(event):
    assert listed(AMD64, "-l", f'kernel.trace("{event}")') == [f'kernel.trace("{event}")']
