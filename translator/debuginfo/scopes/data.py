"""A typed piece of the probed program's data: the `Datum` of the probe families."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from stapy.debuginfo.model.expressions import (
    Address,
    Arithmetic,
    Checked,
    Constant,
    Operand,
    Rendering,
    ValueExpr,
    with_addresses,
)
from stapy.debuginfo.model.locations import (
    Computed,
    InMemory,
    Missing,
    NotHereError,
    Place,
    Referring,
    UnavailableError,
    constant,
    plus,
    read,
)
from stapy.debuginfo.model.types import (
    Array,
    Enumeration,
    FloatingPoint,
    Integer,
    Member,
    Pointer,
    Record,
    Type,
    Unreadable,
    Variant,
    Void,
    concrete,
    size_of,
    spelling,
)
from stapy.debuginfo.scopes.pretty import render
from stapy.diagnostics import DamagedFileError, StapyError, did_you_mean
from stapy.errors import UnreadableValueError

_MAX_ANONYMOUS_MEMBERS = 2000
_MAX_NAMES_LISTED = 60


@dataclass(frozen=True)
class Memory:
    """The address space that some data is in, and the file that describes it."""

    is_user_space: bool
    word_size: int
    described_by: Path
    run_time_address: Callable[[int], ValueExpr] = Address


Advice = Callable[[Callable[[Place], object]], str]
"""Says where else a variable is in a place that does not make the given function raise."""


@dataclass(frozen=True)
class Data:
    """A value of the probed program, or a member or element of one, with its type and place."""

    text: str
    """As the script wrote it, for messages."""
    type: Type
    place: Place
    memory: Memory
    bit_offset: int = 0
    bit_width: int | None = None
    """For a bit field."""
    is_part: bool = False
    """Whether `place` is that of a whole which holds this."""
    advice: Advice | None = None
    guards: tuple[tuple[ValueExpr, str], ...] = ()
    """For a variant of a Rust enum: what must hold for it to be there, and the error if not."""

    @property
    def type_name(self) -> str:
        return spelling(self.type)

    @property
    def type_identity(self) -> Hashable:
        return self.type, self.type_name, self.is_in_user_space

    @property
    def is_in_user_space(self) -> bool:
        return self.memory.is_user_space

    def member(self, name: str) -> Data:
        """Returns `self->name`, following a pointer and searching anonymous members and bases."""
        holder = self
        if isinstance(concrete(self.type), Pointer | Array):
            holder = self.element(Constant(0))
        record = concrete(holder.type)
        if not isinstance(record, Record):
            raise StapyError(
                "unknown-member",
                f"{self.text} has the type '{self.type_name}', which has no members",
                hint=f'if it points to a struct, write @cast({self.text}, "struct NAME")->{name}',
            )
        names = []
        for owner, member in holder._members(enter_anonymous=True):
            if member.name == name:
                return replace(owner._part(member), text=f"{self.text}->{name}")
            names.append(member.name or "")
        raise StapyError(
            "unknown-member",
            f"'{record.name}' has no member '{name}'",
            hint=alternatives(name, names, "its members are") or "it has no members at all",
        )

    def shown_members(self) -> Iterator[tuple[str | None, Data]]:
        """Yields a record's own members and then the inherited ones, less those that C++ hides."""
        seen = set()
        for owner, member in self._members(enter_anonymous=False):
            name = member.name
            if not name or not (name in seen or name.startswith("_vptr")):
                seen.add(name)
                yield name, owner._part(member)

    def element(self, index: ValueExpr) -> Data:
        type_ = concrete(self.type)
        if not isinstance(type_, Pointer | Array):
            raise StapyError(
                "not-indexable",
                f"{self.text} has the type '{self.type_name}', which is no array or pointer",
                hint=f'if it holds an address, write @cast({self.text}, "TYPE")[INDEX]',
            )
        element = type_.target if isinstance(type_, Pointer) else type_.element
        text = f"{self.text}[{index.value if isinstance(index, Constant) else '...'}]"
        stride = 0 if index == Constant(0) else self._stride(element)
        length = type_.length if isinstance(type_, Array) else None
        if isinstance(index, Constant) and 0 <= index.value < (length or 0):
            # This serves an array that is held in registers, too.
            offset = self.bit_offset + 8 * stride * index.value
            return replace(self, text=text, type=element, bit_offset=offset, is_part=True)
        if isinstance(self.place, Referring) and isinstance(index, Constant):
            offset = 8 * (self.place.offset + stride * index.value)
            if offset >= 0:
                return Data(text, element, self.place.target, self.memory, offset, is_part=True)
        start = self._pointer() if isinstance(type_, Pointer) else self._address()
        if isinstance(index, Constant):
            address = plus(start, index.value * stride)
        else:
            address = Arithmetic("+", start, Arithmetic("*", index, Constant(stride)))
        return Data(text, element, InMemory(address), self.memory)

    def address(self) -> ValueExpr:
        return self.pointer().value()

    def pointer(self) -> Data:
        type_ = Pointer(self.type, self.memory.word_size)
        return Data(f"&{self.text}", type_, Computed(self._address(), 64), self.memory)

    def as_operand(self) -> Data | None:
        type_ = self.type
        if isinstance(array := concrete(type_), Array):
            type_ = Pointer(array.element, self.memory.word_size)
        pointer = concrete(type_)
        if not isinstance(pointer, Pointer) or isinstance(concrete(pointer.target), Void):
            return None
        return Data(self.text, type_, Computed(Operand(0), 64), self.memory)

    def rendering(self, depth: int) -> Rendering:
        return render(self, depth)

    def value(self) -> ValueExpr:
        return with_addresses(self._value(), self.memory.run_time_address)

    def _value(self) -> ValueExpr:
        match concrete(self.type):
            case Integer(_, size, signed) | Enumeration(_, size, signed):
                return self._read(min(self.bit_width or 64, 8 * size), signed)
            case FloatingPoint(_, size):
                return self._read(8 * size, False)
            case Pointer():
                return self._pointer()
            case Array():
                return self.pointer()._pointer()
            case Record():
                what, hint = "a whole struct or union", "choose a member with '->', or use '&'"
            case Void():
                what, hint = "no value", "use @cast to say what is there"
            case Unreadable(_, _, what):
                hint = "scripts hold only numbers of up to 64 bits; '&' gives its address"
        raise UnreadableValueError(
            "unreadable-type",
            f"cannot read {self.text}: it has the type '{self.type_name}', which is {what}",
            hint=hint,
        )

    def _pointer(self) -> ValueExpr:
        match self.place:
            case Computed(Address() as address) if not self.bit_offset:
                return address
        return self._read(8 * self.memory.word_size, False)

    def _read(self, width: int, signed: bool) -> ValueExpr:
        reader = partial(read, offset=self.bit_offset, width=width, signed=signed)
        try:
            return self._guarded(reader(self.place, is_part=self.is_part))
        except UnavailableError as error:
            advice = partial(self.advice, reader) if self.advice else str
            raise NotHereError(self.text, str(error), advice) from None

    def _guarded(self, value: ValueExpr) -> ValueExpr:
        for condition, message in reversed(self.guards):
            value = Checked(condition, value, message)
        return value

    def _holds(self, variant: Variant) -> ValueExpr:
        tag = self._part(variant.tag)
        width = min(8 * (size_of(tag.type) or 8), 64)
        found: ValueExpr = Constant(0)
        for value in variant.values:
            is_equal = Arithmetic("==", tag._read(width, False), constant(value % (1 << width)))
            found = is_equal if found == Constant(0) else Arithmetic("|", found, is_equal)
        return Arithmetic("==", found, Constant(0)) if variant.is_default else found

    def _address(self) -> ValueExpr:
        if isinstance(self.place, Missing):
            raise NotHereError(self.text, self.place.reason)
        if self.bit_width is not None:
            reason = "it is a bit field"
        elif not isinstance(self.place, InMemory):
            reason = "it is not in memory here"
        else:
            return self._guarded(plus(self.place.address, self.bit_offset // 8))
        raise UnreadableValueError(
            "no-address", f"{self.text} has no address: {reason}", hint="use its value instead"
        )

    def _stride(self, element: Type) -> int:
        size = size_of(element)
        if size is None:
            raise StapyError(
                "not-indexable",
                f"cannot index {self.text}: the size of '{spelling(element)}' is not known",
                hint=f'write @cast({self.text}, "TYPE")[INDEX]',
            )
        return size

    def _part(self, member: Member) -> Data:
        place, offset = self.place, self.bit_offset + member.bit_offset
        if member.locate:
            try:
                place, offset = InMemory(member.locate(self._address())), 0
            except (UnavailableError, StapyError):
                place = Missing("its virtual base class cannot be found")
        guards = self.guards
        if member.variant:
            guards += ((self._holds(member.variant), f"{self.text} is not {member.name}"),)
        return replace(
            self,
            guards=guards,
            type=member.type(),
            place=place,
            bit_offset=offset,
            bit_width=member.bit_width,
            is_part=True,
        )

    def _members(self, enter_anonymous: bool) -> Iterator[tuple[Data, Member]]:
        """Each with the record that holds it. Those of the records entered come last."""
        pending = [self]
        for owner in pending:
            record = concrete(owner.type)
            assert isinstance(record, Record)
            if len(pending) > _MAX_ANONYMOUS_MEMBERS:
                raise DamagedFileError(
                    "bad-debuginfo",
                    f"{self.memory.described_by} is corrupt: '{record.name}' contains itself",
                    hint="copy, install or build the file again",
                )
            for member in record.layout().members:
                if not member.name and not isinstance(concrete(member.type()), Record):
                    continue
                if member.is_base or (enter_anonymous and not member.name):
                    pending.append(owner._part(member))
                else:
                    yield owner, member


class Cast(Data):
    """The result of `@cast`: a pointer that `&` leaves as it is."""

    @classmethod
    def of(cls, pointer: ValueExpr, target: Type, memory: Memory) -> Cast:
        text = f'@cast(..., "{spelling(target)}")'
        return cls(text, Pointer(target, memory.word_size), Computed(pointer, 64), memory)

    def pointer(self) -> Data:
        return self


def alternatives(name: str, known: list[str], introduction: str) -> str:
    """A hint that lists `known`, after those nearest to `name`; "" if there are none."""
    if not known:
        return ""
    listed = ", ".join(known[:_MAX_NAMES_LISTED])
    if len(known) > _MAX_NAMES_LISTED:
        listed += f" and {len(known) - _MAX_NAMES_LISTED} more"
    return f"{did_you_mean(name, known)} {introduction} {listed}".lstrip()
