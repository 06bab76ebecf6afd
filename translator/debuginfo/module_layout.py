"""How the made-up addresses in a kernel module's file are found again in the running kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from stapy.debuginfo.model.expressions import Address, Arithmetic, Constant, Load, ValueExpr
from stapy.errors import UnreadableValueError

if TYPE_CHECKING:
    from stapy.elf.file import ElfFile
    from stapy.elf.symbols import SymbolTable


class ModuleSection(NamedTuple):
    """A loaded section of a module, with a symbol by which its address can be found."""

    name: str
    landmark: str
    """A symbol in the section, if it has one whose name is unique in the module."""
    landmark_offset: int


class ModuleLayout:
    """Maps the made-up addresses in a module's file to sections and offsets."""

    def __init__(self, file: ElfFile, symbols: SymbolTable) -> None:
        self._file = file
        self._placed = [section for section in file.sections if section.address and section.size]
        landmarks = {
            file.section_at(value): (name, value) for name, value in symbols.landmarks().values()
        }
        self.sections = tuple(
            ModuleSection(section.name, name, value - section.address)
            for section in self._placed
            for name, value in [landmarks.get(section, ("", section.address))]
        )

    def locate(self, address: int) -> tuple[int, int]:
        """The number of a section among `sections`, and an offset in it."""
        section = self._file.section_at(address)
        if section not in self._placed:
            raise UnreadableValueError(
                "unavailable-variable",
                f"that is in no section of the module {self._file.module_name}",
                hint="read it in a probe on the kernel or the module that defines it",
            )
        assert section
        return self._placed.index(section), address - section.address

    def run_time_address(self, address: int) -> ValueExpr:
        """Returns the expression for where an address is once the module is loaded.

        A module's load bias is the address of a table of `struct section_place`.
        """
        (number, offset), word = self.locate(address), self._file.word_size
        return Arithmetic("+", Load(Load(Address(2 * word * number), word), word), Constant(offset))
