"""Lays a value out as text, as `$x$`, `$x$$` and `$$vars` show it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from stapy.debuginfo.model.expressions import Constant, Field, Rendering, with_addresses
from stapy.debuginfo.model.types import (
    Array,
    Enumeration,
    FloatingPoint,
    Integer,
    Pointer,
    Record,
    Type,
    Unreadable,
    Void,
    concrete,
)
from stapy.diagnostics import StapyError
from stapy.errors import UnreadableValueError, UnresolvedTypeError

if TYPE_CHECKING:
    from stapy.debuginfo.scopes.data import Data

_MOST_FIELDS = 32  # Where SystemTap stops too.
# Members that show no value do not count as fields, and could otherwise go on for ever.
_MOST_MEMBERS = 1000
_MAX_DEPTH = 32


def render(data: Data, depth: int) -> Rendering:
    """Returns the format and the fields that show `data`, with `depth` dollar signs after it."""
    layout = _Layout(is_deep=depth > 1)
    format = layout.whole(data) if depth else layout.brief(data)
    return Rendering(format, tuple(layout.fields), data.is_in_user_space)


class _Layout:
    """Each method returns a printf format, and adds the fields that it needs."""

    def __init__(self, is_deep: bool) -> None:
        self._is_deep = is_deep
        self._members_shown = 0
        self.fields: list[Field] = []

    def brief(self, data: Data) -> str:
        placeholders = {Record: "{...}", Array: "[...]", FloatingPoint: "?"}
        return placeholders.get(type(concrete(data.type))) or self._field("%#x", data)

    def whole(self, data: Data) -> str:
        """Pointers are followed here, and nowhere inside."""
        while isinstance(pointer := concrete(data.type), Pointer) and not _is_text(pointer):
            match concrete(pointer.target):
                case Void():
                    break
                case Unreadable(what="a function"):
                    return "<function>:" + self._field("%p", data)
            try:
                data = data.element(Constant(0))
            except StapyError as error:
                return _placeholder(error)
        return self._part(data, 0)

    def _part(self, data: Data, level: int) -> str:
        is_opened = not level or (self._is_deep and level < _MAX_DEPTH)
        match type_ := concrete(data.type):
            case Record():
                return self._record(data, level) if is_opened else "{...}"
            case Array() if not is_opened:
                return "[...]"
            case Array() | Pointer() if _is_text(type_):
                return self._field("%s", data)
            case Array():
                return self._array(data, level)
            case Pointer():
                return self._field("%p", data)
            case Integer() if _is_character(type_) and data.bit_width is None:
                return self._field("'%#c'", data)
            case Integer() | Enumeration():
                return self._field("%d" if type_.signed else "%u", data)
        return "?"

    def _array(self, data: Data, level: int) -> str:
        try:
            while isinstance(concrete(data.type), Array):
                data = data.element(Constant(0))
        except StapyError as error:
            return _placeholder(error)
        return f"[{self._part(data, level + 1)}, ...]"

    def _record(self, data: Data, level: int) -> str:
        parts = []
        try:
            members = list(data.shown_members())
            if members and len(members[0][1].guards) > len(data.guards):
                return self._enum(members, level)
            for name, member in members:
                self._members_shown += 1
                if len(self.fields) >= _MOST_FIELDS or self._members_shown > _MOST_MEMBERS:
                    parts.append("...")
                    break
                parts.append(f"{_label(name, member.type)}={self._part(member, level + 1)}")
        except UnresolvedTypeError:
            parts.append("...")
        except UnreadableValueError:
            return "?"
        return "{" + ", ".join(parts) + "}"

    def _enum(self, variants: list[tuple[str | None, Data]], level: int) -> str:
        """Rust's: only the variant that is in use is shown, as in `Some{.__0=1}`."""
        shown = Rendering("?")
        for name, variant in reversed(variants[:_MOST_FIELDS]):
            inner = _Layout(self._is_deep)
            inner._members_shown = self._members_shown
            format = inner._record(replace(variant, guards=()), level).removesuffix("{}")
            self._members_shown = inner._members_shown + 1
            own = Rendering(f"{name}{format}", tuple(inner.fields), variant.is_in_user_space)
            condition = with_addresses(variant.guards[-1][0], variant.memory.run_time_address)
            shown = own._replace(format="%s", fields=(Field(condition, False, (own, shown)),))
        self.fields += shown.fields
        return "%s"

    def _field(self, conversion: str, data: Data) -> str:
        try:
            self.fields.append(Field(data.value(), is_string=conversion == "%s"))
        except StapyError as error:
            return _placeholder(error)
        return conversion


def _placeholder(error: StapyError) -> str:
    if not isinstance(error, UnreadableValueError):
        raise error
    return "?"


def _label(name: str | None, type_: Type) -> str:
    if name:
        return "." + name.replace("%", "%%")
    record = concrete(type_)
    return (
        "<union>" if isinstance(record, Record) and record.name.startswith("union") else "<class>"
    )


def _is_character(type_: Type) -> bool:
    scalar = concrete(type_)
    return isinstance(scalar, Integer) and scalar.size == 1 and "char" in scalar.name


def _is_text(type_: Array | Pointer) -> bool:
    if isinstance(type_, Pointer):
        return _is_character(type_.target)
    element = concrete(type_.element)
    return _is_text(element) if isinstance(element, Array) else _is_character(element)
