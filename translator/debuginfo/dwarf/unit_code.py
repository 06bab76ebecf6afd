"""The functions that one unit of DWARF has code for."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from stapy.debuginfo.dwarf.address_lists import Moment
from stapy.debuginfo.dwarf.entries import Entry
from stapy.debuginfo.dwarf.functions import entry_address
from stapy.debuginfo.dwarf.lines import LineTable
from stapy.debuginfo.dwarf.raw_units import Attribute, Found, Tag, Unit
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

_FORM_ADDR, _LANGUAGE_ASSEMBLY = 0x01, 0x8001
_OP_FBREG = b"\x91"
_CODE_TAGS = frozenset(map(int, (Tag.SUBPROGRAM, Tag.INLINED_SUBROUTINE, Tag.LEXICAL_BLOCK)))
_SCOPE_TAGS = _CODE_TAGS | {int(Tag.NAMESPACE)}


class UnitCode:
    """The function instances of one unit, as DWARF has them, without the symbol table."""

    def __init__(self, program: Binary, unit: Unit) -> None:
        self._program = program
        self._dwarf = program.dwarf
        self.unit = unit
        self._scopes = {found.offset: found for found in unit.find(_CODE_TAGS, _SCOPE_TAGS)}
        self._line_tables: dict[int, LineTable] = {}

    def matching(self, pattern: FunctionPattern) -> Iterator[FunctionInstance]:
        """Yields the instances that match by name and file.

        The pieces that gcc split off and inlined back are among them.
        """
        verdicts: dict[int, bool] = {}
        inlined: set[int] = set()
        for found in self._functions_with_code():
            origin = self.unit.origin(found.offset) or found.offset
            is_inlined = found.shape.tag == Tag.INLINED_SUBROUTINE
            if is_inlined and not pattern.wants_all_inlined:
                if origin in inlined:
                    continue
                inlined.add(origin)
            if origin not in verdicts:
                function = self.entry(origin)
                verdicts[origin] = (
                    function.name is not None
                    and pattern.matches_name(function.name)
                    and pattern.matches_file(self.declaration(function)[0])
                )
            if verdicts[origin] and (copy := self._copy(found)):
                yield copy

    def frames(self, may_start_at: Callable[[int], bool] = bool) -> Iterator[FunctionInstance]:
        """The functions that are not inlined. Most that start elsewhere are passed over."""
        for found in self._functions_with_code():
            if found.shape.tag != Tag.SUBPROGRAM:
                continue
            is_plain = found.shape.forms.get(Attribute.LOW_PC) == _FORM_ADDR
            if not is_plain or may_start_at(self.unit.number(found.offset, Attribute.LOW_PC) or 0):
                yield from filter(None, [self._copy(found)])

    def within(self, entry: int) -> list[FunctionInstance]:
        """A function, and all that is inlined into it. Outer ones come first."""
        tags = {int(Tag.INLINED_SUBROUTINE)}
        inner = [f for f in self.unit.find(tags, _CODE_TAGS, under=entry) if _has_code(f)]
        return list(filter(None, map(self._copy, [self._scopes[entry], *inner])))

    def locals_of(self, function: Entry) -> list[Entry]:
        """Its variables, and those of all that is inlined into it."""
        found = self.unit.find({int(Tag.VARIABLE)}, _CODE_TAGS, under=function.offset)
        return [self.entry(each.offset) for each in found]

    def caller_of(self, entry: int) -> int | None:
        """The function that another is inlined into."""
        return next((found.offset for found in self._enclosing_functions(entry)), None)

    def is_rejoined_fragment(self, copy: FunctionInstance) -> bool:
        """Whether this is a `.part` that gcc split off a function and then inlined back into it.

        That looks like recursion, but the call is placed at the function's own head.
        """
        if not copy.is_inlined or copy.entry is None:
            return False
        if copy.name != self.entry(self.caller_of(copy.entry) or copy.entry).name:
            return False
        inlined = self.entry(copy.entry)
        head = inlined.holder_of("decl_line")
        call = (inlined.get("call_line"), inlined.get("call_column"))
        return not call[0] or call == (head.get("decl_line"), head.get("decl_column"))

    def spans(self, copy: FunctionInstance, lines: range) -> bool:
        """Whether one of `lines` lies between a function's head and its last line of code."""
        if copy.line >= lines.start:
            return copy.line in lines
        following = [line for file, line in self._heads if file == copy.file and line > copy.line]
        limit = min(following, default=1 << 32)
        return lines.start < limit and any(
            row.file == copy.file and lines.start <= row.line < limit for row in self.lines.rows
        )

    def after_prologue(self, copy: FunctionInstance) -> FunctionInstance:
        """Returns the instance with its `body_address` past the prologue, if it is unoptimised.

        Unoptimised code has its parameters where DWARF says only from there on.
        """
        if copy.is_inlined or copy.entry is None or self.producer.startswith("Go "):
            return copy
        function, address = self.entry(copy.entry), copy.address
        if not self.is_unoptimised and not (
            "rustc" in self.producer and _is_unoptimised_rust(function)
        ):
            return copy
        end = next((part.stop for part in function.ranges() if address in part), address)
        rows = self.lines.rows_in(range(address + 1, end))
        if not rows or not _keeps_variables_in_frame(function, address):
            return copy
        body = next((row for row in rows if row.ends_prologue), rows[0]).address
        # A body that opens with a loop would fire a probe on every round.
        code = self._program.file.code(body, end - body)
        if self._program.instructions_at(body).may_jump_to_start(code):
            return copy
        return copy._replace(body_address=body)

    @cached_property
    def producer(self) -> str:
        return self.unit.text(self.unit.root, Attribute.PRODUCER) or ""

    @cached_property
    def is_unoptimised(self) -> bool:
        if levels := re.findall(r" -O(\w*)", self.producer):
            return bool(levels[-1] == "0")
        return not self.unit.has_location_lists

    @property
    def lines(self) -> LineTable:
        return self._lines(self.unit)

    def declaration(self, entry: Entry) -> tuple[str, int]:
        """Returns the source file and the line at which an entry is declared."""
        holder = entry.holder_of("decl_file")
        file = self._lines(holder.unit).path(holder.get("decl_file"))
        return file, int(entry.holder_of("decl_line").get("decl_line", 0))

    def entry(self, offset: int) -> Entry:
        return self._dwarf.entry(offset, self.unit)

    @cached_property
    def is_assembly(self) -> bool:
        return bool(self.entry(self.unit.root).get("language") == _LANGUAGE_ASSEMBLY)

    @cached_property
    def definitions(self) -> dict[str | None, list[Entry]]:
        """The functions that the source defines here, by name, whatever became of their code."""
        definitions = defaultdict(list)
        for found in self._definitions():
            entry = self.entry(found.offset)
            definitions[entry.name].append(entry)
        return definitions

    @cached_property
    def starts(self) -> set[int]:
        """Where the functions that are not inlined are entered."""
        frames = (each for each in self._definitions() if _has_code(each))
        return {entry_address(self.entry(each.offset)) or 0 for each in frames} - {0}

    @cached_property
    def definitions_without_code(self) -> list[Found]:
        """The functions that are defined here but have at most been inlined."""
        definitions = self._definitions()
        compiled = {self.unit.origin(each.offset) for each in definitions if _has_code(each)}
        return [x for x in definitions if not _has_code(x) and x.offset not in compiled]

    def linkage_name(self, definition: int) -> str:
        """The name of a function's symbol, if DWARF has that, and otherwise its own."""
        name, unit = self._dwarf.units.name, self.unit
        return name(unit, definition, Attribute.LINKAGE_NAME) or name(unit, definition) or ""

    def definitions_in(self, files: Container[int | None]) -> Iterator[Entry]:
        """The functions that are defined in some source files, which are given by number."""
        for found in self._definitions():
            origins = self._dwarf.units.origins(self.unit, found.offset)
            numbers = (unit.number(entry, Attribute.DECL_FILE) for unit, entry in origins)
            if next((each for each in numbers if each is not None), None) in files:
                yield self.entry(found.offset)

    def calls(self, function: FunctionInstance) -> bool:
        """Whether any code here calls a function directly. Without call sites in DWARF, it may."""
        if not self._callees:
            return not self.unit.has_location_lists
        return self._definition_of(function.entry or 0) in self._callees

    @cached_property
    def uses(self) -> Counter[int]:
        """How often each definition is called or inlined here, by its offset."""
        inlined = (each for each in self._functions_with_code() if each.shape.tag != Tag.SUBPROGRAM)
        uses = self._callees + Counter(self._definition_of(each.offset) for each in inlined)
        defined = {each.offset for each in self._definitions()}
        return Counter({offset: count for offset, count in uses.items() if offset in defined})

    @cached_property
    def _callees(self) -> Counter[int]:
        sites = self.unit.find({int(Tag.CALL_SITE), int(Tag.GNU_CALL_SITE)}, _SCOPE_TAGS)
        entries = (self.entry(site.offset) for site in sites)
        callees = (e.reference("call_origin") or e.reference("abstract_origin") for e in entries)
        return Counter(self._definition_of(each.offset) for each in callees if each)

    def _definition_of(self, instance: int) -> int:
        """The entry that has a function's parameters and locals as the source declares them."""
        origins = self.entry(instance).origins()
        return next((e.offset for e in origins if e.get("abstract_origin") is None), instance)

    def _definitions(self) -> list[Found]:
        functions = (each for each in self._scopes.values() if each.shape.tag == Tag.SUBPROGRAM)
        return [each for each in functions if not each.shape.is_declaration]

    @cached_property
    def _heads(self) -> set[tuple[str, int]]:
        """The file and line at which each function is defined."""
        origins = {self.unit.origin(f.offset) or f.offset for f in self._functions_with_code()}
        return {self.declaration(self.entry(origin)) for origin in origins}

    def _functions_with_code(self) -> Iterator[Found]:
        for found in self._scopes.values():
            if found.shape.tag != Tag.LEXICAL_BLOCK and _has_code(found):
                yield found

    def _copy(self, found: Found) -> FunctionInstance | None:
        entry = self.entry(found.offset)
        is_inlined = found.shape.tag == Tag.INLINED_SUBROUTINE
        nest = (found, *self._enclosing_functions(found.offset))
        frame = next((each.offset for each in nest if each.shape.tag == Tag.SUBPROGRAM), None)
        address = entry_address(entry)
        if not address or frame is None:
            return None
        file, line = self.declaration(entry)
        return FunctionInstance(
            entry.name or "",
            address,
            address,
            is_inlined,
            file=file,
            line=line,
            entry=found.offset,
            frame_entry=frame,
            is_external=bool(entry.holder_of("external").get("external")),
        )

    def _enclosing_functions(self, entry: int) -> Iterator[Found]:
        found = self._scopes[entry]
        while found.parent in self._scopes:
            found = self._scopes[found.parent]
            if found.shape.tag != Tag.LEXICAL_BLOCK:
                yield found

    def _lines(self, unit: Unit) -> LineTable:
        if unit.offset not in self._line_tables:
            self._line_tables[unit.offset] = LineTable(self._dwarf, unit)
        return self._line_tables[unit.offset]


def _has_code(found: Found) -> bool:
    return Attribute.LOW_PC in found.shape.forms or Attribute.RANGES in found.shape.forms


def _is_unoptimised_rust(function: Entry) -> bool:
    """rustc does not say, and uses location lists in any build."""
    places = [x.get("location") for x in function.children() if x.tag == "formal_parameter"]
    # What is passed by address is described through a list, in any build.
    single = [each for each in places if not isinstance(each, int)]
    return bool(single) and all(each and each.startswith(_OP_FBREG) for each in single)


def _keeps_variables_in_frame(function: Entry, address: int) -> bool:
    return any(
        step.name == "fbreg" or step.name.startswith("breg")
        for child in function.children()
        if child.tag in ("formal_parameter", "variable")
        for step in child.expression("location", Moment(address))[:1]
    )
