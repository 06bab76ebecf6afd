"""timer.profile, timer.jiffies, perf events and watchpoints, on booted kernels."""

import re
from pathlib import Path

import pytest

from harness.equipped import PATIENCE
from harness.events import RUNTIMES, TARGETS, built_for, numbers_in, output_of
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, Recorder, elaborate, in_full_run
from stapy.diagnostics import StapyError
from stapy.elaborate.generated_tapsets import generated_tapsets
from stapy.targets.select import select_target

CLOCKS = """
global hits, user, start
probe begin { start = gettimeofday_ms() }
function count(name) {
  if (pid() != target() || execname() != "work") return;
  hits[name] <<< 1
  user[name] <<< user_mode()
  pc = u_register(@1)
  if (user_mode() != (pc > 0 && pc < $2)) error("the mode and the PC differ")
}
probe timer.profile { count("profile") }
probe timer.profile.freq.hz(100) { count("freq") }
probe perf.sw.cpu_clock.sample(20000000) { count("sample") }
probe perf.type(1).config(0).hz(25) { count("hz") }
probe end {
  println("ms ", gettimeofday_ms() - start)
  foreach (name in hits)
    printf("%s %d\\n%s in user space %d\\n", name, @count(hits[name]), name, @sum(user[name]))
}
"""
# The program counter's name, and where the kernel starts if that is a positive number.
USER_SPACE = {AMD64: ("rip", 1 << 62), ARM64_16K: ("pc", 1 << 62), ARMV7: ("pc", 0xBF000000)}


def work(programs, target):
    return programs.build(target, "../events/work.c", "-pthread")


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("target", TARGETS)
def test_clocks_sample_at_their_rates(target, runtime, guests, programs):
    program = work(programs, target)
    command = f"{program} spin 2000"
    arguments = ("-e", CLOCKS, *USER_SPACE[target], "-c", command)
    seen = numbers_in(guests.run(target, *arguments, runtime=runtime))
    # An emulator that is kept waiting loses ticks, but it never makes any up.
    for name, rate in {"profile": 250, "freq": 100, "sample": 50, "hz": 25}.items():
        assert 0.1 * 2 * rate < seen[name] < 1.1 * seen["ms"] / 1000 * rate, str(seen)
        assert seen[f"{name} in user space"] > 0.3 * seen[name], seen


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("target", [AMD64, ARMV7])
def test_a_sample_knows_where_it_is(target, runtime, guests, programs):
    script = """
    global places
    probe timer.profile {
      if (user_mode() && probefunc() == "spin") places["spin in " . usymname(ustack(1))] <<< 1
      if (!pid() && addr() && symname(addr()) == probefunc()) places["idle"] <<< 1
    }
    probe end { foreach (place in places) println(place, " ", @count(places[place])) }
    """
    program = work(programs, target)
    arguments = ("-d", program, "-e", script, "-c", f"{program} spin 1000")
    seen = numbers_in(guests.run(target, *arguments, runtime=runtime))
    assert seen["spin in main"] > 5 and seen["idle"] > 5, seen


@pytest.mark.parametrize("target", TARGETS)
def test_jiffies(target, guests):
    script = """
    global start, ticks, gaps, last
    probe begin { start = last = jiffies() }
    probe timer.jiffies(10).randomize(8) { gaps[jiffies() - last] = 1; last = jiffies() }
    probe timer.jiffies(25) {
      if (++ticks < 10) next
      foreach (gap in gaps) kinds++
      printf("jiffies %d\\ngaps %d\\n", jiffies() - start & 0xffffffff, kinds)
      exit()
    }
    """
    seen = numbers_in(guests.run(target, "-e", script))
    assert 240 <= seen["jiffies"] < 1000 and seen["gaps"] >= 5


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("target", TARGETS)
def test_each_thread_counts_its_own_page_faults(target, runtime, guests, programs):
    script = """
    global samples, counted, sampled
    probe perf.sw.page_faults.process(@1).counter("faults") {}
    probe perf.sw.context_switches.counter("switches") {}
    probe perf.sw.page_faults.sample(1).process(@1) { samples[tid()]++ }
    probe process(@1).function("before") {
      counted[tid(), 0] = @perf("faults"); counted[tid(), 1] = @perf("switches")
      sampled[tid()] = samples[tid()]
    }
    probe process(@1).function("after") {
      printf("counted %d %d\\n", $pages, @perf("faults") - counted[tid(), 0])
      printf("sampled %d %d\\n", $pages, samples[tid()] - sampled[tid()])
      printf("switches %d %d\\n", $pages, @perf("switches") - counted[tid(), 1])
    }
    """
    program = work(programs, target)
    arguments = (*PATIENCE, "-e", script, program, "-c", f"{program} touch")
    seen = numbers_in(guests.run(target, *arguments, runtime=runtime))
    for pages in (100, 200, 300):
        assert pages <= seen[f"counted {pages}"] <= pages + 5, seen
        assert seen[f"sampled {pages}"] == seen[f"counted {pages}"], seen
        assert seen[f"switches {pages}"] >= pages // 40, seen


