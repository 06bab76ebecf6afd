"""The script of `stapy profile`, and the reading of its samples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from stapy.report.names import counted, demangled, duration, printable
from stapy.report.stacks import StackFrame

if TYPE_CHECKING:
    from stapy.report.code_files import CodeFiles
    from stapy.report.samples import Samples

FIRST_LINES = (b"stapy-profile 1\n", b"stapy-profile 2\n")

_KERNEL_SUFFIX = "_[k]"
_MOST_REASONS = 5


class ProfileRequest(NamedTuple):
    """What to sample."""

    subject: str
    has_target: bool
    frequency: int
    is_off_cpu: bool
    stack_kilobytes: int
    """The most of a stack that a sample copies."""


class Profile(NamedTuple):
    """The sampled stacks as one tree, with remarks on what is missing."""

    subject: str
    stacks: StackFrame
    remarks: list[str]
    cuts: list[str]
    """The share of the user stacks that are cut, and then that of each reason. Empty if none is."""
    is_off_cpu: bool

    def amount(self, weight: int) -> str:
        return duration(weight) if self.is_off_cpu else counted(weight, "sample")


def profile_script(request: ProfileRequest) -> str:
    """Writes the script that takes the samples."""
    from stapy.report.templates import render

    manner = "off the CPU" if request.is_off_cpu else f"{request.frequency} Hz"
    header = [FIRST_LINES[-1].decode().strip(), printable(f"{request.subject}, {manner}")]
    header += ["off-cpu"] * request.is_off_cpu
    return render("profile.stp.j2", header=header, **request._asdict())


def read_profile(lines: Iterator[bytes], files: CodeFiles | None) -> Profile:
    """Merges the samples of a trace into a tree. `lines` start after its first line."""
    from stapy.report.samples import Samples

    subject = printable(next(lines, b"").rstrip(b"\n"))
    (samples := Samples(files)).read(lines)
    root, remarks = _tree(samples), []
    if samples.taken is None:
        remarks.append("the trace is cut short")
    elif (lost := samples.taken - samples.count) > 0:
        remarks.append(f"{counted(lost, 'sample')} lost")
        if not samples.is_off_cpu:
            root.child("[samples lost]", "lost").own = lost
    if samples.spaces.has_gaps:
        remarks.append("the runner missed some of what processes mapped, so names may be wrong")
    return Profile(subject, root, remarks, _cuts(samples.ends), samples.is_off_cpu)


def _tree(samples: Samples) -> StackFrame:
    names = {name for stack in samples.weights for name, _ in stack}
    readable = demangled(name for name in names if isinstance(name, str))
    root = StackFrame("all", "root")
    for stack, weight in samples.weights.items():
        frame = root
        for name, kind in stack:
            if not isinstance(name, str):
                name = printable(samples.spaces.generated_name(*name) or "[generated code]")
            frame = frame.child(
                readable.get(name, name) + _KERNEL_SUFFIX * (kind == "kernel"), kind
            )
        frame.own += weight
    return root


def _cuts(ends: Counter[str | None]) -> list[str]:
    total = ends.total()
    reasons = [f"{count / total:.1%} as {reason}" for reason, count in ends.most_common() if reason]
    share = f"{1 - ends[None] / (total or 1):.1%} of {counted(total, 'user stack')} cut"
    return [share, *reasons[:_MOST_REASONS]] if reasons else []


def summary_lines(profile: Profile) -> Iterator[str]:
    """The table of functions. A sample counts once for each function on its stack."""
    profile.stacks.add_up()
    own: Counter[str] = Counter()
    total: Counter[str] = Counter()
    path: list[str] = []
    for depth, frame in profile.stacks.walk():
        name = f"[{frame.name}]" if frame.kind == "process" else frame.name
        path[depth:] = [name]
        if depth > 1:
            own[name] += frame.own
            total[name] += frame.total * (name not in path[2:-1])
        elif frame.own:
            # Samples without frames. The program's unnamed code may be in the same row.
            own[name] += frame.own
            total[name] += frame.own
    count = profile.stacks.total
    width, heading = (12, "TIME") if profile.is_off_cpu else (8, "SAMPLES")
    yield f"# {profile.subject}: {profile.amount(count)}\n"
    yield f"{'SELF':>7}  {'TOTAL':>7}  {heading:>{width}}  FUNCTION\n"
    for name in sorted(total, key=lambda name: (-own[name], -total[name], name)):
        amount = duration(own[name]) if profile.is_off_cpu else own[name]
        yield f"{own[name] / count:>7.1%}  {total[name] / count:>7.1%}  {amount:>{width}}  {name}\n"
    yield from (f"# {each}\n" for each in (*profile.remarks, *profile.cuts))
