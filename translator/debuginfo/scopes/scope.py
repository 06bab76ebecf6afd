"""What a handler can see from a site: the `Scope` of the probe families."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Literal

from stapy.debuginfo import cpython
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.declarations.sources import Prototype, declarations_of
from stapy.debuginfo.declarations.type_names import parse_type_name
from stapy.debuginfo.goroutines import goroutine_id_offset, runs_in_goroutine
from stapy.debuginfo.model import conventions
from stapy.debuginfo.model.expressions import (
    Address,
    KernelAnchor,
    LoadBias,
    Register,
    ThreadLocal,
    ValueExpr,
)
from stapy.debuginfo.model.functions import FunctionInstance
from stapy.debuginfo.model.go_conventions import Results, go_results
from stapy.debuginfo.model.locations import (
    Computed,
    InMemory,
    InRegister,
    Missing,
    NotHereError,
    Place,
    UnavailableError,
    constant,
    plus,
    read,
)
from stapy.debuginfo.model.types import Integer, Pointer, Record, Type, Unreadable, Void, concrete
from stapy.debuginfo.scopes.data import Advice, Cast, Data, Memory, alternatives
from stapy.debuginfo.thread_locals import thread_local_place
from stapy.diagnostics import DamagedFileError, StapyError
from stapy.elf.header import ET_EXEC
from stapy.errors import NoDwarfError, UnreadableValueError, UnresolvedTypeError

if TYPE_CHECKING:
    from stapy.debuginfo.dwarf.entries import Entry
    from stapy.debuginfo.dwarf.raw_units import Unit
    from stapy.debuginfo.dwarf.variables import FunctionVariables

ProgramOpener = Callable[[str], Binary]
"""Opens the module that `@cast` or `@var` names: "kernel", or a path. `<c-library>PATH` is that of
a program."""

_C_LIBRARY = "<c-library>"
_WORD = Integer("unsigned long", 8, False)
_HARD_FLOAT = 0x400
_ENUMERATOR = Integer("long long int", 8, True)


class ProgramScope:
    """The globals and the types of a program, from a probe that is not in its code."""

    def __init__(self, program: Binary, open_program: ProgramOpener) -> None:
        self._program = program
        self._open_program = open_program

    def variable(self, name: str) -> Data:
        program, unit, text = self._program, self._unit, f"${name}"
        if name == "__load_bias":
            return Data(text, _WORD, Computed(Address(0), 64), _memory_of(program))
        if (meant := self._global_name(name)) and (found := self._global(text, meant)):
            return found
        # Listing a unit's enumerators is too slow to do for every @defined($local) that fails.
        with program.decoding():
            if (
                unit
                and not name.islower()
                and (number := program.types.enumerator_in(unit, name)) is not None
            ):
                return self._data(text, _ENUMERATOR, Computed(constant(number), 64))
        raise self._unknown_variable(name)

    def program_variable(self, name: str, module: str | None) -> Data:
        text = f'@var("{name}")'
        if module == _C_LIBRARY:
            return self._errno()
        if module == cpython.INTERPRETER:
            return ProgramScope(self._open_program(module), self._open_program)._python_fact(name)
        if module and (other := self._open_program(module)).file.path != self._program.file.path:
            return ProgramScope(other, self._open_program).program_variable(name, None)
        name, _, file = name.partition("@")
        if found := (None if file else self._local(text, name)) or self._global(text, name, file):
            return found
        where = f"{file} of {self._program}" if file else self._program
        raise StapyError(
            "unknown-variable",
            f"there is no variable '{name}' in {where}",
            hint="check the spelling; a static variable inside a function is seen only from there",
        )

    def cast(self, pointer: ValueExpr, type_name: str, module: str | None) -> Data:
        """Returns the result of `@cast(pointer, type_name, module)`.

        `module` may list several, separated by colons; the first with the type is taken.
        """
        *others, last = module.split(":") if module else [""]
        for candidate in others:
            try:
                return self._cast(pointer, type_name, candidate)
            except DamagedFileError:
                raise
            except StapyError:
                continue
        return self._cast(pointer, type_name, last)

    def enumerator(self, name: str) -> int:
        program, declared = self._program, declarations_of(self._program)
        if not program.has_dwarf and not declared:
            raise program.missing_dwarf(f'@enum("{name}")')
        with program.decoding():
            number = program.types.enumerator(name, self._unit) if program.has_dwarf else None
        for declarations in declared:
            number = declarations.enumerator(name) if number is None else number
        if number is None:
            hint = "check the spelling; the compiler leaves out an enum that nothing uses"
            raise StapyError("unknown-variable", f"{program} has no enumerator '{name}'", hint=hint)
        return constant(number).value

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        return []

    @property
    def _unit(self) -> Unit | None:
        """The unit whose names come first."""
        return None

    def _errno(self) -> Data:
        """glibc exports it, so no DWARF is needed."""
        scope = self
        with self._program.decoding():
            if (
                not self._program.symbols.thread_locals_named("errno")
                and not self._program.is_kernel
            ):
                library = self._open_program(f"{_C_LIBRARY}{self._program.file.path}")
                scope = ProgramScope(library, self._open_program)
        place = scope._thread_local(
            "errno", Missing("it is found only in a program that uses glibc")
        )
        return scope._data("@errno", Integer("int", 4, True), place)

    def _python_fact(self, name: str) -> Data:
        """ "fixed" is defined only if the interpreter is always at the same address."""
        program, is_fixed = self._program, self._program.file.type == ET_EXEC
        if name == "fixed" and not is_fixed:
            raise self._unknown_variable(name)
        with program.decoding():
            number = cpython.fact(program, "version" if name == "fixed" else name)
        moves = name in cpython.SYMBOLS and not is_fixed
        value = self._run_time_address(number) if moves else constant(number)
        return self._data(name, _WORD, Computed(value, 64))

    def _thread_local(self, symbol: str, place: Place) -> Place:
        """On arm64, DWARF gives no place for one, but the symbol table does."""
        program = self._program
        if program.is_kernel:
            return place
        with program.decoding():
            match place:
                case InMemory(ThreadLocal(offset)):
                    return thread_local_place(program.file, program.architecture, offset)
                case Missing() if program.file.thread_local_extent[0]:
                    if len(offsets := program.symbols.thread_locals_named(symbol)) == 1:
                        return thread_local_place(program.file, program.architecture, *offsets)
        return place

    def _described_data(
        self, text: str, entry: Entry, place: Place, advice: Advice | None = None
    ) -> Data:
        # A local variable that was optimised out has no place either.
        if not isinstance(place, Missing) or not advice:
            symbol = (
                entry.holder_of("linkage_name").get("linkage_name", b"").decode(errors="replace")
            )
            place = self._thread_local(symbol or entry.name or "", place)
        return self._data(text, self._program.types.of(entry), place, advice)

    def _local(self, text: str, name: str) -> Data | None:
        return None

    def _global_name(self, name: str) -> str | None:
        """The full name of the global that `$name` can mean."""
        return name

    def _run_time_address(self, link_address: int) -> ValueExpr:
        """A module can be found only from its own code."""
        program = self._program
        if program.known_as:
            return plus(LoadBias(program.known_as), link_address)
        if program.is_kernel and not program.file.module_name and (anchor := _anchor_of(program)):
            return plus(KernelAnchor(), link_address - anchor)
        raise UnreadableValueError(
            "unavailable-variable",
            f"this variable is in {program}, and this probe is not",
            hint=f"read it in a probe on {program}, and keep it in a global of the script",
        )

    def _global(self, text: str, name: str, file: str = "") -> Data | None:
        program = self._program
        if not program.has_dwarf:
            if not file and (declared := self._declared_global(text, name)):
                return declared
            raise program.missing_dwarf(text)
        from stapy.debuginfo.dwarf.global_variables import find_global

        with program.decoding():
            found = find_global(program, name, file, self._unit)
            return self._described_data(text, *found) if found else None

    def _declared_global(self, text: str, name: str) -> Data | None:
        for declarations in declarations_of(self._program):
            if type_ := declarations.variable(name):
                with self._program.decoding():
                    addresses = {each.address for each in self._program.symbols.data_named(name)}
                if len(addresses) == 1:
                    return self._data(text, type_, InMemory(Address(addresses.pop())))
        return None

    def _unknown_variable(self, name: str) -> StapyError:
        message = f"there is no variable '${name}' in {self._program}"
        return StapyError("unknown-variable", message, hint="check the spelling")

    def _data(self, text: str, type_: Type, place: Place, advice: Advice | None = None) -> Data:
        if isinstance(place, Missing) and not isinstance(concrete(type_), Unreadable):
            raise NotHereError(text, place.reason, partial(advice, _require) if advice else str)
        memory = replace(_memory_of(self._program), run_time_address=self._run_time_address)
        return Data(text, type_, place, memory, advice=advice)

    def _cast(self, pointer: ValueExpr, type_name: str, module: str) -> Data:
        program = self._open_program(module) if module else self._program
        word_size = program.architecture.word_size
        parsed = parse_type_name(type_name, program.architecture)
        target = parsed.built_in or self._named_type(program, parsed.keyword, parsed.name)
        target = parsed.build(target, word_size)
        # `@cast(p, "struct x*")->y` and a typedef for such a pointer both mean that p is one.
        if isinstance(outer := concrete(target), Pointer) and isinstance(
            concrete(outer.target), Record
        ):
            target = outer.target
        return Cast.of(pointer, target, _memory_of(program))

    def _named_type(self, program: Binary, keyword: str, name: str) -> Type:
        spelled = f"{keyword} {name}".strip()
        if program.has_dwarf:
            with program.decoding():
                near = self._unit if program is self._program else None
                if found := program.types.named(keyword, name, near):
                    return found
        for declarations in declarations_of(program):
            if found := declarations.named(keyword, name):
                return found
        if not program.has_dwarf and not declarations_of(program):
            raise program.missing_dwarf(f'@cast to "{spelled}"')
        raise UnresolvedTypeError(
            "unknown-type",
            f"{program} does not define the type '{spelled}'",
            hint='check the spelling, or name the file that does: @cast(pointer, "TYPE", "PATH")',
        )


class FunctionScope(ProgramScope):
    """The view from one instruction of a function."""

    def __init__(
        self, program: Binary, open_program: ProgramOpener, copy: FunctionInstance, address: int
    ) -> None:
        super().__init__(program, open_program)
        self._copy = copy
        self._address = address
        self.is_inlined = copy.is_inlined

    @property
    def is_in_goroutine(self) -> bool:
        with self._program.decoding():
            return runs_in_goroutine(self._program, self._address)

    def variable(self, name: str) -> Data:
        if name.startswith("__goroutine"):
            return self._goroutine(name)
        if name == "__frame_on_entry":
            frame = conventions.entry_frame_address(self._program.architecture)
            return self._data(name, _WORD, Computed(frame, 64))
        if (
            name.startswith("__register_")
            and name[11:] in self._program.architecture.dwarf_registers
        ):
            return self._data(name, _WORD, Computed(Register(name[11:]), 64))
        if name == "return":
            hint = "add .return to the probe point"
            if self._copy.is_inlined or self._copy.view is not None:
                hint = f'use .function("{self._copy.name}").return, which misses inlined calls'
            raise StapyError(
                "unknown-variable",
                f"{self._copy.name} has not returned yet, so there is no $return here",
                hint=hint,
            )
        return self._local(f"${name}", name) or super().variable(name)

    def with_entry_values(self) -> FunctionScope:
        """The same view, in which a value may hold an `EntryRegister`."""
        other = FunctionScope(self._program, self._open_program, self._copy, self._address)
        with self._program.decoding():
            other._variables = self._variables and self._variables.with_entry_values()
        return other

    def _goroutine(self, name: str) -> Data:
        register = self._program.architecture.go.goroutine
        if name == "__goroutine":
            return self._data(name, _WORD, InRegister(register, 64))
        with self._program.decoding():
            offset = goroutine_id_offset(self._program)
        if offset is None:
            raise self._program.missing_dwarf(f"goid() with Go 1.{self._program.go.version}")
        return self._data("goid()", _WORD, InMemory(plus(Register(register), offset)))

    def _global_name(self, name: str) -> str | None:
        if not self._variables:
            return name
        from stapy.debuginfo.dwarf.global_variables import name_seen_from

        with self._program.decoding():
            return name_seen_from(self._program, self._variables.function, name)

    def _run_time_address(self, link_address: int) -> ValueExpr:
        return self._program.run_time_address(link_address)

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        if kind == "return":
            return []
        if self._prototype:
            return [name for name, _ in self._prototype.parameters if name and kind == "parms"]
        with self._program.decoding():
            variables = self._described(f"$${kind}").by_name.items()
            return [name for name, v in variables if v.is_parameter == (kind == "parms")]

    @cached_property
    def _variables(self) -> FunctionVariables | None:
        if self._copy.entry is None:
            return None
        from stapy.debuginfo.dwarf.variables import FunctionVariables

        return FunctionVariables(self._program, self._copy, self._address)

    @cached_property
    def _prototype(self) -> Prototype | None:
        """What stands in for the DWARF of a function that has none."""
        if self._copy.entry is not None:
            return None
        found = (each.prototype(self._copy.name) for each in declarations_of(self._program))
        return next(filter(None, found), None)

    def _argument(self, prototype: Prototype, text: str, name: str) -> Data | None:
        names = [each for each, _ in prototype.parameters]
        if name not in names:
            return None
        types, index = [type_ for _, type_ in prototype.parameters], names.index(name)
        places = [*conventions.argument_places(types, prototype.result, self._program.architecture)]
        place: Place
        if self._copy.is_clone or not prototype.is_certain:
            place = Missing(f"the compiler may have changed how {self._copy.name} is called")
        elif self._address != self._copy.address:
            place = Missing("without DWARF, its place is known only at the function's entry")
        elif index >= len(places):
            place = Missing("without DWARF, its place is known only among integers and pointers")
        else:
            place = places[index]
        return self._data(text, types[index], place)

    def _described(self, needed_for: str) -> FunctionVariables:
        if self._variables:
            return self._variables
        if not self._program.has_dwarf:
            raise self._program.missing_dwarf(needed_for)
        raise NoDwarfError(
            "no-debuginfo",
            f"{needed_for} needs DWARF, and {self._program} has none for {self._copy.name}",
            hint="build its source file with -g; assembly has none",
        )

    @property
    def _unit(self) -> Unit | None:
        return self._variables.source_unit if self._variables else None

    def _local(self, text: str, name: str) -> Data | None:
        if self._prototype:
            return self._argument(self._prototype, text, name)
        with self._program.decoding():
            # Without the function's own DWARF, a global could be taken for a parameter.
            variables = self._described(text) if text.startswith("$") else self._variables
            if not variables or name not in variables.by_name:
                return None
            variable = variables.by_name[name]
            advice = partial(self._advice, name)
            return self._described_data(text, variable.entry, variables.place(variable), advice)

    def _advice(self, name: str, check: Callable[[Place], object]) -> str:
        from stapy.debuginfo.scopes.availability import advice

        with self._program.decoding():
            return advice(self._program, self._copy, name, check)

    def _unknown_variable(self, name: str) -> StapyError:
        with self._program.decoding():
            if self._variables and self._variables.is_in_another_block(name):
                advice = partial(self._advice, name, _require)
                return NotHereError(f"${name}", "it belongs to an inner block", advice)
        known = [f"${n}" for kind in ("parms", "locals", "return") for n in self.names(kind)]
        return StapyError(
            "unknown-variable",
            f"there is no variable '${name}' in {self._copy.name}",
            hint=alternatives(f"${name}", known, "the variables here are")
            or "there are no parameters or locals here",
        )


class ReturnScope(FunctionScope):
    """The view just after a function has returned: its result, and the globals."""

    def variable(self, name: str) -> Data:
        if name != "return":
            return super().variable(name)
        result = self._result_type("$return")
        if isinstance(concrete(result), Void):
            raise StapyError(
                "unknown-variable",
                f"{self._copy.name} returns nothing, so there is no $return",
                hint="leave it out, or test for it with @defined($return)",
            )
        with self._program.decoding():
            place = self._result_place(result)
        if "isra" in self._copy.symbol.split("."):
            # gcc drops a result that no caller uses, and leaves no record of having done so.
            place = Missing(f"the compiler's copy {self._copy.symbol} may not compute it")
        return self._data("$return", result, place)

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        if kind != "return" or isinstance(concrete(self._result_type("$$return")), Void):
            return []
        return ["return"]

    def _result_type(self, needed_for: str) -> Type:
        if self._prototype:
            return self._prototype.result
        with self._program.decoding():
            function = self._described(needed_for).function
            if self.is_in_goroutine:
                return self._go_results.type
            return self._program.types.of(function)

    def _result_place(self, result: Type) -> Place:
        from stapy.debuginfo.dwarf.cxx_names import RUST, language_of

        machine, function = self._program.architecture, self._variables and self._variables.function
        if self.is_in_goroutine:
            return self._go_results.place
        if function and language_of(function) == RUST and isinstance(concrete(result), Record):
            return Missing("Rust does not say how it returns a struct or an enum")
        # On 32-bit ARM, a function with a variable number of arguments uses none either.
        is_variadic = function and any(
            x.tag == "unspecified_parameters" for x in function.children()
        )
        is_soft = machine.floating_point_macro and (
            is_variadic or not self._program.file.flags & _HARD_FLOAT
        )
        return conventions.result_place(result, machine, has_float_registers=not is_soft)

    @cached_property
    def _go_results(self) -> Results:
        *_, definition = self._described("$return").function.origins()
        results = (x for x in definition.children() if x.get("variable_parameter"))
        types = {(x.name or "").lstrip("~"): self._program.types.of(x) for x in results}
        return go_results(types, self._program.architecture)

    def _local(self, text: str, name: str) -> Data | None:
        hint = f"write @entry({text}) for the value that it had on entry"
        if self._prototype:
            if name not in dict(self._prototype.parameters):
                return None
        else:
            with self._program.decoding():
                variables = self._described(text) if text.startswith("$") else self._variables
                if not variables or name not in variables.by_name:
                    return None
                if variables.is_static(variables.by_name[name]):
                    return super()._local(text, name)
                if (
                    variables.by_name[name].entry.tag == "formal_parameter"
                    and not variables.by_name[name].is_parameter
                ):
                    hint = f"write $return, or $return->{name} if there are several results"
                elif not variables.by_name[name].is_parameter:
                    hint = "read a local variable in a .statement probe"
        raise UnreadableValueError(
            "unavailable-variable",
            f"{text} is gone by the time {self._copy.name} returns",
            hint=hint,
        )


@lru_cache(maxsize=1)
def _anchor_of(kernel: Binary) -> int | None:
    with kernel.decoding():
        return next((each.address for each in kernel.symbols.data_named("init_task")), None)


def _require(place: Place) -> None:
    if isinstance(place, Missing):
        raise UnavailableError(place.reason)
    if isinstance(place, InMemory):
        read(place, 0, 8, signed=False)  # Its slot may be stale.


def _memory_of(program: Binary) -> Memory:
    return Memory(not program.is_kernel, program.architecture.word_size, program.debug_file.path)