@pytest.mark.full
def test_the_processors_own_counters(guests, programs):
    """QEMU emulates a counter of cycles for ARM, and none for x86."""
    script = "global n probe perf.hw.cpu_cycles.sample(20000000).process(@1) { n <<< 1 }"
    script += ' probe end { println("samples ", @count(n)) }'
    program = work(programs, ARM64)
    seen = numbers_in(guests.run(ARM64, "-e", script, program, "-c", f"{program} spin 1000"))
    assert 5 < seen["samples"] < 200


def test_the_names_of_perf_events_have_the_kernels_numbers():
    """No emulator counts the events of caches."""
    header = Path("/usr/include/linux/perf_event.h").read_text()
    known = {name: int(n) for name, n in re.findall(r"PERF_(\w+)\s*=\s*(\d+),", header)}
    pattern = r"probe perf\.(\w+)\.(\S+) = perf\.type\((\d+)\)\.config\((\w+)\)"
    aliases = re.findall(pattern, "".join(each.text for each in generated_tapsets(0)))
    assert len(aliases) > 50
    for kind, name, type_number, config in aliases:
        if kind == "hw_cache":
            cache, operation, outcome = name.upper().split(".")
            parts = (cache, f"OP_{operation}", f"RESULT_{outcome}")
            number = sum(known[f"COUNT_HW_CACHE_{part}"] << 8 * i for i, part in enumerate(parts))
        else:
            number = known[f"COUNT_{kind}_{name}".upper()]
        type_name = {"hw": "HARDWARE", "sw": "SOFTWARE", "hw_cache": "HW_CACHE"}[kind]
        assert (int(type_number), int(config, 0)) == (known[f"TYPE_{type_name}"], number), name


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_an_event_that_the_machine_lacks_is_refused(runtime, guests):
    script = "probe timer.profile, perf.hw.instructions { exit() }"
    result = guests.run(AMD64, "-e", script, runtime=runtime)
    assert result.status == 1
    assert b"perf.hw.instructions: this machine cannot count that" in result.stderr


@pytest.mark.full
def test_a_cpu_that_comes_online_is_sampled(guests):
    script = 'probe timer.profile { if (cpu() == 1) { println("sampled") exit() } }'
    script += ' probe begin { println("armed") }'
    commands = """
    online=/sys/devices/system/cpu/cpu1/online
    echo 0 > $online
    timeout 20 "$@" | { read line; echo 1 > $online; cat; }
    """
    result = guests.shell(AMD64, commands, built_for(AMD64, "kernel", "-e", script))
    assert output_of(result) == "sampled\n"


def run_with_hotplug(guests, target, script, at_start, later, ending):
    commands = f"""
    online=/sys/devices/system/cpu/cpu1/online
    echo {at_start} > $online
    mkfifo /tmp/armed; "$@" > /tmp/armed &
    {{ read line; for each in {later}; do echo $each > $online; done; {ending}; cat; }} < /tmp/armed
    wait; echo 1 > $online; rm /tmp/armed
    """
    script += ' probe begin { println("armed") }'
    return guests.shell(target, commands, built_for(target, "bpf", "-e", script))


@pytest.mark.parametrize(
    "target", [ARM64, in_full_run("debian11-amd64"), in_full_run("debian13-backports-arm64")]
)
@pytest.mark.parametrize(("at_start", "later"), [(0, "1"), (1, "0 1 0 1")])
def test_bpf_samples_a_cpu_that_comes_online(target, at_start, later, guests):
    script = """global hits probe perf.sw.cpu_clock.sample(5000000), perf.sw.page_faults.sample(1) {
        if (cpu() == 1 && execname() == "dd") hits[pp()]++
    }
    probe end { foreach (point in hits) kinds++; println(kinds) }"""
    ending = "sleep 2; taskset 2 dd if=/dev/zero of=/dev/null bs=1 count=300000 2>&-; kill $!"
    result = run_with_hotplug(guests, target, script, at_start, later, ending)
    assert result.stdout == b"2\n" and b"came online" not in result.stderr


