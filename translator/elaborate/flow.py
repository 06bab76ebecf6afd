"""Follows the probed program's types through a script, for `x = $file; x->f_pos`.

A variable, a parameter or a result has the type of every typed pointer that is put into it,
wherever that happens; plain numbers change nothing. If there are several, a chain that starts
there is accepted only if it means the same for all of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from stapy.diagnostics import StapyError
from stapy.elaborate.context import (
    Answer,
    Chain,
    Refusal,
    ask,
    follow,
    is_of_the_call,
    is_question,
    loose_root,
)
from stapy.elaborate.library import Library, home_of
from stapy.probes.family import Datum, Match, ResolveContext, Scope
from stapy.syntax import ast

# Each round follows `p = p->member` one step further. Two types there are already a conflict.
_MAX_ROUNDS = 8
_MOST_TYPES_NAMED = 4


class _Where(NamedTuple):
    """Where an expression stands."""

    function: ast.Function | None
    at_entry: bool
    guards: tuple[tuple[ast.Expression, bool], ...] = ()
    """The conditions with `@defined` that lead here, each with the outcome that does."""


class _Slot(NamedTuple):
    """Something that holds a value. The result of a function has no name."""

    owner: int
    """The identity of a function or of a global's declaration; 0 for a handler."""
    name: str = ""
    at_entry: bool = False
    is_global: bool = False


class Handler:
    """What one handler, and the functions that it leads to, put where."""

    def __init__(self, library: Library, roots: list[ast.Node], matches: list[Match]) -> None:
        self._library = library
        self.roots = roots
        self.matches = matches

    @cached_property
    def nodes(self) -> dict[tuple[int, bool], tuple[ast.Node, _Where]]:
        """Every node with its place, by its identity and whether it is evaluated at the entry."""
        found = {}
        pending = [(root, _Where(None, False)) for root in self.roots]
        while pending:
            node, where = pending.pop()
            if (key := (id(node), where.at_entry)) not in found:
                found[key] = node, where
                pending += self._below(node, where)
        return found

    @cached_property
    def sources(self) -> dict[_Slot, list[tuple[ast.Expression, _Where]]]:
        sources = defaultdict(list)
        for node, where in self.nodes.values():
            for slot, value in self._stores(node, where):
                sources[slot].append((value, where))
        return sources

    def slot_of(self, name: ast.Name, where: _Where, is_array: bool = False) -> _Slot:
        parameters = where.function.parameters if where.function and not is_array else []
        if all(parameter.name != name.name for parameter in parameters) and (
            declaration := self._library.global_named(name.name, home_of(name))
        ):
            return _Slot(id(declaration), is_global=True)
        return _Slot(id(where.function) if where.function else 0, name.name, where.at_entry)

    def overloads(self, call: ast.Call) -> list[ast.Function]:
        return self._library.overloads(call)

    def _below(self, node: ast.Node, where: _Where) -> Iterator[tuple[ast.Node, _Where]]:
        children = list(ast.children(node))
        if isinstance(node, ast.If | ast.Conditional) and _has_defined(node.condition):
            yield node.condition, where
            for branch, outcome in zip(children[1:], (True, False), strict=False):
                yield branch, where._replace(guards=(*where.guards, (node.condition, outcome)))
            return
        if isinstance(node, ast.Call):
            yield from ((each, _Where(each, where.at_entry)) for each in self.overloads(node))
        if isinstance(node, ast.Entry):
            where = where._replace(at_entry=True)
        yield from ((child, where) for child in children)

    def _stores(self, node: ast.Node, where: _Where) -> Iterator[tuple[_Slot, ast.Expression]]:
        match node:
            case ast.Assignment(
                operator="=", target=(ast.Name() as name) | ast.Index(base=ast.Name() as name)
            ):
                yield self.slot_of(name, where, name is not node.target), node.value
            case ast.Foreach(value=ast.Name() as name, base=ast.Name() as array):
                yield self.slot_of(name, where), ast.Index(array.span, array, [])
            case ast.Return(value=ast.Expression() as value):
                yield _Slot(id(where.function), "", where.at_entry), value
            case ast.Call():
                for function in self.overloads(node):
                    for parameter, value in zip(function.parameters, node.arguments, strict=True):
                        yield _Slot(id(function), parameter.name, where.at_entry), value


class _View(NamedTuple):
    """A handler at one of its sites."""

    handler: Handler
    site: int


_Pointers = list[Datum | Refusal]
"""What a value may be, and why some of its sources could not be had."""


