"""Without DWARF, a name stands for every copy of a kernel function."""

import pytest

from harness.cases import CASES
from harness.modules import build_module
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, build, elaborate, in_full_run

RUNTIMES = pytest.mark.parametrize("runtime", ["kernel", "bpf"])
STATFS = ("-c", "for n in 1 2 3; do stat -f / > /dev/null; done")
LISTING = "/sys/kernel/debug/kprobes/list"


@RUNTIMES
@pytest.mark.parametrize("target", [ARM64, *map(in_full_run, (AMD64, ARMV7))])
def test_functions_that_share_a_name(target, runtime, guests):
    script = """
        global seen
        probe kernel.function("m_stop").call { seen[addr()] <<< 1 }
        probe kernel.function("m_stop").return { seen[0] <<< 1 }
        probe end { foreach (at in seen) n += at ? @count(seen[at]) : -@count(seen[at]); print(n) }
        probe end { foreach (at in seen) places += at != 0; print(" ", places) }
    """
    command = "cat /proc/self/maps /proc/self/mounts /proc/modules /proc/self/uid_map > /dev/null"
    result = guests.run(target, "--without=dwarf", "-e", script, "-c", command, runtime=runtime)
    assert result == (0, b"0 4", b"")


@pytest.mark.parametrize("options", [["--without=dwarf"], in_full_run([])])
@RUNTIMES
def test_calls_that_go_straight_to_a_piece(options, runtime, guests):
    script = """
        global calls, returns
        probe kprobe.function("vfs_statfs") { calls++ }
        probe kprobe.function("vfs_statfs").return { returns += @entry(pid() > 0) }
        probe end { print(calls, returns) }
    """
    status, output, errors = guests.run(AMD64, *options, "-e", script, *STATFS, runtime=runtime)
    assert (status, output) == (0, b"30")
    assert b"calls of vfs_statfs" in errors  # They have no return of their own.


@pytest.mark.parametrize("options", [["--without=dwarf"], []])
def test_a_piece_is_not_taken_to_have_the_arguments(options, guests):
    script = 'probe kprobe.function("vfs_statfs") { print(pointer_arg(2)) }'
    status, output, errors = guests.run(AMD64, *options, "-e", script, *STATFS)
    assert (status, output) == (0, b"")
    assert b"calls of vfs_statfs" in errors


@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64), in_full_run(ARM64)])
def test_a_piece_that_its_function_goes_on_in_counts_once(target, guests, tmp_path):
    module = build_module(target, CASES / "debuginfo/split.c", tmp_path)
    script = f"""
        probe kprobe.module("{module}").function("weigh"),
              kprobe.module("{module}").function("count") {{ println(ppfunc()) }}
    """
    command = f"insmod {module}; echo 1 > /sys/module/split/parameters/call; rmmod split"
    result = guests.run(target, "-e", script, "-c", command)
    assert result == (0, b"weigh\nweigh\ncount\ncount\n", b"")


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
@pytest.mark.parametrize("target", [ARMV7, in_full_run(AMD64), in_full_run(ARM64)])
def test_the_running_kernel_gives_the_sites_that_its_file_does(target, runtime, guests):
    pattern = 'probe kprobe.function("tcp_[a-f]*") { print(1) }'
    (probe,) = elaborate("--target", target, "-e", pattern).program.probes
    names = sorted({each.function for each in probe.placements if each.site.is_piece})
    points = ", ".join(f'kprobe.function("{name}")' for name in names)

    def sites(*options):
        script = ("-e", f"probe {points} {{ exit() }}", "-c", f"cat {LISTING}")
        built = build("--target", target, f"--runtime={runtime}", "--vm", *options, *script)
        mount = f'[ -e {LISTING} ] || mount -t debugfs none /sys/kernel/debug; "$@"'
        lines = guests.shell(target, mount, built).stdout.splitlines()
        return sorted(line.split()[2] for line in lines)

    from_file = sites()
    assert len(from_file) > len(names) > 1
    assert sites("--without=dwarf") == from_file


@pytest.mark.parametrize("without", ["dwarf", in_full_run("dwarf,btf")])
@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
@pytest.mark.parametrize("target", [AMD64, *map(in_full_run, (ARM64, ARMV7, ARM64_16K))])
def test_cpu_on_has_the_task_that_left(target, runtime, without, guests):
    script = """
        global left, right, wrong
        probe kernel.trace("sched:sched_switch") { left[cpu()] = $prev }
        probe scheduler.cpu_on {
          if (cpu() in left) { if (task_prev == left[cpu()]) right++; else wrong++ }
        }
        probe end { print(right > 0, wrong) }
    """
    arguments = (f"--without={without}", "-e", script, "-c", "sleep 0.1")
    assert guests.run(target, *arguments, runtime=runtime)[:2] == (0, b"10")


def test_entry_values_by_name(guests):
    script = """
        probe kprobe.function("vfs_write").return {
          if (pid() == target()) print(@entry(int_arg(3)))
        }
    """
    result = guests.run(ARMV7, "--without=dwarf", "-e", script, "-c", "echo hello > /tmp/note")
    assert result == (0, b"6", b"")


def test_without_dwarf_holds_for_modules():
    script = 'probe module("loop").function("lo_open") { print(1) }'
    (probe,) = elaborate("--target", ARMV7, "--without=dwarf", "-e", script).program.probes
    assert [each.point for each in probe.placements] == ['module("loop").function("lo_open")']


@pytest.mark.parametrize("target", [ARM64, in_full_run(ARM64_16K)])
def test_return_probes_count_against_the_memory_limit(target, guests):
    script = """
        probe kernel.function("tcp_*").return.maxactive(4096) { print(@entry(sprint(tid()))) }
    """
    status, _, errors = guests.run(target, "--without=dwarf", "-e", script, "-c", "true")
    assert (status, b"too much of this machine's memory" in errors) == (1, True)
