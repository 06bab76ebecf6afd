"""The script of `stapy profile`, and the reading of its samples."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from stapy.report.names import counted, demangled, printable
from stapy.report.stacks import StackFrame

FIRST_LINE = b"stapy-profile 1\n"

_FRAME = re.compile(
    rb" 0x[0-9a-f]+(?: : (?P<symbol>.*?)\+0x[0-9a-f]+/0x[0-9a-f]+)?"
    rb"(?: \[(?P<file>.*?)(?:\+0x[0-9a-f]+(?:/0x[0-9a-f]+)?)?\])?\n"
)
_KERNEL_SUFFIX = "_[k]"


class Profile(NamedTuple):
    """The sampled stacks as one tree, with remarks on what is missing."""

    subject: str
    stacks: StackFrame
    remarks: list[str]


def profile_script(frequency: int, subject: str, *, has_target: bool) -> str:
    """Writes the script that takes `frequency` samples a second on each CPU."""
    from stapy.report.templates import render

    header = [FIRST_LINE.decode().strip(), printable(f"{subject}, {frequency} Hz")]
    return render("profile.stp.j2", header=header, frequency=frequency, has_target=has_target)


def read_profile(lines: Iterator[bytes]) -> Profile:
    """Merges the samples of a trace into a tree. `lines` start after its first line."""
    subject = printable(next(lines, b"").rstrip(b"\n"))
    stacks: Counter[tuple[tuple[str, str], ...]] = Counter()
    frames: list[tuple[str, str]] = []
    program, kind, last_line, taken = "", "kernel", b"", None
    for line in lines:
        if line.startswith(b"sample "):
            cpu, _, command = line[7:-1].partition(b" ")
            program, kind, frames = printable(command) or "?", "kernel", []
            last_line = b". %s\n" % cpu
        elif line == b"user\n":
            kind = "user"
        elif line.startswith(b"."):
            # A very long sample comes in parts, and those of two CPUs must not make one stack.
            if line == last_line:
                stacks[((program, "process"), *reversed(frames))] += 1
            last_line = b""
        elif line.startswith(b"end ") and line.endswith(b"\n"):
            taken = int(line[4:])
        elif line.startswith(b" 0x") and line.endswith(b"\n"):
            frames.append((_name_in(line), kind))

    root, readable = (
        StackFrame("all", "root"),
        demangled(name for each in stacks for name, _ in each),
    )
    for stack, count in stacks.items():
        frame = root
        for name, kind in stack:
            frame = frame.child(
                readable.get(name, name) + _KERNEL_SUFFIX * (kind == "kernel"), kind
            )
        frame.own += count
    if taken is None:
        return Profile(subject, root, ["the trace is cut short"])
    if (lost := taken - stacks.total()) <= 0:
        return Profile(subject, root, [])
    root.child("[samples lost]", "lost").own = lost
    return Profile(subject, root, [f"{counted(lost, 'sample')} lost"])


@lru_cache(1 << 14)
def _name_in(line: bytes) -> str:
    """Code without a name is known by its file, so that its samples add up."""
    parts = _FRAME.fullmatch(line)
    if parts and parts["symbol"]:
        return printable(parts["symbol"])
    file = posixpath.basename(parts["file"] or b"") if parts else b""
    return f"[{printable(file.strip(b'[]')) or 'unknown'}]"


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
    yield f"# {profile.subject}: {counted(count, 'sample')}\n"
    yield f"{'SELF':>7}  {'TOTAL':>7}  {'SAMPLES':>8}  FUNCTION\n"
    for name in sorted(total, key=lambda name: (-own[name], -total[name], name)):
        yield f"{own[name] / count:>7.1%}  {total[name] / count:>7.1%}  {own[name]:>8}  {name}\n"
    yield from (f"# {each}\n" for each in profile.remarks)
