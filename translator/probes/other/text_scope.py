"""The view from a procfs or an input probe."""

from __future__ import annotations

from typing import Literal

from stapy.errors import UnreadableValueError
from stapy.probes.family import ResolveContext
from stapy.probes.trace.event_scope import EventScope


class TextScope(EventScope):
    """A scope whose one variable is the string `$value`, which the elaborator itself provides."""

    def __init__(self, title: str, context: ResolveContext, *, is_writable: bool) -> None:
        super().__init__(title, context)
        self.is_writable = is_writable

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        return ["value"] if kind == "parms" else []

    def _argument(self, name: str) -> None:
        if name == "value":
            message = "$value is text, so it has no address, members or elements"
            raise UnreadableValueError("unreadable-type", message, hint="use $value by itself")
