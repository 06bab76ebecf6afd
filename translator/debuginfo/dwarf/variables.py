"""The variables that DWARF describes, and where each is at a given instruction."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy as shallow_copy
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from stapy.arch.architecture import Architecture
from stapy.debuginfo.dwarf.address_lists import Moment
from stapy.debuginfo.dwarf.compiler_bugs import has_compiler_bug
from stapy.debuginfo.dwarf.cxx_names import GO, language_of
from stapy.debuginfo.dwarf.entries import Entry, Operation
from stapy.debuginfo.dwarf.expressions import address_from, constant_place, locate
from stapy.debuginfo.dwarf.frame_accesses import Slot, slot_at
from stapy.debuginfo.dwarf.functions import entry_address
from stapy.debuginfo.dwarf.raw_units import Attribute, Unit
from stapy.debuginfo.dwarf.stack_machine import EvaluationContext, register_name, register_number
from stapy.debuginfo.goroutines import runs_in_goroutine
from stapy.debuginfo.model import conventions
from stapy.debuginfo.model.expressions import (
    Address,
    Arithmetic,
    Constant,
    FloatRegister,
    Load,
    Register,
    ThreadLocal,
    ValueExpr,
    parts_of,
)
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.debuginfo.model.go_conventions import go_places
from stapy.debuginfo.model.locations import (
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
    read,
)
from stapy.debuginfo.model.types import (
    Enumeration,
    Integer,
    Pointer,
    Record,
    Void,
    concrete,
    size_of,
    spelling,
)

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary
    from stapy.debuginfo.dwarf.stale_slots import FrameSlots
    from stapy.debuginfo.dwarf.unit_code import UnitCode

_NOT_SET_UP = Missing("the function has not set up its stack frame yet")
_MISPLACED = Missing("gcc gives a wrong address for it on the stack")


class Variable(NamedTuple):
    """The DWARF entry of a parameter or a local variable."""

    entry: Entry
    is_parameter: bool


class FunctionVariables:
    """The parameters and locals of one instance of a function, at one of its instructions."""

    def __init__(self, program: Binary, copy: FunctionInstance, address: int) -> None:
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
        """The unit of the source file that defines the function.

        Link-time optimisation puts the code of many source files into other units.
        """
        *_, definition = self.function.origins()
        return definition.unit

    @cached_property
    def by_name(self) -> dict[str, Variable]:
        """The variables in scope, in order of declaration, nearest block first.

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
                variables.setdefault(name, Variable(entry, _is_parameter(entry)))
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
        """Where a variable is at this instruction; `Missing` where DWARF cannot be trusted."""
        entry = variable.entry
        if entry.get("location") is None:
            return static_place(entry, self._architecture)
        operations = self._expression(entry, "location")
        place = self._locate(entry, operations)
        if not self._is_at_entry:
            return self._checked_if_stale(entry, place)
        if _is_static(place) and not _has_gaps(place):
            return place
        passed = self._argument_places.get(entry.name) if variable.is_parameter else None
        if entry.has_location_list("location"):
            # clang describes an argument on the stack only once it has been loaded.
            return passed if passed and _has_gaps(place) and self._is_external else place
        # A single location holds only after the prologue, whatever DWARF says.
        if variable.is_parameter and not passed:
            uses_register = any(operation.name.startswith("breg") for operation in operations)
            if self._is_passed_by_address(entry):
                if self._is_as_passed(_place_of_pointer(place, self._architecture)):
                    return place
            elif not uses_register and self._is_as_passed(place):
                return place
        return passed or (place if _is_static(place) else _NOT_SET_UP)

    def with_entry_values(self) -> FunctionVariables:
        """The same, but variables may also be found through a probe on the function's entry."""
        program, other = self._program, shallow_copy(self)
        function = program.symbols.function_holding(self._frame_start)
        if function and function.size and not function.is_fragment:
            code = program.file.code(function.address, function.size)
            # A loop would fire that probe again, with other values.
            if not program.instructions_at(function.address).may_jump_to_start(code):
                other._frame = self._frame._replace(function=function.address)
        return other

    def is_static(self, variable: Variable) -> bool:
        """Whether it outlives the call."""
        return isinstance(static_place(variable.entry, self._architecture), InMemory)

    def _checked_if_stale(self, variable: Entry, place: Place) -> Place:
        """A location list follows a value. A single location only names the variable's slot."""
        if not isinstance(place, InMemory) or variable.has_location_list("location"):
            return place
        start = _register_and_offset(place.address)
        if start is None or self._code.is_unoptimised:
            return place
        type_ = self._program.types.of(variable)
        if spelling(type_).endswith(" volatile"):
            return place
        return place._replace(is_current=partial(self._is_current, *start, size_of(type_) or 1))

    def _is_current(self, register: str, start: int, whole: int, offset: int, size: int) -> bool:
        with self._program.decoding():
            variable = self._slot(register, start, whole)
            if variable is None:
                return True
            slots, part = self._slots, variable.moved(offset, size)
            if slots.is_addressed(variable):
                return slots.is_current(part, variable, self._moment)
            return not (variable.is_argument and slots.is_reused(part, self._moment))

    def _slot(self, register: str, offset: int, size: int) -> Slot | None:
        base = slot_at(self._program, self._moment.address, register)
        return base.moved(offset, size) if base else None

    @property
    def _slots(self) -> FrameSlots:
        return self._program.frame_slots(self._frame_function.offset)

    def _is_misplaced(self, variable: Entry, operations: list[Operation], place: Place) -> bool:
        """In ARM-state code with no frame pointer, gcc's stack addresses are 8 or more too low.

        That is so wherever it has followed a value onto the stack, as seen in gcc 12. Only
        the slot that an argument came in is right, and that of a variable which lives in memory.
        """
        if all(each.name != "fbreg" for each in operations) or not self._has_misplaced_stack:
            return False
        is_argument = variable.tag == "formal_parameter" and not self._copy.is_inlined
        is_slot = len(operations) == 1 or (is_argument and self._is_passed_by_address(variable))
        if not is_slot or not isinstance(place, InMemory):
            return True
        if variable.has_location_list("location"):
            as_passed = variable.operations(variable.location_list("location")[0].expression)
            return not (is_argument and operations == as_passed and operations[0].arguments[0] >= 0)
        type_, start = self._program.types.of(variable), _register_and_offset(place.address)
        if is_argument or start is None or spelling(type_).endswith(" volatile"):
            return False
        is_scalar = isinstance(concrete(type_), Integer | Enumeration | Pointer)
        slot = self._slot(*start, size_of(type_) or 1)
        return is_scalar and not (slot and self._slots.is_addressed(slot))

    @cached_property
    def _has_misplaced_stack(self) -> bool:
        machine, address = self._architecture, self._moment.address
        if not machine.has_thumb or self._program.symbols.is_thumb(address):
            return False
        if self._code.is_unoptimised or not self._code.producer.startswith("GNU"):
            return False
        rule = self._program.frame_rule_at(address)
        bases = {machine.dwarf_registers[base] for base, _ in rule.extents} if rule else set()
        return bases <= {machine.stack_pointer}

    @cached_property
    def _code(self) -> UnitCode:
        return self._program.unit_code(self.function.offset)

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
    def _frame(self) -> EvaluationContext:
        return EvaluationContext(
            self._architecture, self._is_at_entry, self._frame_base, self._frame_address
        )

    def _locate(self, variable: Entry, operations: list[Operation]) -> Place:
        unit, types = variable.unit, self._program.types
        producer = unit.text(unit.root, Attribute.PRODUCER) or ""
        if has_compiler_bug(operations, types.of(variable), producer, self._architecture.word_size):
            return Missing("the compiler's formula for it is wrong for some values")
        type_at = partial(types.at, unit)
        frame = self._frame._replace(type_at=type_at, place_of=self._place_pointed_to)
        place = locate(operations, frame)
        return _MISPLACED if self._is_misplaced(variable, operations, place) else place

    def _place_pointed_to(self, offset: int) -> Place:
        """Its own frame has no `place_of`, so one such pointer cannot lead to another."""
        entry = self._program.dwarf.entry(offset, self.function.unit)
        if entry.get("location") is None:
            return static_place(entry, self._architecture)
        operations = self._expression(entry, "location")
        place = locate(operations, self._frame)
        if self._is_misplaced(entry, operations, place):
            return _MISPLACED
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

    def _frame_base(self) -> ValueExpr:
        operations = self._expression(self._frame_function, "frame_base")
        number = register_number(operations[0]) if len(operations) == 1 else None
        is_fixed = number is not None and not self._frame_function.has_location_list("frame_base")
        if number is not None and is_fixed and not self._has_frame_in(number):
            raise UnavailableError(_NOT_SET_UP.reason)
        frame = EvaluationContext(self._architecture, canonical_frame_address=self._frame_address)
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

    def _frame_address(self) -> ValueExpr:
        if self._is_at_entry:
            return conventions.entry_frame_address(self._architecture)
        rule = self._program.frame_rule_at(self._moment.address)
        if rule is None:
            raise UnavailableError("it is on the stack, and there is no call frame information")
        if rule.expression:
            frame = EvaluationContext(self._architecture)
            return address_from(self.function.operations(rule.expression), frame)
        return plus(Register(register_name(rule.register, self._architecture)), rule.offset)

    @cached_property
    def _argument_places(self) -> dict[str | None, Place]:
        """Where the calling convention has the parameters, if this copy must follow it."""
        if self._copy.is_inlined or self._copy.is_clone or self.function.get("calling_convention"):
            return {}
        types = self._program.types
        if language_of(self.function) == GO:
            return self._go_argument_places()
        parameters = [e for e in self.function.children() if e.tag == "formal_parameter"]
        origin = self.function.reference("abstract_origin") or self.function
        declared = [e for e in origin.children() if e.tag == "formal_parameter"]
        if [entry.name for entry in parameters] != [entry.name for entry in declared]:
            return {}
        # clang can drop an unused parameter of a static function and keep the function's name.
        if not self._is_external and any(entry.get("location") is None for entry in parameters):
            return {}
        word = self._architecture.word_size
        objects = set(filter(self._is_passed_by_address, parameters))
        passed = [
            Pointer(Void(), word) if each in objects else types.of(each) for each in parameters
        ]
        places = conventions.argument_places(passed, types.of(self.function), self._architecture)
        return {
            entry.name: InMemory(read(place, 0, 8 * word, False)) if entry in objects else place
            for entry, place in zip(parameters, places, strict=False)
        }

    def _go_argument_places(self) -> dict[str | None, Place]:
        *_, definition = self.function.origins()
        parameters = [each for each in definition.children() if _is_parameter(each)]
        # An unnamed parameter may be left out, which would move the rest.
        if (
            not runs_in_goroutine(self._program, self._frame_start)
            or definition is not self.function
        ):
            return {}
        places = go_places([self._program.types.of(x) for x in parameters], self._architecture)
        return {entry.name: place for entry, place in zip(parameters, places, strict=True)}

    def _is_passed_by_address(self, parameter: Entry) -> bool:
        """Whether it is an object that the caller has made, and has passed a pointer to."""
        if not isinstance(concrete(self._program.types.of(parameter)), Record):
            return False
        operations, names = (
            self._expression(parameter, "location"),
            self._architecture.dwarf_registers,
        )
        numbers = map(names.index, self._architecture.argument_registers)
        is_in_argument = operations in ([Operation(f"breg{number}", [0])] for number in numbers)
        return is_in_argument or [each.name for each in operations] == ["fbreg", "deref"]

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
            case Computed(value):
                return any(isinstance(each, FloatRegister) for each in parts_of(value))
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
            frame = EvaluationContext(architecture)
            place = locate(entry.expression("location", Moment(0)), frame)
            return place if _is_static(place) else OPTIMISED_OUT
    return OPTIMISED_OUT


def _is_parameter(entry: Entry) -> bool:
    """Go describes a function's results as parameters too."""
    is_result = entry.holder_of("variable_parameter").get("variable_parameter")
    return entry.tag == "formal_parameter" and not is_result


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


def _place_of_pointer(place: Place, architecture: Architecture) -> Place:
    """Where the address of an object in memory is."""
    match place:
        case InMemory(Register(name)):
            return InRegister(name, 8 * architecture.word_size)
        case InMemory(Load(address)):
            return InMemory(address)
    return place


def _register_and_offset(address: ValueExpr) -> tuple[str, int] | None:
    match address:
        case Register(name):
            return name, 0
        case Arithmetic("+", Register(name), Constant(offset)):
            return name, offset
    return None


def _has_gaps(place: Place) -> bool:
    if isinstance(place, Pieces):
        return any(_has_gaps(piece.place) for piece in place.pieces)
    return isinstance(place, Missing)


def _is_static(place: Place) -> bool:
    match place:
        case InMemory(value) | Computed(value):
            return isinstance(value, Address | Constant | ThreadLocal)
        case Pieces(pieces):
            return all(_is_static(piece.place) for piece in pieces)
        case _:
            return isinstance(place, Missing)
