"""Asks a site for the context values that a handler uses: `$x->y`, `@var`, `@cast`, `$$vars`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeGuard

from stapy.debuginfo.model import expressions
from stapy.debuginfo.model.expressions import Rendering
from stapy.debuginfo.model.locations import NotHereError
from stapy.diagnostics import (
    DamagedFileError,
    Diagnostic,
    Reporter,
    Span,
    StapyError,
    internal_fault,
)
from stapy.elaborate.symbols import Access
from stapy.errors import NoDwarfError, UnreadableValueError
from stapy.probes.family import Datum, HasTexts, ResolveContext, Scope
from stapy.probes.other.text_scope import TextScope
from stapy.syntax import ast

Chain = (
    ast.ContextVariable
    | ast.ProgramVariable
    | ast.Cast
    | ast.Member
    | ast.Element
    | ast.AddressOf
    | ast.PrettyPrint
)
_TypedRoot = ast.ContextVariable | ast.ProgramVariable | ast.Cast
_LISTINGS: dict[str, tuple[Literal["parms", "locals", "return"], ...]] = {
    "$parms": ("parms",),
    "$locals": ("locals",),
    "$vars": ("parms", "locals"),
    "$return": ("return",),
}


class Listing(NamedTuple):
    """What `$$parms` and the like show."""

    variables: tuple[tuple[str, Rendering], ...]


class Text(NamedTuple):
    """A context value that is a string known at translation, such as `$$name`."""

    text: str | None
    """None for what ppfunc() gives, which sites can have in common whatever their names."""


@dataclass(frozen=True)
class Exchanged:
    """The `$value` of a procfs or an input probe."""

    is_writable: bool


@dataclass(frozen=True)
class Refusal:
    """The answer of a site that cannot give a value.

    All refusals are equal, so such sites share a handler, which reports the first one's error.
    """

    error: StapyError = field(compare=False)

    @property
    def lacks_dwarf(self) -> bool:
        return isinstance(self.error, NoDwarfError)

    def explained(self) -> Diagnostic:
        """The full diagnostic. It can be slow, and most refusals only make a `@defined` false."""
        error = self.error
        return error.explained() if isinstance(error, NotHereError) else error.diagnostic


Answer = Access | Rendering | Listing | Text | Exchanged | Refusal


def is_question(node: ast.Node) -> bool:
    """Whether a site must supply the value of `node`: it is a chain, or `@enum`."""
    return isinstance(node, Chain) or (isinstance(node, ast.Intrinsic) and node.name == "enum")


def is_listing(question: ast.Expression) -> bool:
    """Whether `question` lists variables, as `$$parms` and `$$vars$` do."""
    subject = question.operand if isinstance(question, ast.PrettyPrint) else question
    return isinstance(subject, ast.ContextVariable) and subject.name in _LISTINGS


def links_of(chain: ast.Expression) -> list[ast.Expression]:
    """The parts of a chain, from its root outward."""
    links = [chain]
    while True:
        match links[-1]:
            case ast.Member(base=inner) | ast.Element(base=inner):
                links.append(inner)
            case ast.AddressOf(operand=inner) | ast.PrettyPrint(operand=inner):
                links.append(inner)
            case _:
                return links[::-1]


def loose_root(chain: ast.Expression) -> ast.Expression | None:
    """The `x` of `x->member`: a script's own value, whose type comes from what was put there."""
    root, *links = links_of(chain)
    return root if links and not isinstance(root, _TypedRoot) else None


def operands_of(chain: ast.Expression) -> list[ast.Expression]:
    """The script's own expressions in a chain, as its value expression numbers them."""
    root, *links = links_of(chain)
    pointer = root.operand if isinstance(root, ast.Cast) else loose_root(chain)
    indexes = [link.index for link in links if isinstance(link, ast.Element)]
    return [pointer, *indexes] if pointer else indexes


def is_of_the_call(chain: ast.Expression) -> bool:
    """Whether it starts at a parameter or a local, which are gone when the function returns."""
    root = links_of(chain)[0]
    return isinstance(root, ast.ContextVariable) and root.name not in ("return", "$return")


def ask(
    question: ast.Expression,
    scope: Scope | None,
    context: ResolveContext,
    root: Datum | None = None,
) -> Answer:
    """The answer of `scope` to a question, which is a `Refusal` if it has none.

    `root` stands for the chain's `loose_root`, if it has one.
    """
    try:
        with _placed_at(question.span):
            match question:
                case ast.Intrinsic(arguments=[ast.String(value=name)]):
                    scope = scope or _module_scope(None, context)
                    number = scope.enumerator(name.decode(errors="surrogateescape"))
                    return Access(expressions.Constant(number), False)
                case ast.ContextVariable(name=label) if _has_text(scope, label):
                    return Text(scope.texts[label])
                case ast.ContextVariable(name="value") if isinstance(scope, TextScope):
                    return Exchanged(scope.is_writable)
                case ast.ContextVariable(name=listed) if scope and listed in _LISTINGS:
                    return _listing(scope, listed, 0, context.reporter)
                case ast.PrettyPrint(operand=ast.ContextVariable(name=listed)) if (
                    scope and listed in _LISTINGS
                ):
                    return _listing(scope, listed, question.depth, context.reporter)
                case ast.PrettyPrint():
                    datum = follow(question.operand, scope, context, root)
                    return datum.rendering(question.depth)
            return _access(question, scope, context, root)
    except DamagedFileError:
        raise  # Or @defined would hide the damage.
    except StapyError as error:
        return Refusal(error)


