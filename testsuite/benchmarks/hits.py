"""The guest instructions that each tracer adds to a hit."""

import argparse
from typing import NamedTuple

from benchmarks.rig import (
    BPF,
    BPFTRACE,
    HERE,
    MODULE,
    PLY,
    SYSTEMTAP,
    Rig,
    figure,
    print_table,
    rig_for,
    run,
)
from stapy.run.qemu import Guest, Result

TRACERS = {"module": MODULE, "bpf": BPF, "stap": SYSTEMTAP, "bpftrace": BPFTRACE, "ply": PLY}
SCRIPTS = ("count", "latency", "print", "uprobe", "usdt")
WRITES = 20000

_COUNTING_LINES = '"$@" > /tmp/out || exit; grep -c "^writer [0-9]* 1$" /tmp/out; rm /tmp/out'
_HITTER_MODES = {"uprobe": "function", "usdt": "mark"}
# With --keep-going, ply 2.4 does not end after an overrun.
_BEYOND_PLY = {"print": "stops at an overrun", "uprobe": "no such probe", "usdt": "no such probe"}


class Baseline(NamedTuple):
    """The instructions of one write."""

    alone: int
    with_kprobe: int
    with_kretprobe: int


class Printing(NamedTuple):
    while_writing: int
    in_all: int
    """With what the tracer does after the last write, such as emptying its buffer."""
    delivered: int

    def __str__(self) -> str:
        return f"{self.while_writing:,}; {self.in_all:,} in all; {self.delivered:,} lines"


def measure_baseline(rig: Rig, guest: Guest) -> Baseline:
    files = [rig.empty_probe, rig.program("writer")]
    probed = 'insmod "$1" at_return=%d && "$2" && rmmod empty'
    results = (run(guest, each, *files, files=files) for each in ('"$2"', probed % 0, probed % 1))
    return Baseline(*(figure("per write", result) for result in results))


def measure(rig: Rig, guest: Guest, tracer: str, name: str, baseline: Baseline) -> int | Printing:
    if name in _HITTER_MODES:
        return whole_user_hit(rig, guest, tracer, name)
    writer, observer = rig.program("writer"), rig.program("observer")

    def trace(workload: str) -> Result:
        command, files = rig.command(tracer, HERE / f"{name}.stp", workload)
        files = [*files, writer, observer]
        return run(guest, _COUNTING_LINES, observer, "cpu", *command, files=files)

    empty = baseline.with_kretprobe if name == "latency" else baseline.with_kprobe
    result = trace(str(writer))
    added = figure("per write", result) - empty
    if name != "print":
        return added
    # The first run has read the tracer's own files, which the later two need not do.
    idle, busy = trace(f"{observer} now"), trace(str(writer))
    in_all = (figure("of cpu", busy) - figure("of cpu", idle)) // WRITES - empty
    return Printing(added, in_all, int(busy.stdout))


def whole_user_hit(rig: Rig, guest: Guest, tracer: str, name: str) -> int:
    hitter = rig.program("hitter")
    workload = f"{hitter} {_HITTER_MODES[name]}"
    command, files = rig.command(tracer, HERE / f"{name}.stp", workload, hitter)
    result = run(guest, '"$@"', *command, files=[*files, hitter])
    if str(WRITES).encode() not in result.stdout:
        raise RuntimeError(f"{tracer} missed hits of {name}: {result.stdout.decode()}")
    return figure("per hit", result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="debian11-amd64")
    parser.add_argument("--tracers", nargs="+", choices=TRACERS, default=TRACERS)
    parser.add_argument("--scripts", nargs="+", choices=SCRIPTS, default=SCRIPTS)
    options = parser.parse_args()

    def row(tracer: str) -> list[object]:
        with rig.guest(tracer) as guest:
            return [tracer] + [
                _BEYOND_PLY[name]
                if tracer == PLY and name in _BEYOND_PLY
                else measure(rig, guest, tracer, name, baseline)
                for name in options.scripts
            ]

    with rig_for(options.target) as rig:
        with rig.guest() as guest:
            baseline = measure_baseline(rig, guest)
        print_table(
            ["A write alone", "With an empty kprobe", "With an empty kretprobe"], [baseline]
        )
        heading = [options.target, *(f"`{name}`" for name in options.scripts)]
        print_table(heading, (row(TRACERS[each]) for each in options.tracers))


if __name__ == "__main__":
    main()
