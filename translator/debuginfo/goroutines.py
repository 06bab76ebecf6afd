"""What tells the goroutines of a Go program apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stapy.debuginfo.model.types import Record, concrete

if TYPE_CHECKING:
    from stapy.debuginfo.binary import Binary

# Where a 64-bit `runtime.g` has its `goid`, by the minor version of Go.
_ID_OFFSETS = {**dict.fromkeys(range(18, 23), 152), 23: 160, 24: 160, 25: 152}


def runs_in_goroutine(program: Binary, address: int) -> bool:
    """Whether the code there keeps its goroutine, and its arguments, in Go's own registers."""
    return bool(program.architecture.go.registers) and program.go.is_compiled(address)


def goroutine_id_offset(program: Binary) -> int | None:
    """From DWARF or, in a stripped program, from the release of Go."""
    described = program.types.named("struct", "runtime.g", None) if program.has_dwarf else None
    if described and isinstance(record := concrete(described), Record):
        offsets = {member.name: member.bit_offset // 8 for member in record.layout().members}
        return offsets.get("goid")
    return _ID_OFFSETS.get(program.go.version)
