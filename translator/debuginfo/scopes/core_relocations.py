"""For --portable: kernel data whose members are found when the script is loaded, by name."""

from __future__ import annotations

import re
from dataclasses import dataclass

from stapy.debuginfo.model import types
from stapy.debuginfo.model.expressions import (
    Arithmetic,
    Constant,
    MemberOffset,
    MemberPath,
    MemberValue,
    Rendering,
    ValueExpr,
)
from stapy.debuginfo.model.locations import InMemory
from stapy.debuginfo.scopes.data import Cast, Data
from stapy.diagnostics import StapyError

_KINDS: dict[type, str] = {
    types.Integer: "integer",
    types.Enumeration: "enumeration",
    types.Pointer: "pointer",
    types.Record: "record",
}


@dataclass(frozen=True)
class PortableData(Data):
    """Kernel data whose members' offsets are left to CO-RE relocations."""

    is_cast: bool = False
    base: ValueExpr | None = None
    path: MemberPath | None = None
    """For a member: the way to it from the record at `base`."""

    @classmethod
    def of(cls, data: Data) -> PortableData:
        if isinstance(data, PortableData):
            return data
        return cls(**vars(data), is_cast=isinstance(data, Cast))

    def member(self, name: str) -> PortableData:
        found, holder = self._fixed.member(name), self
        if isinstance(types.concrete(self.type), types.Pointer | types.Array):
            holder = self.element(Constant(0))
        kind = kind_of(found.type, found.text)
        if record := _name_of(holder.type):
            base, path = holder.address(), MemberPath(record, (name,), kind)
        elif holder.base and holder.path:
            base, path = (
                holder.base,
                MemberPath(holder.path.record, (*holder.path.names, name), kind),
            )
        else:
            raise not_portable(f"{holder.text} has a type without a name")
        place = InMemory(Arithmetic("+", base, MemberOffset(path)))
        text = f"{self.text}->{name}"
        return PortableData(
            text, found.type, place, self.memory, bit_width=found.bit_width, base=base, path=path
        )

    def element(self, index: ValueExpr) -> PortableData:
        found = self._fixed.element(index)
        if index != Constant(0) and kind_of(found.type, found.text).endswith("record"):
            raise not_portable(f"the size of each element of {self.text} may differ")
        return self.of(found)

    def pointer(self) -> PortableData:
        return self if self.is_cast else self.of(self._fixed.pointer())

    def rendering(self, depth: int) -> Rendering:
        if depth:
            raise not_portable(f"the members of {self.text} may differ")
        return super().rendering(depth)

    def value(self) -> ValueExpr:
        if self.base and self.path and self.path.kind in ("integer", "enumeration"):
            return MemberValue(self.base, self.path)
        return self._fixed.value()

    @property
    def _fixed(self) -> Data:
        return Data(**{name: getattr(self, name) for name in Data.__dataclass_fields__})


def not_portable(reason: str) -> StapyError:
    """Returns the error for something that --portable cannot express."""
    return StapyError(
        "not-portable",
        f"this ties the script to one kernel: {reason}",
        hint="--portable allows function entries and returns, tracepoints, and members by name; "
        "leave it out, and build the script for each kernel",
    )


def _name_of(type_: types.Type) -> str | None:
    """A record's tag, or else the innermost typedef of it."""
    typedef = None
    while isinstance(type_, types.Alias):
        typedef = type_.name if re.fullmatch(r"\w+", type_.name) else typedef
        type_ = type_.target
    is_tagged = isinstance(type_, types.Record) and re.fullmatch(r"\w+ \w+", type_.name)
    return types.spelling(type_) if is_tagged else typedef


def kind_of(type_: types.Type, text: str) -> str:
    """Returns a type's kind as a `MemberPath` has it, or raises `not-portable` about `text`."""
    match types.concrete(type_):
        case types.Array(element):
            return "array of " + kind_of(element, text)
        case other if type(other) in _KINDS:
            return _KINDS[type(other)]
    raise not_portable(f"{text} has the type '{types.spelling(type_)}'")
