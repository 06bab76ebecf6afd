"""The globals and functions that a script uses, each made the first time that it is named."""

from __future__ import annotations

from stapy.diagnostics import ErrorList, Note, Span, StapyError, did_you_mean
from stapy.elaborate.binding import Binder
from stapy.elaborate.library import Library, home_of
from stapy.elaborate.printing import PRINT_FAMILY
from stapy.elaborate.symbols import FunctionSymbol, GlobalSymbol
from stapy.elaborate.unify import TypeCell
from stapy.ir.histogram import Histogram
from stapy.ir.limits import MOST_ELEMENTS
from stapy.syntax import ast

_MOST_KEYS = 9


class Tables:
    """The symbol tables of globals and functions, which all routines share."""

    def __init__(self, library: Library, binder: Binder, errors: ErrorList) -> None:
        self.errors = errors
        self.library = library
        self.binder = binder
        self.globals: dict[int, GlobalSymbol] = {}
        """By the identity of the declaration."""
        self.functions: dict[object, FunctionSymbol] = {}
        self.called: set[int] = set()
        """The identities of the definitions behind `functions`."""

    def global_named(self, name: str, user: ast.Node) -> GlobalSymbol | None:
        """The global that `name` means at `user`, or None. Its file comes into use."""
        declaration = self.library.global_named(name, home_of(user))
        if declaration is None:
            return None
        if id(declaration) not in self.globals:
            self.library.use(home_of(declaration))
            self.globals[id(declaration)] = _declare(declaration)
        return self.globals[id(declaration)]

    def overloads(self, call: ast.Call) -> list[ast.Function]:
        """The definitions that `call` may run, now marked as used. Raises an error if none."""
        named = self.library.functions(call.name, home_of(call))
        overloads = self.library.overloads(call)
        if not named:
            known = {*self.library.names_of("function"), *PRINT_FAMILY}
            hint = (
                did_you_mean(call.name, known) or "define it, or name its tapset directory with -I"
            )
            raise StapyError(
                "unknown-function", f"there is no function {call.name}()", call.span, hint
            )
        if not overloads:
            forms = (", ".join(each.name for each in function.parameters) for function in named)
            raise StapyError(
                "wrong-argument-count",
                f"{call.name}() cannot take {len(call.arguments)} arguments",
                call.span,
                "call it as "
                + " or ".join(dict.fromkeys(f"{call.name}({each})" for each in forms)),
            )
        for function in overloads:
            self.library.use(home_of(function))
            self.called.add(id(function))
        return overloads


def _declare(declaration: ast.Global) -> GlobalSymbol:
    if declaration.size is not None and not 1 <= declaration.size <= MOST_ELEMENTS:
        raise StapyError(
            "bad-array-size",
            f"'{declaration.name}' cannot have {declaration.size} elements",
            declaration.span,
            f"give it a size from 1 to {MOST_ELEMENTS}",
        )
    symbol = GlobalSymbol(declaration.name, declaration.span, declaration=declaration)
    if declaration.initial:
        set_key_count(symbol, 0, declaration.span)
    return symbol


def set_key_count(symbol: GlobalSymbol, count: int, span: Span) -> None:
    """Records that `symbol` is used with this many keys, as every use must be."""
    if count > _MOST_KEYS:
        message = f"'{symbol.name}' is given {count} keys, and {_MOST_KEYS} is the most"
        raise StapyError("too-many-keys", message, span, "join some of them with sprintf()")
    declaration = symbol.declaration
    if count == 0 and (declaration.size or declaration.wraps):
        raise _shape_error(symbol, span, "as a scalar", "declared as an array", declaration.span)
    if symbol.keys is None:
        symbol.keys, symbol.shaped_at = [TypeCell() for _ in range(count)], span
    elif len(symbol.keys) != count:
        first = "used " + _shape(len(symbol.keys))
        raise _shape_error(symbol, span, _shape(count), first, symbol.shaped_at)


def set_histogram(symbol: GlobalSymbol, histogram: Histogram, span: Span) -> None:
    """Records the shape of an aggregate's histogram, which every use must agree on."""
    if symbol.histogram not in (None, histogram):
        raise StapyError(
            "conflicting-histograms",
            f"'{symbol.name}' is used with two different histograms",
            span,
            "add the samples to a second aggregate, one for each histogram",
        )
    symbol.histogram = histogram


def _shape(count: int) -> str:
    return {0: "as a scalar", 1: "with 1 key"}.get(count, f"with {count} keys")


def _shape_error(
    symbol: GlobalSymbol, span: Span, now: str, first: str, at: Span | None
) -> StapyError:
    return StapyError(
        "wrong-key-count",
        f"'{symbol.name}' is used {now} here, but is {first} elsewhere",
        span,
        "give it the same number of keys everywhere",
        (Note(f"it is {first} here", at),),
    )
