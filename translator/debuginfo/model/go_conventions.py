"""Where Go's own calling convention puts arguments and results, as of Go 1.18."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.debuginfo.model.conventions import Scalar, float_place, laid_out, scalars_of
from stapy.debuginfo.model.locations import InRegister, Missing, Piece, Pieces, Place
from stapy.debuginfo.model.types import Array, Layout, Member, Record, Type, Void, concrete, size_of

_FLOAT_REGISTERS = 15
_ON_THE_STACK = Missing("Go passes it on the stack, where DWARF does not say")


def go_places(types: list[Type], machine: Architecture) -> Iterator[Place]:
    """Each field takes a register of its own. Arguments and results both start at the first."""
    integers, floats = list(machine.go.registers), list(range(_FLOAT_REGISTERS))
    for type_ in types:
        scalars: list[Scalar] | None = None if _has_array(type_) else scalars_of(type_)
        wanted = sum(each.is_float for each in scalars or ())
        if scalars is None or wanted > len(floats) or len(scalars) - wanted > len(integers):
            yield _ON_THE_STACK
            continue
        places = [
            float_place(floats.pop(0), each.size, machine)
            if each.is_float
            else InRegister(integers.pop(0), 64)
            for each in scalars
        ]
        yield laid_out(scalars, places)


class Results(NamedTuple):
    """What `$return` is: a function's only result, or a struct of them all."""

    type: Type
    place: Place


def go_results(types: dict[str, Type], machine: Architecture) -> Results:
    """`types` are those of the results in order, by name. Go names the unnamed ones r0, r1..."""
    places = list(go_places(list(types.values()), machine))
    if len(types) < 2:
        return Results(next(iter(types.values()), Void()), next(iter(places), _ON_THE_STACK))
    members, pieces, offset = [], [], 0
    for (name, type_), place in zip(types.items(), places, strict=True):
        bits = 8 * (size_of(type_) or 0)
        members.append(Member(name, partial(concrete, type_), offset))
        pieces.append(Piece(place, bits))
        offset += bits
    layout = Layout(offset // 8, tuple(members))
    return Results(Record("struct {...}", lambda: layout), Pieces(tuple(pieces)))


def _has_array(type_: Type) -> bool:
    match concrete(type_):
        case Array(element, length):
            return (length or 0) > 1 or _has_array(element)
        case Record(_, layout):
            return any(_has_array(member.type()) for member in layout().members)
    return False