@pytest.mark.full
@pytest.mark.parametrize(("later", "is_told"), [("0 1", True), ("0", False)])
def test_bpf_tells_of_a_cpu_that_it_did_not_count_on(later, is_told, guests):
    script = """probe perf.sw.page_faults.counter("faults") {}
        probe syscall.getsid { println(@perf("faults")) }"""
    result = run_with_hotplug(guests, ARM64, script, 1, later, "kill $!")
    assert re.findall(rb"CPU (\d+) came online during the run", result.stderr) == [b"1"] * is_told


WATCH = """
global writes, accesses
probe kernel.data("vm_dirty_ratio").write { if (pid() == target()) writes++ }
probe kernel.data("vm_swappiness").rw { if (execname() == "cat") accesses++ }
probe end { printf("writes %d\\nreads %d\\n", writes, accesses) }
"""
WATCHED = (
    "cd /proc/sys/vm; cat dirty_ratio swappiness > /dev/null; "
    "echo 21 > dirty_ratio; echo 20 > dirty_ratio"
)


@pytest.mark.parametrize(
    ("target", "runtime"),
    [
        *((AMD64, runtime) for runtime in RUNTIMES),
        *(in_full_run("debian11-amd64", runtime) for runtime in RUNTIMES),
        in_full_run(ARM64, "kernel"),
    ],
)
def test_watchpoints_by_symbol(target, runtime, guests):
    seen = numbers_in(guests.run(target, "-e", WATCH, "-c", WATCHED, runtime=runtime))
    assert seen["writes"] == 2 and 1 <= seen["reads"] <= 4


@pytest.mark.full
def test_watching_a_lock_does_not_hang_arm64(guests):
    script = 'probe kernel.data("rename_lock").write { if (0) exit() }'
    result = guests.run(ARM64, "-w", "-e", script, "-c", "touch /tmp/a; mv /tmp/a /tmp/b; sleep 1")
    assert result.status == 1 and b"is a lock or an atomic variable" in result.stderr


def address_of(variable, target, guests):
    listing = guests.execute(target, ["grep", "-w", variable, "/proc/kallsyms"])
    return "0x" + output_of(listing).split()[0]


def test_a_watchpoint_by_address(guests):
    address = address_of("vm_dirty_ratio", AMD64, guests)
    script = "probe kernel.data($1).length(4).write { println(kernel_int($1)) }"
    assert output_of(guests.run(AMD64, "-e", script, address, "-c", WATCHED)) == "21\n20\n"


@pytest.mark.full
def test_more_watchpoints_than_registers(guests):
    points = ", ".join(f"kernel.data({0xFFFFFFFF90000000 + 8 * i}).write" for i in range(5))
    result = guests.run(AMD64, "-e", f"probe {points} {{ exit() }}")
    assert result.status == 1 and b"too few registers" in result.stderr


@pytest.mark.full
def test_only_bpf_can_watch_on_a_new_arm64_kernel(guests):
    script = "probe kernel.data($1).length(4).write { println(kernel_int($1)) }"
    arguments = ("-g", "-e", script, address_of("vm_dirty_ratio", ARM64_16K, guests), "-c", WATCHED)
    refused = guests.run(ARM64_16K, *arguments)
    assert refused.status == 1 and b"--runtime=bpf" in refused.stderr
    # The handler runs before the write, and again if an interrupt comes between them.
    lines = output_of(guests.run(ARM64_16K, *arguments, runtime="bpf")).split()
    assert [*dict.fromkeys(lines)] == ["20", "21"]


@pytest.mark.parametrize(
    ("point", "option"),
    [
        ("timer.profile", "CONFIG_PERF_EVENTS"),
        ('perf.sw.page_faults.counter("n")', "CONFIG_TRACEPOINTS"),
        ('kernel.data("jiffies").rw', "CONFIG_HAVE_HW_BREAKPOINT"),
        ("netfilter.ip.local_in", "CONFIG_NETFILTER"),
        ("netfilter.ipv6.local_in", "CONFIG_IPV6"),
        ("netfilter.arp.in", "CONFIG_NETFILTER_FAMILY_ARP"),
        ("netfilter.bridge.forward", "CONFIG_NETFILTER_FAMILY_BRIDGE"),
    ],
)
def test_a_missing_option_is_named(point, option, monkeypatch):
    kernel = select_target(Recorder(), name=AMD64).kernel
    config = {name: value for name, value in kernel.config.items() if name != option}
    monkeypatch.setattr(type(kernel), "config", property(lambda _: config))
    with pytest.raises(StapyError, match=f"needs {option}, and kernel") as caught:
        elaborate("--target", AMD64, "-e", f"probe {point} {{ exit() }}")
    assert caught.value.diagnostic.code == "missing-option"
