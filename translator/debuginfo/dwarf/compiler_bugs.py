"""Location expressions that compilers are known to get wrong. A debugger shows a wrong value."""

from __future__ import annotations

from stapy.debuginfo.dwarf.entries import Operation
from stapy.debuginfo.model.types import Integer, Type, concrete

_SIGNED_OPERATIONS = ("abs", "div", "shra")
# What shows that the operand is a whole word: its sign was extended, or it is a distance.
_WIDENING = ("shl", "minus", "convert", "regval_type", "deref_type")
# clang writes these whether the source's operator was signed or not.
_CONFUSED_BY_CLANG = ("mod", "lt", "le", "gt", "ge")


def has_compiler_bug(
    operations: list[Operation], type_: Type, producer: str, word_size: int
) -> bool:
    """Whether a location expression has a form that is known to give some values wrongly."""
    names = [operation.name for operation in operations]
    if "clang" in producer and any(name in _CONFUSED_BY_CLANG for name in names):
        return True
    first = next((name for name in names if name in _SIGNED_OPERATIONS + _WIDENING), None)
    if first not in _SIGNED_OPERATIONS:
        return False
    # A negative int is taken for a large positive word.
    scalar = concrete(type_)
    return isinstance(scalar, Integer) and scalar.signed and scalar.size < word_size
