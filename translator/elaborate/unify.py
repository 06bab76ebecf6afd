"""Types that are not known yet. Every rule of the language equates two, so union-find suffices."""

from __future__ import annotations

from stapy.diagnostics import Note, Span, StapyError
from stapy.ir.types import Type

_NAMES = {
    Type.LONG: "a long",
    Type.STRING: "a string",
    Type.AGGREGATE: "an aggregate",
    Type.BLOB: "a histogram",
    Type.VOID: "no value",
}
_HINTS = {
    Type.VOID: "use this as a statement of its own",
    Type.AGGREGATE: "add to an aggregate with <<<, and read it with @count(), @sum() and the like",
    Type.BLOB: "print the histogram, or take one bucket with [N]",
    Type.STRING: "sprint() makes a string of a number, and strtol(s, 10) a number of a string",
}


class TypeCell:
    """A type variable. `because` is the place that fixed its type, for an error's note."""

    def __init__(self, known: Type | None = None, because: Span | None = None) -> None:
        self._parent = self
        self._type = known
        self._because = because

    @property
    def type(self) -> Type | None:
        return self._root()._type

    def _root(self) -> TypeCell:
        cell = self
        while cell._parent is not cell:
            cell._parent = cell._parent._parent
            cell = cell._parent
        return cell

    def expect(self, found: TypeCell, span: Span) -> None:
        """Makes `found`, which is at `span`, the same type as this."""
        expected, found = self._root(), found._root()
        if expected._type is None:
            expected._parent = found
        elif found._type in (None, expected._type):
            found._parent = expected
        else:
            assert found._type is not None
            raise StapyError(
                "type-mismatch",
                f"expected {_NAMES[expected._type]} here, but found {_NAMES[found._type]}",
                span,
                next(hint for of, hint in _HINTS.items() if of in (expected._type, found._type)),
                tuple(
                    Note(f"{_NAMES[cell._type]} because of this", cell._because)
                    for cell in (expected, found)
                    if cell._type and cell._because and cell._because != span
                ),
            )
