"""A flame graph as one SVG file. It is complete without its script, which adds zoom and search."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from stapy.report.stacks import StackFrame
from stapy.report.templates import render

_ROW, _ABOVE, _BELOW = 18, 80, 12
# Frames that have less than one part in this many are left to their parents.
_FINEST = 20_000
_DEEPEST = 1_500
# The first hue of each kind of frame, how many follow, and their saturation.
_COLOURS = {
    "user": (8, 42, 88),
    "library": (85, 45, 55),
    "python": (150, 25, 55),
    "kernel": (195, 30, 70),
    "syscall": (255, 25, 65),
}
_GREY = "hsl(0,0%,80%)"


class _Box(NamedTuple):
    name: str
    depth: int
    start: int
    weight: int
    colour: str


def flame_graph(
    root: StackFrame, title: str, remarks: list[str], amount: Callable[[int], str]
) -> str:
    """The SVG text for a tree of stacks. `amount` puts a weight into words."""
    root.add_up()
    boxes = list(_boxes(root))
    deepest = max(box.depth for box in boxes)
    if deepest == _DEEPEST:
        remarks = [*remarks, f"frames deeper than {_DEEPEST:,} are not drawn"]
    here = Path(__file__).parent
    return render(
        "flame_graph.svg.j2",
        title=title,
        subtitle="; ".join([amount(root.total), *remarks]),
        boxes=boxes,
        total=root.total or 1,
        amount=amount,
        row=_ROW,
        ground=_ABOVE + _ROW * deepest,
        height=_ABOVE + _ROW * (deepest + 1) + _BELOW,
        style=(here / "flame_graph.css").read_text(),
        script=(here / "flame_graph.js").read_text(),
    )


def _boxes(root: StackFrame) -> Iterator[_Box]:
    starts = [0]
    for depth, frame in root.walk():
        start = starts[depth]
        starts[depth:] = [start + frame.total, start]
        if depth <= _DEEPEST and frame.total * _FINEST >= root.total:
            yield _Box(frame.name, depth, start, frame.total, _colour(frame))


def _colour(frame: StackFrame) -> str:
    """A name has the same colour in every graph."""
    if frame.kind not in _COLOURS:
        return _GREY
    (first, count, saturation), chance = _COLOURS[frame.kind], zlib.crc32(frame.name.encode())
    return f"hsl({first + chance % count},{saturation}%,{64 + (chance >> 16) % 10}%)"
