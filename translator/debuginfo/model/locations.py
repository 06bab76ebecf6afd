"""Where a variable is, and the value expressions that read bits from there."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from stapy.debuginfo.model.expressions import (
    Address,
    Argument,
    Arithmetic,
    Bits,
    Constant,
    Joined,
    Load,
    Register,
    ThreadLocal,
    ValueExpr,
)
from stapy.diagnostics import Diagnostic
from stapy.errors import UnreadableValueError


class InMemory(NamedTuple):
    """A value in the probed program's memory, at the address that an expression gives."""

    address: ValueExpr
    is_current: Callable[[int, int], bool] | None = None
    """If the memory may lag behind the variable: whether the bytes at an offset and size do not."""


class InRegister(NamedTuple):
    """A value in a register that is `bits` wide."""

    name: str
    bits: int


class InArgument(NamedTuple):
    """A value that an event comes with: a system call's argument, or a packet's verdict."""

    number: int
    bits: int


class Computed(NamedTuple):
    """A value that is stored nowhere."""

    value: ValueExpr
    bits: int


class Missing(NamedTuple):
    """A value that cannot be read here, with the reason to give the user."""

    reason: str
    """As in "it was optimised out"."""


class Piece(NamedTuple):
    """The place of the next `bits` bits of a variable that is in `Pieces`."""

    place: Place
    bits: int


class Pieces(NamedTuple):
    """A variable that is spread over several places, lowest bits first."""

    pieces: tuple[Piece, ...]


class Referring(NamedTuple):
    """A pointer that the compiler removed, keeping what it points to."""

    target: Place
    offset: int


Place = InMemory | InRegister | InArgument | Computed | Missing | Pieces | Referring

OPTIMISED_OUT = Missing("it was optimised out")
_STALE = "the optimised code may not have stored its latest value on the stack"


class UnavailableError(Exception):
    """A value cannot be had at this instruction. The argument says why."""


class NotHereError(UnreadableValueError):
    """A variable that exists cannot be read at a site."""

    def __init__(self, text: str, reason: str, advice: Callable[[], str] = str) -> None:
        hint = "probe another place, test for it with @defined, or build with less optimisation"
        super().__init__(
            "unavailable-variable", f"{text} is not available here: {reason}", hint=hint
        )
        self._advice = advice

    def explained(self) -> Diagnostic:
        """The diagnostic with a hint of where the variable can be read, which is slow to find."""
        return self.diagnostic._replace(hint=self._advice() or self.diagnostic.hint)


def constant(number: int) -> Constant:
    """Returns a `Constant`, wrapped to a script's signed 64-bit range."""
    return Constant((number + (1 << 63)) % (1 << 64) - (1 << 63))


def plus(value: ValueExpr, offset: int) -> ValueExpr:
    """Returns `value + offset`, folding it into a constant, an address or an earlier offset."""
    match value:
        case _ if not offset:
            return value
        case Constant(number):
            return constant(number + offset)
        case Address(link_address):
            return Address((link_address + offset) % (1 << 64))
        case ThreadLocal(start):
            return ThreadLocal(start + offset)
        case Arithmetic("+", left, Constant(number)):
            return plus(left, number + offset)
        case _:
            return Arithmetic("+", value, constant(offset))


def bits(value: ValueExpr, shift: int, width: int, signed: bool) -> ValueExpr:
    """Returns `width` bits of `value` from bit `shift` up, extended. Constants are folded."""
    if width == 64:
        return value
    if isinstance(value, Constant):
        field = value.value >> shift & (1 << width) - 1
        return Constant(field - (signed and field >> width - 1) * (1 << width))
    return Bits(value, shift, width, signed)


def read_only(value: ValueExpr) -> ValueExpr:
    """The same number, in a shape that `Datum.value` does not promise to be writable.

    A computed value may be a bare register, but that register belongs to another variable.
    """
    stored = value.value if isinstance(value, Bits) else value
    is_stored = isinstance(stored, Register | Argument | Load | Joined)
    return Arithmetic("|", value, Constant(0)) if is_stored else value


def read(place: Place, offset: int, width: int, signed: bool, is_part: bool = False) -> ValueExpr:
    """The `width` bits, at most 64, that start `offset` bits into a place.

    `is_part` says that they are a member or an element of what is there.
    """
    match place:
        case Missing(reason):
            raise UnavailableError(reason)
        case Referring():
            raise UnavailableError("the compiler removed the pointer and kept what it points to")
        case InMemory(address, is_current):
            if is_current and not is_current(offset // 8, (offset % 8 + width + 7) // 8):
                raise UnavailableError(_STALE)
            return _read_memory(address, offset, width, signed)
        case Pieces(pieces):
            return _read_pieces(pieces, offset, width, signed, is_part)
        case _ if offset + width > place.bits:
            raise UnavailableError("the debug information says where only part of it is")
        case InRegister(name, size) if is_part and width < size:
            return Bits(Register(name), offset, width, signed, has_neighbours=True)
        case InRegister(name, size):
            return _field(Register(name), size, offset, width, signed)
        case InArgument(number, size):
            return _field(Argument(number), size, offset, width, signed)
        case Computed(value):
            return read_only(bits(value, offset, width, signed))


def _field(word: ValueExpr, size: int, shift: int, width: int, signed: bool) -> ValueExpr:
    """Bits of a zero-extended word."""
    return word if width == size and not signed else bits(word, shift, width, signed)


def _read_memory(address: ValueExpr, offset: int, width: int, signed: bool) -> ValueExpr:
    if offset % 8 == 0 and width in (8, 16, 32, 64):
        return _field(Load(plus(address, offset // 8), width // 8), width, 0, width, signed)
    for size in (8, 16, 32, 64):
        if (shift := offset % size) + width <= size:
            word = Load(plus(address, (offset - shift) // 8), size // 8)
            return _field(word, size, shift, width, signed)
    # A field of a packed struct, across two words.
    low_width = 64 - offset % 64
    low = _read_memory(address, offset, low_width, False)
    high = _read_memory(address, offset + low_width, width - low_width, signed)
    return Joined(low, low_width, high)


def _read_pieces(
    pieces: tuple[Piece, ...], offset: int, width: int, signed: bool, is_part: bool
) -> ValueExpr:
    for index, (place, size) in enumerate(pieces):
        if offset + width <= size:
            return read(place, offset, width, signed, is_part and width < size)
        if offset < size:
            low_width = size - offset
            high = _read_pieces(pieces[index + 1 :], 0, width - low_width, signed, is_part)
            return Joined(read(place, offset, low_width, False, is_part), low_width, high)
        offset -= size
    raise UnavailableError(OPTIMISED_OUT.reason)
