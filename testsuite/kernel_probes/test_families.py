"""The kernel's probe families: each case causes its events in a guest, and shows their values."""

import shlex

import pytest

from harness.cases import cases_in
from harness.equipped import FAMILIES, PATIENCE, SCENES, equipped_guests
from harness.events import RUNTIMES, built_for, output_of
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, NEWEST, Recorder, in_full_run
from stapy.diagnostics import StapyError
from stapy.targets.select import select_target

# These read the debug information of modules, which is a further download.
SLOW = ("nfs", "scsi", "ioblock-ram-disk")
CASES = [in_full_run(case) if case.name in SLOW else case for case in cases_in("families")]
FLUSHING = """%{
#include <linux/sched/signal.h>
%}
function flush() %{ flush_signals(current); %}
probe oneshot { flush() }"""


@pytest.fixture(
    scope="module", params=[AMD64, *map(in_full_run, (ARM64, ARMV7, ARM64_16K, NEWEST))]
)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def equipped(target, programs):
    with equipped_guests(target, programs) as guests:
        yield guests


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_family(case, runtime, target, equipped, programs):
    files = {"program": programs.build(target, SCENES)}
    for name in case.words("module"):
        files["module"] = select_target(Recorder(), name=target).kernel.module_file(name)
    options = [*PATIENCE, "-I", FAMILIES / "macros"]
    options += ["-c", case.directives["command"][0].format(**files)]
    options += [f"--vm-file={path}" for path in files.values()]
    case.check(equipped.run(target, *options, case.script, runtime=runtime))


@pytest.mark.full
def test_a_guest_that_replaces_a_dead_one_is_equipped_too(target, equipped):
    equipped.get(target).stop()
    assert equipped.execute(target, ["ls", "/client"]).stdout == b"shelf\n"


def allocations_on_nodes(target, runtime, scene, guests, programs):
    script = """global nodes
    probe vm.kmalloc_node, vm.kmem_cache_alloc_node {
      if (execname() == "actor" && ptr && bytes_alloc >= bytes_req) nodes[name, $node] = 1
    }
    probe end { foreach ([name+, node] in nodes) println(name, " ", node) }"""
    program = programs.build(target, SCENES)
    result = guests.run(target, "-e", script, "-c", f"{program} {scene}", runtime=runtime)
    return set(output_of(result).splitlines())


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
class TestRareEvents:
    @pytest.mark.parametrize("target", [AMD64, ARM64_16K])
    def test_allocations_on_a_node(self, target, runtime, guests, programs):
        seen = allocations_on_nodes(target, runtime, "nodes", guests, programs)
        assert seen == {"kmalloc_node 0", "kmem_cache_alloc_node 0"}

    def test_an_older_kernel_gives_any_node_to_the_same_probes(self, runtime, guests, programs):
        seen = allocations_on_nodes("debian11-amd64", runtime, "sockets", guests, programs)
        assert seen >= {"kmalloc_node -1", "kmem_cache_alloc_node -1"}

    @pytest.mark.parametrize("target", [AMD64, ARMV7, ARM64_16K])
    def test_signals_are_flushed(self, target, runtime, guests):
        """Only drivers do this, so a second script stands in for one."""
        driver = built_for(target, "kernel", "-g", "-e", FLUSHING)
        script = 'probe signal.flush { printdln(" ", name, task == task_current(), pid_name) }'
        built = built_for(target, runtime, "-e", script, "-c", shlex.join(driver.command))
        built.files.extend(driver.files)
        assert output_of(guests.execute(target, *built)) == "flush 1 stapyrun\n"

    @pytest.mark.parametrize("target", [AMD64, ARMV7, ARM64_16K])
    def test_a_task_is_killed_for_its_memory(self, target, runtime, guests):
        script = "probe vm.oom_kill { println(task_execname(task)) }"
        command = """sleep 20 & echo 1000 > /proc/$!/oom_score_adj
        until grep -q sleep /proc/$!/comm; do :; done; echo f > /proc/sysrq-trigger; wait"""
        built = built_for(target, runtime, "-e", script, "-c", command)
        guest = guests.get(target)
        guest.put(built.files)
        result = guest.run(built.command)
        with pytest.raises(StapyError, match="oom-killer"):
            guest.check_clean()
        assert output_of(result) == "sleep\n"
