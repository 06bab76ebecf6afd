"""The module's own traps in 32-bit ARM code: every instruction counts, and no process is harmed."""

import re
from collections import Counter
from contextlib import suppress

import pytest

from bed.stage import emulator_for
from harness.debuginfo import refused
from harness.running import (
    ARM32_ON_ARM64,
    ARM32_TARGETS,
    ARMV7,
    Recorder,
    build,
    elaborate,
    in_full_run,
    run_process,
)
from stapy.diagnostics import StapyError
from stapy.probes.binaries import open_user_object
from stapy.probes.family import ResolveContext
from stapy.probes.user import instruction
from stapy.targets.select import select_target

TARGETS = [each if each == ARMV7 else in_full_run(each) for each in ARM32_TARGETS]
MODES = ["-mthumb", "-marm"]
COUNTING = """
    global hits
    probe begin { println("ready") }
    probe process(@1).function("probed") { hits <<< 1 }
    probe end { println(@count(hits)) }
"""
SHELL = """
    rm -f /tmp/waiting /tmp/go /tmp/run*
    start() {
        out=/tmp/run$1; shift; rm -f $out; "$@" > $out 2>&1 & runner=$!
        until grep -qs ready $out; do kill -0 $runner 2> /dev/null || return; sleep 0.05; done
    }
    scene() { $program $1 & scene=$!; until [ -e /tmp/waiting ]; do sleep 0.05; done; }
    finish() { touch /tmp/go; wait $scene; }
    unloaded() { while grep -q stapy /proc/modules; do sleep 0.05; done; }
"""


class Trapped:
    def __init__(self, guests, programs, target, mode):
        self.guests, self.target = guests, target
        self.program = programs.build(target, "trapped.c", mode, "-pthread")

    def build(self, script=COUNTING, runtime="kernel"):
        options = (f"--runtime={runtime}", "--target", self.target, "--vm", "-DSTP_NO_OVERLOAD")
        return build(*options, "-e", script, self.program)

    def shell(self, steps, script=COUNTING, **options):
        steps = f"program={self.program}\n{SHELL}\n{steps}"
        result = self.guests.shell(self.target, steps, self.build(script), **options)
        return (result.stdout + result.stderr).decode()


@pytest.fixture(params=TARGETS)
def thumb(request, guests, programs):
    return Trapped(guests, programs, request.param, "-mthumb")


def passes_by_oracle(program, tmp_path):
    """Its output, and how often it reaches each instruction between start() and stop()."""
    logging = ("-singlestep", "-d", "exec,nochain", "-D", tmp_path / "log")
    result = run_process([emulator_for(ARMV7), "-cpu", "cortex-a15", *logging, program])
    log = (tmp_path / "log").read_text()
    counted = log[log.index("] start\n") : log.index("] stop\n")]
    return result.stdout, Counter(int(at, 16) for at in re.findall(r"\[\w+/(\w+)/", counted)[:-1])


def can_be_probed(target, program, addresses):
    context = ResolveContext(select_target(Recorder(), name=target), Recorder(), why_no_traps=str)
    _, opened = open_user_object(str(program), context)
    usable = []
    for address in addresses:
        with suppress(StapyError):
            instruction._function_with_instruction_at(opened, address)
            instruction._check(opened, address, if_executed=False)
            usable.append(address)
    return usable


@pytest.mark.parametrize("mode", [MODES[0], in_full_run(MODES[1])])
@pytest.mark.parametrize("target", TARGETS)
def test_every_instruction_counts_as_often_as_it_is_reached(
    target, mode, guests, programs, tmp_path
):
    program = programs.build(target, "instructions.cc", mode, "-static")
    output, passes = passes_by_oracle(program, tmp_path)
    addresses = can_be_probed(target, program, passes)
    assert len(addresses) > 0.95 * len(passes) > 3000

    listed = " ".join(map(hex, addresses))
    (tmp_path / "all.stp").write_text(f"""
        global is_on, hits
        probe process.function("stop") {{ is_on = 0 }}
        probe process.instruction("{listed}") {{ if (is_on) hits[pp()]++ }}
        probe process.function("start").return {{ is_on = 1 }}
        probe end {{ foreach (point in hits) println(point, " ", hits[point]) }}
    """)
    result = guests.run(target, "-DSTP_NO_OVERLOAD", "-c", program, tmp_path / "all.stp")
    assert (result.status, result.stderr) == (0, b"")
    assert output in result.stdout
    found = re.findall(rb"\((0x\w+)\) (\d+)\n", result.stdout)
    assert {int(at, 16): int(count) for at, count in found} == {at: passes[at] for at in addresses}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("target", TARGETS)
