"""The variables that DWARF describes, and where each is at a given instruction."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from stapy.debuginfo import conventions
from stapy.debuginfo.address_lists import Moment
from stapy.debuginfo.doubtful import is_doubtful
from stapy.debuginfo.dwarf import Entry, Operation
from stapy.debuginfo.dwarf_functions import entry_address
from stapy.debuginfo.expressions import address_from, constant_place, locate
from stapy.debuginfo.functions import Copy
from stapy.debuginfo.places import (
    OPTIMISED_OUT,
    Computed,
    InMemory,
    InRegister,
    Missing,
    Pieces,
    Place,
    UnavailableError,
    constant,
    plus,
)
from stapy.debuginfo.skim import Attribute, Unit
from stapy.debuginfo.stack_machine import Frame, register_name, register_number
from stapy.debuginfo.values import Address, Arithmetic, Constant, Register, Value
from stapy.targets.architecture import Architecture

if TYPE_CHECKING:
    from stapy.debuginfo.program import Program

_NOT_SET_UP = Missing("the function has not set up its stack frame yet")


class Variable(NamedTuple):
    entry: Entry
    is_parameter: bool


class FunctionVariables:
    """The parameters and locals of one copy of a function, at one of its instructions."""

    def __init__(self, program: Program, copy: Copy, address: int) -> None:
        assert copy.entry is not None and copy.frame_entry is not None
        self._program = program
        self._architecture = program.architecture
        self._copy = copy
        self.function = program.dwarf.entry(copy.entry)
        self._frame_function = program.dwarf.entry(copy.frame_entry, self.function.unit)
        self._is_statement = copy.view is not None
        if copy.view is not None:
            self._moment = Moment(address, copy.view)
        else:
            # A site on a patchable entry lies just before the code that DWARF describes.
            address = max(address, entry_address(self.function) or 0)
            self._moment = Moment(address, self.function.get("GNU_entry_view", 0))

    @cached_property
    def source_unit(self) -> Unit:
        """Link-time optimisation puts the code of many source files into other units."""
        *_, definition = self.function.origins()
        return definition.unit

    @cached_property
    def by_name(self) -> dict[str, Variable]:
        """In order of declaration, nearest block first.

        A function is entered outside its blocks, even if one starts at the same instruction.
        """
        variables: dict[str, Variable] = {}
        blocks = list(self._blocks(self.function, self._moment.address))
        if self._is_statement:
            # A block without code may or may not be around this statement, so it hides nothing.
            blocks.sort(key=lambda block: bool(block.ranges()))
            blocks.reverse()
        for block in blocks:
            for name, entry in _declared_in(block).items():
                variables.setdefault(name, Variable(entry, entry.tag == "formal_parameter"))
        if self._is_statement:
            # Optimised code can have a statement outside the addresses of the block it is in.
            for block in self._blocks(self.function, None):
                for name, entry in _declared_in(block).items():
                    if name not in variables and self._is_live(entry):
                        variables[name] = Variable(entry, False)
        return variables

    def is_in_another_block(self, name: str) -> bool:
        return any(name in _declared_in(block) for block in self._blocks(self.function, None))

    def place(self, variable: Variable) -> Place:
        entry = variable.entry
        if entry.get("location") is None:
            return static_place(entry, self._architecture)
        operations = self._expression(entry, "location")
        place = self._locate(entry, operations)
        if not self._is_at_entry or (_is_static(place) and not _has_gaps(place)):
            return place
        passed = self._argument_places.get(entry.name) if variable.is_parameter else None
        if entry.has_location_list("location"):
            # clang describes an argument on the stack only once it has been loaded.
            return passed if passed and _has_gaps(place) and self._is_external else place
        # A single location holds only after the prologue, whatever DWARF says.
        uses_register = any(operation.name.startswith("breg") for operation in operations)
        if variable.is_parameter and not passed and not uses_register and self._is_as_passed(place):
            return place
        return passed or (place if _is_static(place) else _NOT_SET_UP)

    def is_static(self, variable: Variable) -> bool:
        """Whether it outlives the call."""
        return isinstance(static_place(variable.entry, self._architecture), InMemory)

    def _blocks(self, scope: Entry, address: int | None) -> Iterator[Entry]:
        """A scope, and the blocks in it that hold an instruction; with None, all of them."""
        yield scope
        for block in scope.children():
            if block.tag == "lexical_block":
                parts = block.ranges()
                if address is None or not parts or any(address in part for part in parts):
                    yield from self._blocks(block, address)

    def _is_live(self, variable: Entry) -> bool:
        return variable.has_location_list("location") and bool(
            variable.expression("location", self._moment)
        )

    def _expression(self, entry: Entry, attribute: str) -> list[Operation]:
        """The lists of some compilers start only after the padding at a function's entry."""
        operations = entry.expression(attribute, self._moment)
        if operations or not self._is_at_entry or self._copy.is_inlined:
            return operations
        return entry.expression(attribute, Moment(self._end_of_padding))

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self._architecture, self._is_at_entry, self._frame_base, self._frame_address)

    def _locate(self, variable: Entry, operations: list[Operation]) -> Place:
        unit, types = variable.unit, self._program.types
        producer = unit.text(unit.root, Attribute.PRODUCER) or ""
        if is_doubtful(operations, types.of(variable), producer, self._architecture.word_size):
            return Missing("the compiler's formula for it is wrong for some values")
        type_at = partial(types.at, unit)
        return locate(
            operations, self._frame._replace(type_at=type_at, place_of=self._place_pointed_to)
        )

    def _place_pointed_to(self, offset: int) -> Place:
        """Its own frame has no `place_of`, so one such pointer cannot lead to another."""
        entry = self._program.dwarf.entry(offset, self.function.unit)
        if entry.get("location") is None:
            return static_place(entry, self._architecture)
        place = locate(self._expression(entry, "location"), self._frame)
        is_early = self._is_at_entry and not entry.has_location_list("location")
        return _NOT_SET_UP if is_early and not _is_static(place) else place

    @cached_property
    def _is_at_entry(self) -> bool:
        if self._moment.address == self._frame_start:
            return True
        return self._frame_start < self._moment.address <= self._end_of_padding

    @cached_property
    def _frame_start(self) -> int:
        return entry_address(self._frame_function) or self._copy.address

    @cached_property
    def _end_of_padding(self) -> int:
        return self._frame_start + self._program.entry_padding(self._frame_start)

    def _frame_base(self) -> Value:
        operations = self._expression(self._frame_function, "frame_base")
        number = register_number(operations[0]) if len(operations) == 1 else None
        is_fixed = number is not None and not self._frame_function.has_location_list("frame_base")
        if number is not None and is_fixed and not self._has_frame_in(number):
            raise UnavailableError(_NOT_SET_UP.reason)
        frame = Frame(self._architecture, canonical_frame_address=self._frame_address)
        return address_from(operations, frame)

    def _has_frame_in(self, register: int) -> bool:
        """clang names one register for a whole function, even for paths that make no frame."""
        rule = self._program.frame_rule_at(self._moment.address)
        if rule is None:
            return not self._is_at_entry
        sizes = {offset: size for (base, offset), size in rule.extents.items() if base == register}
        if register_name(register, self._architecture) != self._architecture.stack_pointer:
            is_base = rule.register == register and not rule.expression
            return is_base or not (sizes or self._is_at_entry)
        if rule.expression or rule.register != register:
            return True
        # The prologue and pushed arguments move the stack pointer too, but only briefly.
        framed = sizes.keys() - {self._architecture.entry_frame_offset}
        return not framed or rule.offset == max(framed, key=lambda offset: (sizes[offset], offset))

    @cached_property
    def _is_external(self) -> bool:
        """If so, its callers follow the calling convention."""
        return bool(self.function.holder_of("external").get("external"))

    def _frame_address(self) -> Value:
        if self._is_at_entry:
            return conventions.entry_frame_address(self._architecture)
        rule = self._program.frame_rule_at(self._moment.address)
        if rule is None:
            raise UnavailableError("it is on the stack, and there is no call frame information")
        if rule.expression:
            frame = Frame(self._architecture)
            return address_from(self.function.operations(rule.expression), frame)
        return plus(Register(register_name(rule.register, self._architecture)), rule.offset)

    @cached_property
    def _argument_places(self) -> dict[str | None, Place]:
        """Where the calling convention has the parameters, if this copy must follow it."""
        if self._copy.is_inlined or self._copy.is_clone or self.function.get("calling_convention"):
            return {}
        types = self._program.types
        parameters = [e for e in self.function.children() if e.tag == "formal_parameter"]
        origin = self.function.reference("abstract_origin") or self.function
        declared = [e for e in origin.children() if e.tag == "formal_parameter"]
        if [entry.name for entry in parameters] != [entry.name for entry in declared]:
            return {}
        # clang can drop an unused parameter of a static function and keep the function's name.
        if not self._is_external and any(entry.get("location") is None for entry in parameters):
            return {}
        places = conventions.argument_places(
            [types.of(entry) for entry in parameters], types.of(self.function), self._architecture
        )
        return {entry.name: place for entry, place in zip(parameters, places, strict=False)}

    def _is_as_passed(self, place: Place) -> bool:
        """Whether a caller can have left an argument there."""
        stack_pointer = Register(self._architecture.stack_pointer)
        match place:
            case InRegister(name):
                return name in self._architecture.argument_registers
            case InMemory(Arithmetic("+", base, Constant(offset))):
                return base == stack_pointer and offset >= self._architecture.entry_frame_offset
            case InMemory(address):
                return address == conventions.entry_frame_address(self._architecture)
            case Pieces(pieces):
                return all(self._is_as_passed(piece.place) for piece in pieces)
            case _:
                return isinstance(place, Missing)


