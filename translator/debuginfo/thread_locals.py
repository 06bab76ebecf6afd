"""Where the current thread has its copy of a file's thread-local variables."""

from __future__ import annotations

from stapy.arch.architecture import Architecture
from stapy.debuginfo.model.expressions import (
    Address,
    Arithmetic,
    Checked,
    Choice,
    Constant,
    Load,
    ThreadPointer,
    ValueExpr,
)
from stapy.debuginfo.model.locations import InMemory, Missing, Place, bits, plus
from stapy.elf.dynamic import dependencies
from stapy.elf.file import ElfFile, align
from stapy.elf.loading import is_executable
from stapy.elf.symbols import SymbolTable

_LARGEST_STATIC_OFFSET = 1 << 24
_UNALLOCATED = "this thread has not yet used any thread-local variable of that library"


def thread_local_place(file: ElfFile, machine: Architecture, offset: int) -> Place:
    """The variable at an offset in the file's block."""
    block = _of_executable(file, machine) if is_executable(file) else _of_library(file, machine)
    if block is None:
        return Missing("it is thread-local, and its library does not show where a thread has it")
    return InMemory(plus(bits(block, 0, 8 * machine.word_size, False), offset))


def _of_executable(file: ElfFile, machine: Architecture) -> ValueExpr:
    size, alignment = file.thread_local_extent
    above = machine.thread_locals.control_block_size
    return plus(ThreadPointer(), align(above, alignment) if above else -align(size, alignment))


def _of_library(file: ElfFile, machine: Architecture) -> ValueExpr | None:
    """The loader writes the answer into the library's GOT, in whichever way its code asks for."""
    facts, word = machine.thread_locals, machine.word_size
    values = SymbolTable(file, ".dynsym").values()
    slots = {
        kind: (slot, (values[symbol] or 0) + _addend(file, slot, addend))
        for slot, kind, symbol, addend in (*file.relocations(), *file.relocations("plt"))
        if kind in facts.relocations and (not symbol or values[symbol] is not None)
    }
    by_offset, by_number, by_descriptor = (slots.get(kind) for kind in facts.relocations)
    if by_offset:
        return _from_pointer(Load(Address(by_offset[0]), word), by_offset[1])
    # A library need not call the C library, but glibc's start files name this symbol.
    is_for_glibc = b"\0__gmon_start__\0" in bytes(file.contents(".dynstr"))
    if not is_for_glibc and "libc.so.6" not in dependencies(file).needed:
        return None
    if by_number:
        return _from_vector(Load(Address(by_number[0]), word), machine)
    if not by_descriptor:
        return None
    # It is an offset if the library was loaded at the start, and else leads to a number.
    argument = Load(Address(by_descriptor[0] + word), word)
    distance = bits(plus(argument, _LARGEST_STATIC_OFFSET), 0, 8 * word, False)
    return Choice(
        Arithmetic("<", distance, Constant(2 * _LARGEST_STATIC_OFFSET)),
        _from_pointer(argument, by_descriptor[1]),
        _from_vector(Load(argument, word), machine),
    )


def _addend(file: ElfFile, slot: int, explicit: int) -> int:
    is_in_place = bool(file.section(".rel.dyn"))
    return int.from_bytes(file.code(slot, file.word_size), "little") if is_in_place else explicit


def _from_pointer(offset_of_variable: ValueExpr, offset_in_block: int) -> ValueExpr:
    return plus(Arithmetic("+", ThreadPointer(), offset_of_variable), -offset_in_block)


def _from_vector(number: ValueExpr, machine: Architecture) -> ValueExpr:
    """glibc's DTV has two words for each library, after its length. It fills them on first use."""
    word = machine.word_size
    vector = Load(plus(ThreadPointer(), machine.thread_locals.vector_at), word)
    block = Load(Arithmetic("+", vector, Arithmetic("*", number, Constant(2 * word))), word)
    is_listed = Arithmetic("<=", number, Load(plus(vector, -2 * word), word))
    # One that is not allocated is 0 or -1.
    is_allocated = bits(plus(block, 1), 1, 8 * word - 1, False)
    return Checked(Choice(is_listed, is_allocated, Constant(0)), block, _UNALLOCATED)
