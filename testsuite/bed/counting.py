"""A script that counts each call and return of every function in some files of a stage."""

import shlex
from collections import defaultdict
from typing import NamedTuple

from harness.running import Recorder, elaborate

KINDS = ("call", "return")
_MAXSTRINGLEN = 512
_LIMITS = (
    *("-DMAXMAPENTRIES=10000", "-DMAXACTION=1000000", "-DSTP_NO_OVERLOAD"),
    f"-DMAXSTRINGLEN={_MAXSTRINGLEN}",
)
_COUNTS = "/tmp/counts"


class Counter(NamedTuple):
    """Functions of one name, such as clones and overloads, share one."""

    kind: str
    path: str
    name: str


def addresses_by_counter(translation):
    """Where the functions that each counter stands for are entered."""
    addresses = defaultdict(set)
    for probe in translation.program.probes:
        for each in probe.placements:
            if name := each.function[: _MAXSTRINGLEN - 1]:
                kind = "return" if each.point.endswith(".return") else "call"
                addresses[Counter(kind, each.site.object.path, name)].add(each.site.address)
    return addresses


class Counting:
    def __init__(self, stage, paths, runtime):
        self._stage, self._paths = stage, paths
        self.recorder = Recorder()
        translation = elaborate(
            *(f"--runtime={runtime}", "--target", stage.target, "--sysroot", stage.sysroot, "--vm"),
            *(*_LIMITS, "-o", _COUNTS, "-c", shlex.join(stage.guest_command)),
            *("-e", self._script()),
            reporter=self.recorder,
        )
        self._built = translation.build()
        self.addresses = addresses_by_counter(translation)

    def _script(self):
        lines = ["global hits"]
        for file, path in enumerate(self._paths):
            owner = f'process("{self._stage.program}")'
            owner += f'.library("{path}")' * (path != self._stage.program)
            lines += [
                f'probe {owner}.function("*").{kind} {{ hits[{number}, {file}, ppfunc()] <<< 1 }}'
                for number, kind in enumerate(KINDS)
            ]
        printing = r'printf("%d %d %d %s\n", @count(hits[kind, file, name]), kind, file, name)'
        lines.append(f"probe end {{ foreach ([kind, file, name] in hits) {printing} }}")
        return "\n".join(lines)

    def run(self, guests):
        """The run's result, and the number in each counter that was hit."""
        stage = self._stage
        files = [each for each in self._built.files if not each.is_relative_to(stage.sysroot)]
        result = guests.execute(stage.target, self._built.command, files)
        counts = {}
        for line in guests.execute(stage.target, ["cat", _COUNTS]).stdout.decode().splitlines():
            count, kind, file, name = line.split(" ", 3)
            counts[Counter(KINDS[int(kind)], self._paths[int(file)], name)] = int(count)
        return result, counts