class TypeFlow:
    """Answers context questions, once it has traced the types that a chain's root may have."""

    def __init__(self, context: ResolveContext) -> None:
        self._context = context
        self.handlers: list[Handler] = []
        """Those that may give a global its type."""
        self._held: dict[Hashable, dict[Hashable, Datum | Refusal]] = defaultdict(dict)
        self._settled: set[Hashable] = set()
        self._visited: set[Hashable] = set()
        self._has_grown = False

    def answer(
        self, handler: Handler, site: int, question: ast.Expression, at_entry: bool
    ) -> Answer:
        """Answers `question` at the site that has this index in the handler's matches."""
        view = _View(handler, site)
        scope = _scope_for(question, view, at_entry)
        root = loose_root(question)
        found = self._solve(root, view, handler.nodes[id(question), at_entry][1]) if root else []
        pointers = [each for each in found if not isinstance(each, Refusal)]
        if not pointers:
            refusals = (each for each in found if isinstance(each, Refusal))
            return next(refusals, None) or ask(question, scope, self._context)
        answers = {ask(question, scope, self._context, each) for each in pointers}
        if len(answers) == 1:
            return answers.pop()
        names = sorted({f"'{each.type_name}'" for each in pointers})[:_MOST_TYPES_NAMED]
        given = " and ".join(names) if len(names) > 1 else f"different types named {names[0]}"
        assert root
        hint = 'say which it is here: @cast(POINTER, "struct NAME")->member'
        return Refusal(StapyError("conflicting-types", f"this is given {given}", root.span, hint))

    def _solve(self, value: ast.Expression, view: _View, where: _Where) -> _Pointers:
        for _ in range(_MAX_ROUNDS):
            self._visited, self._has_grown = set(), False
            found = self._pointers(value, view, where)
            if not self._has_grown:
                break
        self._settled |= self._visited
        return found

    def _pointers(self, value: ast.Expression, view: _View, where: _Where) -> _Pointers:
        match value:
            case (ast.Name() as name) | ast.Index(base=ast.Name() as name):
                return self._in_slot(view.handler.slot_of(name, where, name is not value), view)
            case ast.Call():
                results = (_Slot(id(f), "", where.at_entry) for f in view.handler.overloads(value))
                return [each for slot in results for each in self._in_slot(slot, view)]
            case ast.Assignment(operator="="):
                return self._pointers(value.value, view, where)
            case ast.Entry():
                return self._pointers(value.operand, view, where._replace(at_entry=True))
            case ast.Conditional():
                outcome = self._outcome(value.condition, view, where)
                branches = (value.if_true, outcome is not False), (value.if_false, not outcome)
                taken = (branch for branch, is_possible in branches if is_possible)
                return [each for branch in taken for each in self._pointers(branch, view, where)]
            case _ if isinstance(value, Chain):
                return list(self._at_end_of(value, view, where))
        return []

    def _at_end_of(self, chain: Chain, view: _View, where: _Where) -> Iterator[Datum | Refusal]:
        scope, root = _scope_for(chain, view, where.at_entry), loose_root(chain)
        for start in self._pointers(root, view, where) if root else [None]:
            if isinstance(start, Refusal):
                yield start
                continue
            try:
                if pointer := follow(chain, scope, self._context, start).as_operand():
                    yield pointer
            except StapyError as error:
                yield Refusal(error)

    def _in_slot(self, slot: _Slot, view: _View) -> _Pointers:
        key = slot if slot.is_global else (slot, view)
        held = self._held[key]
        if key not in self._settled and key not in self._visited:
            self._visited.add(key)
            for writer in self._writers_of(slot) if slot.is_global else [view]:
                for each in self._put_into(slot, writer):
                    identity = each if isinstance(each, Refusal) else each.type_identity
                    self._has_grown |= identity not in held
                    held.setdefault(identity, each)
        return list(held.values())

    def _writers_of(self, slot: _Slot) -> Iterator[_View]:
        for handler in self.handlers:
            if slot in handler.sources:
                yield from (_View(handler, site) for site in range(len(handler.matches)))

    def _put_into(self, slot: _Slot, view: _View) -> Iterator[Datum | Refusal]:
        for value, where in view.handler.sources.get(slot, ()):
            if all(self._outcome(test, view, where) in (None, way) for test, way in where.guards):
                yield from self._pointers(value, view, where)

    def _outcome(self, test: ast.Expression, view: _View, where: _Where) -> bool | None:
        """None unless the site alone decides it."""
        match test:
            case ast.Defined(operand=ast.Entry(operand=operand)):
                at_entry = where._replace(at_entry=True)
                return self._outcome(ast.Defined(test.span, operand), view, at_entry)
            case ast.Defined(operand=operand) if is_question(operand) and not loose_root(operand):
                answer = self.answer(*view, operand, where.at_entry)
                return not isinstance(answer, Refusal)
            case ast.Unary(operator="!"):
                outcome = self._outcome(test.operand, view, where)
                return None if outcome is None else not outcome
            case ast.Binary(operator="&&" | "||"):
                decisive = test.operator == "||"
                sides = [self._outcome(side, view, where) for side in (test.left, test.right)]
                return decisive if decisive in sides else None if None in sides else not decisive
        return None


def _scope_for(question: ast.Expression, view: _View, at_entry: bool) -> Scope | None:
    match = view.handler.matches[view.site]
    needs_entry = at_entry or is_of_the_call(question)
    return match.entry_scope if needs_entry and match.entry_scope else match.scope


def _has_defined(condition: ast.Expression) -> bool:
    return any(isinstance(node, ast.Defined) for node in ast.walk(condition))
