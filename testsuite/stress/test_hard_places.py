"""Probes everywhere, in the runtime's own paths, in NMIs, and on calls that are hard to follow."""

import fnmatch
import random

import pytest
from stress.rig import Rig, lost, numbers

from harness.running import elaborate

PATIENCE = ("-DSTP_NO_OVERLOAD", "-DMAXSKIPPED=1000000000")
BUSY_FUNCTIONS = ["vfs_write", "__arm64_sys_getsid"]


def functions_of(target, pattern):
    script = f'probe kprobe.function("{pattern}") {{ exit() }}'
    probes = elaborate("--target", target, "-e", script).program.probes
    return sorted({placement.function for probe in probes for placement in probe.placements})


def entries_and_returns(functions):
    points = [f'kprobe.function("{name}")' for name in functions]
    return f"""global entries, returns
        probe {", ".join(points)} {{ entries <<< 1 }}
        probe {", ".join(f"{point}.return" for point in points)} {{ returns <<< 1 }}
        probe end {{ println(@count(entries), " ", @count(returns)) }}
    """


def test_04_thousands_of_functions_at_entry_and_return(rig, runtime, scaled, report):
    # The kernel waits for several grace periods as it removes each of BPF's probes.
    count = 5000 if runtime == "kernel" else 500
    # The debug kernel walks the stack at each allocation. With that probed too, emulation crawls.
    count = scaled(count // 5 if rig.is_debug else count, least=10)
    chosen = random.Random(4).sample(functions_of(rig.target, "*"), count) + BUSY_FUNCTIONS
    built = rig.build(runtime, entries_and_returns(chosen), *PATIENCE)
    with rig.busy():
        steps = '"$@" -c "ls -R /proc/sys/vm > /dev/null; sleep 1; wc -l < $list"'
        steps = "list=/sys/kernel/debug/kprobes/list;" + steps
        result = rig.shell(steps, built, time_limit=600 + 10 * len(chosen))
    placed, entries, returns = numbers(result)
    refused = result.stderr.count(b"will not fire")
    assert entries > 0 and returns > 0
    # BPF cannot probe the functions that are built without tracing, which are about one in six.
    assert placed + refused >= 2 * len(chosen) > (10 if runtime == "kernel" else 4) * refused
    report(f"{len(chosen)} functions: {placed} probes, {refused} refused, {entries} entries")


def test_04_attaching_can_be_interrupted(rig, runtime, report):
    """The begin probe fills the pipe and the buffer, which holds the run still for the count."""
    chosen = random.Random(4).sample(functions_of(rig.target, "*"), 300)
    script = 'probe begin { for (i = 0; i < 9000; i++) println(sprintf("%400d", i) . ".") }'
    steps = """
        list=/sys/kernel/debug/kprobes/list; set -o pipefail
        {
            "$@" -s 1 & runner=$!
            until read line < $list; do kill -0 $runner || exit; done; stop
        } | { read line; wc -l < $list; cat > /dev/null; }
    """
    script += entries_and_returns(chosen)
    result = rig.shell(steps, rig.build(runtime, script, *PATIENCE, "-DMAXACTION=10000"))
    (placed,) = numbers(result)
    report(f"{placed} of {2 * len(chosen)} probes were placed")
    assert 0 < placed < 1.5 * len(chosen)


USED_FUNCTIONS = (
    *("kmalloc_trace", "__kmalloc", "kfree", "kmem_cache_alloc", "__alloc_pages"),
    *("mutex_lock", "mutex_unlock", "mutex_trylock", "rt_spin_lock", "down_read"),
    *("__wake_up", "try_to_wake_up", "schedule", "vfs_read", "vfs_write", "hrtimer_interrupt"),
    *("ktime_get_mono_fast_ns", "ktime_get", "__htab_map_lookup_elem"),
)
USED_TRACEPOINTS = (
    *("kmalloc", "kfree", "lock_acquire", "lock_release", "contention_begin"),
    *("sched_waking", "ipi_raise", "irq_handler_entry", "rcu_utilization"),
)


def test_05_the_checks_that_a_debug_kernel_makes_in_a_trap(debug_rig, report):
    patterns = ("*asan_*", "*preempt_count*", "lockdep_*", "mark_*lock*", "in_lock_*", "__bfs")
    patterns += ("arch_local_*", "arch_irqs_*", "__kern_my_*", "__percpu_*")
    offered = functions_of(debug_rig.target, "*")
    chosen = [name for pattern in patterns for name in fnmatch.filter(offered, pattern)]
    script = entries_and_returns(chosen + BUSY_FUNCTIONS)
    entries, returns = numbers(debug_rig.run("kernel", script, "calls 10", *PATIENCE))
    assert entries > 0 and returns > 0
    report(f"{len(chosen)} functions, {entries} entries")


def test_05_the_allocator_the_locks_and_the_output_path(rig, runtime, report):
    points = [f'kprobe.function("{name}") ?' for name in USED_FUNCTIONS]
    points += [f'kernel.trace("{name}") ?' for name in USED_TRACEPOINTS]
    script = f"""global hits
        probe {", ".join(points)} {{
            hits[cpu()] <<< kernel_long(task_current()); println(0)
        }}
        probe end {{ foreach (cpu in hits) all += @count(hits[cpu]); println(all) }}
    """
    steps = '"$@" -c "$load calls 10" -o /tmp/out && grep -c "^0$" /tmp/out && tail -n 1 /tmp/out'
    result = rig.shell(steps, rig.build(runtime, script, *PATIENCE))
    printed, handled = numbers(result)
    assert printed + lost(result, "dropped") == handled > 0
    report(f"{handled} hits, and {lost(result, 'nested', 'missed')} inside another")


ONE_GLOBAL = """
global fired, handled, pair, torn, text, samples
function update() {
  handled = handled + 1
  if (text != sprint(pair)) torn = torn + 1
  text = sprint(++pair)
}
probe begin { text = "0" }
probe perf.hw.cpu_cycles.sample(20000000) { samples <<< 1; fired <<< 1; update() }
probe timer.profile, kprobe.function("__arm64_sys_getsid") { fired <<< 1; update() }
probe end { printf("%d %d %d %d\\n", @count(fired), handled, torn, @count(samples)) }
"""
# The interrupt of the processor's counters becomes an NMI, where the kernel can do that.
WITH_NMIS = {
    "qemu_arguments": ("-machine", "gic-version=3"),
    "kernel_arguments": ("irqchip.gicv3_pseudo_nmi=1",),
}


@pytest.fixture(scope="module")
def nmi_rig(kernel, programs, pytestconfig):
    with Rig(kernel, programs, cpus=pytestconfig.getoption("cpus"), **WITH_NMIS) as rig:
        yield rig


def test_06_nmis_timers_and_kprobes_share_a_global(nmi_rig, runtime, scaled, report):
    calls = scaled(100_000, least=2000)
    result = nmi_rig.run(runtime, ONE_GLOBAL, f"calls {calls}", *PATIENCE)
    fired, handled, torn, samples = numbers(result)
    assert (torn, handled + lost(result, "locked")) == (0, fired)
    assert samples > 0
    assert fired - samples + lost(result, "nested", "missed") >= calls * nmi_rig.cpus
    nmi_rig.check_recovery()
    has_nmis = nmi_rig.shell("dmesg | grep -c 'using NMIs'").stdout != b"0\n"
    report(f"{fired} hits, of which {samples} in {'NMIs' if has_nmis else 'interrupts'}")


def test_07_globals_are_updated_in_opposite_orders(rig, runtime, scaled, report):
    calls = scaled(200_000, least=1000)
    script = """
        global a, b, c, torn
        probe syscall.getsid { if (pid % 2) { if (a != c[0]) torn++; a++; b++; c[0] = a } }
        probe syscall.getsid { if (pid % 2 == 0) { c[0] = c[0] + 1; b++; if (++a != b) torn++ } }
        probe end { printf("%d %d %d %d\\n", a, b, c[0], torn) }
    """
    result = rig.run(runtime, script, f"calls {calls}", *PATIENCE)
    handled = calls * rig.cpus - lost(result, "locked", "nested")
    assert numbers(result) == [handled, handled, handled, 0]
    report(f"{calls * rig.cpus} hits, of which {handled} handled")


def test_19_more_sleeping_calls_than_can_be_followed(rig, runtime):
    script = """
        global right, wrong
        probe kprobe.function("do_nanosleep").return {
            if (execname() != "sleep") next
            if (@entry(tid()) == tid()) right <<< 1 else wrong <<< 1
        }
        probe kprobe.function("do_group_exit").return { wrong <<< @entry(tid()) }
        probe end { println(@count(right), " ", @count(wrong)) }
    """
    steps = """
        cat > /tmp/sleepers <<'END'
        for i in $(seq 12); do /bin/sleep 1000 & sleepers="$! $sleepers"; done
        for each in $sleepers; do
            until grep -q 'sleep) S' /proc/$each/stat; do :; done
        done
        kill -9 $sleepers; wait\nEND
        "$@" KRETACTIVE=5 -c "sh /tmp/sleepers"
    """
    result = rig.shell(steps, rig.build(runtime, script, *PATIENCE))
    assert numbers(result) == [5, 0]
    assert lost(result, "missed") >= 7


def test_20_a_storm_of_processes_that_reuse_their_ids(rig, runtime, scaled, report):
    count = scaled(5000, least=150)
    program = rig.programs.build(rig.target, "family.c", "-pthread")
    plugin = rig.programs.build(rig.target, "plugin.c", "-shared", "-fPIC")
    script = f"""
        global begun, ended, sum
        probe process("{program}").begin {{ begun++ }}
        probe process("{program}").end {{ ended++ }}
        probe process("{plugin}").function("restock") {{ sum += $count }}
        probe end {{ println(begun, " ", ended, " ", sum) }}
    """
    # The stranger runs the same program. BPF refuses to start in a PID namespace.
    inside = "unshare -pf " if runtime == "kernel" else ""
    steps = f"""
        cd /proc/sys/kernel; usual=$(cat pid_max); echo 400 > pid_max
        {program} storm {count} {plugin} & stranger=$!
        {inside}"$@" -c "unshare -pf {program} storm {count} {plugin}"; status=$?
        echo $usual > pid_max; wait $stranger && exit $status
    """
    built = rig.build(runtime, script, *PATIENCE, "-DMAXTASKS=32")
    result = rig.shell(steps, built, program, plugin, time_limit=600 + count)
    # BPF skips the hits on a CPU where a uprobe's handler has been preempted.
    (begun, ended, total), skipped = numbers(result), lost(result, "nested") * (runtime == "bpf")
    unseen = 2 * (count + 1) - begun - ended
    assert max(begun, ended) <= count + 1, result
    assert 0 <= count * (count - 1) // 2 - total <= (skipped - unseen) * count, result
    report(f"{count} processes, and {skipped} hits skipped")
