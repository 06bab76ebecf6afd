"""The offsets of the few kernel members that primitives read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stapy.debuginfo.model.expressions import MemberPath
from stapy.debuginfo.model.types import Record, Type, concrete
from stapy.debuginfo.scopes.core_relocations import kind_of
from stapy.diagnostics import Span
from stapy.emit.bpf.refusals import unsupported
from stapy.ir.primitives import MemberFact
from stapy.probes.binaries import kernel_without_dwarf
from stapy.probes.family import ResolveContext
from stapy.probes.type_sources import KernelWithoutDwarf

if TYPE_CHECKING:
    from stapy.emit.bpf.plan.unit import BpfUnit


def member_offset(path: str, unit: BpfUnit, span: Span) -> str:
    """The C of the byte offset of STRUCT.MEMBER: a number, or a CO-RE relocation if portable."""
    name, _, member = path.partition(".")
    options = unit.options
    record = _record(name, unit)
    located = _find(record, member) if record else None
    if located is None:
        raise unsupported(f"do this without the type of the kernel's {path}", span)
    offset, type_ = located
    if not options.target.debug_sources.is_portable:
        return str(offset)
    relocated = MemberPath(f"struct {name}", (member,), kind_of(type_, path))
    return unit.relocations.fact(relocated, MemberFact.OFFSET)


def size_of(name: str, unit: BpfUnit, span: Span) -> int:
    """The size in bytes of the kernel's `struct name`. Raises `bpf-unsupported` if unknown."""
    if not (record := _record(name, unit)):
        raise unsupported(f"do this without the type of the kernel's struct {name}", span)
    return record.layout().size


def has_btf(unit: BpfUnit) -> bool:
    """Whether the BTF of the target's kernel is available for translation."""
    return _kernel(unit).btf is not None


def _kernel(unit: BpfUnit) -> KernelWithoutDwarf:
    options = unit.options
    return kernel_without_dwarf(ResolveContext(options.target, options.reporter, None, False))


def _record(name: str, unit: BpfUnit) -> Record | None:
    found = _kernel(unit).declarations[0].named("struct", name)
    record = found and concrete(found)
    return record if isinstance(record, Record) else None


def _find(record: Record, name: str) -> tuple[int, Type] | None:
    for member in record.layout().members:
        if member.name == name:
            return member.bit_offset // 8, member.type()
        inner = None if member.name else concrete(member.type())
        if isinstance(inner, Record) and (found := _find(inner, name)):
            return member.bit_offset // 8 + found[0], found[1]
    return None


def thread_pointer_offset(unit: BpfUnit, span: Span) -> str:
    """Where a task has its thread pointer. ARM keeps it in a register that BPF cannot read."""
    members = unit.options.target.architecture.bpf.thread_pointer_members
    if not members:
        raise unsupported("read a thread-local variable on this processor", span)
    return " + ".join(member_offset(each, unit, span) for each in members)