def static_place(variable: Entry, architecture: Architecture) -> Place:
    """Where a variable is that does not depend on any function's registers."""
    for entry in variable.origins():
        value = entry.get("const_value")
        if isinstance(value, int):
            return Computed(constant(value), 64)
        if value is not None:
            return constant_place(bytes(value))
        if entry.get("location") is not None and not entry.has_location_list("location"):
            frame = Frame(architecture)
            place = locate(entry.expression("location", Moment(0)), frame)
            return place if _is_static(place) else OPTIMISED_OUT
    return OPTIMISED_OUT


def _declared_in(scope: Entry) -> dict[str, Entry]:
    """A copy leaves out the variables that have no place in it, so its origin is read too."""
    origin = scope.reference("abstract_origin")
    return {
        entry.name: entry
        for entry in (origin.children() if origin else []) + scope.children()
        if entry.tag in ("formal_parameter", "variable")
        and entry.name
        and not entry.get("declaration")
    }


def _has_gaps(place: Place) -> bool:
    if isinstance(place, Pieces):
        return any(_has_gaps(piece.place) for piece in place.pieces)
    return isinstance(place, Missing)


def _is_static(place: Place) -> bool:
    match place:
        case InMemory(value) | Computed(value):
            return isinstance(value, Address | Constant)
        case Pieces(pieces):
            return all(_is_static(piece.place) for piece in pieces)
        case _:
            return isinstance(place, Missing)