def test_a_programs_own_faults_arrive_where_they_happen(target, mode, guests, programs):
    script = COUNTING + 'probe process(@1).function("load") { println("load") }'
    output = Trapped(guests, programs, target, mode).shell('"$@" -c "$program faults"', script)
    assert sorted(output.split()) == ["3", "load", "ready", "survived"]


def test_text_that_was_made_writable_is_restored(thumb):
    steps = 'start 1 "$@"; scene writable; kill $runner; wait $runner; unloaded; finish; cat $out'
    assert thumb.shell(steps) == "survived\nready\n5\n"


def test_a_thread_in_a_slot_outlives_a_killed_run(thumb):
    assert (
        thumb.shell('start 1 "$@"; scene slot; kill -9 $runner; unloaded; finish') == "survived\n"
    )


def test_later_runs_use_the_slots_of_the_first(thumb):
    steps = """
        scene churn
        for i in 1 2 3; do start 1 "$@"; sleep 0.3; kill $runner; wait $runner; tail -n 1 $out; done
        grep -c stapy-slots /proc/$scene/maps; finish
    """
    assert re.fullmatch(r"([1-9]\d*\n){3}1\nsurvived\n", thumb.shell(steps))


def test_a_process_with_no_room_for_slots_goes_on(thumb):
    output = thumb.shell('"$@" -c "$program cramped"')
    assert "survived\n" in output
    assert "1 of the probes could not be kept in a process" in output


@pytest.mark.parametrize("mode", MODES)
def test_a_constant_after_a_call_gets_no_trap(mode, guests, programs):
    script = 'probe process(@1).function("gives_up").return { println("returned") }'
    output = Trapped(guests, programs, ARMV7, mode).shell('"$@" -c "$program constant"', script)
    assert output.startswith("survived\nWARNING: 2 of the returns that follow a tail call")


def test_switching_kprobes_off_ends_the_run_and_no_process(thumb):
    steps = """
        mount -t debugfs none /sys/kernel/debug 2> /dev/null
        switch=/sys/kernel/debug/kprobes/enabled
        start 1 "$@"; first=$runner; start 2 "$@"; scene churn
        echo 1 > $switch; sleep 0.2; kill -0 $first $runner
        echo 0 > $switch; cat $switch
        wait $first; echo $?; wait $runner; echo $?; grep -hc 'kprobes were switched off' /tmp/run?
        "$@" 2>&1 | grep -c 'kprobes are switched off'
        finish; echo 1 > $switch; unloaded; dmesg -c > /dev/null
    """
    assert thumb.shell(steps).split() == ["0", "1", "1", "1", "1", "1", "survived"]


def test_six_runs_count_one_site_and_the_seventh_is_refused(thumb):
    steps = """
        for i in 1 2 3 4 5 6; do start $i "$@"; runners="$runners $runner"; done
        "$@" 2>&1 | grep -c '6 other runs have probes in .*/trapped'
        scene pause; set -- $runners; kill $1 $4; wait $1 $4
        finish; kill $2 $3 $5 $6; wait $2 $3 $5 $6; grep -hv ready /tmp/run?
    """
    assert thumb.shell(steps).split() == ["1", "survived", "3", "7", "7", "3", "7", "7"]


@pytest.mark.parametrize("order", ["module bpf", "bpf module"])
@pytest.mark.parametrize("leaver", ["module", "bpf"])
def test_a_trap_and_a_uprobe_share_an_instruction(order, leaver, guests, programs):
    trapped = Trapped(guests, programs, ARMV7, "-marm")
    other = trapped.build(runtime="bpf")
    guests.get(ARMV7).put(other.files)
    steps = f"""
        module() {{ start module "$@"; module=$runner; }}
        bpf() {{ start bpf {" ".join(other.command)}; bpf=$runner; }}
        for each in {order}; do $each "$@"; done
        scene pause; kill ${leaver}; wait ${leaver}
        finish; kill $module $bpf 2> /dev/null; wait $module $bpf
        grep -hv ready /tmp/runmodule /tmp/runbpf
    """
    counts = ["3", "7"] if leaver == "module" else ["7", "3"]
    assert trapped.shell(steps).split() == ["survived", *counts]


@pytest.mark.parametrize(
    ("target", "code"), [(ARMV7, "thumb-code"), (ARM32_ON_ARM64, "compat-program")]
)
def test_bpf_refuses_with_the_way_out_and_auto_takes_the_module(target, code, programs):
    arguments = ("--target", target, "-e", COUNTING, programs.build(target, "trapped.c"))
    with refused(code, "--runtime=kernel"):
        elaborate("--runtime=bpf", *arguments)
    assert {each.engine for each in elaborate(*arguments).program.probes[1].placements} == {"trap"}
