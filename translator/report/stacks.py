"""Stacks with weights, merged into one tree."""

from __future__ import annotations

from collections.abc import Iterator


class StackFrame:
    """A node of the tree. `own` is the weight of the stacks that end in it."""

    __slots__ = ("children", "kind", "name", "own", "total")

    def __init__(self, name: str, kind: str) -> None:
        self.name, self.kind = name, kind
        self.children: dict[tuple[str, str], StackFrame] = {}
        self.own = self.total = 0

    def child(self, name: str, kind: str) -> StackFrame:
        """The callee of that name and kind, which is added if it is new."""
        if (found := self.children.get((name, kind))) is None:
            found = self.children[name, kind] = StackFrame(name, kind)
        return found

    def walk(self) -> Iterator[tuple[int, StackFrame]]:
        """This frame and its descendants with their depths, in preorder and by name."""
        pending = [(0, self)]
        while pending:
            depth, frame = pending.pop()
            yield depth, frame
            pending += ((depth + 1, frame.children[key]) for key in sorted(frame.children)[::-1])

    def add_up(self) -> None:
        """Sets the `total` of this frame and of each descendant."""
        for _, frame in reversed(list(self.walk())):
            frame.total = frame.own + sum(each.total for each in frame.children.values())


def folded_lines(root: StackFrame) -> Iterator[str]:
    """The stacks in the folded format. It has no escapes, so a `;` in a name becomes a `:`."""
    names: list[str] = []
    for depth, frame in root.walk():
        names[depth:] = [frame.name.replace(";", ":")]
        if frame.own:
            yield f"{';'.join(names[1:])} {frame.own}\n"
