"""The example scripts of Debian's systemtap-doc build unchanged, and fire under load."""

import re
import shlex

import pytest

from harness.equipped import FAMILIES, SCENES, equipped_guests
from harness.examples import TARGETS, build_all, expected_refusals, rows_of

pytestmark = pytest.mark.full

LOAD = FAMILIES / "load.sh"
AT_ONCE = 8
EXCUSES = dict(rows_of("examples-excused.tsv"))
# In an emulated guest, BPF takes minutes to attach to their hundreds of functions.
TOO_WIDE_FOR_BPF = {
    *("callgraph.stp", "para-callgraph.stp", "para-callgraph-verbose.stp", "fntimes.stp"),
    *("linetimes.stp", "ltrace.stp", "nfs_func_users.stp", "socket-trace.stp"),
}


def run_together(guests, target, scenes, batch):
    """The exit status of each script, and the end of what it printed."""
    lines = [f"sh {LOAD} {scenes} > /dev/null 2>&1 &", "load=$!", "cd /tmp"]
    for number, built in enumerate(batch):
        run = f"{shlex.join(built.command)} < /dev/null; echo status $?"
        lines.append(f'({run}) 2> {number}.err | tail -n 1000 > {number}.out & runs="$runs $!"')
    lines += ["wait $runs", "kill $load", "wait"]
    lines += [f"cat {number}.err {number}.out; echo ====" for number in range(len(batch))]
    files = [LOAD, scenes, *(file for built in batch for file in built.files)]
    # One example's command is whatever `python` this host has, which other machines cannot run.
    files = [file for file in files if file.name != "python"]
    result = guests.execute(target, ["sh", "-c", "\n".join(lines)], files, time_limit=600)
    return result.stdout.decode(errors="replace").split("\n====\n")[:-1]


def fault_in(output):
    if not output.endswith("status 0"):
        return next(iter(re.findall(r"(?im)error.*$", output)), output.rpartition("\n")[2])
    if "event probes ever fired" in output or not re.search(r", hits: [1-9]", output):
        return "no hits"
    return None


def faults_of(guests, target, scenes, built, at_once):
    names, faults = list(built), {}
    for batch in (names[at : at + at_once] for at in range(0, len(names), at_once)):
        outputs = run_together(guests, target, scenes, [built[name] for name in batch])
        faults |= zip(batch, map(fault_in, outputs), strict=True)
    return {name: fault for name, fault in faults.items() if fault}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_examples(runtime, target, programs, record_property):
    built, refused = build_all(runtime, target)
    report = [f"{name} does not build: {refused[name].message}" for name in refused]
    codes = {name: refused[name].code for name in refused}
    assert codes == expected_refusals(runtime, target), "\n".join(report)

    left_out = TOO_WIDE_FOR_BPF & built.keys() if runtime == "bpf" else set()
    report += (f"{name} is not run: it has too many sites" for name in sorted(left_out))
    runnable = {name: built[name] for name in built if name not in left_out}
    scenes = programs.build(target, SCENES)
    with equipped_guests(target, programs) as guests:
        faults = faults_of(guests, target, scenes, runnable, AT_ONCE)
        # With others beside it, a script's few seconds may pass before the load gets to its event.
        doubtful = {name: built[name] for name in faults if name not in EXCUSES}
        unexcused = faults_of(guests, target, scenes, doubtful, 1)
    faults = {name: faults[name] for name in faults if name in EXCUSES} | unexcused
    report += (f"{name}: {faults[name]} ({EXCUSES.get(name, 'unexpected')})" for name in faults)

    fired, total = len(runnable) - len(faults), len(built) + len(refused)
    heading = f"{runtime} on {target}: {len(built)} of {total} examples build, {fired} fire"
    record_property("report", "\n  ".join([heading, *report]))
    assert not unexcused