def _access(
    chain: ast.Expression, scope: Scope | None, context: ResolveContext, root: Datum | None
) -> Access:
    """An entry value costs another probe, so it is taken only for what the user has named."""
    try:
        datum = follow(chain, scope, context, root)
        return Access(datum.value(), datum.is_in_user_space)
    except NotHereError as refusal:
        from stapy.debuginfo.scopes.scope import FunctionScope

        if chain.span.source.is_library or type(scope) is not FunctionScope:
            raise
        try:
            datum = follow(chain, scope.with_entry_values(), context, root)
            return Access(datum.value(), datum.is_in_user_space)
        except NotHereError:
            raise refusal from None


def _has_text(scope: object, name: str) -> TypeGuard[HasTexts]:
    return name.startswith("$") and isinstance(scope, HasTexts) and name in scope.texts


def follow(
    chain: ast.Expression, scope: Scope | None, context: ResolveContext, root: Datum | None
) -> Datum:
    """The datum at the end of a chain. It starts from `root`, if that is given."""
    first, *links = links_of(chain)
    with _placed_at(first.span):
        datum = root or _root(first, scope, context)
    if context.target.debug_sources.is_portable and not datum.is_in_user_space:
        datum = _portable(datum)
    operands = int(not isinstance(first, ast.ContextVariable | ast.ProgramVariable))
    for link in links:
        with _placed_at(link.span):
            if isinstance(link, ast.Member):
                datum = datum.member(link.name)
            elif isinstance(link, ast.Element):
                index = link.index
                datum = datum.element(
                    expressions.Constant(index.value)
                    if isinstance(index, ast.Number)
                    else expressions.Operand(operands)
                )
                operands += 1
            elif isinstance(link, ast.AddressOf):
                datum = datum.pointer()
            else:
                message = "this is text, so it has no address, members or elements"
                raise UnreadableValueError(
                    "unreadable-type", message, hint="leave out the trailing $"
                )
    return datum


def _portable(datum: Datum) -> Datum:
    from stapy.debuginfo.scopes.core_relocations import PortableData
    from stapy.debuginfo.scopes.data import Data

    return PortableData.of(datum) if isinstance(datum, Data) else datum


@contextmanager
def _placed_at(span: Span) -> Iterator[None]:
    try:
        yield
    except StapyError as error:
        error.diagnostic = error.at(span).diagnostic
        raise


def _root(root: ast.Expression, scope: Scope | None, context: ResolveContext) -> Datum:
    if isinstance(root, ast.ContextVariable):
        # int_arg() asks this of every site, so it must not lead to a search of debug information.
        if root.name.startswith("__goroutine") and not getattr(scope, "is_in_goroutine", False):
            message = "this probe is not on a function of a 64-bit Go program"
            raise StapyError("unknown-variable", message, hint="use tid() elsewhere")
        if scope is None:
            raise StapyError(
                "unknown-variable",
                f"there is no ${root.name}: this probe has no context variables",
                hint="use it in a probe on a function, or guard it with @defined()",
            )
        return scope.variable(root.name)
    if not isinstance(root, ast.Cast | ast.ProgramVariable):
        raise StapyError(
            "untyped-pointer",
            "this is a plain number, so it has no address, members or elements",
            hint='give it a type: @cast(POINTER, "struct NAME")->member',
        )
    if isinstance(root, ast.Cast) and root.module == "kernel" and root.span.source.is_library:
        from stapy.probes.binaries import btf_scope

        if quicker := btf_scope(context):
            return quicker.cast(expressions.Operand(0), root.type_name, None)
    scope = scope or _module_scope(root.module, context)
    if isinstance(root, ast.Cast):
        return scope.cast(expressions.Operand(0), root.type_name, root.module)
    return scope.program_variable(root.name, root.module)


def _module_scope(module: str | None, context: ResolveContext) -> Scope:
    from stapy.probes.binaries import module_scope

    return module_scope(module, context)


def _listing(scope: Scope, name: str, depth: int, reporter: Reporter) -> Listing:
    names = [each for kind in _LISTINGS[name] for each in scope.names(kind)]
    return Listing(tuple((each, _rendering(scope, each, depth, reporter)) for each in names))


def _rendering(scope: Scope, name: str, depth: int, reporter: Reporter) -> Rendering:
    try:
        return scope.variable(name).rendering(depth)
    except (DamagedFileError, OSError):
        raise
    except StapyError:
        pass
    except Exception as error:
        # One variable of one function must not end a probe on thousands.
        reporter.warn(internal_fault(error))
    return Rendering("?")
